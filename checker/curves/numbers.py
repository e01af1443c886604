"""What the shapes need of an arithmetic: operations entry by entry, each with a known direction.

A shape may compare, pick, negate and double entries by itself, and multiply two short ones.
Any other result that it believes comes from here.
"""

from typing import Any, Protocol

import numpy as np

from checker.arithmetic.tensors import Interval, Rounding
from checker.curves.series import Expansion

Pair = tuple[np.ndarray, np.ndarray]  # not above the true values, and not below them


class Numbers(Protocol):
    coarse: bool  # whether it is no use to look closer than 2^-45
    far: float  # beyond this, `turns` and `multiple` do not hold

    def of(self, tensor: Any) -> np.ndarray:
        """Exactly."""

    def outward(self, box: Interval) -> Pair:
        """A box around this one, whose ends the other methods accept."""

    def shortened(self, low: np.ndarray, high: np.ndarray) -> Pair:
        """A box around this one, whose ends are short. Two short numbers have an exact product."""

    def tensor(self, entries: np.ndarray, rounding: Rounding) -> Any: ...

    def down(self, *terms: np.ndarray) -> np.ndarray:
        """A lower bound on the sum of at most 8 terms."""

    def excess(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """A short upper bound on a - b and on 0."""

    def scaled(self, short: np.ndarray, z: np.ndarray) -> list[np.ndarray]:
        """Terms whose sum is exactly the product."""

    def times(self, a: np.ndarray, b: np.ndarray) -> Pair: ...

    def inverse(self, z: np.ndarray) -> Pair: ...

    def root(self, z: np.ndarray) -> Pair: ...

    def floor(self, z: np.ndarray) -> np.ndarray: ...

    def value(self, function: Expansion, z: np.ndarray) -> Pair: ...

    def tangent(self, function: Expansion, z: np.ndarray) -> tuple[Pair, Pair]:
        """The value and the derivative."""

    def multiple(self, name: str, k: np.ndarray) -> Pair:
        """Of "pi" or "ln2". Each k is a multiple of a half."""

    def octaves(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """An m at which the logarithm's `value` is good, and the k with z = m * 2^k."""

    def turns(self, z: np.ndarray) -> np.ndarray:
        """Within 1/100 of z / (2 pi)."""

    # Free choices. Nothing depends on how good they are, but they are the same on every machine.

    def chosen(self, z: np.ndarray) -> np.ndarray:
        """A nearby point that the other methods accept."""

    def near_root(self, z: np.ndarray) -> np.ndarray: ...

    def near_log(self, z: np.ndarray) -> np.ndarray: ...

    def near_arcsin(self, z: np.ndarray) -> np.ndarray: ...


def up(n: Numbers, *terms: np.ndarray) -> np.ndarray:
    return -n.down(*(-term for term in terms))


def hull(a: Pair, b: Pair) -> Pair:
    return np.minimum(a[0], b[0]), np.maximum(a[1], b[1])


def signed(pair: Pair, sign: int) -> Pair:
    return pair if sign > 0 else (-pair[1], -pair[0])
