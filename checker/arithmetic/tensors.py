"""What the rules need of an arithmetic, and the one that drops no bits.

A tensor is a matrix of integers with a unit for each row. The rules compute on the integers with plain +, * and
max, and come here to change a unit. That is the only place where a bit can be lost, and the caller says in which
direction.
"""

from collections.abc import Sequence
from typing import Any, Protocol, Self

import numpy as np

from checker.arithmetic.rational import Constant, Rational
from checker.maps.linear import repeats
from checker.records import record
from checker.statement.graph import Array, Linear, Term

Rounding = np.ufunc  # floor, ceil, rint or trunc


class Tensor(Protocol):
    @property
    def ints(self) -> Array: ...

    def like(self, ints: np.ndarray) -> Self: ...

    def product(self, other: Any, ints: np.ndarray) -> Self: ...

    def halved(self) -> Self: ...

    def take(self, rows: np.ndarray) -> Self: ...

    def floor(self) -> np.ndarray: ...

    def ceil(self) -> np.ndarray: ...

    def __neg__(self) -> Self: ...


Interval = tuple[Tensor, Tensor]


@record
class Weights:
    """A term's weights. Each entry of its matrix, which may be a sum of several, is within `error` of high + low."""

    source: int
    linear: Linear
    high: Tensor
    low: Tensor | None
    error: Tensor | None
    placed: Array  # the integers of high, where the sums are added up


class Arithmetic(Protocol):
    name: str

    def place(self, ints: np.ndarray) -> Array:
        """Moves integers to where the sums are added up."""

    def lift(self, floats: np.ndarray) -> Any:
        """Finite floats, exactly, in a form that the other methods accept."""

    def interval(self, constant: Constant) -> Interval:
        """A row that is not above the constant vector, and one that is not below it."""

    def weights(self, term: Term) -> Weights: ...

    def fine(self, tensors: Sequence[Any], roundings: Sequence[Rounding]) -> list[Any]:
        """The tensors in one unit, in which any sum of them is exact."""

    def short(self, tensors: Sequence[Any], roundings: Sequence[Rounding]) -> list[Any]:
        """The tensors in one unit, in which weights can be applied to them, or to a sum of two."""

    def light(self, tensors: Sequence[Any], roundings: Sequence[Rounding]) -> list[Any]:
        """The tensors in one unit, in which a row of multipliers can be multiplied into all of them and summed."""

    def truncate(self, tensor: Any) -> tuple[Any, np.ndarray]:
        """The tensor rounded toward 0 until it is short, and the integers of that result in the tensor's unit."""

    def multipliers(self, terms: Sequence[Any], offsets: Any | None) -> tuple[Any, Any | None, int]:
        """The sum of the terms and the offsets, in one unit, and by how many units the sum may be off."""


def enclose(arithmetic: Arithmetic, terms: Sequence[Tensor], spreads: Sequence[Tensor] = ()) -> Interval:
    """Bounds on sum(terms) ± sum(spreads)."""
    count = len(terms)
    parts = arithmetic.fine([*terms, *terms, *spreads], [np.floor] * count + [np.ceil] * (count + len(spreads)))
    ints = [part.ints for part in parts]
    spread = sum(ints[2 * count :])
    return parts[0].like(sum(ints[:count]) - spread), parts[0].like(sum(ints[count : 2 * count]) + spread)


def floor_sum(arithmetic: Arithmetic, terms: Sequence[Tensor]) -> Tensor:
    """A lower bound on sum(terms)."""
    parts = arithmetic.fine(terms, [np.floor] * len(terms))
    return parts[0].like(sum(part.ints for part in parts))


def apply(weights: Weights, limb: Tensor, operand: Tensor) -> Tensor:
    return limb.product(operand, weights.linear.apply(limb.ints, operand.ints))


def errors(weights: Weights, size: Tensor) -> list[Tensor]:
    """What the error of the weights can add to a row, on an operand whose entries are at most this large."""
    if weights.error is None:
        return []
    return [weights.error.product(size, weights.error.ints * size.ints.sum(1, keepdims=True))]


def beyond_high(weights: Weights, size: Tensor) -> list[Tensor]:
    """Likewise, what all but the high weights can add."""
    low = [] if weights.low is None else [apply(weights, weights.low.like(abs(weights.low.ints)), size)]
    return low + errors(weights, size)


class Rationals:
    """Unbounded integers over a common denominator. Nothing is ever rounded."""

    name = "rationals"

    def place(self, ints: np.ndarray) -> Array:
        return ints

    def lift(self, floats: np.ndarray) -> Rational:
        return Rational.of(floats)

    def interval(self, constant: Constant) -> Interval:
        row = Rational.of(constant)[None]
        return row, row

    def weights(self, term: Term) -> Weights:
        exact = Rational.of(term.weights)
        error = None if term.error is None else term.error.like(term.error.ints * repeats(term.linear))
        return Weights(term.source, term.linear, exact, None, error, exact.ints)

    def fine(self, tensors: Sequence[Rational], roundings: Sequence[Rounding]) -> list[Rational]:
        return Rational.common(tensors)

    short = light = fine

    def truncate(self, tensor: Rational) -> tuple[Rational, np.ndarray]:
        return tensor, tensor.ints

    def multipliers(self, terms: Sequence[Rational], offsets: Rational | None) -> tuple[Rational, Rational | None, int]:
        total = sum(terms[1:], terms[0]).reduced()
        if offsets is not None:
            total, offsets = Rational.common([total, offsets])
        return total, offsets, 0
