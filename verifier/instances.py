"""The competition's instances.csv."""

import csv
import io
import math
from dataclasses import dataclass
from pathlib import Path

from checker.errors import InputError
from verifier.files import read_text


@dataclass(frozen=True)
class Instance:
    """One line, as written. Its faults are raised only when it is run, so that they cost one row."""

    listing: Path
    line: int
    onnx: str
    vnnlib: str = ""
    timeout: str = ""

    def files(self) -> tuple[Path, Path]:
        if not self.onnx or not self.vnnlib or "\0" in self.onnx + self.vnnlib:
            raise InputError(f"{self.listing}, line {self.line}: expected onnx,vnnlib[,timeout], with commas")
        return _locate(self.listing.parent / self.onnx), _locate(self.listing.parent / self.vnnlib)

    def seconds(self) -> float | None:
        if not self.timeout:
            return None
        if not 0 < _number(self.timeout) < math.inf:
            raise InputError(f"{self.listing}, line {self.line}: {self.timeout!r} is not a positive number of seconds")
        return float(self.timeout)


def read_instances(path: Path) -> list[Instance]:
    reader = csv.reader(io.StringIO(read_text(path)), skipinitialspace=True)
    try:
        lines = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}") from error
    instances = [Instance(path, line, *cells[:3]) for line, cells in lines if any(cells)]
    if instances and _is_header(instances[0]):
        del instances[0]
    if not instances:
        raise InputError(f"{path} lists no instances")
    return instances


def _is_header(first: Instance) -> bool:
    """Words, where an instance has names of files and a number."""
    names = first.onnx, first.vnnlib
    words = all(name and "." not in name and not _locate(first.listing.parent / name).is_file() for name in names)
    return words and math.isnan(_number(first.timeout))


def _locate(path: Path) -> Path:
    """Benchmark repositories list the plain names, and store the files gzipped."""
    packed = Path(f"{path}.gz")
    return packed if not path.exists() and packed.exists() else path


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan
