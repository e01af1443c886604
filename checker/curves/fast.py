"""The limbs' arithmetic, entry by entry: each float64 is an integer times a power of two of its own.

No operation whose result is believed ever rounds. Factors are cut so that their product has at most 53 bits, and
terms are floored to one unit before they are added. Entries are multiples of 2^-250, and below 2^400, so nothing
underflows or overflows.
"""

from functools import reduce
from typing import Any

import numpy as np

from checker.arithmetic.limbs import Limbs
from checker.arithmetic.tensors import Interval, Rounding
from checker.curves.numbers import Pair, hull, up
from checker.curves.series import GRID_BITS, Expansion, constant, table

GRID = 2.0**-GRID_BITS
EXPONENT = 0x7FF << 52  # the bits of a float64 that hold it
TAIL = (1 << 27) - 1  # those that a short number, of 26 bits, lacks
TERM_BITS = 50
CONSTANT_BITS = 38


def head(z: np.ndarray) -> np.ndarray:
    """Toward 0, until it is short."""
    return (z.view(np.int64) & ~TAIL).view(np.float64)


def past(z: np.ndarray) -> np.ndarray:
    """Away from 0, until it is short."""
    return head((z.view(np.int64) + TAIL).view(np.float64))


def odd_series(x: np.ndarray, sign: int) -> np.ndarray:
    """Near artanh or, with a sign of -1, arctan, for |x| up to 1/5. A library's would differ between machines."""
    square = sign * x * x
    return x * reduce(lambda total, k: total * square + 1 / k, (11, 9, 7, 5, 3, 1), 1 / 13)


class Fast:
    coarse = True
    far = 4096.0

    def of(self, tensor: Any) -> np.ndarray:
        return tensor.floor()

    def outward(self, box: Interval) -> Pair:
        return np.floor(self.of(box[0]) / GRID) * GRID, np.ceil(self.of(box[1]) / GRID) * GRID

    def shortened(self, low: np.ndarray, high: np.ndarray) -> Pair:
        return np.minimum(head(low), past(low)), np.maximum(head(high), past(high))

    def tensor(self, entries: np.ndarray, rounding: Rounding) -> Any:
        return Limbs().lift(entries)

    def down(self, *terms: np.ndarray) -> np.ndarray:
        peak = reduce(np.maximum, ((term.view(np.int64) & EXPONENT).view(np.float64) for term in terms))
        peak *= 2.0 ** (1 - TERM_BITS)
        unit = np.maximum(peak, GRID, out=peak)
        scale = 1 / unit
        total = np.floor(terms[0] * scale)
        for term in terms[1:]:
            part = term * scale
            total += np.floor(part, out=part)
        total *= unit
        return total

    def excess(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return past(abs(np.minimum(self.down(b, -a), 0)))

    def scaled(self, short: np.ndarray, z: np.ndarray) -> list[np.ndarray]:
        first = head(z)
        return [short * first, short * (z - first)]

    def times(self, a: np.ndarray, b: np.ndarray) -> Pair:
        a_head, b_head = head(a), head(b)
        a_tail, b_tail = a - a_head, b - b_head
        terms = [a_head * b_head, a_head * b_tail, a_tail * b_head]
        tails = terms[0] * 2.0**-50 * ((a_tail != 0) & (b_tail != 0))  # their product is between 0 and this
        return self.down(*terms, np.minimum(tails, 0)), up(self, *terms, np.maximum(tails, 0))

    def inverse(self, z: np.ndarray) -> Pair:
        """Long division of 2^83 by the first 42 bits. The other bits lower the quotient by less than 2."""
        fraction, exponent = np.frexp(z)
        divisor = np.floor(abs(fraction) * 2.0**42).astype(np.int64)
        first, left = np.divmod(1 << 62, divisor)
        quotient, unit = (first << 21) + (left << 21) // divisor, np.ldexp(np.sign(z), -41 - exponent)
        ends = (quotient - 2) * unit, (quotient + 1) * unit
        return np.minimum(*ends), np.maximum(*ends)

    def root(self, z: np.ndarray) -> Pair:
        """Whatever r is, the root lies between r and z / r."""
        guess = np.sqrt(z)
        low, high = self.inverse(np.where(z > 0, guess, 1))
        return hull((guess, guess), (self.times(z, low)[0], self.times(z, high)[1]))

    def floor(self, z: np.ndarray) -> np.ndarray:
        return np.floor(z)

    def value(self, function: Expansion, z: np.ndarray) -> Pair:
        return table(function).enclose(z, slope=False)[0]

    def tangent(self, function: Expansion, z: np.ndarray) -> tuple[Pair, Pair]:
        value, slope = table(function).enclose(z, slope=True)
        return value, slope

    def multiple(self, name: str, k: np.ndarray) -> Pair:
        middle, unit = k * constant(name, CONSTANT_BITS), 2.0**-CONSTANT_BITS
        return (middle - abs(k)) * unit, (middle + abs(k)) * unit

    def octaves(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        fraction, exponent = np.frexp(z)
        return 4 * fraction, exponent - 2.0

    def turns(self, z: np.ndarray) -> np.ndarray:
        return np.floor(z * 2.0**8) * 667544 * 2.0**-30

    def chosen(self, z: np.ndarray) -> np.ndarray:
        return np.rint(z / GRID) * GRID

    def near_root(self, z: np.ndarray) -> np.ndarray:
        return np.sqrt(z)

    def near_log(self, z: np.ndarray) -> np.ndarray:
        fraction, exponent = np.frexp(z)
        middle = 0.7071067811865476
        return 2 * odd_series((fraction - middle) / (fraction + middle), 1) + (exponent - 0.5) * 0.6931471805599453

    def near_arcsin(self, z: np.ndarray) -> np.ndarray:
        tangent = z / (1 + np.sqrt(1 - z * z))  # of half the angle
        for _ in range(2):
            tangent /= 1 + np.sqrt(1 + tangent * tangent)
        return 8 * odd_series(tangent, -1)
