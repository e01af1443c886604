"""Exact numbers, vectors and matrices, on Python integers."""

from functools import total_ordering
from math import gcd, lcm
from operator import mul


@total_ordering
class Q:
    """A rational, in lowest terms. An operand may be an int."""

    __slots__ = "denominator", "numerator"

    def __init__(self, numerator, denominator=1):
        common = gcd(numerator, denominator) * (1 if denominator > 0 else -1)
        self.numerator, self.denominator = numerator // common, denominator // common

    @staticmethod
    def parse(text):
        """An integer, a decimal with or without an exponent, or p/q."""
        text, _, divisor = text.partition("/")
        text, _, exponent = text.lower().partition("e")
        whole, _, decimals = text.partition(".")
        shift = int(exponent or 0) - len(decimals)
        return Q(int(whole + decimals) * 10 ** max(shift, 0), int(divisor or 1) * 10 ** max(-shift, 0))

    def __add__(self, x):
        return Q(self.numerator * x.denominator + x.numerator * self.denominator, self.denominator * x.denominator)

    def __sub__(self, x):
        return Q(self.numerator * x.denominator - x.numerator * self.denominator, self.denominator * x.denominator)

    def __mul__(self, x):
        return Q(self.numerator * x.numerator, self.denominator * x.denominator)

    def __truediv__(self, x):
        return Q(self.numerator * x.denominator, self.denominator * x.numerator)

    def __neg__(self):
        return Q(-self.numerator, self.denominator)

    def __abs__(self):
        return Q(abs(self.numerator), self.denominator)

    def __eq__(self, x):
        return self.numerator == x.numerator and self.denominator == x.denominator

    def __lt__(self, x):
        return self.numerator * x.denominator < x.numerator * self.denominator

    def __repr__(self):
        return f"{self.numerator}/{self.denominator}"

    def log2(self):
        """The greatest e with 2^e <= |self|."""
        e = abs(self.numerator).bit_length() - self.denominator.bit_length()
        return e if power(e) <= abs(self) else e - 1

    def rounded(self, unit, direction):
        return unit * direction(self.numerator * unit.denominator, self.denominator * unit.numerator)

    def float64(self, direction):
        return self if self == 0 else self.rounded(power(max(self.log2() - 52, -1074)), direction)


ZERO, ONE = Q(0), Q(1)


def power(e):
    return Q(1 << e) if e >= 0 else Q(1, 1 << -e)


def down(n, d):
    return n // d


def up(n, d):
    return -(-n // d)


def toward_zero(n, d):
    return down(n, d) if n >= 0 else up(n, d)


def nearest(n, d):
    """Ties go to even."""
    quotient, remainder = divmod(2 * n + d, 2 * d)
    return quotient - 1 if remainder == 0 and quotient % 2 else quotient


def floats(data, width):
    """The values of little-endian IEEE 754 numbers of `width` bytes, from their bits."""
    fraction_bits = {2: 10, 4: 23, 8: 52}[width]
    top = (1 << (8 * width - 1 - fraction_bits)) - 1
    values = []
    for start in range(0, len(data), width):
        head, fraction = divmod(int.from_bytes(data[start : start + width], "little"), 1 << fraction_bits)
        sign, exponent = divmod(head, top + 1)
        if exponent == top:
            raise ValueError("not finite")
        significand = fraction + (1 << fraction_bits if exponent else 0)
        values.append(power(max(exponent, 1) - top // 2 - fraction_bits) * significand * (-1) ** sign)
    return values


class Vector:
    """Integers, times one positive rational unit."""

    def __init__(self, ints, unit=ONE):
        self.ints, self.unit = ints, unit

    @staticmethod
    def of(values):
        values = list(values)
        common = lcm(*(x.denominator for x in values))
        return Vector([x.numerator * (common // x.denominator) for x in values], Q(1, common))

    def __len__(self):
        return len(self.ints)

    def __getitem__(self, index):
        return self.unit * self.ints[index]

    def combined(self, other, operation):
        """Entry by entry, for an operation that commutes with scaling, such as a sum or a maximum."""
        ratio = self.unit / other.unit
        p, q = ratio.numerator, ratio.denominator
        return Vector([operation(a * p, b * q) for a, b in zip(self.ints, other.ints, strict=True)], self.unit / p)

    def __add__(self, other):
        return self.combined(other, int.__add__)

    def __sub__(self, other):
        return self.combined(other, int.__sub__)

    def __mul__(self, other):
        return Vector(list(map(mul, self.ints, other.ints)), self.unit * other.unit)

    def __neg__(self):
        return Vector([-n for n in self.ints], self.unit)

    def __abs__(self):
        return Vector([abs(n) for n in self.ints], self.unit)

    def times(self, x):
        return Vector([n * x.numerator for n in self.ints], self.unit / x.denominator)

    def relu(self):
        return Vector([max(n, 0) for n in self.ints], self.unit)

    def total(self):
        return self.unit * sum(self.ints)

    def largest(self):
        return self.unit * max(map(abs, self.ints), default=0)

    def rounded(self, unit, direction):
        ratio = self.unit / unit
        p, q = ratio.numerator, ratio.denominator
        return Vector([direction(n * p, q) for n in self.ints], unit)


def zeros(size):
    return Vector([0] * size)


def filled(x, size):
    return Vector([1] * size).times(x)


class Matrix:
    """A vector of entries, row after row."""

    def __init__(self, entries, width):
        self.entries, self.width = entries, width
        self.rows = [entries.ints[start : start + width] for start in range(0, len(entries), width)]
        self.columns = [entries.ints[start::width] for start in range(width)]

    def forward(self, x):
        return Vector([sum(map(mul, row, x.ints)) for row in self.rows], self.entries.unit * x.unit)

    def backward(self, y):
        return Vector([sum(map(mul, column, y.ints)) for column in self.columns], self.entries.unit * y.unit)

    def __abs__(self):
        return Matrix(abs(self.entries), self.width)
