"""Bounds every ReLU at the root, and folds the stable ones away.

A zonotope is pushed through the graph. Its bounds are those of back-substitution at the chords' slopes, and it
gives each neuron's row over the inputs and the unstable ReLUs, on which the slopes are then optimised.
"""

import os
from dataclasses import dataclass, replace

import numpy as np

from checker.graph import Array
from checker.workers import Workers, slices
from verifier.clock import Clock
from checker.arrays import positive
from verifier.device import Device
from verifier.theory.backsub import chords
from verifier.theory.dual import Boxes, Objective, Parameters, evaluate, optimise
from verifier.theory.floats import FloatBlock, FloatGraph, places
from verifier.theory.network import Affine, Network

CHUNK = 256  # generators or bounds at a time


@dataclass(frozen=True)
class Claims:
    """Bounds on some variables of one block, as sums for the certificate."""

    variables: np.ndarray
    sides: np.ndarray  # [variables, 2]
    sloped: np.ndarray | None = None  # the variables that the slopes are for; without them, the chords'
    slopes: np.ndarray | None = None  # [sums, sloped]


@dataclass(frozen=True)
class Root:
    network: Network
    low: Array  # [1, variables]
    high: Array
    claims: list[Claims]


@dataclass(frozen=True)
class Zonotope:
    """A block's activated values: centre + sum(t_g * generator g) for t in [-1, 1], and inside a box.

    Generator g belongs to variable g of the network. They are in chunks, by the number of the first.
    """

    centre: Array
    generators: dict[int, Array]
    low: Array
    high: Array


class Folder:
    def __init__(self, floats: FloatGraph, inputs: np.ndarray, groups, steps: int, workers: Workers, clock: Clock) -> None:
        """Only the given inputs become variables. The others have to be fixed."""
        self.floats, self.steps, self.workers, self.clock = floats, steps, workers, clock
        self.device: Device = floats.device
        self.network = Network(self.device, inputs, len(inputs), groups=groups)
        self.places = places(floats.graph)
        self.claims: list[Claims] = []
        # For each variable: its box, its value at the centre, and its generator's length.
        self.low = self.high = self.middle = self.length = self.device.zeros(1, 0)

    def fold(self, low: Array, high: Array) -> Root:
        graph, kept = self.floats.graph, self.network.variables
        centre, radius = (low + high) / 2, (high - low)[:, kept] / 2 + 1e-20
        live = {0: Zonotope(centre, self.fresh(graph.inputs, self.device.array(kept), radius), low, high)}
        self.extend(low[:, kept], high[:, kept], centre[:, kept], radius)
        last_use = {source: k for k, block in enumerate(self.floats.blocks) for source, _, _ in block.terms}
        for k, block in enumerate(self.floats.blocks[1:], 1):
            z = self.affine(block, live)
            live = {source: zonotope for source, zonotope in live.items() if last_use.get(source, 0) > k}
            live[k] = self.relu(z, int(graph.starts[k])) if block.relu else z
        outputs = self.rows(z, self.device.arange(graph.outputs))
        return Root(replace(self.network, outputs=outputs), self.low, self.high, self.claims)

    def fresh(self, width: int, columns: Array, lengths: Array) -> dict[int, Array]:
        """A generator along each of these columns, for the variables that are about to be added."""
        chunks = {}
        for part in slices(len(columns), CHUNK):
            chunk = self.device.zeros(width, part.stop - part.start).T
            chunk[self.device.arange(len(chunk)), columns[part]] = lengths[0, part]
            chunks[self.low.shape[1] + part.start] = chunk
        return chunks

    def extend(self, *parts: Array) -> None:
        old = self.low, self.high, self.middle, self.length
        self.low, self.high, self.middle, self.length = (
            self.device.xp.concatenate(pair, 1) for pair in zip(old, parts, strict=True)
        )

    def affine(self, block: FloatBlock, live: dict[int, Zonotope]) -> Zonotope:
        def image(first: int) -> Array:
            self.clock.check()
            terms = [term for term in block.terms if first in live[term[0]].generators]
            return replace(block, terms=terms).linear({s: live[s].generators[first] for s, _, _ in terms})

        if not block.terms:
            return Zonotope(block.bias[None], {}, block.bias[None], block.bias[None])
        firsts = sorted({first for source, _, _ in block.terms for first in live[source].generators})
        middle = block.linear({k: (z.low + z.high) / 2 for k, z in live.items()}) + block.bias
        spread = block.linear({k: (z.high - z.low) / 2 for k, z in live.items()}, absolute=True)
        centre = block.linear({k: z.centre for k, z in live.items()}) + block.bias
        generators = dict(zip(firsts, self.workers.map(image, firsts), strict=True))
        return Zonotope(centre, generators, middle - spread, middle + spread)

    def relu(self, z: Zonotope, start: int) -> Zonotope:
        xp, low, high = self.device.xp, self.device.copy(z.low[0]), self.device.copy(z.high[0])
        (doubtful,) = xp.where((low < 0) & (high > 0))
        doubtful = doubtful[self.device.array(np.argsort(self.places[start + self.device.host(doubtful)], kind="stable"))]
        if start > self.floats.graph.inputs:
            radius = sum(self.workers.map(lambda g: abs(g).sum(0), [*z.generators.values()]), z.centre[0] * 0)
            proposals = xp.stack([z.centre[0] - radius, -z.centre[0] - radius], 1)[doubtful]
            unsettled = (xp.maximum(proposals[:, 0], low[doubtful]) < 0) & (xp.minimum(-proposals[:, 1], high[doubtful]) > 0)
            candidates = doubtful[unsettled]
            rows = self.rows(z, candidates)
            self.claim(start, doubtful, proposals, unsettled, rows, low, high)
            keep = (low[candidates] < 0) & (high[candidates] > 0)
            unstable, rows = candidates[keep], Affine(rows.sources, rows.weight[keep], rows.bias[keep])
        else:  # intervals are exact on the first block
            unstable, rows = doubtful, self.rows(z, doubtful)

        slope, intercept = chords(low[None], high[None])
        centre = slope * z.centre + intercept / 2
        self.workers.map(lambda g: xp.multiply(g, slope, out=g), [*z.generators.values()])
        generators = z.generators | self.fresh(len(low), unstable, intercept[:, unstable] / 2)
        if len(unstable):
            self.network = self.network.with_layer(start + self.device.host(unstable), rows, relu=True)
            self.extend(low[None, unstable], high[None, unstable], centre[:, unstable], intercept[:, unstable] / 2)
        return Zonotope(centre, generators, positive(low[None]), positive(high[None]))

    def rows(self, z: Zonotope, columns: Array) -> Affine:
        """These entries of z, over the network's variables."""
        network, weight = self.network, self.device.zeros(len(columns), self.network.size)
        for first, chunk in z.generators.items():
            weight[:, first : first + len(chunk)] = chunk[:, columns].T
        weight /= self.length + 1e-37
        # A ReLU's generator moves h - chord * z, and its z is a row over earlier variables.
        passed = weight * chords(self.low, self.high)[0]

        def substitute(part: slice) -> None:
            for layer in network.layers:
                weight[part, layer.rows.sources] -= passed[part, layer.span] @ layer.rows.weight

        self.workers.map(substitute, slices(len(columns), CHUNK))
        return Affine(slice(0, network.size), weight, z.centre[0, columns] - weight @ self.middle[0])

    def claim(self, start: int, doubtful: Array, proposals: Array, unsettled: Array, rows: Affine, low: Array, high: Array) -> None:
        """Narrows the doubtful neurons in place. Bounds are [neurons, 2], with the upper ones negated."""
        xp, host = self.device.xp, self.device.host
        old = xp.stack([low[doubtful], -high[doubtful]], 1)
        sloped = old > xp.inf
        if self.network.layers and len(rows.bias):
            values, slopes = self.optimised(rows)
            sloped[unsettled] = values > proposals[unsettled]
            proposals[unsettled] = xp.maximum(values, proposals[unsettled])
        wanted = (proposals > old - 1e-3 * old.sum(1, keepdims=True)) | (proposals >= 0)
        wanted[:, 0] &= proposals[:, 1] < 0  # an inactive ReLU needs no lower bound
        variables = start + host(doubtful)
        if (wanted & ~sloped).any():
            self.claims.append(Claims(variables, host(wanted & ~sloped)))
        if (wanted & sloped).any():
            sides, hidden = (wanted & sloped)[unsettled], self.network.variables[self.network.inputs :]
            self.claims.append(Claims(variables[host(unsettled)], host(sides), hidden, host(slopes[sides])))
        new = xp.where(wanted, proposals, old)
        low[doubtful], high[doubtful] = new[:, 0], -new[:, 1]

    def optimised(self, rows: Affine) -> tuple[Array, Array]:
        """Bounds [neurons, 2] by back-substitution, and their slopes."""
        network, xp = self.network, self.device.xp
        boxes = Boxes.of(network, self.low, self.high)
        network.tiles  # noqa: B018 - built once, before the threads need it

        def bound(part: slice) -> tuple[Array, Array]:
            self.clock.check()
            weight, bias = (xp.stack([a[part], -a[part]], 1).reshape(-1, *a.shape[1:]) for a in (rows.weight, rows.bias))
            goal = Affine(rows.sources, weight, bias)
            start = Parameters(self.device.floats(boxes.chord > 0.5) + self.device.zeros(len(bias), 1))
            slopes = optimise(network, boxes, Objective(goal), start, self.steps, lambda bound: bias * 0 + 1e-4).neurons
            return evaluate(network, boxes, goal, slopes).value, slopes

        size = max(16, min(CHUNK // 2, -(-len(rows.bias) // self.workers.count)))
        values, slopes = zip(*self.workers.map(bound, slices(len(rows.bias), size)), strict=True)
        return xp.concatenate(values).reshape(-1, 2), xp.concatenate(slopes).reshape(len(rows.bias), 2, -1)
