"""Replays an earlier proof on the present files, and searches only where it no longer closes.

The old steps go straight to the checker, whose verdict on each leaf is needed anyway. A leaf that fails joins the
frontier, with its old multipliers to start from.
"""

from __future__ import annotations

import math
from copy import copy
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from checker.format.header import Header
from checker.format.steps import Batch, Clause, Fold, PackedRefute, Refute, Shave, Step, indices
from checker.rules.fold import fold
from checker.tree.nodes import NO_LEMMA, Nodes
from checker.tree.replay import node_ids
from checker.workers import slices
from verifier.options import Technique
from verifier.proof import lemmas, record
from verifier.proof.checking import catch_up
from verifier.proof.writer import Proof
from verifier.reuse.old import OldProof, Useless
from verifier.reuse.root import Adapter, widened_fold
from verifier.reuse.rows import FloatRows
from verifier.reuse.shaves import grouped
from verifier.reuse.start import started
from verifier.reuse.survey import Survey
from verifier.search.scheduler import Scheduler
from verifier.search.strategy import Rooting, Strategy
from verifier.search.tree import Tree
from verifier.theory import unfolded
from verifier.theory.network import Network

if TYPE_CHECKING:
    from verifier.search.solver import Solver

INSTALMENT = 8  # steps for each thread, between two looks at what has failed
BACKLOG = 16  # rounds' worth of failed leaves, from which they are searched before the replay goes on
SEARCH_PER_CHECK = 4  # about how much longer a root takes to find than to replay
LARGE, SAMPLE = 2000, 32  # nodes of a tree that is sampled, and leaves of the sample
TO_SPARE = 2  # times the leaves' spread, from which a new search takes less than the replay
PATIENCE = 0.2  # of a root's cost
FROM_THE_ROOT = Technique.LEARNING, Technique.RESTARTS, Technique.CUTS, Technique.MULTI_TREE, Technique.STRENGTHENING


def tightens_only(step: Step) -> bool:
    return isinstance(step, Batch) and not step.refute and not step.split


class Mender:
    def __init__(self, solver: Solver, old: OldProof, survey: Survey, strategy: Strategy, header: Header) -> None:
        self.solver, self.run, self.old, self.survey, self.strategy = solver, solver.run, old, survey, strategy
        self.proof = Proof(self.run.subject, header, self.run.workers)
        self.proof.device, self.changed = solver.device, not old.about_same_files(header)
        self.unseen: list[Step] = []  # by the checker
        self.tree: Tree | None = None  # until something is left to search
        self.root: Nodes | None = None  # node 0, before the tree's first step
        self.adapter = Adapter(strategy, self.run.workers)
        self.replayed = 0  # steps
        self.held = self.failed = 0  # of its leaves
        self.given_up = False  # whether the search has given way, in mid-replay
        self.sampled = self.cut_short = False  # whether some leaves have been looked at, and made the rest needless
        self.root_seconds = 0.0  # roughly, that bounding this root afresh would take

    def mend(self) -> Tree | None:
        """Returns a tree with what is left to search, if anything is."""
        start = self.run.clock.elapsed()
        for group in grouped(self.old.steps()):
            if self.root is None and self.replayed > self.survey.last_fold and not tightens_only(group[0]):
                self.check()
                self.root = self.proof.check.replay.open.peek([0]) if self.proof.check.replay.open.holds([0]) else None
                self.root_seconds = SEARCH_PER_CHECK * (self.run.clock.elapsed() - start)
            if self.changed and not self.sampled and self.root is not None and self.slack_tree(group[0]):
                self.cut_short = True
                break
            if self.changed and isinstance(group[0], Shave | Fold):
                group = self.adapted(group)
            for step in group:
                self.add(step)
            if len(self.unseen) >= INSTALMENT * self.run.workers.count:
                self.check()
            if (tree := self.tree) and len(tree.frontier) > BACKLOG * self.run.workers.count * tree.batch_size:
                self.check()
                scheduler = tree.scheduler  # which a search's end would take away
                self.given_up, tree.scheduler = not self.solver.search(tree, self.root_seconds), scheduler
                if self.given_up:
                    return tree
                catch_up(self.run, self.proof, self.replayed / self.survey.steps)
        self.check()
        self.park_the_rest()
        return self.tree

    def slack_tree(self, step: Step) -> bool:
        """Whether the old tree is far deeper than it now has to be, going by the first step that has many leaves."""
        if self.survey.nodes < LARGE or self.survey.trunk or not isinstance(step, Batch) or not step.refute:
            return False
        going_on = np.append(indices(step.stay), indices(step.split.nodes if step.split else None))
        leaves = np.isin(indices(step.refute.nodes), going_on, invert=True)
        if leaves.sum() < SAMPLE:
            return False
        self.check()
        self.sampled, replay = True, self.proof.check.replay
        if replay.theory.packed.curved or not replay.open.holds(node_ids(step)):
            return False
        values = self.adapter.rows(replay).least(step.refute, replay.open.peek(node_ids(step)))[0][leaves]
        low, high = np.quantile(values, [0.05, 0.5])  # the old search closed its worst leaves only just
        return bool(low > TO_SPARE * (high - low))

    def adapted(self, group: list[Step]) -> list[Step]:
        self.check()
        if isinstance(group[0], Fold) and group[0].keep is None:
            for step in self.adapter.shaved_again(self.proof.check.replay):
                self.proof.add(step)
                self.run.statistics.nodes += record.opened(step)
            catch_up(self.run, self.proof, self.replayed / self.survey.steps)
        return self.adapter.adapted(group, self.proof.check.replay)

    def add(self, step: Step) -> None:
        """A leaf that failed in the earlier run has a later step, which needs it open whether or not it fails now."""
        survey, position, self.replayed = self.survey, self.replayed, self.replayed + 1
        if isinstance(step, Clause) and survey.trunk and node_ids(step) == [0]:
            return  # it has to follow the mending
        if survey.taken_up and position > survey.last_fold and isinstance(step, Batch | Refute):
            stay = np.array([survey.taken_up.get(node, 0) > position for node in node_ids(step)])
            if isinstance(step, Refute) and stay.any():
                return
            if isinstance(step, Batch) and stay.any():
                stay[indices(step.stay)] = True
                stay[indices(step.split.nodes if step.split else None)] = False
                step = step.model_copy(update={"stay": record.pack(np.flatnonzero(stay))})
        self.proof.add(step)
        self.unseen.append(step)

    def check(self) -> None:
        self.held -= self.proof.check.replay.leaves
        catch_up(self.run, self.proof, self.replayed / self.survey.steps)
        self.held += self.proof.check.replay.leaves
        steps, self.unseen = self.unseen, []
        if self.replayed <= self.survey.last_fold + 1:  # the root's leaves cannot be searched on the last fold
            return
        failed = set(filter(self.fails, self.proof.check.replay.unrefuted))
        for step in reversed(steps):  # a node's last sum is its best
            if failed and isinstance(step, Batch) and step.refute:
                nodes, sums = np.unique(np.array(node_ids(step))[indices(step.refute.nodes)], return_index=True)
                if (chosen := np.array([node in failed for node in nodes.tolist()], bool)).any():
                    self.take_back(nodes[chosen].tolist(), step.refute, sums[chosen])
                    failed.difference_update(nodes.tolist())

    def take_back(self, nodes: list[int], sums: PackedRefute, failed: np.ndarray) -> None:
        """Puts the nodes of these failed sums on the frontier."""
        replay, tree = self.proof.check.replay, self.planted()
        domains = tree.returned(replay.open.peek(nodes), np.concatenate(replay.theory.packed.variables))
        if not tree.network.bent:
            domains = started(tree.network, tree.goals, domains, sums, failed)
        share = np.full(len(nodes), 2 / (self.survey.nodes + 2), np.float32)  # of an average leaf
        tree.frontier.push(replace(domains, share=share).to(tree.network.device))
        tree.closed_share -= float(share.sum())
        self.failed += len(failed)

    def fails(self, node: int) -> bool:
        """Of a leaf that was not refuted: no old step takes it up, and it is in the tree, not in a mere lemma."""
        batch, place = self.proof.check.replay.open.places[node]
        in_tree = batch.lemmas[place] == (self.survey.trunk or NO_LEMMA)
        return in_tree and self.survey.taken_up.get(node, -1) < self.replayed

    def park_the_rest(self) -> None:
        """The open nodes that have no multipliers: a partial proof's frontier, and leaves that were empty."""
        counts, trunk = self.proof.check.replay.theory.lemmas.open, self.survey.trunk
        if unproved := [lemma for lemma, count in counts.items() if count and lemma not in (NO_LEMMA, trunk)]:
            self.proof.add(lemmas.forget(np.array(unproved)))
        waiting = set(self.tree.frontier.ids()) if self.tree else set()
        rest = sorted(node for node in catch_up(self.run, self.proof) if node not in waiting and (node or not trunk))
        if not rest and not trunk:
            return
        replay = self.proof.check.replay
        tree, variables = self.planted(), np.concatenate(replay.theory.packed.variables)
        unknown = 1 / max(len(rest), 1) if self.cut_short else 0.0
        shares = np.array([self.survey.open.get(node, unknown) for node in rest], np.float32)
        for part in slices(len(rest), self.run.workers.count * tree.batch_size):
            tree.parked.push(replace(tree.returned(replay.open.peek(rest[part]), variables), share=shares[part]))
        tree.closed_share -= float(shares.sum())
        if not tree.frontier:
            tree.unpark()
        self.failed += sum(node in replay.unrefuted for node in rest)

    def planted(self) -> Tree:
        if self.tree is None:
            run, solver, strategy, network = self.run, self.solver, self.strategy, self.network()
            strategy = replace(strategy, patience=self.patience() or strategy.patience)
            self.tree = tree = solver.new_tree(network, strategy, self.proof)
            if not strategy.retighten and not network.bent:
                disabled = *run.options.disable, *FROM_THE_ROOT
                enabled = tuple(each for each in run.options.enable if each not in disabled)
                tree.scheduler = Scheduler(tree, replace(run.options, enable=enabled, disable=disabled), solver.plugins)
            tree.next_id, tree.trunk, tree.cold = self.survey.last_id + 1, self.survey.trunk, False
            tree.closed_share = 1.0
            tree.gaps = [math.inf]  # the gaps of scattered leaves say nothing of the trend
            tree.root_cost = self.survey.root_cost(strategy, solver.problem.graph)
            if solver.device.xp is not np:
                tree.move_to(solver.device)
        return self.tree

    def patience(self) -> float | None:
        """After which the same attempt is made afresh. None if the old root is as good as a new one would be.

        It is not, if the tree was too small to fold for, or if it was shaved for other weights.
        """
        if self.strategy.rooting is Rooting.FOLD and self.proof.check.replay.theory.before_fold is None:
            return PATIENCE
        if self.changed and self.survey.shaved_splits:
            return PATIENCE + self.survey.nodes / self.survey.root_cost(self.strategy, self.solver.problem.graph)
        return None

    def network(self) -> Network:
        """One whose variables the checker has boxes for."""
        theory, floats, strategy = self.proof.check.replay.theory, self.solver.floats, self.strategy
        if theory.before_fold is not None:
            if theory.packed.curved or len(theory.packed.variables[-1]) < floats.graph.outputs:
                raise Useless("its fold leaves nothing to search on")
            rows = self.adapter.rows(self.proof.check.replay)
            return rows.network if strategy.retighten else rows.with_facets(rows.network.tiled(), self.survey.aims)
        if self.root is not None and strategy.rooting is Rooting.FOLD:  # for the search alone, as in a fresh attempt
            outputs, theory = np.arange(*floats.graph.starts[-2:]), copy(theory)
            fold(theory, widened_fold(theory.problem, outputs, self.root), self.root, self.run.workers)
            return FloatRows(theory).network
        if strategy.rooting is Rooting.AT_EACH_NODE:
            return unfolded.dense(floats, *self.solver.goals.hull[:, None]).network
        return unfolded.operators(floats, split_operands=not strategy.retighten)
