"""Rules that declare lemmas, and that use them as clauses."""

import numpy as np

from checker.errors import Rejected
from checker.format.steps import ANY_INDEX, Clause, Lemma, unpack, unpack_indices
from checker.limits import MAX_LEMMAS, MAX_LITERALS
from checker.records import record
from checker.rules.splits import assume_cases
from checker.tree.lemmas import Assumptions
from checker.tree.nodes import Nodes
from checker.tree.theory import Remainder, Theory


@record
class Literals:
    """The bounds that a list of lemmas assume, one after another."""

    owner: np.ndarray  # a place in the list, ascending
    variables: np.ndarray
    upper: np.ndarray
    points: np.ndarray


def literals(lemmas: list[Assumptions]) -> Literals:
    owner = np.repeat(np.arange(len(lemmas)), [len(lemma.variables) for lemma in lemmas])
    parts = zip(*((lemma.variables, lemma.upper, lemma.points) for lemma in lemmas), strict=True)
    return Literals(owner, *map(np.concatenate, parts))


def lemma(theory: Theory, step: Lemma, node: Nodes) -> Remainder:
    """The node stays open. Each lemma gets a copy of it, with its assumptions, as the root of its own tree."""
    if not theory.lemmas.covers_all(node):
        raise Rejected("lemma", "the node is not the only open one outside the lemmas' trees")
    ids = unpack_indices(step.lemmas, ANY_INDEX, distinct=True)
    lengths = unpack_indices(step.lengths, MAX_LITERALS + 1, ids.shape)
    if not 0 < len(ids) <= MAX_LEMMAS or not theory.lemmas.assumptions.keys().isdisjoint(ids.tolist()):
        raise Rejected("lemma", f"it needs from 1 to {MAX_LEMMAS} lemmas, with ids that no other lemma has")
    if any(case >= len(theory.problem.formula.cases) for case in step.cases):
        raise Rejected("lemma", "it names a case that does not exist")
    owner = np.repeat(np.arange(len(ids)), lengths)
    variables = unpack_indices(step.variables, ANY_INDEX, owner.shape)
    upper, points = unpack(step.upper, "u1", owner.shape) != 0, unpack(step.points, "<f4", owner.shape)
    if len(np.unique((owner * ANY_INDEX + variables) * 2 + upper)) != len(owner):
        raise Rejected("lemma", "a lemma repeats a bound")

    root = node.select(np.zeros(1, int))
    for case in set(step.cases):
        assume_cases(theory, root, [case])
    roots = root.select(np.zeros(len(ids), int))
    roots.ids = roots.lemmas = ids
    for block, (places, columns) in theory.packed.locate(variables, "lemma").items():
        roots.narrow_at(block, owner[places], columns, upper[places], points[places])
    parts = zip(*(np.split(part, lengths.cumsum()[:-1]) for part in (variables, upper, points)), strict=True)
    declared = {number: Assumptions(root.cases[0], *part) for number, part in zip(ids.tolist(), parts, strict=True)}
    return Remainder(roots, staying=node, declared=declared)


def usable(theory: Theory, lemmas: np.ndarray, nodes: Nodes, node: np.ndarray, which: np.ndarray) -> np.ndarray:
    """For each node and place in the list of lemmas, whether that lemma is proved, for cases that hold there."""
    known = theory.lemmas
    proved = np.array([known.proved(number) for number in lemmas.tolist()], bool)
    assumed = [lemma.cases for lemma in known.named(lemmas, "clause")]
    kinds = {cases: kind for kind, cases in enumerate(set(nodes.cases))}
    holds = np.array([[needed <= cases for needed in assumed] for cases in kinds], bool)
    return proved[which] & holds[np.array([kinds[cases] for cases in nodes.cases])[node], which]


def clause(theory: Theory, step: Clause, nodes: Nodes) -> Remainder:
    """A node that entails all of a lemma's assumptions is closed. One that entails all but one gains its opposite."""
    lemmas = unpack_indices(step.lemmas, ANY_INDEX, nodes.ids.shape)
    distinct, which = np.unique(lemmas, return_inverse=True)
    allowed = usable(theory, distinct, nodes, np.arange(len(lemmas)), which)
    assumed = literals(theory.lemmas.named(lemmas, "clause"))
    located = theory.packed.locate(assumed.variables, "clause")
    entailed = np.zeros(len(assumed.owner), bool)
    for block, (places, columns) in located.items():
        low, high = (end[assumed.owner[places] % len(end), columns] for end in nodes.boxes[block])
        points = assumed.points[places]
        entailed[places] = np.where(assumed.upper[places], high <= points, low >= points)
    missing = np.where(allowed, np.bincount(assumed.owner[~entailed], minlength=len(lemmas)), -1)
    implied = ~entailed & (missing[assumed.owner] == 1)
    for block, (places, columns) in located.items():
        places, columns = places[implied[places]], columns[implied[places]]
        if len(places):
            nodes.narrow_at(block, assumed.owner[places], columns, ~assumed.upper[places], assumed.points[places])
    (left,) = missing.nonzero()
    return Remainder(staying=nodes.select(left) if len(left) else None, leaves=len(lemmas) - len(left))
