"""Bounds every ReLU at the root, and folds the stable ones away.

A zonotope is pushed through the graph. Its bounds are those of back-substitution at the chords' slopes, and it
gives each neuron's row over the inputs and the unstable ReLUs, on which better slopes are then found.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from checker.arithmetic.arrays import host, positive
from checker.format.steps import Part
from checker.maps.linear import Scale
from checker.records import record
from checker.statement.graph import Activation, Array
from checker.workers import Workers, slices
from verifier.clock import GiveUp
from verifier.theory.ascent import Parameters, ascend
from verifier.theory.curves import chords
from verifier.theory.dual import Boxes, Objective, evaluate
from verifier.theory.floats import FloatGraph, places
from verifier.theory.network import Affine, Network, two_sided
from verifier.theory.passed import PassedSlack
from verifier.theory.zonotope import CHUNK, Zonotope, along_axes, image, slack

TOO_LARGE = "the fold would take too much memory"
WIDE, LOOSE = 1024, 4  # a block with no ReLU is bounded if it is so wide, and its intervals so many times too wide
ADRIFT = 256  # active ReLUs are bounded too, once their intervals are so many times too wide
RESOLUTION = 2.0**-22  # of a value: a narrower box would vanish in float32, while the checker's goes on growing
LEAST_GAIN = 1e-3  # the share of a neuron's width that is worth a sum in the certificate
MAX_ENTRIES = 1 << 29  # of the generators in use, and a quarter as many of the folded rows
ROUGHNESS = 4e-8  # the checker's sums lose about this share of a neuron's width for each variable that they pass


@record
class Claims:
    """Bounds on some variables of one block, as sums for the certificate."""

    variables: np.ndarray
    sides: np.ndarray  # [variables, 2]
    slopes: tuple[np.ndarray, np.ndarray] | None = None  # variables, and [sums, those]; by default the chords'
    tangents: tuple[np.ndarray, np.ndarray] | None = None  # likewise, for curves and products
    stop: int = 0  # the block at whose box the sums end


@record
class Root:
    network: Network
    low: Array  # [1, variables]
    high: Array
    claims: list[Claims | list[Part]] | None  # in order, with the steps of shaving; None if no step is needed


@record
class Unstable:
    """The neurons of the next layer that back-substitution leaves unstable."""

    network: Network  # of the layers before
    low: Array
    high: Array
    variables: np.ndarray
    ends: Array  # [neurons, 2]
    rows: Affine  # for each end
    slopes: Array


Shaver = Callable[[Unstable], tuple[Array, list[Part]]]


def adrift(z: Zonotope, radius: Array) -> bool:
    """The checker loses in proportion to the boxes, and in a deep network even those of stable ReLUs drift apart."""
    alive = z.high[0] > 0
    return bool((z.high - z.low)[0, alive].sum() > ADRIFT * 2 * radius[alive].sum())


class Folder:
    def __init__(
        self, floats: FloatGraph, inputs: Network, steps: int | None, shaver: Shaver | None, workers: Workers
    ) -> None:
        """`inputs` is a network without layers; the graph's other inputs have to be fixed. No `steps`, no slopes."""
        self.floats, self.network, self.steps, self.workers = floats, inputs, steps, workers
        self.device, self.places, self.shaver = floats.device, places(floats.graph), shaver
        self.claims: list[Claims | list[Part]] = []
        # For each variable: its box, its activated value at the zonotope's centre, and its generator's length.
        self.low = self.high = self.middle = self.length = self.device.zeros(1, 0)
        self.passed = PassedSlack(floats, workers) if floats.graph.rounded else None

    def fold(self, low: Array, high: Array) -> Root:
        graph, blocks, kept = self.floats.graph, self.floats.blocks, self.device.array(self.network.variables)
        if len(kept) * graph.inputs > MAX_ENTRIES:
            raise GiveUp(TOO_LARGE)
        centre, radius = (low + high) / 2, (high - low)[:, kept] / 2 + 1e-20
        live = {0: Zonotope(centre, along_axes(self.device, 0, graph.inputs, kept, radius), low, high)}
        self.extend(low[:, kept], high[:, kept], centre[:, kept], radius)
        mixed = {source for block in blocks for source, linear, _ in block.terms if not isinstance(linear, Scale)}
        for k, block in enumerate(blocks[1:], 1):
            if self.network.size * (graph.blocks[k].size + sum(z.centre.shape[1] for z in live.values())) > MAX_ENTRIES:
                raise GiveUp(TOO_LARGE)
            z = image(block, live, self.workers)
            if self.passed:
                self.passed.add(slack(block, live))
            live = {source: zonotope for source, zonotope in live.items() if self.floats.last_reader.get(source, 0) > k}
            start = int(graph.starts[k])
            live[k] = self.relu(z, start) if block.relu else self.identity(z, start) if k in mixed else z
        outputs = self.rows(z, columns := self.device.arange(graph.outputs), self.slack(columns))
        network = replace(self.network, outputs=outputs, roughness=ROUGHNESS / 2 * int(graph.starts[-1]))
        return Root(network, self.low, self.high, self.claims)

    def slack(self, columns: Array) -> Array | None:
        """Of the latest block's folded rows. None over the reals."""
        return self.passed and self.passed.of(columns)

    def extend(self, *parts: Array) -> None:
        old = self.low, self.high, self.middle, self.length
        self.low, self.high, self.middle, self.length = (
            self.device.xp.concatenate(pair, 1) for pair in zip(old, parts, strict=True)
        )

    def identity(self, z: Zonotope, start: int) -> Zonotope:
        """The checker's roundings cost in proportion to a block's box, so a wide block cannot be left to intervals."""
        radius, width = z.radius(self.workers), z.centre.shape[1]
        if width < WIDE or (z.high - z.low).sum() < LOOSE * 2 * radius.sum():
            return z
        variables = start + np.argsort(self.places[start : start + width], kind="stable")
        self.claims.append(Claims(variables, np.ones((width, 2), bool)))
        xp, radius = self.device.xp, radius * (1 + 2 * ROUGHNESS * start)
        if self.passed:
            radius += self.passed.bound()
        return replace(z, low=xp.maximum(z.low, z.centre - radius), high=xp.minimum(z.high, z.centre + radius))

    def relu(self, z: Zonotope, start: int) -> Zonotope:
        """The block's variables are numbered from `start` in the graph."""
        device, xp = self.device, self.device.xp
        ends = xp.stack([z.low[0], -z.high[0]], 1)  # with the upper one negated, both are lower bounds
        first = start == self.floats.graph.inputs  # intervals are exact on the first block
        radius = None if first else z.radius(self.workers) + RESOLUTION * abs(z.centre[0])
        (doubtful,) = xp.where(ends[:, 1] < 0 if not first and adrift(z, radius) else (ends < 0).all(1))
        doubtful = doubtful[device.array(np.argsort(self.places[start + host(doubtful)], kind="stable"))]
        if first:
            unstable, rows = doubtful, self.rows(z, doubtful, self.slack(doubtful))
        else:
            ends[doubtful], rows = self.tighten(z, radius, start, doubtful, ends[doubtful])
            unstable = doubtful[(ends[doubtful] < 0).all(1)]

        low, high = ends[None, :, 0], -ends[None, :, 1]
        slope, intercept = chords(low, high)
        centre, length = slope * z.centre + intercept / 2, intercept[:, unstable] / 2
        if self.passed:
            length += slope[:, unstable] * rows.slack
            self.passed.stop(low < 0)
        self.workers.map(lambda chunk: xp.multiply(chunk, slope, out=chunk), [*z.generators.values()])
        generators = z.generators | along_axes(device, self.network.size, len(ends), unstable, length)
        if len(unstable):
            self.network = self.network.with_layer(start + host(unstable), rows, Activation.RELU)
            self.extend(low[:, unstable], high[:, unstable], centre[:, unstable], length)
        return Zonotope(centre, generators, positive(low), positive(high))

    def tighten(self, z: Zonotope, radius: Array, start: int, columns: Array, old: Array) -> tuple[Array, Affine]:
        """Returns better ends for these neurons, and the rows of those that stay unstable."""
        xp = self.device.xp
        ends = xp.stack([z.centre[0] - radius, -z.centre[0] - radius], 1)[columns]
        noise, slack = ROUGHNESS * start * 2 * radius[columns, None], None
        if self.passed:  # a rough slack will do for a ReLU that is stable even so
            slack = self.passed.bound()[columns]
            close = (ends - noise < slack[:, None]).all(1)
            slack[close] = self.passed.of(columns[close])
            ends -= slack[:, None]
        unsettled = (xp.maximum(ends - noise, old) < 0).all(1)
        rows = self.rows(z, columns[unsettled], None if slack is None else slack[unsettled])
        sloped, slopes = old > xp.inf, None
        if self.network.layers and len(rows.bias) and self.steps is not None:
            values, slopes = self.optimised(rows, noise[unsettled])
            sloped[unsettled] = values > ends[unsettled]
            ends[unsettled] = xp.maximum(values, ends[unsettled])
        ends -= noise
        wanted = (ends > old - LEAST_GAIN * old.sum(1, keepdims=True)) | (ends >= 0)
        wanted[:, 0] &= ends[:, 1] < 0  # an inactive ReLU needs no lower bound
        variables, sides = start + host(columns), (wanted & sloped)[unsettled]
        if (wanted & ~sloped).any():
            self.claims.append(Claims(variables, host(wanted & ~sloped)))
        if slopes is not None and sides.any():
            hidden = self.network.variables[self.network.inputs :]
            self.claims.append(Claims(variables[host(unsettled)], host(sides), (hidden, host(slopes[sides]))))
        ends = xp.where(wanted, ends, old)
        (candidates,) = xp.where(unsettled)
        still = (ends[candidates] < 0).all(1)
        if self.shaver is not None and slopes is not None and still.any():
            left, starts = candidates[still], slopes[still].reshape(-1, slopes.shape[2])
            both = two_sided(self.device, rows.select(still))
            ends[left], steps = self.shaver(
                Unstable(
                    replace(self.network, roughness=ROUGHNESS * start),
                    self.low,
                    self.high,
                    variables[host(left)],
                    ends[left],
                    both,
                    starts,
                )
            )
            self.claims += [steps] if steps else []
        return ends, rows.select((ends[candidates] < 0).all(1))

    def rows(self, z: Zonotope, columns: Array, slack: Array | None) -> Affine:
        """These entries of z, over the network's variables."""
        if (self.network.size - self.network.inputs + len(columns)) * self.network.size > MAX_ENTRIES // 4:
            raise GiveUp(TOO_LARGE)
        network, weight = self.network, self.device.zeros(len(columns), self.network.size)
        for first, chunk in z.generators.items():
            weight[:, first : first + len(chunk)] = chunk[:, columns].T
        weight /= self.length + 1e-37
        # A ReLU's generator moves h - chord * z, and its z is a row over earlier variables.
        passed = weight * chords(self.low, self.high)[0]

        def substitute(part: slice) -> None:
            for layer in network.layers:
                weight[part, layer.rows.sources] -= passed[part, layer.span] @ layer.rows.weight

        self.workers.map(substitute, slices(len(columns), self.share(len(columns))))
        return Affine(slice(0, network.size), weight, z.centre[0, columns] - weight @ self.middle[0], slack)

    def share(self, count: int) -> int:
        """How many rows a worker takes at a time."""
        return max(16, min(CHUNK // 2, -(-count // self.workers.count)))

    def optimised(self, rows: Affine, noise: Array) -> tuple[Array, Array]:
        """Ends [neurons, 2] by back-substitution, and their slopes. An end well above its noise gets no more steps."""
        network, device, xp = self.network, self.device, self.device.xp
        boxes = Boxes.of(network, self.low, self.high)
        network.prepare()

        def bound(part: slice) -> tuple[Array, Array]:
            objective = Objective(two_sided(device, rows.select(part)))
            aims = 2 * xp.stack([noise[part, 0]] * 2, 1).reshape(-1)
            start = device.floats(boxes.chord > 0.5) + device.zeros(len(aims), 1)
            best = Parameters(start, device.zeros(len(aims), 0))
            if self.steps:
                best, _ = ascend(network, boxes, objective, best, self.steps, lambda _: aims)
            return evaluate(network, boxes, objective.goal(network, best.logits), best.neurons).value, best.neurons

        values, slopes = zip(*self.workers.map(bound, slices(len(rows.bias), self.share(len(rows.bias)))), strict=True)
        return xp.concatenate(values).reshape(-1, 2), xp.concatenate(slopes).reshape(len(rows.bias), 2, -1)
