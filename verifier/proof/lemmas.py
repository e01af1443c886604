"""The steps for learned clauses. Lemmas are declared at node 0, which stays open while a search learns."""

import numpy as np

from checker.format.steps import Batch, Clause, Forget, Lemma
from checker.statement.graph import Array
from verifier.proof import record
from verifier.proof.record import pack
from verifier.search.bounding import Bounded
from verifier.theory.network import Network


def declare(network: Network, ids: np.ndarray, signs: np.ndarray, cases: frozenset[int]) -> Lemma:
    """One lemma for each row of phases."""
    owner, neuron = signs.nonzero()
    return Lemma(
        rule="lemma",
        node=0,
        cases=sorted(cases - {0}),
        lemmas=pack(ids),
        lengths=pack(np.count_nonzero(signs, 1)),
        variables=pack(network.variables[network.inputs + neuron]),
        upper=pack(signs[owner, neuron] < 0, "u1"),
        points=pack(np.zeros(len(owner)), "<f4"),
    )


def prove(network: Network, ids: np.ndarray, roots: Bounded, atoms: tuple[int, ...]) -> Batch:
    each = network.device.arange(len(ids))
    return Batch(rule="batch", nodes=pack(ids), refute=record.sums(network, roots, atoms, each, each))


def clause(nodes: Array, lemmas: Array) -> Clause:
    return Clause(rule="clause", nodes=pack(nodes), lemmas=pack(lemmas))


def forget(ids: np.ndarray) -> Forget:
    return Forget(rule="forget", lemmas=pack(ids))
