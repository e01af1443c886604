"""A run's bound and nodes over time, as CSV."""

import csv
from collections.abc import Callable, Iterable
from dataclasses import astuple, fields
from pathlib import Path

from checker.errors import InputError
from verifier.result import Progress


def traced(path: Path, progress: Callable[[Progress], None]) -> Callable[[Progress], None]:
    """Wraps a progress callback. Each row is written at once, so a run that is killed leaves its trace."""

    def write(mode: str, row: Iterable[object]) -> None:
        try:
            with path.open(mode, newline="") as file:
                csv.writer(file).writerow(row)
        except OSError as error:
            raise InputError(f"cannot write {path}: {error.strerror}") from error

    def report(now: Progress) -> None:
        write("a", (f"{cell:.6g}" if isinstance(cell, float) else cell for cell in astuple(now)))
        progress(now)

    write("w", (field.name for field in fields(Progress)))
    return report
