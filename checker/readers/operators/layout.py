"""Operators that only move, copy or drop entries."""

import math
from itertools import accumulate, pairwise
from operator import itemgetter
from typing import Any, cast

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from checker.arithmetic.rational import Constant
from checker.errors import InputError
from checker.readers import constants
from checker.readers.builder import Builder, Tensor, entries
from checker.readers.node import Node, Operator


def dropout(build: Builder, node: Node) -> Tensor:
    # The ratio and the seed matter only in training.
    if node.opset < 12:
        node.number("ratio", 0.5)
    else:
        node.integer("seed", 0)
        if node.has(1):
            node.weights(1)
        if node.has(2) and (node.tensor(2).terms or not constants.all_equal(node.tensor(2).bias, 0)):
            raise InputError("training_mode is not supported")
    return node.real(0)


def flatten(build: Builder, node: Node) -> Tensor:
    x, axis = node.tensor(0), node.integer("axis", 1)
    if abs(axis) > len(x.shape):
        raise InputError(f"axis={axis} is out of range")
    return x.reshaped([math.prod(x.shape[:axis]), math.prod(x.shape[axis:])])


def reshape(build: Builder, node: Node) -> Tensor:
    x, shape = node.tensor(0), node.integers(1)
    if min(shape, default=0) < -1:
        raise InputError(f"the shape {shape} has a negative length")
    if not node.flag("allowzero"):
        shape = [length or x.shape[axis] for axis, length in enumerate(shape)]
    return x.reshaped(shape)


def squeeze(build: Builder, node: Node) -> Tensor:
    x = node.tensor(0)
    ones = [axis for axis, length in enumerate(x.shape) if length == 1]
    axes = node.integers("axes" if node.opset < 13 else 1, ones)
    if ones and not axes:
        raise InputError("an empty list of axes is not supported: runtimes differ on it")
    return build.moved(x, lambda array: array.squeeze(tuple(axes)))


def unsqueeze(build: Builder, node: Node) -> Tensor:
    axes = node.integers("axes" if node.opset < 13 else 1)
    return build.moved(node.tensor(0), lambda array: np.expand_dims(array, axes))


def transpose(build: Builder, node: Node) -> Tensor:
    x = node.tensor(0)
    order = node.integers("perm", range(len(x.shape))[::-1])
    if sorted(order) != list(range(len(x.shape))):
        raise InputError(f"perm={order} is not a permutation of {len(x.shape)} axes")
    return build.moved(x, lambda array: array.transpose(order))


def expand(build: Builder, node: Node) -> Tensor:
    x = node.tensor(0)
    entries(shape := node.integers(1))
    return build.broadcast(x, np.broadcast_shapes(x.shape, shape))


def tile(build: Builder, node: Node) -> Tensor:
    x, repeats = node.tensor(0), node.integers(1)
    entries([length * count for length, count in zip(x.shape, repeats, strict=True)])
    return build.moved(x, lambda array: np.tile(array, repeats))


def slice_(build: Builder, node: Node) -> Tensor:
    x, old = node.tensor(0), node.opset < 10
    starts, ends = node.integers("starts" if old else 1), node.integers("ends" if old else 2)
    axes = normalize_axis_tuple(node.integers("axes" if old else 3, range(len(starts))), len(x.shape))
    steps = [1] * len(starts) if old else node.integers(4, [1] * len(starts))
    index = [slice(None)] * len(x.shape)
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        if step < 0 and end in (2**31 - 1, 2**63 - 1):
            raise InputError(f"a backward slice that ends at {end} is not supported: runtimes differ on it")
        # Going backward, ONNX clamps a start before the first entry to that entry; Python would select nothing.
        index[axis] = slice(max(start, -x.shape[axis]), end, step)
    return build.moved(x, lambda array: np.array(array[tuple(index)]))  # a copy, as torch refuses backward strides


def gather(build: Builder, node: Node) -> Tensor:
    x, indices = node.tensor(0), node.indices(1)
    axis = normalize_axis_index(node.integer("axis", 0), len(x.shape))
    entries(x.shape[:axis] + indices.shape + x.shape[axis + 1 :])
    return build.moved(x, lambda array: array.take(indices, axis))


def concat(build: Builder, node: Node) -> Tensor:
    rank = len(node.tensor(0).shape)
    return build.concatenated(node.alike(*range(node.arity)), normalize_axis_index(node.integer("axis"), rank))


def split(build: Builder, node: Node) -> list[Tensor]:
    x = node.tensor(0)
    axis = normalize_axis_index(node.integer("axis", 0), len(x.shape))
    length, count, key = x.shape[axis], node.outputs, "split" if node.opset < 13 else 1
    if node.opset >= 18 and node.has(key) == node.has("num_outputs"):
        raise InputError("it needs exactly one of split and num_outputs")
    if node.opset >= 18 and node.has("num_outputs"):
        if (declared := node.integer("num_outputs")) != count:
            raise InputError(f"num_outputs={declared} does not match its {count} outputs")
        full = -(-length // count)
        lengths = [full] * (count - 1) + [length - full * (count - 1)]
        if lengths[-1] < 1:
            raise InputError(f"num_outputs={count} leaves nothing of a length of {length} for the last part")
    else:
        lengths = node.integers(key, [length // count] * count)
    if len(lengths) != count or min(lengths) < 0 or sum(lengths) != length:
        raise InputError(f"the parts {lengths} do not divide a length of {length} among {count} outputs")
    parts = (slice(start, end) for start, end in pairwise(accumulate(lengths, initial=0)))
    return [build.moved(x, itemgetter((slice(None),) * axis + (part,))) for part in parts]


def pad(build: Builder, node: Node) -> Tensor:
    x, old = node.real(0), node.opset < 11
    if not x.shape:
        raise InputError("its input is a scalar")
    mode = node.choice("mode", ["constant", "edge", "reflect", "wrap"])
    pads = node.integers("pads" if old else 1)
    axes = normalize_axis_tuple(node.integers(3, range(len(x.shape))), len(x.shape))
    if len(pads) != 2 * len(axes):
        raise InputError(f"pads={pads} does not have two entries for each of {len(axes)} axes")
    sides = np.zeros((len(x.shape), 2), object)
    sides[list(axes)] = np.array(pads, object).reshape(2, -1).T

    # Negative pads crop, and do so first.
    crop = tuple(slice(-min(a, 0), length + min(b, 0)) for (a, b), length in zip(sides, x.shape, strict=True))
    if any(part.start > part.stop for part in crop):
        raise InputError(f"pads={pads} removes more than there is")
    x = build.moved(x, lambda array: array[crop])
    widths = [(max(a, 0), max(b, 0)) for a, b in sides]
    shape = tuple(length + sum(width) for length, width in zip(x.shape, widths, strict=True))
    entries(shape)

    value: Constant = node.number("value", 0) if old else np.zeros((), np.float32)
    if node.has(2) and not old:
        value = constants.reshaped(node.weights(2), [])
    index = np.pad(np.arange(1, x.size + 1).reshape(x.shape), widths, cast(Any, mode)) - 1
    padded = x if shape == x.shape else build.picked(x, index)
    return build.added(padded, Tensor(x.dtype, constants.multiply(value, (index < 0).astype(np.float32))))


OPERATORS: dict[str, Operator] = {
    "Concat": concat,
    "Dropout": dropout,
    "Expand": expand,
    "Flatten": flatten,
    "Gather": gather,
    "Identity": lambda build, node: node.tensor(0),
    "Pad": pad,
    "Reshape": reshape,
    "Slice": slice_,
    "Split": split,
    "Squeeze": squeeze,
    "Tile": tile,
    "Transpose": transpose,
    "Unsqueeze": unsqueeze,
}
