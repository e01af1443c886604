"""The open nodes: a stack of batches, on the device."""

from __future__ import annotations

import tempfile
import weakref
from dataclasses import fields
from typing import IO, Any

import numpy as np

from checker.arithmetic.arrays import host
from checker.records import record
from checker.statement.graph import Array
from verifier.device import Device
from verifier.proof.writer import discard, spooling

RESIDENT_BYTES = 1 << 29  # of open nodes; on a GPU, also so many batches' worth
RESIDENT_BATCHES = 64


@record
class Domains:
    """Nodes of the tree, one to a row."""

    ids: Array
    goal: Array
    low: Array  # of every variable
    high: Array
    neurons: Array  # the parameters that the parent's bound ended with
    logits: Array
    share: Array  # of the whole tree
    stalls: Array  # rounds in a row in which no split would have helped
    # Only in the main search:
    gap: Array = None  # how far the parent's bound is below 0
    tightened_at: Array = None  # the gap of the last ancestor whose hidden bounds were tightened
    portions: Array = None  # more parameters: one for each facet of the goal's family, and then unused ones

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, index: Any) -> Domains:
        return Domains(*(part[index] for part in self.parts()))

    def parts(self) -> list[Array]:
        return [part for field in fields(self) if (part := getattr(self, field.name)) is not None]

    def to(self, device: Device) -> Domains:
        return Domains(*(device.array(host(part)) for part in self.parts()))

    def nbytes(self) -> int:
        return sum(part.nbytes for part in self.parts())


@record
class Shelved:
    """A batch in a temporary file."""

    offset: int
    parts: int
    ids: np.ndarray
    gap: float


def concatenate(device: Device, batches: list[Domains]) -> Domains:
    if len(batches) == 1:
        return batches[0]
    return Domains(*(device.xp.concatenate(parts) for parts in zip(*(batch.parts() for batch in batches), strict=True)))


class Frontier:
    """Depth first, which bounds its size by the batch size times the tree's depth.

    In a deep tree that is still too much, so the bottom of the stack, which is needed last, goes to a file.
    """

    def __init__(self, device: Device) -> None:
        self.device = device
        self.stack: list[Domains] = []
        self.shelved: list[Shelved] = []  # below the stack
        self.shelf: IO[bytes] | None = None
        self.size = self.resident = 0  # nodes, and the stack's bytes

    def __len__(self) -> int:
        return self.size

    def push(self, domains: Domains) -> None:
        if len(domains):
            self.stack.append(domains)
            self.size, self.resident = self.size + len(domains), self.resident + domains.nbytes()
        while self.resident > max(RESIDENT_BYTES, RESIDENT_BATCHES * domains.nbytes() * (self.device.name != "cpu")):
            self.shelve()

    def shelve(self) -> None:
        batch = self.stack.pop(0)
        with spooling():
            if self.shelf is None:
                self.shelf = tempfile.TemporaryFile()  # noqa: SIM115 - lives as long as the frontier
                weakref.finalize(self, discard, self.shelf)
            offset = self.shelf.tell()
            for part in batch.parts():
                np.save(self.shelf, host(part))
            self.shelf.flush()
        self.shelved.append(Shelved(offset, len(batch.parts()), host(batch.ids).copy(), float(batch.gap.max())))
        self.resident -= batch.nbytes()

    def top(self) -> Domains:
        """Takes off the last batch."""
        if self.stack or self.shelf is None:
            self.resident -= self.stack[-1].nbytes()
            return self.stack.pop()
        last = self.shelved.pop()
        self.shelf.seek(last.offset)
        batch = Domains(*(np.load(self.shelf) for _ in range(last.parts)))
        self.shelf.seek(last.offset)
        return batch.to(self.device)

    def pop(self, count: int) -> Domains:
        taken, count = [], min(count, self.size)
        self.size -= count
        while count:
            top = self.top()
            if len(top) > count:
                self.stack.append(top[:-count])
                self.resident += self.stack[-1].nbytes()
                top = top[-count:]
            taken.append(top)
            count -= len(top)
        return concatenate(self.device, taken[::-1])

    def gap(self) -> float:
        """How far the worst open node may be from closing."""
        return max([*(float(batch.gap.max()) for batch in self.stack), *(b.gap for b in self.shelved)], default=0.0)

    def ids(self) -> list[int]:
        return [node for part in (self.shelved, self.stack) for batch in part for node in batch.ids.tolist()]

    def move_to(self, device: Device) -> None:
        self.stack = [batch.to(device) for batch in self.stack]
        self.device = device
