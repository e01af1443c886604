"""Writing text without harm to the user's files."""

from collections.abc import Iterable
from pathlib import Path

from checker.errors import InputError
from verifier.atomic import atomic_write
from verifier.files import file_path, writing


def require_apart(path: Path, inputs: Iterable[Path]) -> None:
    if path.exists() and any(file.exists() and path.samefile(file) for file in inputs):
        raise InputError(f"writing {path} would overwrite an input")


def write_text(path: str | Path, text: str, inputs: Iterable[Path] = ()) -> None:
    """In UTF-8, with the same line ends on every system, since certificates record hashes."""
    path = file_path(path)
    data = text.encode(errors="backslashreplace")
    with writing(path):
        require_apart(path, inputs)
        with atomic_write(path) as file:
            if path.name.endswith(".gz"):
                import gzip

                data = gzip.compress(data, mtime=0)
            file.write(data)
