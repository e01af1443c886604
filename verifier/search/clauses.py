"""The Boolean abstraction of the ReLUs' phases, and the database of clauses over them.

A phase is 1 for z >= 0, -1 for z <= 0, and 0 while it is open. A clause is stored as the phases that no violation of
its goal takes together. So one matrix product compares every node of a batch with every clause.
"""

from __future__ import annotations

from dataclasses import fields

import numpy as np

from checker.records import record
from checker.statement.graph import Array
from verifier.device import Device
from verifier.search.frontier import Domains
from verifier.theory.network import Network


def phases(network: Network, domains: Domains) -> Array:
    floats, low, high = network.device.floats, domains.low[:, network.inputs :], domains.high[:, network.inputs :]
    return floats(low >= 0) - floats((high <= 0) & (low < 0))


@record
class Clauses:
    """One to a row, on the host."""

    ids: np.ndarray  # of their lemmas
    goal: np.ndarray
    signs: np.ndarray  # [clauses, neurons]
    neurons: np.ndarray  # the parameters of the one sum that proves each
    logits: np.ndarray
    used: np.ndarray  # when it was learned or last of use, in nodes
    written: np.ndarray  # whether the certificate has its lemma

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, index: np.ndarray) -> Clauses:
        return Clauses(*(getattr(self, field.name)[index] for field in fields(self)))

    def __add__(self, other: Clauses) -> Clauses:
        return Clauses(*(np.concatenate([getattr(self, f.name), getattr(other, f.name)]) for f in fields(self)))

    def distance(self, device: Device, phases: Array, goal: Array) -> Array:
        """[nodes, clauses]: 0 for a conflict, 1 for a unit clause, and more otherwise.

        An open phase adds 1 and an opposite one 2. A clause for another goal is infinitely far.
        """
        signs = device.array(self.signs)
        apart = abs(signs).sum(1) - phases @ signs.T
        return device.xp.where(goal[:, None] == device.array(self.goal), apart, np.inf)

    def subsumed_by(self, other: Clauses) -> np.ndarray:
        return (other.distance(Device(), self.signs, self.goal) == 0).any(1)
