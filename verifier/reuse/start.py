"""An old sum's multipliers, as the parameters that a node's ascent starts from."""

from dataclasses import replace

import numpy as np

from checker.format.steps import SLOPE_ONE, PackedRefute, indices, unpack
from verifier.search.frontier import Domains
from verifier.search.goals import Goals
from verifier.theory.ascent import LEAST_LOGIT
from verifier.theory.network import Network


def started(network: Network, goals: Goals, domains: Domains, sums: PackedRefute, chosen: np.ndarray) -> Domains:
    """Each node gets one of the chosen sums. The checker has found them well formed."""
    hidden, count, neurons = network.variables[network.inputs :], len(indices(sums.nodes)), domains.neurons.copy()
    low, high = domains.low[:, network.inputs :], domains.high[:, network.inputs :]
    if sums.slopes:
        named = indices(sums.slopes.variables)
        known, values = np.isin(named, hidden), unpack(sums.slopes.values, "u1", (len(named), count))[:, chosen]
        neurons[:, hidden.searchsorted(named[known])] = values[known].T / np.float32(SLOPE_ONE)
    neurons *= (low < 0) & (high > 0)
    if sums.offsets:
        row = np.full(count, -1)
        row[chosen] = np.arange(len(chosen))
        rows, named = row[indices(sums.offsets.sums)], indices(sums.offsets.variables)
        known = (rows >= 0) & np.isin(named, hidden)
        at = rows[known], hidden.searchsorted(named[known])
        split = (low[at] == 0) | (high[at] == 0)
        neurons[at] = np.where(split, abs(unpack(sums.offsets.values, "<f4")[known]), neurons[at])

    (atoms, columns), named = goals.columns(domains.goal), indices(sums.atoms)
    known, values = np.isin(named, atoms), unpack(sums.multipliers, "<f4", (count, len(named)))[chosen]
    mix = np.zeros((len(chosen), len(atoms) + 1), np.float32)
    mix[:, np.searchsorted(atoms, named[known])] = values[:, known]
    portions = domains.portions.copy()
    if sums.portions:
        values = unpack(sums.portions.values, "u1").reshape(-1, count)[: portions.shape[1], chosen]
        portions[:, : len(values)] = values.T / np.float32(SLOPE_ONE)
    logits = np.log(np.take_along_axis(mix, columns, 1)).clip(LEAST_LOGIT, 0)
    return replace(domains, neurons=neurons, logits=logits, portions=portions)
