"""Times a batch and one hard instance on single-threaded workers, and estimates where more of them stop helping.

python -m benchmarks.scaling INSTANCES.csv MODEL.onnx PROPERTY.vnnlib --record tasks.csv

The baseline is one thread and no cluster. One worker would have the coordinator's core as well.
"""

import argparse
import csv
import logging
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Any, TypeVar

from verifier.api import verify
from verifier.batch import run_batch
from verifier.cluster.connection import log
from verifier.options import Options

WORTHWHILE = 0.9  # doubling the workers has to leave at most this share of the time

Answer = TypeVar("Answer")


@dataclass(frozen=True)
class Load:
    """Of a run on a cluster, in seconds."""

    alone: float  # while no task was out
    tasks: float  # that all tasks took
    coordinator: float  # of its CPU time while tasks were out: checking, merging and scheduling

    def seconds(self, workers: int) -> float:
        """Supposes that there is always a subtree for an idle worker, and one core for the coordinator."""
        return self.alone + max(self.tasks / workers, self.coordinator)

    def enough(self) -> int:
        workers = 1
        while self.seconds(2 * workers) < WORTHWHILE * self.seconds(workers):
            workers *= 2
        return workers


class Recorder(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.tasks: list[tuple[str, float]] = []
        self.changes: list[tuple[int, float, float]] = []  # how many tasks are out, from this time and CPU time on

    def emit(self, record: logging.LogRecord) -> None:
        facts: Any = record.args
        if record.levelno > logging.DEBUG:
            print(record.getMessage())
        elif "out" in facts:
            self.changes.append((facts["out"], time.perf_counter(), time.process_time()))
        else:
            self.tasks.append((facts["kind"], facts["seconds"]))

    def load(self, seconds: float) -> Load:
        shared = [(b[1] - a[1], b[2] - a[2]) for a, b in pairwise(self.changes) if a[0]]
        wall, cpu = (sum(part[side] for part in shared) for side in (0, 1))
        return Load(seconds - wall, sum(spent for _, spent in self.tasks), cpu)


def timed(function: Callable[[], Answer]) -> tuple[Answer, float]:
    start = time.perf_counter()
    return function(), time.perf_counter() - start


def batch(listing: Path, alone: Options, shared: Options) -> None:
    with tempfile.TemporaryDirectory() as folder:
        first, one = timed(lambda: run_batch(listing, Path(folder, "alone.csv"), options=alone).rows)
        second, many = timed(lambda: run_batch(listing, Path(folder, "shared.csv"), options=shared).rows)
    if [row.result for row in first] != [row.result for row in second]:
        print("the two batches have different results, so their times say little")
    print(f"batch of {len(first)}: {one:.1f} s alone, {many:.1f} s on {shared.workers} workers: {one / many:.2f} times")
    longest, total = max(row.seconds for row in first), sum(row.seconds for row in first)
    print(f"  estimate: its longest instance takes {longest:.1f} s, so {total / longest:.0f} workers are enough")


def instance(model: Path, property: Path, alone: Options, shared: Options, record: Path | None) -> None:
    first, one = timed(lambda: verify(model, property, options=alone))
    recorder, level = Recorder(), log.level
    log.addHandler(recorder)
    log.setLevel(logging.DEBUG)
    try:
        second, many = timed(lambda: verify(model, property, options=shared))
    finally:
        log.removeHandler(recorder)
        log.setLevel(level)
    print(f"one instance: {one:.1f} s alone, {many:.1f} s on {shared.workers} workers: {one / many:.2f} times")
    for name, result in ("alone", first), ("shared", second):
        spent = result.statistics
        print(f"  {name}: {result.verdict}, {spent.nodes:,} nodes, {spent.check_seconds:.1f} s of checking")
    load = recorder.load(many)
    print(
        f"  {len(recorder.tasks)} tasks took {load.tasks:.1f} s, and the coordinator {load.coordinator:.1f} s meanwhile"
    )
    print(f"  for {load.alone:.1f} s no task was out")
    speeds = ", ".join(f"{workers}: {one / load.seconds(workers):.1f}" for workers in (2, 4, 8, 16, 32))
    print(f"  estimate: {load.enough()} workers are enough; times as fast, by workers: {speeds}")
    if record is not None:
        with record.open("w", newline="") as file:
            csv.writer(file).writerows([("kind", "seconds"), *recorder.tasks])


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scaling", description=__doc__.splitlines()[0])
    parser.add_argument("instances", type=Path, help="the batch: a list in the competition's form")
    parser.add_argument("model", type=Path, help="of the hard instance")
    parser.add_argument("property", type=Path)
    parser.add_argument("--workers", type=int, default=2, help="default: 2")
    parser.add_argument("--record", type=Path, help="write each task's time there, as CSV")
    args = parser.parse_args(arguments)
    alone = Options(device="cpu", threads=1, solver="highs")
    batch(args.instances, alone, shared := replace(alone, workers=args.workers))
    instance(args.model, args.property, alone, shared, args.record)


if __name__ == "__main__":
    main()
