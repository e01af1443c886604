"""Decides what counts as a counterexample, by running it exactly and in onnxruntime."""

import time
from functools import lru_cache

import numpy as np

from checker.arithmetic.rational import Rational
from checker.statement.problem import Problem
from checker.statement.region import inhabits
from checker.witness import violates
from verifier.attack.runtime import Runtime
from verifier.clock import Clock
from verifier.proof.numbers import spell_all
from verifier.result import Witness

GRACE = 1.0  # seconds for a witness that holds in both replays to turn up, once one holds in a single replay
SHARE = 0.2  # of the time, for replaying guesses


class Violated(Exception):
    """Ends the search: the judge holds a witness that both replays confirm."""


def chosen(condition: np.ndarray, this: Rational, otherwise: Rational) -> Rational:
    this, otherwise = Rational.common([this, otherwise])
    return this.like(np.where(condition, this.ints, otherwise.ints))


class Judge:
    def __init__(self, problem: Problem, clock: Clock) -> None:
        self.problem, self.clock = problem, clock
        self.runtime = Runtime(problem)
        self.witness: Witness | None = None
        self.point: list[str] = []  # the witness in the problem's variables, as a certificate has it
        self.spent = 0.0
        self.undecidable = False  # whether the slack of float32 is known to rule out a proof
        self.box = lru_cache(16)(self.limits)

    def guess(self, x: np.ndarray, cases: frozenset[int]) -> None:
        """Tries a point that floats took for a counterexample. On a plateau that just fails there are many."""
        if self.spent <= SHARE * self.clock.elapsed() + 0.05:
            start = time.perf_counter()
            self.replay(self.snapped(x, cases))
            self.spent += time.perf_counter() - start

    def doubt(self, x: np.ndarray, cases: frozenset[int], outputs: np.ndarray) -> None:
        """The slack allows these outputs at x. If they break the property, only a counterexample is left to find."""
        if self.breaks(point := self.snapped(x, cases), outputs):
            self.undecidable = True
            self.clock.limit = min(self.clock.limit, 2 * self.clock.elapsed() + 2 * GRACE)
            self.replay(point)

    def offer(self, point: Rational) -> None:
        """Tries an exact point, and before it the nearest one that the model's type can hold."""
        self.replay(self.snapped(point.nearest(), frozenset([0])))
        self.replay(point)

    def compare(self, x: np.ndarray, cases: frozenset[int]) -> None:
        """Makes sure at this point that our graph is the function that onnxruntime runs."""
        point = self.snapped(x, cases)
        outputs = self.runtime.run(point, compare=True)
        if self.breaks(point, outputs):
            self.replay(point)

    def snapped(self, x: np.ndarray, cases: frozenset[int]) -> Rational:
        """The nearest point of the box that the model's type can hold, or as near to that as the box allows."""
        lower, upper, low, high = self.box(cases)
        inside = np.where(low <= high, np.minimum(np.maximum(self.runtime.rounded(x), low), high), 0)
        point = chosen(low <= high, Rational.of(inside), lower)
        if any(low[index] < high[index] for index in self.problem.ties.values):
            # What the type has to hold is the tied input, not its difference from the tie.
            tied = self.runtime.assignment(point, self.runtime.run(point))
            for ends in self.runtime.rounded(tied.floor(), -np.inf), self.runtime.rounded(tied.ceil(), np.inf):
                moved = point + Rational.of(np.nan_to_num(ends)) - tied
                fits = ((moved - lower).ints >= 0) & ((upper - moved).ints >= 0)
                point, tied = chosen(fits, moved, point), chosen(fits, moved - point + tied, tied)
        return point

    def limits(self, cases: frozenset[int]) -> tuple[Rational, Rational, np.ndarray, np.ndarray]:
        """The exact box, and the largest one inside it whose ends the model's type can hold."""
        lower, upper = (Rational.of_decimals(side) for side in self.problem.limits(cases))
        return lower, upper, self.runtime.rounded(lower.ceil(), np.inf), self.runtime.rounded(upper.floor(), -np.inf)

    def breaks(self, point: Rational, outputs: np.ndarray) -> bool:
        if not np.isfinite(outputs).all():
            return False
        return inhabits(self.problem.formula, point, (Rational.of(outputs), Rational.of(outputs)))

    def replay(self, point: Rational) -> None:
        outputs = self.runtime.run(point)
        in_runtime, (exact, _) = self.breaks(point, outputs), violates(self.problem, point)
        held = (self.witness.exact, self.witness.onnxruntime) if self.witness else (False, False)
        if (exact, in_runtime) > held:
            inputs = spell_all(self.runtime.assignment(point, outputs))
            networks, self.point = self.problem.property.networks, spell_all(point)
            self.witness = Witness(tuple(inputs), tuple(outputs.tolist()), exact, in_runtime, networks)
            if exact and in_runtime:
                raise Violated
            self.clock.limit = min(self.clock.limit, self.clock.elapsed() + GRACE)
