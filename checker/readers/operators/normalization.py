"""Batch normalisation, whose weights are mostly irrational."""

import math

import numpy as np

from checker.errors import InputError
from checker.linear import Scale
from checker.rational import Rational
from checker.readers import constants
from checker.readers.builder import Builder, Tensor
from checker.readers.node import Node
from checker.readers.operators.windows import per_channel

ROOT_BITS = 128


def batch_normalization(build: Builder, node: Node) -> Tensor:
    """(x - mean) * scale / sqrt(variance + epsilon) + shift"""
    node.number("momentum", 0.9)  # matters only in training
    if node.flag("training_mode") or node.results > 1:  # before opset 14, further outputs were the switch
        raise InputError("training_mode is not supported")
    if not node.flag("spatial", True):
        raise InputError("spatial=0 is not supported")
    x = node.real(0)
    if len(x.shape) < 2 or not x.size:
        raise InputError(f"its input must be [images, channels, ...], not {list(x.shape)}")
    scale, shift, mean, variance = (per_channel(node.weights(position), x.shape) for position in range(1, 5))
    squares = constants.add(variance, node.number("epsilon", 1e-5))
    factors, error = _over_roots(Rational.of(scale), Rational.of(squares))

    # A bias carries no error, so the mean is taken off before the inexact factor is applied.
    centred = build.subtracted(x, Tensor(x.dtype, mean))
    if error is None:
        scaled = build.scaled(centred, constants.simplest(factors))
    else:
        weights = constants.reshaped(constants.broadcast(factors, x.shape), [-1])
        scaled = build.mapped(centred, Scale(x.size), weights, error).reshaped(x.shape)
    return build.added(scaled, Tensor(x.dtype, shift))


def _over_roots(tops: Rational, squares: Rational) -> tuple[Rational, Rational | None]:
    """The quotients tops / sqrt(squares), and how far off they may be."""
    if np.any(squares.ints <= 0):
        raise InputError("a variance plus epsilon is not positive")
    isqrt = np.frompyfunc(math.isqrt, 1, 1)
    radicands = squares.ints * squares.denominator  # sqrt(p / q) = sqrt(p * q) / q
    roots = isqrt(radicands)
    if np.all(roots * roots == radicands):
        return tops * Rational.of(constants.reciprocal(squares.like(roots))), None
    # The floor of a root is the integer root of the floor, so each magnitude is less than one unit short.
    scaled = (tops.ints**2 * squares.denominator << 2 * ROOT_BITS) // (tops.denominator**2 * squares.ints)
    quotients = Rational(isqrt(scaled) * np.sign(tops.ints), 1 << ROOT_BITS)
    constants.simplest(quotients)  # refuses what is out of range
    return quotients, quotients.like(np.array(1))
