"""Networks with a layer for each block of the graph."""

from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np

from checker.arrays import host, positive
from checker.certificate import Part
from checker.graph import Array
from checker.workers import Workers, slices
from verifier.device import Device
from verifier.theory.dual import Boxes, evaluate
from verifier.theory.floats import FloatGraph, places
from verifier.theory.network import Affine, Layer, Network, shifted
from verifier.theory.root import ROUGHNESS, Claims, Root
from verifier.theory.zonotope import Zonotope, image

CHUNK_ENTRIES = 1 << 23  # of the coefficients of the bounds that a worker finds at a time


def dense(floats: FloatGraph, low: Array, high: Array) -> Root:
    """With no bounds on the hidden neurons yet."""
    device, starts = floats.device, floats.graph.starts.tolist()
    network = Network(device, np.arange(starts[1]), starts[1])
    for k, block in enumerate(floats.blocks[1:], 1):
        read = [source for source, _, _ in block.terms] or [0]
        sources = slice(starts[min(read)], starts[max(read) + 1])
        weight = device.zeros(starts[k + 1] - starts[k], sources.stop - sources.start)
        for source, linear, weights in block.terms:
            columns = shifted(slice(starts[source], starts[source + 1]), sources.start)
            weight[:, columns] += linear.apply(weights, device.array(np.eye(linear.inputs, dtype=np.float32))).T
        rows = Affine(sources, weight, block.bias)
        if k < len(floats.blocks) - 1:
            network = network.with_layer(np.arange(starts[k], starts[k + 1]), rows, block.relu)
    far = device.full((1, network.size - network.inputs), np.inf)
    low, high = device.xp.concatenate([low, -far], 1), device.xp.concatenate([high, far], 1)
    return Root(replace(network, outputs=rows), low, high, None)


@dataclass(frozen=True)
class OperatorNetwork(Network):
    """Applies the graph's own operators, so it takes no memory for matrices. Its rows have no weights."""

    floats: FloatGraph = field(kw_only=True)

    def passed_to(self, k: int, multipliers: Array) -> Array | None:
        parts = [
            linear.transpose(weights, multipliers[:, shifted(layer.span, self.inputs)])
            for layer, block in zip(self.layers, self.floats.blocks[1:], strict=False)
            for source, linear, weights in block.terms
            if source == k
        ]
        return sum(parts[1:], parts[0]) if parts else None

    def layer_value(self, k: int, x: Array, h: Array, from_inputs: Array | None) -> Array:
        block = self.floats.blocks[k + 1]
        return block.linear([x, *(h[:, shifted(layer.span, self.inputs)] for layer in self.layers)]) + block.bias

    def prepare(self) -> None:
        _ = self.bias

    def weight_count(self) -> int:
        return self.floats.cost()

    def tiled(self) -> Network:
        return self

    def to(self, device: Device) -> Network:
        return operators(FloatGraph(self.floats.graph, device))


def operators(floats: FloatGraph) -> OperatorNetwork:
    device, starts = floats.device, floats.graph.starts.tolist()
    spans = [slice(*ends) for ends in pairwise(starts[1:])]
    layers = tuple(
        Layer(span, Affine(slice(0, 0), None, block.bias), block.relu)
        for span, block in zip(spans, floats.blocks[1:], strict=True)
    )
    count = floats.graph.outputs
    outputs = Affine(spans[-1], device.array(np.eye(count, dtype=np.float32)), device.zeros(count))
    return OperatorNetwork(
        device, np.arange(starts[-1]), starts[1], layers, outputs, ROUGHNESS / 2 * starts[-1], floats=floats
    )


def bounded(floats: FloatGraph, low: Array, high: Array, backward: bool, workers: Workers) -> Root:
    """Intervals bound the hidden neurons. With `backward`, back-substitution then bounds the ReLUs left in doubt."""
    network, xp, order = operators(floats), floats.device.xp, places(floats.graph)
    boxes, lows, highs = {0: Zonotope(low, {}, low, high)}, [low], [high]
    claims: list[Claims | list[Part]] = []
    for k, (block, layer) in enumerate(zip(floats.blocks[1:], network.layers, strict=True), 1):
        z = image(block, boxes, workers)
        ends = xp.stack([z.low[0], -z.high[0]], 1)
        (doubtful,) = xp.where((ends < 0).all(1))
        if backward and layer.relu and k > 1 and len(doubtful):
            doubtful = doubtful[floats.device.array(np.argsort(order[layer.span][host(doubtful)], kind="stable"))]
            layers = (*network.layers[: k - 1], replace(layer, relu=False))
            head = replace(network, variables=network.variables[: layer.span.stop], layers=layers)
            so_far = Boxes.of(head, xp.concatenate([*lows, z.low], 1), xp.concatenate([*highs, z.high], 1))
            ends[doubtful] = xp.maximum(ends[doubtful], substituted(head, so_far, doubtful, workers))
            claims.append(Claims(layer.span.start + host(doubtful), np.ones((len(doubtful), 2), bool)))
        lows.append(ends[None, :, 0])
        highs.append(-ends[None, :, 1])
        boxes[k] = Zonotope(z.centre, {}, *(positive(end) if layer.relu else end for end in (lows[-1], highs[-1])))
    return Root(network, xp.concatenate(lows, 1), xp.concatenate(highs, 1), claims)


def substituted(network: Network, boxes: Boxes, columns: Array, workers: Workers) -> Array:
    """Lower and negated upper bounds on neurons of the last layer, at the chords' slopes."""
    device, span = network.device, network.layers[-1].span

    def bound(part: slice) -> Array:
        count = part.stop - part.start
        weight = device.zeros(count, 2, span.stop - span.start)
        weight[device.arange(count), 0, columns[part]], weight[device.arange(count), 1, columns[part]] = 1, -1
        goal = Affine(span, weight.reshape(2 * count, -1), device.zeros(2 * count))
        ends = evaluate(network, boxes, goal, boxes.chord * boxes.unstable).value.reshape(-1, 2)
        return ends + ROUGHNESS * span.start * ends.sum(1, keepdims=True)

    return device.xp.concatenate(workers.map(bound, slices(len(columns), max(1, CHUNK_ENTRIES // (2 * network.size)))))
