"""Nonlinear functions of tensors, as blocks of the graph's activations."""

from collections.abc import Sequence
from itertools import compress

import numpy as np

from checker.arithmetic.rational import Constant, Rational
from checker.maps.linear import Scale, Sparse
from checker.readers import constants
from checker.readers.builder import Builder, Tensor, entries
from checker.readers.compose import distinct
from checker.readers.exact import exactly
from checker.readers.rows import varying
from checker.statement.graph import Activation

STEPS = (Activation.SIGN, Activation.FLOOR)
SCALING, SQUARING, BILINEAR = range(3)  # what an entry of a product comes to


def curve(build: Builder, x: Tensor, activation: Activation) -> Tensor:
    """A function of each entry. Equal entries share a unit, and constant ones get none if their values are rational."""
    if not x.terms:
        build.spend(x.size)
        if (value := exactly(activation, x.bias)) is not None:
            return Tensor(x.dtype, value)
    if (order := _unpermuted(x)) is not None:
        return build.picked(curve(build, build.picked(x, order), activation), np.argsort(order).reshape(x.shape))
    if not (rows := build.rows(x)):
        y = build.activated(x, activation)
        return build.activated(y, Activation.INTEGER) if activation in STEPS else y
    if x.terms and not (varies := varying(rows)).all():
        fixed = Tensor(x.dtype, constants.reshaped(x.bias, [-1])[~varies])
        parts = [curve(build, fixed, activation), curve(build, subset(build, x, varies), activation)]
        return interleaved(build, parts, varies).reshaped(x.shape)
    y = _mirrored_relus(build, x, rows) if activation == Activation.RELU else build.units(x, activation, rows)
    return (curve(build, y, Activation.INTEGER) if activation in STEPS else y).reshaped(x.shape)


def _mirrored_relus(build: Builder, x: Tensor, rows: list[bytes]) -> Tensor:
    """relu(z) = z + relu(-z), so a unit also serves its mirror image."""
    first, size = dict(zip(rows[::-1], reversed(range(x.size)), strict=True)), x.size
    twins = np.array([first.get(opposite, size) for opposite in build.rows(affine(build, x, -1)) or rows])
    mirrored = twins < np.array([first[row] for row in rows])
    y = build.units(x, Activation.RELU, rows)
    if not mirrored.any():
        return y
    y = build.picked(y, np.where(mirrored, twins, np.arange(size)))
    return build.added(y, build.scaled(x.reshaped([-1]), mirrored.astype(float)))


def _unpermuted(x: Tensor) -> np.ndarray | None:
    """If x permutes a block, the order that undoes it. Transposes before and after a function then cancel."""
    if len(x.terms) != 1 or not isinstance(linear := x.terms[0].linear, Sparse):
        return None
    if not (linear.inputs == x.size == len(linear.sources) and distinct(linear.sources) and distinct(linear.targets)):
        return None
    order = linear.targets[np.argsort(linear.sources)]
    return None if np.array_equal(order, np.arange(x.size)) else order


def subset(build: Builder, x: Tensor, chosen: np.ndarray) -> Tensor:
    return build.picked(x, np.flatnonzero(chosen))


def interleaved(build: Builder, parts: Sequence[Tensor], groups: np.ndarray) -> Tensor:
    """A flat tensor that has the entries of part k, in order, where the group is k."""
    places = np.argsort(np.argsort(groups.ravel(), kind="stable"))
    return build.moved(build.concatenated(parts, 0), lambda array: array[places])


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
    if not (lefts := build.rows(a)) or not (rights := build.rows(b)):
        values = build.activated(build.concatenated([a, b], 0), Activation.PRODUCT)
        return build.picked(values, np.arange(a.size).reshape(shape))
    pairs = [(p, q) if p < q else (q, p) for p, q in zip(lefts, rights, strict=True)]
    kinds = np.where(varying(lefts) & varying(rights), [SQUARING if p == q else BILINEAR for p, q in pairs], SCALING)
    parts = []
    for kind in np.flatnonzero(np.bincount(kinds)):
        left, right = (subset(build, operand, kinds == kind) for operand in (a, b))
        if kind == SCALING:  # with u or v zero in each entry, (u + c) * (v + d) = u * d + c * (v + d)
            centred = affine(build, left, 1, -left.bias)
            parts.append(build.added(build.scaled(centred, right.bias), build.scaled(right, left.bias)))
        elif kind == SQUARING:
            parts.append(curve(build, left, Activation.SQUARE))
        else:
            keys = [*compress(pairs, (kinds == kind).tolist())]
            parts.append(build.units(build.concatenated([left, right], 0), Activation.PRODUCT, keys))
    return interleaved(build, parts, kinds).reshaped(shape)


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
