"""Two ways to run a command: in this process, which is quick, and as a process of its own."""

import io
import os
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from importlib import import_module
from pathlib import Path

from checker.command import execute

ROOT = Path(__file__).parents[2]
MODULES = {"verify": "verifier.cli.verify", "check-proof": "checker.cli", "nnproof": "verifier.cli.nnproof"}


def call(line):
    name, *arguments = line.split()
    with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:
        code = execute(name, import_module(MODULES[name]).run, arguments)
    return subprocess.CompletedProcess(line, code, out.getvalue(), err.getvalue())


def spawn(line, before="", flags=(), **streams):
    """`before` is Python that runs first, to inject a fault."""
    name, *arguments = line.split()
    script = f"{before}\nfrom {MODULES[name]} import main\nmain()"
    return subprocess.run(
        [sys.executable, *flags, "-c", script, *arguments],
        **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams,
        env=os.environ | {"PYTHONPATH": str(ROOT)},
        text=True,
        timeout=120,
    )


def raiser(error):
    def fail(*args, **kwargs):
        raise error

    return fail


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
