"""Affine forms at one node. The names are those of docs/forms.md."""

from functools import reduce
from itertools import chain
from operator import add

from tests.reference.exact import ONE, ZERO, Q, Vector, down, filled, nearest, power, up, zeros
from tests.reference.limbs import FINE, SHORT, fine, outward, short, unit

GROUP, SPAN = 64, 16


def in_units(generators, bits):
    """A unit for each generator of a group, given as its terms."""
    units = [unit(terms, bits) for terms in generators]
    return [max(own, max(units) * power(-SPAN)) for own in units]


def shortened(generators):
    """Adds up each generator's terms. Also returns by how much that may have moved an entry of the form."""
    count = len(generators[0])
    units = in_units(generators, SHORT - (count - 1).bit_length())
    sums = [reduce(add, (t.rounded(u, nearest) for t in terms)) for terms, u in zip(generators, units, strict=True)]
    return sums, filled(sum(units, ZERO) * Q(count, 2), len(sums[0]))


def aligned(ends, spreads=()):
    """In one fine unit: the ends rounded outward, and the spreads rounded up."""
    common = unit([*ends, *spreads], FINE)
    return outward(ends, common), [spread.rounded(common, up) for spread in spreads]


def narrow_by_forms(forms, nodes, rows, centres):
    """Makes the next block's form of z at each node, without the groups that move it at none."""
    terms = [form.terms(rows) for form in forms]
    moving = {key for each in terms for key, group in each.items() if any(any(g.ints) for g in chain(*group))}
    for form, node, own, centre in zip(forms, nodes, terms, centres, strict=True):
        box = form.of_z(rows, centre, {key: group for key, group in own.items() if key in moving})
        if own:
            node.narrow_all(rows.variables, *box)


class Forms:
    def __init__(self, generators):
        self.generators = generators  # of (block, place)
        self.groups, self.remainders = [], []  # of dh, for each block so far
        self.z = {}, None

    def terms(self, rows):
        """By group, the generators that each term of the rows passes on."""
        terms = {}
        for w in rows.weights:
            for key, group in self.groups[w.source].items():
                terms.setdefault(key, []).append([w.high.forward(g) for g in group])
        return terms

    def of_z(self, rows, centre, terms):
        """Returns the form's box."""
        groups, losses = {}, []
        for key, each in terms.items():
            groups[key], lost = shortened(list(zip(*each, strict=True)))
            losses.append(lost)
        radii = [reduce(add, map(abs, group)) for group in groups.values()]
        (lower, upper), spreads = aligned(rows.interval(self.remainders, centre), losses + radii)
        loss, spread = (sum(some, zeros(len(lower))) for some in (spreads[: len(losses)], spreads))
        self.z = groups, (lower - loss, upper + loss)
        return lower - spread, upper + spread

    def of_dh(self, frame):
        groups, remainder = self.z
        if not groups:
            groups, remainder = self._new(*fine(frame.range))
        else:
            lower, upper, least, most = fine([*remainder, frame.origin, frame.origin])
            remainder = short([lower - most, upper - least])
            if frame.relu:
                groups, remainder = self._through_relu(frame, groups, remainder)
        self.groups.append(groups)
        self.remainders.append(short(remainder))

    def _through_relu(self, frame, groups, remainder):
        s, passed, losses = frame.chords, {}, []
        for key, group in groups.items():
            passed[key], lost = shortened([[s * g] for g in group])
            losses.append(lost)
        gap = zeros(len(s)), (-s * frame.lower).combined((filled(ONE, len(s)) - s) * frame.upper, max)
        (*gap, lower, upper), losses = aligned([*gap, *(s * end for end in remainder)], losses)
        (new, left), loss = self._new(*gap), reduce(add, losses)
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
            groups[block, first] = [length.rounded(u, down) for length, u in zip(lengths, units, strict=True)]
            for place, length in zip(group, groups[block, first], strict=True):
                taken[place] = length[place]
        return groups, (lower + Vector.of(taken), upper - Vector.of(taken))
