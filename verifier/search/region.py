"""Finds an input in the property's region, which shows that a proof is not vacuous."""

from dataclasses import replace
from decimal import Decimal

import numpy as np

from checker.arithmetic.rational import Rational
from checker.statement.formula import Atom, Case, Formula
from checker.statement.problem import Problem
from checker.statement.region import inhabits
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
    low, high = Rational.of_decimals(lower), Rational.of_decimals(upper)

    def fits(point: Rational) -> bool:
        inside = ((point - low).ints >= 0).all() and ((high - point).ints >= 0).all()
        return bool(inside) and inhabits(replace(formula, cases=[Case(atoms=atoms)]), point)

    # An image may have two atoms for each input, which would make the matrix far too large.
    if fits(point := within_own_limits((low + high).halved(), [formula.atoms[atom] for atom in atoms])):
        return point
    sides = atom_rows(formula, atoms)
    matrix, constants = sides[:, : formula.inputs], sides[:, -1]
    soft, strict = np.ones(len(atoms), bool), np.array([formula.atoms[atom].strict for atom in atoms])
    guess = None
    if matrix.ints.size > FEW_ENTRIES:
        of = Floats.of
        with np.errstate(all="ignore"):
            guess = solve_in_floats(backends, Program(of(matrix), of(constants), soft, strict, of(low), of(high)))
        if guess and guess.point is not None and fits(point := clipped(guess.point.ints, low, high)):
            return point
    program = Program(matrix, constants, soft, strict, low, high)
    return decide(program, backends.clock, guess.basis if guess else None).point


def within_own_limits(point: Rational, atoms: list[Atom]) -> Rational:
    """Moves an input that is past an atom on it alone to that atom's limit, of which the box has only 40 digits."""
    entries = point.ratios()
    for atom in (atom for atom in atoms if len(atom.inputs) == 1):
        [(index, coefficient)] = atom.inputs.items()
        (a, b), (c, d), (top, bottom) = coefficient.as_integer_ratio(), atom.constant.as_integer_ratio(), entries[index]
        if a * top * d + c * b * bottom > 0:
            entries[index] = -c * b if a > 0 else c * b, abs(a) * d
    return Rational.of_ratios(entries)


def clipped(point: np.ndarray, low: Rational, high: Rational) -> Rational:
    """The nearest point of an exact box."""
    exact, low, high = Rational.common([Rational.of(point), low, high])
    return exact.like(np.minimum(np.maximum(exact.ints, low.ints), high.ints)).reduced()
