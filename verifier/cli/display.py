"""Progress on stderr: one live line on a terminal, an occasional plain line elsewhere."""

import os
import sys

from checker.command import counted, note
from verifier.result import Progress

QUIET_SECONDS = 2.0  # a run shorter than this shows nothing
LIVE_INTERVAL = 0.1
PLAIN_INTERVAL = 5.0


class Display:
    """A `progress` callback. As a context manager, it takes its line off the terminal at the end."""

    def __init__(self) -> None:
        self._live = sys.stderr is not None and sys.stderr.isatty()
        self._due = QUIET_SECONDS
        self._drawn = 0  # the length of the line on the terminal

    def __call__(self, progress: Progress) -> None:
        if progress.seconds < self._due:
            return
        self._due = progress.seconds + (LIVE_INTERVAL if self._live else PLAIN_INTERVAL)
        if self._live:
            width = os.get_terminal_size(sys.stderr.fileno()).columns or 80
            line = _line(progress).ljust(self._drawn)[: width - 1]  # a line that wraps cannot be drawn over
            self._drawn = len(line)
            note("\r" + line)
        else:
            note(_line(progress) + "\n")

    def clear(self) -> None:
        """Make room for other output, and get ready for another run."""
        if self._drawn:
            note("\r" + " " * self._drawn + "\r")
        self._due, self._drawn = QUIET_SECONDS, 0

    def __enter__(self) -> "Display":
        return self

    def __exit__(self, *error: object) -> None:
        self.clear()


def percent(share: float) -> str:
    return f"{int(share * 1000) / 10:.1f}%"  # rounded down: 100% means finished


def _line(progress: Progress) -> str:
    start = f"{progress.seconds:6.1f} s  {progress.phase}"
    share = percent(progress.closed)
    if progress.phase == "search":
        return f"{start}: {share} closed, {counted(progress.nodes, 'node')}, {progress.open:,} open"
    return f"{start}: {share}" if progress.phase == "check" else start
