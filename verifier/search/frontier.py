"""The open nodes: a stack of batches, on the device."""

from __future__ import annotations

from dataclasses import dataclass, fields
from typing import Any

from checker.arrays import host
from checker.graph import Array
from verifier.device import Device


@dataclass(frozen=True)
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

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, index: Any) -> Domains:
        return Domains(*(part[index] for part in self.parts()))

    def parts(self) -> list[Array]:
        return [part for field in fields(self) if (part := getattr(self, field.name)) is not None]


def concatenate(device: Device, batches: list[Domains]) -> Domains:
    if len(batches) == 1:
        return batches[0]
    return Domains(*(device.xp.concatenate(parts) for parts in zip(*(batch.parts() for batch in batches), strict=True)))


class Frontier:
    """Depth first, which bounds its size by the batch size times the tree's depth."""

    def __init__(self, device: Device) -> None:
        self.device = device
        self.stack: list[Domains] = []
        self.size = 0

    def __len__(self) -> int:
        return self.size

    def push(self, domains: Domains) -> None:
        if len(domains):
            self.stack.append(domains)
            self.size += len(domains)

    def pop(self, count: int) -> Domains:
        taken, count = [], min(count, self.size)
        self.size -= count
        while count:
            top = self.stack.pop()
            if len(top) > count:
                self.stack.append(top[:-count])
                top = top[-count:]
            taken.append(top)
            count -= len(top)
        return concatenate(self.device, taken[::-1])

    def gap(self) -> float:
        """How far the worst open node may be from closing."""
        return max((float(batch.gap.max()) for batch in self.stack), default=0.0)

    def move_to(self, device: Device) -> None:
        self.stack = [Domains(*(device.array(host(part)) for part in batch.parts())) for batch in self.stack]
        self.device = device
