"""Prints a table of what each technique and each decision heuristic does to a list of instances.

python -m benchmarks.ablation benchmarks/ablation.csv --corpus CORPUS
"""

import argparse
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from benchmarks.corpus import Instance, read_instances
from verifier.api import verify
from verifier.options import Options, Technique
from verifier.result import Verdict
from verifier.search.heuristics import HEURISTICS

# The rest are off by default.
SWITCHES = {Technique.SHAVING: ["disable"], Technique.FACETS: ["disable"], Technique.TIGHTENING: ["disable", "enable"]}


@dataclass(frozen=True)
class Outcome:
    solved: bool
    nodes: int
    seconds: float


def variants(default: Options) -> Iterator[tuple[str, Options]]:
    yield "default", default
    for technique in Technique:
        for switch in SWITCHES.get(technique, ["enable"]):
            yield f"`--{switch} {technique}`", replace(default, **{switch: (technique,)})  # type: ignore[arg-type]
    for name in HEURISTICS:
        yield f"`--decision {name}`", replace(default, decision=name)


def solve(instance: Instance, options: Options) -> Outcome:
    start, files = time.perf_counter(), (instance.folder / instance.onnx, instance.folder / instance.vnnlib)
    result = verify(*files, options=replace(options, timeout=instance.limit))
    solved = result.verdict in (Verdict.SAT, Verdict.UNSAT)
    if solved and instance.expected not in ("unknown", result.verdict):
        raise SystemExit(f"{files[1]} is {instance.expected}, but {options} gave {result.verdict}")
    return Outcome(solved, result.statistics.nodes, time.perf_counter() - start)


def row(name: str, outcomes: list[Outcome], default: list[Outcome]) -> str:
    """The ratios are to the default, on the instances that both solve."""
    both = [(ours, theirs) for ours, theirs in zip(outcomes, default, strict=True) if ours.solved and theirs.solved]

    def ratio(measure: str) -> str:
        ours, theirs = (sum(getattr(pair[side], measure) for pair in both) for side in (0, 1))
        return f"{ours / theirs:.2f}" if theirs else "-"

    solved, nodes, seconds = (sum(getattr(o, measure) for o in outcomes) for measure in ("solved", "nodes", "seconds"))
    return (
        f"| {name} | {solved} of {len(outcomes)} | {nodes:,} | {seconds:.1f} | {ratio('nodes')} | {ratio('seconds')} |"
    )


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.ablation", description=__doc__.splitlines()[0])
    parser.add_argument("instances", type=Path, help="a list in the competition's form, or a folder with one")
    parser.add_argument("--corpus", type=Path, help="the folder that the list's paths start from (default: its own)")
    parser.add_argument("--timeout", type=float, help="seconds for each run, in place of the list's")
    parser.add_argument("--threads", type=int, help="default: every core")
    args = parser.parse_args(arguments)
    try:
        instances = read_instances(args.instances, args.timeout, args.corpus)
    except (OSError, ValueError) as error:
        parser.error(str(error))
    print("| Run | Solved | Nodes | Seconds | Nodes, to default | Seconds, to default |\n|---|--:|--:|--:|--:|--:|")
    default: list[Outcome] = []
    for name, options in variants(Options(device="cpu", threads=args.threads, solver="highs")):
        outcomes = [solve(instance, options) for instance in instances]
        default = default or outcomes
        print(row(name, outcomes, default), flush=True)


if __name__ == "__main__":
    main()
