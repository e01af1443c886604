"""The results file: a row for each run, written as soon as it ends."""

import csv
import json
from dataclasses import astuple, dataclass, fields
from pathlib import Path

from benchmarks.corpus import Instance

DECIDED = ("sat", "unsat")
Key = tuple[str, str, str, float, str]


@dataclass
class Row:
    family: str
    onnx: str
    vnnlib: str
    limit: float
    tool: str
    expected: str
    verdict: str  # "sat", "unsat", "unknown", "timeout" or "error"
    seconds: float  # the whole process
    peak_megabytes: float
    # The rest is for nnproof, apart from the note.
    search_seconds: float | None = None
    check_seconds: float | None = None  # within `seconds`
    nodes: int | None = None
    certificate_bytes: int | None = None
    recheck: str = ""  # by check-proof: "accepted", "unconfirmed" (a witness for onnxruntime only) or "failed"
    recheck_seconds: float | None = None  # not within `seconds`
    recheck_exit: int | None = None
    note: str = ""

    @property
    def key(self) -> Key:
        return self.family, self.onnx, self.vnnlib, self.limit, self.tool

    @property
    def wrong(self) -> bool:
        return self.verdict in DECIDED and self.expected in DECIDED and self.verdict != self.expected

    @property
    def solved(self) -> bool:
        return self.verdict in DECIDED and not self.wrong and self.recheck != "failed"


COLUMNS = [field.name for field in fields(Row)]


def key_of(instance: Instance, tool: str) -> Key:
    return instance.family, instance.onnx, instance.vnnlib, instance.limit, tool


def resume(path: Path) -> dict[Key, Row]:
    """The rows so far. Leaves the file ready for `append`."""
    header = ",".join(COLUMNS) + "\n"
    text = path.read_text("utf-8") if path.exists() else ""
    if not text:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(header, "utf-8")
        return {}
    if not text.startswith(header):
        raise ValueError(f"{path} is not a results file of this runner")
    if not text.endswith("\n"):  # the last row was cut short
        path.write_text(text[: text.rindex("\n") + 1], "utf-8")
    return {row.key: row for row in read(path)}


def read(path: Path) -> list[Row]:
    return [_parse(cells) for cells in csv.reader(path.read_text("utf-8").splitlines()[1:]) if cells]


def _parse(cells: list[str]) -> Row:
    pairs = zip(fields(Row), cells, strict=True)
    values: list = [cell if field.type is str else json.loads(cell or "null") for field, cell in pairs]
    return Row(*values)


def append(path: Path, row: Row) -> None:
    with path.open("a", encoding="utf-8", newline="") as stream:
        csv.writer(stream, lineterminator="\n").writerow(astuple(row))
