"""The steps for bounds that searches of their own have proved.

The part of the root's box beyond each new bound is shaved off as a child, and the search's tree refutes that child.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest

import numpy as np

from checker import records
from checker.format.steps import SLOPE_ONE, Batch, Fold, PackedRefute, Part, Shave
from checker.statement.graph import Graph
from verifier.proof import record
from verifier.proof.record import pack
from verifier.theory.network import Network
from verifier.theory.root import Unstable

INTERLEAVED = 8  # chunks whose steps alternate, so that a checker's threads can share them


@dataclass
class Forest:
    """The nodes of some searches, round by round. The first round is the roots, and siblings are side by side."""

    search: np.ndarray = field(default_factory=lambda: np.zeros(0, int))
    value: np.ndarray = field(default_factory=lambda: np.zeros(0))  # that the node's own sum proves
    variable: np.ndarray = field(default_factory=lambda: np.zeros(0, int))  # to split, or -1
    child: np.ndarray = field(default_factory=lambda: np.zeros(0, int))  # the first, or -1
    rounds: list[slice] = field(default_factory=list)
    slopes: list[np.ndarray] = field(default_factory=list)  # for each round, in the certificate's units
    offsets: list[np.ndarray] = field(default_factory=list)

    def add(
        self, search: np.ndarray, value: np.ndarray, variable: np.ndarray, slopes: np.ndarray, offsets: np.ndarray
    ) -> None:
        self.rounds.append(slice(len(self.search), len(self.search) + len(search)))
        self.search, self.value = (
            np.append(self.search, search),
            np.append(self.value, np.nan_to_num(value, nan=-np.inf)),
        )
        self.variable, self.child = np.append(self.variable, variable), np.append(self.child, np.full(len(search), -1))
        self.slopes.append(slopes)
        self.offsets.append(offsets)

    def best(self) -> np.ndarray:
        """For each node, the highest bound that it or its descendants prove."""
        best = self.value.copy()
        for part in reversed(self.rounds):
            parents = part.start + np.flatnonzero(self.child[part] >= 0)
            below = np.minimum(best[self.child[parents]], best[self.child[parents] + 1])
            best[parents] = np.maximum(best[parents], below)
        return best


@records.record
class Heads:
    """What the sum of each node of a forest starts from: atoms, or a neuron's own row."""

    atoms: Sequence[int]
    multipliers: np.ndarray  # [nodes, atoms]
    variables: np.ndarray
    signs: np.ndarray  # of those variables' rows, or 0


def chunk_steps(
    neurons: Unstable, bounds: np.ndarray, claimed: np.ndarray, forest: Forest, needed: np.ndarray, first_id: int
) -> list[Part]:
    """A shave, then the steps of each level."""
    network, (level,) = neurons.network, np.isfinite(needed).nonzero()
    if not len(level):
        return []
    variables, upper = neurons.variables[bounds // 2], bounds % 2
    sign = 1 - 2 * upper
    shave = Shave(
        rule="shave",
        node=0,
        variables=pack(variables[level]),
        upper=pack(upper[level], "u1"),
        points=pack((sign * claimed)[level], "<f4"),
        children=pack(first_id + level),
    )
    own_rows = Heads([], np.zeros((len(forest.search), 0)), variables[forest.search], sign[forest.search])
    return [shave, *level_steps(network, forest, needed, first_id + np.arange(len(forest.search)), own_rows)]


def level_steps(network: Network, forest: Forest, needed: np.ndarray, ids: np.ndarray, heads: Heads) -> Iterator[Batch]:
    """For the searches that need a finite bound. A node whose own sum reaches it loses its subtree."""
    hidden, (level,) = network.variables[network.inputs :], np.isfinite(needed).nonzero()
    slopes, offsets = np.concatenate(forest.slopes), np.concatenate(forest.offsets)
    while len(level):
        closes = forest.value[level] >= needed[forest.search[level]]
        leaves, parents = level[closes], level[~closes]
        children = np.stack([forest.child[parents], forest.child[parents] + 1], 1).ravel()
        if len(leaves):
            (sums, columns), (own,) = offsets[leaves].nonzero(), heads.signs[leaves].nonzero()
            refute = PackedRefute(
                nodes=pack(np.arange(len(leaves))),
                atoms=pack(np.array(heads.atoms)),
                multipliers=pack(heads.multipliers[leaves], "<f4"),
                slopes=record.slopes(hidden, slopes[leaves] / np.float32(SLOPE_ONE)),
                offsets=record.offsets(
                    np.append(sums, own),
                    np.append(hidden[columns], heads.variables[leaves[own]]),
                    np.append(offsets[leaves[sums], columns], heads.signs[leaves[own]]),
                ),
            )
            yield Batch(rule="batch", nodes=pack(ids[leaves]), refute=refute)
        if len(parents):  # in a step of their own, since the checker frames every node of a step that has sums
            places, points = np.arange(len(parents)), np.zeros(len(parents))
            split = record.split(network, places, forest.variable[parents], points, ids[children])
            yield Batch(rule="batch", nodes=pack(ids[parents]), split=split)
        level = children


def shaving_steps(neurons: Unstable, graph: Graph, chunks: list[list[Part]]) -> list[Part]:
    """All the chunks' steps, on a fold of the layers so far."""
    abreast = INTERLEAVED if neurons.network.device.name == "cpu" else 1  # a GPU's are large, and keep many nodes open
    steps = [
        step
        for first in range(0, len(chunks), abreast)
        for level in zip_longest(*chunks[first : first + abreast])
        for step in level
        if step is not None
    ]
    keep = np.concatenate([neurons.network.variables, neurons.variables])
    return [record.fold_step(keep, graph), *steps, Fold(rule="fold", node=0)] if steps else []
