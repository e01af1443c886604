"""The Farkas sum: give each row a multiplier, add the rows up, and bound what is left on each variable.

Walking backward, later rows have left a coefficient c on a block's activated values. Its own rows get multipliers
y, which leaves c * h - y * z on each neuron, and passes y * weights on to the sources. Any y gives a true
inequality, so the advice that chooses it needs no trust.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from checker.arithmetic import Tensor
from checker.frame import Frame
from checker.graph import Activation
from checker.system import Rows, System


class Advice(Protocol):
    """The multipliers of some sums: a block's rows get follow(c) + offsets."""

    def offsets(self, block: int) -> Tensor | None: ...

    def follow(self, block: int, c: np.ndarray) -> np.ndarray:
        """Integers between 0 and c."""


@dataclass(frozen=True)
class Visit:
    """A block's part in some sums, one to a row."""

    block: int
    c: Tensor
    y: np.ndarray  # in c's unit
    lost: int  # c may be off by so many units


def walk(system: System, head: Rows, y: Tensor, advice: Advice) -> Iterator[Visit]:
    """Visits, last first, each block that the head's rows reach when multiplied by y."""
    pending: dict[int, list[Tensor]] = defaultdict(list)
    rows = head
    while True:
        for weights in rows.weights:
            pending[weights.source].append(y.product(weights.high, weights.linear.transpose(weights.high.ints, y.ints)))
        if not pending:
            return
        block = max(pending)
        c, offsets, lost = system.arithmetic.multipliers(pending.pop(block), advice.offsets(block) if block else None)
        ints = advice.follow(block, c.ints) if block else np.zeros((1, 1), c.ints.dtype)  # inputs have no rows
        rows, y = system.blocks[block], c.like(ints if offsets is None else ints + offsets.ints)
        yield Visit(block, c, y.ints, lost)


def dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Of each row of a with the same row of b, or with its only row."""
    return a @ b.T if len(b) == 1 else np.einsum("ij,ij->i", a, b)[:, None]


def least(visit: Visit, frames: Sequence[Frame], node: np.ndarray) -> Tensor:
    """The least value of c * dh - y * dz + y * (the rows' bias). Row r speaks of the frames' node[r]."""
    c, y, frame = visit.c.ints, visit.y, frames[visit.block]
    low, high = (end.take(node).ints for end in frame.box)
    mass = frame.mass.take(node)
    if frame.activation is Activation.RELU:  # its graph has three corners: at low, at 0 and at high
        corner = np.minimum((c - y) * high, -(y * low))
        total = np.minimum(corner, 0, out=corner).sum(1, keepdims=True)
    else:
        left = c - y if visit.block else c
        total = dot(left, low) + dot(np.minimum(left, 0), high - low)
    if visit.block:
        total = total + dot(y, frame.bias.take(node).ints) + dot(np.minimum(y, 0), frame.slack.take(node).ints)
    return visit.c.product(mass, total - visit.lost * mass.ints)
