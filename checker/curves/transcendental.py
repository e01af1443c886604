"""The curves whose values come from mpmath. Within 1/128 of a point, e^z changes by less than a factor of 2."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from checker.curves.algebraic import SMALL, SMALLEST
from checker.curves.numbers import Numbers, Pair, up
from checker.curves.series import Expansion
from checker.curves.shape import Corners, Curve, Piece, within

FARTHEST = 256.0  # a curve that has levelled out by here is within 2^-369 of its asymptote


def sigmoid(mp: Any, z: Any) -> list[Any]:
    """With p = f', which is at most 1/4, the fifth derivative is p (1 - 30 p + 120 p^2): at most p in size."""
    power = mp.exp(-z)
    f = 1 / (1 + power)
    p = power * f * f
    second = p * (1 - 2 * f)
    return [f, p, second, p * (1 - 6 * p), second * (1 - 12 * p), 2 * p]


def softplus(mp: Any, z: Any) -> list[Any]:
    *derivatives, _, bound = sigmoid(mp, z)
    return [mp.log1p(mp.exp(z)), *derivatives, 2 * bound]


def erf(mp: Any, z: Any) -> list[Any]:
    """The fifth derivative is f' times a Hermite polynomial, whose own derivative bounds its change."""
    square, near, far = z * z, max(abs(z) - 1 / 128, 0), abs(z) + 1 / 128
    p = 2 * mp.exp(-square) / mp.sqrt(mp.pi)
    bound = 1.13 * mp.exp(-near * near) * (abs(16 * square * (square - 3) + 12) + (64 * far**3 + 96 * far) / 128)
    return [mp.erf(z), p, -2 * z * p, (4 * square - 2) * p, (12 - 8 * square) * z * p, bound]


def exp(mp: Any, z: Any) -> list[Any]:
    power = mp.exp(z)
    return [*[power] * 5, 2 * power]


def sin(mp: Any, z: Any) -> list[Any]:
    cosine, sine = mp.cos_sin(z)
    return [sine, cosine, -sine, -cosine, sine, mp.one]


def cos(mp: Any, z: Any) -> list[Any]:
    derivatives = sin(mp, z)
    return [*derivatives[1:5], derivatives[1], mp.one]


def log(mp: Any, z: Any) -> list[Any]:
    """The bound holds from z = 1 up, and the table is used only from 2 to 4."""
    return [mp.log(z), 1 / z, -1 / z**2, 2 / z**3, -6 / z**4, 48 / z**5]


class Levelling(Curve):
    """A rising curve, taken to be anywhere between its asymptote and its last value once it has levelled out."""

    function: Expansion
    asymptotes: tuple[float, float | None]
    level: float  # from where the limbs could no longer tell the difference
    touchable = -FARTHEST, FARTHEST
    scale_free = False

    def edge(self, n: Numbers) -> float:
        return self.level if n.coarse else FARTHEST

    def value(self, n: Numbers, z: np.ndarray) -> Pair:
        edge, (bottom, top) = self.edge(n), self.asymptotes
        low, high = n.value(self.function, within(z, -edge, edge))
        low = np.where(z < -edge, bottom, np.maximum(low, bottom))
        return low, high if top is None else np.where(z > edge, top, np.minimum(high, top))

    def tangent(self, n: Numbers, z: np.ndarray) -> tuple[Pair, Pair]:
        return n.tangent(self.function, z)

    def derivative(self, n: Numbers, z: np.ndarray) -> np.ndarray:
        return super().derivative(n, within(z, -self.edge(n), self.edge(n)))

    def settled(self, n: Numbers, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        return (high < -self.edge(n)) | (low > self.edge(n))


class Sigmoid(Levelling):
    function, asymptotes, level = Expansion(sigmoid, (0, 0.5, 0.25)), (0, 1), 32
    convex, concave = (None, 0), (0, None)

    def touch(self, n: Numbers, slope: np.ndarray, sign: int, piece: Piece) -> np.ndarray:
        share = within(4 * slope, SMALL, 1)
        root = 1 + n.near_root(1 - share)
        return -sign * n.near_log(root * root / share)


class Erf(Levelling):
    function, asymptotes, level = Expansion(erf, (0, 0, None)), (-1, 1), 6
    convex, concave = (None, 0), (0, None)

    def touch(self, n: Numbers, slope: np.ndarray, sign: int, piece: Piece) -> np.ndarray:
        squared = np.maximum(slope, SMALL) * np.maximum(slope, SMALL) * n.multiple("pi", np.ones(1))[0] / 4
        return -sign * n.near_root(np.maximum(-n.near_log(squared) / 2, 0))


class Exp(Levelling):
    function, asymptotes, level = Expansion(exp, (0, 1, 1)), (0, None), 160
    domain = Curve.domain[0], 89
    convex = None, None

    def touch(self, n: Numbers, slope: np.ndarray, sign: int, piece: Piece) -> np.ndarray:
        return n.near_log(np.maximum(slope, SMALL))


class Softplus(Levelling):
    function, asymptotes, level = Expansion(softplus), (0, None), 32
    convex = None, None

    def value(self, n: Numbers, z: np.ndarray) -> Pair:
        """f(z) = max(z, 0) + f(-|z|)"""
        (low, high), ramp = super().value(n, np.minimum(z, -z)), np.maximum(z, 0)
        return n.down(ramp, low), up(n, ramp, high)

    def touch(self, n: Numbers, slope: np.ndarray, sign: int, piece: Piece) -> np.ndarray:
        return n.near_log(np.maximum(slope, SMALL) / np.maximum(1 - slope, SMALL))


class Log(Curve):
    function = Expansion(log, (1, 0, 1))
    domain = SMALLEST, Curve.domain[1]
    concave = None, None

    def value(self, n: Numbers, z: np.ndarray) -> Pair:
        rest, octaves = n.octaves(z)
        (low, high), (below, above) = n.value(self.function, rest), n.multiple("ln2", octaves)
        return n.down(low, below), up(n, high, above)

    def tangent(self, n: Numbers, z: np.ndarray) -> tuple[Pair, Pair]:
        return self.value(n, z), n.inverse(z)

    def touch(self, n: Numbers, slope: np.ndarray, sign: int, piece: Piece) -> np.ndarray:
        return 1 / np.maximum(slope, SMALL)


class Wave(Curve):
    """On a box that reaches too far from 0, it is taken to be anywhere between -1 and 1."""

    scale_free = False

    def __init__(self, function: Expansion, crest: float) -> None:
        self.function, self.crest = function, crest  # in units of pi

    def settled(self, n: Numbers, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        return (low < -n.far) | (high > n.far)

    def corners(self, n: Numbers, low: np.ndarray, high: np.ndarray) -> Corners:
        z, far = np.stack([low, high]), self.settled(n, low[0], high[0])
        least, most = n.value(self.function, np.where(far, 0, z[:, 0]))
        return Corners(z, np.where(far, -1, np.maximum(least, -1)), np.where(far, 1, np.minimum(most, 1)))

    def tangent(self, n: Numbers, z: np.ndarray) -> tuple[Pair, Pair]:
        return n.tangent(self.function, z)

    def derivative(self, n: Numbers, z: np.ndarray) -> np.ndarray:
        return np.where(abs(z) > n.far, 0, super().derivative(n, within(z, -n.far, n.far)))

    def trough(self, n: Numbers, z: np.ndarray, sign: int) -> np.ndarray:
        """One of sign * h that is within 1.02 pi of z, in units of pi."""
        first = self.crest + (sign > 0)
        return 2 * n.floor(n.turns(within(z, -n.far, n.far)) + (1 - first) / 2) + first

    def range(self, n: Numbers, corners: Corners) -> Pair:
        (low, high), ends = corners.z[:, 0], list(super().range(n, corners))
        for side, sign in enumerate((1, -1)):
            nearest = self.trough(n, high, sign)
            for below, above in (n.multiple("pi", trough) for trough in (nearest, nearest - 2)):
                ends[side] = np.where((low < above) & (below < high), -sign, ends[side])
        return ends[0], ends[1]

    def pieces(self, n: Numbers, low: np.ndarray, high: np.ndarray, slope: np.ndarray, sign: int) -> Iterator[Piece]:
        """A whole turn toward the end that the slope favours raises no value, so the last two troughs are enough."""
        nearest = self.trough(n, np.where(slope >= 0, high, low), sign)
        for trough in nearest, np.where(slope >= 0, nearest - 2, nearest + 2):
            (before, first), (last, after) = n.multiple("pi", trough - 0.5), n.multiple("pi", trough + 0.5)
            yield Piece(np.maximum(low, before), np.minimum(high, after), first, last)

    def touch(self, n: Numbers, slope: np.ndarray, sign: int, piece: Piece) -> np.ndarray:
        t = (piece.first + piece.last) / 2 + n.near_arcsin(within(sign * slope, -1, 1))
        return np.minimum(np.maximum(t, piece.start), piece.stop)


SIN, COS = Wave(Expansion(sin, (0, 0, 1)), 0.5), Wave(Expansion(cos, (0, 1, 0)), 0)
