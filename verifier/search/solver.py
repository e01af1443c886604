"""The main loop: attack, bound and branch, check, and mend what the checker sends back."""

import gc
import itertools
import math
from dataclasses import replace

import numpy as np

from checker.arithmetic.arrays import host
from checker.arithmetic.rational import Rational
from checker.errors import Rejected
from checker.format.header import Header
from checker.statement.region import inhabits
from checker.tree.replay import located
from checker.tree.theory import Theory
from verifier.attack.pgd import Attack
from verifier.attack.pinned import run_pinned
from verifier.attack.slack import probe
from verifier.clock import ROUNDED, GiveUp
from verifier.cluster import on_cluster
from verifier.device import Device, cuda, cuda_if_present
from verifier.memory import OUT_OF_MEMORY, exhaustion, thin_out
from verifier.plugins import Plugins
from verifier.proof import lemmas, record, screening
from verifier.proof.checking import catch_up, close_by_lp
from verifier.proof.numbers import spell_all
from verifier.proof.writer import Proof
from verifier.reuse.witness import try_witness
from verifier.search.assistance import assisted, close_by_solver, in_use
from verifier.search.expand import UNBOUNDED
from verifier.search.goals import Goal, Goals
from verifier.search.rooting import Lessons, bound_root
from verifier.search.run import Run
from verifier.search.scheduler import Scheduler
from verifier.search.strategy import Rooting, Strategy, giving_way, other_activations, plan, readable, root_cost
from verifier.search.tree import Tree
from verifier.theory.floats import FloatGraph
from verifier.theory.network import Network

GPU_AFTER = 3.0  # seconds, by when a search is likely to repay importing torch
RETURNS = 2, 4, 16, 64  # times the margin, for each time that a rejected leaf is searched again before the LP
CAUTION = 8  # likewise, for attempts after one whose root was rejected
FOLD_AFTER = 0.3  # nodes for each unstable ReLU, from which the checker gains by the fold
TILE_AFTER = 30  # nodes, from which the search gains by tiles
SHRINK = 4  # times fewer nodes in a round, after the checker has had no room for the open ones

TOO_CLOSE = "a branch is too close to call in floats, and ties are decided exactly only for ReLU networks"
UNDEFINED = "the model may divide by zero, take a negative root or overflow somewhere in the region"


class Solver:
    def __init__(self, run: Run) -> None:
        self.run, self.problem = run, run.subject.problem
        self.device = cuda() if run.options.device == "cuda" else Device()
        self.gpu_due = GPU_AFTER if run.options.device == "auto" else math.inf
        self.floats, self.goals = FloatGraph(self.problem.graph, Device()), Goals(self.problem)
        self.top = Goal.of(self.problem.formula, frozenset([0]))
        self.attack = Attack(self.floats, self.goals, run.judge, run.clock, run.options.seed)
        self.too_close = ROUNDED if self.problem.graph.rounded else TOO_CLOSE
        self.plugins = Plugins.of(run.options)
        self.lessons = Lessons(int(self.problem.graph.starts[-1]))
        self.round_limit = math.inf

    def solve(self) -> Proof:
        """Returns a proof that the checker has replayed, or raises Violated, Timeout or GiveUp."""
        run, corner = self.run, Rational.of_decimals(self.problem.lower)
        point = corner if inhabits(self.problem.formula, corner) else self.find_input()
        if point is None:
            return self.by_lp(Proof(run.subject, run.subject.header("empty-region"), run.workers))
        run.report("attack")
        try_witness(run, self.attack, self.top)
        if self.plugins.attack is None:
            self.attack.open(self.top, point.nearest())
        else:
            run_pinned(self.attack, self.plugins.attack, self.top, point.nearest())
        header = run.subject.header("unsat", point=None if point is corner else spell_all(point))
        if self.problem.graph.rounded:  # no search can help if the first boxes overflow
            with located("root", 0):
                Theory(self.problem).root()
        if readable(self.problem.graph) and not in_use(run):
            return self.by_lp(Proof(run.subject, header, run.workers))
        try:
            return self.by_search(header)
        except (GiveUp, Rejected):
            with located("root", 0):
                if other_activations(self.problem.graph) or Theory(self.problem).in_limbs:
                    raise
        return self.by_lp(Proof(run.subject, header, run.workers))  # only written steps can hold such numbers

    def by_search(self, header: Header) -> Proof:
        """Makes attempts with ever tighter roots, each until its search has taken long enough to repay the next."""
        run, caution = self.run, 1.0
        failure: Exception = GiveUp("every attempt gave way")
        strategies, first = [*assisted(run, plan(self.problem, run.options))], 0
        if run.work.old is not None:
            from verifier.reuse.attempt import reuse  # few runs need it

            proof, first = reuse(self, run.work.old, header, strategies)
            if proof is not None:
                return proof
        pending = strategies[first:][::-1]
        run.work.begin(first)
        while pending:
            number = strategies.index(planned := pending.pop())
            strategy = replace(planned, caution=caution)
            try:
                if proof := self.attempt(number, strategy, header):
                    return proof
                run.work.begin(number + 1)
            except Rejected as error:  # a shaved bound did not check
                pending += [planned] if caution == 1 else []
                failure, caution = error.with_traceback(None), CAUTION
                run.work.begin(number)
            except GiveUp as error:
                pending = [
                    other for other in pending if other.rooting is not strategy.rooting and not run.judge.witness
                ]
                failure = GiveUp(str(error))  # without the traceback, which holds the tree
        raise failure

    def attempt(self, number: int, strategy: Strategy, header: Header) -> Proof | None:
        """None if it gives way. A round that runs out of memory shrinks by itself; anything else starts again."""
        run = self.run
        while True:
            tree = None
            try:
                start = run.clock.elapsed()
                tree = self.plant(strategy, Proof(run.subject, header, run.workers))
                run.work.begin(number, tree.proof)
                if self.search(tree, run.clock.elapsed() - start):
                    return self.certify(tree)
                self.lessons.learn(tree)
                return None
            except Rejected as error:
                if error.rule != "limit":
                    raise
                if not error.node or tree is None or tree.largest_round < 2:  # smaller rounds would not help
                    raise GiveUp(f"check-proof would refuse the proof: {error.reason}") from None
                self.round_limit = max(tree.largest_round // SHRINK, 1)
            except exhaustion():
                if not thin_out(run.workers) and self.device.xp is np:
                    raise GiveUp(OUT_OF_MEMORY) from None
                self.device, self.gpu_due = Device(), math.inf
            gc.collect()  # a tree and its scheduler keep each other alive

    def find_input(self) -> Rational | None:
        from verifier.search.region import find_input  # most runs never need HiGHS

        return find_input(self.problem, self.run.clock, self.run.options.solver)

    def by_lp(self, proof: Proof) -> Proof:
        close_by_lp(self.run, proof, [0], itertools.count(1))
        catch_up(self.run, proof)
        return proof

    def plant(self, strategy: Strategy, proof: Proof) -> Tree:
        self.run.report("root")
        root = bound_root(self.run, strategy, self.floats_on_device(), self.goals.hull, self.lessons)
        graph = self.problem.graph
        for step in screening.steps_for(root, graph):
            proof.add(step)
            self.run.statistics.nodes += record.opened(step)
        if strategy.rooting is Rooting.FOLD:
            fold = record.fold_step(np.append(root.network.variables, np.arange(*graph.starts[-2:])), graph)
            if strategy.facets:
                from verifier.search.faceting import with_facets  # few runs need it

                made = with_facets(self.run, root, self.goals, self.top, strategy)
                root, fold = replace(root, network=made.network), fold.model_copy(update={"families": made.families})
                strategy = replace(strategy, patience=0) if made.hopeless else strategy
            (proof.add if strategy.retighten or fold.families else proof.propose)(fold)
        tree = self.new_tree(root.network, strategy, proof)
        if not strategy.retighten and not root.network.bent:
            tree.scheduler = Scheduler(tree, self.run.options, self.plugins)
        tree.root_cost = root_cost(strategy, root)
        tree.start(self.top, host(root.low), host(root.high))
        close_by_solver(self.run, tree)
        return tree

    def new_tree(self, network: Network, strategy: Strategy, proof: Proof) -> Tree:
        parts = network, self.goals, strategy, proof, self.run.workers
        if not on_cluster(self.run.options):
            tree = Tree(*parts)
            tree.round_limit = min(self.round_limit, tree.fitting_round(self.run.subject.allowance))
            return tree
        from verifier.cluster.sharing import SharedTree  # few runs need it

        return SharedTree(self.run, self.plugins, *parts)

    def floats_on_device(self) -> FloatGraph:
        return self.floats if self.device.xp is np else FloatGraph(self.problem.graph, self.device)

    def search(self, tree: Tree, root_seconds: float) -> bool:
        """Returns whether the frontier ran empty, rather than the attempt giving way."""
        try:
            while tree.frontier:
                self.advance(tree)
                roots_left = self.run.clock.left() / root_seconds if root_seconds else math.inf
                effort, forecast = max(tree.nodes - tree.cases, 0), min(tree.stride.forecasts)
                cost = self.lessons.worth(tree)
                if tree.frontier and giving_way(tree.strategy, tree.gaps, effort / cost, forecast / cost, roots_left):
                    return False
        finally:
            tree.conclude()
        return True

    def advance(self, tree: Tree) -> None:
        """One round."""
        run, before = self.run, tree.nodes
        leads = tree.grow()
        run.statistics.nodes += tree.nodes - before
        gap = tree.frontier.gap()
        run.work.note_round(tree.closed_share if tree.frontier else None, gap, bool(tree.parked))
        run.report("search", len(tree.frontier) + len(tree.parked), tree.closed_share, 0 - gap)
        if leads:
            self.attack.follow(leads, tree.network.variables[: tree.network.inputs])
        if self.problem.graph.rounded:
            probe(self.floats, self.goals, run.judge, leads, tree.network.variables[: tree.network.inputs])
        self.invest(tree, before)
        if tree.stuck and tree.network.bent:
            raise GiveUp(UNDEFINED if tree.gaps[-1] >= UNBOUNDED else self.too_close)
        if tree.stuck:
            close_by_lp(run, tree.proof, tree.stuck, tree.ids())
            tree.stuck = []

    def invest(self, tree: Tree, before: int) -> None:
        """Pays for what makes nodes cheaper, once there have been enough of them."""
        network = tree.network
        if tree.nodes > FOLD_AFTER * (network.size - network.inputs):
            tree.proof.settle(wanted=True)
        if before <= TILE_AFTER < tree.nodes and tree.frontier and network.groups is None:
            tree.network = network.tiled()
        if self.run.clock.elapsed() > self.gpu_due and tree.frontier:
            self.gpu_due, self.device = math.inf, cuda_if_present() or self.device
            if self.device.xp is not np:
                tree.move_to(self.device)
        self.run.statistics.device, tree.proof.device = self.device.name, self.device

    def certify(self, tree: Tree) -> Proof:
        run, proof = self.run, tree.proof
        strategy = tree.strategy
        for caution in (*RETURNS, None):
            returned = self.still_open(tree)
            if not returned:
                return proof
            run.statistics.returned_leaves += len(returned)
            if caution is not None:
                replay = proof.check.replay
                tree.strategy = replace(strategy, caution=caution * strategy.caution)
                tree.replant(replay.open.peek(returned), np.concatenate(replay.theory.packed.variables))
                while tree.frontier:
                    self.advance(tree)
        if tree.network.bent:
            raise GiveUp(self.too_close)
        close_by_lp(run, proof, returned, tree.ids())
        self.still_open(tree)
        return proof

    def still_open(self, tree: Tree) -> list[int]:
        """The tree's nodes that the checker holds open. A tree that is a lemma closes node 0 once there are none."""
        if tree.trunk:
            tree.proof.add(lemmas.clause(np.array([0]), np.array([tree.trunk])))
        return [node for node in catch_up(self.run, tree.proof) if node or not tree.trunk]
