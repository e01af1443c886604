"""Bounds the hidden neurons at the root block by block, by back-substitution through the graph's own operators."""

from dataclasses import replace

import numpy as np

from checker.arithmetic.arrays import host
from checker.format.steps import Part
from checker.statement.graph import Activation, Array
from checker.workers import Workers, slices
from verifier.theory.ascent import Parameters, ascend
from verifier.theory.dual import Boxes, Objective, evaluate, tangents
from verifier.theory.floats import FloatGraph
from verifier.theory.linearised import Linearised, with_room
from verifier.theory.network import Affine, Network
from verifier.theory.root import Claims, Root
from verifier.theory.sketch import Sketch
from verifier.theory.unfolded import operators

CACHED_ENTRIES = 1 << 19  # of the coefficients of the bounds that a worker optimises at a time
MAX_ADVICE = 1 << 27  # variables that all the optimised sums pass, each of which may need a slope


def bounded(
    floats: FloatGraph, low: Array, high: Array, steps: int | None, workers: Workers, first: Root | None = None
) -> Root:
    """Intervals bound each block. Unless `steps` is None, sums then improve what the relaxations depend on.

    They take the default slopes, and then so many steps of Adam, for as long as their advice fits in memory. All of it
    builds on a `first` root, if one is given.
    """
    network, linear = operators(floats), Linearised(floats, low, high, workers)
    sketch, room = Sketch(linear), MAX_ADVICE
    claims: list[Claims | list[Part]] = [*first.claims] if first and first.claims else []
    for k, layer in enumerate(network.layers, 1):
        known = (first.low[0, layer.span], first.high[0, layer.span]) if first else None
        ends, columns = linear.by_intervals(k, known)
        plain, sloped = [] if steps is None else linear.tighten(k, ends, columns), list[Claims]()
        if layer.relu:
            columns = columns[(ends[columns] < 0).all(1)]
        advice = 2 * len(columns) * (layer.span.start - network.inputs)
        if steps and len(columns) and linear.bands and advice <= room:
            layers = (*network.layers[: k - 1], replace(layer, activation=Activation.IDENTITY, bent=False))
            head = replace(network, variables=network.variables[: layer.span.stop], layers=layers)
            sloped, room = substituted(head, *linear.boxes(ends), ends, columns, steps, workers), room - advice
        elif steps == 0 and layer.relu and linear.curved:
            sloped = sketch.tighten(k, ends)
        claims += [*(without(part, sloped, len(ends), layer.span.start) for part in plain), *sloped]
        linear.add(k, ends)
    return Root(operators(floats, split_operands=True), *linear.boxes(), claims)


def without(plain: Claims, sloped: list[Claims], width: int, start: int) -> Claims:
    """Less the ends that other sums bound better."""
    left = np.ones((width, 2), bool)
    for part in sloped:
        left[part.variables - start] &= ~part.sides
    return replace(plain, sides=left[plain.variables - start])


def substituted(
    network: Network, low: Array, high: Array, ends: Array, columns: Array, steps: int, workers: Workers
) -> list[Claims]:
    """Narrows the ends of some neurons of the last layer in place, and returns the sums that do so."""
    device, span, boxes = network.device, network.layers[-1].span, Boxes.of(network, low, high)
    first = device.array(network.first_parameters(host(low), host(high)))
    network.prepare()

    def bound(part: slice) -> Claims:
        count = part.stop - part.start
        weight = device.zeros(count, 2, span.stop - span.start)
        weight[device.arange(count), 0, columns[part]], weight[device.arange(count), 1, columns[part]] = 1, -1
        goal = Affine(span, weight.reshape(2 * count, -1), device.zeros(2 * count))
        neurons, never = network.empty(2 * count, first.shape[1]), device.full((2 * count,), np.inf)
        neurons[:] = first
        start = Parameters(neurons, device.zeros(2 * count, 0))
        best, _ = ascend(network, boxes, Objective(goal), start, steps, lambda _: never)
        found = evaluate(network, boxes, goal, best.neurons)
        values, own = with_room(found.value.reshape(-1, 2), span.start), columns[part]
        better, ends[own] = values > ends[own], device.xp.maximum(values, ends[own])
        (sums,) = device.xp.where(better.reshape(-1))
        relus = np.flatnonzero(host((found.met * boxes.unstable != 0).any(0)))
        slopes = network.variables[network.inputs + relus], host(found.slope[sums])[:, relus]
        return Claims(span.start + host(own), host(better), slopes, tangents(network, boxes, found, sums))

    size = max(8, CACHED_ENTRIES // (2 * network.size))
    return [part for part in workers.map(bound, slices(len(columns), size)) if part.sides.any()]
