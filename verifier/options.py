"""Every setting of a run."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Literal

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
    LP_STABILISING = "lp-stabilising"
    MILP_STABILISING = "milp-stabilising"
    DIRECT_MILP = "direct-milp"
    DEEPMIP = "deepmip"
    MINIMIP = "minimip"


@dataclass(frozen=True)
class Options:
    timeout: float | None = None  # seconds, for reading, searching and checking together
    device: Device = "auto"
    threads: int | None = None  # None uses every core
    seed: int = 0
    solver: Literal["auto", "highs", "gurobi"] = "auto"  # auto is Gurobi where it is installed and licensed
    enable: tuple[Technique, ...] = ()  # used wherever they apply, whether or not they are likely to pay
    disable: tuple[Technique, ...] = ()

    def uses(self, technique: Technique, scheduled: bool) -> bool:
        return technique not in self.disable and (scheduled or technique in self.enable)
