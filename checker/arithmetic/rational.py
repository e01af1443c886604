"""Tensors of unbounded integers over one denominator: the arithmetic that drops no bits."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal
from typing import Any, Final

import numpy as np

Ratio = tuple[int, int]  # a numerator and a positive denominator


class Rational:
    """The tensor ints / denominator."""

    def __init__(self, ints: np.ndarray, denominator: int = 1) -> None:
        self.ints: Final = np.asarray(ints, dtype=object)  # of Python integers
        self.denominator: Final = denominator  # positive

    @staticmethod
    def of(values: Constant) -> Rational:
        """The exact value of an array of integers or of finite floats."""
        if isinstance(values, Rational):
            return values
        if values.dtype.kind != "f":
            return Rational(values if values.dtype == object else values.astype(np.int64).astype(object))
        if not np.isfinite(values).all():
            raise OverflowError("a value is not finite")
        fraction, exponent = np.frexp(values.astype(np.float64).ravel())
        mantissa = np.ldexp(fraction, 53).astype(np.int64)
        zeros = np.maximum(np.frexp(mantissa & -mantissa)[1] - 1, 0)
        exponent = np.where(mantissa == 0, 0, exponent - 53 + zeros)
        least = int(exponent.min(initial=0))
        ints = (mantissa >> zeros).astype(object) << (exponent - least).astype(object)
        return Rational(ints.reshape(values.shape), 1 << -least)

    @staticmethod
    def of_ratios(ratios: Iterable[Ratio]) -> Rational:
        pairs = list(ratios)
        common = math.lcm(*{denominator for _, denominator in pairs})
        return Rational(np.array([top * (common // bottom) for top, bottom in pairs], dtype=object), common)

    @staticmethod
    def of_decimals(values: Iterable[Decimal]) -> Rational:
        return Rational.of_ratios(value.as_integer_ratio() for value in values)

    @staticmethod
    def common(tensors: Sequence[Rational]) -> list[Rational]:
        """The same values over one denominator."""
        common = math.lcm(*(tensor.denominator for tensor in tensors))
        return [t if t.denominator == common else Rational(t.ints * (common // t.denominator), common) for t in tensors]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.ints.shape

    def like(self, ints: np.ndarray) -> Rational:
        """Other integers in the same unit."""
        return Rational(ints, self.denominator)

    def product(self, other: Rational, ints: np.ndarray) -> Rational:
        """Other integers, in the product of the two units."""
        return Rational(ints, self.denominator * other.denominator)

    def halved(self) -> Rational:
        return Rational(self.ints, 2 * self.denominator)

    def take(self, rows: np.ndarray) -> Rational:
        """The given rows. A single row stands for all."""
        return self if len(self.ints) == 1 else self[rows]

    def __getitem__(self, index: Any) -> Rational:
        return self.like(self.ints[index])

    def __neg__(self) -> Rational:
        return self.like(-self.ints)

    def __add__(self, other: Rational) -> Rational:
        left, right = Rational.common([self, other])
        return left.like(left.ints + right.ints)

    def __sub__(self, other: Rational) -> Rational:
        return self + -other

    def __mul__(self, other: Rational) -> Rational:
        return self.product(other, self.ints * other.ints)

    def reciprocal(self) -> Rational:
        """Raises ZeroDivisionError on a zero."""
        common = math.lcm(*set(self.ints.flat))
        return Rational(common * self.denominator // self.ints, common).reduced()

    def reduced(self) -> Rational:
        divisor = math.gcd(self.denominator, *self.ints.flat)
        return Rational(self.ints // divisor, self.denominator // divisor)

    def ratios(self) -> list[Ratio]:
        """Each entry in lowest terms, in row-major order."""
        return [(top // (d := math.gcd(top, self.denominator)), self.denominator // d) for top in self.ints.flat]

    def nearest(self) -> np.ndarray:
        """The nearest float64 values. Raises OverflowError past their range."""
        return np.asarray(self.ints / self.denominator, dtype=np.float64)

    def floor(self) -> np.ndarray:
        """The largest float64 values that are not above these."""
        nearest = self.nearest()
        return np.where((Rational.of(nearest) - self).ints > 0, np.nextafter(nearest, -np.inf), nearest)

    def ceil(self) -> np.ndarray:
        return -(-self).floor()


# An exact tensor. An array of floats stands for the numbers that it holds, and costs nothing until it is used.
Constant = np.ndarray | Rational


def rearranged(constant: Constant, move: Callable[[np.ndarray], np.ndarray]) -> Constant:
    """Applies a function that only moves, copies or drops entries, or inserts zeros."""
    return constant.like(move(constant.ints)) if isinstance(constant, Rational) else move(constant)


def approximate(constant: Constant) -> np.ndarray:
    """The nearest float64 values."""
    return constant.nearest() if isinstance(constant, Rational) else constant.astype(np.float64, copy=False)
