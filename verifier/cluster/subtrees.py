"""A worker's share of one search: it grows an ordinary tree from some open nodes, for a moment."""

from __future__ import annotations

import time
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property
from typing import cast

import numpy as np

from checker.format.steps import Part
from checker.statement.formula import Formula
from checker.statement.problem import Problem
from checker.workers import Workers, workers
from verifier.attack.pgd import Leads
from verifier.cluster.lots import Lot
from verifier.cluster.tasks import Shipment, heed_recall
from verifier.device import Device, cuda, cuda_if_present
from verifier.options import Options
from verifier.plugins import Plugins
from verifier.proof.writer import Proof, encoded
from verifier.search.effort import Account, Stride
from verifier.search.expand import LEADS
from verifier.search.goals import Goal, Goals
from verifier.search.scheduler import Scheduler
from verifier.search.strategy import Strategy
from verifier.search.tree import Tree
from verifier.theory.network import Network

HURRIED = 0.1  # seconds of effort, once a lead looks like a counterexample


@dataclass(frozen=True)
class Setting:
    """What stays the same throughout an attempt."""

    network: Network  # on the host
    formula: Formula
    lower: list[Decimal]
    upper: list[Decimal]
    options: Options
    plugins: Plugins | None  # None if the tree has no scheduler

    @cached_property
    def goals(self) -> Goals:
        return Goals(cast(Problem, self))  # which has all that goals read of a problem

    @cached_property
    def placed(self) -> Network:
        wish = self.options.device
        device = cuda() if wish == "cuda" else cuda_if_present() if wish == "auto" else None
        return self.network.to(device or Device())


@dataclass(frozen=True)
class Experience:
    """What the whole search has learned, and its techniques go by."""

    nodes: int
    gaps: list[float]
    stride: Stride
    account: Account | None  # the tightener's


@dataclass(frozen=True)
class Order:
    lot: Lot
    first_id: int  # of new nodes. It is above all that are in the lot.
    strategy: Strategy
    experience: Experience
    seconds: float  # at least one round is made


@dataclass(frozen=True)
class Harvest:
    steps: list[bytes]
    next_id: int
    left: Lot
    stuck: list[int]
    leads: Leads  # their goals are places in the next list
    goals: list[Goal]
    closed_share: float
    cases: int
    batch_size: int
    experience: Experience
    seconds: float


class Steps:
    """Takes a proof's place."""

    def __init__(self) -> None:
        self.lines: list[bytes] = []

    def add(self, step: Part) -> None:
        self.lines.append(encoded(step))

    def settle(self, wanted: bool) -> None:
        """The root's steps were written before the tree was shared."""


def experience_of(tree: Tree) -> Experience:
    tightener = tree.scheduler.tightener if tree.scheduler else None
    return deepcopy(Experience(tree.nodes, tree.gaps, tree.stride, tightener.account if tightener else None))


def grow_there(shipment: Shipment, order: Order) -> Harvest:
    """The task that a worker is sent."""
    setting = shipment.open()
    with workers(setting.options.threads) as pool, np.errstate(all="ignore"):
        return grow_subtrees(setting, order, pool, heed_recall)


def grow_subtrees(setting: Setting, order: Order, pool: Workers, poll: Callable[[], None]) -> Harvest:
    steps, known = Steps(), deepcopy(order.experience)
    tree = Tree(setting.placed, setting.goals, order.strategy, cast(Proof, steps), pool)
    tree.next_id = order.first_id
    tree.nodes, tree.gaps, tree.stride = known.nodes, known.gaps, known.stride
    if setting.plugins is not None:
        tree.scheduler = Scheduler(tree, setting.options, setting.plugins)
        if tree.scheduler.tightener and known.account:
            tree.scheduler.tightener.account = known.account
    start, seconds = time.perf_counter(), order.seconds
    order.lot.plant_in(tree)
    leads = Leads(np.zeros(0, int), np.zeros((0, tree.network.inputs), np.float32), np.zeros(0, np.float32))
    while tree.frontier:
        poll()
        leads = best([leads, *tree.grow()])
        seconds = min(seconds, HURRIED) if (leads.excess <= 0).any() else seconds
        if tree.stuck or time.perf_counter() - start >= seconds:
            break
    experience, tree.scheduler = experience_of(tree), None
    return Harvest(
        steps.lines,
        tree.next_id,
        Lot.taken_from(tree, len(tree.frontier)),
        tree.stuck,
        replace(leads, goal=np.arange(len(leads.goal))),
        [tree.goals.table[number] for number in leads.goal],
        tree.closed_share,
        tree.cases,
        tree.batch_size,
        experience,
        time.perf_counter() - start,
    )


def best(found: list[Leads]) -> Leads:
    goal, x, excess = (np.concatenate(parts) for parts in zip(*((f.goal, f.x, f.excess) for f in found), strict=True))
    kept = excess.argsort()[:LEADS]
    return Leads(goal[kept], x[kept], excess[kept])
