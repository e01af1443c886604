"""The network that the search works on: one vector of variables, and dense rows between spans of it."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np

from checker.arithmetic.arrays import host
from checker.maps.tiled import Tiled
from checker.records import record
from checker.statement.graph import Activation, Array
from verifier.device import Device
from verifier.theory.curves import activate
from verifier.theory.facets import Family
from verifier.theory.floats import FloatGraph
from verifier.theory.tiles import column_groups


@record
class Affine:
    """weight @ activated[sources] + bias"""

    sources: slice
    weight: Array
    bias: Array
    slack: Array | None = None  # of a folded row in float32: how far its variable may be from that

    def select(self, index: Array) -> "Affine":
        slack = None if self.slack is None else self.slack[index]
        return Affine(self.sources, self.weight[index], self.bias[index], slack)


NO_ROWS = Affine(slice(0, 0), None, None)


@record
class Layer:
    span: slice
    rows: Affine
    activation: Activation
    bent: bool = False  # whether it has an envelope: it holds curves or products, or plain variables to split

    @property
    def relu(self) -> bool:
        return self.activation is Activation.RELU


@record
class Network:
    """The variables are the inputs that can vary, then the layers' neurons."""

    device: Device
    variables: np.ndarray  # their numbers in the graph
    inputs: int
    layers: tuple[Layer, ...] = ()
    outputs: Affine = NO_ROWS  # until the last layer has been added
    roughness: float = 0.0  # of the checker's copy of the rows, relative to the neurons' widths
    groups: list[np.ndarray] | None = None  # of inputs that the same neurons read, where most weights on them are 0
    rounded: FloatGraph | None = None  # in float32, if the layers are its blocks: each node then has its own slack
    facets: tuple[Family, ...] = ()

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
            first, stop = (
                (self.layers[reading[0]].span.start, self.layers[reading[-1]].span.stop) if reading else (0, 0)
            )
            matrix = self.device.zeros(stop - first, span.stop - span.start)
            for layer in (self.layers[k] for k in reading):
                matrix[shifted(layer.span, first)] = layer.rows.weight[:, shifted(span, layer.rows.sources.start)]
            found.append((first, matrix))
        return found

    @cached_property
    def tiles(self) -> tuple[Tiled, Array] | None:
        """The weights on the inputs, if they are worth cutting up."""
        if self.groups is None or len(self.readers[0][1]) != self.size - self.inputs:
            return None
        tiled, weights = Tiled.of(host(self.readers[0][1]), self.groups)
        return tiled, self.device.array(weights)

    def prepare(self) -> None:
        """Builds the cached matrices once, before several threads need them."""
        _ = self.readers, self.tiles, self.bias
        for family in self.facets:
            family.prepare()

    def family(self, atoms: tuple[int, ...]) -> Family | None:
        """The facets for a goal."""
        return next((family for family in self.facets if family.aim.issubset(atoms)), None)

    @property
    def most_facets(self) -> int:
        return max((len(family.bias) for family in self.facets), default=0)

    def weight_count(self) -> int:
        return sum(math.prod(layer.rows.weight.shape) for layer in self.layers)

    def tiled(self) -> "Network":
        return replace(self, groups=self.groups or column_groups(host(self.readers[0][1])))

    def empty(self, count: int, width: int) -> Array:
        """Laid out as suits the layers."""
        return self.device.empty(count, width)

    def copy(self, array: Array) -> Array:
        copied = self.empty(*array.shape)
        copied[...] = array
        return copied

    def sweep(self, x: Array, activate: Callable[[int, Array], Array]) -> tuple[Array, Array]:
        """Runs the layers with any activation of a layer's number and z. Returns z and the activated values."""
        z, h = (self.empty(len(x), self.size - self.inputs) for _ in range(2))
        from_inputs = self.tiles and self.device.contiguous(self.tiles[0].apply(self.tiles[1], x))
        for k, layer in enumerate(self.layers):
            span = shifted(layer.span, self.inputs)
            here = self.layer_value(k, x, h, None if from_inputs is None else from_inputs[:, span])
            z[:, span], h[:, span] = here, activate(k, here) if layer.relu or layer.bent else here
        return z, h

    def layer_value(self, k: int, x: Array, h: Array, from_inputs: Array | None) -> Array:
        return self.value(self.layers[k].rows, x, h, from_inputs)

    def passed_to(self, k: int, multipliers: Array) -> Array | None:
        """The coefficients that multipliers on the first neurons' rows leave on span k; None if none reads it."""
        first, weights = self.readers[k]
        y = multipliers[:, max(first - self.inputs, 0) :][:, : len(weights)]
        if k == 0 and self.tiles is not None and y.shape[1] == len(weights):
            return self.tiles[0].transpose(self.tiles[1], y)
        return y @ weights[: y.shape[1]] if y.shape[1] else None

    def value(self, function: Affine, x: Array, h: Array, from_inputs: Array | None = None) -> Array:
        """Of affine functions, given the inputs and the neurons' activated values."""
        value, start, stop = function.bias, function.sources.start - self.inputs, function.sources.stop - self.inputs
        if start < 0:
            value = value + (x @ function.weight[:, : self.inputs].T if from_inputs is None else from_inputs)
        if stop > 0:
            value = value + h[:, max(start, 0) : stop] @ function.weight[:, max(-start, 0) :].T
        return value

    def run(self, function: Affine, x: Array) -> Array:
        return self.value(
            function, x, self.sweep(x, lambda k, z: activate(self.layers[k].activation, z, self.device.xp))[1]
        )

    @cached_property
    def bias(self) -> Array:
        """Of all the neurons."""
        return self.device.xp.concatenate([self.device.zeros(0), *(layer.rows.bias for layer in self.layers)])

    def layer_slack(self, k: int, low: Array, high: Array) -> Array | None:
        """Of a layer's rows at some nodes, or at all of them. None over the reals."""
        if self.rounded is not None:
            return self.rounded.slack(k + 1, low, high)
        return None if (slack := self.layers[k].rows.slack) is None else slack[None]

    def slack(self, low: Array, high: Array) -> Array | None:
        parts = [self.layer_slack(k, low, high) for k in range(len(self.layers))]
        return self.device.xp.concatenate(parts, 1) if parts and parts[0] is not None else None

    @cached_property
    def relu(self) -> Array:
        """Which neurons are ReLUs."""
        return self.device.array(self.among(lambda layer: layer.relu))

    @cached_property
    def bent(self) -> dict[int, slice]:
        """The layers that have envelopes, and their places among the neurons."""
        return {k: shifted(layer.span, self.inputs) for k, layer in enumerate(self.layers) if layer.bent}

    def among(self, wanted: Callable[[Layer], bool]) -> np.ndarray:
        """For each neuron, whether its layer is wanted."""
        widths = [layer.span.stop - layer.span.start for layer in self.layers]
        return np.repeat(np.array([wanted(layer) for layer in self.layers], bool), widths)

    def first_parameters(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        """For boxes with no parent: each ReLU's slope of least area, and the middle of each envelope."""
        slopes = ((low < 0) & (high > -low))[:, self.inputs :] * np.float32(1)
        return np.where(self.among(lambda layer: layer.bent), np.float32(0.5), slopes) if self.bent else slopes

    def with_layer(self, variables: np.ndarray, rows: Affine, activation: Activation) -> "Network":
        layer = Layer(slice(self.size, self.size + len(variables)), rows, activation)
        return replace(self, variables=np.concatenate([self.variables, variables]), layers=(*self.layers, layer))

    def to(self, device: Device) -> "Network":
        def moved(rows: Affine) -> Affine:
            parts = (part for part in (rows.weight, rows.bias, rows.slack) if part is not None)
            return Affine(rows.sources, *(device.array(host(part)) for part in parts))

        layers = tuple(replace(layer, rows=moved(layer.rows)) for layer in self.layers)
        rounded = self.rounded and FloatGraph(self.rounded.graph, device)
        facets = tuple(family.to(device) for family in self.facets)
        return replace(self, device=device, layers=layers, outputs=moved(self.outputs), rounded=rounded, facets=facets)


def two_sided(device: Device, rows: Affine) -> Affine:
    """Each row, then its negative, at the lower end of any slack."""
    weight, bias = (device.xp.stack([a, -a], 1).reshape(-1, *a.shape[1:]) for a in (rows.weight, rows.bias))
    if rows.slack is not None:
        bias -= device.xp.stack([rows.slack] * 2, 1).reshape(-1)
    return Affine(rows.sources, weight, bias)


def within(span: slice, outer: slice) -> bool:
    return outer.start <= span.start and span.stop <= outer.stop


def shifted(span: slice, start: int) -> slice:
    return slice(span.start - start, span.stop - start)
