"""Convolution as slices and one matrix product, so that every result is a plain sum of products."""

import math
from collections.abc import Iterator
from itertools import product

import numpy as np

from checker.arithmetic.arrays import zeros
from checker.records import record
from checker.statement.graph import Array

# How many rows, and how many entries of unfolded patches, are in work at once. NumPy is fastest while they fit in
# the cache, and a GPU with few launches.
NUMPY_TILE = 2**9, 2**18
TORCH_TILE = 2**12, 2**26

Index = tuple[slice, ...]
ALL = slice(None)


@record
class Axis:
    """Along one axis, tap t of window w reads entry w * stride + t * dilation - before, or else padding."""

    length: int
    windows: int
    taps: int
    stride: int = 1
    dilation: int = 1
    before: int = 0

    @property
    def span(self) -> int:
        """Of one window."""
        return (self.taps - 1) * self.dilation + 1

    @property
    def padded(self) -> int:
        return max(self.before + self.length, (self.windows - 1) * self.stride + self.span)

    def reads(self, windows: range) -> list[slice]:
        """For each tap, the entries of the padded axis that it reads in these windows."""
        first, last = windows[0] * self.stride, windows[-1] * self.stride
        return [slice(first + shift, last + shift + 1, self.stride) for shift in range(0, self.span, self.dilation)]


@record
class Convolution:
    """From [images, channels, *lengths] to [images, filters, *windows].

    The weights are [filters, channels / groups, *taps]. The work is laid out with the rows last.
    """

    images: int
    channels: int
    filters: int
    groups: int
    axes: tuple[Axis, ...]

    @property
    def input_shape(self) -> tuple[int, ...]:
        return self.images, self.channels, *(axis.length for axis in self.axes)

    @property
    def output_shape(self) -> tuple[int, ...]:
        return self.images, self.filters, *(axis.windows for axis in self.axes)

    @property
    def padded_shape(self) -> tuple[int, ...]:
        return self.images, self.channels, *(axis.padded for axis in self.axes)

    @property
    def patches_shape(self) -> tuple[int, ...]:
        return self.images, self.channels, math.prod(axis.taps for axis in self.axes), *self.output_shape[2:]

    @property
    def inputs(self) -> int:
        return math.prod(self.input_shape)

    @property
    def outputs(self) -> int:
        return math.prod(self.output_shape)

    def apply(self, weights: Array, x: Array) -> Array:
        matrices = weights.reshape(self.groups, self.filters // self.groups, -1)
        image = x.T.reshape(*self.input_shape, len(x))
        result = zeros((*self.output_shape, len(x)), weights, x)
        for rows, padded, inside in self._batches(weights, x):
            padded[inside] = image[..., rows]
            for lines, reads in self._bands(padded):
                if _vanishes(padded[:, :, reads[0][2].start : reads[-1][2].stop]):
                    continue
                target = result[:, :, lines, ..., rows]
                patches = zeros((*self.patches_shape[:3], *target.shape[2:]), weights, x)
                for tap, read in enumerate(reads):
                    patches[:, :, tap] = padded[read]
                sums = matrices @ patches.reshape(self.images, self.groups, matrices.shape[2], -1)
                target[...] = sums.reshape(target.shape)
        return result.reshape(self.outputs, len(x)).T

    def transpose(self, weights: Array, y: Array) -> Array:
        matrices = weights.reshape(self.groups, self.filters // self.groups, -1).swapaxes(1, 2)
        image = y.T.reshape(*self.output_shape, len(y))
        result = zeros((*self.input_shape, len(y)), weights, y)
        for rows, padded, inside in self._batches(weights, y):
            for lines, reads in self._bands(padded):
                source = image[:, :, lines, ..., rows]
                if _vanishes(source):
                    continue
                sums = matrices @ source.reshape(self.images, self.groups, matrices.shape[2], -1)
                patches = sums.reshape(*self.patches_shape[:3], *source.shape[2:])
                for tap, read in enumerate(reads):
                    target = padded[read]
                    target += patches[:, :, tap]
            result[..., rows] = padded[inside]
        return result.reshape(self.inputs, len(y)).T

    def _batches(self, weights: Array, x: Array) -> Iterator[tuple[slice, Array, Index]]:
        """Some rows at a time, a padded image of zeros for them, and the part of it that is not padding."""
        step, _ = _tile(x)
        inside = (ALL, ALL, *(slice(axis.before, axis.before + axis.length) for axis in self.axes))
        for start in range(0, len(x), step):
            padded = zeros((*self.padded_shape, min(step, len(x) - start)), weights, x)
            yield slice(start, start + step), padded, inside

    def _bands(self, padded: Array) -> Iterator[tuple[slice, list[Index]]]:
        """Some windows of the first axis at a time, and the part of the padded image that each tap reads for them."""
        first, *others = self.axes
        line = math.prod(self.patches_shape) // first.windows * padded.shape[-1]
        step = max(1, _tile(padded)[1] // line)
        across = [axis.reads(range(axis.windows)) for axis in others]
        for start in range(0, first.windows, step):
            down = first.reads(range(start, min(start + step, first.windows)))
            yield slice(start, start + step), list(product([ALL], [ALL], down, *across))


def _vanishes(band: Array) -> bool:
    """As it does outside the rows' receptive fields. A GPU would have to wait for the answer."""
    return isinstance(band, np.ndarray) and not (band[0, 0].any() or band.any())


def _tile(x: Array) -> tuple[int, int]:
    return NUMPY_TILE if isinstance(x, np.ndarray) else TORCH_TILE
