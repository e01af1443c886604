"""The table at the end of a run, and what needs looking into."""

from collections import defaultdict
from collections.abc import Callable, Iterable

from benchmarks.results import DECIDED, Row

OURS = "nnproof"


def grouped(rows: Iterable[Row], key: Callable[[Row], str]) -> dict[str, list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[key(row)].append(row)
    return dict(groups)


def total(rows: list[Row]) -> float:
    """An unsolved instance counts at its limit, or a tool that gives up or crashes at once would be the fastest."""
    return sum(row.seconds if row.solved else row.limit for row in rows)


def table(rows: list[Row]) -> str:
    """Markdown: a line for each family and tool. Every tool must have run on the same instances."""
    families = sorted({row.family for row in rows})
    lines = [
        "| Family | Tool | Solved | Wrong | Errors | Total (s) | Ratio to the fastest peer |",
        "|---|---|--:|--:|--:|--:|---|",
    ]
    for family in families:
        lines += _lines(family, [row for row in rows if row.family == family])
    if len(families) > 1:
        lines += _lines("all", rows)
    return "\n".join([*lines, "", "Times are of whole processes. An instance that is not solved counts at its limit."])


def _lines(family: str, rows: list[Row]) -> list[str]:
    by_tool = grouped(rows, lambda row: row.tool)
    totals = {tool: total(own) for tool, own in by_tool.items()}
    fastest = min((tool for tool in totals if tool != OURS), key=totals.__getitem__, default=None)
    lines = []
    for tool, own in by_tool.items():
        solved, wrong = sum(row.solved for row in own), sum(row.wrong for row in own)
        errors = sum(row.verdict == "error" for row in own)
        ratio = f"{totals[tool] / totals[fastest]:.2f} ({fastest})" if tool == OURS and fastest else ""
        lines.append(f"| {family} | {tool} | {solved}/{len(own)} | {wrong} | {errors} | {totals[tool]:.1f} | {ratio} |")
    return lines


def alarms(rows: list[Row]) -> list[str]:
    """Verdicts that contradict a label or, without one, each other; and certificates that failed their second check."""
    found = []
    unlabelled: dict[str, dict[str, str]] = defaultdict(dict)
    for row in rows:
        name = f"{row.family} {row.onnx} {row.vnnlib}"
        if row.wrong:
            found.append(f"DISAGREEMENT: {name}: {row.tool} says {row.verdict}, the label is {row.expected}")
        if row.recheck == "failed":
            found.append(f"CERTIFICATE FAILED: {name}: {row.note}")
        if row.expected not in DECIDED and row.verdict in DECIDED:
            unlabelled[name][row.verdict] = row.tool
    for name, tools in unlabelled.items():
        if len(tools) > 1:
            found.append(f"DISAGREEMENT: {name}: {tools['sat']} says sat, {tools['unsat']} says unsat")
    return found
