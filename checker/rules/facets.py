"""Planes above ReLUs, which a sum may use in place of their chords.

A ReLU's h is 0 or z. So with any weights, h + weights * (the earlier h) is at most the greater of two linear functions,
and a Farkas sum bounds each. That is an inequality like an atom, and it holds wherever the fold's rows do.
"""

from dataclasses import replace

import numpy as np

from checker.arithmetic.arrays import beside, dot, host, nearest, negative, only, take
from checker.arithmetic.tensors import Tensor
from checker.errors import Rejected
from checker.format.steps import ANY_INDEX, SLOPE_ONE, Facets, Family, PackedSums, Portions, unpack, unpack_indices
from checker.maps.tiled import term
from checker.rules.packed import Summer
from checker.statement.graph import Activation
from checker.sums.advice import Sloped, with_slopes
from checker.sums.farkas import Columns, Leant
from checker.sums.system import Planes, Rows, System
from checker.sums.view import View
from checker.tree.nodes import Nodes
from checker.workers import Workers


def family(system: System, step: Family, node: Nodes, workers: Workers) -> dict[int, Planes]:
    """By block, ascending."""
    found: dict[int, Planes] = {}
    for facets in step.blocks:
        located = system.locate(unpack_indices(facets.variables, ANY_INDEX, distinct=True), "facets")
        if [system.blocks[block].activation for block in located] != [Activation.RELU]:
            raise Rejected("facets", "the variables are not those of one block of ReLUs")
        ((block, (_, columns)),) = located.items()
        if block <= max(found, default=0):
            raise Rejected("facets", "the blocks do not ascend")
        found[block] = planes(system, block, columns, facets, node, workers)
    return found


def planes(system: System, block: int, columns: np.ndarray, step: Facets, node: Nodes, workers: Workers) -> Planes:
    arithmetic, own = system.arithmetic, system.blocks[block]
    sources = unpack_indices(step.sources, ANY_INDEX, distinct=True)
    located = system.locate(sources, "facets")  # first, so that the weights are no more than the budget has counted
    if max(located, default=0) >= block:
        raise Rejected("facets", "a source is not in an earlier block")
    floats, weights = unpack(step.weights, "<f4", (len(columns), len(sources))), []
    order = np.full(len(system.variables[block]), len(columns))  # the other ReLUs get the last row, which is 0
    order[columns] = np.arange(len(columns))
    for source, (places, named) in located.items():
        matrix = np.zeros((len(columns) + 1, len(system.variables[source])))
        matrix[:-1, named] = floats[:, places]
        if matrix.any():  # any weights will do, so the rounded ones are the planes' own
            weights.append(replace(arithmetic.weights(term(source, matrix, order)), low=None, error=None))

    def greatest(rows: Rows) -> np.ndarray:
        view = View(replace(system, blocks=[*system.blocks[:block], rows]), node)
        view.centre(block)  # before the threads need it

        def add(sums: Sloped) -> np.ndarray:
            return view.bound_variables(block, sums.node, columns[sums.sums], np.ones(len(sums.node), bool), sums)

        return np.concatenate(Summer(view, workers).map(block, PackedSums(), np.zeros_like(columns), "facets", add))

    bias = np.zeros(len(order))
    inactive = greatest(Rows.between(weights, arithmetic.interval(bias)))
    active = greatest(replace(own, weights=[*own.weights, *weights]))
    bias[columns] = -np.maximum(inactive, active)
    return Planes(columns, Rows.between(weights, arithmetic.interval(bias)))


class Leaning:
    """The multipliers that a step's sums give to a family's facets: portions of the ReLUs' negative coefficients."""

    def __init__(self, view: View, step: Portions, count: int) -> None:
        if step.family >= len(view.system.facets):
            raise Rejected("facets", "the fold has no such family")
        self.planes = view.system.facets[step.family]
        ends = np.cumsum([0, *(len(each.columns) for each in self.planes.values())])
        values = unpack(step.values, "u1", (int(ends[-1]), count))
        if values.max(initial=0) > SLOPE_ONE:
            raise Rejected("facets", "a portion is above 1")
        self.values = dict(zip(self.planes, np.split(values, ends[1:]), strict=False))
        self.constants = {block: view.atom_constants(each.rows) for block, each in self.planes.items()}

    def __call__(self, sums: Sloped, block: int, c: Tensor, columns: Columns) -> Leant | None:
        """A facet's own h counts as dh. That leaves out its image, which is not negative."""
        if block not in self.planes:
            return None
        planes, constants = self.planes[block], self.constants[block]
        least = only(constants.ints, columns)
        portions = with_slopes(least[:1] * 0, columns, planes.columns, self.values[block][:, sums.sums])
        multipliers = c.like(nearest(negative(c.ints) * beside(c.ints, -portions)))
        total = dot(multipliers.ints, take(beside(c.ints, least), sums.node))
        unit = constants.like(constants.ints[:, :1]).take(sums.node)
        return Leant(planes.rows, multipliers, multipliers.product(unit, host(total)[:, None]))
