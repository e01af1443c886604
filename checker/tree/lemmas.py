"""Lemmas: each says that no violation meets all its assumptions, and is proved once its tree has no open node."""

from collections import Counter

import numpy as np

from checker.errors import Rejected
from checker.records import record
from checker.tree.nodes import NO_LEMMA, Nodes


@record
class Assumptions:
    cases: frozenset[int]
    variables: np.ndarray  # each has a closed bound
    upper: np.ndarray
    points: np.ndarray


class Lemmas:
    def __init__(self) -> None:
        self.assumptions: dict[int, Assumptions] = {}
        self.open: Counter[int] = Counter()  # for each lemma, and for the claim itself, the nodes not yet closed

    def count(self, nodes: Nodes, change: int) -> None:
        lemmas, counts = np.unique(nodes.lemmas, return_counts=True)
        self.open.update(dict(zip(lemmas.tolist(), (change * counts).tolist(), strict=True)))

    def proved(self, lemma: int) -> bool:
        return lemma in self.assumptions and not self.open[lemma]

    def covers_all(self, node: Nodes) -> bool:
        """Whether every violation lies in this node, so that what is proved from it holds everywhere."""
        return node.lemmas[0] == NO_LEMMA and self.open[NO_LEMMA] == 1

    def named(self, lemmas: np.ndarray, rule: str) -> list[Assumptions]:
        try:
            return [self.assumptions[lemma] for lemma in lemmas.tolist()]
        except KeyError as error:
            raise Rejected(rule, f"there is no lemma {error}") from None
