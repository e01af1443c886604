"""Sampling, then projected gradient descent on a conjunction's worst atom."""

import itertools
import time
from collections.abc import Iterator

import numpy as np

from verifier.attack.judge import Judge
from verifier.clock import Clock
from verifier.search.goals import Goal, Goals
from verifier.theory.floats import FloatGraph

GOALS = 128  # attacked at a time
STEPS = 25
FIRST_STEP, LAST_STEP = 0.3, 0.004  # as shares of the box's sides
WORK = 2e7  # multiplications in a step of one round
MAX_STARTS = 256


class Attack:
    def __init__(self, floats: FloatGraph, goals: Goals, judge: Judge, clock: Clock, seed: int) -> None:
        self.floats, self.goals, self.judge, self.clock = floats, goals, judge, clock
        self.random = np.random.default_rng(seed)
        self.starts = int(np.clip(WORK / floats.cost(), 4, MAX_STARTS))
        self.spent = 0.0

    def complete(self, goal: Goal) -> Iterator[Goal]:
        """The goals below this one that have no disjunction left, in a random order."""
        formula, stack = self.goals.formula, [iter([goal])]
        while stack:
            found = next(stack[-1], None)
            if found is None:
                stack.pop()
            elif found.ors:
                cases = self.random.permutation(formula.ors[found.ors[0]]).tolist()
                stack.append(map(found.branch, itertools.repeat(formula), itertools.repeat(found.ors[0]), cases))
            else:
                yield found

    def everywhere(self, goal: Goal) -> tuple[np.ndarray, Goal] | None:
        """Attacks a goal's whole region. Returns the best points, and the goal of the first."""
        goals = [*itertools.islice(self.complete(goal), GOALS)]
        boxes = np.array([self.goals.box(goal) for goal in goals], np.float32)
        (possible,) = (boxes[:, 0] <= boxes[:, 1]).all(1).nonzero()
        if not len(possible):
            return None
        which = np.resize(possible, max(8 * self.starts, len(possible)))
        numbers = np.array([self.goals.number(goal) for goal in goals])
        return self.descend(numbers[which], boxes[which, 0], boxes[which, 1])

    def descend(self, numbers: np.ndarray, low: np.ndarray, high: np.ndarray, first: np.ndarray | None = None) -> tuple[np.ndarray, Goal]:
        """From the best of some points, one in each box; by default random ones, some of them on faces and corners."""
        start = time.perf_counter()
        if first is None:
            spread = self.random.choice(np.float32([1, 1.2, 4]), (len(low), 1))
            first = low + (high - low) * np.clip((self.random.random(low.shape, np.float32) - 0.5) * spread + 0.5, 0, 1)
        atoms, columns = self.goals.columns(numbers)
        on_x, on_y, constant = self.goals.matrices(atoms)
        on_x, on_y = (np.pad(matrix, ((0, 1), (0, 0))) for matrix in (on_x, on_y))
        constant = np.append(constant, np.float32(-1e30))  # for the padding

        def worst(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            excess = np.take_along_axis(x @ on_x.T + y @ on_y.T + constant, columns, 1)
            return excess.max(1), columns[np.arange(len(x)), excess.argmax(1)]

        x = first
        best, record = x.copy(), np.full(len(x), np.inf, np.float32)
        for step, size in enumerate(np.geomspace(FIRST_STEP, LAST_STEP, STEPS, dtype=np.float32)):
            self.clock.check()
            values = self.floats.forward(x)
            excess, atom = worst(x, values[-1])
            better = excess < record
            best[better], record[better] = x[better], excess[better]
            if step and record.min() < 0:  # one step more than needed, for a margin that survives rounding
                break
            if len(x) > self.starts and (step == 0 and len(x) >= 2 * len(set(numbers)) or step):
                kept = fairly_best(record, numbers, self.starts if step else max(self.starts, len(set(numbers))))
                x, low, high, best, record, numbers, columns, atom = (a[kept] for a in (x, low, high, best, record, numbers, columns, atom))
                values = [value[kept] for value in values]
            gradient = self.floats.gradient(values, on_y[atom]) + on_x[atom]
            x = np.minimum(np.maximum(x - np.sign(gradient) * (high - low) * size, low), high)
        order = np.argsort(record)
        for row in order[:2][record[order[:2]] <= 0]:
            self.judge.guess(best[row], self.goals.table[numbers[row]].cases)
        self.spent += time.perf_counter() - start
        return best[order], self.goals.table[numbers[order[0]]]


def fairly_best(excess: np.ndarray, numbers: np.ndarray, count: int) -> np.ndarray:
    """The best rows, with every goal's best before any goal's second best."""
    order = np.lexsort((excess, numbers))
    rank = np.arange(len(order)) - np.searchsorted(numbers[order], numbers[order])
    return order[np.lexsort((excess[order], rank))[:count]]
