"""The shape of a proof, from one pass over its steps. Nothing is checked here."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from checker.errors import Rejected
from checker.format.steps import (
    ANY_INDEX,
    Batch,
    Cases,
    Clause,
    Forget,
    Lemma,
    Shave,
    Split,
    Step,
    Variable,
    indices,
    ratio,
    unpack,
    unpack_indices,
)
from checker.tree.replay import node_ids
from verifier.explain.names import Names

SMALL = 160  # nodes and steps, up to which a proof is kept whole
TOP_DEPTH, TOP_NODES = 16, 30_000  # of what is kept of a larger one
INPUT, NEURON, OTHER = "input", "neuron", "other"  # what made a node


@dataclass(eq=False, slots=True)
class Node:
    id: int
    depth: int
    assumes: tuple[int, bool, float] | int | None = None  # a variable, whether it is at most the point; or a case
    children: list["Node"] = field(default_factory=list)
    lemmas: list["Node"] = field(default_factory=list)  # and shaved bounds: trees that do not replace the node
    steps: list[tuple[int, Step, int]] = field(default_factory=list)  # of a small proof: number, step and place
    size: int = 1  # of its tree, with the nodes that are not kept


class Shape:
    def __init__(self, names: Names) -> None:
        self.names, self.root = names, Node(0, 0)
        self.kept = [self.root]
        self.latest = {0: (self.root, 0)}  # by id: the node itself or its nearest kept ancestor, and its own depth
        self.steps: Counter[str] = Counter()
        self.depths: Counter[tuple[int, str]] = Counter()
        self.splits: Counter[int] = Counter()  # by variable
        self.main = self.root  # or the lemma that closes it
        self.nodes, self.lemmas = 1, 0

    @property
    def small(self) -> bool:
        return self.nodes <= SMALL and self.steps.total() <= 4 * SMALL

    def read(self, steps: Iterable[Step]) -> None:
        """Stops at a step that is malformed. The checker's report says why."""
        try:
            for number, step in enumerate(steps):
                self.steps[step.rule] += 1
                self.take(number, step)
        except (Rejected, LookupError, OverflowError):
            pass
        for node in reversed(self.kept):
            node.size += sum(child.size for child in node.children + node.lemmas)

    def take(self, number: int, step: Step) -> None:
        if self.small and not isinstance(step, Forget):
            for place, node in enumerate(node_ids(step)):
                self.latest[node][0].steps.append((number, step, place))
        match step:
            case Cases():
                self.grow(
                    step.node, OTHER, zip(step.children, self.names.problem.formula.ors[step.disjunction], strict=False)
                )
            case Split():
                top, bottom = ratio(step.at)
                self.split(step.node, self.number(step.variable), top / bottom, *step.children)
            case Batch(split=split) if split is not None:
                parents = indices(step.nodes)[indices(split.nodes)]
                children = unpack_indices(split.children, ANY_INDEX, (2, len(parents))).tolist()
                points = unpack(split.points, "<f4").tolist()
                for fields in zip(parents.tolist(), indices(split.variables).tolist(), points, *children, strict=False):
                    self.split(*fields)
            case Shave():
                beyond, points = (unpack(step.upper, "u1") == 0).tolist(), unpack(step.points, "<f4").tolist()
                bounds = zip(indices(step.variables).tolist(), beyond, points, strict=False)
                self.grow(step.node, OTHER, zip(indices(step.children).tolist(), bounds, strict=False), stays=True)
            case Lemma():
                self.lemmas += len(lemmas := indices(step.lemmas).tolist())
                self.grow(step.node, OTHER, ((lemma, None) for lemma in lemmas), stays=True)
            case Clause() if node_ids(step) == [0]:  # as a search that restarts ends
                lemmas = indices(step.lemmas).tolist()
                self.main = next((n for n in self.root.lemmas[::-1] if [n.id] == lemmas), self.main)

    def number(self, variable: Variable) -> int:
        return int(self.names.graph.starts[self.names.blocks[variable.block]]) + variable.index

    def split(self, parent: int, variable: int, point: float, below: int, above: int) -> None:
        self.splits[variable] += 1
        kind = INPUT if variable < self.names.graph.inputs else NEURON
        self.grow(parent, kind, ((below, (variable, True, point)), (above, (variable, False, point))))

    def grow(
        self,
        parent: int,
        kind: str,
        children: Iterable[tuple[int, tuple[int, bool, float] | int | None]],
        stays: bool = False,
    ) -> None:
        node, depth = self.latest[parent] if stays else self.latest.pop(parent)
        children, unkept = list(children), (node, depth + 1)
        self.nodes += len(children)
        self.depths[depth + 1, kind] += len(children)
        if depth == node.depth and (self.small or (depth < TOP_DEPTH and len(self.kept) + len(children) <= TOP_NODES)):
            made = [Node(child, depth + 1, assumes) for child, assumes in children]
            (node.lemmas if stays else node.children).extend(made)
            self.kept += made
            self.latest.update((child.id, (child, depth + 1)) for child in made)
        else:
            node.size += len(children)
            for child, _ in children:
                self.latest[child] = unkept
