"""Chooses the learned clauses that a batch of nodes takes as cuts."""

import numpy as np

from checker.arithmetic.arrays import host
from verifier.search.clauses import Clauses, phases
from verifier.search.frontier import Domains
from verifier.theory.cuts import Cuts
from verifier.theory.network import Network

POOL = 32  # cuts for one batch
MOST_OPEN = 4  # phases of a cut at a node. With more, a relaxed solution hardly ever violates it.
RATE = 0.3  # of a multiplier, relative to the node's gap


def pool(network: Network, clauses: Clauses, domains: Domains) -> Cuts | None:
    """Those that are nearest to a conflict at the most nodes."""
    device, xp, held = network.device, network.device.xp, phases(network, domains)
    distance = clauses.distance(device, held, domains.goal)
    left_open = device.floats(held == 0) @ abs(device.array(clauses.signs)).T
    binding = (distance == left_open) & (left_open <= MOST_OPEN) & (domains.gap < np.inf)[:, None]
    worth = host((binding * 0.5**left_open).sum(0))
    chosen = np.argsort(-worth, kind="stable")[: min(POOL, np.count_nonzero(worth))]
    if not len(chosen):
        return None
    signs, inputs = clauses.signs[chosen], network.inputs
    rate = xp.where(binding[:, device.array(chosen)], RATE * abs(domains.gap)[:, None], 0)
    constant = device.array(1.0 - (signs > 0).sum(1))
    return Cuts(
        device,
        clauses.ids[chosen],
        device.array(signs),
        constant,
        rate,
        domains.low[:, inputs:],
        domains.high[:, inputs:],
    )
