"""The shapes that need no mpmath."""

import numpy as np

from checker.curves.numbers import Numbers, Pair, hull, signed, up
from checker.curves.shape import Corners, Curve, Piece, Shape

SMALL = 2.0**-200  # keeps a free choice's division or logarithm finite
SMALLEST = 2.0**-128  # of a divisor, or the operand of a logarithm


class Product(Shape):
    operands = 2
    domain = -(2.0**64), 2.0**64

    def corners(self, n: Numbers, low: np.ndarray, high: np.ndarray) -> Corners:
        """Of a box with short ends, so that every product here is exact."""
        ends = n.shortened(low, high)
        z = np.array([(a[0], b[1]) for a in ends for b in ends])
        h = z[:, 0] * z[:, 1]
        return Corners(z, h, h)

    def slopes(self, n: Numbers, corners: Corners) -> np.ndarray:
        return (corners.z[0] + corners.z[-1])[::-1] / 2

    def least(self, n: Numbers, corners: Corners, slopes: np.ndarray, sign: int) -> np.ndarray:
        return n.down(sign * corners.low, *(-slope * corners.z[:, k] for k, slope in enumerate(slopes))).min(0)


class Sign(Shape):
    def corners(self, n: Numbers, low: np.ndarray, high: np.ndarray) -> Corners:
        """The ends, and each side of the jump if the box reaches that side."""
        jump = np.minimum(np.maximum(low, 0), high)
        first, last = (((end[0] > 0) * 1.0 - (end[0] < 0)).astype(low.dtype) for end in (low, high))
        h = np.stack([first, first, last, last])
        return Corners(np.stack([low, jump, jump, high]), h, h)


class Floor(Shape):
    domain = -(2.0**48), 2.0**48  # in which a whole number can be stepped exactly

    def corners(self, n: Numbers, low: np.ndarray, high: np.ndarray) -> Corners:
        """The ends, and both sides of the first jump and of the last."""
        first, last = n.floor(low), n.floor(high)
        second, last_but_one = np.minimum(first + 1, last), np.maximum(last - 1, first)
        first_jump, last_jump = np.maximum(second, low), np.maximum(last, low)
        h = np.concatenate([first, first, second, last_but_one, last, last])
        return Corners(np.stack([low, first_jump, first_jump, last_jump, last_jump, high]), h, h)


class Square(Curve):
    domain = -(2.0**64), 2.0**64
    convex = None, None

    def value(self, n: Numbers, z: np.ndarray) -> Pair:
        return n.times(z, z)

    def tangent(self, n: Numbers, z: np.ndarray) -> tuple[Pair, Pair]:
        return self.value(n, z), (2 * z, 2 * z)

    def touch(self, n: Numbers, slope: np.ndarray, sign: int, piece: Piece) -> np.ndarray:
        return slope / 2

    def range(self, n: Numbers, corners: Corners) -> Pair:
        (low, high), (least, most) = corners.z[:, 0], super().range(n, corners)
        return np.where((low < 0) & (high > 0), 0, least), most


class Cube(Curve):
    domain = -(2.0**42), 2.0**42
    convex, concave = (0, None), (None, 0)

    def value(self, n: Numbers, z: np.ndarray) -> Pair:
        low, high = n.times(z, z)
        return hull(n.times(low, z), n.times(high, z))

    def tangent(self, n: Numbers, z: np.ndarray) -> tuple[Pair, Pair]:
        low, high = n.times(z, z)
        return self.value(n, z), (n.down(low, 2 * low), up(n, high, 2 * high))

    def touch(self, n: Numbers, slope: np.ndarray, sign: int, piece: Piece) -> np.ndarray:
        return sign * n.near_root(np.maximum(slope / 3, 0))


class Reciprocal(Curve):
    convex, concave = (0, None), (None, 0)

    def holds(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        return super().holds(low, high) & ((low >= SMALLEST) | (high <= -SMALLEST))

    def value(self, n: Numbers, z: np.ndarray) -> Pair:
        return n.inverse(z)

    def tangent(self, n: Numbers, z: np.ndarray) -> tuple[Pair, Pair]:
        low, high = value = self.value(n, z)
        return value, signed(hull(n.times(low, low), n.times(high, high)), -1)

    def touch(self, n: Numbers, slope: np.ndarray, sign: int, piece: Piece) -> np.ndarray:
        return sign * n.near_root(1 / np.maximum(-slope, SMALL**2))


class Sqrt(Curve):
    domain = 0, Curve.domain[1]
    concave = None, None
    touchable = SMALL, np.inf

    def value(self, n: Numbers, z: np.ndarray) -> Pair:
        return n.root(z)

    def tangent(self, n: Numbers, z: np.ndarray) -> tuple[Pair, Pair]:
        low, high = value = self.value(n, z)
        return value, (n.inverse(2 * high)[0], n.inverse(2 * low)[1])

    def derivative(self, n: Numbers, z: np.ndarray) -> np.ndarray:
        return np.where(z > 0, super().derivative(n, z), 0)

    def touch(self, n: Numbers, slope: np.ndarray, sign: int, piece: Piece) -> np.ndarray:
        root = 1 / np.maximum(2 * slope, SMALL)
        return root * root
