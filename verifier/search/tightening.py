"""Tightens hidden bounds at a node, from its splits and from the violation itself.

A node's relaxation has room for a violation only around the point that attains its bound. So the far ends of a ReLU's
box can be refuted, by the node's own sum and one more multiplier. The chord drops for the whole subtree, and unlike
a split this leaves no sibling to search.
"""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from checker.arithmetic.arrays import host, negative, positive
from checker.format.steps import Batch, Part, Shave
from checker.statement.graph import Array
from checker.workers import slices
from verifier.proof import record
from verifier.proof.record import pack
from verifier.search.bounding import Bounded, bound_nodes
from verifier.search.effort import Account
from verifier.search.frontier import Domains
from verifier.search.goals import Goals
from verifier.search.strategy import Strategy, likely_last
from verifier.theory.network import Network

if TYPE_CHECKING:
    from verifier.search.tree import Tree

START = 256  # nodes, before which a tree is too small to repay any of this
FEW_INPUTS = 64  # up to which the plane below a bound clips the inputs' box enough to matter
NEURONS = 12  # that are probed at a node, at both ends
DEEP = 2.5  # strides of gap, from which a subtree repays its probes
FAR = 8  # strides, from which the relaxation has room everywhere
AGAIN = 0.9  # the share of the gap that has to be left at most, before a descendant is probed
ALLOWANCE, SHARE = 512, 0.02
STEPS = 8
AIM = 0.7  # how far toward the end of the box a probe looks
BOLDNESS = 3  # a probe's multiplier starts where it would close the gap so many times over, at that end
LEAST_GAIN = 0.03  # of an end
SAFETY = 2e-4  # of a neuron's width


class Tightener:
    def __init__(self, tree: Tree, eager: bool) -> None:
        self.tree, self.eager = tree, eager
        self.account = Account(ALLOWANCE, SHARE)
        self.probed = np.zeros(0, int)  # in this round

    def tighten(self, domains: Domains) -> None:
        """In place, at the nodes with the largest subtrees ahead of them."""
        tree, network, xp = self.tree, self.tree.network, self.tree.network.device.xp
        clipping = network.inputs <= FEW_INPUTS and len(network.layers) == 1
        if not (self.eager or (clipping and tree.nodes >= START and likely_last(tree.strategy, tree.gaps))):
            return
        if clipping:
            tree.proof.settle(wanted=True)
            tree.strategy = replace(tree.strategy, clipping=True)
        strides = domains.gap / tree.stride.length()
        (due,) = xp.where((domains.gap < AGAIN * domains.tightened_at) & (strides > DEEP) & (strides < FAR))
        due = due[xp.argsort(-domains.gap[due])[: self.account.balance(tree.nodes) // (2 * NEURONS)]]
        size = max(1, min(tree.batch_size // (2 * NEURONS), -(-len(due) // tree.workers.count)))
        tasks = [(due[part], tree.reserve(2 * NEURONS * size)) for part in slices(len(due), size)]
        strategy = replace(tree.strategy, clipping=False)
        found = tree.workers.map(lambda task: probe(network, tree.goals, domains[task[0]], strategy, task[1]), tasks)
        for (nodes, _), (narrowed, steps, work) in zip(tasks, found, strict=True):
            for whole, part in zip(domains.parts(), narrowed.parts(), strict=True):
                whole[nodes] = part
            for step in steps:
                tree.proof.add(step)
            tree.nodes += work
            self.account.spent += work
        self.probed = host(domains.ids[due])

    def review(self, bounded: Bounded) -> None:
        """Credits what the probes took off the gaps."""
        domains, subtree = bounded.domains, self.tree.stride.subtree
        probed = np.isin(host(domains.ids), self.probed)
        before, after = host(domains.tightened_at)[probed], host(domains.gap)[probed]
        self.account.saved += float((subtree(before) - subtree(after)).sum())


def probe(
    network: Network, goals: Goals, domains: Domains, strategy: Strategy, first_id: int
) -> tuple[Domains, list[Part], int]:
    """Returns the narrowed nodes, the steps that prove them, and the number of bounds that it took."""
    device, xp, inputs = network.device, network.device.xp, network.inputs
    atoms, objective = goals.objective(network, host(domains.goal))
    bounded = bound_nodes(network, domains, objective, strategy, strategy.steps)
    gap = -bounded.bound.value
    domains = replace(bounded.domains, gap=gap, tightened_at=gap)
    node, neuron = (xp.stack([part, part], 1).reshape(-1) for part in costliest(network, bounded))
    if not len(node):
        return domains, [], len(domains)

    # Each ReLU twice: in its active phase for its upper end, and then in the other for its lower end.
    each, variable = device.arange(len(node)), inputs + neuron
    upper = each % 2 == 0
    sign, low, high = 2 * device.floats(upper) - 1, domains.low[node, variable], domains.high[node, variable]
    end = xp.where(upper, high, -low)
    beyond = (end - positive(sign * bounded.mean_z[node, neuron])).clip(LEAST_GAIN * end, end)
    aim = end - (1 - AIM) * beyond
    probes, edge = domains[node], device.zeros(len(node), network.size - inputs)
    probes.low[each, variable], probes.high[each, variable] = low * ~upper, high * upper
    probes.neurons[each, neuron], edge[each, neuron] = BOLDNESS * positive(gap[node]) / beyond, sign * aim
    probed = bound_nodes(network, probes, objective.select(node), strategy, STEPS, edge=edge)

    # The bound grows linearly with the edge, so it says from where on the phase is refuted.
    reach = aim + (probed.margin - probed.bound.value) / (probed.domains.neurons[each, neuron] + 1e-30)
    reach = positive(reach + SAFETY * strategy.caution * (high - low))
    gains = reach < (1 - LEAST_GAIN) * end
    # Both phases refuted would leave z = 0, which no sum closes. One is left to the node's own bound.
    both = (reach[0::2] == 0) & (reach[1::2] == 0)
    gains[1::2] &= ~both
    for ends, rows in (domains.high, gains & upper), (domains.low, gains & ~upper):
        ends[node[rows], variable[rows]] = (sign * reach)[rows]
    settled = gains & (reach == 0)
    domains.neurons[node[settled], neuron[settled]] = 0
    (closing,) = xp.where(both)
    domains.neurons[node[2 * closing + 1]] = probed.domains.neurons[2 * closing + 1]
    domains.logits[node[2 * closing + 1]] = probed.domains.logits[2 * closing + 1]

    (kept,) = xp.where(gains)
    bounds = network.variables[host(variable[kept])], host(upper[kept]), host((sign * reach)[kept])
    children = first_id + np.arange(len(kept))
    steps = shaves(host(domains.ids[node[kept]]), *bounds, children)
    if steps:
        refute = record.sums(network, probed, atoms, kept, np.arange(len(kept)))
        steps.append(Batch(rule="batch", nodes=pack(children), refute=refute))
    return domains, steps, len(domains) + len(node)


def costliest(network: Network, bounded: Bounded) -> tuple[Array, Array]:
    """Open nodes, ascending, and the ReLUs whose chords cost their bounds most."""
    xp = network.device.xp
    cost = -negative(bounded.bound.met) * bounded.boxes.intercept * ~bounded.closed[:, None]
    best = xp.argsort(-cost, 1)[:, :NEURONS]
    node, place = xp.where(cost[network.device.arange(len(best))[:, None], best] > 0)
    return node, best[node, place]


def shaves(
    nodes: np.ndarray, variables: np.ndarray, upper: np.ndarray, points: np.ndarray, children: np.ndarray
) -> list[Part]:
    return [
        Shave(
            rule="shave",
            node=node,
            variables=pack(variables[nodes == node]),
            upper=pack(upper[nodes == node], "u1"),
            points=pack(points[nodes == node], "<f4"),
            children=pack(children[nodes == node]),
        )
        for node in np.unique(nodes).tolist()
    ]
