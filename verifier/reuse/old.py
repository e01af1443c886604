"""An earlier certificate or partial proof. It is only advice, so no fault in it may end the run."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, cast

from pydantic import Field

from checker.errors import InputError, Rejected
from checker.format.header import Header
from checker.format.steps import Part, Step
from checker.format.stream import Reader, adapter, validated
from checker.readers.files import open_binary, reading
from checker.records import record

PARTIAL = re.compile(r'\{\s*"partial"')


class Useless(Exception):
    """The earlier proof does not help. The message says why, to the user."""


class Marker(Part):
    """A partial proof is the document {"partial": a marker, "proof": a certificate that leaves nodes open}."""

    attempt: int | None = Field(ge=0)  # its place in the plan, if that is known
    closed: float = Field(ge=0, le=1)
    gap: float | None


@record
class OldProof:
    path: Path
    header: Header
    marker: Marker | None

    @staticmethod
    def read(path: Path) -> "OldProof":
        with opened(path) as (_, header, marker):
            return OldProof(path, header, marker)

    def steps(self) -> Iterator[Step]:
        with opened(self.path) as (reader, _, _):
            yield from reader.instalment("]")

    def about_same_files(self, header: Header) -> bool:
        def digests(header: Header) -> object:
            return [(m.sha256, m.external_data) for m in header.models], header.property.sha256, header.outputs

        return digests(self.header) == digests(header)


@contextmanager
def opened(path: Path) -> Iterator[tuple[Reader, Header, Marker | None]]:
    """With the reader at the first step."""
    try:
        with reading(path):
            if not path.is_file():  # it is read more than once, which a pipe cannot be
                raise Useless(f"{path} is not a regular file" if path.exists() else f"{path} does not exist")
            with io.TextIOWrapper(cast(BinaryIO, open_binary(path)), "utf-8-sig", newline="") as text:
                reader, marker = Reader(text), None
                if reader.peek() and PARTIAL.match(reader.buffer, reader.place):
                    reader.expect("{")
                    reader.key("partial", "first")
                    marker = validated(adapter(Marker), reader.value(), "the marker")
                    reader.expect(",")
                    reader.key("proof", "second")
                yield reader, reader.header(), marker
    except InputError as error:
        raise Useless(str(error)) from None
    except Rejected as error:
        raise Useless(f"{path} is not a certificate: {error.reason}") from None
