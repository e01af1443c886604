"""The Farkas sum: give each row a multiplier, add the rows up, and bound what is left on each variable.

Walking backward, later rows have left a coefficient c on a block's activated values. Its own rows get multipliers
y, which leaves c * h - y * z on each neuron, and passes y * weights on to the sources. Any y gives a true
inequality, so the advice that chooses it needs no trust.

Columns that cannot matter are left out, so that a sum costs what it touches: ReLUs that are 0 at all the nodes,
and neurons outside the receptive field.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Protocol

import numpy as np

from checker.arithmetic.arrays import beside, dot, host, minimum, negative, nonzero, only, take, zeros
from checker.arithmetic.tensors import Tensor, Weights
from checker.maps.linear import Dense
from checker.records import record
from checker.statement.graph import Activation, Array
from checker.sums.frame import Frame, is_wide
from checker.sums.system import Rows, System

if TYPE_CHECKING:
    from checker.curves.bends import Bend, Bent

WIDE = 1024  # columns, from which it pays to look for those that are all 0

Columns = np.ndarray | None  # ascending; None is all


class Advice(Protocol):
    """The multipliers of some sums: a block's rows get follow(c) + offsets."""

    @property
    def offset_blocks(self) -> Collection[int]: ...

    def offsets(self, block: int) -> Tensor: ...

    def follow(self, block: int, c: Array, columns: Columns) -> Array:
        """Integers between 0 and c."""

    def bend(self, block: int, curve: Bent, c: Tensor, columns: Columns) -> Bend:
        """For curves and products, in place of the other two. Both operands of a product have its c."""


@record
class Leant:
    """What some sums take of a block's facets."""

    rows: Rows
    multipliers: Tensor  # from 0 to -c, in its unit
    constant: Tensor


Lean = Callable[[int, Tensor, Columns], Leant | None]  # of a block, and its c in some columns


@record
class Visit:
    """A block's part in some sums, one to a row."""

    block: int
    columns: Columns
    c: Tensor
    y: Array  # in c's unit, or in the bend's
    lost: int  # c may be off by so many units
    touched: Array | None = None  # but only where this is 1
    bend: Bend | None = None
    constant: Tensor | None = None  # of the block's facets, whose multipliers are in c

    def __neg__(self) -> Visit:
        """For advice that treats c and -c alike."""
        return replace(self, c=-self.c, y=-self.y)

    @property
    def multipliers(self) -> Tensor:
        return (self.bend.y if self.bend else self.c).like(self.y)

    def widened(self, width: int) -> np.ndarray:
        """The integers of c in all the block's columns, on the host."""
        return widened(host(self.c.ints), self.columns, width)


def widened(ints: Array, columns: Columns, width: int) -> Array:
    if columns is None:
        return ints
    whole = zeros((width, len(ints)), ints).T  # with the rows last in memory, as convolutions like them
    whole[:, columns] = ints
    return whole


def walk(
    system: System,
    frames: Sequence[Frame],
    head: Rows,
    y: Tensor,
    advice: Advice,
    stop: int = 0,
    lean: Lean | None = None,
) -> Iterator[Visit]:
    """Visits, last first, the blocks with a frame that have an offset, or that y * the head's rows reaches.

    Up to `stop`, a block with neither curves nor offsets gets no multipliers, and so is bounded by its box.
    """
    pending: dict[int, list[Tensor]] = defaultdict(list)
    weighed = set(advice.offset_blocks) - {0}
    alive = [None if block in weighed else frame.alive for block, frame in enumerate(frames)]

    def pass_on(rows: Rows, y: Tensor, columns: Columns) -> None:
        for weights in rows.weights:
            ints = transposed(
                weights, y.ints, columns, alive[weights.source], frames[weights.source].mass.ints.size == 1
            )
            pending[weights.source].append(y.product(weights.high, ints))

    pass_on(head, y, None)
    for block in reversed(range(len(frames))):
        terms, columns, offsets, curve = pending.pop(block, []), alive[block], None, frames[block].curve
        if frames[block].activation is Activation.PRODUCT:
            terms = [term.like(only(term.ints, np.tile(np.arange(term.ints.shape[1] // 2), 2))) for term in terms]
        if block in weighed:
            offsets = advice.offsets(block)
            terms = terms or [offsets.like(offsets.ints * 0)]
        elif terms:
            terms, columns = support(terms, columns)
        else:
            continue
        # Curves come in wide sparse blocks, in which a sum must not pay for all the neurons that it leaves alone.
        touched = nonzero(*(term.ints for term in terms)) if system.curved and is_wide(system, block) else None
        if curve is None:
            c, offsets, lost = system.arithmetic.multipliers(terms, offsets)
            if block <= stop and offsets is None:  # the inputs have no rows at all
                yield Visit(block, columns, c, (c.ints if block else c.ints[:1, :1]) * 0, lost, touched)
                continue
            if leant := lean(block, c, columns) if lean else None:
                c = c.like(c.ints + leant.multipliers.ints)
                pass_on(leant.rows, leant.multipliers, columns)
            ints = advice.follow(block, c.ints, columns)
            ints = ints if offsets is None else ints + offsets.ints
            visit = Visit(block, columns, c, ints, lost, touched, constant=leant.constant if leant else None)
        else:
            c, _, lost = system.arithmetic.multipliers(terms, None)
            bend = advice.bend(block, curve, c, columns)
            visit = Visit(block, columns, c, bend.y.ints, lost, touched, bend)
        yield visit
        pass_on(system.blocks[block], visit.multipliers, columns)


def transposed(weights: Weights, y: Array, given: Columns, wanted: Columns, shared: bool) -> Array:
    """The wanted columns of y * the high weights, where y holds the given columns and is 0 elsewhere."""
    if isinstance(weights.linear, Dense):
        matrix = only(weights.placed if given is None else weights.placed[given], wanted)
        # A wide block with one box for all sums is quickest with the rows last, as other maps leave them.
        return (matrix.T @ y.T).T if shared and matrix.shape[1] >= WIDE else y @ matrix
    return only(weights.linear.transpose(weights.placed, widened(y, given, weights.linear.outputs)), wanted)


def support(terms: list[Tensor], columns: Columns) -> tuple[list[Tensor], Columns]:
    """Without the columns in which every term is 0, if those are many."""
    if terms[0].ints.shape[1] < WIDE or (terms[0].ints[0] != 0).sum() > 0.7 * terms[0].ints.shape[1]:
        return terms, columns
    used = np.flatnonzero(np.any([host((term.ints != 0).any(0)) for term in terms], 0))
    return [term.like(only(term.ints, used)) for term in terms], used if columns is None else columns[used]


def least(visit: Visit, frames: Sequence[Frame], node: np.ndarray) -> list[Tensor]:
    """The least value of c * dh - y * dz + y * (the rows' bias), in parts. Row r speaks of the frames' node[r]."""
    c, y, frame, bend = visit.c.ints, visit.y, frames[visit.block], visit.bend
    parts = [] if visit.constant is None else [visit.constant]
    low, high = (end.ints for end in frame.box)

    def at(ints: np.ndarray) -> Array:
        return take(beside(c, only(ints, visit.columns)), node)

    def part(factor: Tensor, other: Tensor, total: Array) -> Tensor:
        return factor.product(other.like(other.ints[:, :1]).take(node), host(total)[:, None])

    def mass(reach: Tensor, whole: Tensor) -> Array:
        if visit.touched is None:
            return take(beside(c, whole.ints), node)[:, 0]
        return dot(visit.touched, at(reach.ints))

    left, lost = (bend.left, bend.lost) if bend else (c - y if visit.block else c, visit.lost)
    total = -lost * mass(frame.reach, frame.mass)
    if frame.activation is Activation.RELU:  # its graph has three corners: at low, at 0 and at high
        left *= at(high)
        total = total + dot(negative(minimum(left, y * at(-low))), at(np.ones_like(low[:1])))
    elif left is not None:
        total = total + dot(left, at(low)) + dot(negative(left), at(high - low))
    if visit.block:
        falling = negative(y)
        total = total + dot(y, at(frame.bias.ints)) + dot(falling, at(frame.slack.ints))
        if frame.rest is not None:
            below, above = frame.rest
            rest = dot(y, at(below.ints)) + dot(falling, at(above.ints - below.ints))
            parts.append(part(visit.multipliers, below, rest))
    parts.append(part(visit.multipliers, frame.mass, total))
    if bend and frame.curve:
        parts.append(part(visit.c, frame.curve.mass, -visit.lost * mass(frame.curve.reach, frame.curve.mass)))
        parts += bend.on_gaps(visit.c)
    return parts
