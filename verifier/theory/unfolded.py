"""Networks with a layer for each block of the graph."""

from collections import defaultdict
from dataclasses import field, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from checker.maps.linear import Sparse
from checker.records import record
from checker.statement.graph import Activation, Array, Block, Linear
from verifier.device import Device
from verifier.theory.floats import FloatGraph
from verifier.theory.network import Affine, Layer, Network, shifted
from verifier.theory.root import ROUGHNESS, Root


def dense(floats: FloatGraph, low: Array, high: Array) -> Root:
    """With no bounds on the hidden neurons yet."""
    device, starts = floats.device, floats.graph.starts.tolist()
    network = Network(device, np.arange(starts[1]), starts[1], rounded=floats if floats.graph.rounded else None)
    for k, block in enumerate(floats.blocks[1:], 1):
        read = [source for source, _, _ in block.terms] or [0]
        sources = slice(starts[min(read)], starts[max(read) + 1])
        weight = device.zeros(starts[k + 1] - starts[k], sources.stop - sources.start)
        for source, linear, weights in block.terms:
            columns = shifted(slice(starts[source], starts[source + 1]), sources.start)
            weight[:, columns] += linear.apply(weights, device.array(np.eye(linear.inputs, dtype=np.float32))).T
        rows = Affine(sources, weight, block.bias)
        if k < len(floats.blocks) - 1 or network.rounded:  # only a layer has a slack at each node
            network = network.with_layer(np.arange(starts[k], starts[k + 1]), rows, block.activation)
    far = device.full((1, network.size - network.inputs), np.inf)
    low, high = device.xp.concatenate([low, -far], 1), device.xp.concatenate([high, far], 1)
    return Root(replace(network, outputs=last_block(floats) if network.rounded else rows), low, high, None)


def last_block(floats: FloatGraph) -> Affine:
    count, span = floats.graph.outputs, slice(*floats.graph.starts[-2:].tolist())
    return Affine(span, floats.device.array(np.eye(count, dtype=np.float32)), floats.device.zeros(count))


@record
class OperatorNetwork(Network):
    """Applies the graph's own operators, so it takes no memory for matrices. Its rows have no weights."""

    floats: FloatGraph = field(kw_only=True)

    @cached_property
    def terms_on(self) -> dict[int, list[tuple[slice, Linear, Array]]]:
        """For each span, the neurons that read it, and how."""
        found = defaultdict(list)
        for layer, block in zip(self.layers, self.floats.blocks[1:], strict=False):
            for source, linear, weights in block.terms:
                found[source].append((shifted(layer.span, self.inputs), linear, weights))
        return found

    @cached_property
    def fan_sources(self) -> list[int]:
        """The linear layers that fans of ReLUs read, if they can be split."""
        read = {block.terms[0].source - 1 for block in self.floats.graph.blocks if fanned(block)}
        return [k for k in self.bent if k in read and self.layers[k].activation is Activation.IDENTITY]

    def empty(self, count: int, width: int) -> Array:
        return self.device.empty(width, count).T  # each block is then one run of memory

    def passed_to(self, k: int, multipliers: Array) -> Array | None:
        parts = [linear.transpose(weights, multipliers[:, span]) for span, linear, weights in self.terms_on.get(k, ())]
        return sum(parts[1:], parts[0]) if parts else None

    def layer_value(self, k: int, x: Array, h: Array, from_inputs: Array | None) -> Array:
        block = self.floats.blocks[k + 1]
        read = {source: h[:, shifted(self.spans[source], self.inputs)] for source, _, _ in block.terms if source}
        return block.linear(read | {0: x}) + block.bias

    def prepare(self) -> None:
        _ = self.bias, self.terms_on

    def weight_count(self) -> int:
        return self.floats.cost()

    def tiled(self) -> Network:
        return self

    def to(self, device: Device) -> Network:
        moved = operators(FloatGraph(self.floats.graph, device))
        return replace(
            moved, layers=tuple(replace(a, bent=b.bent) for a, b in zip(moved.layers, self.layers, strict=True))
        )


def fanned(block: Block) -> bool:
    """Whether it is a piecewise linear function's ReLUs: several of them read each variable, and nothing else."""
    if block.activation is not Activation.RELU or len(block.terms) != 1:
        return False
    if not isinstance(linear := block.terms[0].linear, Sparse):
        return False
    return len(linear.targets) <= linear.outputs >= 2 * len(np.unique(linear.sources))


def operands(floats: FloatGraph) -> set[int]:
    """The blocks that products or fans of ReLUs read."""
    readers = (block for block in floats.graph.blocks if block.activation is Activation.PRODUCT or fanned(block))
    return {term.source for block in readers for term in block.terms}


def operators(floats: FloatGraph, split_operands: bool = False) -> OperatorNetwork:
    device, starts = floats.device, floats.graph.starts.tolist()
    spans = [slice(*ends) for ends in pairwise(starts[1:])]
    splittable = operands(floats) if split_operands else set()

    def bent(block: int, activation: Activation) -> bool:
        return block in splittable if activation is Activation.IDENTITY else activation is not Activation.RELU

    layers = tuple(
        Layer(span, Affine(slice(0, 0), None, block.bias), block.activation, bent(k, block.activation))
        for k, (span, block) in enumerate(zip(spans, floats.blocks[1:], strict=True), 1)
    )
    outputs, roughness, rounded = (
        last_block(floats),
        ROUGHNESS / 2 * starts[-1],
        floats if floats.graph.rounded else None,
    )
    return OperatorNetwork(
        device, np.arange(starts[-1]), starts[1], layers, outputs, roughness, rounded=rounded, floats=floats
    )
