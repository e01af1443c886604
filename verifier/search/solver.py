"""The search's main loop: attack, bound and branch, check, and mend what the checker sends back."""

import itertools
import math
import os
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from checker.errors import Rejected
from checker.graph import Activation
from checker.linear import Dense
from checker.rational import Rational
from checker.region import inhabits
from checker.report import Report
from checker.workers import Workers
from verifier.attack.judge import Judge
from verifier.attack.pgd import Attack
from verifier.clock import Clock, GiveUp
from verifier.device import Device, cuda, cuda_if_present
from verifier.options import Options
from verifier.proof import record
from verifier.proof.numbers import spell_all
from verifier.proof.writer import Proof, Subject
from verifier.result import Progress, Statistics
from verifier.search.expand import Leads
from verifier.search.goals import Goal, Goals
from verifier.search.strategy import Strategy
from verifier.search.tree import Tree
from verifier.theory.floats import FloatGraph
from verifier.theory.network import unfolded
from verifier.theory.root import Folder

READABLE_RELUS = 8  # a network with no more than these, and few variables, gets a proof that is written out
READABLE_VARIABLES = 40
FEW_INPUTS = int(os.environ.get("FI", 12))  # for which splitting the inputs pays
ATTACK_SHARE = 0.1  # of the time
GPU_AFTER = 3.0  # seconds of search, which then repays importing torch
RETURNS = 2  # how often a rejected leaf is searched again before it goes to the LP


class Solver:
    def __init__(self, subject: Subject, options: Options, workers: Workers, judge: Judge, clock: Clock, statistics: Statistics, progress: Callable[[Progress], None]) -> None:
        self.subject, self.problem, self.workers, self.judge = subject, subject.problem, workers, judge
        self.clock, self.statistics, self.progress = clock, statistics, progress
        self.device = cuda() if options.device == "cuda" else Device()
        self.gpu_due = GPU_AFTER if options.device == "auto" else math.inf
        self.floats, self.goals = FloatGraph(self.problem.graph, Device()), Goals(self.problem)
        self.groups = None
        self.top = Goal.of(self.problem.formula, frozenset([0]))
        self.attack = Attack(self.floats, self.goals, judge, clock, options.seed)

    def solve(self) -> tuple[Proof, Report]:
        """Returns a proof that the checker has accepted, or raises Violated, Timeout or GiveUp."""
        point = self.inhabitant()
        if point is None:
            return self.by_lp(Proof(self.subject, self.subject.header("empty-region"), self.workers))
        self.progress(Progress("attack", self.clock.elapsed()))
        self.first_attack(point)
        corner = Rational.of_decimals(self.problem.lower)
        header = self.subject.header("unsat", point=spell_all(point) if (point - corner).ints.any() else None)
        graph = self.problem.graph
        relus = sum(block.size for block in graph.blocks if block.activation is Activation.RELU)
        if relus <= READABLE_RELUS and graph.starts[-1] <= READABLE_VARIABLES:
            return self.by_lp(Proof(self.subject, header, self.workers))
        for strategy, patience in self.plan():
            start = self.clock.elapsed()
            tree = self.plant(strategy, Proof(self.subject, header, self.workers))
            if self.search(tree, self.clock.elapsed() + patience * (self.clock.elapsed() - start)):
                break
        return self.certify(tree)

    def inhabitant(self) -> Rational | None:
        corner = Rational.of_decimals(self.problem.lower)
        if inhabits(self.problem.formula, corner):
            return corner
        from verifier.search.region import find_input

        return find_input(self.problem, self.clock)

    def first_attack(self, inhabitant: Rational) -> None:
        found = self.attack.everywhere(self.top)
        points, cases = (found[0][[0, -1]], found[1].cases) if found else ([], self.top.cases)
        self.judge.compare(inhabitant.nearest(), self.top.cases)
        for x in points:
            self.judge.compare(x, cases)

    def free_inputs(self) -> np.ndarray:
        free = {i for i, (low, high) in enumerate(zip(self.problem.lower, self.problem.upper, strict=True)) if low < high}
        return np.array(sorted(free.union(*(atom.inputs for atom in self.problem.formula.atoms))) or [0])

    def plan(self) -> Iterator[tuple[Strategy, float]]:
        """Strategies, each with how many times the cost of its root it may search before the next takes over."""
        if len(self.free_inputs()) <= FEW_INPUTS:
            yield Strategy(retighten=True, steps=int(os.environ.get("SA_STEPS", 5))), math.inf
            return
        steps = int(os.environ.get("SB_STEPS", 10))
        if sum(block.activation is Activation.RELU for block in self.problem.graph.blocks) > 1:
            yield Strategy(retighten=False, steps=steps), 2
        yield Strategy(retighten=False, steps=steps, root_steps=int(os.environ.get("RS", 20))), math.inf

    def plant(self, strategy: Strategy, proof: Proof) -> Tree:
        self.progress(Progress("root", self.clock.elapsed()))
        graph, device = self.problem.graph, self.device
        floats = self.floats if device is self.floats.device else FloatGraph(graph, device)
        low, high = (device.array(end[None]) for end in self.goals.hull)
        small = graph.starts[-1] <= 4096 and all(isinstance(t.linear, Dense) for b in graph.blocks for t in b.terms)
        if strategy.retighten and (small or os.environ.get("UF")):
            network = unfolded(floats)
            hidden = device.full((1, network.size - network.inputs), math.inf)
            low, high = device.xp.concatenate([low, -hidden], 1), device.xp.concatenate([high, hidden], 1)
        else:
            root = Folder(floats, self.free_inputs(), self.groups, strategy.root_steps, self.workers, self.clock).fold(low, high)
            network, low, high = root.network.tiled(), root.low, root.high
            self.groups = network.groups
            for step in record.root_steps(root, graph):
                proof.add(step)
        if os.environ.get("V"): print("root", self.clock.elapsed(), [s.stop - s.start for s in network.spans])
        tree = Tree(network, self.goals, strategy, proof, self.workers)
        tree.plant(np.array([0]), [self.top], device.host(low), device.host(high), 1.0)
        return tree

    def search(self, tree: Tree, until: float = math.inf) -> bool:
        """Returns whether the frontier ran empty."""
        while tree.frontier:
            self.clock.check()
            before = tree.nodes
            leads = tree.grow()
            self.statistics.nodes += tree.nodes - before
            self.progress(Progress("search", self.clock.elapsed(), self.statistics.nodes, len(tree.frontier), tree.closed_share))
            self.follow(tree, leads)
            if tree.stuck:
                self.check(tree.proof)
                self.close_by_lp(tree.proof, tree.stuck, tree.ids())
                tree.stuck = []
            if self.clock.elapsed() > self.gpu_due:
                self.gpu_due, self.device = math.inf, cuda_if_present() or self.device
                if self.device is not tree.network.device and self.device.name != "cpu":
                    tree.move_to(self.device)
            if tree.frontier and self.clock.elapsed() > until:
                return False
        return True

    def follow(self, tree: Tree, found: list[Leads]) -> None:
        """Tries the points at which open nodes' bounds are attained, and attacks from them when there is time."""
        goal, free, excess = (np.concatenate([getattr(leads, name) for leads in found]) for name in ("goal", "x", "excess"))
        due = self.attack.spent < ATTACK_SHARE * self.clock.elapsed()
        if not len(goal) or not (due or excess.min() <= 0):
            return
        boxes = np.array([self.goals.box(self.goals.table[number]) for number in goal], np.float32)
        x = boxes[:, 0].copy()
        x[:, tree.network.variables[: tree.network.inputs]] = free
        if excess.min() <= 0:
            self.judge.guess(x[excess.argmin()], self.goals.table[goal[excess.argmin()]].cases)
        if due:
            self.attack.descend(goal, boxes[:, 0], boxes[:, 1], x)
            self.attack.everywhere(self.goals.table[goal[excess.argmin()]])

    def certify(self, tree: Tree) -> tuple[Proof, Report]:
        for attempt in itertools.count():
            returned = self.check(tree.proof)
            if not returned:
                break
            self.statistics.returned_leaves += len(returned)
            if attempt < RETURNS:
                tree.strategy = replace(tree.strategy, caution=8 * tree.strategy.caution)
                tree.replant(tree.proof.check.replay.open.peek(returned))
                self.search(tree)
            elif attempt == RETURNS:
                self.close_by_lp(tree.proof, returned, tree.ids())
            else:
                break
        return tree.proof, tree.proof.check.finish()

    def by_lp(self, proof: Proof) -> tuple[Proof, Report]:
        self.close_by_lp(proof, [0], itertools.count(1))
        self.check(proof)
        return proof, proof.check.finish()

    def close_by_lp(self, proof: Proof, nodes: list[int], ids: Iterator[int]) -> None:
        from verifier.search.endgame import Endgame

        replay = proof.check.replay
        endgame = Endgame(replay.theory, ids, self.clock, self.judge.offer)
        for node in nodes:
            if os.environ.get("V"): print("lp", node)
            for step in endgame.close(replay.open.peek([node])) if replay.open.holds([node]) else ():
                proof.add(step)

    def check(self, proof: Proof) -> list[int]:
        """Has the checker catch up. Returns the nodes that it holds open."""
        start = self.clock.elapsed()

        def steps():
            for step in proof.unchecked():
                self.clock.check()
                self.progress(Progress("check", self.clock.elapsed(), self.statistics.nodes, 0, proof.checked / max(proof.written, 1)))
                yield step

        try:
            check = proof.check
            check.run(steps())
        finally:
            self.statistics.check_seconds += self.clock.elapsed() - start
        return list(check.replay.open.places)
