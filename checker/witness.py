"""Runs the network on one exact input."""

from contextlib import suppress

from checker.arithmetic import Arithmetic, Rationals
from checker.frame import propagate
from checker.graph import Graph
from checker.limbs import Limbs
from checker.problem import Problem
from checker.rational import Rational
from checker.region import inhabits
from checker.system import System


def outputs(graph: Graph, point: Rational, arithmetic: Arithmetic) -> tuple[Rational, Rational]:
    """Bounds on the outputs. In rationals they are equal, unless a weight is irrational."""
    ends = propagate(System.of(graph, arithmetic), arithmetic.interval(point))[-1]
    low, high = (end if isinstance(end, Rational) else Rational.of(end.floor()) for end in ends)
    return low[0], high[0]


def violates(problem: Problem, point: Rational) -> tuple[bool, str]:
    """Whether the point certainly satisfies the formula, and the arithmetic that settled it."""
    with suppress(OverflowError):
        low, high = outputs(problem.graph, point, Limbs())
        if inhabits(problem.formula, point, (low, high)):
            return True, Limbs.name
        if not inhabits(problem.formula, point, (high, low)):  # not even at the ends that suit each atom best
            return False, Limbs.name
    return inhabits(problem.formula, point, outputs(problem.graph, point, Rationals())), Rationals.name
