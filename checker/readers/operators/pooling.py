"""Pools."""

import math
from functools import partial

import numpy as np

from checker.errors import InputError
from checker.readers.builder import Builder, Tensor, entries
from checker.readers.node import Node, Operator
from checker.readers.operators.reductions import Reduction, average, largest, table_of, total
from checker.readers.operators.windows import AUTO_PADS, image, per_axis, sliding

PADDING, OVERHANG = -1, -2  # the overhang of a last window lies beyond the padding


def average_pool(build: Builder, node: Node) -> Tensor:
    x = image(node)
    table = _table(node, x)
    padding = node.flag("count_include_pad")
    if padding and table.min() == OVERHANG and max(node.integers("dilations", [1])) > 1:
        raise InputError("counting the padding of a dilated window that overhangs it is not supported: runtimes differ")
    counted = table >= (PADDING if padding else 0)
    return total(build, x, table, counted.sum(-1))


def max_pool(build: Builder, node: Node) -> Tensor:
    x = image(node)
    node.flag("storage_order")  # concerns only the output of indices
    return largest(build, x, _table(node, x))


def global_pool(build: Builder, node: Node, reduction: Reduction) -> Tensor:
    x = image(node)
    return reduction(build, x, table_of(x.shape, range(2, len(x.shape))))


def _table(node: Node, x: Tensor) -> np.ndarray:
    """The flat positions in x that each window reads: [images, channels, *windows, taps]."""
    rank = len(x.shape) - 2
    kernel = per_axis(node, "kernel_shape", rank, 1, None)
    axes, afters = zip(*sliding(node, x.shape[2:], kernel, node.flag("ceil_mode")), strict=True)
    if node.choice("auto_pad", AUTO_PADS).startswith("SAME") and any(
        axis.dilation > 1 or (axis.windows - 1) * axis.stride + axis.span < axis.length for axis in axes
    ):
        raise InputError(
            "auto_pad=SAME with dilations, or with windows that end short, is not supported: runtimes differ"
        )
    shape = (*x.shape[:2], *(axis.windows for axis in axes), math.prod(kernel))
    entries(shape)

    # Along each axis, where each tap of each window falls. The table then is [images, channels, *windows, *taps].
    table = np.arange(x.shape[0] * x.shape[1]).reshape(*x.shape[:2], *[1] * (2 * rank))
    outside = np.zeros((), int)
    for k, (axis, after) in enumerate(zip(axes, afters, strict=True)):
        places = np.arange(axis.windows)[:, None] * axis.stride + np.arange(axis.taps) * axis.dilation - axis.before
        places = np.expand_dims(places, [other for other in range(2 * rank) if other % rank != k])
        marks = np.select([places >= axis.length + after, (places < 0) | (places >= axis.length)], [OVERHANG, PADDING])
        table, outside = table * axis.length + places, np.minimum(outside, marks)
    table = np.where(outside < 0, outside, table).reshape(shape)
    if table.max(-1).min() < 0:
        raise InputError("a window that holds only padding is not supported")
    return table


OPERATORS: dict[str, Operator] = {
    "AveragePool": average_pool,
    "GlobalAveragePool": partial(global_pool, reduction=average),
    "GlobalMaxPool": partial(global_pool, reduction=largest),
    "MaxPool": max_pool,
}
