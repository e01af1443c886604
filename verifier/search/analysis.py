"""Conflict analysis: which of its decisions a closed leaf needed, judged by its Farkas sum and that sum's slack.

A split with no multiplier still shaped the relaxation, so the judgement is only a guess, and every clause is bounded
again from the root's boxes.
"""

from dataclasses import replace

import numpy as np

from checker.arithmetic.arrays import host, negative
from checker.records import record
from checker.statement.graph import Array
from verifier.search.bounding import Bounded, bound_nodes
from verifier.search.frontier import Domains
from verifier.search.goals import Goals
from verifier.search.strategy import Strategy
from verifier.theory.curves import chords
from verifier.theory.network import Network

RELEASE = 0.3  # of the other phase's range: how far z is expected to move, once its split is gone
OPTIMISM = 4  # times the slack may be spent, since the ascent goes on afterward
STEPS = 8


@record
class Analyser:
    network: Network
    goals: Goals
    strategy: Strategy
    low: np.ndarray  # the root's box, [1, variables]
    high: np.ndarray

    def costs(self, bounded: Bounded, leaves: Array) -> tuple[Array, Array]:
        """The leaves' decisions, and what dropping each would take from the bound."""
        xp = self.network.device.xp
        low, high = (self.network.device.array(end[:, self.network.inputs :]) for end in (self.low, self.high))
        signs = bounded.boxes.side[leaves] * ((low < 0) & (high > 0))
        released = bounded.domains.neurons[leaves] * xp.where(signs > 0, -low, high)
        cost = RELEASE * released - negative(bounded.bound.met[leaves]) * chords(low, high)[1]
        return signs, xp.where(signs != 0, cost, np.inf)

    def needed(self, bounded: Bounded, leaves: Array, at_least: int = 0) -> Array:
        """The leaves' decisions, without the cheapest that the slack pays for, and without at least so many."""
        device, (signs, cost) = self.network.device, self.costs(bounded, leaves)
        slack = OPTIMISM * (bounded.bound.value - bounded.margin)[leaves]
        order, rows = device.xp.argsort(cost, 1), device.arange(len(leaves))[:, None]
        kept = cost[rows, order].cumsum(1) > slack[:, None]
        kept[:, :at_least] = False
        signs[rows, order] *= kept
        return signs

    def prove(self, goal: Array, signs: Array, neurons: Array, logits: Array, steps: int = STEPS) -> Bounded:
        """Bounds the roots of the lemmas that these clauses would be."""
        network, device, inputs = self.network, self.network.device, self.network.inputs
        numbers, inverse = np.unique(host(goal), return_inverse=True)
        boxes = np.array([self.goals.box(self.goals.table[k])[:, network.variables[:inputs]] for k in numbers])
        low, high = (np.repeat(end, len(numbers), 0) for end in (self.low, self.high))
        low[:, :inputs], high[:, :inputs] = (
            np.maximum(low[:, :inputs], boxes[:, 0]),
            np.minimum(high[:, :inputs], boxes[:, 1]),
        )
        low, high = (device.array(end[inverse]) for end in (low, high))
        low[:, inputs:] *= signs <= 0
        high[:, inputs:] *= signs >= 0
        roots = Domains(goal * 0, goal, low, high, neurons, logits, device.zeros(len(goal)), goal * 0)
        _, objective = self.goals.objective(network, host(goal))
        return bound_nodes(network, roots, objective, replace(self.strategy, clipping=False), steps)

    def prove_shorter(self, bounded: Bounded, leaves: Array, signs: Array) -> Bounded:
        """Starts from the leaves' own sums. A ReLU that is open again keeps the slope of the phase that it had."""
        domains = bounded.domains[leaves]
        neurons = self.network.device.xp.where(signs != 0, domains.neurons, bounded.bound.slope[leaves])
        return self.prove(domains.goal, signs, neurons, domains.logits)
