"""The user's files, plain or gzipped."""

import codecs
import gzip
import hashlib
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedIOBase, BytesIO
from pathlib import Path

from checker.errors import InputError

MAX_BYTES = 2**30  # of one file, unpacked
PIECE = 2**20
POINTER = b"version https://git-lfs.github.com/spec/"  # what a checkout without Git LFS leaves in place of a file


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turns a failure to read or unpack the file into an InputError that names it."""
    try:
        yield
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from error


def open_binary(path: Path) -> BufferedIOBase:
    """A stream of the unpacked bytes. Damage shows only as it is read, so read it inside `reading(path)`."""
    with reading(path):
        if path.is_file() and path.stat().st_size < 1024 and path.read_bytes().startswith(POINTER):
            raise InputError(f"{path} is a Git LFS pointer, and not the file itself; fetch that with 'git lfs pull'")
        return gzip.open(path) if path.name.endswith(".gz") else path.open("rb")


def read_bytes(path: Path, limit: int = MAX_BYTES) -> bytes:
    """The unpacked bytes."""
    content = BytesIO()
    with reading(path), open_binary(path) as stream:
        while piece := stream.read(PIECE):
            if content.tell() + len(piece) > limit:
                raise InputError(f"{path} holds more than the limit of {limit:,} bytes")
            content.write(piece)
    return content.getvalue()


def decoded(data: bytes, path: Path) -> str:
    """Text is UTF-8, unless it begins with the mark of UTF-16."""
    try:
        return data.decode("utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: not UTF-8 text ({error.reason} at byte {error.start})") from error


def sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
