"""The network that the search works on: one vector of variables, and dense rows between spans of it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from checker.graph import Array
from checker.arrays import positive
from verifier.device import Device
from verifier.theory.floats import FloatGraph
from verifier.theory.tiles import Tiles, column_groups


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
    groups: list[np.ndarray] | None = None  # of inputs that the same neurons read, where most weights on them are 0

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
    def tiles(self) -> Tiles | None:
        """The weights on the inputs, if they are worth cutting up."""
        first, matrix = self.readers[0]
        if self.groups is None or (first, len(matrix)) != (self.inputs, self.size - self.inputs):
            return None
        return Tiles.of(self.device, matrix, self.groups)

    def tiled(self) -> "Network":
        return replace(self, groups=self.groups or column_groups(self.device.host(self.readers[0][1])))

    def sweep(self, x: Array, activate: Callable[[Layer, Array], Array]) -> tuple[Array, Array]:
        """Runs the layers with any activation. Returns the neurons' z and their activated values."""
        z, h = (self.device.empty(len(x), self.size - self.inputs) for _ in range(2))
        from_inputs = self.tiles and self.tiles.right(x)
        for layer in self.layers:
            span, (start, stop) = shifted(layer.span, self.inputs), (layer.rows.sources.start, layer.rows.sources.stop)
            here, split = layer.rows.bias, max(self.inputs - start, 0)
            if split:
                here = here + (x @ layer.rows.weight[:, :split].T if from_inputs is None else from_inputs[:, span])
            if stop > self.inputs:
                here = here + h[:, start + split - self.inputs : stop - self.inputs] @ layer.rows.weight[:, split:].T
            z[:, span], h[:, span] = here, activate(layer, here) if layer.relu else here
        return z, h

    def value(self, function: Affine, x: Array, h: Array) -> Array:
        """Of affine functions, given the inputs and the neurons' activated values."""
        start, stop = function.sources.start, function.sources.stop
        split = max(self.inputs - start, 0)
        value = h[:, start + split - self.inputs : stop - self.inputs] @ function.weight[:, split:].T + function.bias
        return value + x @ function.weight[:, :split].T if split else value

    def run(self, function: Affine, x: Array) -> Array:
        return self.value(function, x, self.sweep(x, lambda _, z: positive(z))[1])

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
