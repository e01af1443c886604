"""The one form of linear program that the endgame solves."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np

from checker.arithmetic.rational import Constant, Rational, approximate


@dataclass(frozen=True, eq=False)
class Floats:
    """A float64 tensor with the methods of Rational, so that code for both is written once. Its unit is always 1."""

    ints: np.ndarray

    @staticmethod
    def of(values: Constant) -> Floats:
        return Floats(approximate(values))

    @staticmethod
    def common(tensors: Sequence[Floats]) -> list[Floats]:
        return list(tensors)

    def like(self, ints: np.ndarray) -> Floats:
        return Floats(ints)

    def product(self, other: Floats, ints: np.ndarray) -> Floats:
        return Floats(ints)

    def nearest(self) -> np.ndarray:
        return self.ints

    def __getitem__(self, index: Any) -> Floats:
        return Floats(self.ints[index])

    def __neg__(self) -> Floats:
        return Floats(-self.ints)

    def __add__(self, other: Floats) -> Floats:
        return Floats(self.ints + other.ints)

    def __sub__(self, other: Floats) -> Floats:
        return Floats(self.ints - other.ints)

    def __mul__(self, other: Floats) -> Floats:
        return Floats(self.ints * other.ints)


Numbers = TypeVar("Numbers", Floats, Rational)


def concatenate(parts: Sequence[Numbers], axis: int = -1) -> Numbers:
    parts = parts[0].common(parts)
    return parts[0].like(np.concatenate([part.ints for part in parts], axis))


def times(left: Numbers, right: Numbers) -> Numbers:
    return left.product(right, np.asarray(left.ints @ right.ints))


@dataclass(frozen=True)
class Program(Generic[Numbers]):
    """Is there a point v in the box at which every row of matrix @ v + constants is at most 0?

    The best point is the one at which the largest of the soft rows is least.
    """

    matrix: Numbers
    constants: Numbers
    soft: np.ndarray  # a flag for each row
    strict: np.ndarray  # likewise: the soft rows that have to be below 0
    low: Numbers
    high: Numbers


@dataclass(frozen=True)
class Basis:
    """A vertex. It is only a hint, and stays one when rows are appended."""

    tight: list[int]  # rows
    basic: list[int]  # columns
    upper: list[int]  # the columns at their upper bounds

    @staticmethod
    def of(*flags: np.ndarray) -> Basis:
        return Basis(*(np.flatnonzero(part).tolist() for part in flags))


@dataclass(frozen=True)
class Solution(Generic[Numbers]):
    point: Numbers | None  # the best point, if there is any
    multipliers: Numbers  # of the rows, at least 0. Without a point, their sum is contradictory.
    basis: Basis
