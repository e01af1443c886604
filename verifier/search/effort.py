"""What a technique has cost and what it has saved, both in nodes, so that a run repeats."""

from dataclasses import dataclass

import numpy as np

BRANCHING = 3.5  # for each stride. It is above 2 since the deeper splits gain less than the average.
LARGEST_SUBTREE = 7  # strides, beyond which a size is only a guess


@dataclass
class Stride:
    """By how much a split narrows the gap, on average."""

    total: float = 0.0
    splits: int = 0

    def observe(self, before: np.ndarray, after: np.ndarray, split: np.ndarray) -> None:
        known = split & np.isfinite(before) & np.isfinite(after) & (before > 0)
        self.total += float((before - after.clip(0)).clip(0)[known].sum())
        self.splits += int(known.sum())

    def length(self) -> float:
        return self.total / self.splits if self.total else np.inf

    def subtree(self, gap: np.ndarray) -> np.ndarray:
        """Roughly, the nodes that it takes to close such a gap."""
        return BRANCHING ** np.nan_to_num(gap / self.length()).clip(0, LARGEST_SUBTREE)


@dataclass
class Account:
    """A technique may spend what it has saved. One that does not pay is left with a small share of the search."""

    allowance: float  # to start with
    share: float  # of all nodes
    spent: float = 0.0
    saved: float = 0.0

    def balance(self, nodes: int) -> int:
        return max(0, int(self.allowance + self.share * nodes + self.saved - self.spent))
