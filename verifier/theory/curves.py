"""The activations in floats, on NumPy arrays or torch tensors."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType

import numpy as np

from checker.arrays import positive
from checker.graph import Activation, Array

LINEAR = Activation.IDENTITY, Activation.INTEGER
ERF_SERIES = 1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592  # Abramowitz and Stegun, 7.1.26


@dataclass(frozen=True)
class Curve:
    value: Callable[[ModuleType, Array], Array]
    derivative: Callable[[ModuleType, Array], Array]
    # From a slope, a sign and a box: where inside the box sign * (value - slope * z) can be least. Any point will do
    # if there is none.
    turning: Callable[[ModuleType, Array, Array, Array, Array], Array]
    defined: Callable[[Array, Array], Array] = lambda low, high: low <= high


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
    return jump - sign * 3e-7 * (1 + abs(jump))


CURVES = {
    Activation.RELU: Curve(lambda xp, z: positive(z), lambda xp, z: z > 0, lambda xp, s, *_: s * 0),
    Activation.SIGN: Curve(lambda xp, z: xp.sign(z), lambda xp, z: z * 0, lambda xp, s, sign, *_: sign * -1e-30),
    Activation.FLOOR: Curve(lambda xp, z: xp.floor(z), lambda xp, z: z * 0, floor_turning),
    Activation.SIGMOID: Curve(
        sigmoid,
        lambda xp, z: (tail := sigmoid(xp, -abs(z))) * (1 - tail),
        lambda xp, s, sign, *_: sign * xp.log(4 * s / (1 + xp.sqrt(positive(1 - 4 * s))) ** 2),
    ),
    Activation.SOFTPLUS: Curve(
        lambda xp, z: positive(z) + xp.log1p(xp.exp(-abs(z))), sigmoid, lambda xp, s, *_: xp.log(s / (1 - s))
    ),
    Activation.ERF: Curve(
        erf,
        lambda xp, z: 2 / math.sqrt(math.pi) * xp.exp(-z * z),
        lambda xp, s, sign, *_: -sign * xp.sqrt(-xp.log(s * (math.sqrt(math.pi) / 2))),
    ),
    Activation.EXP: Curve(
        lambda xp, z: xp.exp(z), lambda xp, z: xp.exp(z), lambda xp, s, *_: xp.log(s), lambda low, high: high < 80
    ),
    Activation.SIN: Curve(lambda xp, z: xp.sin(z), lambda xp, z: xp.cos(z), sine_turning),
    Activation.COS: Curve(
        lambda xp, z: xp.cos(z), lambda xp, z: -xp.sin(z), lambda *given: sine_turning(*given, phase=math.pi / 2)
    ),
    Activation.SQUARE: Curve(lambda xp, z: z * z, lambda xp, z: 2 * z, lambda xp, s, *_: s / 2),
    Activation.CUBE: Curve(
        lambda xp, z: z * z * z, lambda xp, z: 3 * z * z, lambda xp, s, sign, *_: sign * xp.sqrt(s / 3)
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


def halves(z: Array) -> tuple[Array, Array]:
    """A block of products' two operands."""
    return z[..., : z.shape[-1] // 2], z[..., z.shape[-1] // 2 :]


def padded(xp: ModuleType, products: Array) -> Array:
    return xp.concatenate([products, xp.zeros_like(products)], -1)


def activate(activation: Activation, z: Array, xp: ModuleType = np) -> Array:
    if activation is Activation.PRODUCT:
        return padded(xp, xp.multiply(*halves(z)))
    return z if activation in LINEAR else CURVES[activation].value(xp, z)
