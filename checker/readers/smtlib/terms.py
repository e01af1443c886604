"""Linear terms with exact coefficients. Call everything here inside checker.statement.decimals.exact_context()."""

import math
from dataclasses import dataclass
from decimal import Decimal

from checker.statement.formula import Atom

Variable = tuple[str, int]  # "X" or "Y", and the index


class Malformed(Exception):
    """A mistake in a property. The reader adds the file and the line."""


@dataclass(eq=False, repr=False)
class Term:
    """(sum(coefficients[v] * v) + constant) / denominator. No coefficient is zero.

    A term is used once, so the operations below overwrite their arguments.
    """

    coefficients: dict[Variable, Decimal]
    constant: Decimal
    denominator: int = 1  # positive and coprime to 10: what decimals cannot absorb
    work: int = 0  # how many coefficients have been multiplied, which nested brackets can make quadratic

    def copy(self) -> "Term":
        return Term(dict(self.coefficients), self.constant, self.denominator)


def _scaled(term: Term, factor: Decimal | int, divisor: int = 1) -> Term:
    if factor != 1:
        term.coefficients = {v: c * factor for v, c in term.coefficients.items()} if factor else {}
        term.constant *= factor
        term.work += len(term.coefficients)
    if divisor != 1:  # the detour through a decimal holds the denominator to the limits on numbers
        term.denominator = int(Decimal(term.denominator) * divisor)
    return term


def add(terms: list[Term]) -> Term:
    # Adding into the longest term keeps a deeply nested sum linear in time.
    total = max(terms, key=lambda term: len(term.coefficients))
    missing = Term({}, Decimal(1), total.denominator)
    for term in terms:
        factor = term.denominator // math.gcd(term.denominator, missing.denominator)
        _scaled(missing, factor, factor)
    _scaled(total, missing.constant, int(missing.constant))
    for term in terms:
        if term is total:
            continue
        _scaled(term, total.denominator // term.denominator)
        total.work += term.work
        total.constant += term.constant
        for variable, coefficient in term.coefficients.items():
            if merged := total.coefficients.pop(variable, 0) + coefficient:
                total.coefficients[variable] = merged
    return total


def subtract(terms: list[Term]) -> Term:
    if len(terms) == 1:
        return _scaled(terms[0], -1)
    return add([terms[0], _scaled(add(terms[1:]), -1)])


def multiply(terms: list[Term]) -> Term:
    *factors, product = sorted(terms, key=lambda term: bool(term.coefficients))
    scale = Term({}, Decimal(1))
    for factor in factors:
        if factor.coefficients:
            raise Malformed("a product of variables is nonlinear, which is not supported")
        _scaled(scale, factor.constant, factor.denominator)
    return _scaled(product, scale.constant, scale.denominator)


def divide(terms: list[Term]) -> Term:
    return multiply([terms[0], *map(_reciprocal, terms[1:])])


def _reciprocal(term: Term) -> Term:
    if term.coefficients:
        raise Malformed("a division by a variable is nonlinear, which is not supported")
    if not term.constant:
        raise Malformed("division by zero")
    top = abs(term.constant.as_integer_ratio()[0])
    coprime = top // math.gcd(top, 10 ** top.bit_length())
    return Term({}, coprime / term.constant * term.denominator, coprime)


def at_most(left: Term, right: Term, strict: bool) -> Atom:
    """left <= right, or left < right. Leaves its arguments alone, since a chain compares a term twice."""
    difference = subtract([left.copy(), right.copy()])
    ordered = sorted(difference.coefficients.items())
    inputs = {index: coefficient for (kind, index), coefficient in ordered if kind == "X"}
    outputs = {index: coefficient for (kind, index), coefficient in ordered if kind == "Y"}
    return Atom(inputs, outputs, difference.constant, strict)
