"""Tightens many hidden bounds at once, each by a short best-first search of its own.

In a deep network the slack of one layer's bounds compounds in the next, and no split of a later ReLU undoes it. A
few dozen splits for each bound remove much of it.
"""

from dataclasses import replace

import numpy as np

from checker.arithmetic.arrays import host
from checker.format.steps import SLOPE_ONE, Part
from checker.limits import MAX_SHAVED
from checker.records import record
from checker.statement.graph import Array, Graph
from checker.workers import Workers
from verifier.proof.shaved import Forest, chunk_steps, shaving_steps
from verifier.search.bounding import bound_nodes
from verifier.search.branching import decide, relaxation_errors
from verifier.search.expand import halves
from verifier.search.frontier import Domains, concatenate
from verifier.search.strategy import Strategy
from verifier.theory.dual import Objective
from verifier.theory.root import Unstable

STEPS = 3  # of Adam, for a node
ROUNDS = 16  # over which a search spreads its splits
SPLITS_IN_A_ROUND = 96  # on a core
TRUST = 0.5  # in the last attempt's view of which bounds matter: the rest of the splits are spread evenly
EVEN_FROM = 384  # splits for each bound: if fewer did not do, that view has been starving a bound that matters
SAFETY = 5e-4  # of a neuron's width, given away because a leaf that the checker rejects would cost the whole attempt
LEAST_GAIN = 0.01  # of a neuron's width


class Ends:
    """A layer's bounds as they improve: each neuron's lower end, then its negated upper one."""

    def __init__(self, neurons: Unstable, caution: float) -> None:
        old = host(neurons.ends)
        self.neurons, self.width, self.values = neurons, -old.sum(1).repeat(2), old.ravel().copy()
        padded = self.width + self.width.mean() / 5  # the checker rounds all of a layer's neurons in one unit
        self.safety = (SAFETY + 2 * neurons.network.roughness) * caution * padded

    def gains(self, bounds: np.ndarray | int, claimed: np.ndarray | float) -> np.ndarray:
        """Which claims are worth their steps."""
        return (claimed >= 0) | (claimed > self.values[bounds] + LEAST_GAIN * self.width[bounds])

    def claim(self, bounds: np.ndarray, forest: Forest, first_id: int) -> list[Part]:
        """Takes what the forest's searches have proved of these bounds, and returns the steps for it."""
        proved, safety = forest.best()[: len(bounds)], self.safety[bounds]
        claimed = np.minimum(proved - safety, 0).astype(np.float32)
        gains = self.gains(bounds, claimed)
        self.values[bounds[gains]] = claimed[gains]
        needed = np.where(gains, np.minimum(claimed + safety, proved), np.inf)
        return chunk_steps(self.neurons, bounds, claimed, forest, needed, first_id)


@record
class Shaver:
    graph: Graph
    strategy: Strategy
    workers: Workers
    effort: np.ndarray | None = None  # that each end of the graph's variables deserves: 1 on average, NaN if unknown

    def __call__(self, neurons: Unstable) -> tuple[Array, list[Part]]:
        """Returns better ends for the neurons, and the steps that prove them."""
        network, device = neurons.network, neurons.network.device
        old, ends = host(neurons.ends), Ends(neurons, self.strategy.caution)
        # The end that is nearer to 0 does more to the relaxation, and may settle the phase.
        effort = 2 * -old[:, ::-1].ravel() / ends.width
        if self.effort is not None and self.strategy.shave_splits < EVEN_FROM:
            effort += TRUST * np.nan_to_num(self.effort[neurons.variables].ravel() - effort)
        splits = np.rint(self.strategy.shave_splits * effort).astype(int)
        in_a_round = SPLITS_IN_A_ROUND if device.name == "cpu" else device.batch_entries() // (2 * network.size)
        size = min(ROUNDS * in_a_round, MAX_SHAVED, -(-int(splits.sum()) // self.workers.count))
        (wanted,) = splits.nonzero()
        chunks = np.split(wanted, np.flatnonzero(np.diff(splits[wanted].cumsum() // max(size, 1))) + 1)
        most_nodes = 3 * max(int(splits[chunk].sum()) for chunk in chunks)
        strategy = replace(self.strategy, look_ahead=False)

        def shave(number: int) -> tuple[np.ndarray, list[Part]]:
            bounds = chunks[number]
            steps = ends.claim(bounds, grow(neurons, bounds, splits[bounds], strategy), 1 + number * most_nodes)
            return ends.values[bounds], steps  # on a cluster, it has changed only a copy of the ends

        network.prepare()
        spread = self.workers.spread if device.name == "cpu" else self.workers.map
        claims = spread(shave, range(len(chunks)) if len(wanted) else [])
        for bounds, (values, _) in zip(chunks, claims, strict=False):
            ends.values[bounds] = values
        steps = shaving_steps(neurons, self.graph, [steps for _, steps in claims])
        return device.array(ends.values.reshape(-1, 2)), steps


def grow(neurons: Unstable, bounds: np.ndarray, splits: np.ndarray, strategy: Strategy) -> Forest:
    """Searches for each of the bounds, by splitting its worst leaves, until it reaches 0 or runs out of splits."""
    network, device, count = neurons.network, neurons.network.device, len(bounds)
    rows, zeros = neurons.rows.select(device.array(bounds)), device.array(np.zeros(count, int))
    domains = Domains(
        ids=zeros,
        goal=device.arange(count),
        low=neurons.low[zeros],
        high=neurons.high[zeros],
        neurons=neurons.slopes[device.array(bounds)],
        logits=device.zeros(count, 0),
        share=device.zeros(count),
        stalls=zeros,
    )
    forest, left, pace = Forest(), splits.copy(), np.maximum(splits // ROUNDS, 1)
    offspring: list[Domains] = []  # for each round, the children that its nodes would have
    while True:
        bounded = bound_nodes(network, domains, Objective(rows.select(domains.goal)), strategy, STEPS)
        (nodes,) = device.xp.where(~bounded.closed & (relaxation_errors(bounded).sum(1) > bounded.margin))
        decisions = decide(network, bounded, nodes)
        offspring.append(halves(network, bounded, nodes, decisions, 0))
        variable = np.full(len(domains), -1)
        variable[host(nodes)] = host(decisions.variable)
        slopes = np.rint(host(bounded.bound.slope) * SLOPE_ONE).astype(np.uint8)
        offsets = host(bounded.domains.neurons * -bounded.boxes.side)
        forest.add(host(domains.goal), host(bounded.bound.value - bounded.margin), variable, slopes, offsets)

        parents = worst_leaves(forest, np.minimum(pace, left))
        if not len(parents):
            return forest
        left -= np.bincount(forest.search[parents], minlength=count)
        forest.child[parents] = len(forest.child) + 2 * np.arange(len(parents))
        taken = []
        for children, part in zip(offspring, forest.rounds, strict=True):
            here = parents[(part.start <= parents) & (parents < part.stop)] - part.start
            if len(here):
                places = 2 * (np.cumsum(forest.variable[part] >= 0) - 1)[here]
                taken.append(children[device.array(np.stack([places, places + 1], 1).ravel())])
        domains = concatenate(device, taken)


def worst_leaves(forest: Forest, counts: np.ndarray) -> np.ndarray:
    """So many for each search, ascending. A search whose worst leaf cannot be split has nothing more to gain."""
    (leaves,) = (forest.child < 0).nonzero()
    leaves = leaves[np.lexsort((forest.value[leaves], forest.search[leaves]))]
    search = forest.search[leaves]
    worst, splittable = search.searchsorted(search), forest.variable[leaves] >= 0
    return np.sort(leaves[splittable & splittable[worst] & (np.arange(len(leaves)) - worst < counts[search])])
