"""Pools, and sums and means over axes."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.lib.stride_tricks import sliding_window_view

from checker.errors import InputError
from checker.readers import constants
from checker.readers.builder import Builder, Tensor, entries
from checker.readers.compose import sparse
from checker.readers.node import Node
from checker.readers.operators.arithmetic import rectified
from checker.readers.operators.windows import AUTO_PADS, image, per_axis, sliding

PADDING, OVERHANG = -1, -2  # the overhang of a last window lies beyond the padding


def average_pool(build: Builder, node: Node) -> Tensor:
    x = image(node)
    table = _table(node, x)
    counted = table >= (PADDING if node.flag("count_include_pad") else 0)
    return _average(build, x, table, counted.sum(-1))


def global_average_pool(build: Builder, node: Node) -> Tensor:
    x = image(node)
    return _reduced(build, x, range(2, len(x.shape)), keep=True, mean=True)


def reduce_mean(build: Builder, node: Node) -> Tensor:
    return _reduced(build, node.real(0), _axes(node, 18), keep=node.flag("keepdims", True), mean=True)


def reduce_sum(build: Builder, node: Node) -> Tensor:
    return _reduced(build, node.real(0), _axes(node, 13), keep=node.flag("keepdims", True), mean=False)


def max_pool(build: Builder, node: Node) -> Tensor:
    """A knock-out in all windows at once. Each round is one block, by max(a, b) = b + relu(a - b)."""
    x = image(node)
    node.flag("storage_order")  # concerns only the output of indices
    table = _table(node, x)
    left = (table >= 0).sum(-1).ravel()  # how many candidates each window has; they lie side by side
    candidates = build.picked(build.shared(x), table[table >= 0])
    while left.max() > 1:
        remaining = np.repeat(np.cumsum(left), left) - np.arange(candidates.size)
        kept = np.flatnonzero(remaining % 2 == 1)  # the last of a window, and every second one before it
        rivals = np.flatnonzero(remaining % 2 == 0)
        gaps = build.subtracted(build.picked(candidates, rivals), build.picked(candidates, rivals + 1))
        gains = build.routed(rectified(build, gaps), np.arange(len(rivals)), kept.searchsorted(rivals + 1), len(kept))
        candidates = build.added(build.picked(candidates, kept), gains)
        left = (left + 1) // 2
    return candidates.reshaped(table.shape[:-1])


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


def _axes(node: Node, input_since: int) -> Sequence[int]:
    """The axes of a reduction. The opset that made them an input also brought noop_with_empty_axes."""
    rank, old = len(node.tensor(0).shape), node.opset < input_since
    axes = normalize_axis_tuple(node.integers("axes" if old else 1, []), rank)
    noop = not old and node.flag("noop_with_empty_axes")
    return axes if axes or noop else range(rank)


def _reduced(build: Builder, x: Tensor, axes: Sequence[int], *, keep: bool, mean: bool) -> Tensor:
    if not x.size:
        raise InputError(f"its input {list(x.shape)} is empty")
    others = [axis for axis in range(len(x.shape)) if axis not in axes]
    shape = [length if axis in others else 1 for axis, length in enumerate(x.shape) if keep or axis in others]
    table = np.arange(x.size).reshape(x.shape).transpose([*others, *axes]).reshape(*shape, -1)
    return _average(build, x, table, np.full(shape, table.shape[-1] if mean else 1))


def _average(build: Builder, x: Tensor, table: np.ndarray, divisors: np.ndarray) -> Tensor:
    read = table >= 0
    targets = np.flatnonzero(read) // table.shape[-1]
    distinct, which = np.unique(divisors.ravel(), return_inverse=True)
    weights = constants.reciprocal(distinct)[which[targets]]
    return build.mapped(x, sparse(x.size, divisors.size, table[read], targets), weights).reshaped(divisors.shape)
