"""The problem's graph and atoms with float32 weights."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from checker.arithmetic.arrays import positive
from checker.arithmetic.rational import approximate
from checker.maps.convolution import Convolution
from checker.records import record
from checker.statement.formula import Formula
from checker.statement.graph import Activation, Array, Block, Graph, Linear, Rounding
from verifier.device import Device
from verifier.theory.curves import LINEAR, activate, pulled_back

SPARE = 1.004  # times a slack: the checker rounds sizes up


@record
class FloatBlock:
    terms: list[tuple[int, Linear, Array]]  # source, map and weights
    bias: Array
    activation: Activation
    rounding: Rounding | None
    sums: dict[int, "FloatBlock"]  # the rounding's

    @staticmethod
    def of(block: Block, device: Device) -> "FloatBlock":
        return FloatBlock(
            [(t.source, t.linear, device.array(without_subnormals(approximate(t.weights)))) for t in block.terms],
            device.array(without_subnormals(approximate(block.bias))),
            block.activation,
            block.rounding,
            {key: FloatBlock.of(part, device) for key, part in block.rounding.sums.items()} if block.rounding else {},
        )

    def slack(self, sizes: Mapping[int, Array]) -> Array:
        """How far float32 execution may move z, where the blocks that it reads have |h| at most this."""
        if self.rounding is None:
            return self.bias[None] * 0
        sizes = dict(sizes)
        for key, part in self.sums.items():
            sizes[key] = part.linear(sizes) + part.bias if part.terms else part.bias[None]
        return SPARE * (self.rounding.relative * sizes[key] + self.rounding.absolute)

    @property
    def relu(self) -> bool:
        return self.activation is Activation.RELU

    def linear(self, sources: Sequence[Array] | dict[int, Array], absolute: bool = False) -> Array:
        parts = [linear.apply(abs(w) if absolute else w, sources[source]) for source, linear, w in self.terms]
        return sum(parts[1:], parts[0]) if parts else (sources[0][:, :1] * self.bias) * 0


def without_subnormals(values: np.ndarray) -> np.ndarray:
    """Products with such small weights are slow, and no search needs them."""
    return np.where(abs(values) < 1e-25, 0, values).astype(np.float32)


class FloatGraph:
    def __init__(self, graph: Graph, device: Device) -> None:
        self.graph, self.device = graph, device
        self.blocks = [FloatBlock.of(block, device) for block in graph.blocks]
        self.last_reader = {source: k for k, block in enumerate(graph.blocks) for source in block.reads}

    def slack(self, block: int, low: Array, high: Array) -> Array:
        """Of one block's rows at some nodes, from the boxes of the graph's variables."""
        sizes, xp, starts = {}, self.device.xp, self.graph.starts.tolist()
        for k in self.graph.blocks[block].reads if self.blocks[block].rounding else ():
            lo, hi = (end[:, starts[k] : starts[k + 1]] for end in (low, high))
            if self.blocks[k].activation not in (*LINEAR, Activation.RELU):
                from verifier.theory.envelope import band  # only curved networks need it

                values = band(xp, self.blocks[k].activation, lo, hi)
                lo, hi = values.low, values.high
            sizes[k] = positive(hi) if self.blocks[k].relu else xp.maximum(-lo, hi)
        return self.blocks[block].slack(sizes) + self.device.zeros(len(low), 1)

    def forward(self, x: Array) -> list[Array]:
        """Each block's z."""
        values, activated = [x], [x]
        for block in self.blocks[1:]:
            values.append(block.linear(activated) + block.bias)
            activated.append(activate(block.activation, values[-1], self.device.xp))
        return values

    def gradient(self, values: list[Array], outputs: Array) -> Array:
        """Of outputs * Y in X, at the points where `forward` gave these values."""
        return self.multipliers(values, outputs)[0]

    def multipliers(self, values: list[Array], outputs: Array) -> dict[int, Array]:
        """That gradient in each block's z."""
        pending = {0: values[0] * 0, len(values) - 1: outputs}
        for k in reversed(range(1, len(values))):
            c = pending[k] if k in pending else values[k] * 0  # a partial function is kept even if nothing reads it
            y = pending[k] = pulled_back(self.blocks[k].activation, values[k], c, self.device.xp)
            for source, linear, weights in self.blocks[k].terms:
                part = linear.transpose(weights, y)
                pending[source] = pending[source] + part if source in pending else part
        return pending

    def cost(self) -> int:
        """A rough count of the multiplications in one forward pass."""
        return sum(
            int(np.prod(w.shape)) * max(1, linear.outputs // max(1, w.shape[0] if w.ndim else 1))
            for block in self.blocks
            for _, linear, w in block.terms
        ) + 30 * int(self.graph.starts[-1])


def places(graph: Graph) -> np.ndarray:
    """For each variable, its place in the image if a convolution makes it. Near places have like receptive fields."""
    parts = []
    for block in graph.blocks:
        sizes = [math.prod(t.linear.output_shape[2:]) for t in block.terms if isinstance(t.linear, Convolution)]
        parts.append(np.arange(block.size) % sizes[0] if sizes else np.zeros(block.size, int))
    return np.concatenate(parts)


def atom_matrices(formula: Formula, atoms: Sequence[int]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The atoms' coefficients on X and on Y, and their constants."""
    on_x, on_y = np.zeros((len(atoms), formula.inputs), np.float32), np.zeros((len(atoms), formula.outputs), np.float32)
    for row, atom in enumerate(formula.atoms[number] for number in atoms):
        for matrix, side in (on_x, atom.inputs), (on_y, atom.outputs):
            matrix[row, list(side)] = [float(value) for value in side.values()]
    return on_x, on_y, np.array([float(formula.atoms[number].constant) for number in atoms], np.float32)
