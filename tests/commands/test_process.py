"""What shows only in a real process: imports, pipes, signals and the exit code."""

import os
import signal

import pytest

from checker.version import VERSION
from tests.commands.running import call, spawn


def imports(line):
    """The exit code, and every module that the command loaded."""
    run = spawn(line, flags=["-X", "importtime"])
    lines = [line for line in run.stderr.splitlines() if line.startswith("import time:")]
    return run.returncode, {line.rpartition("|")[2].strip() for line in lines}


def test_the_checker_stands_alone():
    call("verify m.onnx safe.vnnlib --emit-proof")
    code, modules = imports("check-proof cert.json")
    assert code == 0 and "checker.check" in modules
    assert not modules & {"verifier", "torch", "highspy", "onnxruntime"}


def test_verify_loads_only_what_it_uses():
    code, modules = imports("verify m.onnx safe.vnnlib")
    assert code == 0 and "verifier.api" in modules
    assert not modules & {"torch", "verifier.gate", "verifier.batch"}


def test_a_batch_leaves_the_libraries_to_its_child(folder):
    (folder / "list.csv").write_text("m.onnx,safe.vnnlib\nm.onnx,unsafe.vnnlib\n")
    code, modules = imports("nnproof batch list.csv --results out.csv --proofs proofs")
    assert code == 0 and "verifier.batch" in modules
    assert not modules & {"numpy", "onnx", "pydantic"}


@pytest.mark.parametrize("line, expected", [("verify --help", 0), ("check-proof", 2), ("nnproof gate --help", 0)])
def test_help_and_usage_errors_load_nothing_heavy(line, expected):
    code, modules = imports(line)
    assert code == expected
    assert not modules & {"numpy", "onnx", "pydantic", "dataclasses"}


@pytest.mark.parametrize("name", ["verify", "check-proof", "nnproof"])
def test_version(name):
    run = spawn(f"{name} --version")
    assert (run.returncode, run.stdout) == (0, f"{VERSION}\n" if name == "nnproof" else f"nnproof {VERSION}\n")


@pytest.mark.parametrize("line", ["verify m.onnx safe.vnnlib", "check-proof cert.json", "nnproof gate gate.toml"])
def test_a_broken_installation_is_not_a_violation(line):
    run = spawn(line, before="import sys; sys.modules['numpy'] = None")
    assert (run.returncode, run.stdout) == (4, "")
    assert "numpy" in run.stderr and "Traceback" not in run.stderr


@pytest.mark.parametrize("code", [0, 1])
def test_a_library_that_ends_the_process_gives_no_verdict(code):
    """OpenBLAS calls C's exit(1) when it gets no memory."""
    fault = f"import ctypes, checker.cli; checker.cli.run = lambda arguments: ctypes.CDLL(None).exit({code})"
    assert spawn("check-proof cert.json", before=fault).returncode == 4


@pytest.mark.parametrize("name, code", [("safe", 0), ("unsafe", 1)])
def test_closed_pipes_leave_the_exit_code_alone(name, code):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "w") as pipe:
        assert spawn(f"verify m.onnx {name}.vnnlib", stdout=pipe, stderr=pipe).returncode == code


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
def test_a_verdict_that_cannot_be_written_is_an_error():
    with open("/dev/full", "w") as full:
        assert spawn("verify m.onnx safe.vnnlib", stdout=full).returncode == 4


def test_ctrl_c():
    interrupt = "import signal, verifier.api\nsignal.signal(signal.SIGINT, signal.default_int_handler)\n"
    interrupt += "verifier.api.verify = lambda *args, **kwargs: signal.raise_signal(signal.SIGINT)"
    run = spawn("verify m.onnx safe.vnnlib", before=interrupt)
    assert (run.returncode, run.stdout, run.stderr) == (-signal.SIGINT, "", "verify: interrupted\n")
