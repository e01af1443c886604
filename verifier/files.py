"""Reading and writing the user's lists and reports, with errors that name the file."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from checker.errors import InputError
from checker.readers.files import decoded, read_bytes


def read_text(path: Path) -> str:
    """With every line end as a line feed."""
    return io.StringIO(decoded(read_bytes(path), path), newline=None).read()


def file_path(path: str | Path) -> Path:
    """Path drops a final slash or dot, so a folder's name would otherwise become a file's."""
    if os.path.basename(path) in ("", "."):
        raise InputError(f"{str(path)!r} does not end in the name of a file")
    return Path(path)


def make_folder(path: Path) -> None:
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot create the folder {path}: {error.strerror}") from error


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Create the folder of `path`, and report a failure to write in the block as the user's to mend."""
    make_folder(path.parent)
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from error
