"""Open nodes in a form that can travel from one tree to another."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from checker.workers import slices
from verifier.device import Device
from verifier.search.frontier import Domains
from verifier.search.goals import Goal
from verifier.search.tree import Tree, Waiting


@dataclass(frozen=True)
class Lot:
    domains: Domains | None  # on the host. Their boxes have only these columns, and their goals are places in this list
    columns: np.ndarray  # in which the boxes differ
    common: np.ndarray  # [2, variables]: the ends of the others
    goals: list[Goal]
    waiting: list[Waiting]
    cold: bool

    @staticmethod
    def taken_from(tree: Tree, count: int) -> Lot:
        """The top of the tree's frontier, and the cases that are waiting."""
        waiting, tree.waiting = tree.waiting, []
        if not tree.frontier.size:
            return Lot(None, np.zeros(0, int), np.zeros((2, tree.network.size)), [], waiting, True)
        whole = tree.frontier.pop(count).to(Device())
        common = np.stack([whole.low[0], whole.high[0]])
        columns = np.flatnonzero((whole.low != common[0]).any(0) | (whole.high != common[1]).any(0))
        numbers, places = np.unique(whole.goal, return_inverse=True)
        domains = replace(whole, goal=places, low=whole.low[:, columns], high=whole.high[:, columns])
        return Lot(domains, columns, common, [tree.goals.table[number] for number in numbers], waiting, tree.cold)

    def plant_in(self, tree: Tree) -> None:
        tree.waiting = list(self.waiting)
        if self.domains is None:
            return tree.admit()
        low, high = (np.tile(end, (len(self.domains), 1)) for end in self.common)
        low[:, self.columns], high[:, self.columns] = self.domains.low, self.domains.high
        numbers = np.array([tree.goals.number(goal) for goal in self.goals])
        whole = replace(self.domains, goal=numbers[self.domains.goal], low=low, high=high)
        tree.frontier.push(Domains(*(tree.network.device.array(part.copy()) for part in whole.parts())))
        tree.cold = self.cold

    def __len__(self) -> int:
        return len(self.domains or ()) + sum(len(cases.ids) for cases in self.waiting)

    def ids(self) -> np.ndarray:
        return np.concatenate([np.zeros(0, int), *(part.ids for part in [self.domains, *self.waiting] if part)])

    def gap(self) -> float:
        return float(self.domains.gap.max()) if self.domains else 0.0

    def nbytes(self) -> int:
        return self.domains.nbytes() if self.domains else 0

    def pieces(self, size: int) -> list[Lot]:
        """From the bottom of the stack to its top."""
        if self.domains is None or len(self.domains) <= size:
            return [self]
        parts = [self.domains[np.arange(part.start, part.stop)] for part in slices(len(self.domains), size)]
        return [replace(self, domains=part, waiting=[] if k else self.waiting) for k, part in enumerate(parts)]

    def divisible(self) -> bool:
        return len(self.domains or ()) + len(self.waiting) > 1

    def halves(self) -> tuple[Lot, Lot]:
        """Dealt out in turn, so that each gets some of every depth."""
        count = len(self.domains or ())
        first, second = (
            replace(
                self,
                domains=self.domains[np.arange(turn, count, 2)] if self.domains and turn < count else None,
                waiting=self.waiting[(count + turn) % 2 :: 2],
            )
            for turn in (0, 1)
        )
        return first, second

    def require_fit(self, tree: Tree) -> None:
        """Raises unless the arrays have the shapes that the tree needs. Wrong values only make for a poor search."""
        size, cases = tree.network.size, range(len(tree.goals.formula.cases))
        goals = [*self.goals, *(goal for waiting in self.waiting for goal in waiting.goals)]
        fits = self.common.shape == (2, size) and bool(np.isin(self.columns, range(size)).all())
        fits &= all(case in cases for goal in goals for case in goal.cases)
        if self.domains is not None:
            rows, box = (len(self.domains),), (len(self.domains), len(self.columns))
            parameters = (*rows, size - tree.network.inputs), (*rows, tree.goals.width)
            shapes = [rows, rows, box, box, *parameters, rows, rows, rows, rows, (*rows, tree.network.most_facets)]
            fits &= [part.shape for part in self.domains.parts()] == shapes
            fits &= bool(np.isin(self.domains.goal, range(len(self.goals))).all())
        if not fits:
            raise ValueError("its open nodes do not fit the network")
