"""Sampling, then projected gradient descent on a conjunction's worst atom."""

import itertools
import time
from collections.abc import Iterator

import numpy as np

from checker.records import record
from checker.statement.graph import Activation
from verifier.attack.judge import Judge
from verifier.clock import Clock
from verifier.search.goals import Goal, Goals
from verifier.theory.floats import FloatGraph

GOALS = 128  # attacked at a time
STEP_SIZES = np.geomspace(0.3, 0.004, 25, dtype=np.float32)  # as shares of the box's sides
WORK = 2e7  # multiplications in one step
STARTS = 4, 256  # the fewest and the most
SAMPLES = 8  # for each start
BRIEF_STEPS, FAR = 4, 0.25  # descents that succeed are within 0.1 by then
SIGN_ROUNDS = 6  # more, where the gradient is only a guess, and the bounds give no better leads
EARLY_SHARE, EARLY, LATE_SHARE = 0.1, 3.0, 0.03  # of the search's time: in its first seconds, and then


@record
class Leads:
    """Where the bounds of open nodes are attained: places to start from."""

    goal: np.ndarray
    x: np.ndarray  # the inputs that the search varies
    excess: np.ndarray  # of the goal's worst atom there


class Attack:
    def __init__(self, floats: FloatGraph, goals: Goals, judge: Judge, clock: Clock, seed: int) -> None:
        self.floats, self.goals, self.judge, self.clock = floats, goals, judge, clock
        self.random = np.random.default_rng(seed)
        self.starts = int(np.clip(WORK / floats.cost(), *STARTS))
        self.spent = 0.0

    def open(self, top: Goal, inhabitant: np.ndarray) -> None:
        """The attack before the search. Its points also serve to compare the graph with onnxruntime."""
        self.judge.compare(inhabitant, top.cases)
        guessing = any(block.activation is Activation.SIGN for block in self.floats.blocks)
        found = self.everywhere(top, brief=not guessing)
        for _ in range(SIGN_ROUNDS * guessing):
            self.everywhere(top)
        for x, goal in found[:1] + found[1:][-1:]:
            self.judge.compare(x, goal.cases)

    def follow(self, found: list[Leads], varied: np.ndarray) -> None:
        """Replays a lead that is a counterexample as it is, and descends from the leads if there is time."""
        goal, free, excess = (
            np.concatenate([getattr(part, name) for part in found]) for name in ("goal", "x", "excess")
        )
        elapsed = self.clock.elapsed()
        due = self.spent < EARLY_SHARE * min(elapsed, EARLY) + LATE_SHARE * max(elapsed - EARLY, 0)
        if not len(goal) or not (due or excess.min() <= 0):
            return
        boxes = np.array([self.goals.box(self.goals.table[number]) for number in goal], np.float32)
        x, best = boxes[:, 0].copy(), excess.argmin()
        x[:, varied] = free
        if excess[best] <= 0:
            self.judge.guess(x[best], self.goals.table[goal[best]].cases)
        if due:
            order = np.argsort(excess)[: self.starts]
            self.descend(goal[order], boxes[order, 0], boxes[order, 1], x[order])
            self.everywhere(self.goals.table[goal[best]])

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

    def everywhere(self, goal: Goal, brief: bool = False) -> list[tuple[np.ndarray, Goal]]:
        """Descends from random points of a goal's region, some of them on its faces and corners."""
        goals = [*itertools.islice(self.complete(goal), GOALS)]
        boxes = np.array([self.goals.box(goal) for goal in goals], np.float32)
        possible = np.flatnonzero((boxes[:, 0] <= boxes[:, 1]).all(1))
        if not len(possible):
            return []
        which = np.resize(possible, max(SAMPLES * self.starts, len(possible)))
        low, high, spread = (
            boxes[which, 0],
            boxes[which, 1],
            self.random.choice(np.array([1, 1.2, 4], "f"), (len(which), 1)),
        )
        x = low + (high - low) * np.clip((self.random.random(low.shape, np.float32) - 0.5) * spread + 0.5, 0, 1)
        return self.descend(np.array([self.goals.number(goal) for goal in goals])[which], low, high, x, brief)

    def descend(
        self, numbers: np.ndarray, low: np.ndarray, high: np.ndarray, x: np.ndarray, brief: bool = False
    ) -> list[tuple[np.ndarray, Goal]]:
        """From the best of these points, each with its goal and box. Returns where they got, the best first.

        A brief descent stops when it is far from a violation, beside how far it has come from a typical point.
        """
        start, (atoms, columns) = time.perf_counter(), self.goals.columns(numbers)
        on_x, on_y, constant = self.goals.matrices(atoms)
        on_x, on_y = (np.vstack([matrix, np.zeros((1, matrix.shape[1]), np.float32)]) for matrix in (on_x, on_y))
        constant = np.append(constant, np.float32(-1e30))  # for the padding of the columns
        best, lowest = x.copy(), np.full(len(x), np.inf, np.float32)
        for step, size in enumerate(STEP_SIZES):
            self.clock.check()
            values = self.floats.forward(x)
            excess = np.take_along_axis(x @ on_x.T + values[-1] @ on_y.T + constant, columns, 1)
            atom, worst = columns[np.arange(len(x)), excess.argmax(1)], excess.max(1)
            better = worst < lowest
            best[better], lowest[better] = x[better], worst[better]
            if step and lowest.min() < 0:  # never at once: a step gives a margin that survives rounding
                break
            if not step:
                typical = np.sort(worst)[len(worst) // 2]
            if brief and step >= BRIEF_STEPS and lowest.min() > FAR * (typical - lowest.min()):
                break
            if len(x) > self.starts:
                kept = fairly_best(lowest, numbers, self.starts if step else max(self.starts, len(set(numbers))))
                x, low, high, best, lowest = x[kept], low[kept], high[kept], best[kept], lowest[kept]
                numbers, columns, atom, values = numbers[kept], columns[kept], atom[kept], [v[kept] for v in values]
            gradient = self.floats.gradient(values, on_y[atom]) + on_x[atom]
            x = np.minimum(np.maximum(x - np.sign(gradient) * (high - low) * size, low), high)
        order = np.argsort(lowest)
        for row in order[:2][lowest[order[:2]] <= 0]:
            self.judge.guess(best[row], self.goals.table[numbers[row]].cases)
        self.spent += (time.perf_counter() - start) * len(STEP_SIZES) / (step + 1)  # so the next is due no sooner
        return [(best[row], self.goals.table[numbers[row]]) for row in order]


def fairly_best(excess: np.ndarray, numbers: np.ndarray, count: int) -> np.ndarray:
    """The best rows, with every goal's best before any goal's second best."""
    order = np.lexsort((excess, numbers))
    rank = np.arange(len(order)) - np.searchsorted(numbers[order], numbers[order])
    return order[np.lexsort((excess[order], rank))[:count]]
