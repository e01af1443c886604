"""Runs each instance with a short --timeout, and reports the latest ends and any process that is left behind.

python -m benchmarks.deadlines CORPUS/sample.csv [FLAGS OF verify]
"""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path

from benchmarks.corpus import read_instances


def session_members(session: int) -> list[int]:
    """Linux only. A zombie has ended, and only waits to be reaped."""
    members = []
    for status in Path("/proc").glob("[0-9]*/stat"):
        try:
            state, _, _, own = status.read_text().rpartition(")")[2].split()[:4]
        except OSError:  # it has just ended
            continue
        if int(own) == session and state != "Z":
            members.append(int(status.parent.name))
    return members


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.deadlines", description=__doc__.splitlines()[0])
    parser.add_argument("instances", type=Path, help="a list in the competition's form")
    parser.add_argument("--timeout", type=float, default=3.0, help="default: 3")
    parser.add_argument("--within", type=float, default=4.5, help="seconds by which each has to end (default: 4.5)")
    args, flags = parser.parse_known_args(arguments)
    ends = []
    for instance in read_instances(args.instances):
        files = instance.folder / instance.onnx, instance.folder / instance.vnnlib
        command = [sys.executable, "-m", "verifier.cli.verify", *map(os.fspath, files), f"--timeout={args.timeout}"]
        start = time.monotonic()
        run = subprocess.Popen(
            command + flags, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, start_new_session=True
        )
        code = run.wait()
        ends.append((time.monotonic() - start, len(session_members(run.pid)), code, files[1].name))
    for seconds, left, code, name in sorted(ends, reverse=True)[:5]:
        print(f"{seconds:.2f} s, exit code {code}, {left} processes left: {name}")
    late, untidy = sum(end[0] > args.within for end in ends), sum(end[1] > 0 for end in ends)
    print(f"of {len(ends)} runs, {late} ended after {args.within:g} s, and {untidy} left a process behind")
    return 1 if late or untidy else 0


if __name__ == "__main__":
    sys.exit(main())
