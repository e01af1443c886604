"""Finds a violation, or a branch of one, that no output at all could satisfy. No model can fail such a property.

The outputs are free and unbounded here, and every decision is exact. The input region must not be empty.
"""

from collections import defaultdict
from collections.abc import Iterable
from decimal import Decimal
from functools import cache, partial

from checker.readers.networks import entry_name
from checker.readers.smtlib.terms import Variable
from checker.readers.vnnlib import Property
from checker.statement.formula import Atom, Formula
from checker.statement.region import hull
from checker.statement.ties import tied
from verifier.clock import Clock
from verifier.search.disjunctions import Disjunctions
from verifier.statement import case_text

ONE = Decimal(1)


def flaw(property: Property, clock: Clock, branches: bool = True) -> str | None:
    """What is wrong with the property, in words."""
    free = FreeOutputs(property, clock)
    if not free.reaches(0):
        return "no output at all could violate the property, so every model passes it; is an 'and' meant to be 'or'?"
    for case in range(1, len(property.formula.cases) if branches else 0):
        if not free.reaches(case):
            text = case_text(property.formula, case, partial(entry_name, property.networks))
            return (
                f"no input and output at all could violate the property by its branch {text}, so that branch checks "
                "nothing; correct it, or say allow_impossible_branches = true"
            )
    return None


def terms(atom: Atom) -> dict[Variable, Decimal]:
    return {("X", i): c for i, c in atom.inputs.items()} | {("Y", j): c for j, c in atom.outputs.items()}


class FreeOutputs:
    def __init__(self, property: Property, clock: Clock) -> None:
        self.formula, self.clock = tied(property.formula, property.networks)[0], clock  # its cases keep their numbers
        self.lower, self.upper = hull(self.formula, property.networks)
        self.disjunctions = Disjunctions(self.formula)
        self.holder = {d: number for number, case in enumerate(self.formula.cases) for d in case.ors}
        self.reached: set[int] = set()
        self.atoms_on = cache(self._atoms_on)

    def reaches(self, goal: int) -> bool:
        """Whether some inputs and outputs satisfy the formula by way of this case."""
        if goal in self.reached:
            return True
        path = [goal]
        while path[-1]:
            path.append(self.holder[self.disjunctions.parent[path[-1]]])
        stack: list[tuple[frozenset[int], int]] = [(frozenset(), path.pop())]
        while stack:
            self.clock.check()
            earlier, case = stack.pop()
            cases = earlier | {case}
            if not self.still_feasible(cases, case):
                if case:
                    self.disjunctions.blame(case)
            elif path:
                stack.append((cases, path.pop()))
            elif pending := self.disjunctions.pending(cases):
                # Branches that are not yet reached come off the stack first, so that one search settles many.
                choices = sorted(self.formula.ors[pending[0]], key=lambda branch: branch not in self.reached)
                stack += [(cases, branch) for branch in choices]
            else:
                self.reached |= cases
                return True
        return False

    def still_feasible(self, cases: frozenset[int], new: int) -> bool:
        """Whether the cases' own conditions can all hold, given that they can without those of the new one."""
        case = self.formula.cases[new]
        atoms = [self.formula.atoms[number] for number in case.atoms]
        # Case 0 alone can hold on the inputs, since the region is not empty.
        bounded = case.lower.keys() | case.upper.keys() if new else set()
        if any(low > high for low, high in (self.limits(cases, index) for index in bounded)):
            return False
        if any(a.constant >= 0 if a.strict else a.constant > 0 for a in atoms if not terms(a)):
            return False
        touched = {("X", index) for index in bounded} | {v for a in atoms if new or a.outputs for v in terms(a)}
        binding = without_one_sided_outputs(self.connected(cases, touched))
        return not binding or self.solvable(cases, binding)

    def limits(self, cases: frozenset[int], index: int) -> tuple[Decimal, Decimal]:
        low, high, own = self.lower[index], self.upper[index], [self.formula.cases[case] for case in cases]
        return max(low, *(c.lower.get(index, low) for c in own)), min(high, *(c.upper.get(index, high) for c in own))

    def _atoms_on(self, case: int) -> dict[Variable, list[int]]:
        found = defaultdict(list)
        for number in self.formula.cases[case].atoms:
            for variable in terms(self.formula.atoms[number]):
                found[variable].append(number)
        return found

    def connected(self, cases: frozenset[int], variables: set[Variable]) -> list[Atom]:
        """The atoms that a chain of shared variables links to these."""
        seen, waiting, found = set(variables), list(variables), set[int]()
        while waiting:
            variable = waiting.pop()
            for number in {number for case in cases for number in self.atoms_on(case).get(variable, ())} - found:
                found.add(number)
                waiting += (fresh := terms(self.formula.atoms[number]).keys() - seen)
                seen |= fresh
        return [self.formula.atoms[number] for number in sorted(found)]

    def solvable(self, cases: frozenset[int], atoms: list[Atom]) -> bool:
        """The simplex needs a box. So each variable is written as v / s, with v in [-1, 1] and s in (0, 1]."""
        from verifier.milp.backends import Backends
        from verifier.search.region import polytope_point

        columns = {v: column for column, v in enumerate(sorted({v for atom in atoms for v in terms(atom)}))}
        s = len(columns)

        def row(coefficients: Iterable[tuple[int, Decimal]], constant: Decimal, strict: bool = False) -> Atom:
            return Atom({column: c for column, c in (*coefficients, (s, constant)) if c}, {}, Decimal(0), strict)

        rows = [row(((columns[v], c) for v, c in terms(a).items()), a.constant, a.strict) for a in atoms]
        rows.append(row((), -ONE, strict=True))
        for (kind, index), column in columns.items():
            if kind == "X":
                low, high = self.limits(cases, index)
                rows += row([(column, -ONE)], low), row([(column, ONE)], high.copy_negate())
        cone, box = Formula(s + 1, 0, rows, [], []), ([-ONE] * s + [Decimal(0)], [ONE] * (s + 1))
        return polytope_point(cone, list(range(len(rows))), *box, Backends("highs", self.clock)) is not None


def without_one_sided_outputs(atoms: list[Atom]) -> list[Atom]:
    """An output with one sign in all its atoms satisfies them, if it goes far enough the other way."""
    while True:
        signs = {(j, c > 0) for atom in atoms for j, c in atom.outputs.items()}
        kept = [atom for atom in atoms if all((j, c < 0) in signs for j, c in atom.outputs.items())]
        if len(kept) == len(atoms):
            return kept
        atoms = kept
