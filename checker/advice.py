"""Turns a certificate's advice into multipliers. Only the limbs' budgets need `follow` between 0 and c."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from checker.arrays import beside, nearest, negative, only, take
from checker.certificate import ANY_INDEX, SLOPE_ONE, Offsets, Slopes, unpack, unpack_indices
from checker.errors import Rejected
from checker.farkas import Columns
from checker.frame import Frame
from checker.graph import Array
from checker.limbs import MULTIPLIER_BITS, Dyadic
from checker.rational import Rational
from checker.system import System

SlopeTable = dict[int, tuple[np.ndarray, np.ndarray]]  # by block: columns, and bytes [columns, sums or nodes]
OffsetTable = dict[int, tuple[np.ndarray, np.ndarray, np.ndarray]]  # by block: sums, columns and values


@dataclass(frozen=True)
class Written:
    """One sum, with a multiplier for each row."""

    rows: dict[int, Rational]

    @property
    def offset_blocks(self) -> Collection[int]:
        return self.rows

    def offsets(self, block: int) -> Rational:
        return self.rows[block]

    def follow(self, block: int, c: Array, columns: Columns) -> Array:
        return c * 0


def chord(frame: Frame) -> np.ndarray:
    """The slope of each ReLU's chord, rounded down. It is exactly 0 or 1 for a stable one."""
    low, high = (end.ints for end in frame.box)
    return np.floor(high * 2.0**MULTIPLIER_BITS / np.maximum(high - low, 1)) * 2.0**-MULTIPLIER_BITS


def with_slopes(
    chords: np.ndarray, columns: Columns, named: np.ndarray, values: np.ndarray, order: str = "C"
) -> np.ndarray:
    """[sums or nodes, columns]: the named slopes, and the chords' elsewhere."""
    if columns is not None:
        (present,) = np.isin(named, columns).nonzero()
        named, values = columns.searchsorted(named[present]), values[present]
    slopes = np.empty((values.shape[1], chords.shape[1]), order="F" if order == "F" else "C")
    if len(named) == chords.shape[1] and (np.diff(named) > 0).all():
        return np.multiply(values.T, 1 / SLOPE_ONE, out=slopes)
    slopes[:] = chords
    slopes[:, named] = values.T * (1 / SLOPE_ONE)
    return slopes


@dataclass(frozen=True)
class Sloped:
    """Some of a packed step's sums. A ReLU passes c on at its slope if c > 0, and at its chord's otherwise."""

    system: System
    chords: dict[int, np.ndarray]  # for each block of ReLUs, [nodes, variables]
    node_slopes: dict[int, np.ndarray]  # likewise, where the step gives any
    node: np.ndarray  # of each of these sums
    sums: slice  # which of the step's sums they are
    slopes: SlopeTable
    offset_table: OffsetTable

    @property
    def offset_blocks(self) -> Collection[int]:
        return self.offset_table

    def offsets(self, block: int) -> Dyadic:
        sums, columns, values = self.offset_table[block]
        here = slice(*sums.searchsorted([self.sums.start, self.sums.stop]))
        dense = np.zeros((len(self.node), len(self.system.variables[block])))
        dense[sums[here] - self.sums.start, columns[here]] = values[here]
        return Dyadic(self.system.arithmetic.place(dense), np.zeros((1, 1), np.int32))

    def follow(self, block: int, c: Array, columns: Columns) -> Array:
        if block not in self.chords:
            return c
        chords = only(self.chords[block], columns)
        if block in self.slopes:
            (named, values), chords = self.slopes[block], take(chords, self.node)
            order = "F" if isinstance(c, np.ndarray) and not c.flags.c_contiguous else "C"
            slopes = with_slopes(chords, columns, named, values[:, self.sums], order)
            slopes, bends = beside(c, slopes), beside(c, chords - slopes)
        elif block in self.node_slopes:
            slopes = only(self.node_slopes[block], columns)
            slopes, bends = (take(beside(c, part), self.node) for part in (slopes, chords - slopes))
        else:
            return nearest(c * take(beside(c, chords), self.node))
        y = negative(c)
        y *= bends
        y += c * slopes
        return nearest(y)


def slope_table(system: System, slopes: Slopes | None, count: int, rule: str) -> SlopeTable:
    if slopes is None:
        return {}
    variables = unpack_indices(slopes.variables, ANY_INDEX, distinct=True)
    values = unpack(slopes.values, "u1", (len(variables), count))
    if values.max(initial=0) > SLOPE_ONE:
        raise Rejected(rule, "a slope is above 1")
    return {block: (columns, values[places]) for block, (places, columns) in system.locate(variables, rule).items()}


def offset_table(system: System, offsets: Offsets | None, count: int, rule: str) -> OffsetTable:
    if offsets is None:
        return {}
    sums = unpack_indices(offsets.sums, count)
    variables = unpack_indices(offsets.variables, ANY_INDEX, sums.shape)
    values = unpack(offsets.values, "<f4", sums.shape)
    if (np.diff(sums * ANY_INDEX + variables) <= 0).any():
        raise Rejected(rule, "the offsets are not in ascending order of sum and variable")
    located = system.locate(variables, rule)
    return {block: (sums[places], columns, values[places]) for block, (places, columns) in located.items()}
