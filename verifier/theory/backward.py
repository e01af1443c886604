"""Bounds the hidden neurons at the root block by block, by back-substitution through the graph's own operators."""

from dataclasses import replace

import numpy as np

from checker.arithmetic.arrays import host
from checker.format.steps import Part
from checker.statement.graph import Activation, Array
from checker.workers import Workers, slices
from verifier.clock import GiveUp
from verifier.theory.ascent import Parameters, ascend
from verifier.theory.dual import Boxes, Objective, evaluate, tangents
from verifier.theory.floats import FloatGraph
from verifier.theory.linearised import Linearised, with_room
from verifier.theory.network import Affine, Network
from verifier.theory.root import Claims, Root
from verifier.theory.sketch import Sketch
from verifier.theory.unfolded import operators

CACHED_ENTRIES = 1 << 19  # of the coefficients of the bounds that a worker optimises at a time
MAX_ADVICE = 1 << 29  # tangents in all the sums
TOO_LARGE = "the sums that bound the hidden neurons would take too much memory"


def bounded(floats: FloatGraph, low: Array, high: Array, steps: int | None, workers: Workers) -> Root:
    """Intervals bound each block. Unless `steps` is None, sums then improve what the relaxations depend on.

    Without steps of Adam they take the default slopes.
    """
    network, xp, linear = operators(floats), floats.device.xp, Linearised(floats, low, high, workers)
    claims: list[Claims | list[Part]] = []
    advice, sketch = 0, Sketch(linear)
    for k, layer in enumerate(network.layers, 1):
        ends, doubtful = linear.by_intervals(k)
        if steps == 0:
            plain = linear.tighten(k, ends, doubtful)
            claims += sketch.tighten(k, ends, plain) if layer.relu and linear.curved else plain
        elif steps and len(doubtful):
            advice += 2 * len(doubtful) * sum(part.stop - part.start for j, part in network.bent.items() if j < k - 1)
            if advice > MAX_ADVICE:
                raise GiveUp(TOO_LARGE)
            layers = (*network.layers[: k - 1], replace(layer, activation=Activation.IDENTITY, bent=False))
            head = replace(network, variables=network.variables[: layer.span.stop], layers=layers)
            found, more = substituted(head, *linear.boxes(ends), doubtful, steps, workers)
            ends[doubtful] = xp.maximum(ends[doubtful], found)
            claims += more
        linear.add(k, ends)
    return Root(operators(floats, split_operands=True), *linear.boxes(), claims)


def substituted(
    network: Network, low: Array, high: Array, columns: Array, steps: int, workers: Workers
) -> tuple[Array, list[Claims]]:
    """Lower and negated upper bounds on neurons of the last layer, and the sums that prove them."""
    device, span, boxes = network.device, network.layers[-1].span, Boxes.of(network, low, high)
    relus = np.flatnonzero(host(boxes.unstable[0]))
    first = device.array(network.first_parameters(host(low), host(high)))
    network.prepare()

    def bound(part: slice) -> tuple[Array, Claims]:
        count = part.stop - part.start
        weight = device.zeros(count, 2, span.stop - span.start)
        weight[device.arange(count), 0, columns[part]], weight[device.arange(count), 1, columns[part]] = 1, -1
        goal = Affine(span, weight.reshape(2 * count, -1), device.zeros(2 * count))
        neurons, never = network.empty(2 * count, first.shape[1]), device.full((2 * count,), np.inf)
        neurons[:] = first
        start = Parameters(neurons, device.zeros(2 * count, 0))
        best, _ = ascend(network, boxes, Objective(goal), start, steps, lambda _: never)
        found = evaluate(network, boxes, goal, best.neurons)
        slopes = network.variables[network.inputs + relus], host(found.slope)[:, relus]
        own = tangents(network, boxes, found, device.arange(2 * count))
        claims = Claims(span.start + host(columns[part]), np.ones((count, 2), bool), slopes, own)
        return with_room(found.value.reshape(-1, 2), span.start), claims

    size = max(8, CACHED_ENTRIES // (2 * network.size))
    ends, claims = zip(*workers.map(bound, slices(len(columns), size)), strict=True)
    return device.xp.concatenate(ends), list(claims)
