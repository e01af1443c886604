"""Restart policies: each is asked after every round whether the tree should be given up and grown again."""

from collections.abc import Callable
from dataclasses import dataclass

FIRST = 512  # nodes, before the first restart
GROWTH = 4  # of that limit, so that some tree is always allowed to end
STALLED = 0.1  # a tree that has closed less by then is likely to take ten times as long


@dataclass(frozen=True)
class Standing:
    """Of the present tree."""

    restarts: int  # before it
    nodes: int
    open: int
    closed: float  # its share that is closed
    gap: float  # how far its worst open node's bound is below 0


Policy = Callable[[Standing], bool]


def geometric(standing: Standing) -> bool:
    return standing.nodes >= FIRST * GROWTH**standing.restarts


def stalling(standing: Standing) -> bool:
    return geometric(standing) and standing.closed < STALLED


POLICIES: dict[str, Policy] = {"stall": stalling, "geometric": geometric}
