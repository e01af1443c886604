"""Turns a results file into the tables and the cactus plot of docs/benchmarks.md."""

import argparse
import statistics
from collections.abc import Iterable, Sequence
from pathlib import Path

from benchmarks import results
from benchmarks.corpus import read_instances
from benchmarks.results import Row, key_of
from benchmarks.summary import OURS, grouped, total


def markdown(heads: Sequence[str], lines: Iterable[Sequence[str]]) -> str:
    return "\n".join("| " + " | ".join(line) + " |" for line in [heads, ["---", *["--:"] * (len(heads) - 1)], *lines])


def families(rows: list[Row]) -> dict[str, list[Row]]:
    return dict(sorted(grouped(rows, lambda row: row.family).items())) | {"**all**": rows}


def complete(rows: list[Row]) -> dict[str, list[Row]]:
    """By tool, for those that have run on all the instances that we have."""
    by_tool = grouped(rows, lambda row: row.tool)
    return {tool: own for tool, own in by_tool.items() if len(own) == len(by_tool[OURS])}


def beside_peers(rows: list[Row]) -> str:
    tools = [OURS, *sorted({row.tool for row in rows} - {OURS})]

    def line(family: str, rows: list[Row]) -> list[str]:
        done = complete(rows)
        cells = {tool: f"{total(own):.1f} ({sum(row.solved for row in own)})" for tool, own in done.items()}
        fastest = min((total(own) for tool, own in done.items() if tool != OURS), default=None)
        ours = {(row.onnx, row.vnnlib) for row in done[OURS] if row.solved}
        missed = {(row.onnx, row.vnnlib) for row in rows if row.solved} - ours
        ratio = f"{total(done[OURS]) / fastest:.2f}" if fastest else ""
        return [family, str(len(done[OURS])), *(cells.get(tool, "") for tool in tools), ratio, str(len(missed))]

    heads = ["Family", "Instances", *tools, "Ours over the fastest", "Solved only by a peer"]
    return markdown(heads, (line(*item) for item in families(rows).items()))


def by_family(rows: list[Row]) -> str:
    """Of our own runs. The times are those of the solved instances."""

    def line(family: str, rows: list[Row]) -> list[str]:
        solved = [row for row in rows if row.solved]
        seconds = [row.seconds for row in solved]
        search, check = sum(row.search_seconds or 0 for row in solved), sum(row.check_seconds or 0 for row in solved)
        spread = [f"{statistics.median(seconds):.2f}", f"{max(seconds):.1f}"] if solved else ["", ""]
        parts = (f"{part:.1f}" for part in (sum(seconds) - search - check, search, check))
        return [family, f"{len(solved)}/{len(rows)}", *spread, *parts, f"{max(r.peak_megabytes for r in rows):.0f}"]

    heads = ["Family", "Solved", "Median", "Slowest", "Start-up and reading", "Search", "Check", "Peak memory (MB)"]
    return markdown(heads, (line(*item) for item in families(rows).items()))


def cactus(rows: list[Row], path: Path) -> None:
    """How many instances each tool solves within a time. Only tools that ran on all of them are drawn."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 4), layout="constrained")
    axes, limit, done = figure.subplots(), max(row.limit for row in rows), complete(rows)
    for tool in sorted(done, key=lambda tool: total(done[tool])):
        seconds = sorted(row.seconds for row in done[tool] if row.solved)
        axes.step([*seconds, limit], [*range(1, len(seconds) + 1), len(seconds)], where="post", label=tool)
    axes.set(xscale="log", xlabel="Seconds for one instance, whole process", xlim=(None, limit))
    axes.set(ylabel=f"Solved, of {len(done[OURS])}", ylim=(0, len(done[OURS])))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.grid(alpha=0.3)
    axes.legend()
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "nnproof"}):
        figure.savefig(path, format="svg", metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"]))


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.report", description=__doc__)
    parser.add_argument("results", type=Path, metavar="CSV", help="written by benchmarks.run")
    parser.add_argument("sample", type=Path, metavar="LIST", help="the instances that the peers ran on")
    parser.add_argument("--plot", type=Path, metavar="SVG", help="where to draw the cactus plot")
    options = parser.parse_args(arguments)
    rows = results.read(options.results)
    sample = {key_of(instance, OURS)[:3] for instance in read_instances(options.sample)}
    inside, outside = ([row for row in rows if (row.key[:3] in sample) == wanted] for wanted in (True, False))
    print("The sample, beside the peers:", beside_peers(inside), sep="\n\n")
    for title, part in ("The sample:", inside), ("Outside the sample:", outside):
        if ours := [row for row in part if row.tool == OURS]:
            print("", title, "", by_family(ours), sep="\n")
    if options.plot:
        cactus(inside, options.plot)


if __name__ == "__main__":
    main()
