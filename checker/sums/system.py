"""The linear rows of a problem in one arithmetic: z = sum(weights * activated sources) + bias ± slack."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal
from typing import TYPE_CHECKING

import numpy as np

from checker.arithmetic.rational import Rational
from checker.arithmetic.tensors import Arithmetic, Interval, Tensor, Weights
from checker.errors import Rejected
from checker.maps.linear import Dense
from checker.records import record
from checker.statement.formula import Atom
from checker.statement.graph import Activation, Graph, Term

if TYPE_CHECKING:
    from checker.curves.signs import Signs
    from checker.float32.slack import Slack

PARTIAL = Activation.RECIPROCAL, Activation.SQRT, Activation.LOG  # undefined at 0 or below it
LINEAR = Activation.IDENTITY, Activation.INTEGER
CURVED = frozenset(Activation) - {*LINEAR, Activation.RELU}  # curves and products


@record
class Rows:
    weights: list[Weights]
    bias: Tensor
    slack: Tensor
    activation: Activation = Activation.IDENTITY
    signs: Signs | None = None  # where it matters that a box stays above 0
    rounding: Slack | None = None  # of float32 execution: more slack, which depends on the node

    @staticmethod
    def between(weights: list[Weights], bias: Interval, activation: Activation = Activation.IDENTITY) -> Rows:
        """From bounds on the bias, which are in one unit."""
        low, high = bias
        return Rows(
            weights, low.like(high.ints + low.ints).halved(), low.like(high.ints - low.ints).halved(), activation
        )


@record
class Planes:
    """Facets: for these ReLUs of a block, h plus the value of the row is at most 0."""

    columns: np.ndarray
    rows: Rows  # for all the block's variables


@record
class System:
    arithmetic: Arithmetic
    blocks: list[Rows]
    variables: list[np.ndarray]  # each block's, by their numbers in the graph, ascending: a fold drops some
    first_output: int
    curved: bool  # whether any block has a shape
    precise: bool = False  # whether every block is treated as a wide one
    facets: Sequence[dict[int, Planes]] = ()  # a fold's families, by block

    @staticmethod
    def of(graph: Graph, arithmetic: Arithmetic, rounded: bool = True) -> System:
        """Unless `rounded`, the rows are those over the reals."""
        blocks = [
            Rows.between(
                [arithmetic.weights(t) for t in block.terms], arithmetic.interval(block.bias), block.activation
            )
            for block in graph.blocks
        ]
        guarded = {k for k, block in enumerate(graph.blocks) if block.activation in PARTIAL}
        for k, block in reversed([*enumerate(graph.blocks)]):
            if rounded and block.rounding is not None:
                from checker.float32.slack import Slack

                blocks[k] = replace(blocks[k], rounding=Slack.of(block.name, block.rounding, arithmetic))
            elif k in guarded:
                from checker.curves.signs import Signs

                guarded |= {t.source for t in block.terms if graph.blocks[t.source].activation in LINEAR}
                blocks[k] = replace(blocks[k], signs=Signs(block.terms))
        variables = np.split(np.arange(graph.starts[-1]), graph.starts[1:-1])
        curved = any(block.activation in CURVED for block in graph.blocks)
        return System(arithmetic, blocks, variables, int(graph.starts[-2]), curved)

    def locate(self, variables: np.ndarray, rule: str) -> dict[int, tuple[np.ndarray, np.ndarray]]:
        """For each block that has some of these variables: their places in the list, and their columns."""
        found = {}
        for block, present in enumerate(self.variables):
            if len(present):
                (places,) = ((present[0] <= variables) & (variables <= present[-1])).nonzero()
                columns = present.searchsorted(variables[places])
                if len(places) and (present[columns] == variables[places]).all():
                    found[block] = places, columns
        if sum(len(places) for places, _ in found.values()) != len(variables):
            raise Rejected(rule, "it names a variable that does not exist, or that was folded away")
        return found

    def atoms(self, atoms: Sequence[Atom]) -> Rows:
        """The left-hand sides of atoms, as one more block."""
        weights = []
        for source, sides in ((0, [a.inputs for a in atoms]), (len(self.blocks) - 1, [a.outputs for a in atoms])):
            entries = [(row, index, value) for row, side in enumerate(sides) for index, value in side.items()]
            if entries:
                weights.append(self.arithmetic.weights(self.matrix(source, len(atoms), entries)))
        return Rows.between(weights, self.arithmetic.interval(Rational.of_decimals(atom.constant for atom in atoms)))

    def matrix(self, source: int, height: int, entries: list[tuple[int, int, Decimal]]) -> Term:
        rows, indices, values = zip(*entries, strict=True)
        first = self.first_output if source else 0
        ((_, columns),) = self.locate(np.array(indices) + first, "refute").values()
        exact = Rational.of_decimals(values)
        ints = np.zeros((height, len(self.variables[source])), dtype=object)
        ints[rows, columns] = exact.ints
        return Term(source, Dense(ints.shape[1], height), exact.like(ints))
