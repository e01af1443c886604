"""Estimates the memory of each step from its sizes, before it runs. Like the limits, this can only reject."""

import math
from collections.abc import Sequence
from decimal import Decimal
from itertools import chain

import numpy as np

from checker.format.steps import Batch, Cases, Fold, Lemma, NodeStep, Refute, Shave, Split, Tighten, indices
from checker.limits import OPEN_SHARE, SQUARED_DIGITS, Allowance
from checker.statement.graph import Graph
from checker.statement.problem import Problem
from checker.tree.nodes import OpenNodes
from checker.tree.theory import Theory

# Bytes for each:
FRAMED = 128  # variable at a node that a step works on
COPIED = 48  # variable of a new node, and multiplier of an atom or a cut
GENERATED = 8  # generator and variable of a block that has yet to be read
FOLDED = 24  # weight of a fold
FACETED = 8  # family of facets, and weight of a fold or one of three numbers of its row
PORTION = 2  # variable after the inputs, and sum with portions
DIGIT = 4  # variable and digit of a written number
OBJECT = 256  # node, lemma or array, apart from its entries

FLOAT_DIGITS = 256  # are enough for any vector of float32 values, so they count as the model's own need


class Budget:
    """Adds up the estimates of the steps, and counts what is really kept only when that sum reaches the limit."""

    def __init__(self, allowance: Allowance, theory: Theory, open: OpenNodes) -> None:
        self.allowance, self.theory, self.open = allowance, theory, open
        self.used = self.next = 0

    def fits(self, step: NodeStep, nodes: int) -> bool:
        """Whether the step can run beside the earlier ones. If not, they have to finish, and `recount` follows."""
        if self.allowance.bytes < math.inf:
            widths = np.array([*map(len, self.theory.packed.variables)])
            self.next = step_bytes(self.allowance, self.theory.problem, widths, step, nodes)
            self.used += self.next
        return self.used <= self.allowance.bytes

    def recount(self) -> None:
        kept = kept_bytes(self.theory, self.open)
        self.used = kept + self.next
        self.allowance.require(OPEN_SHARE * kept, "keeping the open nodes, the lemmas and the fold")
        self.allowance.require(self.used, "the step")


def kept_bytes(theory: Theory, open: OpenNodes) -> int:
    """A batch's boxes stay in memory while any of its nodes is open."""
    batches, lemmas = {batch for batch, _ in open.places.values()}, theory.lemmas.assumptions.values()
    arrays = [end for batch in batches for box in batch.boxes for end in box]
    arrays += [part for lemma in lemmas for part in (lemma.variables, lemma.upper, lemma.points)]
    if theory.packed is not theory.whole:
        facets = [planes for family in theory.packed.facets for planes in family.values()]
        blocks = [*theory.packed.blocks[1:], *(planes.rows for planes in facets)]
        arrays += [weights.high.ints for rows in blocks for weights in rows.weights]
        arrays += [part for each in facets for part in (each.columns, each.rows.bias.ints, each.rows.slack.ints)]
    sizes = {id(array): array.nbytes for array in arrays}
    return sum(sizes.values()) + OBJECT * (len(arrays) + sum(len(batch.ids) for batch in batches))


def step_bytes(allowance: Allowance, problem: Problem, widths: np.ndarray, step: NodeStep, nodes: int) -> int:
    """`widths` counts the variables that the last fold has kept of each block."""
    starts = problem.graph.starts

    def by_block(variables: str | None) -> np.ndarray:
        return np.diff(np.sort(indices(variables)).searchsorted(starts))

    def copies(count: int, width: int) -> int:
        return count * (COPIED * int(width) + 4 * OBJECT)

    total = nodes * (FRAMED * int(widths.sum()) + 4 * OBJECT) + 8 * OBJECT * len(widths)
    match step:
        case Cases():
            total += copies(len(step.children), 0)
        case Shave():
            total += copies(len(indices(step.variables)), widths[by_block(step.variables) > 0].sum())
        case Lemma():
            total += copies(len(indices(step.lemmas)), widths[by_block(step.variables) > 0].sum())
            total += COPIED * len(indices(step.variables))
        case Fold():
            total += fold_bytes(by_block(step.keep), len(step.families))
        case Split():
            total += number_bytes(allowance, [step.at], 1)
        case Refute() | Tighten():
            atoms = step.atoms.values() if isinstance(step, Refute) else ()
            total += number_bytes(allowance, [*chain(atoms, *step.rows.values())], int(starts[-1]))
        case Batch():
            if step.generators is not None:
                sizes = by_block(step.generators).cumsum() * widths
                sizes[1 : step.doubled + 1] *= 2
                total += GENERATED * most_held(problem.graph, widths, sizes)
            if (refute := step.refute) is not None:
                cuts = len(indices(refute.cuts.lemmas)) if refute.cuts else 0
                total += COPIED * max(nodes, len(indices(refute.nodes))) * (2 + len(indices(refute.atoms)) + cuts)
                total += copies(cuts, widths[1:].sum() // 3)  # two floats for each phase
                total += PORTION * len(indices(refute.nodes)) * int(widths[1:].sum()) if refute.portions else 0
    return total


def fold_bytes(kept: np.ndarray, families: int) -> int:
    """`kept` counts the variables of each block. A family may have as many weights as the fold."""
    weights = int(kept[1:] @ kept.cumsum()[:-1])
    return FOLDED * weights + families * (FACETED * (weights + 3 * int(kept[1:].sum())) + OBJECT * len(kept) ** 2)


def most_held(graph: Graph, widths: np.ndarray, sizes: np.ndarray) -> int:
    """At one time, if each block's size is held until its last reader. A folded row may read any earlier block."""
    if widths.sum() < graph.starts[-1]:
        return int(sizes.sum())
    last_reader = {term.source: k for k, block in enumerate(graph.blocks) for term in block.terms}
    changes = np.append(sizes, [0, 0])
    np.subtract.at(changes, [last_reader.get(k, k + 1) + 1 for k in range(len(sizes))], sizes)
    return int(changes.cumsum().max())


def number_bytes(allowance: Allowance, numbers: Sequence[str], variables: int) -> int:
    """Of a sum over these variables, which takes on the numbers' common denominator."""
    allowance.require(sum(len(number) ** 2 for number in numbers) / SQUARED_DIGITS, "reading such long numbers")
    common, longest, size = 1, max(map(len, numbers), default=0), 0
    for denominator in {"1", *(number.partition("/")[2] for number in numbers)} - {""}:
        common = math.lcm(common, int(Decimal(denominator)))
        digits = longest + common.bit_length() // 3
        size = DIGIT * max(digits - FLOAT_DIGITS, 0) * variables
        allowance.require(max(size, digits**2 / SQUARED_DIGITS), "a sum with such a long common denominator")
    return size
