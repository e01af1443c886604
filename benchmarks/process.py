"""Times a whole process, under a limit that does not depend on its cooperation."""

import os
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Finished:
    exit_code: int | None  # None if it was killed at the limit
    seconds: float  # at most the limit
    peak_megabytes: float  # of the largest single process
    stdout: str
    stderr: str


def run_limited(command: Sequence[str | Path], limit: float, folder: Path, environment: Mapping[str, str]) -> Finished:
    """Runs the command in `folder`, with `environment` added to ours. No process of its group outlives the call."""
    # Files, unlike pipes, neither fill up nor wait for a grandchild to close them.
    with (
        tempfile.TemporaryFile("w+", errors="replace") as stdout,
        tempfile.TemporaryFile("w+", errors="replace") as stderr,
    ):
        started = time.monotonic()
        child = subprocess.Popen(
            command,
            cwd=folder,
            env={**os.environ, **environment},
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=stderr,
            start_new_session=True,
        )
        alarm = threading.Timer(limit, os.killpg, (child.pid, signal.SIGKILL))
        alarm.start()
        try:
            # Until the child is reaped, no other group can be given its number.
            os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOWAIT)
            seconds = time.monotonic() - started
        finally:
            alarm.cancel()
            alarm.join()
            os.killpg(child.pid, signal.SIGKILL)
            _, status, usage = os.wait4(child.pid, 0)
            child.returncode = os.waitstatus_to_exitcode(status)
        stdout.seek(0)
        stderr.seek(0)
        exit_code = child.returncode if seconds < limit else None
        return Finished(exit_code, min(seconds, limit), usage.ru_maxrss / 1024, stdout.read(), stderr.read())
