"""One block's shape over its boxes, and the gaps between that shape and lines."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from checker.arithmetic.tensors import Arithmetic, Interval, Rationals, Tensor
from checker.curves import algebraic, transcendental
from checker.curves.exact import Exact
from checker.curves.fast import Fast, head
from checker.curves.numbers import Numbers
from checker.curves.shape import Corners, Shape
from checker.statement.graph import Activation

CHUNK = 1 << 12  # neurons at a time, to stay in the cache
STEEPEST = 2.0**128  # of default slopes

SHAPES: dict[Activation, Shape] = {
    Activation.PRODUCT: algebraic.Product(),
    Activation.SIGN: algebraic.Sign(),
    Activation.FLOOR: algebraic.Floor(),
    Activation.SQUARE: algebraic.Square(),
    Activation.CUBE: algebraic.Cube(),
    Activation.RECIPROCAL: algebraic.Reciprocal(),
    Activation.SQRT: algebraic.Sqrt(),
    Activation.SIGMOID: transcendental.Sigmoid(),
    Activation.SOFTPLUS: transcendental.Softplus(),
    Activation.ERF: transcendental.Erf(),
    Activation.EXP: transcendental.Exp(),
    Activation.LOG: transcendental.Log(),
    Activation.SIN: transcendental.SIN,
    Activation.COS: transcendental.COS,
}


def numbers(arithmetic: Arithmetic) -> Numbers:
    return Exact() if isinstance(arithmetic, Rationals) else Fast()


def chunked(function: Callable[[slice], Any], length: int) -> list[np.ndarray]:
    """The function's arrays for all the neurons, which are their last axis."""
    parts = [function(slice(start, start + CHUNK)) for start in range(0, max(length, 1), CHUNK)]
    return [np.concatenate(arrays, -1) for arrays in zip(*parts, strict=True)]


class Patch:
    """A neuron is a curve or a product at one node. Neurons are numbered flat, node after node."""

    def __init__(self, arithmetic: Arithmetic, activation: Activation, box: Interval) -> None:
        self.n, self.shape = n, shape = numbers(arithmetic), SHAPES[activation]
        low, high = np.broadcast_arrays(*n.outward(box))
        self.nodes, self.width = len(low), low.shape[1] // shape.operands
        low, high = self.by_operand(low), self.by_operand(high)
        self.corners = Corners(*chunked(lambda s: shape.corners(n, low[:, s], high[:, s]), low.shape[1]))

    def by_operand(self, entries: np.ndarray) -> np.ndarray:
        """From [rows, variables] to [operands, neurons]."""
        return np.stack([part.ravel() for part in np.split(entries, self.shape.operands, 1)])

    def padded(self, values: np.ndarray) -> np.ndarray:
        """From [neurons] to [nodes, variables]. A product's second half is 0."""
        values = values.reshape(self.nodes, self.width)
        return values if self.shape.operands == 1 else np.concatenate([values, np.zeros_like(values)], 1)

    def range(self) -> Interval:
        low, high = chunked(lambda s: self.shape.range(self.n, self.corners.at(s)), self.nodes * self.width)
        return self.n.tensor(self.padded(low), np.floor), self.n.tensor(self.padded(high), np.ceil)

    @cached_property
    def slopes(self) -> np.ndarray:
        """The default ones, [nodes, variables]. Only the limbs have any."""
        slopes = head(self.n.chosen(self.shape.slopes(self.n, self.corners).clip(-STEEPEST, STEEPEST)))
        return np.concatenate(slopes.reshape(len(slopes), self.nodes, self.width), 1)

    def least(self, neurons: np.ndarray | None, slopes: np.ndarray, sign: int) -> np.ndarray:
        """Lower bounds on sign * (h - slopes * z), at these neurons or at all."""

        def part(s: slice) -> list[np.ndarray]:
            corners = self.corners.at(s if neurons is None else neurons[s])
            return [self.shape.least(self.n, corners, sign * slopes[:, s], sign)]

        return chunked(part, slopes.shape[1])[0]

    def shifted(self, least: np.ndarray, slopes: list[np.ndarray], origins: list[np.ndarray], image: Any) -> Any:
        """From a lower bound on h - slopes * z to one on dh - slopes * dz. Slopes and origins are short."""
        return self.n.down(least, -image, *(slope * origin for slope, origin in zip(slopes, origins, strict=True)))

    def gaps(self, origin: Tensor, image: Tensor) -> Interval:
        """Bounds on dh - slopes * dz at the default slopes, [nodes, variables]."""
        n, operands, flat = self.n, self.shape.operands, self.by_operand(self.slopes)
        origins, heights = np.split(n.of(origin), operands, 1), n.of(image)[:, : self.width]
        ends = []
        for sign in 1, -1:
            least = self.least(None, flat, sign).reshape(self.nodes, self.width)
            least = self.shifted(least, np.split(sign * self.slopes, operands, 1), origins, sign * heights)
            ends.append(sign * np.pad(least, ((0, 0), (0, (operands - 1) * self.width))))
        return n.tensor(ends[0], np.floor), n.tensor(ends[1], np.ceil)

    def own_gaps(
        self, origin: Tensor, image: Tensor, node: np.ndarray, columns: np.ndarray, signs: np.ndarray, slopes: Any
    ) -> Tensor:
        """Lower bounds on signs * (dh - slopes * dz), for sums with slopes of their own in these columns."""
        n, count = self.n, len(columns) // self.shape.operands
        origins, heights = n.of(origin), n.of(image)
        gaps = np.zeros(signs.shape, slopes.dtype)
        for sign in 1, -1:
            sums, places = (signs[:, :count] == sign).nonzero()
            row, column, operands = node[sums], columns[places], range(self.shape.operands)
            own = np.stack([slopes[sums, places + k * count] for k in operands])
            least = self.least(row % self.nodes * self.width + column, own, sign)
            at = [origins[row % len(origins), column + k * self.width] for k in operands]
            gaps[sums, places] = self.shifted(least, [*(sign * own)], at, sign * heights[row % len(heights), column])
        return n.tensor(gaps, np.floor)
