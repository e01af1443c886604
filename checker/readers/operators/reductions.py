"""Sums, means, extremes and softmax over axes."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from checker.errors import InputError
from checker.readers import constants
from checker.readers.builder import Builder, Tensor
from checker.readers.compose import sparse
from checker.readers.node import Node
from checker.readers.nonlinear import affine, curve, knock_out, leaky
from checker.statement.graph import Activation


def reduce_mean(build: Builder, node: Node) -> Tensor:
    """A tensor of floats that is not empty, over constant axes."""
    return reduced(build, node.real(0), _axes(node, 18), keep=node.flag("keepdims", True), mean=True)


def reduce_sum(build: Builder, node: Node) -> Tensor:
    """A tensor of floats that is not empty, over constant axes."""
    return reduced(build, node.real(0), _axes(node, 13), keep=node.flag("keepdims", True), mean=False)


def reduce_l1(build: Builder, node: Node) -> Tensor:
    """A tensor of floats that is not empty, over constant axes."""
    return _total(build, node, leaky(build, node.real(0), np.array(-1.0)))


def reduce_sum_square(build: Builder, node: Node) -> Tensor:
    """A tensor of floats that is not empty, over constant axes."""
    return _total(build, node, curve(build, node.real(0), Activation.SQUARE))


def reduce_l2(build: Builder, node: Node) -> Tensor:
    """A tensor of floats that is not empty, over constant axes."""
    return curve(build, reduce_sum_square(build, node), Activation.SQRT)


def reduce_max(build: Builder, node: Node) -> Tensor:
    """A tensor of floats that is not empty, over constant axes."""
    return _joined(build, node, node.real(0), Activation.RELU)


def reduce_min(build: Builder, node: Node) -> Tensor:
    """A tensor of floats that is not empty, over constant axes."""
    return affine(build, _joined(build, node, affine(build, node.real(0), -1), Activation.RELU), -1)


def reduce_log_sum_exp(build: Builder, node: Node) -> Tensor:
    """A tensor of floats that is not empty, over constant axes."""
    return _joined(build, node, node.real(0), Activation.SOFTPLUS)


def softmax(build: Builder, node: Node) -> Tensor:
    """From `x - lse(x)`, where the log-sum-exp is a knock-out by `lse(a, b) = b + softplus(a - b)`."""
    return curve(build, log_softmax(build, node), Activation.EXP)


def log_softmax(build: Builder, node: Node) -> Tensor:
    """From `x - lse(x)`, where the log-sum-exp is a knock-out by `lse(a, b) = b + softplus(a - b)`."""
    x = build.shared(node.real(0))
    rows = table_of(x.shape, softmax_axes(node, len(x.shape)), keep=True)
    return build.subtracted(x, knock_out(build, x, rows, Activation.SOFTPLUS))


def softmax_axes(node: Node, rank: int) -> Sequence[int]:
    """Before opset 13, a row ran through all axes from the given one on."""
    old = node.opset < 13
    axis = normalize_axis_index(node.integer("axis", 1 if old else -1), rank)
    return range(axis, rank) if old else [axis]


def _total(build: Builder, node: Node, x: Tensor) -> Tensor:
    return reduced(build, x, _axes(node, 18), keep=node.flag("keepdims", True), mean=False)


def _joined(build: Builder, node: Node, x: Tensor, gain: Activation) -> Tensor:
    return knock_out(build, x, table_of(x.shape, _axes(node, 18), keep=node.flag("keepdims", True)), gain)


def _axes(node: Node, input_since: int) -> Sequence[int]:
    """The axes of a reduction. The opset that made them an input also brought noop_with_empty_axes."""
    rank, old = len(node.tensor(0).shape), node.opset < input_since
    axes = normalize_axis_tuple(node.integers("axes" if old else 1, []), rank)
    noop = not old and node.flag("noop_with_empty_axes")
    return axes if axes or noop else range(rank)


def table_of(shape: Sequence[int], axes: Sequence[int], *, keep: bool) -> np.ndarray:
    """The flat positions that each result of a reduction reads, along a last axis."""
    if not math.prod(shape):
        raise InputError(f"its input {list(shape)} is empty")
    others = [axis for axis in range(len(shape)) if axis not in axes]
    results = [length if axis in others else 1 for axis, length in enumerate(shape) if keep or axis in others]
    return np.arange(math.prod(shape)).reshape(shape).transpose([*others, *axes]).reshape(*results, -1)


def reduced(build: Builder, x: Tensor, axes: Sequence[int], *, keep: bool, mean: bool) -> Tensor:
    table = table_of(x.shape, axes, keep=keep)
    return average(build, x, table, np.full(table.shape[:-1], table.shape[-1] if mean else 1))


def average(build: Builder, x: Tensor, table: np.ndarray, divisors: np.ndarray) -> Tensor:
    read = table >= 0
    targets = np.flatnonzero(read) // table.shape[-1]
    distinct, which = np.unique(divisors.ravel(), return_inverse=True)
    weights = constants.reciprocal(distinct)[which[targets]]
    return build.mapped(x, sparse(x.size, divisors.size, table[read], targets), weights).reshaped(divisors.shape)
