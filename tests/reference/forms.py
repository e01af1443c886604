"""Affine forms at one node. The names are those of docs/forms.md."""

from functools import reduce
from operator import add

from tests.reference.exact import ONE, ZERO, Q, Vector, down, filled, nearest, power, zeros
from tests.reference.limbs import SHORT, added, enclosure, fine, short, unit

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


def widened(interval, spreads):
    if not spreads:
        return interval
    return added(interval, enclosure([], spreads))


class Forms:
    def __init__(self, generators):
        self.generators = generators  # of (block, place)
        self.groups, self.remainders = [], []  # of dh, for each block so far
        self.z = None

    def of_z(self, rows, centre):
        """Makes the next block's form of z, and returns its box."""
        terms = {}
        for w in rows.weights:
            for key, group in self.groups[w.source].items():
                terms.setdefault(key, []).append([w.high.forward(g) for g in group])
        groups, losses = {}, []
        for key, each in terms.items():
            groups[key], lost = shortened(list(zip(*each, strict=True)))
            losses.append(lost)
        remainder = widened(rows.interval(self.remainders, centre), losses)
        self.z = groups, remainder
        return widened(remainder, [reduce(add, map(abs, group)) for group in groups.values()])

    def of_dh(self, frame):
        if not self.groups:
            groups, remainder = self._new(frame.range)
        else:
            groups, remainder = self.z
            remainder = short(added(remainder, (-frame.origin, -frame.origin)))
        if frame.relu:
            s, old, losses = frame.chords, groups, []
            gap = (-s * frame.lower).combined((filled(ONE, len(s)) - s) * frame.upper, max)
            groups, left = self._new(added((zeros(len(s)), gap)))
            for key, group in old.items():
                groups[key], lost = shortened([[s * g] for g in group])
                losses.append(lost)
            remainder = widened(added(left, [s * end for end in remainder]), losses)
        self.groups.append(groups)
        self.remainders.append(short(remainder))

    def _new(self, interval):
        """The next block's own generators, and what they leave of the interval."""
        block = len(self.groups)
        places = [place for at, place in self.generators if at == block]
        if not places:
            return {}, interval
        lower, upper = fine(interval)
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
