"""Clause learning: keeps what closed leaves teach, and closes or narrows open nodes by unit propagation.

Each clause is proved by one sum at the root's boxes. Its lemma is written when the clause is first used, so a
clause that nothing uses costs the checker nothing, and a tree that is given up takes no clause with it.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from checker.arithmetic.arrays import host
from checker.statement.graph import Array
from verifier.proof import lemmas
from verifier.search.analysis import Analyser
from verifier.search.bounding import Bounded
from verifier.search.clauses import Clauses, phases
from verifier.search.effort import Account
from verifier.search.frontier import Domains

if TYPE_CHECKING:
    from verifier.search.tree import Tree

CAPACITY = 512  # clauses. When there are more, the half that has been idle longest is forgotten.
STRENGTHENINGS = 3  # second proofs of one clause, each without at least one more decision
ALLOWANCE, SHARE = 256, 0.03


class Learner:
    def __init__(self, tree: Tree, propagating: bool, strengthening: bool) -> None:
        self.tree, self.propagating, self.strengthening = tree, propagating, strengthening
        width, none = tree.network.size - tree.network.inputs, np.zeros(0, int)
        rows, logits = (np.zeros((0, columns), np.float32) for columns in (width, tree.goals.width))
        self.clauses = Clauses(none, none, rows, rows, logits, none, none > 0)
        self.recency = np.zeros(width, np.float32)  # for each neuron, the number of the last clause that had it
        self.learned = 0
        self.account = Account(ALLOWANCE, SHARE)

    def analyser(self) -> Analyser:
        tree = self.tree
        return Analyser(tree.network, tree.goals, tree.strategy, *tree.root)

    def learn(self, bounded: Bounded, whole: bool) -> None:
        """From the closed leaves of a batch, the shortest first. A `whole` branch only helps another tree."""
        tree, analyser, xp = self.tree, self.analyser(), self.tree.network.device.xp
        for attempt in range(1 + self.strengthening * STRENGTHENINGS):
            (leaves,) = xp.where(bounded.closed & bounded.summed)
            if not len(leaves) or not (affordable := self.account.balance(tree.nodes)):
                return
            signs = analyser.needed(bounded, leaves, at_least=min(attempt, 1))
            length = abs(signs).sum(1)
            new = (length < abs(analyser.costs(bounded, leaves)[0]).sum(1)) | (whole and not attempt)
            new &= (self.clauses.distance(tree.network.device, signs, bounded.domains.goal[leaves]) > 0).all(1)
            (chosen,) = xp.where(new)
            chosen = chosen[xp.argsort(length[chosen])[:affordable]]
            if not len(chosen):
                return
            bounded = analyser.prove_shorter(bounded, leaves[chosen], signs[chosen])
            tree.nodes += len(chosen)
            self.account.spent += len(chosen)
            proved = bounded.closed & bounded.summed
            self.add(bounded.domains[proved], host(signs[chosen][proved]))

    def add(self, roots: Domains, signs: np.ndarray) -> None:
        tree, count = self.tree, len(signs)
        parts = host(roots.goal), signs, host(roots.neurons), host(roots.logits)
        new = Clauses(tree.reserve(count) + np.arange(count), *parts, np.full(count, tree.nodes), np.zeros(count, bool))
        for row in signs:
            self.learned += 1
            self.recency[row != 0] = self.learned
        self.forget(self.clauses.subsumed_by(new))
        self.clauses += new
        if len(self.clauses) > CAPACITY:
            self.forget(self.clauses.used.argsort(kind="stable").argsort() < len(self.clauses) - CAPACITY // 2)

    def forget(self, which: np.ndarray) -> None:
        if (written := which & self.clauses.written).any():
            self.tree.proof.add(lemmas.forget(self.clauses.ids[written]))
        self.clauses = self.clauses[~which]

    def use(self, ids: np.ndarray) -> None:
        """Puts these clauses into the certificate, unless they are there."""
        tree, clauses, named = self.tree, self.clauses, np.isin(self.clauses.ids, ids)
        new = clauses[named & ~clauses.written]
        clauses.used[named], clauses.written[named] = tree.nodes, True
        for goal in np.unique(new.goal):
            alike = new[new.goal == goal]
            array, (atoms, _) = tree.network.device.array, tree.goals.columns(alike.goal)
            roots = self.analyser().prove(
                array(alike.goal), array(alike.signs), array(alike.neurons), array(alike.logits), 0
            )
            tree.proof.add(lemmas.declare(tree.network, alike.ids, alike.signs, tree.goals.table[goal].cases))
            tree.proof.add(lemmas.prove(tree.network, alike.ids, roots, atoms))

    def propagate(self, domains: Domains) -> Domains:
        """Unit propagation, to a fixed point. Returns the nodes that no clause closes."""
        tree, network, xp = self.tree, self.tree.network, self.tree.network.device.xp
        if not self.propagating or not len(self.clauses):
            return domains
        nodes, alive = network.device.arange(len(domains)), domains.ids >= 0
        while len(nodes):
            held = phases(network, domains[nodes])
            distance = self.clauses.distance(network.device, held, domains.goal[nodes])
            nearest, clause = xp.amin(distance, 1), distance.argmin(1)
            hit = nearest <= 1
            if not hit.any():
                break
            nodes, held, unit, clause = nodes[hit], held[hit], nearest[hit] == 1, host(clause[hit])
            self.use(self.clauses.ids[clause])
            tree.proof.add(lemmas.clause(domains.ids[nodes], self.clauses.ids[clause]))
            self.account.saved += tree.stride.subtree(host(domains.gap[nodes])).sum() / 2
            alive[nodes[~unit]], nodes = False, nodes[unit]
            deny(network.inputs, domains, nodes, (network.device.array(self.clauses.signs[clause]) * (held == 0))[unit])
        tree.nodes += int((~alive).sum())
        tree.closed_share += float(domains.share[~alive].sum())
        return domains[alive]


def deny(inputs: int, domains: Domains, nodes: Array, signs: Array) -> None:
    """In place, gives the nodes the opposites of these phases."""
    domains.low[nodes, inputs:] *= signs >= 0
    domains.high[nodes, inputs:] *= signs <= 0
    domains.neurons[nodes] *= signs == 0
