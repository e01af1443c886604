"""Other verifiers, each in a virtual environment that install_peers.sh made, on the CPU and on all cores."""

import math
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks.process import Finished, run_limited
from benchmarks.results import Row
from benchmarks.tool import Job, Tool

CORES = len(os.sched_getaffinity(0))
VERDICTS = {"sat": "sat", "unsat": "unsat", "unknown": "unknown", "timeout": "timeout", "timed-out": "timeout"}


def _run(command: list[str | Path], job: Job, threads: int) -> Finished:
    environment = dict.fromkeys(["OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"], str(threads))
    whole_seconds = str(math.ceil(job.instance.limit))
    return run_limited([*command, "--timeout", whole_seconds], job.instance.limit, job.scratch, environment)


def _verdict(text: str) -> str | None:
    """From the first line that is nothing but a verdict."""
    lines = (line.strip().lower() for line in text.splitlines())
    return next((VERDICTS[line] for line in lines if line in VERDICTS), None)


def _neuralsat(venv: Path, job: Job) -> Row:
    [main] = venv.glob("lib/python3*/site-packages/src/main.py")  # its wheel has no command
    answer = job.scratch / "answer.txt"
    answer.touch()
    files: list[str | Path] = ["--net", job.model, "--spec", job.property, "--result_file", answer]
    finished = _run([venv / "bin/python", main, *files, "--device", "cpu", "--verbosity", "0"], job, CORES)
    return job.row(finished, _verdict(answer.read_text()))


def _vibecheck(venv: Path, job: Job) -> Row:
    options = ["--network", f"N={job.model}", "--device", "cpu"]
    finished = _run([venv / "bin/vibecheck", "verify", job.property, *options], job, CORES)
    return job.row(finished, _verdict(finished.stdout))


def _marabou(venv: Path, job: Job) -> Row:
    options = ["--verbosity", "0", "--snc", "--num-workers", str(CORES)]
    finished = _run([venv / "bin/Marabou", job.model, job.property, *options], job, 1)
    return job.row(finished, _verdict(finished.stdout))


def _marabou_proofs(venv: Path, job: Job) -> Row:
    finished = _run([venv / "bin/Marabou", job.model, job.property, "--verbosity", "0", "--prove-unsat"], job, 1)
    row = job.row(finished, _verdict(finished.stdout))
    if row.verdict == "unsat" and "Certified" not in finished.stdout.splitlines():
        row.verdict, row.note = "unknown", "unsat, but not certified"
    return row


# Each peer's environment and adapter.
PEERS: dict[str, tuple[str, Callable[[Path, Job], Row]]] = {
    "neuralsat": ("neuralsat", _neuralsat),
    "vibecheck": ("vibecheck", _vibecheck),
    "marabou": ("marabou", _marabou),
    "marabou-proofs": ("marabou", _marabou_proofs),
}


def peer(name: str, folder: Path) -> Tool:
    environment, adapter = PEERS[name]
    venv = folder.absolute() / environment
    if not venv.is_dir():
        raise ValueError(f"there is no {venv}: run benchmarks/install_peers.sh {folder}")
    return partial(adapter, venv)
