"""The fast arithmetic: short integers, held in float64 so that BLAS can multiply them, times powers of two.

Integer sums of products are exact in float64, in any order, while the sum of the absolute values stays below
2^53. The budgets below see to that for each pair of operands that the rules multiply:

    multipliers (entries <= 2^24)  by  weights (1-norm of a column <= 2^28)  or  light rows (1-norm <= 2^28)
    short rows  (entries <= 2^20)  by  weights (1-norm of a row    <= 2^31)

That leaves one bit to spare. The norms are those before rounding, which adds at most 1 to each of a light row's
entries, fewer than 2^26 in all, and at most doubles a weight. A row has far fewer than 2^31 weights.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

import numpy as np

from checker.arithmetic.arrays import Placer, beside, host, nearest, peaks, take
from checker.arithmetic.rational import Constant, Rational, approximate
from checker.arithmetic.tensors import Interval, Rounding, Weights
from checker.maps.linear import repeats
from checker.records import record
from checker.statement.graph import Array, Linear, Term

MULTIPLIER_BITS = 24
COLUMN_BITS = 28
LIGHT_BITS = 28
SHORT_BITS = 20
ROW_BITS = 31
ERROR_BITS = 8
SUM_BITS = 52
MAX_LENGTH = 1 << 24
MAX_EXPONENT = 400  # of a rounded row's unit, either way, so that no product of two comes near the ends of float64
TINY = 2.0**-500  # anything smaller rounds as this does, in every unit


@record
class Dyadic:
    """The tensor ints * 2^exponent, with one integer exponent for each row, or one for all."""

    ints: Array
    exponent: np.ndarray

    def like(self, ints: np.ndarray) -> Dyadic:
        return Dyadic(ints, self.exponent)

    def product(self, other: Dyadic, ints: np.ndarray) -> Dyadic:
        return Dyadic(ints, self.exponent + other.exponent)

    def halved(self) -> Dyadic:
        return Dyadic(self.ints, self.exponent - 1)

    def take(self, rows: np.ndarray) -> Dyadic:
        """The given rows. A single row stands for all."""
        return Dyadic(take(self.ints, rows), take(self.exponent, rows))

    def __neg__(self) -> Dyadic:
        return Dyadic(-self.ints, self.exponent)

    def floor(self) -> np.ndarray:
        """The values as floats, which hold them exactly."""
        return host(self.ints) * np.ldexp(1.0, self.exponent)

    ceil = floor

    def rounded(self, exponent: np.ndarray, rounding: Rounding) -> Dyadic:
        """In another unit. Scaling by a power of two is exact, and a longer shift would round the same way."""
        shift = np.minimum(np.maximum(self.exponent - exponent, -950), 950)
        scaled = self.ints * beside(self.ints, np.ldexp(1.0, shift))
        return Dyadic(nearest(scaled) if rounding is np.rint else rounding(scaled, out=scaled), exponent)


def unit(tensors: Sequence[Dyadic], bits: int) -> np.ndarray:
    """For each row, the least exponent from -MAX_EXPONENT up in which all entries are below 2^bits."""
    peak = np.array(TINY)
    for tensor in set(tensors):
        peak = np.maximum(peak, peaks(tensor.ints) * np.ldexp(1.0, tensor.exponent))
    if not peak.max(initial=0) < 2.0**MAX_EXPONENT:  # also if it is NaN
        raise OverflowError("a value is too large for the limbs")
    return np.maximum(np.frexp(peak)[1] - bits, -MAX_EXPONENT)


def rounded(tensors: Sequence[Dyadic], roundings: Sequence[Rounding], exponent: np.ndarray) -> list[Dyadic]:
    return [tensor.rounded(exponent, rounding) for tensor, rounding in zip(tensors, roundings, strict=True)]


class Limbs:
    name = "limbs"

    def __init__(self, placer: Placer = np.asarray) -> None:
        self.placer = placer

    def place(self, ints: np.ndarray) -> Array:
        return self.placer(ints)

    def lift(self, floats: np.ndarray) -> Dyadic:
        """Not yet integers: the result is only fit to be rounded."""
        floats = floats.astype(np.float64, copy=False)
        return Dyadic(np.sign(floats) * np.maximum(abs(floats), TINY), np.zeros((1, 1), np.int32))

    def interval(self, constant: Constant) -> Interval:
        ends = (constant.floor(), constant.ceil()) if isinstance(constant, Rational) else (constant, constant)
        low, high = self.fine([self.lift(end[None]) for end in ends], (np.floor, np.ceil))
        return low, high

    def fine(self, tensors: Sequence[Dyadic], roundings: Sequence[Rounding]) -> list[Dyadic]:
        return rounded(tensors, roundings, unit(tensors, SUM_BITS - max(8, len(tensors).bit_length())))

    def short(self, tensors: Sequence[Dyadic], roundings: Sequence[Rounding]) -> list[Dyadic]:
        return rounded(tensors, roundings, unit(tensors, SHORT_BITS))

    def light(self, tensors: Sequence[Dyadic], roundings: Sequence[Rounding]) -> list[Dyadic]:
        coarse = unit(tensors, SHORT_BITS)
        norm = sum(t.like(abs(t.ints)).rounded(coarse, np.ceil).ints.sum(1, keepdims=True) for t in tensors)
        return rounded(tensors, roundings, unit([Dyadic(np.asarray(norm), coarse)], LIGHT_BITS))

    def truncate(self, tensor: Dyadic) -> tuple[Dyadic, np.ndarray]:
        (short,) = self.short([tensor], [np.trunc])
        return short, short.rounded(tensor.exponent, np.trunc).ints

    def multipliers(self, terms: Sequence[Dyadic], offsets: Dyadic | None) -> tuple[Dyadic, Dyadic | None, int]:
        total, finest, bits = terms[0], np.array(-MAX_EXPONENT), len(terms).bit_length()
        if len(terms) > 1:  # each is below 2^53 in its own unit, so in this one their sum is
            exponent = reduce(np.maximum, (term.exponent for term in terms)) + bits
            ints = terms[0].rounded(exponent, np.rint).ints
            for term in terms[1:]:
                ints += term.rounded(exponent, np.rint).ints
            # In a unit that is as many bits coarser again, those roundings add up to less than a half.
            total, finest = Dyadic(ints, exponent), exponent + bits
        if offsets is None:
            return total.rounded(np.maximum(unit([total], MULTIPLIER_BITS), finest), np.rint), None, 1
        exponent = np.maximum(unit([total, offsets], MULTIPLIER_BITS - 1), finest)  # the two will be added
        return total.rounded(exponent, np.rint), offsets.rounded(exponent, np.rint), 1

    def weights(self, term: Term) -> Weights:
        floats = approximate(term.weights)
        high = self.limb(term.linear, floats)
        rest = floats - high.floor()  # exact: it is what rounding dropped
        low = self.limb(term.linear, rest) if rest.any() else None
        error = Rational.of(abs(rest if low is None else rest - low.floor()).max(initial=0).reshape(1, 1))
        if isinstance(term.weights, Rational):
            missed = term.weights - Rational.of(floats)
            error += missed.like(abs(missed.ints).max(initial=0))
        if term.error is not None:
            error += term.error
        if error.ints.any():
            error = error.like(error.ints * repeats(term.linear))
        bound = self.lift(error.ceil())
        bound = bound.rounded(unit([bound], ERROR_BITS), np.ceil)
        return Weights(term.source, term.linear, high, low, bound if bound.ints.any() else None, self.place(high.ints))

    def limb(self, linear: Linear, floats: np.ndarray) -> Dyadic:
        """The nearest weights that fit the budgets."""
        if max(linear.inputs, linear.outputs) >= MAX_LENGTH:
            raise OverflowError("a tensor is too long for the limbs")
        flat = Dyadic(floats.reshape(1, -1), np.zeros((1, 1), np.int32))
        coarse = flat.like(abs(flat.ints)).rounded(unit([flat], SHORT_BITS), np.ceil)
        sizes = coarse.ints.reshape(floats.shape)
        columns = unit([coarse.like(linear.transpose(sizes, np.ones((1, linear.outputs))))], COLUMN_BITS)
        rows = unit([coarse.like(linear.apply(sizes, np.ones((1, linear.inputs))))], ROW_BITS)
        exponent = np.maximum(np.maximum(columns, rows), coarse.exponent - SHORT_BITS)
        return Dyadic(flat.rounded(exponent, np.rint).ints.reshape(floats.shape), exponent.reshape(()))
