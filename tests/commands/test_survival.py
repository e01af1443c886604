"""Signals and a full disk, in a real process. Each strikes at a chosen call, not at a chosen time."""

import json
import signal

import pytest

from tests.commands.running import call, snapshot, spawn
from tests.retraining import split_files

VERIFY = "verify model.onnx property.vnnlib --threads 1"
SIGNAL_AT = """
import itertools, os, signal, {module} as module
signal.signal(signal.SIGINT, signal.default_int_handler)
real, calls = module.{function}, itertools.count(1)
def function(*arguments):
    answer = real(*arguments)
    if next(calls) == {count}:
        signal.raise_signal(signal.{signal})
    return answer
module.{function} = function
"""
SMALL_DISK = """
import resource, verifier.proof.writer
verifier.proof.writer.IN_MEMORY = {in_memory}
resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))
"""


@pytest.fixture
def certified(folder):
    """The files, with a good certificate of a smaller region than the property's."""
    split_files(folder, 0.1)
    assert call(f"{VERIFY} --emit-proof").returncode == 0
    split_files(folder)
    return snapshot(folder)


def test_ctrl_c_saves_the_partial_proof_and_dies_of_the_signal(certified, folder):
    before = SIGNAL_AT.format(module="verifier.search.tree", function="expand", count=9, signal="SIGINT")
    run = spawn(f"{VERIFY} --emit-proof --save-partial partial.json", before)
    assert (run.returncode, run.stdout) == (-signal.SIGINT, "")
    assert run.stderr.endswith("verify: interrupted\n")
    for said in "% of the tree is closed", "short of closing", "partial proof: partial.json":
        assert said in run.stderr
    assert snapshot(folder).items() > certified.items()
    assert call("check-proof partial.json").returncode != 0
    assert "still closed" in json.loads(call(f"{VERIFY} --reuse partial.json --emit-proof --json").stdout)["reuse"]
    assert call("check-proof cert.json").returncode == 0


def test_a_kill_in_mid_write_leaves_the_earlier_certificate(certified, folder):
    before = SIGNAL_AT.format(module="verifier.proof.writer", function="Proof.copy_to", count=1, signal="SIGKILL")
    assert spawn(f"{VERIFY} --emit-proof --reuse cert.json", before).returncode == -signal.SIGKILL
    assert snapshot(folder).items() >= certified.items()


@pytest.mark.parametrize(("in_memory", "said"), [(1 << 30, "cannot write cert.json"), (100, "the temporary folder")])
def test_a_full_disk_leaves_the_earlier_certificate(in_memory, said, certified, folder):
    run = spawn(f"{VERIFY} --emit-proof", SMALL_DISK.format(in_memory=in_memory), flags=["-B"])
    assert (run.returncode, run.stdout) == (2, "")
    assert said in run.stderr and "Traceback" not in run.stderr
    assert snapshot(folder) == certified


def test_a_timeout_says_how_far_it_got(folder):
    answer = json.loads(call("verify m.onnx safe.vnnlib --timeout 1e-9 --save-partial partial.json --json").stdout)
    assert (answer["standing"], answer["partial"]) == ({"closed": 0.0, "gap": None}, "partial.json")
    assert call("verify m.onnx safe.vnnlib --reuse partial.json").returncode == 0
