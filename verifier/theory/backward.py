"""Bounds the hidden neurons at the root block by block, by back-substitution through the graph's own operators."""

from dataclasses import replace

import numpy as np

from checker.arithmetic.arrays import host
from checker.format.steps import Part
from checker.maps.linear import Scale, Sparse
from checker.statement.graph import Activation, Array
from checker.workers import Workers, slices
from verifier.clock import GiveUp
from verifier.theory.ascent import Parameters, ascend
from verifier.theory.curves import LINEAR
from verifier.theory.dual import Boxes, Objective, evaluate, tangents
from verifier.theory.envelope import band
from verifier.theory.floats import FloatBlock, FloatGraph, places
from verifier.theory.network import Affine, Network
from verifier.theory.root import ROUGHNESS, Claims, Root
from verifier.theory.unfolded import operators
from verifier.theory.zonotope import Zonotope, image

CHUNK_ENTRIES = 1 << 23  # of the coefficients of the bounds that a worker finds at a time
CACHED_ENTRIES = 1 << 19  # likewise, where they are gone over many times
MAX_ADVICE = 1 << 29  # tangents in all the sums
TOO_LARGE = "the sums that bound the hidden neurons would take too much memory"
UNDEFINED = "the bounds at the root do not show that the model is defined all over the region"


def bounded(floats: FloatGraph, low: Array, high: Array, steps: int | None, workers: Workers) -> Root:
    """Intervals bound each block. Unless `steps` is None, so many of Adam then improve what relaxations depend on."""
    network, device, xp, order = operators(floats), floats.device, floats.device.xp, places(floats.graph)
    boxes, lows, highs = {0: Zonotope(low, {}, low, high)}, [low], [high]
    claims: list[Claims | list[Part]] = []
    advice = 0
    copied = {k for block in floats.blocks if network.bent and copies(block) for k, _, _ in block.terms}
    for k, (block, layer) in enumerate(zip(floats.blocks[1:], network.layers, strict=True), 1):
        z = image(block, boxes, workers)
        ends = xp.stack([z.low[0], -z.high[0]], 1)
        (doubtful,) = xp.where((ends < 0).all(1) if layer.relu else ends.sum(1) < 0)
        matters = k in copied if block.activation in LINEAR else not (network.bent and copies(block))
        if steps is not None and matters and any(source for source, _, _ in block.terms) and len(doubtful):
            doubtful = doubtful[device.array(np.argsort(order[layer.span][host(doubtful)], kind="stable"))]
            advice += 2 * len(doubtful) * sum(part.stop - part.start for j, part in network.bent.items() if j < k - 1)
            if advice > MAX_ADVICE:
                raise GiveUp(TOO_LARGE)
            layers = (*network.layers[: k - 1], replace(layer, activation=Activation.IDENTITY, bent=False))
            head = replace(network, variables=network.variables[: layer.span.stop], layers=layers)
            so_far = xp.concatenate([*lows, z.low], 1), xp.concatenate([*highs, z.high], 1)
            found, more = substituted(head, *so_far, doubtful, steps, workers)
            ends[doubtful] = xp.maximum(ends[doubtful], found)
            claims += more
        lows.append(ends[None, :, 0])
        highs.append(-ends[None, :, 1])
        values = None if block.activation in LINEAR else band(xp, block.activation, lows[-1], highs[-1])
        boxes[k] = Zonotope(z.centre, {}, *((values.low, values.high) if values else (lows[-1], highs[-1])))
        if not xp.isfinite(boxes[k].high - boxes[k].low).all():
            raise GiveUp(UNDEFINED)
    return Root(operators(floats, split_operands=True), xp.concatenate(lows, 1), xp.concatenate(highs, 1), claims)


def copies(block: FloatBlock) -> bool:
    """Whether it is nonlinear, and each of its variables reads just one other, so that intervals lose nothing."""
    maps = [linear for _, linear, _ in block.terms]
    targets = [linear.targets for linear in maps if isinstance(linear, Scale | Sparse)]
    gathers = len(targets) == len(maps) > 0 and np.bincount(np.concatenate(targets)).max() <= 1
    return bool(gathers) and block.activation not in LINEAR


def substituted(
    network: Network, low: Array, high: Array, columns: Array, steps: int, workers: Workers
) -> tuple[Array, list[Claims]]:
    """Lower and negated upper bounds on neurons of the last layer, and the sums that prove them."""
    device, span, boxes = network.device, network.layers[-1].span, Boxes.of(network, low, high)
    advised, relus = bool(steps or network.bent), np.flatnonzero(host(boxes.unstable[0]))
    first = device.array(network.first_parameters(host(low), host(high))) if advised else boxes.chord * boxes.unstable
    network.prepare()

    def bound(part: slice) -> tuple[Array, Claims]:
        count = part.stop - part.start
        weight = device.zeros(count, 2, span.stop - span.start)
        weight[device.arange(count), 0, columns[part]], weight[device.arange(count), 1, columns[part]] = 1, -1
        goal, neurons = Affine(span, weight.reshape(2 * count, -1), device.zeros(2 * count)), first
        claims = Claims(span.start + host(columns[part]), np.ones((count, 2), bool))
        if advised:
            neurons = network.empty(2 * count, first.shape[1])
            neurons[:] = first
            start, never = Parameters(neurons, device.zeros(2 * count, 0)), device.full((2 * count,), np.inf)
            neurons = ascend(network, boxes, Objective(goal), start, steps, lambda _: never)[0].neurons
        found = evaluate(network, boxes, goal, neurons)
        if advised:
            slopes = network.variables[network.inputs + relus], host(found.slope)[:, relus]
            claims = replace(claims, slopes=slopes, tangents=tangents(network, found, device.arange(2 * count)))
        ends = found.value.reshape(-1, 2)
        return ends + ROUGHNESS * span.start * ends.sum(1, keepdims=True), claims

    size = max(8, CACHED_ENTRIES // (2 * network.size)) if advised else max(1, CHUNK_ENTRIES // (2 * network.size))
    ends, claims = zip(*workers.map(bound, slices(len(columns), size)), strict=True)
    whole = [Claims(span.start + host(columns), np.ones((len(columns), 2), bool))]
    return device.xp.concatenate(ends), list(claims) if advised else whole
