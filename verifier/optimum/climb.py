"""Projected gradient ascent on linear functions of the outputs, over a box and some linear constraints."""

import math

import numpy as np

from verifier.clock import Clock
from verifier.theory.floats import FloatGraph

COARSE = np.geomspace(0.5, 0.02, 20, dtype=np.float32)  # step sizes, as shares of the box's sides
FINE = np.geomspace(0.5, 1e-4, 80, dtype=np.float32)
WORK = 2e7  # multiplications in one step
ROWS = 256  # at a time
ROOM = 1e-6  # inside a constraint, relative to its terms, so that it also holds exactly

Constraints = tuple[np.ndarray, np.ndarray]  # matrix @ x + constant <= 0


class Climber:
    def __init__(self, floats: FloatGraph, clock: Clock, seed: int) -> None:
        self.floats, self.clock, self.random = floats, clock, np.random.default_rng(seed)
        self.rows = int(WORK / floats.cost())  # that are cheap to climb together

    def starts(self, objectives: int, box: np.ndarray, boxes: int = 1) -> np.ndarray:
        """[objectives, starts, inputs]: as many random points as are cheap for so many boxes, some on the faces."""
        count = int(np.clip(self.rows // (objectives * boxes), 2, 64))
        spread = self.random.choice(np.array([1, 1.2, 4], np.float32), (objectives, count, 1))
        shares = (self.random.random((objectives, count, box.shape[1]), np.float32) - 0.5) * spread + 0.5
        return box[0] + (box[1] - box[0]) * shares.clip(0, 1)

    def climb(
        self,
        objectives: np.ndarray,
        starts: np.ndarray,
        box: np.ndarray,
        sizes: np.ndarray = FINE,
        constraints: Constraints | None = None,
        enough: float = math.inf,
    ) -> tuple[np.ndarray, np.ndarray]:
        """For each objective, its best value and the input there. The value is -inf if no input met the constraints.

        The climb ends early once some value is `enough`.
        """
        count, each, inputs = starts.shape
        rows, x = np.repeat(objectives, each, 0), starts.reshape(-1, inputs).astype(np.float32)
        constraints = constraints or (np.zeros((0, inputs), np.float32), np.zeros(0, np.float32))
        parts = [
            self.ascend(rows[k : k + ROWS], x[k : k + ROWS], box.astype(np.float32), sizes, constraints, enough)
            for k in range(0, len(x), ROWS)
        ]
        values, points = (np.concatenate(part) for part in zip(*parts, strict=True))
        best = values.reshape(count, each).argmax(1) + each * np.arange(count)
        return values[best], points[best]

    def ascend(
        self,
        objectives: np.ndarray,
        x: np.ndarray,
        box: np.ndarray,
        sizes: np.ndarray,
        constraints: Constraints,
        enough: float,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Adam. A row that breaks a constraint follows that constraint's gradient instead."""
        (low, high), (matrix, constant) = box, constraints
        constant = constant + ROOM * (abs(matrix) @ abs(box).max(0))
        best, record = x.copy(), np.full(len(x), -np.inf, np.float32)
        mean, square = np.zeros_like(x), np.zeros_like(x)
        for step, size in enumerate(sizes, 1):
            if self.clock.left() <= 0:
                break
            values, excess = self.floats.forward(x), x @ matrix.T + constant
            value, outside = (values[-1] * objectives).sum(1), (excess > 0).any(1)
            better = (value > record) & ~outside
            best[better], record[better] = x[better], value[better]
            if step > 1 and record.max() >= enough:
                break
            gradient = self.floats.gradient(values, objectives)
            if outside.any():
                gradient[outside] = -matrix[excess[outside].argmax(1)]
            gradient = np.nan_to_num(gradient * (high - low))
            gradient /= abs(gradient).max(1, keepdims=True) + 1e-30
            mean, square = 0.6 * mean + 0.4 * gradient, 0.9 * square + 0.1 * gradient**2
            direction = mean / (1 - 0.6**step) / (np.sqrt(square / (1 - 0.9**step)) + 1e-12)
            x = np.clip(x + size * (high - low) * direction, low, high)
        return record, best
