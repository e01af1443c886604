"""Runs nnproof and its peers over lists of instances, and compares their verdicts with the labels.

Exits with 1 if a verdict is contradicted or a certificate fails check-proof, and with 2 on bad usage.
"""

import argparse
import math
import signal
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import results
from benchmarks.corpus import Instance, read_instances, unpacked
from benchmarks.nnproof import run_nnproof
from benchmarks.peers import PEERS, peer
from benchmarks.results import DECIDED, Row, key_of
from benchmarks.summary import OURS, alarms, table
from benchmarks.tool import Job, Tool


def run_all(instances: Sequence[Instance], tools: Mapping[str, Tool], path: Path) -> list[Row]:
    """A row for each instance and tool. Runs only those that the results file lacks."""
    done = results.resume(path)
    rows: list[Row] = []
    for number, instance in enumerate(instances, start=1):
        if pending := [tool for tool in tools if key_of(instance, tool) not in done]:
            print(f"[{number}/{len(instances)}] {instance.family} {instance.onnx} {instance.vnnlib}", file=sys.stderr)
            with TemporaryDirectory() as folder:
                model = unpacked(instance.folder / instance.onnx, Path(folder, "model.onnx"))
                prop = unpacked(instance.folder / instance.vnnlib, Path(folder, "property.vnnlib"))
                # The tools take turns on each instance, so that a change in the machine's load falls on all of them.
                for tool in pending:
                    Path(folder, tool).mkdir()
                    row = tools[tool](Job(instance, tool, model, prop, Path(folder, tool)))
                    results.append(path, row)
                    done[row.key] = row
                    line = f"  {tool:15} {row.verdict:8} {row.seconds:7.2f} s  {row.note}".rstrip()
                    print(line, *alarms([row]), sep="\n", file=sys.stderr)
        # A label may have been corrected since its row was written.
        rows += [replace(done[key_of(instance, tool)], expected=instance.expected) for tool in tools]
    return rows


def _seconds(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise argparse.ArgumentTypeError("must be a positive number of seconds")
    return float(text)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.run", description=__doc__)
    add = parser.add_argument
    add("sources", nargs="+", type=Path, metavar="SOURCE", help="a family's folder, or a list of instances")
    add("--results", type=Path, required=True, metavar="CSV", help="where rows go; runs that it holds are not repeated")
    add("--family", nargs="+", metavar="NAME", help="keep only these families")
    add("--timeout", type=_seconds, metavar="SECONDS", help="the limit for every instance (default: the list's)")
    add("--peers", type=Path, metavar="DIR", help="the folder given to install_peers.sh")
    add("--tools", nargs="+", choices=[OURS, *PEERS], help="default: nnproof, and with --peers all the others too")
    add("--no-recheck", action="store_true", help="do not run check-proof on each certificate")
    add("--labelled", nargs="*", choices=DECIDED, help="keep only instances with these labels, or with either")
    add("--float32", action="store_true", help="give nnproof that flag; use a results file of its own")
    return parser


def _instances(options: argparse.Namespace) -> list[Instance]:
    listed = [instance for source in options.sources for instance in read_instances(source, options.timeout)]
    if absent := set(options.family or ()) - {instance.family for instance in listed}:
        raise ValueError(f"no instances of the family {', '.join(sorted(absent))}")
    if options.labelled is not None:
        listed = [instance for instance in listed if instance.expected in (options.labelled or DECIDED)]
    if not listed:
        raise ValueError("no instances")
    return [instance for instance in dict.fromkeys(listed) if not options.family or instance.family in options.family]


def _tools(options: argparse.Namespace) -> dict[str, Tool]:
    names = options.tools or [OURS, *(PEERS if options.peers else ())]
    if options.peers is None and set(names) != {OURS}:
        raise ValueError("a peer needs --peers DIR")
    ours = partial(run_nnproof, Path(sys.executable).parent, not options.no_recheck, options.float32)
    return {name: ours if name == OURS else peer(name, options.peers) for name in names}


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    try:
        rows = run_all(_instances(options), _tools(options), options.results)
    except (OSError, ValueError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("interrupted: the same command resumes", file=sys.stderr)
        return 130
    print(table(rows))
    found = alarms(rows)
    for alarm in found:
        print(alarm, file=sys.stderr)
    return 1 if found else 0


if __name__ == "__main__":
    # A tool has a process group of its own, so it would outlive a runner that died without unwinding.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sys.exit(main())
