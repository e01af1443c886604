"""Farkas sums: a written one in rationals, and a packed one in limbs."""

from dataclasses import dataclass, field
from functools import reduce
from operator import add

from tests.reference.exact import ZERO, Vector, nearest, power, zeros
from tests.reference.limbs import FINEST, MULTIPLIER, enclosure, unit


def written_least(blocks, lower, upper, multipliers, constant, coefficients):
    """The least value of constant + sum(coefficient * h) + sum(multiplier * row), on boxes for all variables."""
    left = [Vector.of(coefficients.get(v, ZERO) for v in block.variables) for block in blocks]
    for block, y in zip(blocks, multipliers, strict=True):
        constant += (y * block.bias).total()
        for source, matrix in block.terms:
            left[source] += matrix.backward(y)
    for block, cs, ys in zip(blocks, left, multipliers, strict=True):
        for v, c, y in zip(block.variables, cs, ys, strict=True):
            corners = [lower[v], upper[v], *([ZERO] if block.relu and lower[v] < 0 < upper[v] else [])]
            constant += min(c * (max(z, ZERO) if block.relu else z) - y * z for z in corners)
    return constant


@dataclass
class Advice:
    """For one sum. The slopes and the offsets are a vector for each block that has any."""

    slopes: dict = field(default_factory=dict)
    offsets: dict = field(default_factory=dict)
    stop: int = 0
    facets: dict = field(default_factory=dict)  # by block: the planes' rows, their constants, and the portions


@dataclass
class Visit:
    block: int
    c: Vector
    y: Vector
    constants: tuple = ()  # the part of the block's facets, if it has any


def coefficients(terms, offsets):
    """The sum of the terms, and the offsets, in one unit."""
    total, finest = terms[0], power(FINEST)
    if len(terms) > 1:
        room = 1 << len(terms).bit_length()
        common = max(term.unit for term in terms) * room
        total, finest = reduce(add, (term.rounded(common, nearest) for term in terms)), common * room
    common = max(finest, unit([total, offsets], MULTIPLIER - 1) if offsets else unit([total], MULTIPLIER))
    return total.rounded(common, nearest), offsets and offsets.rounded(common, nearest)


def follow(frame, c, slopes):
    """The multipliers of a block's rows, before the offsets."""
    if not frame.relu:
        return c
    lower, upper = ((c * s).rounded(c.unit, nearest) for s in (slopes or frame.chords, frame.chords))
    return Vector([a if n > 0 else b for n, a, b in zip(c.ints, lower.ints, upper.ints, strict=True)], c.unit)


def walk(system, frames, alive, head, y, advice, kept=()):
    """Visits the blocks that y * head reaches, last first. The rows of the variables in `kept` get 0."""
    terms = [[] for _ in frames]
    for w in head.weights:
        terms[w.source].append(w.high.backward(y))
    for block in reversed(range(len(frames))):
        rows, offsets = system[block], advice.offsets.get(block)
        if offsets:
            c, offsets = coefficients(terms[block] or [offsets.times(0)], offsets)
        elif terms[block]:
            c, _ = coefficients([term * alive[block] for term in terms[block]], None)
        else:
            continue
        if block <= advice.stop and not offsets:
            yield Visit(block, c, zeros(len(c)))
            continue
        constants = ()
        if block in advice.facets:
            planes, least, portions = advice.facets[block]
            m = ((-c).relu() * portions).rounded(c.unit, nearest)
            c, constants = c + m, ((m * least).total(),)
            for w in planes.weights:
                terms[w.source].append(w.high.backward(m))
        y = follow(frames[block], c, advice.slopes.get(block))
        y = y + offsets if offsets else y
        y = y * Vector([v not in kept for v in rows.variables]) if kept else y
        yield Visit(block, c, y, constants)
        for w in rows.weights:
            terms[w.source].append(w.high.backward(y))


def least_product(y, lower, upper):
    return (y * lower).combined(y * upper, min)


def at_ends(frame, c, y):
    """The terms c * dh - y * dz, at the lower and at the upper ends."""
    return (-y if frame.relu else c - y) * frame.lower, (c - y) * frame.upper


def parts(frame, c, y):
    """Their sum is a block's part in the least value."""
    lower, upper = at_ends(frame, c, y)
    terms = lower.combined(upper, (lambda a, b: min(a, 0, b)) if frame.relu else min)
    first, *rest = [least_product(y, *centre).total() for centre in frame.centres] or [ZERO]
    return [first + terms.total() - c.unit * frame.mass, *rest]


def floor_sum(values):
    return enclosure([Vector.of([value]) for value in values])[0][0]
