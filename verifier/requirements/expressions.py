"""Exact linear expressions in the user's variables."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from decimal import Decimal, DecimalException
from typing import Any, NoReturn

import numpy as np

from checker.arithmetic.rational import Ratio
from checker.errors import InputError
from checker.records import record
from checker.statement.decimals import LIMITS, exact_context
from verifier.proof.numbers import spell
from verifier.requirements.conditions import BRACKETS, Comparison, Condition, Symbolic

Number = int | float | Decimal | str | np.integer | np.floating

_read = exact_context().create_decimal


def exact(number: object) -> Ratio:
    """A float stands for the decimal that it prints as. A string is a decimal, or one over another."""
    if isinstance(number, bool) or not isinstance(number, Number):
        raise TypeError(f"expected a number, but got the {type(number).__name__} {number}")
    top, slash, bottom = str(number).partition("/")
    try:
        a, b = _read(top.strip()).as_integer_ratio()
        if not slash:
            return a, b
        c, d = _read(bottom.strip()).as_integer_ratio()
        return lowest(a * d, b * c)
    except (DecimalException, ValueError, OverflowError, ZeroDivisionError):
        raise InputError(f"{str(number)[:40]!r} is not a finite number within the limits: {LIMITS}") from None


def lowest(top: int, bottom: int) -> Ratio:
    if not bottom:
        raise ZeroDivisionError("division by zero")
    divisor = math.gcd(top, bottom) * (-1 if bottom < 0 else 1)
    return top // divisor, bottom // divisor


@record
class Variable:
    """offset + scale * (an input or an output of a network)"""

    name: str
    symbol: str  # in the VNN-LIB file
    output: bool
    index: int  # in X or in Y
    offset: Expression
    scale: Expression
    unit: str = ""


def _operator(method: Callable[[Expression, Expression], Any]) -> Callable[[Expression, Any], Any]:
    """Lets the other operand be a number, or an array."""

    def operate(self: Expression, other: Any) -> Any:
        if isinstance(other, Expression):  # once for each entry of an array, where even the import would show
            return method(self, other)
        from verifier.requirements.arrays import Array

        if isinstance(other, Array | np.ndarray | list | tuple):
            return Array.lifted(method, self, other)
        return method(self, Expression.of(other))

    return operate


def _comparing(sign: str) -> Callable[[Expression, Any], Any]:
    return _operator(lambda left, right: Comparison(left, sign, right))


@record
class Expression(Symbolic):
    """(sum(terms[v] * v) + constant) / denominator. No coefficient is 0, and the denominator is positive."""

    terms: dict[Variable, int]
    constant: int = 0
    denominator: int = 1

    @staticmethod
    def of(value: object) -> Expression:
        return value if isinstance(value, Expression) else Expression({}, *exact(value))

    @staticmethod
    def total(parts: Iterable[Expression]) -> Expression:
        parts = list(parts)
        terms: dict[Variable, int] = {}
        common, constant = math.lcm(*(part.denominator for part in parts)), 0
        for part in parts:
            factor = common // part.denominator
            constant += factor * part.constant
            for variable, coefficient in part.terms.items():
                terms[variable] = terms.get(variable, 0) + factor * coefficient
        return Expression(terms, constant, common).scaled(1, 1)

    def scaled(self, top: int, bottom: int) -> Expression:
        """Times top / bottom, in lowest terms."""
        if not self.terms:
            return Expression({}, *lowest(self.constant * top, self.denominator * bottom))
        top, bottom = lowest(top, bottom * self.denominator)
        divisor = math.gcd(bottom, self.constant, *self.terms.values())
        terms = {variable: c // divisor * top for variable, c in self.terms.items() if c and top}
        return Expression(terms, self.constant // divisor * top, bottom // divisor)

    def lone(self) -> Variable | None:
        """The variable, if there is nothing else to it."""
        if len(self.terms) != 1 or self.constant:
            return None
        [(variable, coefficient)] = self.terms.items()
        return variable if coefficient == self.denominator else None

    def _plus(self, other: Expression, sign: int = 1) -> Expression:
        if self.terms or other.terms:
            return Expression.total((self, other if sign == 1 else -other))
        top = self.constant * other.denominator + sign * other.constant * self.denominator
        return Expression({}, *lowest(top, self.denominator * other.denominator))

    def _times(self, other: Expression) -> Expression:
        if self.terms and other.terms:
            raise InputError(f"({self}) * ({other}) is a product of variables, and a requirement has to be linear")
        factor, rest = (other, self) if self.terms else (self, other)
        return rest.scaled(factor.constant, factor.denominator)

    def _over(self, other: Expression) -> Expression:
        if other.terms:
            raise InputError(f"({self}) / ({other}) divides by a variable, and a requirement has to be linear")
        return self.scaled(other.denominator, other.constant)

    def __neg__(self) -> Expression:
        return self.scaled(-1, 1)

    __add__ = __radd__ = _operator(_plus)
    __sub__ = _operator(lambda a, b: a._plus(b, -1))
    __rsub__ = _operator(lambda a, b: b._plus(a, -1))
    __mul__ = __rmul__ = _operator(_times)
    __truediv__ = _operator(_over)
    __rtruediv__ = _operator(lambda a, b: b / a)
    __le__, __lt__, __ge__, __gt__ = map(_comparing, ("<=", "<", ">=", ">"))
    __eq__ = _comparing("=")
    __ne__ = _operator(lambda a, b: ~(a == b))

    def between(self, low: Any, high: Any) -> Condition:
        """Both ends are included."""
        return (self >= low) & (self <= high)

    def near(self, centre: Any, distance: Any) -> Condition:
        """|self - centre| <= distance"""
        centre = Expression.of(centre)
        return self.between(centre - distance, centre + distance)

    def __abs__(self) -> NoReturn:
        raise TypeError("in place of `abs(x - y) <= d`, write `x.near(y, d)`")

    def _not_a_condition(self, *_: object) -> NoReturn:
        raise TypeError(BRACKETS)

    __and__ = __rand__ = __or__ = __ror__ = __invert__ = _not_a_condition

    def __str__(self) -> str:
        if not self.terms:
            return spell((self.constant, self.denominator))
        if variable := self.lone():
            return variable.name
        parts = [(c, variable.name) for variable, c in self.terms.items()]
        text = ""
        for top, name in parts + [(self.constant, "")] * bool(self.constant):
            size = spell(lowest(abs(top), self.denominator))
            text += (" - " if top < 0 else " + ") if text else "-" * (top < 0)
            text += name if name and size == "1" else f"{size} {name}".rstrip()
        return text

    __repr__ = __str__
