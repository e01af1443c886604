"""Substitutes variables away, so that a later node costs what the kept ones cost.

A kept variable's new row is a Farkas sum that stops at kept variables. Dropped neurons pass it on at their default
slopes. What is left on dropped variables is bounded both ways, and becomes the row's slack: for stable ReLUs,
that is only the rounding.
"""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from checker.arithmetic.arrays import beside, host, only
from checker.arithmetic.tensors import Tensor, apply, beyond_high, enclose
from checker.errors import Rejected
from checker.format.steps import ANY_INDEX, Fold, PackedSums, unpack_indices
from checker.maps.tiled import term
from checker.records import record
from checker.rules.packed import Summer
from checker.statement.graph import Activation, Array
from checker.sums.advice import Sloped, among
from checker.sums.farkas import Columns, Visit, widened
from checker.sums.frame import magnitude
from checker.sums.system import Rows
from checker.sums.view import View
from checker.tree.nodes import Nodes
from checker.tree.theory import Remainder, Theory
from checker.workers import Workers

if TYPE_CHECKING:
    from checker.curves.bends import Bend, Bent


@record
class Stopping:
    """Advice that gives the rows of kept variables no multiplier."""

    chords: Sloped
    dropped: list[np.ndarray]  # by block: 1 for a dropped variable, and 0 for a kept one

    offset_blocks: tuple[int, ...] = ()

    def offsets(self, block: int) -> Tensor:
        raise KeyError(block)

    def follow(self, block: int, c: Array, columns: Columns) -> Array:
        return self.chords.follow(block, self.on_dropped(block, c, columns), columns)

    def bend(self, block: int, curve: Bent, c: Tensor, columns: Columns) -> Bend:
        return self.chords.bend(block, curve, c.like(self.on_dropped(block, c.ints, columns)), columns)

    def on_dropped(self, block: int, c: Array, columns: Columns) -> Array:
        mask = only(self.dropped[block][None], columns)[:, : c.shape[1]]
        return c if mask.all() else c * beside(c, mask)


def fold(theory: Theory, step: Fold, node: Nodes, workers: Workers) -> Remainder:
    """The caller sees to it that no other node is open: the new rows hold only inside this one's boxes."""
    system, node = theory.whole, theory.unfolded(node)
    theory.packed, theory.before_fold = system, None
    theory.atom_rows.cache_clear()
    if step.keep is None:
        if step.families:
            raise Rejected("facets", "the fold keeps no variables")
        return Remainder(staying=node)
    located = system.locate(unpack_indices(step.keep, ANY_INDEX, distinct=True), "fold")
    listed = [located[block][1] if block in located else np.zeros(0, int) for block in range(len(system.blocks))]
    keep = [np.sort(columns) for columns in listed]
    for rows, present, kept in zip(system.blocks, system.variables, keep, strict=True):
        first, second = np.split(kept, [kept.searchsorted(len(present) // 2)])
        if rows.activation is Activation.PRODUCT and not np.array_equal(first + len(present) // 2, second):
            raise Rejected("fold", "it keeps only one operand of a product")
    summer = Summer(View(system, node), workers)
    if not summer.view.reaches(len(system.blocks)).all():
        raise Rejected("fold", theory.unframed(summer.view.framed.item()))
    blocks = [system.blocks[0], *(folded_rows(summer, block, listed[block], keep) for block in range(1, len(keep)))]
    variables = [present[kept] for present, kept in zip(system.variables, keep, strict=True)]
    theory.packed, theory.before_fold = replace(system, blocks=blocks, variables=variables), node.boxes
    boxes = [(low[:, kept], high[:, kept]) for (low, high), kept in zip(node.boxes, keep, strict=True)]
    node = replace(node, boxes=boxes)
    if step.families:
        from checker.rules.facets import family

        facets = [family(theory.packed, each, node, workers) for each in step.families]
        theory.packed = replace(theory.packed, facets=facets)
    return Remainder(staying=node)


def folded_rows(summer: Summer, block: int, columns: np.ndarray, keep: list[np.ndarray]) -> Rows:
    """The columns are the block's kept ones, in an order in which neighbours have like receptive fields."""
    view, system, order = summer.view, summer.view.system, columns.argsort()
    arithmetic, rows = system.arithmetic, system.blocks[block]
    if not len(columns):
        return Rows.between([], arithmetic.interval(np.zeros(0)), rows.activation)
    dropped = [
        np.isin(np.arange(len(present)), kept, invert=True) * 1.0
        for present, kept in zip(system.variables, keep[:block], strict=False)
    ]
    view.centre(block)  # before the threads need it

    def add(advice: Sloped) -> tuple[dict[int, np.ndarray], np.ndarray, np.ndarray]:
        stopping, matrices = Stopping(advice, dropped), {}

        def without_kept(visit: Visit) -> Visit:
            c, kept = visit.c.ints, keep[visit.block]
            places, targets = among(visit.columns, kept, np.arange(len(kept)))
            on_kept = host(only(c, places % max(c.shape[1], 1)))  # both operands of a product have its c
            matrices[visit.block] = visit.c.like(widened(on_kept, targets, len(kept))).floor()
            return replace(visit, c=visit.c.like(stopping.on_dropped(visit.block, c, visit.columns)))

        return matrices, *view.enclose_variables(block, advice.node, columns[advice.sums], stopping, without_kept)

    matrices, lows, highs = zip(*summer.map(block, PackedSums(), np.zeros(len(columns), int), "fold", add), strict=True)
    # So far z = sum(matrix * dh) + a constant between those ends, where dh = h - the image of the origin.
    weights, shifts, spreads = [], [], []
    for source in matrices[0]:
        matrix = np.concatenate([part[source] for part in matrices])
        if matrix.any():
            frame, exact = view.frames[source], arithmetic.weights(term(source, matrix, order))
            image, reach = (t.like(t.ints[:, keep[source]]) for t in (frame.image, magnitude(frame.range)))
            weights.append(replace(exact, low=None, error=None))
            shifts.append(-apply(exact, exact.high, image))
            spreads += beyond_high(exact, reach)
    low, high = (arithmetic.lift(np.concatenate(ends)[None, order]) for ends in (lows, highs))
    bias = enclose(arithmetic, [low, *shifts], spreads)[0], enclose(arithmetic, [high, *shifts], spreads)[1]
    low, high = arithmetic.fine(bias, (np.floor, np.ceil))
    return Rows.between(weights, (low, high), rows.activation)
