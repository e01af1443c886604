"""Better slopes for the hidden bounds of a large curved network that has few unstable ReLUs.

They are found on a sketch of it: dense rows over the inputs and those ReLUs, with the curves' errors as slack. The
checker takes the same slopes through the graph itself, where it can only lose less.
"""

import numpy as np

from checker.arithmetic.arrays import host
from checker.statement.graph import Activation, Array
from checker.workers import slices
from verifier.theory.ascent import Parameters, ascend
from verifier.theory.dual import Boxes, Objective, evaluate
from verifier.theory.linearised import Linearised, with_room
from verifier.theory.network import Affine, Network
from verifier.theory.root import Claims, two_sided

MAX_RELUS = 400
MAX_INPUTS = 1 << 14
STEPS = 8
CHUNK = 64  # neurons for a worker


class Sketch:
    def __init__(self, linear: Linearised) -> None:
        self.linear, self.device, inputs = linear, linear.device, linear.floats.graph.inputs
        self.network, (self.low, self.high) = Network(self.device, np.arange(inputs), inputs), linear.boxes()
        self.kept = {0: self.device.arange(inputs)}  # by block: the columns that the sketch has
        self.room = MAX_RELUS if inputs <= MAX_INPUTS else 0

    def tighten(self, k: int, ends: Array) -> list[Claims]:
        """Narrows a block of ReLUs in place, and takes in the unstable ones. Returns the sums that do so."""
        xp, start, claims = self.device.xp, self.linear.starts[k], list[Claims]()
        (columns,) = xp.where((ends < 0).all(1))
        self.room -= len(columns)
        if self.room < 0 or not len(columns):
            return claims
        rows = self.rows(k, columns)
        if self.network.layers:
            values, slopes = self.optimised(rows)
            values = with_room(values, start)
            better, ends[columns] = values > ends[columns], xp.maximum(values, ends[columns])
            if better.any():
                hidden = self.network.variables[self.network.inputs :]
                claims.append(Claims(start + host(columns), host(better), (hidden, host(slopes[better]))))
        if (unstable := (ends[columns] < 0).all(1)).any():
            self.kept[k] = columns = columns[unstable]
            self.network = self.network.with_layer(start + host(columns), rows.select(unstable), Activation.RELU)
            self.low = xp.concatenate([self.low, ends[None, columns, 0]], 1)
            self.high = xp.concatenate([self.high, -ends[None, columns, 1]], 1)
        return claims

    def rows(self, k: int, columns: Array) -> Affine:
        """These variables of block k, over those of the sketch."""
        device, linear = self.device, self.linear

        def walk(part: slice) -> tuple[Array, Array, Array]:
            weights = {j: device.zeros(part.stop - part.start, len(kept)) for j, kept in self.kept.items()}

            def set_aside(j: int, c: Array) -> None:
                if j in self.kept:
                    weights[j] += c[:, self.kept[j]]
                    c[:, self.kept[j]] = 0

            centre, radius = linear.enclosed(k, columns[part], 0, set_aside)
            return device.xp.concatenate([*weights.values()], 1), centre, radius

        parts = zip(*linear.workers.map(walk, linear.chunks(k, len(columns))), strict=True)
        return Affine(slice(0, self.network.size), *map(device.xp.concatenate, parts))

    def optimised(self, rows: Affine) -> tuple[Array, Array]:
        """Ends [neurons, 2] by back-substitution, and their slopes."""
        network, device, count = self.network, self.device, len(rows.bias)
        boxes = Boxes.of(network, self.low, self.high)
        network.prepare()

        def bound(part: slice) -> tuple[Array, Array]:
            goal = two_sided(device, rows.select(part))
            zeros = device.zeros(len(goal.bias), 1)
            start = Parameters(device.floats(boxes.chord > 0.5) + zeros, zeros[:, :0])
            best, _ = ascend(network, boxes, Objective(goal), start, STEPS, lambda _: zeros[:, 0] + np.inf)
            return evaluate(network, boxes, goal, best.neurons).value, best.neurons

        values, slopes = zip(*self.linear.workers.map(bound, slices(count, CHUNK)), strict=True)
        return device.xp.concatenate(values).reshape(count, 2), device.xp.concatenate(slopes).reshape(count, 2, -1)
