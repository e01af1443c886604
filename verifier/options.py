"""Every setting of a run."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from typing import TYPE_CHECKING, Literal

from checker.errors import InputError
from checker.limits import MEMORY
from checker.report import Semantics

if TYPE_CHECKING:
    from checker.statement.stated import Errors

Device = Literal["auto", "cpu", "cuda"]


class Technique(StrEnum):
    """What the scheduler can be told to use, or to leave out. docs/search.md describes each."""

    LEARNING = "learning"
    RESTARTS = "restarts"
    CUTS = "cuts"
    STRENGTHENING = "strengthening"
    MULTI_TREE = "multi-tree"
    TIGHTENING = "tightening"
    SHAVING = "shaving"
    FACETS = "facets"
    LP_STABILISING = "lp-stabilising"
    MILP_STABILISING = "milp-stabilising"
    DIRECT_MILP = "direct-milp"
    DEEPMIP = "deepmip"
    MINIMIP = "minimip"


def techniques(names: Iterable[str]) -> tuple[Technique, ...]:
    given = {names} if isinstance(names, str) else set(names)
    if unknown := given - set(Technique):
        raise InputError(f"there is no technique {min(map(repr, unknown))}; choose from {', '.join(Technique)}")
    return tuple(technique for technique in Technique if technique in given)


@dataclass(frozen=True)
class Options:
    timeout: float | None = None  # seconds, for reading, searching and checking together
    device: Device = "auto"
    threads: int | None = None  # None uses every core
    semantics: Semantics = "real"  # a VNN-LIB 2.0 query about float32 gets that whatever this says
    stated_errors: tuple[tuple[str, float, float], ...] = ()  # each a function, then its absolute and relative error
    workers: int | None = None  # processes of a local cluster
    scheduler: str | None = None  # the address of a Dask cluster to join
    seed: int = 0
    solver: Literal["auto", "highs", "gurobi"] = "auto"  # auto is Gurobi where it is installed and licensed
    enable: tuple[Technique, ...] = ()  # used wherever they apply, whether or not they are likely to pay
    disable: tuple[Technique, ...] = ()
    # Each of these is a built-in name, module:object or file.py:object. None leaves the choice to the scheduler.
    decision: str | None = None
    restart: str | None = None
    attack: str | None = None
    memory: float | None = MEMORY  # megabytes within which check-proof has to accept a saved proof; None is no limit

    def __post_init__(self) -> None:
        """Techniques may be given as any list of names, which is how they come back from JSON."""
        for switch in "enable", "disable":
            object.__setattr__(self, switch, techniques(getattr(self, switch)))
        object.__setattr__(self, "stated_errors", tuple(map(tuple, self.stated_errors)))
        if both := set(self.enable) & set(self.disable):
            raise InputError(f"{min(both)} is both enabled and disabled")

    @property
    def errors(self) -> "Errors":
        from checker.statement.stated import Stated  # which loads pydantic

        return {name: Stated(absolute, relative) for name, absolute, relative in self.stated_errors}

    def uses(self, technique: Technique, scheduled: bool) -> bool:
        return technique not in self.disable and (scheduled or technique in self.enable)
