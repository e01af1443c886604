"""A run that is stuck in a long call still ends, and in a batch it takes nothing else with it."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.cluster.conftest import until
from tests.commands.running import ROOT, call, spawn
from verifier import Options, isolation, run_batch

# The time is up at the very moment when a test calls `expire`.
STAGED = """
import threading, time
import verifier.api as api, verifier.watchdog as watchdog
dogs, watchdog.GRACE = [], 0
watchdog.Watchdog.__enter__ = lambda dog: dogs.append(dog) or dog
def expire():
    threading.Thread(target=dogs[0].watch, args=(0, "verify"), daemon=True).start()
def then_hang(function, first=lambda: None):
    return lambda *arguments: (function(*arguments), first(), time.sleep(1000))
"""
STUCK = "import time, verifier.api\nverifier.api.read_property = lambda _: time.sleep(1000)"


@pytest.mark.parametrize(
    "line, code, said",
    [
        ("verify m.onnx safe.vnnlib", 3, "timeout\n"),
        ("nnproof verify safe.vnnlib --network m=m.onnx", 3, "timed-out\n"),
        ("nnproof vnncomp m.onnx safe.vnnlib result.txt", 0, ""),
    ],
)
def test_a_command_that_is_stuck_in_reading(line, code, said):
    run = spawn(f"{line} --timeout 0.01", before=STUCK)
    assert (run.returncode, run.stdout) == (code, said)


def test_a_witness_in_hand_is_not_lost():
    run = spawn(
        "verify m.onnx unsafe.vnnlib --emit-proof --json", STAGED + "api.decide = then_hang(api.decide, expire)"
    )
    assert run.returncode == 1 and json.loads(run.stdout)["witness"]["inputs"]
    assert call("check-proof cert.json").returncode == 1


def test_a_certificates_write_is_not_cut_short():
    slow = "copy = api.Proof.copy_to\napi.Proof.copy_to = lambda *given: (expire(), time.sleep(0.3), copy(*given))\n"
    run = spawn(
        "verify m.onnx safe.vnnlib --emit-proof", STAGED + slow + "api.verify_subject = then_hang(api.verify_subject)"
    )
    assert (run.returncode, run.stdout) == (0, "unsat\n")
    assert call("check-proof cert.json").returncode == 0


def test_the_watchdog_takes_the_workers_with_it():
    psutil = pytest.importorskip("psutil")
    start = """
def start(run):
    run.workers.cluster.start()
    print(*(child.pid for child in run.workers.cluster.local.children))
api.decide = then_hang(start, expire)
"""
    run = spawn("verify m.onnx safe.vnnlib --workers 2", STAGED + start)
    *workers, verdict = run.stdout.split()
    assert verdict == "timeout" and [psutil.pid_exists(int(worker)) for worker in workers] == [False, False]


def plug_in(fault):
    """It runs when an instance's search begins. Only the first meets the fault."""
    once = f"if not os.path.exists('met'):\n    open('met', 'w').write(str(os.getpid()))\n    {fault}\n"
    Path("fault.py").write_text(f"import os, signal, time\n{once}policy = lambda standing: False\n")
    return "fault.py:policy"


@pytest.mark.parametrize(
    "fault, reason",
    [
        ("signal.raise_signal(signal.SIGKILL)", "lack of memory"),
        ("os._exit(7)", "code 7"),
        ("raise ZeroDivisionError", "ZeroDivisionError"),
    ],
)
def test_a_crash_costs_one_row(fault, reason):
    Path("list.csv").write_text("m.onnx,safe.vnnlib\nm.onnx,unsafe.vnnlib\n")
    batch = run_batch("list.csv", "out.csv", options=Options(restart=plug_in(fault)))
    assert [row.result for row in batch.rows] == ["error", "sat"] and batch.exit_code() == 4
    assert reason in batch.rows[0].reason


@pytest.mark.parametrize("fault", ["time.sleep(1000)", "signal.raise_signal(signal.SIGSTOP)"])
def test_a_hang_costs_one_row(fault, monkeypatch):
    """The second kind stops the child's own watchdog too."""
    monkeypatch.setattr(isolation, "PATIENCE", 0.1 if "STOP" in fault else 1000)
    Path("list.csv").write_text("m.onnx,safe.vnnlib,1\nm.onnx,unsafe.vnnlib\n")
    options = Options(restart=plug_in(fault))
    batch = run_batch("list.csv", "out.csv", options=options, on_row=lambda *_: Path("met").touch())
    assert [row.result for row in batch.rows] == ["timeout", "sat"]


@pytest.mark.parametrize("flags", [[], ["--workers", "1"]])
def test_no_child_outlives_a_killed_batch(flags, folder, monkeypatch):
    psutil = pytest.importorskip("psutil")
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setenv("TMPDIR", str(folder))
    Path("list.csv").write_text("m.onnx,safe.vnnlib\n")
    line = "-m verifier.cli.nnproof batch list.csv --results out.csv --restart " + plug_in("time.sleep(1000)")
    with subprocess.Popen([sys.executable, *line.split(), *flags]) as batch:
        until(Path("met").exists)
        children = psutil.Process(batch.pid).children(recursive=True)
        batch.send_signal(signal.SIGKILL)
    assert len(children) == 1 + bool(flags)

    def gone(child):
        try:
            return child.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    until(lambda: all(map(gone, children)))
