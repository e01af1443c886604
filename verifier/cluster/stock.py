"""The open nodes of a shared tree: its own, those that are lent out, and those that have come back."""

from __future__ import annotations

import pickle
import tempfile
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import IO

from verifier.cluster.connection import Loan
from verifier.cluster.joining import Subtree
from verifier.cluster.lots import Lot
from verifier.cluster.subtrees import Order
from verifier.device import Device
from verifier.proof.writer import discard, spooling
from verifier.search.frontier import Frontier

RESIDENT_BYTES = 1 << 28  # of spare lots. Those that are needed last go to a file.


@dataclass(frozen=True)
class Share:
    lot: Lot
    parent: Subtree | None  # that left these nodes open


@dataclass(frozen=True)
class Stored:
    offset: int
    parent: Subtree | None
    nodes: int
    gap: float


def dropped(share: Share | Stored) -> bool:
    return share.parent is not None and share.parent.dropped


class SharedFrontier(Frontier):
    def __init__(self, device: Device) -> None:
        super().__init__(device)
        self.spare: list[Share] = []  # a stack, so that the search stays depth first
        self.stored: list[Stored] = []  # below it
        self.lent: dict[Loan, tuple[Share, Order]] = {}

    @cached_property
    def file(self) -> IO[bytes]:
        file = tempfile.TemporaryFile()  # noqa: SIM115 - lives as long as the frontier
        weakref.finalize(self, discard, file)
        return file

    def lots(self) -> list[Lot]:
        return [share.lot for share in (*self.spare, *(share for share, _ in self.lent.values()))]

    def __len__(self) -> int:
        return self.size + sum(map(len, self.lots())) + sum(each.nodes for each in self.stored)

    def gap(self) -> float:
        return max([super().gap(), *(lot.gap() for lot in self.lots()), *(each.gap for each in self.stored)])

    def put(self, share: Share) -> None:
        self.spare.append(share)
        while sum(each.lot.nbytes() for each in self.spare[:-1]) > RESIDENT_BYTES:
            lot, parent = self.spare[0].lot, self.spare.pop(0).parent
            with spooling():
                self.stored.append(Stored(self.file.tell(), parent, len(lot), lot.gap()))
                pickle.dump(lot, self.file)
                self.file.flush()

    def fetch(self) -> None:
        """The last lot of the file."""
        last = self.stored.pop()
        self.file.seek(last.offset)
        self.spare.insert(0, Share(pickle.load(self.file), last.parent))
        self.file.seek(last.offset)

    def divide(self, count: int) -> None:
        """Until there are so many spare lots, or none can be divided."""
        while len(self.spare) < count and (divisible := [s for s in self.spare if s.lot.divisible()]):
            largest = max(divisible, key=lambda share: len(share.lot))
            others = [share for share in self.spare if share is not largest]
            self.spare = others + [Share(half, largest.parent) for half in largest.lot.halves()]

    def recall(self, which: Callable[[Share], bool]) -> list[Share]:
        loans = [loan for loan, (share, _) in self.lent.items() if which(share)]
        for loan in loans:
            loan.future.cancel()
        return [self.lent.pop(loan)[0] for loan in loans]

    def purge(self) -> None:
        """Of the nodes that came from a subtree that has been dropped."""
        self.spare = [share for share in self.spare if not dropped(share)]
        self.stored = [each for each in self.stored if not dropped(each)]
        self.recall(dropped)
