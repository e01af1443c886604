"""The graph at the checker's default slopes, where each activation is a line and an error.

A variable's two bounds then come from one backward walk, which needs no advice in the certificate.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import cast

import numpy as np

from checker.arithmetic.arrays import host
from checker.maps.linear import Scale, Sparse
from checker.statement.graph import Activation, Array, Linear
from checker.workers import Workers, slices
from verifier.clock import GiveUp
from verifier.theory.curves import LINEAR, halves, padded
from verifier.theory.envelope import Band, band
from verifier.theory.floats import FloatBlock, FloatGraph, places
from verifier.theory.root import ROUGHNESS, Claims
from verifier.theory.zonotope import Zonotope, image, slack

CHUNK_ENTRIES = 1 << 20  # of one block's coefficients, in the sums that a worker walks at a time
BLOCK_ENTRIES = 1 << 22  # of all the coefficients in one block's sums, past which they stop early, unless it has ReLUs
WORTH_A_WALK = 1.7  # but they go all the way if, on a sample, stopping makes the bounds so many times as wide
SAMPLE = 16
UNDEFINED = "the bounds at the root do not show that the model is defined all over the region"


class Linearised:
    """Grows by a block at a time. Ends are [neurons, 2], with the upper one negated, so that both are lower bounds."""

    def __init__(self, floats: FloatGraph, low: Array, high: Array, workers: Workers) -> None:
        self.floats, self.device, self.workers = floats, floats.device, workers
        self.starts, self.places = floats.graph.starts.tolist(), places(floats.graph)
        self.lows, self.highs = [low], [high]
        self.values = {0: Zonotope(low, {}, low, high)}  # only the boxes, of the activated values
        self.bands: dict[int, Band] = {}
        self.rows = [*floats.blocks]  # as the walks take them
        self.slacks: dict[int, Array] = {}  # of those rows: in float32, or where they bypass products
        self.curved = any(not block.relu and block.activation is not Activation.IDENTITY for block in floats.blocks)
        self.copied = {k for block in floats.blocks if self.curved and copies(block) for k, _, _ in block.terms}

    def by_intervals(self, k: int, known: tuple[Array, Array] | None) -> tuple[Array, Array]:
        """The next block's ends, and the neurons at which a sum may give a relaxation a better box.

        `known` is a box that forms have found.
        """
        block, xp = self.floats.blocks[k], self.device.xp
        z = image(block, self.values, self.workers)
        if block.rounding:
            self.slacks[k] = slack(block, self.values)[0]
        elif adds_products(self.floats, k):
            self.rows[k], self.slacks[k] = self.bypassed(k)
        ends = xp.stack([z.low[0], -z.high[0]], 1)
        if known is not None:
            ends = xp.fmax(ends, xp.stack([known[0], -known[1]], 1))
        matters = k in self.copied if block.activation in LINEAR else not (self.curved and copies(block))
        if known is not None and not block.relu:  # a sum adds little to a form, unless it settles a ReLU
            matters &= len(ends) * self.starts[k] <= BLOCK_ENTRIES
        matters &= any(source for source, _, _ in block.terms)
        doubtful = np.flatnonzero(host((ends < 0).all(1) if block.relu else ends.sum(1) < 0) & matters)
        return ends, self.device.array(doubtful[np.argsort(self.places[self.starts[k] + doubtful], kind="stable")])

    def bypassed(self, k: int) -> tuple[FloatBlock, Array]:
        """Sums of products as rows over the operands, and their slack. A matrix product has few sums for its terms."""
        (products, block), lines = self.floats.blocks[k - 1 : k + 1], self.bands[k - 1]
        ((_, linear, weights),) = block.terms
        adding = cast(Sparse, linear)
        entry = np.zeros(adding.inputs, int)
        entry[adding.sources] = np.arange(len(adding.sources))
        entry = np.tile(halves(entry)[0], 2)  # of the sums' map, for each operand
        slopes, terms = lines.slope[0] * weights[entry], list[tuple[int, Linear, Array]]()
        for source, linear, factors in products.terms:
            copy = cast(Sparse, linear)
            through = Sparse(copy.inputs, adding.outputs, copy.sources, adding.targets[entry[copy.targets]])
            terms.append((source, through, factors * slopes[copy.targets]))
        middle = lines.middle + padded(self.device.xp, self.device.xp.add(*halves(lines.slope * products.bias)))
        bias = block.bias + adding.apply(weights, middle)[0]
        return replace(block, terms=terms, bias=bias), adding.apply(abs(weights), lines.radius)[0]

    def add(self, k: int, ends: Array) -> None:
        low, high = ends[None, :, 0], -ends[None, :, 1]
        self.lows.append(low)
        self.highs.append(high)
        if (activation := self.floats.blocks[k].activation) not in LINEAR:
            lines = self.bands[k] = band(self.device.xp, activation, low, high)
            low, high = lines.low, lines.high
        if not self.device.xp.isfinite(high - low).all():
            raise GiveUp(UNDEFINED)
        self.values[k] = Zonotope(low, {}, low, high)

    def boxes(self, ends: Array | None = None) -> tuple[Array, Array]:
        """Of all the variables so far, and then of a next block with these ends."""
        low, high = ([], []) if ends is None else ([ends[None, :, 0]], [-ends[None, :, 1]])
        return self.device.xp.concatenate(self.lows + low, 1), self.device.xp.concatenate(self.highs + high, 1)

    def stop(self, k: int, columns: Array) -> int:
        """The block at whose box these neurons' sums end. It is a linear one, or else the one before theirs."""
        blocks, count = self.floats.blocks, len(columns)
        if blocks[k].relu or count * (self.starts[k] - self.starts[1]) <= BLOCK_ENTRIES:
            return 0
        affordable = (j for j in range(1, k) if count * (self.starts[k] - self.starts[j + 1]) <= BLOCK_ENTRIES)
        stop = next((j for j in affordable if blocks[j].activation in LINEAR), k - 1)
        short, whole = (self.enclosed(k, columns[:: 1 + count // SAMPLE], end)[1].sum() for end in (stop, 0))
        return 0 if short > WORTH_A_WALK * whole else stop

    def tighten(self, k: int, ends: Array, columns: Array) -> list[Claims]:
        """Narrows these neurons' ends in place, and returns the sums that do so."""
        xp, stop = self.device.xp, self.stop(k, columns)
        if not len(columns) or 0 < stop == k - 1:
            return []

        def bound(part: slice) -> Array:
            centre, radius = self.enclosed(k, columns[part], stop)
            return with_room(xp.stack([centre - radius, -centre - radius], 1), self.starts[k])

        ends[columns] = xp.maximum(ends[columns], xp.concatenate(self.workers.map(bound, self.chunks(k, len(columns)))))
        return [Claims(self.starts[k] + host(columns), np.ones((len(columns), 2), bool), stop=stop)]

    def chunks(self, k: int, count: int) -> list[slice]:
        widest = max(block.size for block in self.floats.graph.blocks[: k + 1])
        return slices(count, max(32, CHUNK_ENTRIES // widest))

    def enclosed(
        self, k: int, columns: Array, stop: int, visit: Callable[[int, Array], None] = lambda *_: None
    ) -> tuple[Array, Array]:
        """The centres and radii of some neurons of block k. `visit` may change the coefficients on each block."""
        y = self.device.zeros(self.starts[k + 1] - self.starts[k], len(columns)).T
        y[self.device.arange(len(columns)), columns] = 1
        centre, radius, pending = self.device.zeros(len(columns)), self.device.zeros(len(columns)), dict[int, Array]()

        def pass_on(k: int, y: Array) -> None:
            block = self.rows[k]
            centre[...] += y @ block.bias
            if k in self.slacks:
                radius[...] += abs(y) @ self.slacks[k]
            for source, linear, weights in block.terms:
                part = linear.transpose(weights, y)
                pending[source] = pending[source] + part if source in pending else part

        pass_on(k, y)
        while pending:
            c = pending.pop(k := max(pending))
            visit(k, c)
            y, middle, error = self.passed(k, c, stop)
            centre += middle
            radius += error
            if y is not None:
                pass_on(k, y)
        return centre, radius

    def passed(self, k: int, c: Array, stop: int) -> tuple[Array | None, Array, Array]:
        """From coefficients on a block's values: its rows' multipliers, and the centre and radius of what is left."""
        block, lines = self.floats.blocks[k], self.bands.get(k)
        if k <= stop and (lines is None or block.relu):
            box = self.values[k]
            return None, c @ (box.high + box.low)[0] / 2, abs(c) @ (box.high - box.low)[0] / 2
        if lines is None:
            return c, 0, 0
        if block.activation is not Activation.PRODUCT:
            return c * lines.slope, c @ lines.middle[0], abs(c) @ lines.radius[0]
        c, middle, radius = (halves(part)[0] for part in (c, lines.middle[0], lines.radius[0]))
        return (
            self.device.xp.concatenate([(c * slope).T for slope in halves(lines.slope)]).T,
            c @ middle,
            abs(c) @ radius,
        )


def with_room(ends: Array, passed: int) -> Array:
    """Widened by what the checker's sums lose, after so many variables."""
    return ends + ROUGHNESS * passed * ends.sum(1, keepdims=True)


def adds_products(floats: FloatGraph, k: int) -> bool:
    """Whether block k alone reads the products of the block before it, each of them once, and reads nothing else."""
    products, block = floats.blocks[k - 1 : k + 1]
    if products.activation is not Activation.PRODUCT or products.rounding or floats.last_reader.get(k - 1) != k:
        return False
    (source, linear, _), *others = block.terms
    alone = source == k - 1 and not others and isinstance(linear, Sparse) and copies(products)
    return alone and np.array_equal(np.sort(cast(Sparse, linear).sources), np.arange(linear.inputs // 2))


def copies(block: FloatBlock) -> bool:
    """Whether it is nonlinear, and each of its variables reads just one other, so that intervals lose nothing."""
    maps = [linear for _, linear, _ in block.terms]
    targets = [linear.targets for linear in maps if isinstance(linear, Scale | Sparse)]
    gathers = len(targets) == len(maps) > 0 and np.bincount(np.concatenate(targets)).max() <= 1
    return bool(gathers) and block.activation not in LINEAR
