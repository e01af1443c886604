"""Resize and Upsample, with exact coordinates."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from checker.arithmetic.rational import Ratio, Rational
from checker.errors import InputError
from checker.readers import constants
from checker.readers.builder import Builder, Tensor, entries
from checker.readers.compose import sparse
from checker.readers.node import Node, Operator

TRANSFORMS = ("half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel", "half_pixel_symmetric")
ROUNDINGS = ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")


def upsample(build: Builder, node: Node) -> Tensor:
    """Also Resize of opset 10, which differs only in that it may shrink."""
    x, linear = node.real(0), node.choice("mode", ["nearest", "linear"]) == "linear"
    scales = Rational.of(node.numbers("scales") if node.opset < 9 else node.weights(1)).ratios()
    if not linear and any(top < bottom for top, bottom in scales):
        raise InputError("shrinking by nearest neighbours before opset 11 is not supported: runtimes differ on it")
    return _resampled(build, x, range(len(x.shape)), scales, "asymmetric", None if linear else "floor")


def resize(build: Builder, node: Node) -> Tensor:
    if node.opset < 11:
        return upsample(build, node)
    x, linear = node.real(0), node.choice("mode", ["nearest", "linear"]) == "linear"
    transform = node.choice("coordinate_transformation_mode", [*TRANSFORMS, "tf_half_pixel_for_nn"])
    rounding = node.choice("nearest_mode", ROUNDINGS)
    # These concern only cubic weights, and cropping.
    node.number("cubic_coeff_a", 0)
    node.flag("exclude_outside")
    node.number("extrapolation_value", 0)
    if node.has(1):
        node.weights(1)
    node.choice("keep_aspect_ratio_policy", ["stretch"])
    if node.flag("antialias"):
        raise InputError("antialias=1 is not supported")
    axes = normalize_axis_tuple(node.integers("axes", range(len(x.shape))), len(x.shape))
    scales, sizes = Rational.of(node.weights(2)).ratios() if node.has(2) else [], node.integers(3, [])
    if bool(scales) == bool(sizes):
        raise InputError("it needs exactly one of scales and sizes")
    scales = scales or [(size, x.shape[axis]) for size, axis in zip(sizes, axes, strict=True)]
    return _resampled(build, x, axes, scales, transform, None if linear else rounding)


def _resampled(
    build: Builder, x: Tensor, axes: Sequence[int], scales: list[Ratio], transform: str, rounding: str | None
) -> Tensor:
    """One axis after another. Without a rounding, it interpolates."""
    if len(scales) != len(axes) or not x.size or any(top <= 0 for top, _ in scales):
        raise InputError(f"it needs a positive scale or size for each of {len(axes)} axes, and an input to resize")
    lengths = [_length(x.shape[axis], scale) for axis, scale in zip(axes, scales, strict=True)]
    for axis, scale, length in zip(axes, scales, lengths, strict=True):
        old, shape = x.shape[axis], (*x.shape[:axis], length, *x.shape[axis + 1 :])
        if length == old:
            if scale[0] != scale[1]:
                raise InputError("a scale that keeps an axis's length must be 1: runtimes differ on others")
            continue
        size = entries(shape)
        places = _coordinates(old, length, scale, transform)
        index = np.arange(x.size).reshape(x.shape)
        if rounding:
            rounded = Rational.of(_in_float32(old, length, scale, transform))
            exact, run = (_nearest(where, rounding).clip(0, old - 1) for where in (places, rounded))
            if not np.array_equal(exact, run):
                raise InputError("neighbours that depend on rounding are not supported: runtimes differ on them")
            x = build.picked(x, index.take(exact, axis))
            continue
        inside = np.clip(places.ints, 0, (old - 1) * places.denominator)
        below, part = (inside // places.denominator).astype(int), inside % places.denominator
        shares = constants.simplest(places.like(np.stack([places.denominator - part, part])))
        folded = 2, math.prod(shape[:axis]), length, math.prod(shape[axis + 1 :])
        weights = constants.broadcast(constants.reshaped(shares, [2, 1, length, 1]), folded)
        sources = np.stack([index.take(below + step, axis, mode="clip") for step in (0, 1)]).ravel()
        linear = sparse(x.size, size, sources, np.tile(np.arange(size), 2))
        x = build.mapped(x, linear, constants.reshaped(weights, [-1])).reshaped(shape)
    return x


def _length(old: int, scale: Ratio) -> int:
    length, rest = divmod(old * scale[0], scale[1])
    entries([length])
    if not length:
        raise InputError("its output is empty")
    if rest and int(np.float32(old) * np.float32(scale[0] / scale[1])) != length:
        raise InputError(f"a scale that gives a length just below {length + 1} is not supported: runtimes differ on it")
    return length


def _coordinates(old: int, new: int, scale: Ratio, transform: str) -> Rational:
    """Where each entry of the result lies in the input."""
    (top, bottom), steps = scale, np.arange(new).astype(object)
    if transform in ("align_corners", "pytorch_half_pixel"):
        if old * top != new * bottom and (transform == "align_corners" or new == 1):
            raise InputError(f"{transform} with a scale that gives no whole length is not supported: runtimes differ")
        if new == 1:
            return Rational(steps)
    match transform:
        case "asymmetric":
            return Rational(steps * bottom, top)
        case "align_corners":
            return Rational(steps * (old - 1), new - 1)
        case "tf_half_pixel_for_nn":
            return Rational((2 * steps + 1) * bottom, 2 * top)
        case "half_pixel_symmetric":
            return Rational((2 * steps + 1 - new) * bottom + (old - 1) * top, 2 * top)
    return Rational((2 * steps + 1) * bottom - top, 2 * top)


def _nearest(places: Rational, rounding: str) -> np.ndarray:
    half = Rational(np.array(1), 2)
    moved = {"round_prefer_floor": places - half, "round_prefer_ceil": places + half}.get(rounding, places)
    up = rounding in ("round_prefer_floor", "ceil")
    return (-(-moved.ints // moved.denominator) if up else moved.ints // moved.denominator).astype(int)


def _in_float32(old: int, new: int, scale: Ratio, transform: str) -> np.ndarray:
    """The coordinates as a runtime computes them."""
    steps, factor = np.arange(new, dtype=np.float32), np.float32(scale[0]) / np.float32(scale[1])
    if new == 1 and transform in ("align_corners", "pytorch_half_pixel"):
        return steps
    match transform:
        case "asymmetric":
            return steps / factor
        case "align_corners":
            return steps * (old - 1) / (new - 1)
        case "tf_half_pixel_for_nn":
            return (steps + 0.5) / factor
        case "half_pixel_symmetric":
            return old / 2 * (1 - new / (factor * old)) + (steps + 0.5) / factor - 0.5
    return (steps + 0.5) / factor - 0.5


OPERATORS: dict[str, Operator] = {"Resize": resize, "Upsample": upsample}
