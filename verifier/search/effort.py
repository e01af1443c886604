"""What a technique has cost and what it has saved, both in nodes, so that a run repeats."""

from dataclasses import dataclass

import numpy as np

BRANCHING = 3.5  # for each stride. It is above 2 since the deeper splits gain less than the average.
LARGEST_SUBTREE = 7  # strides, beyond which a size is only a guess


def forecast(before: np.ndarray, after: np.ndarray) -> float:
    """The size of the level halfway down a round's subtrees, if gaps go on narrowing and nodes closing as they did."""
    if not (still := after > 0).any():
        return 0.0
    depth = after[still] / max((before - after)[still].mean(), 1e-30)
    return float(((2 * still.mean()) ** (depth / 2).clip(max=40).astype(float)).sum())


@dataclass
class Stride:
    """By how much a split narrows the gap, on average."""

    total: float = 0.0
    splits: int = 0
    forecasts: tuple[float, float] = 0.0, 0.0  # by the last two rounds

    def observe(self, before: np.ndarray, after: np.ndarray, split: np.ndarray) -> None:
        known = split & np.isfinite(before) & np.isfinite(after) & (before > 0)
        self.forecasts = self.forecasts[1], forecast(before[known], after[known])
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
