"""The part that a block of curves or products takes in a frame, and in a Farkas sum."""

from functools import cached_property
from typing import Any

import numpy as np

from checker.arithmetic.arrays import beside, host, only, take
from checker.arithmetic.rational import Rational
from checker.arithmetic.tensors import Arithmetic, Interval, Tensor
from checker.curves.patch import Patch
from checker.records import record
from checker.statement.graph import Activation, Array
from checker.sums.farkas import Columns
from checker.sums.frame import OUTWARD, beyond, magnitude, measured, summed


@record
class Bend:
    """The term of a curve or a product is c * (dh - slope * dz) + left * dz, where left = slope * c - y."""

    y: Tensor
    left: Array  # in y's unit, or None for 0
    lost: int  # where c is not 0, left may be off by so many units
    gaps: list[Interval]  # light, in c's columns; their sum encloses dh - slope * dz on the side that c needs


class Bent:
    """What the frame of a block of curves or products adds."""

    def __init__(
        self, arithmetic: Arithmetic, activation: Activation, box: Interval, origin: Tensor, wide: bool
    ) -> None:
        self.arithmetic, self.origin, self.wide = arithmetic, origin, wide
        self.patch = Patch(arithmetic, activation, box)
        self.heights = self.patch.range()
        self.image, ends = measured(arithmetic, self.heights)
        low, high = arithmetic.short(ends, OUTWARD)
        self.range = low, high
        self.reach = magnitude(self.range)
        self.mass = summed(self.reach)

    @cached_property
    def gaps(self) -> list[Interval]:
        """Their sum encloses dh - slope * dz, at the default slopes."""
        return self.in_limbs(self.patch.gaps(self.origin, self.image))

    def in_limbs(self, gaps: Interval) -> list[Interval]:
        low, high = self.arithmetic.light(gaps, OUTWARD)
        return [(low, low), beyond(self.arithmetic, gaps, low)] if self.wide else [(low, high)]

    def own_gaps(self, node: np.ndarray, columns: Columns, signs: np.ndarray, slopes: np.ndarray) -> list[Interval]:
        """For sums with slopes of their own, each on the side that the sign of its c asks for."""
        columns = np.arange(slopes.shape[1]) if columns is None else columns
        least = self.patch.own_gaps(self.origin, self.image, node, columns, signs, slopes)
        limbs = [low.like(low.ints * signs) for low, _ in self.in_limbs((least, least))]
        return [(limb, limb) for limb in limbs]

    def written(self, c: Any, columns: Columns, y: Rational | None) -> Bend:
        """Each slope is y / c, which leaves nothing on dz unless c is 0."""
        each = c.like(np.tile(c.ints, self.patch.shape.operands))
        y, n, bent = Rational(each.ints * 0) if y is None else y, self.patch.n, each.ints != 0
        slopes = np.where(bent, n.of(y) / np.where(bent, n.of(each), 1), 0)
        gaps = self.own_gaps(np.zeros(1, int), columns, np.sign(c.ints), slopes)
        return Bend(y, np.where(bent, 0, -y.ints), 0, gaps)

    def packed(
        self, c: Tensor, columns: Columns, node: np.ndarray, own: tuple[np.ndarray, np.ndarray] | None, offsets: Any
    ) -> Bend:
        """`own` is some places in the columns, and their tangents [places, sums]. The others take the default."""
        (sums, count), operands = c.ints.shape, self.patch.shape.operands
        slopes = only(self.patch.slopes, columns)

        def here(ints: np.ndarray) -> Array:
            return take(beside(c.ints, only(ints, columns)[:, :count]), node)

        if own is not None:
            slopes = np.array(np.broadcast_to(take(slopes, node), (sums, operands * count)))
            slopes[:, own[0]] = own[1].T
            gaps = self.own_gaps(node, columns, np.sign(host(c.ints)), slopes)
            slopes, gaps = beside(c.ints, slopes), [(low.like(beside(c.ints, low.ints)),) * 2 for low, _ in gaps]
        else:
            slopes, gaps = take(beside(c.ints, slopes), node), []
            for low, high in self.gaps:
                unit = low.like(low.ints[:, :1]).take(node)
                below = unit.like(here(low.ints))
                gaps.append((below, below if high is low else unit.like(here(high.ints))))
        # A slope has at most 26 bits, so its product with c is exact.
        scaled = c.ints[:, None] * slopes.reshape(len(slopes), operands, count)
        y, offsets, lost = self.arithmetic.multipliers([c.like(scaled.reshape(sums, operands * count))], offsets)
        if offsets is None:
            return Bend(y, None, lost, gaps)
        return Bend(y.like(y.ints + offsets.ints), -offsets.ints, lost, gaps)
