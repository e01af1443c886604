"""Writing a file so that readers see either the whole new one or the whole old one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


@contextmanager
def atomic_write(path: str | Path) -> Iterator[BinaryIO]:
    """Give a file that takes the place of `path` if the block ends normally, and is deleted if it does not."""
    path = Path(path)
    if path.exists() and not path.is_file():
        # A device or a pipe must not be replaced by a file. A folder raises here, before any work is done.
        with path.open("wb") as stream:
            yield stream
        return
    path = path.resolve()  # write through a symbolic link, as open() would
    temporary = path.with_name(f".{path.name[:50]}.{os.urandom(6).hex()}.tmp")
    file = temporary.open("xb")  # unlike tempfile's, these permissions follow the umask
    try:
        with file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)
