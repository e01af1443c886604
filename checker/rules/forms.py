"""Narrows the boxes by affine forms, pushed forward through the rows.

At each point of a node there are numbers t[g] in [-1, 1] such that every block's dh is sum(t[g] * generator g) plus a
remainder that lies in a box. A nonlinearity passes a form on at its default slopes. What it leaves goes into the
remainder, or for a named variable into a new generator.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from checker.arithmetic.limbs import SHORT_BITS, Dyadic, unit
from checker.arithmetic.tensors import Interval, apply, enclose, floor_sum
from checker.errors import Rejected
from checker.format.steps import ANY_INDEX, unpack_indices
from checker.statement.graph import Activation
from checker.sums.advice import chord
from checker.sums.frame import OUTWARD, interval
from checker.sums.view import View
from checker.workers import Workers

GROUP = 64  # generators, whose units are at most SPREAD bits apart
SPREAD = 16
MAX_ENTRIES = 1 << 29  # of the generators of one block

Group = tuple[int, int]  # the block that gave rise to some generators, and the first of its own among them


@dataclass(frozen=True)
class Form:
    generators: dict[Group, Dyadic]  # short, [generators * nodes, variables]; the missing ones are 0
    remainder: Interval


class Forms:
    def __init__(self, view: View, packed: str, workers: Workers) -> None:
        self.view, self.arithmetic, self.workers, self.count = (
            view,
            view.system.arithmetic,
            workers,
            len(view.nodes.ids),
        )
        variables = unpack_indices(packed, ANY_INDEX)
        self.named: dict[int, np.ndarray] = {}  # by block: the columns [generators, nodes]
        for block, (places, columns) in view.system.locate(variables, "forms").items():
            if len(places) % self.count or (places % self.count != np.arange(len(places)) % self.count).any():
                raise Rejected("forms", "a generator needs a variable for each node, all of one block")
            self.named[block] = columns.reshape(-1, self.count)
        if len(variables) * max(map(len, view.system.variables)) > MAX_ENTRIES:
            raise Rejected("forms", f"a block's generators would have over {MAX_ENTRIES} entries")
        self.last_reader = {w.source: k for k, rows in enumerate(view.system.blocks) for w in rows.weights}
        self.values: dict[int, Form] = {}  # of dh
        self.latest: Form | None = None  # of the z of the block before

    def narrow(self, block: int) -> None:
        """Has to be called for each block after the inputs, in order."""
        view, rows = self.view, self.view.system.blocks[block]
        frames = view.before(block)
        self.values[block - 1] = self.inputs() if self.latest is None else self.activated(block - 1, self.latest)
        sources = [(weights, self.values[weights.source].generators) for weights in rows.weights]

        def image(group: Group) -> tuple[Dyadic, Dyadic, Dyadic]:
            short, loss = self.shortened([apply(w, w.high, parts[group]) for w, parts in sources if group in parts])
            return short, loss, self.summed(short, abs(short.ints))

        groups = sorted({group for _, parts in sources for group in parts})
        images = self.workers.map(image, groups)
        remainders = [
            replace(f, range=self.values[k].remainder) if k in self.values else f for k, f in enumerate(frames)
        ]
        ends = interval(self.arithmetic, replace(rows, signs=None), remainders, view.centre(block))
        remainder = self.widened(ends, [loss for _, loss, _ in images])
        view.narrow(block, self.widened(remainder, [radius for _, _, radius in images]))
        self.latest = Form({group: short for group, (short, _, _) in zip(groups, images, strict=True)}, remainder)
        self.values = {k: form for k, form in self.values.items() if self.last_reader.get(k, 0) > block}

    def inputs(self) -> Form:
        born, rest = self.with_generators(0, self.view.frames[0].range)
        return Form(born, self.short(rest))

    def activated(self, block: int, z: Form) -> Form:
        frame = self.view.frames[block]
        low, high = self.short(self.added([z.remainder, (-frame.origin, -frame.origin)]))
        if frame.curve is not None:
            slopes, gaps = frame.curve.patch.slopes, frame.curve.gaps
        elif frame.activation is Activation.RELU:  # the gap is 0 at 0, and largest at an end
            slopes, (below, above) = chord(frame), frame.box
            top = above.like(np.maximum(-slopes * below.ints, (1 - slopes) * above.ints))
            gaps = [(top.like(top.ints * 0), top)]
        else:
            return Form(z.generators, (low, high))

        def operands(tensor: Any) -> list[Dyadic]:
            """A product is the sum of its two operands' terms, and is followed by zeros."""
            if frame.activation is not Activation.PRODUCT:
                return [tensor]
            return [tensor.like(np.hstack([half, half * 0])) for half in np.hsplit(tensor.ints, 2)]

        def passed(part: Dyadic) -> tuple[Dyadic, Dyadic]:
            return self.shortened(operands(part.like((self.stacked(part.ints) * slopes).reshape(part.ints.shape))))

        def folded(ends: Interval) -> list[Interval]:
            return list(zip(operands(ends[0]), operands(ends[1]), strict=True))

        parts = self.workers.map(passed, list(z.generators.values()))
        born, gap = self.with_generators(block, self.added([half for ends in gaps for half in folded(ends)]))
        at_ends = slopes * low.ints, slopes * high.ints  # exact: a slope has at most 26 bits
        rest = self.added([gap, *folded((low.like(np.minimum(*at_ends)), low.like(np.maximum(*at_ends))))])
        generators = {group: short for group, (short, _) in zip(z.generators, parts, strict=True)}
        return Form(generators | born, self.short(self.widened(rest, [loss for _, loss in parts])))

    def with_generators(self, block: int, box: Interval) -> tuple[dict[Group, Dyadic], Interval]:
        """Up to half the width of each named variable's box becomes a generator. Returns the box that is left."""
        if block not in self.named:
            return {}, box
        low, high = self.arithmetic.fine(box, OUTWARD)
        radius = np.broadcast_to(np.floor((high.ints - low.ints) / 2).clip(0), (self.count, low.ints.shape[1]))
        each, born, taken = np.arange(self.count), {}, np.zeros(radius.shape)
        for first in range(0, len(self.named[block]), GROUP):
            columns = self.named[block][first : first + GROUP]
            units = np.tile(np.broadcast_to(low.exponent, (self.count, 1)), (len(columns), 1))
            lengths = Dyadic(radius[each, columns].reshape(-1, 1), units)
            short = lengths.rounded(self.units([lengths], SHORT_BITS), np.floor)
            ints = np.zeros((radius.shape[1], columns.size)).T
            ints[np.arange(columns.size), columns.ravel()] = short.ints[:, 0]
            born[block, first] = short.like(ints)
            taken[each, columns] = short.rounded(units, np.floor).ints.reshape(columns.shape)
        return born, (low.like(low.ints + taken), low.like(high.ints - taken))

    def units(self, terms: list[Dyadic], bits: int) -> np.ndarray:
        exponent = unit(terms, bits).reshape(-1, self.count)
        return np.maximum(exponent, exponent.max(0) - SPREAD).reshape(-1, 1)

    def shortened(self, terms: list[Any]) -> tuple[Dyadic, Dyadic]:
        """The sum of the terms, and by how much its rounding can move a variable at each node."""
        exponent = self.units(terms, SHORT_BITS - (len(terms) - 1).bit_length())
        total = terms[0].rounded(exponent, np.rint)
        for term in terms[1:]:
            np.add(total.ints, term.rounded(exponent, np.rint).ints, out=total.ints)
        return total, self.summed(total, np.full((len(exponent), 1), float(len(terms)))).halved()

    def summed(self, generators: Dyadic, ints: np.ndarray) -> Dyadic:
        """For each node, the exact sum of short rows in these generators' units."""
        exponent = generators.exponent.reshape(-1, self.count)
        finest = exponent.min(0)
        return Dyadic(np.einsum("gn,gnv->nv", np.ldexp(1.0, exponent - finest), self.stacked(ints)), finest[:, None])

    def stacked(self, ints: np.ndarray) -> np.ndarray:
        return ints.reshape(len(ints) // self.count, self.count, ints.shape[1])

    def added(self, parts: list[Interval]) -> Interval:
        lows, highs = zip(*parts, strict=True)
        return floor_sum(self.arithmetic, lows), -floor_sum(self.arithmetic, [-high for high in highs])

    def widened(self, ends: Interval, spreads: list[Dyadic]) -> Interval:
        if not spreads:
            return ends
        _, spread = enclose(self.arithmetic, [], spreads)
        return self.added([ends, (-spread, spread)])

    def short(self, ends: Interval) -> Interval:
        low, high = self.arithmetic.short(ends, OUTWARD)
        return low, high
