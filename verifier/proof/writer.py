"""A certificate in the making, and the checker's reading of it."""

import gzip
import shutil
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import nullcontext
from functools import cached_property
from pathlib import Path

from checker.certificate import Part, Step
from checker.check import Check
from checker.header import Header
from checker.stream import Reader
from checker.workers import Workers
from verifier.atomic import atomic_write
from verifier.device import Device
from verifier.proof.subject import Subject

IN_MEMORY = 1 << 25  # bytes of steps; more go to a temporary file


def encoded(part: Part) -> bytes:
    return part.model_dump_json(exclude_defaults=True).encode()


class Proof:
    def __init__(self, subject: Subject, header: Header, workers: Workers) -> None:
        self.subject, self.workers = subject, workers
        self.opening = b'{"header": ' + encoded(header) + b',\n"steps": [\n'
        self.steps = tempfile.SpooledTemporaryFile(IN_MEMORY)  # noqa: SIM115 - lives as long as the proof
        weakref.finalize(self, self.steps.close)
        self.written = self.checked = 0  # bytes of steps
        self.unread = self.opening
        self.held: list[Part] = []
        self.reader = Reader(self)
        self.device = Device()  # for the checker, until it has begun

    def propose(self, step: Part) -> None:
        """Holds back this step, which the later ones can do without, and those too, until `settle` is called."""
        self.held = [step]

    def settle(self, wanted: bool) -> None:
        held, self.held = self.held, []
        for step in held if wanted else held[1:]:
            self.add(step)

    def add(self, step: Part) -> None:
        if self.held:
            self.held.append(step)
            return
        self.steps.seek(self.written)
        self.written += self.steps.write((b",\n" if self.written else b"") + encoded(step))

    def rewind(self, written: int) -> None:
        """Takes back the later steps, which the checker has not seen."""
        self.steps.truncate(written)
        self.written = written

    def read(self, size: int) -> str:
        """Whole lines of the text that the checker has not seen yet."""
        self.steps.seek(self.checked)
        fresh = b"".join(self.steps.readlines(size))
        self.checked += len(fresh)
        text, self.unread = (self.unread + fresh).decode(), b""
        return text

    @cached_property
    def check(self) -> Check:
        """Of the very bytes that are saved."""
        return self.subject.check(self.reader.header(), self.workers, self.device.placer())

    def unchecked(self) -> Iterator[Step]:
        return self.reader.instalment()

    def size(self) -> int:
        return len(self.opening) + self.written + len(b"\n]}\n")

    def save(self, path: Path) -> None:
        with atomic_write(path) as file:
            packing = gzip.GzipFile("", "wb", 1, file, mtime=0) if path.name.endswith(".gz") else nullcontext(file)
            with packing as stream:
                stream.write(self.opening)
                self.steps.seek(0)
                shutil.copyfileobj(self.steps, stream)
                stream.write(b"\n]}\n")
