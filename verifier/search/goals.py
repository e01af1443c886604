"""The violation as the search meets it: one conjunction at a time, with its disjunctions opened only on demand."""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from checker.statement.formula import Case, Formula
from checker.statement.problem import Problem
from verifier.theory.ascent import LEAST_LOGIT
from verifier.theory.dual import Objective
from verifier.theory.floats import atom_matrices
from verifier.theory.network import Affine, Network


def weighed(formula: Formula, case: Case) -> list[int]:
    """An atom on one input is in the box already, but for its last digits, which only the exact LP can use."""
    return [atom for atom in case.atoms if formula.atoms[atom].outputs or len(formula.atoms[atom].inputs) != 1]


@dataclass(frozen=True)
class Goal:
    cases: frozenset[int]
    atoms: tuple[int, ...]
    ors: tuple[int, ...]  # not opened yet

    @staticmethod
    def of(formula: Formula, cases: frozenset[int]) -> "Goal":
        chosen = [formula.cases[case] for case in sorted(cases)]
        ors = tuple(j for case in chosen for j in case.ors if cases.isdisjoint(formula.ors[j]))
        return Goal(cases, tuple(atom for case in chosen for atom in weighed(formula, case)), ors)

    def branch(self, formula: Formula, disjunction: int, case: int) -> "Goal":
        rest = tuple(other for other in self.ors if other != disjunction)
        taken = formula.cases[case]
        return Goal(self.cases | {case}, (*self.atoms, *weighed(formula, taken)), (*rest, *taken.ors))


class Goals:
    """Numbers the goals, so that a batch of nodes can hold an array of them."""

    def __init__(self, problem: Problem) -> None:
        self.formula = formula = problem.formula
        self.table: list[Goal] = []
        self.numbers: dict[frozenset[int], int] = {}
        self.hull = np.array([problem.lower, problem.upper], np.float64)
        most, self.ways = [0] * len(formula.cases), [0.0] * len(formula.ors)  # of meeting each disjunction
        for k, case in reversed([*enumerate(formula.cases)]):
            for j in case.ors:
                self.ways[j] = sum(math.prod(self.ways[i] for i in formula.cases[c].ors) for c in formula.ors[j])
            most[k] = len(weighed(formula, case)) + sum(
                max(most[branch] for branch in formula.ors[j]) for j in case.ors
            )
        self.width = max(most[0], 1)  # the most atoms that a goal can have
        self.matrices = lru_cache(64)(lambda atoms: atom_matrices(formula, atoms))

    @cached_property
    def of_branches(self) -> list[int]:
        """The atoms that tell the branches of disjunctions apart."""
        return [atom for case in self.formula.cases[1:] for atom in weighed(self.formula, case)]

    def number(self, goal: Goal) -> int:
        if goal.cases not in self.numbers:
            self.numbers[goal.cases] = len(self.table)
            self.table.append(goal)
        return self.numbers[goal.cases]

    def box(self, goal: Goal) -> np.ndarray:
        """[2, inputs], to the nearest float."""
        box = self.hull.copy()
        for case in (self.formula.cases[case] for case in goal.cases - {0}):
            for end, side, tighter in (box[0], case.lower, np.maximum), (box[1], case.upper, np.minimum):
                end[list(side)] = tighter(end[list(side)], [float(limit) for limit in side.values()])
        return box

    def alternatives(self, numbers: np.ndarray) -> np.ndarray:
        """For each goal, how many conjunctions it would be multiplied out to, for each case in the formula; or 0."""
        distinct, inverse = np.unique(numbers, return_inverse=True)
        ors = [self.table[number].ors for number in distinct]
        counts = [min(math.prod(self.ways[j] for j in pending), 1e30) if pending else 0 for pending in ors]
        return np.array(counts, float)[inverse] / len(self.formula.cases)

    def columns(self, numbers: np.ndarray) -> tuple[tuple[int, ...], np.ndarray]:
        """The atoms of these goals, and for each goal the places of its own, padded with their number."""
        distinct, inverse = np.unique(numbers, return_inverse=True)
        atoms = tuple(sorted({atom for number in distinct for atom in self.table[number].atoms}))
        places = np.full((len(distinct), self.width), len(atoms))
        for row, number in zip(places, distinct, strict=True):
            row[: len(self.table[number].atoms)] = np.searchsorted(atoms, self.table[number].atoms)
        return atoms, places[inverse]

    def even_logits(self, goals: list[Goal]) -> np.ndarray:
        """For each goal, the same weight on all its atoms."""
        counts = np.array([len(goal.atoms) for goal in goals])
        return np.where(np.arange(self.width) < counts[:, None], 0, LEAST_LOGIT).astype(np.float32)

    def objective(self, network: Network, numbers: np.ndarray) -> tuple[tuple[int, ...], Objective]:
        atoms, columns = self.columns(numbers)
        device, outputs = network.device, network.outputs
        on_x, on_y, constant = self.matrices(atoms)
        sources, weight = outputs.sources, device.array(on_y) @ outputs.weight
        if on_x.any():
            sources, weight = (
                slice(0, sources.stop),
                device.xp.concatenate([device.zeros(len(atoms), sources.start), weight], 1),
            )
            weight[:, : network.inputs] += device.array(on_x[:, network.variables[: network.inputs]])
        bias = device.array(on_y) @ outputs.bias + device.array(constant)
        if outputs.slack is not None:
            bias -= device.array(abs(on_y)) @ outputs.slack
        family, *others = {network.family(self.table[number].atoms) for number in set(numbers.tolist())}
        return atoms, Objective(Affine(sources, weight, bias), device.array(columns), None if others else family)

    def most_violated(self, goal: Goal, x: np.ndarray, y: np.ndarray) -> int:
        """The unopened disjunction that this input and its outputs are furthest from meeting."""
        if len(goal.ors) == 1:
            return goal.ors[0]
        formula = self.formula
        on_x, on_y, constant = self.matrices(tuple(self.of_branches))
        excess, of_case = np.full(len(formula.atoms), -np.inf), [0.0] * len(formula.cases)
        excess[self.of_branches] = on_x @ x + on_y @ y + constant
        for k, case in reversed([*enumerate(formula.cases)][1:]):
            distances = [
                *excess[case.atoms],
                *(float(limit) - x[index] for index, limit in case.lower.items()),
                *(x[index] - float(limit) for index, limit in case.upper.items()),
                *(min(of_case[branch] for branch in formula.ors[j]) for j in case.ors),
            ]
            of_case[k] = max(distances, default=-np.inf)
        return max(goal.ors, key=lambda j: min(of_case[branch] for branch in formula.ors[j]))
