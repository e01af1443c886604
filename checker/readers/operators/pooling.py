"""Pools."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from checker.errors import InputError
from checker.readers.builder import Builder, Tensor, entries
from checker.readers.node import Node
from checker.readers.nonlinear import knock_out
from checker.readers.operators.reductions import average, reduced, table_of
from checker.readers.operators.windows import AUTO_PADS, image, per_axis, sliding
from checker.statement.graph import Activation

PADDING, OVERHANG = -1, -2  # the overhang of a last window lies beyond the padding


def average_pool(build: Builder, node: Node) -> Tensor:
    """The mean divides exactly. No window holds only padding."""
    x = image(node)
    table = _table(node, x)
    padding = node.flag("count_include_pad")
    if padding and table.min() == OVERHANG and max(node.integers("dilations", [1])) > 1:
        raise InputError("counting the padding of a dilated window that overhangs it is not supported: runtimes differ")
    counted = table >= (PADDING if padding else 0)
    return average(build, x, table, counted.sum(-1))


def global_average_pool(build: Builder, node: Node) -> Tensor:
    """The mean divides exactly. No window holds only padding."""
    x = image(node)
    return reduced(build, x, range(2, len(x.shape)), keep=True, mean=True)


def max_pool(build: Builder, node: Node) -> Tensor:
    """A knock-out in each window, with one ReLU for each comparison. No window holds only padding."""
    x = image(node)
    node.flag("storage_order")  # concerns only the output of indices
    return knock_out(build, x, _table(node, x), Activation.RELU)


def global_max_pool(build: Builder, node: Node) -> Tensor:
    """A knock-out in each window, with one ReLU for each comparison. No window holds only padding."""
    x = image(node)
    return knock_out(build, x, table_of(x.shape, range(2, len(x.shape)), keep=True), Activation.RELU)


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
    entries([*x.shape[:2], *(axis.padded + after for axis, after in zip(axes, afters, strict=True))])

    pads = [(0, 0), (0, 0), *((axis.before, after) for axis, after in zip(axes, afters, strict=True))]
    index = np.pad(np.arange(x.size).reshape(x.shape), pads, constant_values=PADDING)
    overhangs = [(0, max(axis.padded - length, 0)) for axis, length in zip(axes, index.shape[2:], strict=True)]
    index = np.pad(index, [(0, 0), (0, 0), *overhangs], constant_values=OVERHANG)
    spans = sliding_window_view(index, (1, 1, *(axis.span for axis in axes)))
    windows = [slice(0, axis.windows * axis.stride, axis.stride) for axis in axes]
    taps = [slice(None, None, axis.dilation) for axis in axes]
    whole = [slice(None)] * 2  # images and channels
    table = spans[tuple(whole + windows + whole + taps)].reshape(shape)
    if table.max(-1).min() < 0:
        raise InputError("a window that holds only padding is not supported")
    return table
