"""One attempt's tree: its frontier, and the steps that it adds to the proof."""

import math
from collections.abc import Iterator

import numpy as np

from checker.arithmetic.arrays import host, positive
from checker.format.steps import Cases
from checker.limits import OPEN_SHARE, Allowance
from checker.records import record
from checker.tree.nodes import Nodes
from checker.workers import Workers, slices
from verifier.attack.pgd import Leads
from verifier.clock import GiveUp
from verifier.device import EFFICIENT_BATCH, Device
from verifier.memory import OUT_OF_MEMORY, exhaustion, thin_out
from verifier.proof import lemmas
from verifier.proof.writer import Proof
from verifier.search.bounding import Bounded
from verifier.search.effort import Stride
from verifier.search.expand import Expansion, expand
from verifier.search.frontier import Domains, Frontier
from verifier.search.goals import Goal, Goals
from verifier.search.scheduler import Scheduler
from verifier.search.strategy import PROBE, Rooting, Strategy
from verifier.theory.importance import leaning
from verifier.theory.network import Network

BATCH_ENTRIES = 1 << 23  # the most of a batch's boxes, unless the device asks for more
SCRATCH = 8  # times as many entries, for an array that is not kept
OPEN_ROUNDS = 64  # whose nodes the checker may have to keep: two for each level of a deep tree


@record
class Waiting:
    ids: np.ndarray
    goals: list[Goal]
    low: np.ndarray  # their parent's
    high: np.ndarray
    share: float


class Tree:
    def __init__(self, network: Network, goals: Goals, strategy: Strategy, proof: Proof, workers: Workers) -> None:
        self.network, self.goals, self.strategy, self.proof, self.workers = network, goals, strategy, proof, workers
        self.frontier = Frontier(network.device)
        self.stuck: list[int] = []  # left to the LP
        self.next_id, self.nodes, self.closed_share = 1, 0, 0.0
        self.gaps: list[float] = []  # by how much the worst node fell short: in the first rounds, and in the last
        self.waiting: list[Waiting] = []  # cases that have no boxes yet, since there can be very many
        self.parked = Frontier(Device())  # nodes of an earlier run, which have no parameters
        self.cold = True  # whether the top of the frontier has no parameters to start from
        self.batch_size = self.fitting_batch()
        self.round_limit, self.largest_round = math.inf, 0  # nodes, of all the threads together
        self.cases, self.root_cost = 0, 1.0  # the nodes that disjunctions have opened, and the root's cost in nodes
        self.stride = Stride()
        self.pull: np.ndarray | None = None  # how the open bounds lean on each ReLU's chord
        self.scheduler: Scheduler | None = None

    def start(self, top: Goal, low: np.ndarray, high: np.ndarray) -> None:
        """Plants the root, whose box this is."""
        self.top, self.root = top, (low, high)
        if self.scheduler and self.scheduler.lasting():
            self.proof.settle(wanted=True)
        self.mark = self.proof.written
        self.plant_root()

    def plant_root(self) -> None:
        """Lemmas need node 0 open, so a tree that learns is itself a lemma, with no assumptions."""
        self.trunk = self.reserve(1) if self.scheduler and self.scheduler.learner else 0
        if self.trunk:
            self.proof.add(lemmas.declare(self.network, np.array([self.trunk]), np.zeros((1, 0)), self.top.cases))
        self.plant(np.array([self.trunk]), [self.top], self.root[0].copy(), self.root[1].copy(), 1.0)

    def may_restart(self) -> bool:
        return not self.stuck and self.proof.checked <= self.mark

    def restart(self) -> None:
        self.proof.rewind(self.mark)
        self.frontier, self.waiting, self.closed_share = Frontier(self.network.device), [], 0.0
        self.plant_root()

    def conclude(self) -> None:
        """Lets go of the scheduler, which would keep the tree in memory. Returned leaves do without it."""
        if self.scheduler and (learner := self.scheduler.learner):
            learner.forget(learner.clauses.written)  # with any lemma that the checker leaves unproved
        self.scheduler = None

    def fitting_batch(self) -> int:
        """As many nodes as the cache holds, or an efficient number; but no more than fit in memory."""
        network, entries = self.network, self.network.device.batch_entries()
        wanted = max(EFFICIENT_BATCH, entries // (network.size - network.inputs + 1))
        room = max(entries, BATCH_ENTRIES) // network.size
        if self.strategy.rooting is Rooting.FORWARD:  # there are many small blocks, and a row for each generator
            widest = max(span.stop - span.start for span in network.spans)
            wanted, room = max(wanted, 2 * entries // (widest * (1 + self.strategy.generators[0]))), room // 4
        elif self.strategy.retighten:  # a node takes a row for each bound of a layer, but only for a moment
            room = SCRATCH * room // (2 * max(span.stop - span.start for span in network.spans))
        elif network.bent:  # envelopes take a dozen more arrays
            room //= 4
        return max(1, min(wanted, room))

    def fitting_round(self, allowance: Allowance) -> float:
        """So few nodes that the checker has room for the open ones. That is a guess, so two cores get their fill."""
        network, strategy = self.network, self.strategy
        shared = 0 if strategy.retighten or strategy.clipping else network.inputs
        node_bytes = 16 * max(network.size - shared, 1)  # two float64 for each variable
        least = 2 * self.batch_size if network.device.name == "cpu" else 1
        return max(least, allowance.bytes / OPEN_SHARE / OPEN_ROUNDS / node_bytes)

    def fitting_cases(self) -> int:
        """How many to admit at a time. Each has atoms of its own, and a batch has an array of nodes by atoms."""
        return min(self.batch_size, math.isqrt(self.network.device.batch_entries()))

    def ids(self) -> Iterator[int]:
        while True:
            yield self.reserve(1)

    def reserve(self, count: int) -> int:
        self.next_id += count
        return self.next_id - count

    def plant(self, ids: np.ndarray, goals: list[Goal], low: np.ndarray, high: np.ndarray, share: float) -> None:
        """Opens nodes that have no parameters to start from."""
        domains, self.cold = self.unstarted(ids, goals, low, high, share).to(self.network.device), True
        if len(goals) == 1 and goals[0].ors and not goals[0].atoms:
            self.open_disjunction(domains)
        else:
            self.frontier.push(domains)

    def unstarted(self, ids: np.ndarray, goals: list[Goal], low: np.ndarray, high: np.ndarray, share: float) -> Domains:
        """On the host."""
        neurons, logits = self.network.first_parameters(low, high), self.goals.even_logits(goals)
        numbers = np.array([self.goals.number(goal) for goal in goals])
        unknown = np.full(len(ids), np.inf)
        parts = ids, numbers, low, high, neurons, logits, np.full(len(ids), share), ids * 0, unknown, unknown
        return Domains(*parts, np.ones((len(ids), self.network.most_facets))).to(Device())

    def replant(self, nodes: Nodes, variables: np.ndarray) -> None:
        """Takes back leaves that the checker did not find closed, with its boxes for these variables."""
        self.frontier.push(self.returned(nodes, variables).to(self.network.device))
        self.cold = True

    def returned(self, nodes: Nodes, variables: np.ndarray) -> Domains:
        columns = variables.searchsorted(self.network.variables)
        low, high = (
            np.hstack([np.broadcast_to(end, (len(nodes.ids), end.shape[1])) for end in ends])[:, columns]
            for ends in zip(*nodes.boxes, strict=True)
        )
        return self.unstarted(nodes.ids, [Goal.of(self.goals.formula, cases) for cases in nodes.cases], low, high, 0.0)

    def open_disjunction(self, node: Domains) -> None:
        network, formula = self.network, self.goals.formula
        goal, inputs = self.goals.table[int(node.goal[0])], network.variables[: network.inputs]
        disjunction = goal.ors[0]
        if len(goal.ors) > 1:
            middle, x = (node.low + node.high)[:, : network.inputs] / 2, self.goals.hull[0].copy()
            x[inputs] = host(middle[0])
            disjunction = self.goals.most_violated(goal, x, host(network.run(network.outputs, middle)[0]))
        children = [goal.branch(formula, disjunction, case) for case in formula.ors[disjunction]]
        ids = self.reserve(len(children)) + np.arange(len(children))
        self.proof.add(Cases(rule="cases", node=int(node.ids[0]), disjunction=disjunction, children=ids.tolist()))
        ends, share = (host(node.low).copy(), host(node.high).copy()), float(node.share[0]) / len(children)
        parts = slices(len(children), self.workers.count * self.fitting_cases())
        self.waiting += [Waiting(ids[part], children[part], *ends, share) for part in parts]
        self.admit()

    def admit(self) -> None:
        """Gives the last cases that are waiting their boxes."""
        cases, inputs = self.waiting.pop(), self.network.variables[: self.network.inputs]
        low, high = (np.repeat(end, len(cases.ids), 0) for end in (cases.low, cases.high))
        for row, goal in enumerate(cases.goals):
            box = self.goals.box(goal)[:, inputs]
            low[row, : len(inputs)] = np.maximum(low[row, : len(inputs)], box[0])
            high[row, : len(inputs)] = np.minimum(high[row, : len(inputs)], box[1])
        self.cases += len(cases.ids)
        self.plant(cases.ids, cases.goals, low, high, cases.share)

    def grow(self) -> list[Leads]:
        leads = self.expand_top()
        if self.waiting and len(self.frontier) < self.fitting_cases():
            self.admit()
        if not self.frontier:
            self.unpark()
        return leads

    def unpark(self) -> None:
        if self.parked:
            self.frontier.push(self.parked.pop(self.workers.count * self.batch_size).to(self.network.device))
            self.cold = True

    def put_back(self, domains: Domains, steps: int) -> list[Leads]:
        """After the memory has run out. Nothing of the round has been written, so it is made again on fewer nodes."""
        self.frontier.push(domains)
        if self.batch_size == 1 and not thin_out(self.workers):
            raise GiveUp(OUT_OF_MEMORY)
        self.batch_size, self.cold = max(1, self.batch_size // 2), steps != self.strategy.steps
        return []

    def expand_top(self) -> list[Leads]:
        """Expands a batch of the frontier for each worker."""
        threads = self.workers.count if self.network.device.name == "cpu" else 1
        domains, scheduler = self.frontier.pop(int(min(threads * self.batch_size, self.round_limit))), self.scheduler
        self.largest_round = max(self.largest_round, len(domains))
        steps, self.cold = self.strategy.first_steps if self.cold else self.strategy.steps, False
        self.network.prepare()
        try:
            if scheduler and not len(domains := scheduler.prepare(domains)):
                return []
        except exhaustion():
            if scheduler and scheduler.learner:  # its clauses may have closed some of the nodes already
                raise
            return self.put_back(domains, steps)
        size = max(self.batch_size // 8, -(-len(domains) // threads))
        parts = [alike[part] for alike in self.by_family(domains) for part in slices(len(alike), size)]
        tasks = [(part, self.reserve(2 * len(part))) for part in parts]

        def run(task: tuple[Domains, int]) -> Expansion:
            cuts = scheduler.cuts(task[0]) if scheduler else None
            return expand(self.network, self.goals, *task, self.strategy, steps, cuts)

        try:
            expansions = self.workers.map(run, tasks)
        except exhaustion():
            return self.put_back(domains, steps)
        self.gaps[PROBE + 1 :] = [max(expansion.gap for expansion in expansions)]
        self.nodes += len(domains)
        for expansion in expansions:
            if scheduler:
                scheduler.cite(expansion.bounded)
            for step in expansion.steps:
                self.proof.add(step)
            self.frontier.push(expansion.children)
            self.frontier.push(expansion.stalled)
            self.stuck += expansion.stuck
            self.closed_share += expansion.closed_share
            for row in range(len(expansion.undecided)):
                self.open_disjunction(expansion.undecided[row : row + 1])
        if self.strategy.rooting is Rooting.FOLD and self.strategy.patience < np.inf:
            for expansion in expansions:
                self.note_pull(expansion.bounded)
        if scheduler:
            scheduler.review(domains, [expansion.bounded for expansion in expansions])
        return [expansion.leads for expansion in expansions]

    def by_family(self, domains: Domains) -> list[Domains]:
        """The sums of one step use one family of facets. The hardest goal's come last, and so go on top."""
        if not self.network.facets:
            return [domains]
        families = (self.network.family(self.goals.table[goal].atoms) for goal in host(domains.goal))
        numbers = np.array([family.number if family else math.inf for family in families])
        return [domains[self.network.device.array(numbers == each)] for each in np.unique(numbers)[::-1]]

    def note_pull(self, bounded: Bounded) -> None:
        """A node counts by its gap, over the size of its round."""
        gap = self.network.device.xp.nan_to_num(positive(-bounded.bound.value))
        pull = (gap / len(gap)) @ leaning(bounded.bound.met)
        self.pull = host(pull) + (0 if self.pull is None else self.pull)

    def move_to(self, device: Device) -> None:
        self.network = self.network.to(device)
        self.frontier.move_to(device)
        self.batch_size = self.fitting_batch()
