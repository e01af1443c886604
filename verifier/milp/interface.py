"""What the search asks of an LP or MILP solver. No answer is believed: each is replayed, or proved again."""

import math
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from verifier.theory.lp import Basis

LP_TOLERANCE = 1e-9
ITERATIONS = 50  # of the simplex method, for each row and column
GAP = 1e-4  # between a MILP's bound and its best point, at which it counts as solved


@dataclass(frozen=True)
class Model:
    """Minimise cost @ v on a box, with matrix @ v <= sides. Tolerances are absolute, so entries should be near 1."""

    cost: np.ndarray
    low: np.ndarray
    high: np.ndarray
    matrix: np.ndarray
    sides: np.ndarray
    equations: int = 0  # so many of the first rows
    integers: int = 0  # so many of the last columns


@dataclass(frozen=True)
class Optimum:
    """Of an LP."""

    point: np.ndarray
    multipliers: np.ndarray  # of the rows, with the sign at which an inequality's is at least 0


@dataclass(frozen=True)
class Estimate:
    """Of a MILP, as far as the solver got."""

    bound: float = -math.inf  # below the optimum; infinite if there is no point
    point: np.ndarray | None = None  # the best one found


class Loaded(Protocol):
    """A model in a solver. Each method raises Timeout when the run's time is up."""

    def rebound(self, low: np.ndarray, high: np.ndarray) -> None:
        """Changes the box. The next LP starts from the last one's basis."""

    def solve_lp(self) -> Optimum | None:
        """None if the LP is infeasible, or the solver fails."""

    def basis(self) -> Basis:
        """Of the last optimum."""

    def solve_milp(self, nodes: int) -> Estimate:
        """In at most so many nodes."""
