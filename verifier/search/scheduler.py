"""Decides which techniques a search over ReLU splits uses, and calls each when it is due."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from checker.arithmetic.arrays import host
from verifier.options import Options, Technique
from verifier.plugins import Plugins
from verifier.search import cutting
from verifier.search.bounding import Bounded
from verifier.search.frontier import Domains
from verifier.search.heuristics import HEURISTICS, Heuristic, choose, move_to_front, runner_up
from verifier.search.learning import Learner
from verifier.search.multitree import Trials
from verifier.search.restarts import Standing, stalling
from verifier.search.tightening import Tightener
from verifier.theory.cuts import Cuts

if TYPE_CHECKING:
    from verifier.search.tree import Tree


class Scheduler:
    def __init__(self, tree: Tree, options: Options, plugins: Plugins) -> None:
        """A technique that is asked for brings in those that it is useless without, unless they are disabled."""
        self.tree, self.pinned, uses = tree, plugins.decision, options.uses
        restarting = uses(Technique.RESTARTS, plugins.restart is not None)
        self.policy = (plugins.restart or stalling) if restarting else None
        self.trials = Trials() if uses(Technique.MULTI_TREE, False) else None
        self.cutting = uses(Technique.CUTS, self.trials is not None)
        strengthening = uses(Technique.STRENGTHENING, False)
        propagating = uses(
            Technique.LEARNING, restarting or self.cutting or strengthening or self.pinned is move_to_front
        )
        self.learner = Learner(tree, propagating, strengthening) if propagating or self.cutting else None
        self.tightener = (
            Tightener(tree, Technique.TIGHTENING in options.enable) if uses(Technique.TIGHTENING, True) else None
        )
        self.restarts = 0
        self.bounded = 0  # nodes of the present tree
        self.rounds = 0  # likewise

    def lasting(self) -> bool:
        """Whether anything has to outlast a node or a tree, so that the root's steps cannot wait."""
        return bool(self.learner or self.policy or self.trials)

    def prepare(self, domains: Domains) -> Domains:
        """Before a round. Returns the nodes that are still to be bounded."""
        tree, heuristic = self.tree, self.heuristic()
        recency = self.learner.recency if self.learner else np.zeros(tree.network.size - tree.network.inputs)
        tree.strategy = replace(tree.strategy, choose=heuristic and partial(choose, heuristic, recency))
        if self.learner:
            domains = self.learner.propagate(domains)
        if self.tightener and len(domains):
            self.tightener.tighten(domains)
        return domains

    def heuristic(self) -> Heuristic | None:
        """None is the tuned one. Each restart moves on to the next, unless one is pinned."""
        if self.trials and not self.rounds and self.trials.rank():
            return runner_up(self.trials.rank())
        turn = self.restarts % len(HEURISTICS)
        return self.pinned or ([*HEURISTICS.values()][turn] if turn else None)

    def cuts(self, domains: Domains) -> Cuts | None:
        return cutting.pool(self.tree.network, self.learner.clauses, domains) if self.learner and self.cutting else None

    def cite(self, bounded: Bounded) -> None:
        """Before a batch's step is written: the cuts that it uses have to come first."""
        if self.learner and (priced := bounded.bound.priced):
            weights = host(priced.weights[bounded.summed])
            self.learner.use(priced.cuts.ids[weights.any(0)])
            self.learner.account.saved += weights.any(1).sum()

    def review(self, domains: Domains, batches: list[Bounded]) -> None:
        """After a round."""
        tree, trying = self.tree, self.trials is not None and self.trials.running()
        self.rounds, self.bounded = self.rounds + 1, self.bounded + len(domains)
        tree.stride.observe(
            host(domains.gap),
            np.concatenate([host(bounded.domains.gap) for bounded in batches]),
            host(domains.gap != domains.tightened_at),
        )
        for bounded in batches:
            if self.tightener:
                self.tightener.review(bounded)
            if self.learner:
                self.learner.learn(bounded, whole=trying or self.policy is not None)
        if not (self.policy or trying) or not tree.frontier or not tree.may_restart():
            return
        standing = Standing(self.restarts, self.bounded, len(tree.frontier), tree.closed_share, tree.frontier.gap())
        if self.trials and trying:
            if self.trials.ended(standing):
                self.restart()
        elif self.policy and self.policy(standing):
            self.restarts += 1
            self.restart()

    def restart(self) -> None:
        self.bounded = self.rounds = 0
        if self.learner:
            self.learner.clauses.written[:] = False
        self.tree.restart()
