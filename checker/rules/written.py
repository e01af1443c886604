"""Farkas vectors that are written out. They are added up in rationals, so they can decide ties."""

import numpy as np

from checker.arithmetic.rational import Rational
from checker.errors import Rejected
from checker.format.steps import Refute, Tighten, ratio
from checker.rules.splits import number
from checker.sums.advice import Written
from checker.sums.view import View
from checker.tree.nodes import Nodes
from checker.tree.theory import Remainder, Theory


def refute(theory: Theory, step: Refute, node: Nodes) -> Remainder:
    atoms, only = [int(atom) for atom in step.atoms], np.zeros(1, int)
    multipliers = Rational.of_ratios(map(ratio, step.atoms.values()))[None]
    theory.require_atoms(node, only, atoms, multipliers.ints)
    advice, (low, high) = vector(theory, step.rows, "refute"), exact_inputs(theory, node)
    view = View(theory.exact, theory.unfolded(node), (low, high))
    if view.nodes.empty().all() or ((low - high).ints > 0).any():
        return Remainder(leaves=1)
    if not view.reaches(len(theory.exact.blocks)).all():
        return Remainder(unrefuted=node, reasons=[theory.unframed(view.framed.item())])
    head = theory.atom_rows(theory.exact, tuple(atoms))
    value, _ = view.bound_atoms(head, view.atom_constants(head), multipliers, advice, only)
    # The atoms say that the sum is at most 0, and below 0 if it takes in a strict one.
    strict = any(theory.problem.formula.atoms[a].strict for a, m in zip(atoms, multipliers.ints[0], strict=True) if m)
    if value.ints.item() > 0 or (strict and value.ints.item() == 0):
        return Remainder(leaves=1)
    try:
        shown = value.floor().item()
    except OverflowError:  # a later step may still close the node
        shown = -np.inf
    return Remainder(unrefuted=node, reasons=[no_contradiction(shown)])


def tighten(theory: Theory, step: Tighten, node: Nodes) -> Remainder:
    block, variable = number(theory, step.variable, "tighten")
    if block == 0:
        raise Rejected("tighten", "an input has no row")
    ((_, column),) = theory.packed.locate(np.array([variable]), "tighten").values()
    only, upper = np.zeros(1, int), np.array([step.side == "upper"])
    view = View(theory.exact, theory.unfolded(node), exact_inputs(theory, node))
    advice = vector(theory, step.rows, "tighten")
    if view.reaches(block).all():
        bound = view.bound_variables(block, only, np.array([step.variable.index]), upper, advice)
        node.narrow_at(block, only, column, upper, bound)
    return Remainder(staying=node)


def no_contradiction(value: float) -> str:
    return f"the Farkas sum is not contradictory: its least value is {value:.6g}, and would have to be above 0"


def vector(theory: Theory, rows: dict[str, list[str]], rule: str) -> Written:
    multipliers = {}
    for name, numbers in rows.items():
        block = theory.names.get(name, 0)
        if block == 0 or len(numbers) != theory.problem.graph.blocks[block].size:
            raise Rejected(rule, f"there is no block {name!r} with {len(numbers)} rows")
        multipliers[block] = Rational.of_ratios(map(ratio, numbers))[None]
    return Written(multipliers)


def exact_inputs(theory: Theory, node: Nodes) -> tuple[Rational, Rational]:
    """The node's box for the inputs, without the rounding that storing the formula's bounds took."""
    ends, limits = [], theory.problem.limits(node.cases[0])
    for stored, exact, tighter in zip(theory.unfolded(node).boxes[0], limits, (np.maximum, np.minimum), strict=True):
        first, second = Rational.common([Rational.of(stored), Rational.of_decimals(exact)[None]])
        ends.append(first.like(tighter(first.ints, second.ints)))
    return ends[0], ends[1]
