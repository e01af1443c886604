"""The linear maps that operators are lowered to."""

from dataclasses import dataclass

from checker.graph import Array


@dataclass(frozen=True)
class Dense:
    """A matrix of weights [outputs, inputs]."""

    inputs: int
    outputs: int

    def apply(self, weights: Array, x: Array) -> Array:
        return x @ weights.T

    def transpose(self, weights: Array, y: Array) -> Array:
        return y @ weights
