"""ReLUs over a box, as an LP or a MILP that minimises the largest of some affine functions.

A neuron on [l, u] has two columns in [0, 1], p and q, with h = u p and z = u p + l q. The triangle is p + q <= 1. A
phase sets one of them to 0, so a split changes only the box, and the simplex method goes on from its last basis.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from checker.arithmetic.arrays import host
from checker.statement.graph import Array
from verifier.milp.backends import Backends
from verifier.milp.interface import Estimate, Model
from verifier.theory.network import Affine, Network

MAX_ENTRIES = 1 << 24  # of a model's matrix
PENALTY = 30.0  # for missing a neuron's row by its whole width, in units of the functions' range


@dataclass(frozen=True)
class Functions:
    """weight @ activated variables + bias, in float64."""

    weight: np.ndarray
    bias: np.ndarray

    @staticmethod
    def of(rows: Affine, size: int) -> Functions:
        weight = np.zeros((len(rows.bias), size))
        weight[:, rows.sources] = host(rows.weight)
        return Functions(weight, host(rows.bias).astype(float))

    def __getitem__(self, rows: slice) -> Functions:
        return Functions(self.weight[rows], self.bias[rows])


@dataclass(frozen=True)
class Relus:
    """The variables are free ones, and then ReLUs that each read earlier variables."""

    rows: Functions  # of the ReLUs
    low: np.ndarray  # of all the variables
    high: np.ndarray
    layers: list[slice]

    @staticmethod
    def of(network: Network, low: Array, high: Array) -> Relus | None:
        """From a folded network and one box. None where a solver has nothing to do, or too much."""
        count, (least, most) = network.size - network.inputs, (host(end)[0].astype(float) for end in (low, high))
        small = 3 * count * (network.size + 3 * count) <= MAX_ENTRIES
        if not (count and small and (least <= most).all() and np.isfinite(most - least).all()):
            return None
        parts = [Functions.of(layer.rows, network.size) for layer in network.layers]
        rows = Functions(np.vstack([part.weight for part in parts]), np.concatenate([part.bias for part in parts]))
        return Relus(rows, least, most, network.spans[1:])

    @property
    def free(self) -> int:
        return self.layers[0].start

    def layer(self, span: slice) -> Relus:
        """One layer alone, with all that it reads free in its box."""
        rows, low = self.rows[span.start - self.free : span.stop - self.free], self.low[: span.stop].copy()
        low[self.free : span.start] = 0
        return Relus(Functions(rows.weight[:, : span.stop], rows.bias), low, self.high[: span.stop], [span])


class Encoding:
    """The columns are the free variables mapped to [0, 1], each p, each q, the largest function, and some extra."""

    def __init__(self, relus: Relus, functions: Functions) -> None:
        self.relus, self.functions, free, count = relus, functions, relus.free, len(relus.rows.bias)
        self.p, self.q = slice(free, free + count), slice(free + count, free + 2 * count)
        self.origin = np.append(relus.low[:free], np.zeros(count))
        self.length = np.maximum(relus.high - self.origin, 0)
        self.depth = np.maximum(-relus.low[free:], 0)
        self.width = self.length[free:] + self.depth + 1e-30
        self.unit = float((abs(functions.weight) @ self.length).max()) or 1.0

    @cached_property
    def core(self) -> tuple[np.ndarray, np.ndarray]:
        """The matrix and sides of an equation for each neuron, and then of an inequality for each function."""
        rows, functions, count = self.relus.rows, self.functions, len(self.width)
        weight, bias = np.vstack([rows.weight, functions.weight]), np.append(rows.bias, functions.bias)
        scale = np.append(self.width, np.full(len(functions.bias), self.unit))
        matrix = np.hstack([weight * self.length, np.zeros((len(bias), count + 1))])
        matrix[:count, self.p] -= np.diag(self.length[self.p])
        matrix[:count, self.q] = np.diag(self.depth)
        matrix[count:, -1] = -self.unit
        return matrix / scale[:, None], -(bias + weight @ self.origin) / scale

    def model(self, extra: int, more_rows: int) -> Model:
        """With room for so many columns in [0, 1] and rows, all zeros."""
        matrix, sides = self.core
        t, width = self.q.stop, self.q.stop + 1 + extra
        cost, low, high = np.zeros(width), np.zeros(width), np.ones(width)
        cost[t], low[t], high[t] = 1, -np.inf, np.inf
        matrix, sides = np.pad(matrix, ((0, more_rows), (0, extra))), np.pad(sides, (0, more_rows))
        return Model(cost, low, high, matrix, sides, len(self.width))

    def lp(self) -> Model:
        """Each equation may be missed at a price, so that contradictory phases too have an optimum with duals."""
        count, eye = len(self.width), np.eye(len(self.width))
        model = self.model(2 * count, count)
        model.matrix[-count:, self.p], model.matrix[-count:, self.q], model.sides[-count:] = eye, eye, 1
        model.matrix[:count, -2 * count :] = np.hstack([eye, -eye])
        model.cost[-2 * count :], model.high[-2 * count :] = PENALTY, np.inf
        return model

    def milp(self, cutoff: float) -> Model:
        """A binary column a is each ReLU's phase: p <= a and q <= 1 - a. No function is above the cutoff."""
        count, eye = len(self.width), np.eye(len(self.width))
        model = self.model(count, 2 * count)
        model.matrix[-2 * count :, self.p.start : self.q.stop] = np.eye(2 * count)
        model.matrix[-2 * count :, -count:], model.sides[-count:] = np.vstack([-eye, eye]), 1
        model.high[self.q.stop] = cutoff / self.unit
        return replace(model, integers=count)

    def least(self, backends: Backends, cutoff: float, nodes: int) -> Estimate:
        """What a solver says of the MILP, in the functions' units and with the free variables as its point."""
        if not all(np.isfinite(part).all() for part in self.core):
            return Estimate()
        found, free = backends.load(self.milp(cutoff)).solve_milp(nodes), slice(self.relus.free)
        point = None if found.point is None else self.origin[free] + self.length[free] * found.point[free]
        return Estimate(min(found.bound * self.unit, cutoff), point)
