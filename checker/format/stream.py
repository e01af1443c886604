"""Reads a certificate a step at a time, however its JSON is laid out."""

import json
import math
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any, Protocol

from pydantic import TypeAdapter, ValidationError

from checker.errors import Rejected
from checker.format.header import Header
from checker.format.steps import Step
from checker.limits import CHARACTER_SHARE, PACKING, TEXT_SHARE, UNLIMITED, VALUE_SHARE, Allowance
from checker.readers.files import open_binary

CHUNK = 1 << 20
SPACE = re.compile(r"[ \t\r\n]*")


def require_no_bomb(path: Path, allowance: Allowance) -> None:
    """Unpacking takes far less time than checking, so it is done once beforehand. A pipe cannot be read twice."""
    if path.name.endswith(".gz") and path.is_file() and allowance.bytes < math.inf:
        most = allowance.bytes / TEXT_SHARE + PACKING * path.stat().st_size
        with open_binary(path) as stream:
            while stream.read(CHUNK):
                if stream.tell() > most:
                    raise allowance.refusal(f"the file unpacks to over {most:,.0f} bytes")


def unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    result = dict(pairs)
    if len(result) != len(pairs):
        raise Rejected("format", "an object repeats a key")
    return result


def count_values(text: str) -> int:
    """At least the number of JSON values inside others."""
    return sum(map(text.count, ",[{"))


def require_short(characters: int, values: int, allowance: Allowance) -> tuple[float, float]:
    """Of the header or of one step. Returns the two limits."""
    longest, most = allowance.bytes / CHARACTER_SHARE, allowance.bytes / VALUE_SHARE
    if characters > longest or values > most:
        limits = f"{longest:,.0f} characters or {most:,.0f} values"
        raise allowance.refusal(f"the header or a step is malformed, or has over {limits}")
    return longest, most


class Text(Protocol):
    def read(self, size: int, /) -> str: ...


class Reader:
    """Of the document {"header": ..., "steps": [...]}, in that order."""

    def __init__(self, text: Text, allowance: Allowance = UNLIMITED) -> None:
        self.allowance = allowance
        self.text, self.buffer, self.place, self.count = text, "", 0, 0
        self.decoder = json.JSONDecoder(object_pairs_hook=unique_keys)

    def header(self) -> Header:
        self.expect("{")
        self.key("header", "first")
        header = validated(adapter(Header), self.value(), "the header")
        self.expect(",")
        self.key("steps", "second")
        self.expect("[")
        return header

    def steps(self) -> Iterator[Step]:
        yield from self.instalment("]")
        for token in "]", "}", "":
            self.expect(token)

    def instalment(self, end: str = "") -> Iterator[Step]:
        """The steps up to a token, or to where the text ends for now."""
        while self.peek() != end:
            if self.count:
                self.expect(",")
            self.count += 1
            yield validated(adapter(Step), self.value(), f"step {self.count}")

    def more(self) -> bool:
        """Doubles the unread text, so that a long value is parsed a bounded number of times over."""
        rest = self.buffer[self.place :]
        pieces, size, values = [rest], len(rest), count_values(rest)
        longest, most = require_short(size, values, self.allowance)
        try:
            while piece := self.text.read(CHUNK):
                pieces.append(piece)
                size += len(piece)
                if size > min(2 * len(rest), longest) or (values := values + count_values(piece)) > most:
                    break
        except UnicodeDecodeError:
            raise Rejected("format", "the file is not UTF-8 text") from None
        self.buffer, self.place = "".join(pieces), 0
        return size > len(rest)

    def peek(self) -> str:
        while True:
            self.place = SPACE.match(self.buffer, self.place).end()  # type: ignore[union-attr]
            if self.place < len(self.buffer) or not self.more():
                return self.buffer[self.place : self.place + 1]

    def expect(self, token: str) -> None:
        found = self.peek()
        if found != token:
            wanted, got = (repr(text) if text else "the end of the file" for text in (token, found))
            raise Rejected("format", f"expected {wanted}, but found {got}")
        self.place += len(token)

    def key(self, name: str, rank: str) -> None:
        if (found := self.value()) == "partial" != name:
            raise Rejected("format", "it is a partial proof, which shows nothing; give it to verify --reuse to go on")
        if found != name:
            raise Rejected("format", f'expected the key "{name}", which has to come {rank}')
        self.expect(":")

    def value(self) -> Any:
        self.peek()
        while True:
            try:
                value, self.place = self.decoder.raw_decode(self.buffer, self.place)
                return value
            except json.JSONDecodeError as error:
                if not self.more():
                    raise Rejected("format", f"the JSON is malformed or cut short: {error.msg}") from None
            except (RecursionError, ValueError):
                raise Rejected("format", "the JSON nests too deep, or holds too long a number") from None


@cache
def adapter(kind: Any) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


def validated(adapter: TypeAdapter[Any], value: Any, what: str) -> Any:
    try:
        return adapter.validate_python(value)
    except ValidationError as error:
        first = error.errors(include_url=False, include_context=False, include_input=False)[0]
        raise Rejected(
            "format", f"{what}, at {'.'.join(map(str, first['loc'])) or 'its top'}: {first['msg']}"
        ) from None
