"""The competition's instances.csv."""

import ast
import csv
import io
import math
import re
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

    def files(self) -> tuple[dict[str, Path] | Path, Path]:
        if not self.onnx or not self.vnnlib or "\0" in self.onnx + self.vnnlib:
            raise InputError(f"{self.listing}, line {self.line}: expected onnx,vnnlib[,timeout], with commas")
        property = locate(self.listing.parent / self.vnnlib)
        return models_of(self.onnx, self.listing.parent, property), property

    def paths(self) -> list[Path]:
        """The models, and then the property."""
        models, property = self.files()
        return [*(models.values() if isinstance(models, dict) else [models]), property]

    def seconds(self) -> float | None:
        if not self.timeout:
            return None
        if not 0 < _number(self.timeout) < math.inf:
            raise InputError(f"{self.listing}, line {self.line}: {self.timeout!r} is not a positive number of seconds")
        return float(self.timeout)


def models_of(cell: str, folder: Path, property: Path) -> dict[str, Path] | Path:
    """The cell is a path, or for several networks a list in Python's syntax: [('f', 'f.onnx'), ('g', 'g.onnx')]."""
    if not re.match(r"\[\s*[(\[]", cell):
        return locate(folder / cell)
    try:
        pairs = ast.literal_eval(cell)
        models = {name: locate(folder / path) for name, path in pairs}
    except (SyntaxError, ValueError, TypeError, RecursionError):
        raise InputError(f"{cell!r} is not a list of (name, path) pairs; in a CSV file, put it in quotes") from None
    if len(models) < len(pairs):
        raise InputError(f"{cell!r} names a network twice")
    if len(set(models.values())) < len(models):  # a list may repeat the file for a network that is equal-to another
        from checker.readers.vnnlib import read_property  # few lists need it

        for network in read_property(property).networks:
            if network.equal_to in models and models.get(network.name) == models[network.equal_to]:
                del models[network.name]
    return models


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
    words = all(name and "." not in name and not locate(first.listing.parent / name).is_file() for name in names)
    return words and math.isnan(_number(first.timeout))


def locate(path: Path) -> Path:
    """Benchmark repositories list the plain names, and store the files gzipped."""
    packed = Path(f"{path}.gz")
    return packed if not path.exists() and packed.exists() else path


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan
