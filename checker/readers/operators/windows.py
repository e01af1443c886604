"""The geometry that convolutions and pools share, and the convolutions."""

from collections.abc import Sequence
from dataclasses import replace

from checker.arithmetic.rational import Constant
from checker.errors import InputError
from checker.maps.convolution import Axis, Convolution
from checker.maps.linear import Dense, Transposed
from checker.readers import constants
from checker.readers.builder import MAX_ENTRIES, Builder, Shape, Tensor, entries
from checker.readers.node import Node, Operator
from checker.statement.graph import Linear

AUTO_PADS = ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")


def per_axis(node: Node, name: str, count: int, least: int, default: int | None) -> list[int]:
    values = node.integers(name, None if default is None else [default] * count)
    if len(values) != count or min(values) < least or max(values) > MAX_ENTRIES:
        raise InputError(f"{name}={values} must have {count} entries, from {least} to the limit of {MAX_ENTRIES:,}")
    return values


def image(node: Node, least_rank: int = 3) -> Tensor:
    x = node.real(0)
    if len(x.shape) < least_rank or not x.size:
        raise InputError(f"its input must be [images, channels, lengths...], not {list(x.shape)}")
    return x


def _declared(node: Node, lengths: Shape, kernel: Sequence[int]) -> tuple[str, list[tuple[Axis, int]]]:
    """The mode of padding, and each axis with its padding at the end. The windows are not counted yet."""
    rank, mode = len(lengths), node.choice("auto_pad", AUTO_PADS)
    strides, dilations = per_axis(node, "strides", rank, 1, 1), per_axis(node, "dilations", rank, 1, 1)
    pads = per_axis(node, "pads", 2 * rank, 0, 0)
    if mode != "NOTSET" and any(pads):
        raise InputError(f"pads cannot be given with auto_pad={mode}")
    return mode, [
        (Axis(lengths[i], 0, kernel[i], strides[i], dilations[i], pads[i]), pads[rank + i]) for i in range(rank)
    ]


def _before(total: int, mode: str) -> int:
    return total // 2 if mode == "SAME_UPPER" else total - total // 2


def sliding(node: Node, lengths: Shape, kernel: Sequence[int], ceil: bool = False) -> list[tuple[Axis, int]]:
    """The windows along each axis, and its padding at the end."""
    mode, declared = _declared(node, lengths, kernel)
    result = []
    for axis, after in declared:
        before = axis.before
        if mode.startswith("SAME"):
            unread = (axis.length - 1) % axis.stride + 1 - axis.span  # after the last window
            if unread > (2 if mode == "SAME_UPPER" else 3):  # onnxruntime then shifts the windows toward the middle
                raise InputError(
                    f"auto_pad={mode} that leaves {unread} entries unread is not supported: runtimes differ"
                )
            total = max(-unread, 0)
            before = _before(total, mode)
            after = total - before
        room = before + axis.length + after - axis.span
        if room < 0:
            raise InputError(f"a window of {axis.span} does not fit in a padded length of {room + axis.span}")
        windows = room // axis.stride + 1
        # Rounding up adds a window that overhangs the padding, provided that it starts before the input ends.
        if ceil and room % axis.stride and windows * axis.stride < before + axis.length:
            if mode != "NOTSET":
                raise InputError(f"ceil_mode=1 with auto_pad={mode} is not supported: runtimes differ on it")
            windows += 1
        result.append((replace(axis, windows=windows, before=before), after))
    return result


def conv(build: Builder, node: Node) -> Tensor:
    x, weights, groups = _operands(node)
    axes = tuple(axis for axis, _ in sliding(node, x.shape[2:], weights.shape[2:]))
    linear = _checked(Convolution(x.shape[0], x.shape[1], weights.shape[0], groups, axes), weights)
    whole = all(axis.taps == axis.length == axis.padded for axis in axes)
    if whole and linear.images == groups == 1:
        dense = Dense(linear.inputs, linear.outputs)
        return _biased(build, node, dense, constants.reshaped(weights, [linear.outputs, -1]), linear.output_shape)
    return _biased(build, node, linear, weights, linear.output_shape)


def conv_transpose(build: Builder, node: Node) -> Tensor:
    """The transpose of the convolution that leads from this node's output to its input."""
    x, weights, groups = _operands(node)
    rank = len(x.shape) - 2
    mode, declared = _declared(node, x.shape[2:], weights.shape[2:])
    extras = per_axis(node, "output_padding", rank, 0, 0)
    wanted = per_axis(node, "output_shape", rank, 1, None) if node.has("output_shape") else None
    axes = []
    for position, ((axis, after), extra) in enumerate(zip(declared, extras, strict=True)):
        if extra >= max(axis.stride, axis.dilation):
            raise InputError(f"output_padding={extras} must be below the strides or the dilations")
        full = (axis.length - 1) * axis.stride + axis.span + extra
        before, length = axis.before, full - axis.before - after
        if wanted or mode.startswith("SAME"):
            length = wanted[position] if wanted else axis.length * axis.stride
            before = _before(full - length, mode)
        if length < 1:
            raise InputError("its output is empty")
        if length > full:
            raise InputError(f"an output of {length} where the windows give {full} is not supported: runtimes differ")
        axes.append(replace(axis, length=length, windows=axis.length, before=before))
    linear = _checked(Convolution(x.shape[0], weights.shape[1] * groups, x.shape[1], groups, tuple(axes)), weights)
    return _biased(build, node, Transposed(linear), weights, linear.input_shape)


def _operands(node: Node) -> tuple[Tensor, Constant, int]:
    node.reals(2 + node.has(2))
    x, weights, groups = image(node), node.weights(1), node.integer("group", 1)
    if len(weights.shape) != len(x.shape) or not constants.size(weights):
        raise InputError(f"weights {list(weights.shape)} do not fit an input {list(x.shape)}")
    if tuple(kernel := node.integers("kernel_shape", weights.shape[2:])) != weights.shape[2:]:
        raise InputError(f"kernel_shape={kernel} does not fit weights {list(weights.shape)}")
    return x, weights, groups


def _checked(linear: Convolution, weights: Constant) -> Convolution:
    filters, depth = weights.shape[:2]
    if (
        linear.groups < 1
        or filters % linear.groups
        or (filters, depth * linear.groups) != (linear.filters, linear.channels)
    ):
        raise InputError(f"weights {list(weights.shape)} with group={linear.groups} do not fit the input's channels")
    entries(linear.padded_shape)
    entries(linear.patches_shape[:3] + linear.patches_shape[4:])  # the least that is unfolded at once
    return linear


def _biased(build: Builder, node: Node, linear: Linear, weights: Constant, shape: Shape) -> Tensor:
    y = build.mapped(node.tensor(0), linear, weights).reshaped(shape)
    return build.added(y, Tensor(y.dtype, per_channel(node.weights(2), shape))) if node.has(2) else y


def per_channel(vector: Constant, shape: Shape) -> Constant:
    """One value for each channel, ready to broadcast over [images, channels, ...]."""
    if vector.shape != shape[1:2]:
        raise InputError(f"a constant {list(vector.shape)} does not match the channels of {list(shape)}")
    return constants.reshaped(vector, [-1] + [1] * (len(shape) - 2))


OPERATORS: dict[str, Operator] = {"Conv": conv, "ConvTranspose": conv_transpose}
