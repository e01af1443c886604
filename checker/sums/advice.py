"""Turns a certificate's advice into multipliers. Only the limbs' budgets need `follow` between 0 and c."""

from __future__ import annotations

from collections.abc import Collection
from typing import TYPE_CHECKING

import numpy as np

from checker.arithmetic.arrays import beside, nearest, negative, only, take
from checker.arithmetic.limbs import MULTIPLIER_BITS, Dyadic
from checker.arithmetic.rational import Rational
from checker.arithmetic.tensors import Tensor
from checker.errors import Rejected
from checker.format.steps import ANY_INDEX, SLOPE_ONE, Offsets, PackedSums, Slopes, Tangents, unpack, unpack_indices
from checker.records import record
from checker.statement.graph import Array
from checker.sums.farkas import Columns
from checker.sums.frame import Frame
from checker.sums.system import CURVED, System

if TYPE_CHECKING:
    from checker.curves.bends import Bend, Bent

SlopeTable = dict[int, tuple[np.ndarray, np.ndarray]]  # by block: columns, and bytes [columns, sums or nodes]
TangentTable = SlopeTable  # with floats [columns, sums]
OffsetTable = dict[int, tuple[np.ndarray, np.ndarray, np.ndarray]]  # by block: sums, columns and values


@record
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

    def bend(self, block: int, curve: Bent, c: Tensor, columns: Columns) -> Bend:
        return curve.written(c, columns, self.rows.get(block))


def chord(frame: Frame) -> np.ndarray:
    """The slope of each ReLU's chord, rounded down. It is exactly 0 or 1 for a stable one."""
    low, high = (end.ints for end in frame.box)
    return np.floor(high * 2.0**MULTIPLIER_BITS / np.maximum(high - low, 1)) * 2.0**-MULTIPLIER_BITS


def among(columns: Columns, named: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The places of the named columns in the given ones, and the values of those that have one."""
    if columns is None:
        return named, values
    (present,) = np.isin(named, columns).nonzero()
    return columns.searchsorted(named[present]), values[present]


def with_slopes(
    chords: np.ndarray, columns: Columns, named: np.ndarray, values: np.ndarray, order: str = "C"
) -> np.ndarray:
    """[sums or nodes, columns]: the named slopes, and the chords' elsewhere."""
    named, values = among(columns, named, values)
    slopes = np.empty((values.shape[1], chords.shape[1]), order="F" if order == "F" else "C")
    if len(named) == chords.shape[1] and (np.diff(named) > 0).all():
        return np.multiply(values.T, 1 / SLOPE_ONE, out=slopes)
    slopes[:] = chords
    slopes[:, named] = values.T * (1 / SLOPE_ONE)
    return slopes


@record
class Sloped:
    """Some of a packed step's sums. A ReLU passes c on at its slope if c > 0, and at its chord's otherwise."""

    system: System
    chords: dict[int, np.ndarray]  # for each block of ReLUs, [nodes, variables]
    node_slopes: dict[int, np.ndarray]  # likewise, where the step gives any
    node: np.ndarray  # of each of these sums
    sums: slice  # which of the step's sums they are
    slopes: SlopeTable
    tangents: TangentTable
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

    def bend(self, block: int, curve: Bent, c: Tensor, columns: Columns) -> Bend:
        offsets, own = self.offsets(block) if block in self.offset_table else None, None
        if block in self.tangents:
            named, values = self.tangents[block]
            own = among(columns, named, values[:, self.sums])
        return curve.packed(c, columns, self.node, own, offsets)


def tables(system: System, step: PackedSums, count: int, rule: str) -> tuple[SlopeTable, TangentTable, OffsetTable]:
    """The advice of so many sums."""
    return (
        slope_table(system, step.slopes, count, rule),
        tangent_table(system, step.tangents, count, rule),
        offset_table(system, step.offsets, count, rule),
    )


def slope_table(system: System, slopes: Slopes | None, count: int, rule: str) -> SlopeTable:
    if slopes is None:
        return {}
    variables = unpack_indices(slopes.variables, ANY_INDEX, distinct=True)
    values = unpack(slopes.values, "u1", (len(variables), count))
    if values.max(initial=0) > SLOPE_ONE:
        raise Rejected(rule, "a slope is above 1")
    return {block: (columns, values[places]) for block, (places, columns) in system.locate(variables, rule).items()}


def tangent_table(system: System, tangents: Tangents | None, count: int, rule: str) -> TangentTable:
    if tangents is None:
        return {}
    variables = unpack_indices(tangents.variables, ANY_INDEX, distinct=True)
    values, located = unpack(tangents.values, "<f4", (len(variables), count)), system.locate(variables, rule)
    if any(system.blocks[block].activation not in CURVED for block in located):
        raise Rejected(rule, "a tangent is given for a variable that is neither a curve's nor a product's")
    return {block: (columns, values[places]) for block, (places, columns) in located.items()}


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
