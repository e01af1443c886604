"""Conditions, and the connectives between them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, NoReturn

from checker.records import record

if TYPE_CHECKING:
    from verifier.requirements.expressions import Expression, Variable

OPPOSITE = {"<=": ">", "<": ">=", ">=": "<", ">": "<="}

NO_TRUTH = (
    "a condition on the model's variables is neither true nor false in Python. In place of `a <= x <= b`, write "
    "`x.between(a, b)`; in place of `and`, `or`, `not`, `all`, `any` and `if`, write `&`, `|`, `~`, `all_of`, "
    "`any_of` and `.implies()`"
)
BRACKETS = "`&`, `|` and `~` join conditions, and bind tighter than comparisons: write `(x <= 1) & (y >= 2)`"


class Symbolic:
    """Refuses all that Python would otherwise decide by itself, and so drop from a requirement."""

    __array_ufunc__ = None  # NumPy then leaves `array <= x` to us

    def __bool__(self) -> NoReturn:
        raise TypeError(NO_TRUTH)


class Condition(Symbolic):
    def __and__(self, other: Condition) -> Condition:
        return _joined(True, self, other)

    def __or__(self, other: Condition) -> Condition:
        return _joined(False, self, other)

    def __invert__(self) -> Condition:
        raise NotImplementedError

    def __eq__(self, other: object) -> NoReturn:
        raise TypeError("conditions cannot be compared: write `a.implies(b) & b.implies(a)`")

    def comparisons(self) -> Iterator[Comparison]:
        raise NotImplementedError

    def implies(self, other: Condition) -> Condition:
        return ~self | other

    def __repr__(self) -> str:
        return self.__str__()


@record
class Comparison(Condition):
    left: Expression
    sign: str  # "=", or a key of OPPOSITE
    right: Expression

    def __invert__(self) -> Condition:
        if self.sign == "=":
            return Comparison(self.left, "<", self.right) | Comparison(self.left, ">", self.right)
        return Comparison(self.left, OPPOSITE[self.sign], self.right)

    def comparisons(self) -> Iterator[Comparison]:
        yield self

    def variables(self) -> list[Variable]:
        return [*self.left.terms, *self.right.terms]

    def __str__(self) -> str:
        return f"{self.left} {self.sign} {self.right}"


@record
class Junction(Condition):
    conjunctive: bool
    parts: tuple[Condition, ...]  # none of them is a junction of the same kind

    def __invert__(self) -> Condition:
        return junction(not self.conjunctive, (~part for part in self.parts))

    def comparisons(self) -> Iterator[Comparison]:
        return (comparison for part in self.parts for comparison in part.comparisons())

    def __str__(self) -> str:
        parts = [f"({part})" if isinstance(part, Junction) else str(part) for part in self.parts]
        return (" and " if self.conjunctive else " or ").join(parts) or str(self.conjunctive).lower()


Conditions = Condition | Iterable["Conditions"]


def all_of(*conditions: Conditions) -> Condition:
    """Each argument is a condition, or an array, list or generator of them."""
    return junction(True, flattened(conditions))


def any_of(*conditions: Conditions) -> Condition:
    """Each argument is a condition, or an array, list or generator of them."""
    return junction(False, flattened(conditions))


def junction(conjunctive: bool, conditions: Iterable[Condition]) -> Condition:
    parts = [part for condition in conditions for part in parts_of(condition, conjunctive)]
    return parts[0] if len(parts) == 1 else Junction(conjunctive, tuple(parts))


def parts_of(condition: Condition, conjunctive: bool) -> tuple[Condition, ...]:
    return condition.parts if isinstance(condition, Junction) and condition.conjunctive == conjunctive else (condition,)


def flattened(conditions: object) -> Iterator[Condition]:
    if isinstance(conditions, Condition):
        yield conditions
    elif isinstance(conditions, Iterable) and not isinstance(conditions, str):
        for item in conditions:
            yield from flattened(item)
    else:
        raise TypeError(
            f"expected a comparison of the model's variables, but got the {type(conditions).__name__} {conditions}"
        )


def _joined(conjunctive: bool, first: Condition, second: object) -> Condition:
    return junction(conjunctive, (first, second)) if isinstance(second, Condition) else NotImplemented
