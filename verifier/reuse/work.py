"""What a run started from and how far it has got, so that its work can outlive it."""

from __future__ import annotations

import math
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from checker.errors import InputError
from verifier.files import writing
from verifier.proof.writer import Proof, document, encoded
from verifier.result import Standing
from verifier.reuse.old import Marker, OldProof, Useless

ALMOST = 1 - 1e-9  # shares are rounded, and a tree with an open node is not closed


@dataclass
class Work:
    partial: Path | None = None  # where an unfinished proof goes
    old: OldProof | None = None  # until it has been replayed, or found useless
    note: str | None = None  # what became of it
    attempt: int = 0
    proof: Proof | None = None  # of that attempt, once its root is bounded
    standing: Standing = field(default_factory=Standing)

    @staticmethod
    def starting_from(path: Path | None, partial: Path | None) -> Work:
        try:
            old = None if path is None else OldProof.read(path)
        except Useless as error:
            return Work(partial, note=f"nothing was reused: {error}")
        marker = old and old.marker
        note = "the run ended before the earlier proof was replayed" if old else None
        return Work(partial, old, note, standing=Standing(marker.closed, marker.gap) if marker else Standing())

    def begin(self, attempt: int, proof: Proof | None = None) -> None:
        """The last attempt's tree is given up. Its gap is still the best that is known."""
        if self.old is None:
            self.attempt, self.proof, self.standing = attempt, proof, Standing(gap=self.standing.gap)

    def note_round(self, closed: float | None, gap: float, parked: bool) -> None:
        """None says that no node is open. Parked nodes have no bounds yet, and are as far off as they were."""
        if self.old is not None:
            return
        known = [each for each in (gap, self.standing.gap if parked else None) if each is not None and each < math.inf]
        if closed is None:
            self.standing = Standing(1.0)
        else:
            self.standing = Standing(min(max(closed, 0.0), ALMOST), max(known, default=self.standing.gap))

    def discard(self, reason: str) -> None:
        self.old, self.note, self.standing = None, f"nothing was reused: {reason}", Standing()

    def save(self, empty: Proof) -> None:
        """An earlier proof that has not been replayed to its end holds more than the new one, and is kept instead."""
        if (path := self.partial) is None:
            return None
        closed, gap = self.standing.closed, self.standing.gap
        if self.old is not None and self.old.header.claim == "unsat":
            with suppress(Useless):
                marker, kept = self.old.marker, Proof(empty.subject, self.old.header, empty.workers)
                for step in self.old.steps():
                    kept.add(step)
                return write(path, marker or Marker(attempt=None, closed=0.0, gap=None), kept)
        return write(path, Marker(attempt=self.attempt, closed=closed, gap=gap), self.proof or empty)


def write(path: Path, marker: Marker, proof: Proof) -> None:
    proof.settle(wanted=True)
    with writing(path), document(path) as stream:
        stream.write(b'{"partial": ' + encoded(marker) + b',\n"proof": ')
        proof.copy_to(stream)
        stream.write(b"}\n")


def require_no_certificate(path: Path) -> None:
    with suppress(Useless):
        if OldProof.read(path).marker is None:
            raise InputError(f"the partial proof would overwrite {path}, which is a certificate")
