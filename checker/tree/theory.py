"""What the rules reason about: the problem's rows in both arithmetics, and its atoms."""

from collections import Counter
from dataclasses import field, replace
from functools import cached_property, lru_cache

import numpy as np

from checker.arithmetic.arrays import Placer
from checker.arithmetic.limbs import Limbs
from checker.arithmetic.tensors import Rationals
from checker.errors import Rejected
from checker.records import record
from checker.statement.graph import Activation, Graph
from checker.statement.problem import Problem, outward
from checker.sums.frame import propagate
from checker.sums.system import CURVED, Rows, System
from checker.tree.lemmas import Assumptions, Lemmas
from checker.tree.nodes import NO_LEMMA, Box, Nodes


@record
class Remainder:
    """What a step leaves open."""

    children: Nodes | None = None
    staying: Nodes | None = None
    unrefuted: Nodes | None = None  # the step meant to close these
    reasons: list[str] = field(default_factory=list)  # for each of them
    leaves: int = 0
    declared: dict[int, Assumptions] = field(default_factory=dict)  # new lemmas


def block_names(graph: Graph) -> dict[str, int]:
    """Blocks by name. One that shares its name is called name#number."""
    counts = Counter(block.name for block in graph.blocks)
    return {b.name if counts[b.name] == 1 else f"{b.name}#{k}": k for k, b in enumerate(graph.blocks)}


def first_boxes(problem: Problem, system: System) -> list[Box]:
    inputs = outward(problem.lower, upper=False)[None], outward(problem.upper, upper=True)[None]
    lift = system.arithmetic.lift
    hidden = propagate(system, (lift(inputs[0]), lift(inputs[1])))[1:]
    return [inputs, *((low.floor(), high.ceil()) for low, high in hidden)]


class Theory:
    def __init__(self, problem: Problem, inputs_only: bool = False, placer: Placer = np.asarray) -> None:
        """With `inputs_only`, no atom that mentions an output may be used."""
        self.problem, self.inputs_only = problem, inputs_only
        try:
            self.whole = System.of(problem.graph, Limbs(placer))
            self.first_boxes = first_boxes(problem, self.whole)
        except OverflowError:  # written steps can do without the limbs
            if problem.graph.rounded or any(block.activation in CURVED for block in problem.graph.blocks):
                raise
            self.whole, self.first_boxes = self.exact, first_boxes(problem, self.exact)
        self.packed = self.whole  # until a fold
        self.before_fold: list[Box] | None = None
        self.owner = {atom: k for k, case in enumerate(problem.formula.cases) for atom in case.atoms}
        self.lemmas = Lemmas()
        self.atom_rows = lru_cache(256)(self.build_atom_rows)

    @cached_property
    def exact(self) -> System:
        return System.of(self.problem.graph, Rationals())

    @cached_property
    def names(self) -> dict[str, int]:
        return block_names(self.problem.graph)

    @property
    def in_limbs(self) -> bool:
        return isinstance(self.whole.arithmetic, Limbs)

    def root(self) -> Nodes:
        boxes, blocks = list(self.first_boxes), self.problem.graph.blocks
        boxes += [
            (np.full((1, block.size), -np.inf), np.full((1, block.size), np.inf)) for block in blocks[len(boxes) :]
        ]
        whole = frozenset(k for k, block in enumerate(blocks) if block.activation is Activation.INTEGER)
        return Nodes(np.array([0]), boxes, [frozenset([0])], np.array([NO_LEMMA]), whole)

    def unframed(self, block: int) -> str:
        """Why no sum can pass this block."""
        name, activation = self.problem.graph.blocks[block].name, self.problem.graph.blocks[block].activation
        if activation in CURVED:
            return f"the box of {name!r} is not shown to be inside the domain of {activation}, and of a workable size"
        return f"the box of {name!r} is unbounded: it comes after a domain that the root's box was not inside"

    def unfolded(self, nodes: Nodes) -> Nodes:
        """With a box for every variable of the graph."""
        if self.before_fold is None:
            return replace(nodes, boxes=list(nodes.boxes))
        boxes = []
        starts = self.problem.graph.starts
        for old, new, kept, start in zip(self.before_fold, nodes.boxes, self.packed.variables, starts, strict=False):
            low, high = (np.repeat(end, len(nodes.ids), 0) for end in old)
            low[:, kept - start], high[:, kept - start] = new
            boxes.append((low, high))
        return replace(nodes, boxes=boxes)

    def build_atom_rows(self, system: System, atoms: tuple[int, ...]) -> Rows:
        return system.atoms([self.problem.formula.atoms[atom] for atom in atoms])

    def require_atoms(self, nodes: Nodes, node: np.ndarray, atoms: list[int], multipliers: np.ndarray) -> None:
        """Rejects unless each sum's multipliers are at least 0, and are 0 on atoms that do not hold at its node."""
        formula = self.problem.formula
        if any(atom >= len(formula.atoms) for atom in atoms):
            raise Rejected("refute", "it names an atom that does not exist", int(nodes.ids[0]))
        usable = [not (self.inputs_only and formula.atoms[atom].outputs) for atom in atoms]
        holding = {cases: [self.owner[atom] in cases for atom in atoms] for cases in set(nodes.cases)}
        holds = np.array([holding[cases] for cases in nodes.cases], bool)[node] & np.array(usable, bool)
        for wrong, reason in (
            (multipliers < 0, "has a negative multiplier"),
            ((multipliers != 0) & ~holds, "may not be used here"),
        ):
            if wrong.any():
                row, column = np.argwhere(wrong)[0]
                raise Rejected("refute", f"atom {atoms[column]} {reason}", int(nodes.ids[node[row]]))
