"""Boolean structure as a file spells it, and its flattening into a Formula of the same size."""

from collections.abc import Iterator
from decimal import Decimal
from typing import NamedTuple

from checker.readers.smtlib.terms import Malformed
from checker.statement.decimals import implied_limit
from checker.statement.formula import Atom, Case, Formula

MAX_PARTS = 2**19  # atoms and cases of a formula


class Bound:
    """X_index <= limit if upper, else X_index >= limit: the common atom, in a form that is quick to read."""

    __slots__ = "index", "limit", "upper"

    def __init__(self, upper: bool, index: int, limit: Decimal) -> None:
        self.upper, self.index, self.limit = upper, index, limit

    def atom(self) -> Atom:
        if self.upper:
            return Atom({self.index: Decimal(1)}, {}, self.limit.copy_negate(), False)
        return Atom({self.index: Decimal(-1)}, {}, self.limit, False)


class Junction(NamedTuple):
    conjunctive: bool
    parts: list["Condition"]  # at least two


class Not(NamedTuple):
    part: "Condition"


Condition = Bound | Atom | Junction | Not


def truth(value: bool) -> Atom:
    """0 <= 0, or 0 < 0."""
    return Atom({}, {}, Decimal(0), not value)


def junction(conjunctive: bool, parts: list[Condition]) -> Condition:
    if not parts:
        return truth(conjunctive)
    return parts[0] if len(parts) == 1 else Junction(conjunctive, parts)


def flatten(conditions: list[Condition], inputs: int, outputs: int) -> Formula:
    """The conjunction of the conditions, with negations pushed to the atoms and like junctions merged."""
    formula = Formula(inputs, outputs, [], [Case()], [])
    # Each entry: the parts still to be read, whether they are negated, and the case or the disjunction that they join.
    stack: list[tuple[Iterator[Condition], bool, Case | list[int]]] = [(iter(conditions), False, formula.cases[0])]
    while stack:
        parts, negated, parent = stack[-1]
        box = (parent.lower, parent.upper) if isinstance(parent, Case) and not negated else None
        for part in parts:
            if box and type(part) is Bound and part.index not in (side := box[part.upper]):
                side[part.index] = part.limit  # what add_atom would do, for the millions of a large file
            elif isinstance(part, Not):
                stack.append((iter([part.part]), not negated, parent))
                break
            elif isinstance(part, Junction):
                holder = _case(formula, parent) if part.conjunctive != negated else _disjunction(formula, parent)
                stack.append((iter(part.parts), negated, holder))
                break
            else:
                atom = part.atom() if isinstance(part, Bound) else part
                add_atom(formula, _case(formula, parent), _negation(atom) if negated else atom)
        else:
            stack.pop()
    return formula


def _require_room(formula: Formula) -> None:
    if len(formula.atoms) + len(formula.cases) >= MAX_PARTS:
        raise Malformed(f"it exceeds the limit of {MAX_PARTS:,} branches and comparisons, apart from bounds on inputs")


def _case(formula: Formula, parent: Case | list[int]) -> Case:
    if isinstance(parent, Case):
        return parent
    _require_room(formula)
    parent.append(len(formula.cases))
    formula.cases.append(Case())
    return formula.cases[-1]


def _disjunction(formula: Formula, parent: Case | list[int]) -> list[int]:
    if isinstance(parent, list):
        return parent
    parent.ors.append(len(formula.ors))
    formula.ors.append([])
    return formula.ors[-1]


def _negation(atom: Atom) -> Atom:
    inputs = {index: coefficient.copy_negate() for index, coefficient in atom.inputs.items()}
    outputs = {index: coefficient.copy_negate() for index, coefficient in atom.outputs.items()}
    return Atom(inputs, outputs, atom.constant.copy_negate(), not atom.strict)


def add_atom(formula: Formula, case: Case, atom: Atom) -> None:
    if not atom.outputs and not atom.inputs and (atom.constant < 0 if atom.strict else atom.constant <= 0):
        return
    if not atom.outputs and len(atom.inputs) == 1:
        [(index, coefficient)] = atom.inputs.items()
        limit, exact = implied_limit(coefficient, atom.constant)
        side, tighter = (case.upper, min) if coefficient > 0 else (case.lower, max)
        side[index] = tighter(side.get(index, limit), limit)
        if exact and not atom.strict:
            return
    _require_room(formula)
    case.atoms.append(len(formula.atoms))
    formula.atoms.append(atom)
