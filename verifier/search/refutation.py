"""Writes an LP's duals out as a refute step, with as few digits as will do."""

import math
from decimal import Decimal
from functools import cached_property

import numpy as np

from checker.arithmetic.rational import Rational
from checker.format.steps import Refute
from checker.rules import written
from checker.tree.nodes import Nodes
from checker.tree.theory import Theory
from verifier.proof.numbers import spell_all
from verifier.theory.lp import Floats, concatenate
from verifier.theory.triangle import Relaxation

DIGITS = (1, 3, 7, 14)
ROUNDING = 1e-11  # far more than float64 can be off, as a share of the sum of the terms' sizes
NEAR_TIE = 1e-9  # likewise, what the solver's tolerances can hide


def accepted(theory: Theory, step: Refute, node: Nodes) -> bool:
    try:
        return written.refute(theory, step, node).leaves == 1
    except OverflowError:
        return False


def refute_step(theory: Theory, node: Nodes, atoms: list[int], numbers: list[str]) -> Refute:
    """The numbers are the multipliers of the atoms, and then one for each variable."""
    starts = (len(atoms) + theory.problem.graph.starts).tolist()
    rows = {name: numbers[starts[block] : starts[block + 1]] for name, block in theory.names.items() if block}
    return Refute(
        rule="refute",
        node=int(node.ids[0]),
        atoms={str(atom): number for atom, number in zip(atoms, numbers, strict=False) if number != "0"},
        rows={name: row for name, row in rows.items() if set(row) - {"0"}},
    )


def exact_refutation(theory: Theory, node: Nodes, relaxation: Relaxation[Rational], multipliers: Rational) -> Refute:
    """Scaled to the least integers."""
    atoms = relaxation.branch.atoms
    ints = concatenate([multipliers[: len(atoms)], relaxation.farkas(multipliers)[0]]).ints
    return refute_step(theory, node, atoms, spell_all(Rational(ints // (math.gcd(*ints) or 1))))


class FloatSum:
    """The Farkas sum of a float solution, and an estimate of what the checker will make of it."""

    def __init__(self, relaxation: Relaxation[Floats], multipliers: np.ndarray) -> None:
        self.network, self.branch, self.sides = relaxation.network, relaxation.branch, relaxation.sides.ints
        count = len(self.branch.atoms)
        multipliers = multipliers / (multipliers[:count].max(initial=0) or multipliers.max(initial=0) or 1)
        y, c = relaxation.farkas(Floats(multipliers))
        self.atoms, self.y, self.c = multipliers[:count], y.ints, c.ints
        low, high = self.branch.low, self.branch.high
        self.z = np.stack([low, np.clip(0, low, high), high])  # the corners of each variable's graph
        self.h = np.where(self.network.relu, np.maximum(self.z, 0), self.z)

    @cached_property
    def tolerance(self) -> float:
        return NEAR_TIE * self.mass(self.atoms, self.y)

    @cached_property
    def value(self) -> float:
        return self.least(self.atoms, self.y)

    def clearly_feasible(self) -> bool:
        return self.value < -self.tolerance or not (self.atoms.any() or self.y.any())

    def refutation(self, theory: Theory, node: Nodes, certain: bool) -> Refute | None:
        """Unless the weights are `certain`, the checker is always asked first."""
        if not self.value >= -self.tolerance or self.clearly_feasible():
            return None
        doubtful = []
        for digits in DIGITS:
            atoms, y = (
                rounded(self.atoms, digits),
                np.concatenate([rounded(self.y[s], digits) for s in self.network.spans]),
            )
            value, error = self.least(atoms, y), ROUNDING * self.mass(atoms, y)
            if value >= -error:
                numbers = [format(Decimal(f"{number:.15g}"), "f") for number in [*atoms.tolist(), *y.tolist()]]
                step = refute_step(theory, node, self.branch.atoms, numbers)
                if certain and value > error:
                    return step
                if math.isfinite(value) and step not in doubtful:
                    doubtful.append(step)
        return next((step for step in doubtful if accepted(theory, step, node)), None)

    def least(self, atoms: np.ndarray, y: np.ndarray) -> float:
        network, inputs = self.network, self.network.graph.inputs
        side, c = atoms @ self.sides, np.zeros_like(y)
        c[:inputs] = side[:inputs]
        c[network.spans[-1]] += side[inputs:-1]
        for terms, span in zip(network.terms, network.spans, strict=True):
            for term, weights in terms:
                c[network.spans[term.source]] += term.linear.transpose(weights.ints, y[None, span])[0]
        return float(side[-1] + y @ network.bias.ints + (c * self.h - y * self.z).min(0).sum())

    def mass(self, atoms: np.ndarray, y: np.ndarray) -> float:
        return float(atoms @ self.sizes[0] + abs(y) @ self.sizes[1])

    @cached_property
    def sizes(self) -> tuple[np.ndarray, np.ndarray]:
        """For each atom and each row, a bound on the sum of the sizes of its terms."""
        network, z, h = self.network, abs(self.z).max(0), abs(self.h).max(0)
        rows = z + abs(network.bias.ints)
        for terms, span in zip(network.terms, network.spans, strict=True):
            for term, weights in terms:
                rows[span] += term.linear.apply(abs(weights.ints), h[None, network.spans[term.source]])[0]
        return abs(self.sides) @ np.concatenate([z[network.spans[0]], z[network.spans[-1]], [1]]), rows


def rounded(values: np.ndarray, digits: int) -> np.ndarray:
    """To the place at which the largest has so many digits."""
    largest = float(abs(values).max(initial=0))
    if not 1e-250 < largest < math.inf:
        return np.zeros_like(values)
    return values.round(digits - 1 - math.floor(math.log10(largest))) + 0.0  # there is to be no -0
