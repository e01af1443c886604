"""Tells a file whose line ends were converted from one that is really another. Neither is ever accepted."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from checker.errors import InputError, Rejected
from checker.format.header import ModelFile
from checker.readers.files import read_bytes, sha256
from checker.readers.model import inside

CONVERTED = "only its line ends differ, as after Git has converted them; mark it -text in .gitattributes"


def converted(path: Path, digest: str) -> bool:
    """Whether the file would have this hash only with other line ends."""
    if not os.path.isfile(path):  # a pipe cannot be read again
        return False
    data = read_bytes(path)
    unix = data.replace(b"\r\n", b"\n")
    return any(other != data and sha256(other) == digest for other in (unix, unix.replace(b"\n", b"\r\n")))


def difference(path: Path, digest: str) -> str:
    """Of a file that does not have this hash."""
    return CONVERTED if converted(path, digest) else "the SHA-256 differs"


@contextmanager
def blaming_line_ends(paths: Mapping[str, Path], recorded: Mapping[str, ModelFile]) -> Iterator[None]:
    """Conversion damages a model or its weights. That is bad input, and no reason to prove anything of them."""
    try:
        yield
    except (InputError, Rejected):
        for name, path in paths.items():
            files = {path: recorded[name].sha256}
            for location, digest in recorded[name].external_data.items():
                with suppress(InputError, ValueError):  # the certificate's locations must not lead out of the folder
                    files[inside(path.parent.resolve(), location)] = digest
            for file, digest in files.items():
                if converted(file, digest):
                    raise InputError(f"{file} is damaged: {CONVERTED}") from None
        raise
