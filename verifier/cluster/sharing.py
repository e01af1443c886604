"""One attempt's tree, with its frontier shared among a cluster's workers.

A worker is lent some open nodes, and soon hands back its steps and what is still open. That is dealt out again, so
the load is balanced all the time. A round of this tree is the return of a loan.
"""

from __future__ import annotations

import math
from concurrent.futures import FIRST_COMPLETED, wait
from dataclasses import replace
from typing import Any

import numpy as np

from checker.errors import Rejected
from verifier.attack.pgd import Leads
from verifier.cluster.connection import POLL, note_task
from verifier.cluster.joining import Grove, Numbering, Subtree, left_open
from verifier.cluster.lots import Lot
from verifier.cluster.pool import QUEUED, ClusterWorkers
from verifier.cluster.stock import Share, SharedFrontier
from verifier.cluster.subtrees import Harvest, Order, Setting, experience_of, grow_subtrees, grow_there
from verifier.cluster.tasks import ship
from verifier.device import Device
from verifier.plugins import Plugins
from verifier.proof.checking import catch_up
from verifier.search.run import Run
from verifier.search.strategy import PROBE
from verifier.search.tree import Tree

ALONE = 0.25  # seconds for which a tree is grown here, before it is worth shipping
EFFORT = 0.1, 1.0  # seconds for one loan, at least and at most
EFFORT_SHARE = 0.1  # of the tree's age, which bounds the time that is lost at its end
BATCHES = 16  # in a lot, at most
SILENCE = 120.0  # seconds, after which a loan is given up


class SharedTree(Tree):
    frontier: SharedFrontier
    workers: ClusterWorkers

    def __init__(self, run: Run, plugins: Plugins, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.run, self.plugins, self.cluster = run, plugins, self.workers.cluster
        self.frontier, self.grove = SharedFrontier(self.network.device), Grove()
        self.born = run.clock.elapsed()
        self.shipment: Any = None
        self.sharing, self.rounds = False, 0

    def grow(self) -> list[Leads]:
        if not self.sharing and not self.worth_sharing():
            self.rounds += 1
            return super().grow()
        if not self.sharing:
            self.share()
        leads = self.collect() if self.lend() else self.grow_here(self.frontier.spare.pop())
        if not self.frontier:
            self.unpark()
        if self.stuck or not self.frontier:
            self.join(len(self.grove.waiting))
        return leads

    def worth_sharing(self) -> bool:
        """Lemmas and restarts need the whole tree in one place. The first rounds say how the search is going."""
        if (self.scheduler and self.scheduler.lasting()) or not self.workers.helped():
            return False
        return self.rounds > PROBE and self.run.clock.elapsed() - self.born >= ALONE

    def overlapping(self) -> bool:
        """Whether to check subtrees while others grow. That would be wasted on an attempt that gives way."""
        return self.strategy.patience == math.inf

    def share(self) -> None:
        problem, options = self.run.subject.problem, self.cluster.task_options(self.run.options)
        plugins, region = self.plugins if self.scheduler else None, (problem.formula, problem.lower, problem.upper)
        network = self.network.tiled().to(Device())
        self.setting = Setting(network, *region, options, plugins)
        self.proof.settle(wanted=True)
        self.shipment, self.sharing = ship(self.cluster, self.setting), True

    def order(self, share: Share, seconds: float) -> Order:
        return Order(share.lot, self.next_id, replace(self.strategy, choose=None), experience_of(self), seconds)

    def lend(self) -> bool:
        """Gives each idle worker a lot, and keeps some for those that finish early. False if none is at work."""
        frontier, idle = self.frontier, self.cluster.idle(QUEUED if self.overlapping() else 1)
        wanted = len(idle) + max(1, self.cluster.slots().total() // 2)
        while len(frontier.spare) < wanted and frontier.stored:
            frontier.fetch()
        while len(frontier.spare) < wanted and (frontier.size or self.waiting or self.parked):
            if not frontier.size:
                self.unpark()
            frontier.spare.insert(0, Share(Lot.taken_from(self, BATCHES * self.batch_size), None))
        frontier.divide(wanted)
        seconds = float(np.clip(EFFORT_SHARE * (self.run.clock.elapsed() - self.born), *EFFORT))
        for worker in idle[: len(frontier.spare)]:
            share = frontier.spare.pop()
            order = self.order(share, seconds if frontier.spare else EFFORT[0])
            frontier.lent[self.cluster.lend(worker, grow_there, self.shipment, order, patience=SILENCE)] = share, order
        return bool(frontier.lent)

    def collect(self) -> list[Leads]:
        """What a worker fails at, or gets wrong, is lent again."""
        lent, leads = self.frontier.lent, []
        if self.overlapping() and self.grove.waiting and not any(loan.ended() for loan in lent):
            self.join(1)
        else:
            wait([loan.future for loan in lent], POLL, FIRST_COMPLETED)
        for loan in [loan for loan in lent if loan.ended()]:
            share, order = lent.pop(loan)
            try:
                harvest = loan.result()
                if harvest.stuck and self.network.bent:  # that would end the attempt, so a worker's word is not enough
                    harvest = None
                else:
                    numbering, steps = self.inspect(order, harvest)
            except Exception as error:
                self.cluster.distrust(loan.worker, error)
                self.frontier.spare.append(share)
                continue
            if harvest is None:
                leads += self.grow_here(share, order.seconds)
            else:
                leads += self.accept(order, harvest, self.grove.add(steps, numbering, loan.worker, share.parent))
        if self.frontier.spare and not self.stuck:
            self.lend()  # before the attack takes its turn
        return leads

    def grow_here(self, share: Share, seconds: float = EFFORT[0]) -> list[Leads]:
        order = self.order(share, seconds)
        harvest = grow_subtrees(self.setting, order, self.workers, self.run.clock.check)
        numbering, steps = self.inspect(order, harvest)
        return self.accept(order, harvest, self.grove.add(steps, numbering, None, share.parent))

    def inspect(self, order: Order, harvest: Harvest) -> tuple[Numbering, list[Any]]:
        """Raises unless the harvest is well formed, and keeps to its own nodes. The rest is the checker's to judge."""
        numbering = Numbering(order.lot.ids(), range(order.first_id, harvest.next_id), self.next_id)
        steps = [numbering.step(line) for line in harvest.steps]
        claimed = numbering(np.append(harvest.left.ids(), harvest.stuck)).tolist()
        if not steps or sorted(left_open(steps, numbering.roots.tolist())) != sorted(claimed):
            raise ValueError("its steps do not lead to the nodes that it leaves open")
        replace(harvest.left, goals=harvest.left.goals + harvest.goals).require_fit(self)
        leads, count = harvest.leads, len(harvest.goals)
        if (leads.x.shape, leads.excess.shape) != ((count, self.network.inputs), (count,)):
            raise ValueError("its leads do not fit the network")
        return numbering, steps

    def accept(self, order: Order, harvest: Harvest, subtree: Subtree) -> list[Leads]:
        numbering, left, before, after = subtree.numbering, harvest.left, order.experience, harvest.experience
        self.reserve(len(numbering.given))
        if len(left):
            domains = left.domains and replace(left.domains, ids=numbering(left.domains.ids))
            waiting = [replace(cases, ids=numbering(cases.ids)) for cases in left.waiting]
            for piece in replace(left, domains=domains, waiting=waiting).pieces(BATCHES * harvest.batch_size):
                self.frontier.put(Share(piece, subtree))
        self.stuck += numbering(harvest.stuck).tolist()
        self.nodes, self.cases = self.nodes + after.nodes - before.nodes, self.cases + harvest.cases
        self.closed_share += harvest.closed_share
        self.gaps[PROBE + 1 :] = after.gaps[-1:]
        self.stride.total += after.stride.total - before.stride.total
        self.stride.splits += after.stride.splits - before.stride.splits
        if self.scheduler and (tightener := self.scheduler.tightener) and before.account and after.account:
            tightener.account.spent += after.account.spent - before.account.spent
            tightener.account.saved += after.account.saved - before.account.saved
        if subtree.worker is not None:
            note_task("subtree", harvest.seconds)
        return [replace(harvest.leads, goal=np.array([self.goals.number(goal) for goal in harvest.goals], int))]

    def join(self, count: int) -> None:
        """Puts so many subtrees into the proof, and has them checked.

        One that is rejected is left out, and a new checker reads the proof from its start. That leaves its nodes
        open, like any others that the checker sends back.
        """
        proof, frontier = self.proof, self.frontier
        catch_up(self.run, proof)
        mark = proof.written
        while True:
            try:
                self.grove.write(count, proof, self.run.clock.check)
                still_open = catch_up(self.run, proof)
                break
            except BaseException as error:
                proof.rewind(mark)
                proof.check_afresh()
                if not isinstance(error, Rejected) or (culprit := self.grove.drop(count, error.node)) is None:
                    raise
                if culprit.worker is not None:
                    self.cluster.distrust(culprit.worker, error)
        self.grove.forget(count)
        frontier.purge()
        self.stuck = [*set(self.stuck).intersection(still_open)]
        if not frontier and not self.grove.waiting:  # what the checker sends back is mostly closed in a few rounds
            self.sharing, self.rounds, self.born = False, 0, self.run.clock.elapsed()

    def conclude(self) -> None:
        """Also when the attempt gives way, or the run ends."""
        self.frontier.spare += self.frontier.recall(lambda share: True)
        if self.run.work.partial is not None:
            self.grove.write(count := len(self.grove.waiting), self.proof, lambda: None)
            self.grove.forget(count)
        super().conclude()
