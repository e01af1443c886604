"""Units, rows with slack, and frames. The names are those of docs/arithmetic.md."""

from dataclasses import dataclass
from functools import reduce
from operator import add

from tests.reference.exact import ZERO, Matrix, Q, Vector, down, filled, nearest, power, toward_zero, up

MULTIPLIER, SHORT, LIGHT, COLUMN, ROW, FINE, ERROR = 24, 20, 28, 28, 31, 44, 8
FINEST, WIDE, HALF = -400, 4096, Q(1, 2)


def unit(vectors, bits):
    """The finest in which all entries are below 2^bits."""
    peak = max(vector.largest() for vector in vectors)
    if peak == 0:
        return power(FINEST)
    if peak.log2() >= 400:
        raise OverflowError
    return power(max(peak.log2() + 1 - bits, FINEST))


def outward(ends, common):
    """Lower and upper ends take turns."""
    return [end.rounded(common, up if index % 2 else down) for index, end in enumerate(ends)]


def fine(ends):
    return outward(ends, unit(ends, FINE))


def short(ends):
    return outward(ends, unit(ends, SHORT))


def light(ends):
    coarse = unit(ends, SHORT)
    norm = sum((abs(end).rounded(coarse, up).total() for end in ends), ZERO)
    return outward(ends, unit([Vector.of([norm])], LIGHT))


def enclosure(terms, spreads=()):
    """Bounds on sum(terms) ± sum(spreads)."""
    common = unit([*terms, *spreads], FINE)
    lower = reduce(add, (term.rounded(common, down) for term in [*terms, *(-spread for spread in spreads)]))
    return lower, reduce(add, (term.rounded(common, up) for term in [*terms, *spreads]))


def added(*intervals):
    """A sum of intervals. The lower and the upper end each have a unit of their own."""
    lower, upper = zip(*intervals, strict=True)
    return enclosure(lower)[0], enclosure(upper)[1]


def magnitude(lower, upper):
    return abs(lower).combined(abs(upper), max)


def limb(matrix):
    coarse = unit([matrix.entries], SHORT)
    sizes = Matrix(abs(matrix.entries).rounded(coarse, up), matrix.width)
    columns, rows = (Vector(list(map(sum, lines)), coarse) for lines in (sizes.columns, sizes.rows))
    common = max(unit([columns], COLUMN), unit([rows], ROW), coarse * power(-SHORT))
    return Matrix(matrix.entries.rounded(common, nearest), matrix.width)


@dataclass
class Weights:
    source: int
    high: Matrix
    low: Matrix
    error: Q

    @staticmethod
    def of(source, matrix):
        floats = Vector.of(x.float64(nearest) for x in matrix.entries)
        high = limb(Matrix(floats, matrix.width))
        low = limb(Matrix(floats - high.entries, matrix.width))
        error = (floats - high.entries - low.entries).largest() + (matrix.entries - floats).largest()
        return Weights(source, high, low, error.rounded(unit([Vector.of([error.float64(up)])], ERROR), up))

    def errors(self, size):
        return filled(self.error * size.total(), len(self.high.rows))

    def beyond_high(self, size):
        """What the rest of the weights can add to each row, if the operand's entries are at most this large."""
        return [abs(self.low).forward(size), self.errors(size)]


@dataclass
class Rows:
    """z = sum(weights * h) + bias ± slack, for these variables."""

    variables: range | list
    relu: bool
    weights: list
    bias: Vector
    slack: Vector

    @staticmethod
    def of(block):
        bias = fine([Vector.of(x.float64(direction) for x in block.bias) for direction in (down, up)])
        return Rows.between(block.variables, block.relu, [Weights.of(*term) for term in block.terms], *bias)

    @staticmethod
    def between(variables, relu, weights, lower, upper):
        return Rows(variables, relu, weights, (upper + lower).times(HALF), (upper - lower).times(HALF))

    def centre(self, frames):
        """Bounds on z - sum(high * dh)."""
        terms, spreads = [self.bias], [self.slack]
        for w in self.weights:
            frame = frames[w.source]
            terms += [w.high.forward(frame.image), w.low.forward(frame.image)]
            spreads += [w.errors(abs(frame.image)), *w.beyond_high(magnitude(*frame.range))]
        return enclosure(terms, spreads)

    def interval(self, ranges, centre):
        """Bounds on z, from a range of dh for each earlier block."""
        intervals = [centre]
        for w in self.weights:
            lower, upper = ranges[w.source]
            middle, radius = w.high.forward(upper + lower).times(HALF), abs(w.high).forward(upper - lower).times(HALF)
            intervals += (middle, middle), (-radius, radius)
        return added(*intervals)


class Frame:
    """One block at one node. `centres` is a list of intervals, whose sum holds dz - sum(high * dh)."""

    def __init__(self, relu, box, centre, wide):
        ends = fine([*box, *centre])
        nearest_zero = ends[0].relu().combined(ends[1], min)
        self.origin = nearest_zero.rounded(unit([nearest_zero], SHORT), toward_zero)
        ends = [end - self.origin for end in ends]
        self.lower, self.upper, *centre = light(ends)
        self.centres = [centre] if centre else []
        if centre and wide:
            first = centre[0]
            self.centres = [(first, first), light(added(ends[2:], (-first, -first)))]
        self.relu, self.image, self.range = relu, self.origin, short(ends[:2])
        self.reach = magnitude(self.lower, self.upper)
        if relu:
            self.image, self.range = self.origin.relu(), short([end.relu() for end in ends[:2]])
            self.lower, self.upper = -(-self.lower).relu(), self.upper.relu()
            self.reach = self.upper
            ends = zip(self.lower.ints, self.upper.ints, strict=True)
            chords = [u and down(u << MULTIPLIER, u - low) for low, u in ends]
            self.chords = Vector(chords, power(-MULTIPLIER))
        self.mass = self.reach.total()
