"""A property stated positively: for all inputs in this region, this holds.

A formula describes the violation. Its conditions on inputs alone are the region, and the rest is negated.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from decimal import Context, Decimal
from functools import cached_property
from itertools import islice

from checker.statement.formula import Atom, Case, Formula

MAX_PARTS = 12  # that are shown of one list
MAX_LINES = 120  # of the region, and of the guarantee
MAX_DEPTH = 8
MAX_TERMS = 8  # on one side of a comparison
MAX_BRIEF = 4  # conditions of a case on one line
DIGITS = 17
HEADINGS = {"all of": "all of these hold", "at least one of": "at least one of these holds"}

Names = Callable[[str, int], str]  # from "X" or "Y", and an index


@dataclass(frozen=True)
class Phrase:
    """A comparison, or a heading such as "all of" with its parts."""

    text: str
    parts: tuple["Phrase", ...] = ()

    def lines(self, indent: str = "") -> Iterator[str]:
        yield indent + self.text + ":" * bool(self.parts)
        for part in self.parts:
            yield from part.lines(indent + "  ")


@dataclass(frozen=True)
class Statement:
    """Of bounded size: what is left out is counted, and a number that is cut short ends in "..."."""

    region: Phrase  # its parts all hold
    guarantee: Phrase

    def __str__(self) -> str:
        return "\n".join([*self.region.lines(), *self.guarantee.lines()])


def flat_name(kind: str, index: int) -> str:
    return f"{kind}_{index}"


def restate(formula: Formula, names: Names = flat_name) -> Statement:
    top = formula.cases[0]
    region, guarantee = _Speaker(formula, names).premises(top, 0), _Speaker(formula, names).escapes(top, 0)
    conclusion = _group("at least one of", guarantee) if guarantee else Phrase("nothing: no input may be in the region")
    if conclusion.text in HEADINGS:
        return Statement(Phrase("for every input with", region), Phrase(HEADINGS[conclusion.text], conclusion.parts))
    return Statement(Phrase("for every input with", region), Phrase("this holds", (conclusion,)))


def number(value: Decimal) -> str:
    short = value.normalize(Context(prec=DIGITS, rounding="ROUND_DOWN"))
    mantissa, _, exponent = (f"{short:f}" if -7 < short.adjusted() < DIGITS else f"{short:e}").partition("e")
    return "0" if not value else mantissa + "..." * (short != value) + (f"e{exponent}" if exponent else "")


def comparison(atom: Atom, names: Names = flat_name, negated: bool = False) -> str:
    """With a variable first, and no minus sign before a term."""
    terms = [("Y", j, c) for j, c in atom.outputs.items()] + [("X", i, c) for i, c in atom.inputs.items()]
    terms.sort(key=lambda term: (term[0] == "X", term[2] < 0))
    flipped = bool(terms) and terms[0][2] < 0
    sign = (">" if flipped != negated else "<") + "=" * (atom.strict == negated)

    def side(left: bool) -> str:
        own = [(kind, index, c.copy_abs()) for kind, index, c in terms if (c < 0) == (flipped == left)]
        shown = [f"{number(c)} " * (c != 1) + names(kind, index) for kind, index, c in own[:MAX_TERMS]]
        return " + ".join(shown + [f"{len(own) - MAX_TERMS:,} more terms"] * (len(own) > MAX_TERMS))

    limit, right = atom.constant if flipped else atom.constant.copy_negate(), side(False)
    if right and limit:
        right += f" {'+' if limit > 0 else '-'} {number(limit.copy_abs())}"
    return f"{side(True) or 0} {sign} {right or number(limit)}"


def interval(case: Case, index: int, names: Names) -> str:
    low, high, name = case.lower.get(index), case.upper.get(index), names("X", index)
    if low is not None and high is not None:
        return f"{name} = {number(low)}" if low == high else f"{number(low)} <= {name} <= {number(high)}"
    return f"{name} <= {number(case.upper[index])}" if low is None else f"{name} >= {number(low)}"


def case_text(formula: Formula, case: int, names: Names = flat_name) -> str:
    """The first conditions of a case as they stand, on one line."""
    own, bounded = formula.cases[case], sorted(formula.cases[case].lower.keys() | formula.cases[case].upper.keys())
    parts = [comparison(formula.atoms[atom], names) for atom in own.atoms[:MAX_BRIEF]]
    parts += [interval(own, index, names) for index in bounded[: MAX_BRIEF - len(parts)]]
    return " and ".join(parts + ["..."] * (len(parts) < len(own.atoms) + len(bounded) + len(own.ors))) or "true"


def _group(heading: str, parts: tuple[Phrase, ...]) -> Phrase:
    return parts[0] if len(parts) == 1 else Phrase(heading, parts)


class _Speaker:
    def __init__(self, formula: Formula, names: Names) -> None:
        self.formula, self.names, self.lines = formula, names, 0

    @cached_property
    def on_outputs(self) -> list[bool]:
        """For each disjunction, whether it mentions an output."""
        formula, found = self.formula, [False] * len(self.formula.ors)
        for case in reversed(formula.cases):
            for j in case.ors:
                branches = (formula.cases[branch] for branch in formula.ors[j])
                found[j] = any(
                    any(formula.atoms[a].outputs for a in b.atoms) or any(found[i] for i in b.ors) for b in branches
                )
        return found

    def listed(self, phrases: Iterable[Phrase], count: int, depth: int) -> tuple[Phrase, ...]:
        """The phrases are made only as they are taken."""
        shown: list[Phrase] = []
        room = islice(phrases, count if count <= MAX_PARTS + 1 else MAX_PARTS)
        while self.lines < MAX_LINES and depth < MAX_DEPTH and (phrase := next(room, None)) is not None:
            shown.append(phrase)
            self.lines += 1
        return (*shown, *[Phrase(f"... {count - len(shown):,} more, not shown")] * (len(shown) < count))

    def premises(self, case: Case, depth: int) -> tuple[Phrase, ...]:
        """The case's conditions on inputs alone."""
        bounded = sorted(case.lower.keys() | case.upper.keys())
        atoms = [atom for atom in (self.formula.atoms[k] for k in case.atoms) if not atom.outputs]
        atoms = [atom for atom in atoms if atom.strict or len(atom.inputs) != 1]  # the others show as bounds
        ors = [self.formula.ors[j] for j in case.ors if not self.on_outputs[j]]
        intervals = (Phrase(interval(case, index, self.names)) for index in bounded)
        comparisons = (Phrase(comparison(atom, self.names)) for atom in atoms)
        choices = (self.choice(branches, depth + 1) for branches in ors)
        kinds = (intervals, bounded), (comparisons, atoms), (choices, ors)
        return tuple(phrase for phrases, items in kinds for phrase in self.listed(phrases, len(items), depth))

    def choice(self, branches: list[int], depth: int) -> Phrase:
        each = (
            _group("all of", self.premises(self.formula.cases[k], depth + 1) or (Phrase("true"),)) for k in branches
        )
        return Phrase("at least one of", self.listed(each, len(branches), depth))

    def escapes(self, case: Case, depth: int) -> tuple[Phrase, ...]:
        """The ways for the case's conditions on outputs to fail."""
        atoms = [atom for atom in (self.formula.atoms[k] for k in case.atoms) if atom.outputs]
        ors = [self.formula.ors[j] for j in case.ors if self.on_outputs[j]]
        comparisons = (Phrase(comparison(atom, self.names, negated=True)) for atom in atoms)
        denials = (
            Phrase("all of", self.listed((self.denial(k, depth + 2) for k in branches), len(branches), depth + 1))
            for branches in ors
        )
        return self.listed(comparisons, len(atoms), depth) + self.listed(denials, len(ors), depth)

    def denial(self, branch: int, depth: int) -> Phrase:
        case = self.formula.cases[branch]
        premises, escapes = self.premises(case, depth), self.escapes(case, depth)
        if not escapes:
            return Phrase("not all of" if len(premises) > 1 else "not", premises) if premises else Phrase("false")
        if not premises:
            return _group("at least one of", escapes)
        then = Phrase("then at least one of" if len(escapes) > 1 else "then", escapes)
        return Phrase("this rule", (Phrase("if all of" if len(premises) > 1 else "if", premises), then))
