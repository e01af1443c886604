"""Lists of instances, and their labels."""

import csv
import gzip
import os
import shutil
from dataclasses import dataclass
from functools import cache
from pathlib import Path


@dataclass(frozen=True)
class Instance:
    folder: Path  # the family's
    onnx: str  # relative to the folder, so that an instance has one name whichever list it came from
    vnnlib: str
    limit: float
    expected: str  # "sat", "unsat" or "unknown"

    @property
    def family(self) -> str:
        return self.folder.name


def read_instances(source: Path, limit: float | None = None, base: Path | None = None) -> list[Instance]:
    """`source` is a list in the competition's form, or a folder with an instances.csv. `limit` overrides its limits.

    The list's paths start from `base`, or else from its own folder.
    """
    listing = Path(os.path.abspath(source / "instances.csv" if source.is_dir() else source))
    labels = cache(_labels)
    instances = []
    for number, row in enumerate(csv.reader(listing.read_text("utf-8-sig").splitlines()), start=1):
        if not "".join(row).strip():
            continue
        try:
            model, prop, seconds = (cell.strip() for cell in row)
            official = float(seconds)
        except ValueError:
            raise ValueError(f"{listing}, line {number}: expected onnx,vnnlib,seconds") from None
        paths = [Path(os.path.abspath((base or listing.parent) / name)) for name in (model, prop)]
        for path in paths:
            if not path.is_file():
                raise ValueError(f"{listing}, line {number}: there is no file {path}")
        folder = next((parent for parent in paths[0].parents if (parent / "expected.csv").is_file()), listing.parent)
        onnx, vnnlib = (os.path.relpath(path, folder) for path in paths)
        expected = labels(folder).get((onnx, vnnlib), "unknown")
        instances.append(Instance(folder, onnx, vnnlib, limit or official, expected))
    return instances


def _labels(folder: Path) -> dict[tuple[str, str], str]:
    path = folder / "expected.csv"
    if not path.is_file():
        return {}
    rows = csv.DictReader(path.read_text("utf-8-sig").splitlines())
    if not {"onnx", "vnnlib", "expected"} <= set(rows.fieldnames or ()):
        raise ValueError(f"{path}: expected the columns onnx, vnnlib and expected")
    return {(os.path.normpath(row["onnx"]), os.path.normpath(row["vnnlib"])): row["expected"] for row in rows}


def unpacked(path: Path, copy: Path) -> Path:
    """The file itself, or if it is gzipped, `copy` with its unpacked bytes: the peers read only plain files."""
    if path.suffix != ".gz":
        return path
    with gzip.open(path) as source, copy.open("wb") as target:
        shutil.copyfileobj(source, target)
    return copy
