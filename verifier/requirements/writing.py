"""Conditions on the user's variables, as VNN-LIB text about the networks' own."""

import math
from collections.abc import Iterator
from functools import lru_cache

from checker.arithmetic.rational import Ratio
from checker.command import printable
from checker.records import record
from verifier.proof.numbers import spell
from verifier.requirements.conditions import Comparison, Condition, Junction
from verifier.requirements.expressions import Expression, Variable, lowest

MIRRORED = {"<=": ">=", "<": ">", ">=": "<=", ">": "<", "=": "="}
SHORT_DIVISOR = 100  # a longer one is multiplied out


@record
class Linear:
    """A comparison of the networks' variables, whose first coefficient is 1, with a number."""

    terms: dict[str, Ratio]
    sign: str
    limit: Ratio

    @staticmethod
    def of(comparison: Comparison) -> "Linear":
        difference = comparison.left - comparison.right
        terms, constants = {}, [Expression({}, difference.constant)]
        for variable, coefficient in difference.terms.items():
            terms[variable.symbol] = coefficient * variable.scale.constant, variable.scale.denominator
            constants.append(Expression({}, coefficient * variable.offset.constant, variable.offset.denominator))
        top, bottom = next(iter(terms.values()), (1, 1))
        constant = Expression.total(constants)
        return Linear(
            {symbol: lowest(a * bottom, b * top) for symbol, (a, b) in terms.items()},
            comparison.sign if top > 0 else MIRRORED[comparison.sign],
            lowest(-constant.constant * bottom, constant.denominator * top),
        )

    def __str__(self) -> str:
        times, over = _multiplier(math.lcm(self.limit[1], *(bottom for _, bottom in self.terms.values())))
        terms = {symbol: lowest(top * times, bottom * over) for symbol, (top, bottom) in self.terms.items()}
        left = [_product(ratio, symbol) for symbol, ratio in terms.items() if ratio[0] > 0]
        right = [_product((-top, bottom), symbol) for symbol, (top, bottom) in terms.items() if top < 0]
        right += [number(lowest(self.limit[0] * times, self.limit[1] * over))] * bool(self.limit[0])
        return f"({self.sign} {_sum(left)} {_sum(right)})"


def spelled(comparison: Comparison) -> str:
    if (variable := comparison.left.lone()) and not comparison.right.terms:
        return _bound(variable, comparison.sign, comparison.right)
    return str(Linear.of(comparison))


def _bound(variable: Variable, sign: str, limit: Expression) -> str:
    """What `Linear` would make of it, in a fraction of the time. An image has two for each entry."""
    offset, scale = variable.offset, variable.scale
    top, bottom = lowest(
        (limit.constant * offset.denominator - offset.constant * limit.denominator) * scale.denominator,
        limit.denominator * offset.denominator * scale.constant,
    )
    times, over = _multiplier(bottom)
    left, right = variable.symbol, (top, bottom)
    if times != 1:
        left, right = _product(lowest(times, over), left), lowest(top * times, bottom * over)
    return f"({sign if scale.constant > 0 else MIRRORED[sign]} {left} {number(right)})"


def number(ratio: Ratio) -> str:
    """A decimal if there is one, and otherwise a division."""
    top, bottom = ratio
    divisor = _without_tens(bottom)
    decimal = spell((top, bottom // divisor))
    return decimal if divisor == 1 else f"(/ {decimal} {spell((divisor, 1))})"


def comment(text: str) -> str:
    """On one line, so that no name can end the comment and become a command."""
    return f"; {printable(text)}"


def assertion(condition: Condition) -> str:
    if isinstance(condition, Comparison):
        return f"(assert {spelled(condition)}) {comment(str(condition))}"
    return "\n".join(["(assert", *_lines(condition, "  "), ")"])


def _lines(condition: Condition, indent: str) -> Iterator[str]:
    if isinstance(condition, Comparison):
        yield f"{indent}{spelled(condition)} {comment(str(condition))}"
    elif isinstance(condition, Junction) and condition.parts:
        yield f"{indent}({'and' if condition.conjunctive else 'or'}"
        for part in condition.parts:
            yield from _lines(part, indent + "  ")
        yield f"{indent})"
    else:
        yield f"{indent}{condition}"


@lru_cache(1024)
def _multiplier(denominator: int) -> Ratio:
    """For both sides. The reader multiplies by the divisors, and a long one would put the atom out of scale."""
    divisor = _without_tens(denominator)
    return (divisor, 10 ** int(math.log10(divisor))) if divisor > SHORT_DIVISOR else (1, 1)


@lru_cache(1024)
def _without_tens(denominator: int) -> int:
    return denominator // math.gcd(denominator, 10 ** denominator.bit_length())


def _product(coefficient: Ratio, symbol: str) -> str:
    return symbol if coefficient == (1, 1) else f"(* {number(coefficient)} {symbol})"


def _sum(terms: list[str]) -> str:
    return f"(+ {' '.join(terms)})" if len(terms) > 1 else terms[0] if terms else "0"
