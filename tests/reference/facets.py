"""The planes of a fold's families."""

from dataclasses import replace

from tests.reference.exact import ZERO, Matrix, Vector, zeros
from tests.reference.limbs import Rows, Weights, fine, limb
from tests.reference.packed import Bounds, as_multipliers, distinct, located, require, unpacked
from tests.reference.sums import Advice, floor_sum, parts, walk


def family(system, node, entries):
    """By block: the ReLUs that have a facet, and the planes' rows."""
    named = [distinct(unpacked(entry["variables"])) for entry in entries]
    blocks = [{located(system, v)[0] for v in variables} for variables in named]
    require(all(len(found) == 1 for found in blocks), "an entry is about one block")
    blocks = [found.pop() for found in blocks]
    require(blocks == sorted(set(blocks)) and all(system[b].relu for b in blocks), "the blocks are not ReLUs in order")
    bounds = Bounds(system, [node], {})
    return {b: (own, planes(bounds, b, own, entry)) for b, own, entry in zip(blocks, named, entries, strict=True)}


def planes(bounds, block, named, entry):
    system, sources = bounds.system, distinct(unpacked(entry["sources"]))
    require(all(located(system, v)[0] < block for v in sources), "a source is not in an earlier block")
    pairs = [(v, source) for v in named for source in sources]
    given = dict(zip(pairs, unpacked(entry["weights"], "float32", len(pairs)), strict=True))
    own, weights = system[block], []
    for source, earlier in enumerate(system[:block]):
        entries = [given.get((v, u), ZERO) for v in own.variables for u in earlier.variables]
        if any(value != 0 for value in entries):
            matrix = Matrix(Vector.of(entries), len(earlier.variables))
            weights.append(Weights(source, limb(matrix), Matrix(zeros(len(entries)), matrix.width), ZERO))
    nothing = zeros(len(own.variables))
    phases = Rows(own.variables, False, weights, nothing, nothing), replace(own, weights=own.weights + weights)
    bias = Vector.of(
        -max(upper_bound(bounds, block, rows, v) for rows in phases) if v in named else ZERO for v in own.variables
    )
    return Rows.between(own.variables, False, weights, *fine([bias, bias]))


def upper_bound(bounds, block, rows, variable):
    frames, y = bounds.frames[0][:block], as_multipliers(-(v == variable) for v in rows.variables)
    visits = walk(bounds.system, frames, bounds.alive, rows, y, Advice())
    found = [part for visit in visits for part in parts(frames[visit.block], visit.c, visit.y)]
    return -floor_sum([-rows.centre(frames)[1][rows.variables.index(variable)], *found])
