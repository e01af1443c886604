"""The meaning of each operator that may appear in an assertion."""

from itertools import pairwise
from typing import cast

from checker.readers.smtlib import terms
from checker.readers.smtlib.logic import Condition, Not, junction
from checker.readers.smtlib.terms import Malformed, Term
from checker.statement.decimals import implied_limit
from checker.statement.formula import Atom

Value = Term | Condition

_ARITHMETIC = {"+": terms.add, "-": terms.subtract, "*": terms.multiply, "/": terms.divide}
_COMPARISONS = ("<=", "<", ">=", ">", "=", "==", "!=")
_FEWEST_ARGUMENTS = {"and": 0, "or": 0, "not": 1, "=>": 2, "+": 1, "-": 1, "*": 1, "/": 2} | dict.fromkeys(
    _COMPARISONS, 2
)
OPERATORS = frozenset(_FEWEST_ARGUMENTS)


def apply(operator: str, arguments: list[Value]) -> Value:
    if len(arguments) < _FEWEST_ARGUMENTS[operator]:
        raise Malformed(f"'{operator}' has too few arguments")
    if operator in _ARITHMETIC:
        return _ARITHMETIC[operator](_terms(operator, arguments))
    if operator == "!=":
        if len(arguments) > 2:
            raise Malformed("'!=' takes two arguments")
        return Not(_chain("=", _terms(operator, arguments)))
    if operator in _COMPARISONS:
        return _chain(operator.replace("==", "="), _terms(operator, arguments))
    parts = conditions(operator, arguments)
    if operator == "not":
        if len(parts) > 1:
            raise Malformed("'not' takes one argument")
        return Not(parts[0])
    if operator == "=>":  # groups to the right
        return junction(False, [*map(Not, parts[:-1]), parts[-1]])
    return junction(operator == "and", parts)


def conditions(operator: str, arguments: list[Value]) -> list[Condition]:
    if Term in set(map(type, arguments)):
        raise Malformed(f"'{operator}' needs a condition, and is given a number or a variable")
    return cast(list[Condition], arguments)


def _terms(operator: str, arguments: list[Value]) -> list[Term]:
    if set(map(type, arguments)) != {Term}:
        raise Malformed(f"'{operator}' needs numbers or variables, and is given a condition")
    return cast(list[Term], arguments)


def _chain(operator: str, sides: list[Term]) -> Condition:
    atoms: list[Atom] = []
    for left, right in pairwise(sides):
        if operator in ("<=", "<", "="):
            atoms.append(terms.at_most(left, right, strict=operator == "<"))
        if operator in (">=", ">", "="):
            atoms.append(terms.at_most(right, left, strict=operator == ">"))
    for atom in atoms:
        if len(atom.inputs) == 1 and not atom.outputs:
            # A bound that overflows is refused here, where its line is known.
            implied_limit(next(iter(atom.inputs.values())), atom.constant)
    return junction(True, [*atoms])
