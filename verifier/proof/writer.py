"""A certificate in the making, and the checker's reading of it."""

import gzip
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import IO

from checker.check import Check
from checker.errors import InputError
from checker.format.header import Header
from checker.format.steps import Part, Step
from checker.format.stream import Reader, count_values, require_short
from checker.limits import PACKING
from checker.workers import Workers
from verifier.atomic import atomic_write
from verifier.device import Device
from verifier.proof.cutter import Cutter
from verifier.proof.subject import Subject

IN_MEMORY = 1 << 25  # bytes of steps; more go to a temporary file
PIECE = 1 << 20


def encoded(part: Part) -> bytes:
    return part.model_dump_json(exclude_defaults=True).encode()


@contextmanager
def document(path: Path) -> Iterator[IO[bytes] | gzip.GzipFile]:
    """A file that appears whole or not at all, and is compressed if its name says so."""
    with atomic_write(path) as file:
        if not path.name.endswith(".gz"):
            yield file
            return
        with gzip.GzipFile("", "wb", 1, file, mtime=0) as stream:
            yield stream
            least = stream.tell() // PACKING + 1
        if file.seekable():  # check-proof would take a smaller file for a bomb, and gzip ignores zeros at the end
            file.write(bytes(max(least - file.tell(), 0)))


def discard(file: IO[bytes]) -> None:
    with suppress(OSError):  # what a full disk left in its buffer is not needed
        file.close()


@contextmanager
def spooling() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"cannot write to the temporary folder: {error.strerror}; free some space, or name another in TMPDIR"
        ) from error


class Proof:
    def __init__(self, subject: Subject, header: Header, workers: Workers) -> None:
        self.subject, self.workers = subject, workers
        self.opening = b'{"header": ' + encoded(header) + b',\n"steps": [\n'
        self.steps = tempfile.SpooledTemporaryFile(IN_MEMORY)  # noqa: SIM115 - lives as long as the proof
        weakref.finalize(self, discard, self.steps)
        self.written = self.checked = 0  # bytes of steps
        self.unread = self.opening
        self.held: list[Part] = []
        self.cutter = Cutter(subject.problem, subject.allowance)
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
        text = b",\n".join(map(encoded, self.cutter.fitting(step)))
        with spooling():
            self.steps.seek(self.written)
            size = self.steps.write((b",\n" if self.written else b"") + text)
            self.steps.flush()
        self.written += size

    def rewind(self, written: int) -> None:
        """Takes back the later steps, which the checker has not seen."""
        self.steps.truncate(written)
        self.written = written

    def read(self, size: int) -> str:
        """Whole lines of the text that the checker has not seen yet. Its reader measures only what it gets in parts."""
        self.steps.seek(self.checked)
        fresh = b"".join(self.steps.readlines(size))
        self.checked += len(fresh)
        text, self.unread = (self.unread + fresh).decode(), b""
        for line in text.split("\n"):
            require_short(len(line), count_values(line), self.subject.allowance)
        return text

    @cached_property
    def check(self) -> Check:
        """Of the very bytes that are saved."""
        return self.subject.check(self.reader.header(), self.workers, self.device.placer())

    def check_afresh(self) -> None:
        """After an error that cut the checker short, and may have taken nodes with it."""
        self.checked, self.unread, self.reader = 0, self.opening, Reader(self)
        vars(self).pop("check", None)

    def unchecked(self) -> Iterator[Step]:
        return self.reader.instalment()

    def size(self) -> int:
        return len(self.opening) + self.written + len(b"\n]}\n")

    def save(self, path: Path) -> None:
        with document(path) as stream:
            self.copy_to(stream)

    def copy_to(self, stream: IO[bytes] | gzip.GzipFile) -> None:
        """Without a last step that Ctrl-C may have left uncounted."""
        stream.write(self.opening)
        self.steps.seek(0)
        for start in range(0, self.written, PIECE):
            stream.write(self.steps.read(min(PIECE, self.written - start)))
        stream.write(b"\n]}\n")
