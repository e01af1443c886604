"""The rows that a `fold` derives."""

from dataclasses import replace

from tests.reference.exact import ZERO, Matrix, Vector, zeros
from tests.reference.limbs import Rows, Weights, added, fine, magnitude
from tests.reference.packed import Bounds, as_multipliers
from tests.reference.sums import Advice, floor_sum, parts, walk


def fold(system, node, keep):
    bounds = Bounds(system, [node], {})
    return [folded_rows(bounds, block, set(keep)) for block in range(len(system))]


def folded_rows(bounds, block, keep):
    system, frames = bounds.system, bounds.frames[0][:block]
    rows, masks = system[block], [[v in keep for v in earlier.variables] for earlier in system]
    variables = [v for v in rows.variables if v in keep]
    if not block or not variables:
        return Rows(variables, rows.relu, [], zeros(len(variables)), zeros(len(variables)))

    def kept(source, vector):
        return [x for x, wanted in zip(vector, masks[source], strict=True) if wanted]

    # First z - sum(entries * dh) is enclosed, ...
    entries, lower, upper = {}, [], []
    for variable, least, most in zip(variables, *(kept(block, end) for end in rows.centre(frames)), strict=True):
        below, above = [least], [-most]
        y = as_multipliers(v == variable for v in rows.variables)
        for visit in walk(system, frames, bounds.alive, rows, y, Advice(), keep):
            entries.setdefault(visit.block, []).extend(kept(visit.block, visit.c))
            c = visit.c * Vector([not wanted for wanted in masks[visit.block]])
            below += parts(frames[visit.block], c, visit.y)
            above += parts(frames[visit.block], -c, -visit.y)
        lower.append(floor_sum(below))
        upper.append(-floor_sum(above))

    # ... and then z - sum(high * h).
    weights, shifts, spreads = [], [], []
    for source, values in entries.items():
        if any(value != 0 for value in values):
            w, frame = Weights.of(source, Matrix(Vector.of(values), sum(masks[source]))), frames[source]
            weights.append(replace(w, low=Matrix(zeros(len(values)), w.high.width), error=ZERO))
            shifts.append(-w.high.forward(Vector.of(kept(source, frame.image))))
            spreads += w.beyond_high(Vector.of(kept(source, magnitude(*frame.range))))
    bias = added([Vector.of(lower), Vector.of(upper)], *([x, x] for x in shifts), *([-x, x] for x in spreads))
    return Rows.between(variables, rows.relu, weights, *fine(bias))
