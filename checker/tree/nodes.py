"""Nodes of the tree, in batches, and the set of those that are still open."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from checker.arithmetic.arrays import take
from checker.errors import Rejected

NO_LEMMA = -1

# Closed. Floats only store the ends, and are compared but never computed with. An infinite end is no bound.
Box = tuple[np.ndarray, np.ndarray]


@dataclass(eq=False, repr=False)
class Nodes:
    """What is known at each node. Arrays are never changed in place, so batches can share them."""

    ids: np.ndarray
    boxes: list[Box]  # for each block, [nodes, variables]; or a single row, if the nodes all agree
    cases: list[frozenset[int]]  # for each node, the cases of the formula that hold there
    lemmas: np.ndarray  # for each node, the lemma whose tree it is in, or NO_LEMMA
    whole: frozenset[int] = frozenset()  # the blocks of whole numbers

    def select(self, places: np.ndarray) -> "Nodes":
        boxes = [(take(low, places), take(high, places)) for low, high in self.boxes]
        cases = [self.cases[place] for place in places.tolist()]
        return Nodes(self.ids[places], boxes, cases, self.lemmas[places], self.whole)

    def narrow(self, block: int, low: np.ndarray, high: np.ndarray) -> None:
        if block in self.whole:
            low, high = np.ceil(low), np.floor(high)
        self.boxes[block] = np.maximum(self.boxes[block][0], low), np.minimum(self.boxes[block][1], high)

    def narrow_at(self, block: int, places: np.ndarray, columns: np.ndarray, upper: np.ndarray, to: np.ndarray) -> None:
        """Narrows one side of one variable at each place."""
        width = self.boxes[block][0].shape[1]
        ends = np.full((2, len(self.ids), width), np.inf)
        ends[upper.astype(int), places, columns] = np.where(upper, to, -to)
        self.narrow(block, -ends[0], ends[1])

    def empty(self) -> np.ndarray:
        found = np.zeros(len(self.ids), bool)
        for low, high in self.boxes:
            found |= (low > high).any(1)
        return found


def join(parts: list[Nodes]) -> Nodes:
    def column(arrays: list[np.ndarray]) -> np.ndarray:
        if all(len(array) == 1 and (array is arrays[0] or np.array_equal(array, arrays[0])) for array in arrays):
            return arrays[0]
        return np.concatenate(
            [np.broadcast_to(a, (len(p.ids), a.shape[1])) for a, p in zip(arrays, parts, strict=True)]
        )

    blocks = zip(*(part.boxes for part in parts), strict=True)
    boxes = [(column([box[0] for box in block]), column([box[1] for box in block])) for block in blocks]
    ids, lemmas = np.concatenate([part.ids for part in parts]), np.concatenate([part.lemmas for part in parts])
    return Nodes(ids, boxes, [case for part in parts for case in part.cases], lemmas, parts[0].whole)


class OpenNodes:
    """A node leaves only by being handed to a rule, and enters only under an id that is free."""

    def __init__(self) -> None:
        self.places: dict[int, tuple[Nodes, int]] = {}
        self.busy: set[int] = set()  # handed to a rule that has not finished

    def __len__(self) -> int:
        return len(self.places)

    def holds(self, ids: Iterable[int]) -> bool:
        return all(map(self.places.__contains__, ids))

    def add(self, nodes: Nodes, rule: str) -> None:
        for place, node in enumerate(nodes.ids.tolist()):
            if node in self.places or node in self.busy:
                raise Rejected(rule, "a child has the id of a node that is still open", node)
            self.places[node] = nodes, place

    def of_lemmas(self, lemmas: set[int]) -> list[int]:
        return [node for node, (batch, place) in self.places.items() if batch.lemmas[place] in lemmas]

    def peek(self, ids: list[int]) -> Nodes:
        groups: dict[int, list[int]] = defaultdict(list)
        found = [self.places[node] for node in ids]
        for position, (batch, _) in enumerate(found):
            groups[id(batch)].append(position)
        parts = [found[group[0]][0].select(np.array([found[k][1] for k in group])) for group in groups.values()]
        return parts[0] if len(parts) == 1 else join(parts).select(np.argsort(np.concatenate([*groups.values()])))

    def pop(self, ids: list[int], rule: str) -> Nodes:
        for node in ids:
            if node not in self.places:
                raise Rejected(rule, "the node is not open", node)
        nodes = self.peek(ids)
        for node in ids:
            del self.places[node]
        self.busy.update(ids)
        return nodes
