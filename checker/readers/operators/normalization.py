"""Normalisation by stored statistics, and by those of the tensor itself."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from checker.arithmetic.rational import Rational
from checker.errors import InputError
from checker.readers import constants
from checker.readers.builder import Builder, Tensor
from checker.readers.exact import over_roots
from checker.readers.node import Node, Operator
from checker.readers.nonlinear import affine, curve, nearly_scaled, product, quotient
from checker.readers.operators.reductions import average, table_of
from checker.readers.operators.windows import image, per_channel
from checker.statement.graph import Activation


def batch_normalization(build: Builder, node: Node) -> Tensor:
    """(x - mean) * scale / sqrt(variance + epsilon) + shift"""
    node.number("momentum", 0.9)  # matters only in training
    if node.flag("training_mode") or node.results > 1:  # before opset 14, further outputs were the switch
        raise InputError("training_mode is not supported")
    if not node.flag("spatial", True):
        raise InputError("spatial=0 is not supported")
    x = image(node, 2)
    scale, shift, mean, variance = (per_channel(node.weights(position), x.shape) for position in range(1, 5))
    squares = constants.add(variance, node.number("epsilon", 1e-5))
    if np.any(constants.signs(squares) <= 0):
        raise InputError("a variance plus epsilon is not positive")
    # A bias carries no error, so the mean is taken off before the inexact factor is applied.
    centred = build.subtracted(x, Tensor(x.dtype, mean))
    scaled = nearly_scaled(build, centred, *over_roots(Rational.of(scale), Rational.of(squares)))
    return build.added(scaled, Tensor(x.dtype, shift))


def layer_normalization(build: Builder, node: Node) -> Tensor:
    x, axes = _trailing(node)
    y = product(build, _standardized(build, node, x, axes), build.broadcast(node.real(1), x.shape))
    return build.added(y, build.broadcast(node.real(2), x.shape)) if node.has(2) else y


def rms_normalization(build: Builder, node: Node) -> Tensor:
    x, axes = _trailing(node)
    return product(build, _over_rms(build, node, x, axes), build.broadcast(node.real(1), x.shape))


def instance_normalization(build: Builder, node: Node) -> Tensor:
    x = image(node)
    scale, shift = (per_channel(node.weights(position), x.shape) for position in (1, 2))
    return affine(build, _standardized(build, node, x, range(2, len(x.shape))), scale, shift)


def scaler(build: Builder, node: Node) -> Tensor:
    x = node.real(0)
    if len(x.shape) not in (1, 2):
        raise InputError(f"its input must be [samples, features] or [features], not {list(x.shape)}")
    offset, scale = (constants.broadcast(node.numbers(key), x.shape) for key in ("offset", "scale"))
    y = build.scaled(affine(build, x, 1, -offset), scale)
    return Tensor(np.dtype(np.float32), y.bias, y.terms)


def _trailing(node: Node) -> tuple[Tensor, range]:
    x = node.real(0)
    node.integer("stash_type", 1)  # the precision of the statistics
    return x, range(normalize_axis_index(node.integer("axis", -1), len(x.shape)), len(x.shape))


def _standardized(build: Builder, node: Node, x: Tensor, axes: Sequence[int]) -> Tensor:
    x = build.shared(x)
    return _over_rms(build, node, build.subtracted(x, average(build, x, table_of(x.shape, axes))), axes)


def _over_rms(build: Builder, node: Node, x: Tensor, axes: Sequence[int]) -> Tensor:
    x = build.shared(x)
    square = average(build, curve(build, x, Activation.SQUARE), table_of(x.shape, axes))
    return quotient(build, x, curve(build, affine(build, square, 1, node.number("epsilon", 1e-5)), Activation.SQRT))


OPERATORS: dict[str, Operator] = {
    "BatchNormalization": batch_normalization,
    "InstanceNormalization": instance_normalization,
    "LayerNormalization": layer_normalization,
    "RMSNormalization": rms_normalization,
    "ai.onnx.ml.Scaler": scaler,
}
