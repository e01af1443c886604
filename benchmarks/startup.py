"""Times small instances beside the imports that no run can avoid, and as one batch."""

import argparse
import csv
import statistics
import sys
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.corpus import read_instances, unpacked
from benchmarks.process import run_limited
from benchmarks.tool import complaint
from checker.errors import Exit

IMPORTS = "import numpy, onnx, onnxruntime"
LIMIT = 600


def timed(folder: Path, program: str, *arguments: str | Path) -> float:
    finished = run_limited([Path(sys.executable).with_name(program), *arguments], LIMIT, folder, {})
    if finished.exit_code not in (Exit.PROVED, Exit.VIOLATED):
        raise SystemExit(f"error: {program} gave no verdict: {complaint(finished)}")
    return finished.seconds


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.startup", description=__doc__)
    parser.add_argument("source", type=Path, metavar="SOURCE", help="a family's folder, or a list of instances")
    parser.add_argument("--family", metavar="NAME", help="keep only this family")
    parser.add_argument("--rounds", type=int, default=3, metavar="N", help="how often each is run (default: 3)")
    options = parser.parse_args(arguments)
    instances = [each for each in read_instances(options.source) if options.family in (None, each.family)]
    imports, alone, whole, inside = [], [], [], []
    with TemporaryDirectory() as name:
        folder = Path(name)
        files = [
            (
                unpacked(each.folder / each.onnx, folder / f"{k}.onnx"),
                unpacked(each.folder / each.vnnlib, folder / f"{k}.vnnlib"),
            )
            for k, each in enumerate(instances)
        ]
        with (folder / "list.csv").open("w", newline="") as listing:
            csv.writer(listing).writerows((*pair, LIMIT) for pair in files)
        for turn in range(options.rounds):
            for pair in files:  # in turns, so that a change in the machine's load falls on both
                imports.append(timed(folder, "python", "-c", IMPORTS))
                alone.append(timed(folder, "verify", *pair, "--solver", "highs"))
            answers = folder / f"{turn}.csv"
            whole.append(timed(folder, "nnproof", "batch", "list.csv", "--results", answers, "--solver", "highs"))
            inside.append(sum(float(row["seconds"]) for row in csv.DictReader(answers.read_text().splitlines())))
    bare, ours, batch, rows = map(statistics.median, (imports, alone, whole, inside))
    print(f"median of `{IMPORTS}`: {bare:.3f} s")
    print(f"median of `verify`: {ours:.3f} s, which is {ours / bare:.2f} times that")
    print(f"`nnproof batch` on all {len(files)}: {batch:.3f} s, of which {rows:.3f} s are the instances' own")


if __name__ == "__main__":
    main()
