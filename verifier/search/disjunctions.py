"""Chooses the disjunction to split: one that a point violates, and whose cases tend to fail."""

from collections import Counter
from dataclasses import replace

from checker.arithmetic.rational import Rational
from checker.statement.formula import Formula
from checker.statement.region import inhabits


class Disjunctions:
    def __init__(self, formula: Formula) -> None:
        self.formula = formula
        self.parent = {case: disjunction for disjunction, cases in enumerate(formula.ors) for case in cases}
        self.failures: Counter[int] = Counter()

    def pending(self, cases: frozenset[int]) -> list[int]:
        """The disjunctions that hold with these cases and are not yet decided, the most promising first."""
        decided = {self.parent.get(case) for case in cases}
        found = [d for case in sorted(cases) for d in self.formula.cases[case].ors if d not in decided]
        return sorted(found, key=lambda d: len(self.formula.ors[d]) / (1 + self.failures[d]))

    def blame(self, case: int) -> None:
        """Notes that a branch failed as soon as it took this case.

        Without this, a disjunction that can never hold would be refuted again under every choice for the others.
        """
        self.failures[self.parent[case]] += 1

    def violated(self, cases: frozenset[int], point: Rational, outputs: Rational | None = None) -> int | None:
        """The first pending disjunction that is false at the point. Without outputs, atoms on them are true."""
        if outputs is not None:
            point, outputs = Rational.common([point, outputs])
        ends = None if outputs is None else (outputs, outputs)
        return next((d for d in self.pending(cases) if not self.holds(d, point, ends)), None)

    def holds(self, disjunction: int, point: Rational, outputs: tuple[Rational, Rational] | None) -> bool:
        formula = self.formula
        # Not recursive, since nesting has no limit. Each entry: whether it is a disjunction, and its remaining parts.
        stack, truth = [(True, iter(formula.ors[disjunction]))], False
        while stack:
            either, parts = stack[-1]
            part = None if truth == either else next(parts, None)
            if part is None:
                stack.pop()
            elif either:
                case = formula.cases[part]
                truth = inhabits(replace(formula, cases=[replace(case, ors=[])]), point, outputs)
                stack.append((False, iter(case.ors)))
            else:
                truth = False
                stack.append((True, iter(formula.ors[part])))
        return truth
