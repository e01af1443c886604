"""What the runner needs from a tool, and what all adapters share."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from benchmarks.corpus import Instance
from benchmarks.process import Finished
from benchmarks.results import Row, key_of


@dataclass(frozen=True)
class Job:
    instance: Instance
    tool: str
    model: Path  # uncompressed
    property: Path
    scratch: Path  # an empty folder for this run alone

    def row(self, finished: Finished, verdict: str | None) -> Row:
        """`verdict` is None if the tool printed none."""
        note = ""
        if finished.exit_code is None:
            verdict = "timeout"
        elif verdict is None:
            verdict, note = "error", complaint(finished)
        seconds = self.instance.limit if verdict == "timeout" else round(finished.seconds, 3)
        key = key_of(self.instance, self.tool)
        return Row(*key, self.instance.expected, verdict, seconds, round(finished.peak_megabytes, 1), note=note)


Tool = Callable[[Job], Row]


def complaint(finished: Finished) -> str:
    """One line on why a process failed."""
    if finished.exit_code is None:
        return "killed at the limit"
    lines = (finished.stderr.strip() or finished.stdout.strip() or "no output").splitlines()
    return f"exit {finished.exit_code}: {lines[-1][:200]}"
