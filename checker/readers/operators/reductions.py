"""Sums, means, extremes and softmax over axes."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from checker.errors import InputError
from checker.readers import constants
from checker.readers.builder import Builder, Tensor
from checker.readers.compose import sparse
from checker.readers.node import Node, Operator
from checker.readers.nonlinear import affine, curve, knock_out, leaky
from checker.statement.graph import Activation

Reduction = Callable[[Builder, Tensor, np.ndarray], Tensor]  # of x, by a table as table_of makes it


def table_of(shape: Sequence[int], axes: Sequence[int], *, keep: bool = True) -> np.ndarray:
    """The flat positions that each result of a reduction reads, along a last axis."""
    if not math.prod(shape):
        raise InputError(f"its input {list(shape)} is empty")
    others = [axis for axis in range(len(shape)) if axis not in axes]
    results = [length if axis in others else 1 for axis, length in enumerate(shape) if keep or axis in others]
    return np.arange(math.prod(shape)).reshape(shape).transpose([*others, *axes]).reshape(*results, -1)


def total(build: Builder, x: Tensor, table: np.ndarray, divisors: np.ndarray | int = 1) -> Tensor:
    """Negative positions are left out."""
    read, shape = table >= 0, table.shape[:-1]
    targets = np.flatnonzero(read) // table.shape[-1]
    distinct, which = np.unique(np.broadcast_to(divisors, shape).ravel(), return_inverse=True)
    weights = constants.reciprocal(distinct)[which[targets]]
    return build.mapped(x, sparse(x.size, math.prod(shape), table[read], targets), weights).reshaped(shape)


def average(build: Builder, x: Tensor, table: np.ndarray) -> Tensor:
    return total(build, x, table, table.shape[-1])


def squares(build: Builder, x: Tensor, table: np.ndarray) -> Tensor:
    return total(build, curve(build, x, Activation.SQUARE), table)


largest = partial(knock_out, gain=Activation.RELU)
log_sum_exp = partial(knock_out, gain=Activation.SOFTPLUS)


def over_axes(reduction: Reduction, input_since: int = 18) -> Operator:
    """The opset that made the axes an input also brought noop_with_empty_axes."""

    def operator(build: Builder, node: Node) -> Tensor:
        x, old = node.real(0), node.opset < input_since
        given = normalize_axis_tuple(node.integers("axes" if old else 1, []), len(x.shape))
        noop = not old and node.flag("noop_with_empty_axes")
        axes = given if given or noop else range(len(x.shape))
        return reduction(build, x, table_of(x.shape, axes, keep=node.flag("keepdims", True)))

    return operator


def log_softmax(build: Builder, node: Node) -> Tensor:
    x = build.shared(node.real(0))
    return build.subtracted(x, log_sum_exp(build, x, table_of(x.shape, softmax_axes(node, len(x.shape)))))


def softmax_axes(node: Node, rank: int) -> Sequence[int]:
    """Before opset 13, a row ran through all axes from the given one on."""
    old = node.opset < 13
    axis = normalize_axis_index(node.integer("axis", 1 if old else -1), rank)
    return range(axis, rank) if old else [axis]


OPERATORS: dict[str, Operator] = {
    "LogSoftmax": log_softmax,
    "ReduceL1": over_axes(lambda build, x, table: total(build, leaky(build, x, np.array(-1.0)), table)),
    "ReduceL2": over_axes(lambda build, x, table: curve(build, squares(build, x, table), Activation.SQRT)),
    "ReduceLogSumExp": over_axes(log_sum_exp),
    "ReduceMax": over_axes(largest),
    "ReduceMean": over_axes(average),
    "ReduceMin": over_axes(lambda build, x, table: affine(build, largest(build, affine(build, x, -1), table), -1)),
    "ReduceSum": over_axes(total, 13),
    "ReduceSumSquare": over_axes(squares),
    "Softmax": lambda build, node: curve(build, log_softmax(build, node), Activation.EXP),
}
