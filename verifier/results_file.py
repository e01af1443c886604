"""The results of a batch: a CSV file that grows a row at a time, and that a later run can take up."""

import csv
import io
import itertools
import os
import shutil
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import astuple, dataclass, fields
from pathlib import Path

from checker.errors import InputError
from verifier.atomic import atomic_write
from verifier.files import writing

ERROR = "error"
_ESCAPED = ("=", "+", "-", "@", "\t", "\r", "'")  # what starts a spreadsheet's formula, and the escape itself


@dataclass(frozen=True)
class Row:
    onnx: str  # as the list spells them
    vnnlib: str
    result: str  # a verdict, or "error"
    seconds: float
    search_seconds: float = 0.0
    check_seconds: float = 0.0
    nodes: int = 0
    certificate: str = ""  # relative to the results file
    reason: str = ""
    fingerprint: str = ""  # last, so that a row that was cut short matches no instance


HEADER = ",".join(field.name for field in fields(Row))


def read_rows(path: Path) -> list[Row]:
    """The rows of an earlier run, if there was one. Raises on any other file, which is not ours to overwrite."""
    if not os.path.exists(path):
        return []
    refusal = InputError(f"{path} exists and is not a results file of nnproof batch; name another, or remove it")
    if not path.is_file():
        raise refusal
    rows = []
    with writing(path), path.open(encoding="utf-8-sig", errors="replace") as file:
        if (first := file.readline(len(HEADER) + 1)) and first.removesuffix("\n") != HEADER:
            raise refusal
        for line in file:
            with suppress(ValueError, csv.Error):  # a damaged row is run again
                rows.append(_parse(line))
    return rows


def write_rows(path: Path, rows: Iterable[Row]) -> None:
    with writing(path), atomic_write(path) as file:
        file.write(f"{HEADER}\n".encode())
        file.writelines(map(_line, rows))


def append_row(path: Path, row: Row) -> None:
    with writing(path), path.open("ab") as file:
        file.write(_line(row))


def back_up(path: Path) -> Path:
    """Copy the file to a name that is free."""
    names = (Path(f"{path}.{number}.bak") for number in itertools.count(1))
    backup = next(name for name in names if not os.path.lexists(name))
    with writing(backup):
        shutil.copyfile(path, backup)
    return backup


def _line(row: Row) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerow(map(_cell, astuple(row)))
    return text.getvalue().encode(errors="backslashreplace")


def _cell(value: str | float) -> str:
    if not isinstance(value, str):
        return f"{value:.3f}" if isinstance(value, float) else str(value)
    text = " ".join(value.splitlines())
    return "'" + text if text.startswith(_ESCAPED) else text


def _parse(line: str) -> Row:
    cells = [cell.removeprefix("'") for cell in next(csv.reader([line]))]
    onnx, vnnlib, result, seconds, search, check, nodes, certificate, reason, fingerprint = cells
    times = float(seconds), float(search), float(check)
    return Row(onnx, vnnlib, result, *times, int(nodes), certificate, reason, fingerprint)
