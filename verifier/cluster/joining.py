"""Joins the subtrees that workers have grown into one ordinary certificate.

They wait in a file until the checker's turn, which never comes if the attempt gives way. Then the steps of several
are written in turn, so that the checker's threads can share them.
"""

from __future__ import annotations

import pickle
import tempfile
import weakref
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import cast

import numpy as np

from checker.format.steps import ANY_INDEX, Batch, Cases, NodeStep, Shave, Step, unpack
from checker.format.stream import adapter
from checker.tree.replay import node_ids
from verifier.proof.record import pack
from verifier.proof.writer import IN_MEMORY, Proof, discard, spooling

MOST_IDS = 1 << 27  # for one subtree
ABREAST = 4  # subtrees for each of the checker's threads


@dataclass(frozen=True)
class Numbering:
    """Workers give new nodes the same ids as each other. Each subtree's are moved to a range of their own."""

    roots: np.ndarray  # the nodes that it was grown from, which keep their ids
    given: range
    first: int  # where that range goes

    def __post_init__(self) -> None:
        if len(self.given) > min(MOST_IDS, ANY_INDEX - self.first):
            raise ValueError("it has too many nodes")

    def __call__(self, ids: np.ndarray | list[int] | int) -> np.ndarray:
        ids = np.asarray(ids, np.int64)
        new = (self.given.start <= ids) & (ids < self.given.stop)
        if not np.isin(ids[~new], self.roots).all():
            raise ValueError("it names a node that is not its own")
        return np.where(new, ids + (self.first - self.given.start), ids)

    def holds(self, node: int) -> bool:
        return self.first <= node < self.first + len(self.given) or node in self.roots

    def step(self, line: bytes) -> Step:
        """Raises on all but the steps of an ordinary search, at nodes of this subtree."""

        def packed(ids: str) -> str:
            return pack(self(unpack(ids, "<i4")))

        step = adapter(Step).validate_json(line)
        if isinstance(step, Batch):
            split = step.split and step.split.model_copy(update={"children": packed(step.split.children)})
            return step.model_copy(update={"nodes": packed(step.nodes), "split": split})
        if isinstance(step, Cases | Shave):
            children = packed(step.children) if isinstance(step, Shave) else self(step.children).tolist()
            return step.model_copy(update={"node": int(self(step.node)), "children": children})
        raise ValueError(f"it has a {step.rule} step")


def left_open(steps: list[Step], roots: list[int]) -> set[int]:
    """If each sum does what it claims. A subtree that lacks a step would otherwise get the next one blamed."""
    nodes = set(roots)
    for step in steps:
        taken, kept = node_ids(cast(NodeStep, step)), list[int]()
        if isinstance(step, Batch):
            kept = unpack(step.split.children, "<i4").tolist() if step.split else []
            kept += [taken[place] for place in unpack(step.stay, "<i4")] if step.stay else []
        elif isinstance(step, Cases | Shave):
            kept = step.children if isinstance(step, Cases) else [step.node, *unpack(step.children, "<i4").tolist()]
        if not nodes.issuperset(taken):
            raise ValueError("it works on a node that is not open")
        nodes.difference_update(taken)
        nodes.update(kept)
    return nodes


@dataclass(eq=False)
class Subtree:
    numbering: Numbering
    worker: str | None  # None is the coordinator
    offset: int  # of its steps in the file
    children: list[Subtree] = field(default_factory=list)  # grown from nodes that it left open
    dropped: bool = False

    def family(self) -> Iterator[Subtree]:
        stack = [self]
        while stack:
            yield (subtree := stack.pop())
            stack += subtree.children


class Grove:
    """The subtrees that are not yet in the proof."""

    def __init__(self) -> None:
        self.file = tempfile.SpooledTemporaryFile(IN_MEMORY)  # noqa: SIM115 - lives as long as the grove
        weakref.finalize(self, discard, self.file)
        self.waiting: list[Subtree] = []  # in the order of their arrival, so each comes after its parent

    def add(self, steps: list[Step], numbering: Numbering, worker: str | None, parent: Subtree | None) -> Subtree:
        with spooling():
            subtree = Subtree(numbering, worker, self.file.seek(0, 2))
            pickle.dump(steps, self.file)
        if parent is not None:
            parent.children.append(subtree)
        self.waiting.append(subtree)
        return subtree

    def write(self, count: int, proof: Proof, poll: Callable[[], None]) -> None:
        """The first so many. Each follows its parent, depth first, so that the checker holds few nodes."""
        due = {subtree for subtree in self.waiting[:count] if not subtree.dropped}
        tops = due.difference(*(subtree.children for subtree in due))
        ready = [subtree for subtree in reversed(self.waiting[:count]) if subtree in tops]
        active: deque[tuple[Subtree, Iterator[Step]]] = deque()
        while ready or active:
            while ready and len(active) < ABREAST * proof.workers.count:
                poll()
                self.file.seek(ready[-1].offset)
                active.append((ready.pop(), iter(pickle.load(self.file))))
            subtree, steps = active.popleft()
            if (step := next(steps, None)) is None:
                ready += [child for child in subtree.children if child in due]
            else:
                proof.add(step)
                active.append((subtree, steps))

    def drop(self, count: int, node: int | None) -> Subtree | None:
        """Of the first so many, the last that has this node; and with it all that grew from it."""
        for culprit in reversed(self.waiting[:count]):
            if node is not None and not culprit.dropped and culprit.numbering.holds(node):
                for subtree in culprit.family():
                    subtree.dropped = True
                return culprit
        return None

    def forget(self, count: int) -> None:
        del self.waiting[:count]
        if not self.waiting:
            self.file.truncate(0)
