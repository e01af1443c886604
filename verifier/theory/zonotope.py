"""Zonotopes, whose generators go through a convolution as so many images."""

from collections.abc import Mapping
from typing import Protocol

from checker.maps.linear import Dense
from checker.records import record
from checker.statement.graph import Array, Linear
from checker.workers import Workers, slices
from verifier.device import Device
from verifier.theory.floats import FloatBlock

CHUNK = 256  # generators at a time


class Boxed(Protocol):
    @property
    def low(self) -> Array: ...

    @property
    def high(self) -> Array: ...


@record
class Axes:
    """A chunk of generators, each along one column. Written out, those of the inputs would be a square matrix."""

    device: Device
    width: int
    columns: Array
    lengths: Array

    def written_out(self) -> Array:
        chunk = self.device.zeros(self.width, len(self.columns)).T
        chunk[self.device.arange(len(chunk)), self.columns] = self.lengths
        return chunk


@record
class Zonotope:
    """The points centre + sum(t[g] * generator g), for t in [-1, 1], that lie inside a box."""

    centre: Array  # [1, width], as are the box's ends
    generators: dict[int, Array]  # in chunks, by the number of the first; missing ones are 0. `image` gives no Axes.
    low: Array
    high: Array

    def radius(self, workers: Workers) -> Array:
        return sum(workers.map(lambda chunk: abs(chunk).sum(0), [*self.generators.values()]), self.centre[0] * 0)


def along_axes(device: Device, first: int, width: int, columns: Array, lengths: Array) -> dict[int, Axes]:
    """A generator along each of these columns, numbered from `first`."""
    return {first + s.start: Axes(device, width, columns[s], lengths[0, s]) for s in slices(len(columns), CHUNK)}


def mapped(linear: Linear, weights: Array, chunk: Array | Axes) -> Array:
    if not isinstance(chunk, Axes):
        return linear.apply(weights, chunk)
    if isinstance(linear, Dense):
        return chunk.device.contiguous(weights[:, chunk.columns].T) * chunk.lengths[:, None]
    return linear.apply(weights, chunk.written_out())


def slack(block: FloatBlock, sources: Mapping[int, Boxed]) -> Array:
    return block.slack({k: (abs(z.high + z.low) + z.high - z.low) / 2 for k, z in sources.items()})


def image(block: FloatBlock, sources: dict[int, Zonotope], workers: Workers) -> Zonotope:
    """Of the block's affine function. The box is that of interval arithmetic, and it alone holds the slack."""
    if not block.terms:
        return Zonotope(block.bias[None], {}, block.bias[None], block.bias[None])

    def chunk(first: int) -> Array:
        chunks = ((linear, weights, sources[k].generators.get(first)) for k, linear, weights in block.terms)
        head, *rest = (mapped(*term) for term in chunks if term[2] is not None)
        return sum(rest, head)

    firsts = sorted({first for source, _, _ in block.terms for first in sources[source].generators})
    middle = block.linear({k: (z.low + z.high) / 2 for k, z in sources.items()}) + block.bias
    spread = block.linear({k: (z.high - z.low) / 2 for k, z in sources.items()}, absolute=True)
    if block.rounding:
        spread = spread + slack(block, sources)
    centre = block.linear({k: z.centre for k, z in sources.items()}) + block.bias
    return Zonotope(
        centre, dict(zip(firsts, workers.map(chunk, firsts), strict=True)), middle - spread, middle + spread
    )
