"""Chooses the solver for each model. Neither is imported before a model needs it."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

from checker.errors import InputError
from verifier.clock import Clock
from verifier.milp.interface import Loaded, Model

if TYPE_CHECKING:
    from verifier.milp.gurobi import Licence


class Backends:
    def __init__(self, choice: str, clock: Clock) -> None:
        """The choice is that of Options.solver."""
        self.choice, self.clock = choice, clock

    def load(self, model: Model) -> Loaded:
        if self.choice != "highs" and self.licence:
            from verifier.milp.gurobi import GurobiModel

            if self.licence.admits(max(model.matrix.shape)):
                return GurobiModel(model, self.clock, self.licence)
            self.without_gurobi("its licence admits no model of {} rows and {} columns".format(*model.matrix.shape))
        from verifier.milp.highs import HighsModel

        return HighsModel(model, self.clock)

    @cached_property
    def licence(self) -> Licence | None:
        try:
            from gurobipy import GurobiError

            from verifier.milp.gurobi import Licence
        except ImportError:
            self.without_gurobi("gurobipy is not installed")
            return None
        try:
            return Licence()
        except GurobiError as error:
            self.without_gurobi(str(error))
            return None

    def without_gurobi(self, reason: str) -> None:
        if self.choice == "gurobi":
            raise InputError(f"cannot use Gurobi: {reason}; choose the solver auto or highs")
