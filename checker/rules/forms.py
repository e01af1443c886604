"""Narrows the boxes by affine forms, pushed forward through the rows.

At each point of a node there are numbers t[g] in [-1, 1] such that every block's dh is sum(t[g] * generator g) plus a
remainder that lies in a box. A nonlinearity passes a form on at its default slopes. What it leaves goes into the
remainder, or for a named variable into a new generator.

Each later block widens a remainder by the absolute values of its weights. So in a deep network even the first blocks'
roundings grow large, unless those blocks are doubled: their forms then have a second limb, and use the low weights.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from checker.arithmetic.limbs import SHORT_BITS, Dyadic, unit
from checker.arithmetic.tensors import Interval, apply
from checker.errors import Rejected
from checker.format.steps import ANY_INDEX, unpack_indices
from checker.records import record
from checker.statement.graph import Activation
from checker.sums.advice import chord
from checker.sums.frame import OUTWARD, centre, interval
from checker.sums.view import View
from checker.workers import Workers

GROUP = 64  # generators, whose units are at most SPREAD bits apart
SPREAD = 16
ROUGH = 256  # a remainder so many times narrower than its box leaves a sum too little to gain

Group = tuple[int, int]  # the block that gave rise to some generators, and the first of its own among them


@record
class Form:
    """Each part is the sum of its limbs."""

    generators: dict[Group, list[Dyadic]]  # short, [generators * nodes, variables]; the missing ones are 0
    remainder: list[Interval]


class Forms:
    def __init__(self, view: View, packed: str, doubled: int, workers: Workers) -> None:
        self.view, self.workers, self.last_doubled = view, workers, doubled
        self.doubled = False  # whether the forms being made are: the next z's, and the dh's before it
        self.arithmetic, self.count = view.system.arithmetic, len(view.nodes.ids)
        variables = unpack_indices(packed, ANY_INDEX)
        self.named: dict[int, np.ndarray] = {}  # by block: the columns [generators, nodes]
        for block, (places, columns) in view.system.locate(variables, "forms").items():
            if len(places) % self.count or (places % self.count != np.arange(len(places)) % self.count).any():
                raise Rejected("forms", "a generator needs a variable for each node, all of one block")
            self.named[block] = columns.reshape(-1, self.count)
        self.last_reader = {w.source: k for k, rows in enumerate(view.system.blocks) for w in rows.weights}
        self.values: dict[int, Form] = {}  # of dh
        self.latest: Form | None = None  # of the z of the block before, unless it has no generators

    def narrow(self, block: int) -> None:
        """Has to be called for each block after the inputs, in order."""
        view, rows = self.view, self.view.system.blocks[block]
        frames, self.doubled = view.before(block), block <= self.last_doubled
        self.values[block - 1] = self.activated(block - 1, self.latest) if self.latest else self.boxed(block - 1)
        if self.doubled:  # the low weights become terms of their own
            lows = [replace(w, high=w.low, low=None, error=None) for w in rows.weights if w.low and w.low.ints.any()]
            rows = replace(rows, weights=[*(replace(w, low=None) for w in rows.weights), *lows])
        sources = [(weights, self.values[weights.source]) for weights in rows.weights]

        def image(group: Group) -> tuple[list[Dyadic], Dyadic, list[Dyadic]] | None:
            terms = [apply(w, w.high, limb) for w, form in sources for limb in form.generators.get(group, ())]
            if not any(term.ints.any() for term in terms):
                return None
            limbs, loss = self.shortened(terms)
            return limbs, loss, [self.summed(limb, abs(limb.ints)) for limb in limbs]

        groups = sorted({group for _, form in sources for group in form.generators})
        images = {group: found for group, found in zip(groups, self.workers.map(image, groups), strict=True) if found}
        self.latest = None
        if groups:
            shorts = {group: limbs for group, (limbs, _, _) in images.items()}
            losses, radii = [found[1] for found in images.values()], [r for found in images.values() for r in found[2]]
            rests = [(w, replace(frames[w.source], range=limb)) for w, form in sources for limb in form.remainder]
            apart = replace(rows, weights=[replace(w, source=k) for k, (w, _) in enumerate(rests)], signs=None)
            middle = centre(self.arithmetic, rows, frames) if self.doubled else view.centre(block)
            ends = interval(self.arithmetic, apart, [rest for _, rest in rests], middle)
            fine, ((low, high),), spreads = self.aligned([ends], [*losses, *radii])
            loss, spread = sum(spreads[: len(losses)]), sum(spreads)
            view.narrow(block, (fine.like(low - spread), fine.like(high + spread)))
            self.latest = Form(shorts, [(fine.like(low - loss), fine.like(high + loss))]) if images else None
        self.values = {k: form for k, form in self.values.items() if self.last_reader.get(k, 0) > block}

    def rough(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        """Where the latest block's remainder is a share of its box that a sum may be worth removing."""
        if self.latest is None:
            return np.ones(low.shape, bool)
        ((below, above),) = self.latest.remainder
        return ROUGH * above.like(above.ints - below.ints).floor() >= np.maximum(-low, high)

    def boxed(self, block: int) -> Form:
        """The form of a block that no earlier generator moves is its range."""
        ends = self.view.frames[block].range
        if block not in self.named:
            return Form({}, [ends])
        fine, ((low, high),), _ = self.aligned([ends])
        born, taken = self.new_generators(block, fine.like(high - low))
        return Form(born, self.short(fine, low + taken, high - taken))

    def activated(self, block: int, z: Form) -> Form:
        frame = self.view.frames[block]
        fine, ((low, high), (least, most)), _ = self.aligned([*z.remainder, (frame.origin, frame.origin)])
        dz = self.short(fine, low - most, high - least)
        if frame.curve is not None:
            slopes, gaps = frame.curve.patch.slopes, frame.curve.gaps
        elif frame.activation is Activation.RELU:  # the gap is 0 at 0, and largest at an end
            slopes, (below, above) = chord(frame), frame.box
            top = above.like(np.maximum(-slopes * below.ints, (1 - slopes) * above.ints))
            gaps = [(top.like(top.ints[:, :1] * 0), top)]
        else:
            return Form(z.generators, dz)

        def operands(ints: Any) -> list[np.ndarray]:
            return np.hsplit(ints, 2) if frame.activation is Activation.PRODUCT else [ints]

        def added(ints: Any) -> np.ndarray:
            """A product is the sum of its two operands' terms, and is followed by zeros."""
            first, *second = operands(ints)
            return np.hstack([first + second[0], first * 0]) if second else first

        def passed(given: list[Dyadic]) -> tuple[list[Dyadic], Dyadic]:
            scaled = (g.like((self.stacked(g.ints) * slopes).reshape(g.ints.shape)) for g in given)  # in 26 + 20 bits
            limbs, loss = self.shortened([g.like(term) for g in scaled for term in operands(g.ints)])
            if frame.activation is Activation.PRODUCT:
                limbs = [limb.like(np.hstack([limb.ints, limb.ints * 0])) for limb in limbs]
            return limbs, loss

        def along(limb: Interval) -> Interval:
            at_ends = slopes * limb[0].ints, slopes * limb[1].ints
            return limb[0].like(np.minimum(*at_ends)), limb[0].like(np.maximum(*at_ends))

        shorts, losses = zip(*self.workers.map(passed, list(z.generators.values())), strict=True)
        fine, parts, spreads = self.aligned([*gaps, *map(along, dz)], losses)
        lows, highs = zip(*parts, strict=True)
        generators, spread = dict(zip(z.generators, shorts, strict=True)), sum(spreads)
        if block in self.named:
            born, taken = self.new_generators(block, fine.like(added(sum(highs[: len(gaps)]) - sum(lows[: len(gaps)]))))
            generators, spread = generators | born, spread - taken
        return Form(generators, self.short(fine, added(sum(lows)) - spread, added(sum(highs)) + spread))

    def new_generators(self, block: int, widths: Dyadic) -> tuple[dict[Group, list[Dyadic]], np.ndarray]:
        """Up to half of each named variable's width becomes a generator. Also returns how much, in the widths' unit."""
        radius = np.broadcast_to(np.floor(widths.ints / 2).clip(0), (self.count, widths.ints.shape[1]))
        each, born, taken = np.arange(self.count), {}, np.zeros(radius.shape)
        for first in range(0, len(self.named[block]), GROUP):
            columns = self.named[block][first : first + GROUP]
            units = np.tile(np.broadcast_to(widths.exponent, (self.count, 1)), (len(columns), 1))
            lengths = Dyadic(radius[each, columns].reshape(-1, 1), units)
            short = lengths.rounded(self.units([lengths], SHORT_BITS), np.ceil)  # so it covers what is taken
            ints = np.zeros((radius.shape[1], columns.size)).T
            ints[np.arange(columns.size), columns.ravel()] = short.ints[:, 0]
            born[block, first], taken[each, columns] = [short.like(ints)], radius[each, columns]
        return born, taken

    def units(self, terms: list[Dyadic], bits: int) -> np.ndarray:
        exponent = unit(terms, bits).reshape(-1, self.count)
        return np.maximum(exponent, exponent.max(0) - SPREAD).reshape(-1, 1)

    def shortened(self, terms: list[Any]) -> tuple[list[Dyadic], Dyadic]:
        """The sum of the terms in limbs, and by how much its rounding can move a variable at each node."""
        exponent = self.units(terms, SHORT_BITS - (len(terms) - 1).bit_length())
        total = terms[0].rounded(exponent - SHORT_BITS * self.doubled, np.rint)
        for term in terms[1:]:
            np.add(total.ints, term.rounded(total.exponent, np.rint).ints, out=total.ints)
        loss = self.summed(total, np.full((len(exponent), 1), float(len(terms)))).halved()
        if not self.doubled:
            return [total], loss
        first = total.rounded(exponent, np.rint)
        return [first, total.like(total.ints - first.ints * 2**SHORT_BITS)], loss

    def summed(self, generators: Dyadic, ints: np.ndarray) -> Dyadic:
        """For each node, the exact sum of short rows in these generators' units."""
        exponent = generators.exponent.reshape(-1, self.count)
        finest = exponent.min(0)
        return Dyadic(np.einsum("gn,gnv->nv", np.ldexp(1.0, exponent - finest), self.stacked(ints)), finest[:, None])

    def stacked(self, ints: np.ndarray) -> np.ndarray:
        return ints.reshape(len(ints) // self.count, self.count, ints.shape[1])

    def aligned(self, intervals: list[Interval], spreads: Sequence[Dyadic] = ()) -> tuple[Dyadic, list[Any], list[Any]]:
        """One fine unit, and in it the integers of the intervals, rounded outward, and of the spreads, rounded up."""
        ends = [end for pair in intervals for end in pair]
        parts = self.arithmetic.fine([*ends, *spreads], OUTWARD * len(intervals) + (np.ceil,) * len(spreads))
        ints = [part.ints for part in parts]
        return parts[0], [ints[k : k + 2] for k in range(0, len(ends), 2)], ints[len(ends) :]

    def short(self, fine: Dyadic, low: np.ndarray, high: np.ndarray) -> list[Interval]:
        """Limbs whose sum encloses the interval. Of two, the first is a point."""
        point, shift = self.arithmetic.truncate(fine.like(low)) if self.doubled else (None, 0)
        below, above = self.arithmetic.short([fine.like(low - shift), fine.like(high - shift)], OUTWARD)
        return [(below, above)] if point is None else [(point, point), (below, above)]
