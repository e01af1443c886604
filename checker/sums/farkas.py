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
FEW = 0.3  # the share of unstable ReLUs, below which it pays to pick them out

Columns = np.ndarray | None  # ascending; None is all


class Advice(Protocol):
    """The multipliers of some sums: a block's rows get follow(c) + offsets."""

    @property
    def offset_blocks(self) -> Collection[int]: ...

    def offsets(self, block: int) -> Tensor: ...

    def follow(self, block: int, c: Array, columns: Columns) -> Array:
        """Integers between 0 and c."""

    def bend(self, block: int, curve: Bent, c: Tensor, columns: Columns) -> Bend:
        """For curves and products, in place of the other two. The arguments are as in a Visit."""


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
    c: Tensor  # of products, only in the first half of the columns: the second half has the same
    y: Array  # in c's unit, or in the bend's
    lost: int  # c may be off by so many units
    touched: Array | None = None  # but only where this is 1
    bend: Bend | None = None
    constant: Tensor | None = None  # of the block's facets, whose multipliers are in c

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
        if block in weighed:
            offsets = advice.offsets(block)
            terms = terms or [offsets.like(offsets.ints * 0)]
        if not terms:
            continue
        products = len(system.variables[block]) // 2 if frames[block].activation is Activation.PRODUCT else 0
        if products:  # the second half of h is 0
            terms = [term.like(term.ints[:, :products]) for term in terms]
        if offsets is None:
            terms, columns = support(terms, columns)
        if products and columns is not None:
            columns = np.concatenate([columns, columns + products])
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


def least(visit: Visit, frames: Sequence[Frame], node: np.ndarray, both: bool = False) -> list[list[Tensor]]:
    """The least value of c * dh - y * dz + y * (the rows' bias), in parts. Row r speaks of the frames' node[r].

    With `both` a second list follows, for -c and -y. Facets have only one side, so the visit must have none.
    """
    c, y, frame, bend, parts = visit.c.ints, visit.y, frames[visit.block], visit.bend, []
    low, high = (end.ints for end in frame.box)

    def at(ints: np.ndarray) -> Array:
        return take(beside(c, only(ints, visit.columns)), node)

    def unit(other: Tensor) -> Tensor:
        return other.like(other.ints[:, :1]).take(node)

    def mass(reach: Tensor, whole: Tensor) -> np.ndarray:
        if visit.touched is None:
            return take(whole.ints, node)[:, 0]
        sizes, count = at(reach.ints), c.shape[1]
        return host(dot(visit.touched, sizes if sizes.shape[1] == count else sizes[:, :count] + sizes[:, count:]))

    lost = bend.lost if bend else visit.lost
    total = np.zeros((1 + both, len(c)), low.dtype) - lost * mass(frame.reach, frame.mass)
    if frame.activation is Activation.RELU:
        total += at_corners(c, y, at(-low), at(high), both)
    elif bend is None and y is not c:
        total += lowest(c - y if visit.block else c, at(low), at(high - low), both)
    elif bend and bend.left is not None:
        total += lowest(bend.left, at(low), at(high - low), both)
    if visit.block:
        total += lowest(y, at(frame.bias.ints), None if frame.rest else at(frame.slack.ints), both)
        if frame.rest:
            below, above = frame.rest
            parts.append((visit.multipliers, unit(below), lowest(y, at(below.ints), at(above.ints - below.ints), both)))
    parts.append((visit.multipliers, unit(frame.mass), total))
    if bend and frame.curve:
        loss = total * 0 - visit.lost * mass(frame.curve.reach, frame.curve.mass)
        parts.append((visit.c, unit(frame.curve.mass), loss))
        for below, above in bend.gaps:
            span = None if above is below else above.ints - below.ints
            parts.append((visit.c, below, lowest(c, below.ints, span, both)))
    sides = [[factor.product(other, ints[side, :, None]) for factor, other, ints in parts] for side in range(1 + both)]
    if visit.constant is not None:
        sides[0].append(visit.constant)
    return sides


def lowest(x: Array, start: Array, span: Array | None, both: bool) -> np.ndarray:
    """The least value of each row of x times a vector from start to start + span, and perhaps that of -x."""
    first = host(dot(x, start))
    loss = 0 if span is None else host(dot(negative(x), span))
    if not both:
        return (first + loss)[None]
    return np.stack([first + loss, (loss if span is None else loss - host(dot(x, span))) - first])


def at_corners(c: Array, y: Array, depth: Array, height: Array, both: bool) -> np.ndarray:
    """Likewise for the terms of ReLUs, whose graphs have three corners: at -depth, at 0 and at height."""
    if c.shape[1] >= WIDE and (depth[0] != 0).sum() < FEW * c.shape[1]:  # with no depth and y = c, a term is 0
        bent = np.flatnonzero(host((depth != 0).any(0) | (c != y).any(0)))
        c, y, depth, height = (only(ints, bent) for ints in (c, y, depth, height))
    at_high, at_low, ones = c - y, y * depth, zeros((1, c.shape[1]), c) + 1
    at_high *= height
    pairs = [(at_high, at_low), (-at_high, -at_low)] if both else [(at_high, at_low)]
    return np.array([host(dot(negative(minimum(*pair)), ones)) for pair in pairs])
