"""Turns a certificate's advice into multipliers. Soundness needs only that `follow` stays between 0 and c."""

from dataclasses import dataclass

import numpy as np

from checker.certificate import CHORD, SLOPE_ONE, Offsets, Slopes, unpack, unpack_indices
from checker.errors import Rejected
from checker.frame import Frame
from checker.limbs import MULTIPLIER_BITS, Dyadic, take
from checker.rational import Rational
from checker.system import System

ANY_VARIABLE = 1 << 31

SlopeTable = dict[int, tuple[np.ndarray, np.ndarray]]  # by block: columns, and bytes [sums or nodes, columns]
OffsetTable = dict[int, tuple[np.ndarray, np.ndarray, np.ndarray]]  # by block: sums, columns and values


@dataclass(frozen=True)
class Written:
    """One sum, with a multiplier for each row."""

    rows: dict[int, Rational]

    def offsets(self, block: int) -> Rational | None:
        return self.rows.get(block)

    def follow(self, block: int, c: np.ndarray) -> np.ndarray:
        return c * 0


def chord(frame: Frame) -> np.ndarray:
    """The slope of each ReLU's chord, rounded down. It is exactly 0 or 1 for a stable one."""
    low, high = (end.ints for end in frame.box)
    return np.floor(high * 2.0**MULTIPLIER_BITS / np.maximum(high - low, 1)) * 2.0**-MULTIPLIER_BITS


def with_slopes(chords: np.ndarray, columns: np.ndarray, values: np.ndarray) -> np.ndarray:
    named = np.where(values == CHORD, chords[:, columns], values * (1 / SLOPE_ONE))
    slopes = np.array(np.broadcast_to(chords, (len(values), chords.shape[1])))
    slopes[:, columns] = named
    return slopes


@dataclass(frozen=True)
class Sloped:
    """Some of a packed step's sums. A ReLU passes c on at its slope if c > 0, and at its chord's otherwise."""

    system: System
    chords: list[np.ndarray | None]  # by block, [nodes, variables]; None without a ReLU
    defaults: list[np.ndarray | None]  # likewise, the nodes' slopes
    node: np.ndarray  # of each of these sums
    sums: slice  # which of the step's sums they are
    slopes: SlopeTable | None
    offset_table: OffsetTable

    def offsets(self, block: int) -> Dyadic | None:
        if block not in self.offset_table:
            return None
        sums, columns, values = self.offset_table[block]
        here = (self.sums.start <= sums) & (sums < self.sums.stop)
        dense = np.zeros((len(self.node), len(self.system.variables[block])))
        dense[sums[here] - self.sums.start, columns[here]] = values[here]
        return Dyadic(dense, np.zeros((1, 1), np.int32))

    def follow(self, block: int, c: np.ndarray) -> np.ndarray:
        chords, defaults = self.chords[block], self.defaults[block]
        if chords is None or defaults is None:
            return c
        upper = take(chords, self.node)
        if self.slopes is not None and block in self.slopes:
            columns, values = self.slopes[block]
            lower = with_slopes(upper, columns, values[self.sums])
        else:
            lower = upper if defaults is chords else take(defaults, self.node)
        if lower is upper:
            y = c * upper
        else:
            y = np.minimum(c, 0)
            y *= upper - lower
            y += c * lower
        return np.rint(y, out=y)


def slope_table(system: System, slopes: Slopes | None, count: int, rule: str) -> SlopeTable | None:
    if slopes is None:
        return None
    variables = unpack_indices(slopes.variables, ANY_VARIABLE, distinct=True)
    values = unpack(slopes.values, "u1", (len(variables), count))
    if ((values > SLOPE_ONE) & (values != CHORD)).any():
        raise Rejected(rule, "a slope is above 1")
    return {block: (columns, values[places].T) for block, (places, columns) in system.locate(variables, rule).items()}


def offset_table(system: System, offsets: Offsets | None, count: int, rule: str) -> OffsetTable:
    if offsets is None:
        return {}
    sums = unpack_indices(offsets.sums, count)
    variables = unpack_indices(offsets.variables, ANY_VARIABLE, sums.shape)
    values = unpack(offsets.values, "<f4", sums.shape)
    if (np.diff(sums * ANY_VARIABLE + variables) <= 0).any():
        raise Rejected(rule, "the offsets are not in ascending order of sum and variable")
    located = system.locate(variables, rule)
    return {block: (sums[places], columns, values[places]) for block, (places, columns) in located.items()}
