"""Runs the network on one exact input, over the reals."""

from contextlib import suppress

from checker.arithmetic.limbs import Limbs
from checker.arithmetic.rational import Rational
from checker.arithmetic.tensors import Arithmetic, Rationals
from checker.statement.graph import Graph
from checker.statement.problem import Problem
from checker.statement.region import inhabits
from checker.sums.frame import propagate
from checker.sums.system import System

Kept = dict[str, System]  # one graph's rows by arithmetic, for a caller that runs many points


def outputs(
    graph: Graph, point: Rational, arithmetic: Arithmetic, kept: Kept | None = None
) -> tuple[Rational, Rational] | None:
    """Bounds on the outputs, if the model is shown to be defined. In rationals they meet, if no value is irrational."""
    kept = {} if kept is None else kept
    if arithmetic.name not in kept:
        kept[arithmetic.name] = System.of(graph, arithmetic, rounded=False)
    boxes = propagate(kept[arithmetic.name], arithmetic.interval(point))
    if len(boxes) < len(graph.blocks):
        return None
    low, high = (end if isinstance(end, Rational) else Rational.of(end.floor()) for end in boxes[-1])
    return low[0], high[0]


def violates(problem: Problem, point: Rational, kept: Kept | None = None) -> tuple[bool, str]:
    """Whether the point certainly satisfies the formula, and the arithmetic that settled it."""
    with suppress(OverflowError):
        if bounds := outputs(problem.graph, point, Limbs(), kept):
            if inhabits(problem.formula, point, bounds):
                return True, Limbs.name
            if not inhabits(problem.formula, point, bounds[::-1]):  # not even at the ends that suit each atom best
                return False, Limbs.name
    with suppress(OverflowError):  # from the operand of a curve that is past all floats
        if bounds := outputs(problem.graph, point, Rationals(), kept):
            return inhabits(problem.formula, point, bounds), Rationals.name
    return False, Rationals.name
