"""The rationals' arithmetic, entry by entry. Only an irrational value, or a huge common denominator, is rounded."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache, total_ordering
from typing import Any

import numpy as np

from checker.arithmetic.rational import Rational
from checker.arithmetic.tensors import Interval, Rounding
from checker.curves.numbers import Pair
from checker.curves.series import TRUSTED_BITS, WORKING_BITS, Expansion, constant, fixed, precise

TENSOR_BITS = 1 << 25  # that the common denominator may add to all the entries of a tensor together
FINEST_BITS = 512  # past those, entries are rounded to 2^-512


@total_ordering
class Quotient:
    """An entry with a denominator of its own, since each slope y / c has one."""

    __slots__ = ("bottom", "top")

    def __init__(self, top: int, bottom: int = 1) -> None:
        divisor = math.gcd(top, bottom) * (1 if bottom > 0 else -1)
        self.top, self.bottom = top // divisor, bottom // divisor

    def as_integer_ratio(self) -> tuple[int, int]:
        return self.top, self.bottom

    def __add__(self, other: Any) -> Quotient:
        top, bottom = other.as_integer_ratio()
        return Quotient(self.top * bottom + top * self.bottom, self.bottom * bottom)

    def __mul__(self, other: Any) -> Quotient:
        top, bottom = other.as_integer_ratio()
        return Quotient(self.top * top, self.bottom * bottom)

    def __truediv__(self, other: Any) -> Quotient:
        return self * Quotient(*other.as_integer_ratio()[::-1])

    def __rtruediv__(self, other: Any) -> Quotient:
        return Quotient(self.bottom, self.top) * other

    def __neg__(self) -> Quotient:
        return Quotient(-self.top, self.bottom)

    def __sub__(self, other: Any) -> Quotient:
        return self + -other

    def __rsub__(self, other: Any) -> Quotient:
        return -self + other

    def __lt__(self, other: Any) -> bool:
        top, bottom = other.as_integer_ratio()
        return self.top * bottom < top * self.bottom

    def __eq__(self, other: Any) -> bool:
        return self.as_integer_ratio() == other.as_integer_ratio()

    def __hash__(self) -> int:
        return hash(self.as_integer_ratio())

    __radd__, __rmul__ = __add__, __mul__


def each(function: Callable[[Quotient], Any], z: np.ndarray, results: int = 1) -> Any:
    """An entry may be a float that a shape has picked. It is never computed with as one."""
    return np.frompyfunc(lambda entry: function(Quotient(*entry.as_integer_ratio())), 1, results)(z)


def quotients(z: np.ndarray) -> np.ndarray:
    return each(lambda entry: entry, z)


def dyadic(top: int, exponent: int) -> Quotient:
    return Quotient(top << max(exponent, 0), 1 << max(-exponent, 0))


def root(z: Quotient) -> tuple[Quotient, Quotient]:
    square = z.top * z.bottom << 2 * TRUSTED_BITS
    low, bottom = math.isqrt(square), z.bottom << TRUSTED_BITS
    return Quotient(low, bottom), Quotient(low + (low * low < square), bottom)


def tangent(function: Expansion, z: Quotient) -> tuple[Quotient, ...]:
    """Both ends of f(z), then of f'(z). The next derivative times z pays for the rounding of z."""
    with precise() as mp:
        point = mp.mpf(z.top) / z.bottom
        derivatives, ends = function.derivatives(mp, point), []
        for k in 0, 1:
            size = abs(derivatives[k]) + mp.ldexp(abs(derivatives[k + 1] * point), -TRUSTED_BITS)
            exponent = int(max(mp.mag(size) - TRUSTED_BITS, -FINEST_BITS))
            middle = fixed(derivatives[k], exponent)
            ends += [dyadic(middle - 1, exponent), dyadic(middle + 2, exponent)]
    if function.rational and z == function.rational[0]:
        for k, known in enumerate(function.rational[1:]):
            if known is not None:
                ends[2 * k : 2 * k + 2] = [Quotient(*known.as_integer_ratio())] * 2
    return tuple(ends)


def near(name: str, z: np.ndarray) -> np.ndarray:
    with precise() as mp:
        function = getattr(mp, name)
        return each(lambda x: dyadic(fixed(function(mp.mpf(x.top) / x.bottom), -TRUSTED_BITS), -TRUSTED_BITS), z)


class Exact:
    coarse = False
    far = 2.0**200

    def of(self, tensor: Any) -> np.ndarray:
        return np.frompyfunc(Quotient, 2, 1)(tensor.ints, np.array(tensor.denominator, object))

    def outward(self, box: Interval) -> Pair:
        return self.of(box[0]), self.of(box[1])

    def shortened(self, low: np.ndarray, high: np.ndarray) -> Pair:
        return low, high

    def tensor(self, entries: np.ndarray, rounding: Rounding) -> Rational:
        ratios, common = [entry.as_integer_ratio() for entry in entries.flat], 1
        for bottom in {bottom for _, bottom in ratios}:
            common = math.lcm(common, bottom)
            if common.bit_length() > max(TENSOR_BITS // len(ratios), FINEST_BITS):
                common = 1 << FINEST_BITS
                break
        sign = 1 if rounding is np.floor else -1
        ints = [sign * (sign * top * common // bottom) for top, bottom in ratios]
        return Rational(np.array(ints, object).reshape(entries.shape), common)

    def down(self, *terms: np.ndarray) -> np.ndarray:
        return sum(terms[1:], quotients(terms[0]))

    def excess(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return quotients(np.maximum(quotients(a) - b, 0))

    def scaled(self, short: np.ndarray, z: np.ndarray) -> list[np.ndarray]:
        return [quotients(short) * z]

    def times(self, a: np.ndarray, b: np.ndarray) -> Pair:
        product = quotients(a) * b
        return product, product

    def inverse(self, z: np.ndarray) -> Pair:
        inverse = 1 / quotients(z)
        return inverse, inverse

    def root(self, z: np.ndarray) -> Pair:
        return each(root, z, 2)

    def floor(self, z: np.ndarray) -> np.ndarray:
        return each(lambda entry: Quotient(entry.top // entry.bottom), z)

    def value(self, function: Expansion, z: np.ndarray) -> Pair:
        return self.tangent(function, z)[0]

    def tangent(self, function: Expansion, z: np.ndarray) -> tuple[Pair, Pair]:
        ends = each(cache(lambda entry: tangent(function, entry)), z, 4)
        return ends[:2], ends[2:]

    def multiple(self, name: str, k: np.ndarray) -> Pair:
        bits = WORKING_BITS - 16
        ends = [quotients(k) * dyadic(constant(name, bits) + step, -bits) for step in (-1, 1)]
        return np.minimum(*ends), np.maximum(*ends)

    def octaves(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return z, np.zeros(z.shape)

    def turns(self, z: np.ndarray) -> np.ndarray:
        return quotients(z) / self.multiple("pi", np.array([2.0]))[0]

    def chosen(self, z: np.ndarray) -> np.ndarray:
        return quotients(z)

    def near_root(self, z: np.ndarray) -> np.ndarray:
        return self.root(z)[0]

    def near_log(self, z: np.ndarray) -> np.ndarray:
        return near("log", z)

    def near_arcsin(self, z: np.ndarray) -> np.ndarray:
        return near("asin", z)
