"""Rules that replace a node by children that cover it."""

from itertools import chain

import numpy as np

from checker.arithmetic.rational import Rational
from checker.errors import Rejected
from checker.format.steps import ANY_INDEX, Cases, PackedSplit, Shave, Split, Variable, ratio, unpack, unpack_indices
from checker.limits import MAX_SHAVED
from checker.statement.problem import outward
from checker.tree.nodes import Nodes
from checker.tree.theory import Remainder, Theory


def cases(theory: Theory, step: Cases, node: Nodes) -> Remainder:
    formula = theory.problem.formula
    if not any(step.disjunction in formula.cases[case].ors for case in node.cases[0]):
        raise Rejected("cases", f"disjunction {step.disjunction} does not hold here")
    branches = formula.ors[step.disjunction]
    if len(step.children) != len(branches):
        raise Rejected("cases", f"the disjunction has {len(branches)} cases, not {len(step.children)}")
    children = node.select(np.zeros(len(branches), int))
    children.ids = np.array(step.children, int)
    return Remainder(Branches(theory, children, branches))


class Branches(Nodes):
    """Copies of one node. Each gains its case when it is selected, since a box for every one could fill the memory."""

    def __init__(self, theory: Theory, copies: Nodes, branches: list[int]) -> None:
        super().__init__(**vars(copies))
        self.theory, self.branches = theory, branches

    def select(self, places: np.ndarray) -> Nodes:
        children = super().select(places)
        assume_cases(self.theory, children, [self.branches[place] for place in places.tolist()])
        return children


def assume_cases(theory: Theory, children: Nodes, branches: list[int]) -> None:
    """Gives each node one more case, and its bounds."""
    formula = theory.problem.formula
    children.cases = [held | {branch} for held, branch in zip(children.cases, branches, strict=True)]
    for upper in False, True:
        sides = [formula.cases[branch].upper if upper else formula.cases[branch].lower for branch in branches]
        if limits := [limit for side in sides for limit in side.values()]:
            places, inputs = np.arange(len(sides)).repeat([*map(len, sides)]), np.fromiter(chain(*sides), int)
            present = theory.packed.variables[0]
            kept = np.isin(inputs, present)
            columns, to = present.searchsorted(inputs[kept]), outward(limits, upper)[kept]
            children.narrow_at(0, places[kept], columns, np.full(len(to), upper), to)


def halves(theory: Theory, parents: Nodes, variables: np.ndarray, ends: np.ndarray, ids: np.ndarray) -> Nodes:
    """Each parent twice: first with its variable at most ends[0], then with it at least ends[1]."""
    count = len(variables)
    children = parents.select(np.tile(np.arange(count), 2))
    children.ids = ids.ravel()
    for block, (places, columns) in theory.packed.locate(np.tile(variables, 2), "split").items():
        children.narrow_at(block, places, columns, places < count, ends.ravel()[places])
    return children


def split(theory: Theory, step: Split, node: Nodes) -> Remainder:
    point = Rational.of_ratios([ratio(step.at)])
    variable = np.array([number(theory, step.variable, "split")[1]])
    return Remainder(halves(theory, node, variable, np.stack([point.ceil(), point.floor()]), np.array(step.children)))


def packed_split(theory: Theory, step: PackedSplit, nodes: Nodes) -> tuple[np.ndarray, Nodes]:
    """Returns the places of the nodes that were split, and their children."""
    places = unpack_indices(step.nodes, len(nodes.ids), distinct=True)
    variables = unpack_indices(step.variables, ANY_INDEX, places.shape)
    points = unpack(step.points, "<f4", places.shape).astype(np.float64)
    ids = unpack_indices(step.children, ANY_INDEX, (2, len(places)))
    return places, halves(theory, nodes.select(places), variables, np.stack([points, points]), ids)


def shave(theory: Theory, step: Shave, node: Nodes) -> Remainder:
    """A point that is in none of the children meets all the bounds."""
    variables = unpack_indices(step.variables, ANY_INDEX)
    upper, points = unpack(step.upper, "u1", variables.shape) != 0, unpack(step.points, "<f4", variables.shape)
    if not 0 < len(variables) <= MAX_SHAVED or len(np.unique(2 * variables + upper)) != len(variables):
        raise Rejected("shave", f"it needs from 1 to {MAX_SHAVED} bounds, and none twice")
    children = node.select(np.zeros(len(variables), int))
    children.ids = unpack_indices(step.children, ANY_INDEX, variables.shape)
    for block, (places, columns) in theory.packed.locate(variables, "shave").items():
        children.narrow_at(block, places, columns, ~upper[places], points[places])
        node.narrow_at(block, places * 0, columns, upper[places], points[places])
    return Remainder(children, staying=node)


def number(theory: Theory, variable: Variable, rule: str) -> tuple[int, int]:
    """A variable's block, and its number in the graph."""
    graph, block = theory.problem.graph, theory.names.get(variable.block)
    if block is None or variable.index >= graph.blocks[block].size:
        raise Rejected(rule, f"there is no variable {variable.block!r}[{variable.index}]")
    return block, int(graph.starts[block]) + variable.index
