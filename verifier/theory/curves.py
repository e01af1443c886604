"""The activations in floats, on NumPy arrays or torch tensors."""

import math
from collections.abc import Callable
from functools import partial
from types import ModuleType

import numpy as np

from checker.arithmetic.arrays import negative, positive
from checker.records import record
from checker.statement.graph import Activation, Array

LINEAR = Activation.IDENTITY, Activation.INTEGER
SIGN_WIDTH = 0.1  # of the smooth step that stands in for Sign, relative to the mean size of its operands
FAINTEST = -50  # the logarithm of the least slope that the attack is shown
ERF_SERIES = 1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592  # Abramowitz and Stegun, 7.1.26


@record
class Curve:
    value: Callable[[ModuleType, Array], Array]
    derivative: Callable[[ModuleType, Array], Array]
    # From a slope, a sign and a box: where inside the box sign * (value - slope * z) can be least. Any point will do
    # if there is none.
    turning: Callable[[ModuleType, Array, Array, Array, Array], Array]
    defined: Callable[[Array, Array], Array] = lambda low, high: high - low < math.inf
    monotone: bool = True
    bends_one_way: bool = True  # on any box in its domain


def sigmoid(xp: ModuleType, z: Array) -> Array:
    return 1 / (1 + xp.exp(-z.clip(min=-80)))


def erf(xp: ModuleType, z: Array) -> Array:
    t, series = 1 / (1 + 0.3275911 * abs(z)), 0
    for coefficient in ERF_SERIES:
        series = (series + coefficient) * t
    return xp.sign(z) * (1 - series * xp.exp(-z * z))


def periodic(xp: ModuleType, z: Array, period: float, last: Array, low: Array, high: Array) -> Array:
    """The first or the last of the points z + k * period in the box."""
    return z + period * xp.where(last, xp.floor((high - z) / period), xp.ceil((low - z) / period))


def sine_turning(xp: ModuleType, slope: Array, sign: Array, low: Array, high: Array, phase: float = 0) -> Array:
    return periodic(xp, -sign * xp.arccos(slope.clip(-1, 1)) - phase, 2 * math.pi, sign * slope > 0, low, high)


def floor_turning(xp: ModuleType, slope: Array, sign: Array, low: Array, high: Array) -> Array:
    jump = xp.where(sign * (slope - 1) > 0, xp.floor(high), xp.floor(low) + 1)
    return jump - sign * (1.2e-7 * abs(jump) + 1e-30)


CURVES = {
    Activation.RELU: Curve(lambda xp, z: positive(z), lambda xp, z: z > 0, lambda xp, s, *_: s * 0),
    Activation.SIGN: Curve(
        lambda xp, z: xp.sign(z), lambda xp, z: z * 0, lambda xp, s, sign, *_: sign * -1e-30, bends_one_way=False
    ),
    Activation.FLOOR: Curve(lambda xp, z: xp.floor(z), lambda xp, z: z * 0, floor_turning, bends_one_way=False),
    Activation.SIGMOID: Curve(
        sigmoid,
        lambda xp, z: (tail := sigmoid(xp, -abs(z))) * (1 - tail),
        lambda xp, s, sign, *_: sign * xp.log(4 * s / (1 + xp.sqrt(positive(1 - 4 * s))) ** 2),
        bends_one_way=False,
    ),
    Activation.SOFTPLUS: Curve(
        lambda xp, z: positive(z) + xp.log1p(xp.exp(-abs(z))), sigmoid, lambda xp, s, *_: xp.log(s / positive(1 - s))
    ),
    Activation.ERF: Curve(
        erf,
        lambda xp, z: 2 / math.sqrt(math.pi) * xp.exp(-z * z),
        lambda xp, s, sign, *_: -sign * xp.sqrt(-xp.log(s * (math.sqrt(math.pi) / 2))),
        bends_one_way=False,
    ),
    Activation.EXP: Curve(
        lambda xp, z: xp.exp(z), lambda xp, z: xp.exp(z), lambda xp, s, *_: xp.log(s), lambda low, high: high < 80
    ),
    Activation.SIN: Curve(
        lambda xp, z: xp.sin(z), lambda xp, z: xp.cos(z), sine_turning, monotone=False, bends_one_way=False
    ),
    Activation.COS: Curve(
        lambda xp, z: xp.cos(z),
        lambda xp, z: -xp.sin(z),
        partial(sine_turning, phase=math.pi / 2),
        monotone=False,
        bends_one_way=False,
    ),
    Activation.SQUARE: Curve(lambda xp, z: z * z, lambda xp, z: 2 * z, lambda xp, s, *_: s / 2, monotone=False),
    Activation.CUBE: Curve(
        lambda xp, z: z * z * z,
        lambda xp, z: 3 * z * z,
        lambda xp, s, sign, *_: sign * xp.sqrt(s / 3),
        bends_one_way=False,
    ),
    Activation.RECIPROCAL: Curve(
        lambda xp, z: 1 / z,
        lambda xp, z: -1 / (z * z),
        lambda xp, s, sign, *_: sign / xp.sqrt(-s),
        lambda low, high: (low > 0) | (high < 0),
    ),
    Activation.SQRT: Curve(
        lambda xp, z: xp.sqrt(z),
        lambda xp, z: 0.5 / xp.sqrt(z + 1e-12),
        lambda xp, s, *_: 0.25 / (s * s),
        lambda low, high: low >= 0,
    ),
    Activation.LOG: Curve(
        lambda xp, z: xp.log(z), lambda xp, z: 1 / z, lambda xp, s, *_: 1 / s, lambda low, high: low > 0
    ),
}


def chords(low: Array, high: Array) -> tuple[Array, Array]:
    """The slopes and intercepts of the least lines above the ReLUs."""
    top, bottom = positive(high), negative(low)
    slope = top / (top - bottom + 1e-30)
    return slope, -slope * bottom


def halves(z: Array) -> tuple[Array, Array]:
    """A block of products' two operands."""
    return z[..., : z.shape[-1] // 2], z[..., z.shape[-1] // 2 :]


def padded(xp: ModuleType, products: Array) -> Array:
    return xp.concatenate([products, xp.zeros_like(products)], -1)


def activate(activation: Activation, z: Array, xp: ModuleType = np) -> Array:
    if activation is Activation.PRODUCT:
        return padded(xp, xp.multiply(*halves(z)))
    return z if activation in LINEAR else CURVES[activation].value(xp, z)


def pulled_back(activation: Activation, z: Array, c: Array, xp: ModuleType = np) -> Array:
    """The gradient of c * h in z. A step has none to follow, so it is taken for a smooth one."""
    if activation is Activation.PRODUCT:
        return xp.concatenate([halves(c)[0] * operand for operand in halves(z)[::-1]], 1)
    if activation is Activation.SIGN:
        scale = SIGN_WIDTH * abs(z).mean(1)[:, None] + 1e-30
        return c / (scale + z * z / scale)
    if activation is Activation.EXP:  # a saturated softmax still has a direction
        return c * xp.exp(z.clip(min=FAINTEST))
    return c if activation in LINEAR or activation is Activation.FLOOR else c * CURVES[activation].derivative(xp, z)
