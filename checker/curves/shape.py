"""The graph of an activation over a box, and the least value of h - slope * z on it.

That value is taken at a corner of the graph, or where a smooth curve is convex. There the curve lies above each of its
tangents, so a tangent at any point gives a bound, and one that is parallel to the slope gives the best.

A box is [operands, neurons], and so are the slopes. A `sign` of -1 asks about -h in place of h.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from checker.curves.numbers import Numbers, Pair, signed

NARROW = 2.0**-18  # on a box narrower than this, a chord would show the rounding of its ends


class Corners(NamedTuple):
    z: np.ndarray  # [corners, operands, neurons]; the first is the box's lower end, and the last its upper
    low: np.ndarray  # of h, [corners, neurons]
    high: np.ndarray

    def at(self, neurons: np.ndarray | slice) -> "Corners":
        return Corners(*(part[..., neurons] for part in self))


class Shape:
    """A graph that lies in the hull of its corners."""

    operands = 1
    domain = -(2.0**160), 2.0**160  # where it is defined, and small enough for the limbs

    def holds(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        return (self.domain[0] <= low) & (low <= high) & (high <= self.domain[1])

    def corners(self, n: Numbers, low: np.ndarray, high: np.ndarray) -> Corners:
        raise NotImplementedError

    def range(self, n: Numbers, corners: Corners) -> Pair:
        return corners.low.min(0), corners.high.max(0)

    def slopes(self, n: Numbers, corners: Corners) -> np.ndarray:
        """The default ones, a free choice."""
        width, middles = corners.z[-1] - corners.z[0], corners.low + corners.high
        return (middles[-1] - middles[0]) / np.where(width > 0, 2 * width, 1)

    def least(self, n: Numbers, corners: Corners, slopes: np.ndarray, sign: int) -> np.ndarray:
        """A lower bound on sign * h - slopes * z. The slopes are short."""
        terms = [term for k, slope in enumerate(-slopes) for term in n.scaled(slope, corners.z[:, k])]
        return n.down(corners.low if sign > 0 else -corners.high, *terms).min(0)


class Piece(NamedTuple):
    """For each neuron, a stretch on which sign * h is convex."""

    start: np.ndarray  # between these two lies all that it shares with the box
    stop: np.ndarray
    first: np.ndarray  # and these two lie in it
    last: np.ndarray


class Curve(Shape):
    """A smooth function of one variable. Unless it has a `range` of its own, it is monotone on each box."""

    convex: tuple[float | None, float | None] | None = None  # the one stretch on which it is; None is no end
    concave: tuple[float | None, float | None] | None = None
    touchable = -np.inf, np.inf  # where tangents may be taken
    scale_free = True  # whether its enclosures are as good as z's own digits

    def value(self, n: Numbers, z: np.ndarray) -> Pair:
        raise NotImplementedError

    def tangent(self, n: Numbers, z: np.ndarray) -> tuple[Pair, Pair]:
        """The value and the derivative."""
        raise NotImplementedError

    def touch(self, n: Numbers, slope: np.ndarray, sign: int, piece: Piece) -> np.ndarray:
        """About where on the piece the derivative is nearest to the slope."""
        raise NotImplementedError

    def settled(self, n: Numbers, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        """Where the corners are so loose that their hull holds the graph."""
        return np.zeros(len(low), bool)

    def corners(self, n: Numbers, low: np.ndarray, high: np.ndarray) -> Corners:
        z = np.stack([low, high])
        return Corners(z, *self.value(n, z[:, 0]))

    def slopes(self, n: Numbers, corners: Corners) -> np.ndarray:
        slopes, (low, high) = super().slopes(n, corners), corners.z[:, 0]
        narrow = high - low <= NARROW * (abs(high) if self.scale_free else 1)
        if narrow.any():
            slopes[0, narrow] = self.derivative(n, n.chosen((low[narrow] + high[narrow]) / 2))
        return slopes

    def derivative(self, n: Numbers, z: np.ndarray) -> np.ndarray:
        """A free choice near it."""
        low, high = self.tangent(n, z.clip(*self.touchable))[1]
        return (low + high) / 2

    def pieces(self, n: Numbers, low: np.ndarray, high: np.ndarray, slope: np.ndarray, sign: int) -> Iterator[Piece]:
        """Enough of them to hold a least point of sign * h - slope * z, if no end of the box is one."""
        if stretch := self.convex if sign > 0 else self.concave:
            start, stop = stretch
            first = self.touchable[0] if start is None else max(start, self.touchable[0])
            last = self.touchable[1] if stop is None else min(stop, self.touchable[1])
            start_here = low if start is None else np.maximum(low, start)
            stop_here = high if stop is None else np.minimum(high, stop)
            yield Piece(start_here, stop_here, *(within(end, first, last) for end in (start_here, stop_here)))

    def least(self, n: Numbers, corners: Corners, slopes: np.ndarray, sign: int) -> np.ndarray:
        least, (low, high) = super().least(n, corners, slopes, sign), corners.z[:, 0]
        bending = ~self.settled(n, low, high)
        for piece in self.pieces(n, low, high, slopes[0], sign):
            (here,) = (bending & (piece.start < piece.stop)).nonzero()
            if len(here):
                below = self.below_tangent(n, Piece(*(end[here] for end in piece)), slopes[0, here], sign)
                least[here] = np.minimum(least[here], below)
        return least

    def below_tangent(self, n: Numbers, piece: Piece, slope: np.ndarray, sign: int) -> np.ndarray:
        t = np.minimum(np.maximum(n.chosen(self.touch(n, sign * slope, sign, piece)), piece.first), piece.last)
        (value, _), (flattest, steepest) = (signed(pair, sign) for pair in self.tangent(n, t))
        leftward = n.excess(steepest, slope) * n.excess(t, piece.start)
        rightward = n.excess(slope, flattest) * n.excess(piece.stop, t)
        return n.down(value, *n.scaled(-slope, t), -np.maximum(leftward, rightward))


def within(z: np.ndarray, low: float, high: float) -> np.ndarray:
    """Like `clip`, but an infinite end is never compared with an entry."""
    z = z if low == -np.inf else np.maximum(z, low)
    return z if high == np.inf else np.minimum(z, high)
