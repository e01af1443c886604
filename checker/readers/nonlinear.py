"""Nonlinear functions of tensors, as blocks of the graph's activations."""

import numpy as np

from checker.graph import Activation
from checker.linear import Scale
from checker.rational import Constant, Rational
from checker.readers import constants
from checker.readers.builder import Builder, Tensor, entries
from checker.readers.exact import exactly

STEPS = (Activation.SIGN, Activation.FLOOR)


def curve(build: Builder, x: Tensor, activation: Activation) -> Tensor:
    """A function of each entry."""
    if not x.terms:
        build.spend(x.size)
        if (value := exactly(activation, x.bias)) is not None:
            return Tensor(x.dtype, value)
    y = build.activated(x, activation)
    return build.activated(y, Activation.INTEGER) if activation in STEPS else y


def rectified(build: Builder, x: Tensor) -> Tensor:
    return curve(build, x, Activation.RELU)


def affine(build: Builder, x: Tensor, factor: Constant | float, shift: Constant | float = 0.0) -> Tensor:
    factor, shift = (np.array(v, float) if isinstance(v, int | float) else v for v in (factor, shift))
    return build.added(build.scaled(x, factor), Tensor(x.dtype, shift))


def nearly_scaled(build: Builder, x: Tensor, factors: Rational, error: Rational | None) -> Tensor:
    """The product with irrational factors, each within `error` of the given one."""
    shape = np.broadcast_shapes(x.shape, factors.shape)
    if error is None or not entries(shape):
        return build.scaled(x, constants.simplest(factors))
    x = build.broadcast(x, shape)
    weights = constants.reshaped(constants.broadcast(factors, shape), [-1])
    return build.mapped(x, Scale(x.size), weights, error).reshaped(shape)


def product(build: Builder, x: Tensor, y: Tensor) -> Tensor:
    if not x.terms or not y.terms:
        return build.scaled(y, x.bias) if y.terms else build.scaled(x, y.bias)
    if x is y:
        return curve(build, x, Activation.SQUARE)
    shape = np.broadcast_shapes(x.shape, y.shape)
    a, b = (build.broadcast(build.shared(operand), shape).reshaped([-1]) for operand in (x, y))
    values = build.activated(build.concatenated([a, b], 0), Activation.PRODUCT)
    return build.picked(values, np.arange(a.size).reshape(shape))


def quotient(build: Builder, x: Tensor, y: Tensor) -> Tensor:
    return product(build, x, curve(build, y, Activation.RECIPROCAL))


def whole_power(build: Builder, x: Tensor, exponent: int) -> Tensor:
    if exponent < 0:
        return whole_power(build, curve(build, x, Activation.RECIPROCAL), -exponent)
    if exponent < 2:
        return x if exponent else Tensor(x.dtype, np.ones(x.shape))
    for factor, activation in (2, Activation.SQUARE), (3, Activation.CUBE):
        if exponent % factor == 0:
            return curve(build, whole_power(build, x, exponent // factor), activation)
    x = build.shared(x)
    return product(build, x, whole_power(build, x, exponent - 1))


def tanh(build: Builder, x: Tensor) -> Tensor:
    return affine(build, curve(build, affine(build, x, 2), Activation.SIGMOID), 2, -1)


def maximum(build: Builder, a: Tensor, b: Tensor) -> Tensor:
    b = build.shared(b)
    return build.added(b, rectified(build, build.subtracted(a, b)))


def minimum(build: Builder, a: Tensor, b: Tensor) -> Tensor:
    b = build.shared(b)
    return build.subtracted(b, rectified(build, build.subtracted(b, a)))


def leaky(build: Builder, x: Tensor, slope: Constant) -> Tensor:
    """x where it is positive, and slope * x elsewhere."""
    if constants.all_equal(slope, 0):
        return rectified(build, x)
    x = build.shared(x)
    return build.added(build.scaled(x, slope), build.scaled(rectified(build, x), constants.add(np.ones(()), -slope)))


def knock_out(build: Builder, x: Tensor, table: np.ndarray, gain: Activation) -> Tensor:
    """Joins the entries of x that each row of the table names, two at a time, into b + gain(a - b).

    With ReLU that is their maximum, and with softplus the logarithm of the sum of their exponentials.
    Each round is one block for all rows. Negative positions are left out.
    """
    left = (table >= 0).sum(-1).ravel()  # how many candidates each row has; they lie side by side
    candidates = build.picked(build.shared(x), table[table >= 0])
    while left.max() > 1:
        remaining = np.repeat(np.cumsum(left), left) - np.arange(candidates.size)
        kept = np.flatnonzero(remaining % 2 == 1)  # the last of a row, and every second one before it
        rivals = np.flatnonzero(remaining % 2 == 0)
        gaps = build.subtracted(build.picked(candidates, rivals), build.picked(candidates, rivals + 1))
        gains = build.routed(curve(build, gaps, gain), np.arange(len(rivals)), kept.searchsorted(rivals + 1), len(kept))
        candidates = build.added(build.picked(candidates, kept), gains)
        left = (left + 1) // 2
    return candidates.reshaped(table.shape[:-1])
