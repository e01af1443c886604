"""Affine forms at one node. The names are those of docs/forms.md."""

from dataclasses import replace
from functools import reduce
from itertools import chain
from operator import add

from tests.reference.exact import ONE, ZERO, Matrix, Q, Vector, down, filled, nearest, power, toward_zero, up, zeros
from tests.reference.limbs import FINE, SHORT, Weights, fine, outward, short, unit

GROUP, SPAN, ROUGH = 64, 16, 256


def in_units(generators, bits):
    """A unit for each generator of a group, given as its terms."""
    units = [unit(terms, bits) for terms in generators]
    return [max(own, max(units) * power(-SPAN)) for own in units]


def shortened(generators, doubled):
    """Each generator's terms as a group for each limb, and by how much that may have moved an entry of the form."""
    count = len(generators[0])
    coarse = in_units(generators, SHORT - (count - 1).bit_length())
    units = [u * power(-SHORT) for u in coarse] if doubled else coarse
    sums = [reduce(add, (t.rounded(u, nearest) for t in terms)) for terms, u in zip(generators, units, strict=True)]
    firsts = [total.rounded(u, nearest) for total, u in zip(sums, coarse, strict=True)]
    limbs = [firsts, [total - first for total, first in zip(sums, firsts, strict=True)]]
    return limbs[: 1 + doubled], filled(sum(units, ZERO) * Q(count, 2), len(sums[0]))


def short_limbs(lower, upper, doubled):
    if not doubled:
        return [short([lower, upper])]
    point = lower.rounded(unit([lower], SHORT), toward_zero)
    return [(point, point), short([lower - point, upper - point])]


def with_low_terms(rows):
    def alone(source, limb, error):
        return Weights(source, limb, Matrix(zeros(len(limb.entries)), limb.width), error)

    lows = [alone(w.source, w.low, ZERO) for w in rows.weights if any(w.low.entries.ints)]
    return replace(rows, weights=[alone(w.source, w.high, w.error) for w in rows.weights] + lows)


def aligned(ends, spreads=()):
    """In one fine unit: the ends rounded outward, and the spreads rounded up."""
    common = unit([*ends, *spreads], FINE)
    return outward(ends, common), [spread.rounded(common, up) for spread in spreads]


def narrow_by_forms(forms, nodes, rows, frames):
    """Makes the next block's form of z at each node, without the groups that move it at none."""
    rows = with_low_terms(rows) if forms[0].doubled else rows
    terms = [form.terms(rows) for form in forms]
    moving = {key for each in terms for key, group in each.items() if any(any(g.ints) for g in chain(*group))}
    for form, node, own, before in zip(forms, nodes, terms, frames, strict=True):
        box = form.of_z(rows, rows.centre(before), {key: group for key, group in own.items() if key in moving})
        if own:
            node.narrow_all(rows.variables, *box)


class Forms:
    def __init__(self, generators, last_doubled):
        self.generators, self.last_doubled = generators, last_doubled  # of (block, place)
        self.groups, self.remainders = [], []  # of dh, for each block so far, and in limbs
        self.z, self.doubled = ({}, None), False  # whether the form that is being made is

    def rough(self, place, size):
        groups, remainder = self.z
        return not groups or (remainder[1][place] - remainder[0][place]) * ROUGH >= size

    def terms(self, rows):
        """By group, the generators that each term of the rows passes on."""
        terms = {}
        for w in rows.weights:
            for key, limbs in self.groups[w.source].items():
                terms.setdefault(key, []).extend([w.high.forward(g) for g in group] for group in limbs)
        return terms

    def of_z(self, rows, centre, terms):
        """Returns the form's box."""
        groups, losses = {}, []
        for key, each in terms.items():
            groups[key], lost = shortened(list(zip(*each, strict=True)), self.doubled)
            losses.append(lost)
        radii = [reduce(add, map(abs, group)) for group in chain(*groups.values())]
        limbs = [(w, limb) for w in rows.weights for limb in self.remainders[w.source]]
        apart = replace(rows, weights=[replace(w, source=k) for k, (w, _) in enumerate(limbs)])
        (lower, upper), spreads = aligned(apart.interval([limb for _, limb in limbs], centre), losses + radii)
        loss, spread = (sum(some, zeros(len(lower))) for some in (spreads[: len(losses)], spreads))
        self.z = groups, (lower - loss, upper + loss)
        return lower - spread, upper + spread

    def of_dh(self, frame):
        (groups, remainder), self.doubled = self.z, len(self.groups) < self.last_doubled
        if not groups:
            groups, remainder = self._new(*fine(frame.range))
            remainder = short_limbs(*remainder, self.doubled) if groups else [frame.range]
        else:
            lower, upper, least, most = fine([*remainder, frame.origin, frame.origin])
            remainder = short_limbs(lower - most, upper - least, self.doubled)
            if frame.relu:
                groups, remainder = self._through_relu(frame, groups, remainder)
                remainder = short_limbs(*remainder, self.doubled)
        self.groups.append(groups)
        self.remainders.append(remainder)

    def _through_relu(self, frame, groups, remainder):
        s, passed, losses = frame.chords, {}, []
        for key, limbs in groups.items():
            passed[key], lost = shortened([[s * limb for limb in g] for g in zip(*limbs, strict=True)], self.doubled)
            losses.append(lost)
        gap = zeros(len(s)), (-s * frame.lower).combined((filled(ONE, len(s)) - s) * frame.upper, max)
        ends, losses = aligned([*gap, *(s * end for end in chain(*remainder))], losses)
        lower, upper = reduce(add, ends[2::2]), reduce(add, ends[3::2])
        (new, left), loss = self._new(*ends[:2]), reduce(add, losses)
        return passed | new, (lower + left[0] - loss, upper + left[1] + loss)

    def _new(self, lower, upper):
        """The next block's own generators, and what they leave of the interval."""
        block = len(self.groups)
        places = [place for at, place in self.generators if at == block]
        halves = (upper - lower).times(Q(1, 2)).rounded(lower.unit, down).relu()
        groups, taken = {}, [ZERO] * len(lower)
        for first in range(0, len(places), GROUP):
            group = places[first : first + GROUP]
            lengths = [halves * Vector([i == place for i in range(len(lower))]) for place in group]
            units = in_units([[length] for length in lengths], SHORT)
            groups[block, first] = [[length.rounded(u, up) for length, u in zip(lengths, units, strict=True)]]
            for place in group:
                taken[place] = halves[place]
        return groups, (lower + Vector.of(taken), upper - Vector.of(taken))
