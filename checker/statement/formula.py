"""A property: the violation, as nested conjunctions and disjunctions of linear atoms."""

from dataclasses import dataclass, field
from decimal import Decimal
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from checker.readers.smtlib.terms import Term


class Atom(NamedTuple):
    """sum(inputs[i] * X_i) + sum(outputs[j] * Y_j) + constant <= 0, or < 0 if strict. No coefficient is zero."""

    inputs: dict[int, Decimal]
    outputs: dict[int, Decimal]
    constant: Decimal
    strict: bool


@dataclass
class Case:
    """A conjunction: closed bounds on inputs, atoms, and disjunctions.

    A comparison of one input with a constant is a bound. If it is strict, or its limit is no decimal, the
    bound is only implied by it, and the comparison is an atom as well.
    """

    lower: dict[int, Decimal] = field(default_factory=dict)
    upper: dict[int, Decimal] = field(default_factory=dict)
    atoms: list[int] = field(default_factory=list)
    ors: list[int] = field(default_factory=list)


@dataclass(frozen=True)
class Formula:
    """Case 0 is the whole violation. Everything is numbered in the order of the file, and has one parent."""

    inputs: int
    outputs: int
    atoms: list[Atom]
    cases: list[Case]
    ors: list[list[int]]  # the cases of each disjunction; they come after the case that holds it


class Ties(NamedTuple):
    """How the inputs of several networks follow from a formula's variables. See ties.py."""

    values: dict[int, "Term"]  # of each tied input
    order: list[int]  # the networks, each after those whose outputs it reads
