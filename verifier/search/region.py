"""Finds an input in the property's region, which shows that a proof is not vacuous."""

from decimal import Decimal

import numpy as np

from checker.arithmetic.rational import Rational
from checker.statement.formula import Formula
from checker.statement.problem import Problem
from verifier.clock import Clock
from verifier.milp.backends import Backends
from verifier.search.disjunctions import Disjunctions
from verifier.theory.lp import Floats, Program
from verifier.theory.scaled import solve_in_floats
from verifier.theory.simplex import decide
from verifier.theory.triangle import atom_rows

FEW_ENTRIES = 256  # a smaller program is solved exactly in less time than loading a solver takes


def find_input(problem: Problem, clock: Clock, solver: str = "auto") -> Rational | None:
    """A point that meets the formula if its atoms on outputs are taken as true. None if there is no such point."""
    formula, disjunctions, backends = problem.formula, Disjunctions(problem.formula), Backends(solver, clock)
    stack: list[tuple[frozenset[int], int]] = [(frozenset(), 0)]
    while stack:
        clock.check()
        earlier, case = stack.pop()
        cases = earlier | {case}
        point = conjunction_point(problem, cases, backends)
        if point is None:
            if case:
                disjunctions.blame(case)
        elif (disjunction := disjunctions.violated(cases, point)) is None:
            return point
        else:
            stack += [(cases, branch) for branch in reversed(formula.ors[disjunction])]
    return None


def conjunction_point(problem: Problem, cases: frozenset[int], backends: Backends) -> Rational | None:
    """A point that meets these cases' own bounds and atoms on inputs."""
    formula, lower, upper = problem.formula, list(problem.lower), list(problem.upper)
    for case in (formula.cases[number] for number in cases):
        for ends, limits, tighter in (lower, case.lower, max), (upper, case.upper, min):
            for index, limit in limits.items():
                ends[index] = tighter(ends[index], limit)
    if any(low > high for low, high in zip(lower, upper, strict=True)):
        return None
    atoms = [atom for case in sorted(cases) for atom in formula.cases[case].atoms if not formula.atoms[atom].outputs]
    return polytope_point(formula, atoms, lower, upper, backends) if atoms else Rational.of_decimals(lower)


def polytope_point(
    formula: Formula, atoms: list[int], lower: list[Decimal], upper: list[Decimal], backends: Backends
) -> Rational | None:
    sides, low, high = atom_rows(formula, atoms), Rational.of_decimals(lower), Rational.of_decimals(upper)
    matrix, constants = sides[:, : formula.inputs], sides[:, -1]
    soft, strict = np.ones(len(atoms), bool), np.array([formula.atoms[atom].strict for atom in atoms])

    def fits(point: Rational) -> bool:
        values = (point.product(matrix, matrix.ints @ point.ints) + constants).ints
        inside = ((point - low).ints >= 0).all() and ((high - point).ints >= 0).all()
        return bool(inside and np.where(strict, values < 0, values <= 0).all())

    if fits(middle := (low + high).halved()):  # as it does where the atoms are only strict bounds
        return middle
    guess = None
    if matrix.ints.size > FEW_ENTRIES:
        of = Floats.of
        with np.errstate(all="ignore"):
            guess = solve_in_floats(backends, Program(of(matrix), of(constants), soft, strict, of(low), of(high)))
        if guess and guess.point is not None and fits(point := clipped(guess.point.ints, low, high)):
            return point
    program = Program(matrix, constants, soft, strict, low, high)
    return decide(program, backends.clock, guess.basis if guess else None).point


def clipped(point: np.ndarray, low: Rational, high: Rational) -> Rational:
    """The nearest point of an exact box."""
    exact, low, high = Rational.common([Rational.of(point), low, high])
    return exact.like(np.minimum(np.maximum(exact.ints, low.ints), high.ints)).reduced()
