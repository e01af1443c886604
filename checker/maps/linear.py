"""The linear maps that operators are lowered to. Convolution has a file of its own.

Maps that move entries about work on [features, rows], where a feature is one run of memory, and return a
transposed view. A chain of them therefore converts its layout only once.
"""

from functools import cached_property

import numpy as np

from checker.arithmetic.arrays import zeros
from checker.records import record
from checker.statement.graph import Array, Linear

Fan = tuple[np.ndarray, np.ndarray, np.ndarray]  # n results, and the [n, k] operands and weights that each one sums


@record
class Dense:
    """A matrix of weights [outputs, inputs]."""

    inputs: int
    outputs: int

    def apply(self, weights: Array, x: Array) -> Array:
        return x @ weights.T

    def transpose(self, weights: Array, y: Array) -> Array:
        return y @ weights


@record
class AxisProduct:
    """A product along one axis, from [matrices, before, depth, after] to [matrices, before, width, after].

    The weights are [matrices, width, depth].
    """

    matrices: int
    before: int
    depth: int
    width: int
    after: int

    @property
    def inputs(self) -> int:
        return self.matrices * self.before * self.depth * self.after

    @property
    def outputs(self) -> int:
        return self.matrices * self.before * self.width * self.after

    def apply(self, weights: Array, x: Array) -> Array:
        stacked = x.T.reshape(self.matrices, self.before, self.depth, self.after * len(x))
        return (weights[:, None] @ stacked).reshape(self.outputs, len(x)).T

    def transpose(self, weights: Array, y: Array) -> Array:
        stacked = y.T.reshape(self.matrices, self.before, self.width, self.after * len(y))
        return (weights.swapaxes(1, 2)[:, None] @ stacked).reshape(self.inputs, len(y)).T


@record
class Scale:
    """One weight for each entry: the diagonal case of Sparse."""

    inputs: int

    @property
    def outputs(self) -> int:
        return self.inputs

    @property
    def sources(self) -> np.ndarray:
        return np.arange(self.inputs)

    @property
    def targets(self) -> np.ndarray:
        return np.arange(self.inputs)

    def apply(self, weights: Array, x: Array) -> Array:
        return x * weights

    def transpose(self, weights: Array, y: Array) -> Array:
        return y * weights


@record
class Sparse:
    """Weight k carries input sources[k] to output targets[k]. A pair may occur more than once."""

    inputs: int
    outputs: int
    sources: np.ndarray
    targets: np.ndarray

    @cached_property
    def _forward(self) -> list[Fan]:
        return _fans(self.targets, self.sources)

    @cached_property
    def _backward(self) -> list[Fan]:
        return _fans(self.sources, self.targets)

    def apply(self, weights: Array, x: Array) -> Array:
        return _gathered(self._forward, self.outputs, weights, x)

    def transpose(self, weights: Array, y: Array) -> Array:
        return _gathered(self._backward, self.inputs, weights, y)


def repeats(linear: Linear) -> int:
    """The most weights that carry one input to one output."""
    if not isinstance(linear, Sparse):
        return 1
    _, counts = np.unique(linear.targets * linear.inputs + linear.sources, return_counts=True)
    return int(counts.max(initial=1))


def _fans(results: np.ndarray, operands: np.ndarray) -> list[Fan]:
    """Groups results by their number of summands, so that each group is one rectangular gather."""
    order = np.argsort(results, kind="stable")
    summands = np.bincount(results)[results[order]]
    groups = [order[summands == count].reshape(-1, count) for count in np.flatnonzero(np.bincount(summands))]
    return [(results[entries[:, 0]], operands[entries], entries) for entries in groups]


def _gathered(fans: list[Fan], size: int, weights: Array, x: Array) -> Array:
    features = x.T
    if len(weights) > len(features):  # entries are read more than once, which repays a contiguous copy
        features = features.reshape(-1).reshape(features.shape)
    result = zeros((size, len(x)), weights, x)
    for results, operands, entries in fans:
        if entries.shape[1] == 1:
            result[results] = weights[entries] * features[operands[:, 0]]
        else:
            result[results] = (weights[entries][:, None] @ features[operands])[:, 0]
    return result.T


@record
class Transposed:
    """The transpose of another map, with that map's weights."""

    linear: Linear

    @property
    def inputs(self) -> int:
        return self.linear.outputs

    @property
    def outputs(self) -> int:
        return self.linear.inputs

    def apply(self, weights: Array, x: Array) -> Array:
        return self.linear.transpose(weights, x)

    def transpose(self, weights: Array, y: Array) -> Array:
        return self.linear.apply(weights, y)
