"""A first reading of an earlier proof, with no arithmetic: its size, its ids, and which attempt made it."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from checker.format.steps import (
    ANY_INDEX,
    SLOPE_ONE,
    Batch,
    Cases,
    Clause,
    Fold,
    Forget,
    Lemma,
    Refute,
    Shave,
    Split,
    Step,
    indices,
    unpack,
    unpack_indices,
)
from checker.statement.graph import Graph
from checker.tree.replay import node_ids
from verifier.clock import Clock
from verifier.device import Device
from verifier.search.strategy import Rooting, Strategy, root_cost
from verifier.theory.network import Network
from verifier.theory.root import Root


@dataclass
class Survey:
    steps: int = 0
    last_fold: int = -1  # its position. The ids before it may be those of later nodes too.
    nodes: int = 0  # that the steps after it open
    last_id: int = 0
    open: dict[int, float] = field(default_factory=lambda: {0: 1.0})  # with their shares of the tree
    taken_up: dict[int, int] = field(default_factory=dict)  # leaves that failed, and the last step to resume each
    trunk: int = 0  # the lemma that the tree is, if any
    # Of the root:
    unstable: np.ndarray = field(default_factory=lambda: np.zeros(0, int))  # variables that it has slopes for, or keeps
    substituted: bool = False  # whether it is more than intervals or forms
    optimised: bool = False
    shaved_splits: int = 0
    aims: list[list[int]] = field(default_factory=list)  # of the last fold's families of facets

    @staticmethod
    def of(steps: Iterable[Step], clock: Clock) -> "Survey":
        survey = Survey()
        for step in steps:
            clock.check()
            survey.note(step)
            survey.steps += 1
        return survey

    def note(self, step: Step) -> None:
        if isinstance(step, Forget | Clause):  # only the checker knows what these close
            return
        ids = node_ids(step)
        self.taken_up.update((node, self.steps) for node in ids if node not in self.open)
        shares = np.array([self.open.pop(node, 0.0) for node in ids])
        if not isinstance(step, Batch | Cases | Split | Refute):
            self.open[ids[0]] = shares[0]
        match step:
            case Batch():
                self.note_batch(step, np.array(ids), shares)
            case Cases() | Split():
                self.add(step.children, shares.repeat(len(step.children)) / len(step.children))
            case Shave():
                self.add(children := indices(step.children).tolist(), np.zeros(len(children)))
            case Lemma():
                lemmas, whole = indices(step.lemmas).tolist(), indices(step.lengths).tolist() == [0]
                self.trunk = self.trunk or (lemmas[0] if whole and lemmas else 0)
                self.add(lemmas, (np.array(lemmas) == self.trunk) * 1.0)
            case Fold():
                self.unstable = np.union1d(self.unstable, indices(step.keep)) if step.keep else self.unstable
                self.shaved_splits, self.aims = self.shaved_splits + self.nodes // 2, [f.aim for f in step.families]
                self.last_fold, self.nodes, self.substituted = self.steps, 0, True

    def note_batch(self, step: Batch, ids: np.ndarray, shares: np.ndarray) -> None:
        if step.stay:
            places = unpack_indices(step.stay, len(ids))
            self.open.update(zip(ids[places].tolist(), shares[places].tolist(), strict=True))
        if step.split:
            places = unpack_indices(step.split.nodes, len(ids))
            children = unpack_indices(step.split.children, ANY_INDEX, (2 * len(places),))
            self.add(children.tolist(), np.tile(shares[places] / 2, 2))
        for sums in step.tighten if ids[0] == 0 and not step.refute else ():
            self.substituted = True
            if sums.slopes:
                self.unstable = np.union1d(self.unstable, named := indices(sums.slopes.variables))
                if not self.optimised:
                    shape = len(named), int(np.count_nonzero(unpack(sums.sides, "u1")))
                    self.optimised = bool((unpack(sums.slopes.values, "u1", shape) % SLOPE_ONE).any())

    def add(self, ids: list[int], shares: np.ndarray) -> None:
        self.open.update(zip(ids, shares.tolist(), strict=True))
        self.nodes, self.last_id = self.nodes + len(ids), max(self.last_id, *ids, 0)

    def root_cost(self, strategy: Strategy, graph: Graph) -> float:
        """Of bounding the root afresh, going by the ReLUs that were unstable."""
        neurons = int((self.unstable >= graph.inputs).sum()) or int(graph.starts[-1]) - graph.inputs
        sizes = Network(Device(), np.arange(graph.inputs + neurons), graph.inputs)
        return root_cost(strategy, Root(sizes, None, None, None))

    def attempt(self, strategies: list[Strategy], inputs: int) -> int:
        """The first that takes at least the pains that this root shows."""
        neurons = max(1, int((self.unstable >= inputs).sum()))
        shown = self.substituted, self.optimised, self.shaved_splits / (2 * neurons)
        for number, strategy in enumerate(strategies):
            substitutes = strategy.rooting in (Rooting.FOLD, Rooting.BACKWARD)
            if strategy.retighten or (substitutes, strategy.root_steps > 0, strategy.shave_splits) >= shown:
                return number
        return max(range(len(strategies)), key=lambda k: (strategies[k].root_steps, strategies[k].shave_splits))
