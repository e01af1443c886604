"""The network that the search works on: one vector of variables, and dense rows between spans of it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from checker.graph import Array
from verifier.device import Device, positive
from verifier.theory.floats import FloatGraph


@dataclass(frozen=True)
class Affine:
    """weight @ activated[sources] + bias"""

    sources: slice
    weight: Array
    bias: Array

    def at(self, activated: Array) -> Array:
        return activated[:, self.sources] @ self.weight.T + self.bias


@dataclass(frozen=True)
class Layer:
    span: slice
    rows: Affine
    relu: bool


@dataclass(frozen=True)
class Network:
    """The variables are the inputs that can vary, then the layers' neurons."""

    device: Device
    variables: np.ndarray  # their numbers in the graph
    inputs: int
    layers: tuple[Layer, ...] = ()
    outputs: Affine | None = None

    @property
    def size(self) -> int:
        return len(self.variables)

    @cached_property
    def spans(self) -> list[slice]:
        return [slice(0, self.inputs), *(layer.span for layer in self.layers)]

    @cached_property
    def readers(self) -> list[tuple[int, Array]]:
        """For each span, the first neuron that reads it, and the weights on it from there on, stacked."""
        found = []
        for span in self.spans:
            reading = [k for k, layer in enumerate(self.layers) if within(span, layer.rows.sources)]
            first, stop = (self.layers[reading[0]].span.start, self.layers[reading[-1]].span.stop) if reading else (0, 0)
            matrix = self.device.zeros(stop - first, span.stop - span.start)
            for layer in (self.layers[k] for k in reading):
                matrix[shifted(layer.span, first)] = layer.rows.weight[:, shifted(span, layer.rows.sources.start)]
            found.append((first, matrix))
        return found

    @cached_property
    def bias(self) -> Array:
        """Of all the neurons."""
        return self.device.xp.concatenate([self.device.zeros(0), *(layer.rows.bias for layer in self.layers)])

    @cached_property
    def relu(self) -> Array:
        """Which neurons are ReLUs."""
        widths = [layer.span.stop - layer.span.start for layer in self.layers]
        return self.device.array(np.repeat(np.array([layer.relu for layer in self.layers], bool), widths))

    def with_layer(self, variables: np.ndarray, rows: Affine, relu: bool) -> "Network":
        layer = Layer(slice(self.size, self.size + len(variables)), rows, relu)
        return replace(self, variables=np.concatenate([self.variables, variables]), layers=(*self.layers, layer))

    def activated(self, x: Array) -> Array:
        values = self.device.empty(len(x), self.size)
        values[:, : self.inputs] = x
        for layer in self.layers:
            z = layer.rows.at(values)
            values[:, layer.span] = positive(z) if layer.relu else z
        return values

    def to(self, device: Device) -> "Network":
        def moved(rows: Affine) -> Affine:
            return Affine(rows.sources, *(device.array(self.device.host(part)) for part in (rows.weight, rows.bias)))

        layers = tuple(replace(layer, rows=moved(layer.rows)) for layer in self.layers)
        return replace(self, device=device, layers=layers, outputs=self.outputs and moved(self.outputs))


def within(span: slice, outer: slice) -> bool:
    return outer.start <= span.start and span.stop <= outer.stop


def shifted(span: slice, start: int) -> slice:
    return slice(span.start - start, span.stop - start)


def unfolded(floats: FloatGraph) -> Network:
    """A layer for each hidden block of the graph."""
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
        if k == len(floats.blocks) - 1:
            return replace(network, outputs=rows)
        network = network.with_layer(np.arange(starts[k], starts[k + 1]), rows, block.relu)
    raise ValueError("the graph has no outputs")
