"""Zonotopes, whose generators go through a convolution as so many images."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Protocol

from checker.records import record
from checker.statement.graph import Array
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
class Zonotope:
    """The points centre + sum(t[g] * generator g), for t in [-1, 1], that lie inside a box."""

    centre: Array  # [1, width], as are the box's ends
    generators: dict[int, Array]  # in chunks, by the number of the first; the missing ones are 0
    low: Array
    high: Array

    def radius(self, workers: Workers) -> Array:
        return sum(workers.map(lambda chunk: abs(chunk).sum(0), [*self.generators.values()]), self.centre[0] * 0)


def along_axes(device: Device, first: int, width: int, columns: Array, lengths: Array) -> dict[int, Array]:
    """A generator along each of these columns, numbered from `first`."""
    chunks = {}
    for part in slices(len(columns), CHUNK):
        chunk = chunks[first + part.start] = device.zeros(width, part.stop - part.start).T
        chunk[device.arange(len(chunk)), columns[part]] = lengths[0, part]
    return chunks


def slack(block: FloatBlock, sources: Mapping[int, Boxed]) -> Array:
    return block.slack({k: (abs(z.high + z.low) + z.high - z.low) / 2 for k, z in sources.items()})


def image(block: FloatBlock, sources: dict[int, Zonotope], workers: Workers) -> Zonotope:
    """Of the block's affine function. The box is that of interval arithmetic, and it alone holds the slack."""
    if not block.terms:
        return Zonotope(block.bias[None], {}, block.bias[None], block.bias[None])

    def chunk(first: int) -> Array:
        terms = [term for term in block.terms if first in sources[term[0]].generators]
        return replace(block, terms=terms).linear({source: sources[source].generators[first] for source, _, _ in terms})

    firsts = sorted({first for source, _, _ in block.terms for first in sources[source].generators})
    middle = block.linear({k: (z.low + z.high) / 2 for k, z in sources.items()}) + block.bias
    spread = block.linear({k: (z.high - z.low) / 2 for k, z in sources.items()}, absolute=True)
    if block.rounding:
        spread = spread + slack(block, sources)
    centre = block.linear({k: z.centre for k, z in sources.items()}) + block.bias
    return Zonotope(
        centre, dict(zip(firsts, workers.map(chunk, firsts), strict=True)), middle - spread, middle + spread
    )
