"""Follows docs/tutorial.md from top to bottom."""

import io
import re
import runpy
import subprocess
import sys
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np
import onnx
import pytest

from tests.commands.running import call
from tests.gate.test_bundle import checker_alone
from tests.models import run_onnxruntime
from tests.test_docs import page


def run(command, monkeypatch):
    name, *arguments = command.split()
    if name != "python":
        return call(command)
    if arguments[0].endswith("recheck.py"):
        return checker_alone(*arguments)
    monkeypatch.setattr(sys, "argv", arguments)  # in this process, so that torch is loaded once
    with redirect_stdout(io.StringIO()) as out:
        runpy.run_path(arguments[0], run_name="__main__")
    return subprocess.CompletedProcess(command, 0, out.getvalue(), "")


def test_the_tutorial(folder, monkeypatch):
    torch = pytest.importorskip("torch")
    torch.set_num_threads(1)
    (folder / "tutorial").mkdir()
    monkeypatch.chdir("tutorial")
    codes, proofs = [], []
    for language, block in re.findall(r"```(\w+)\n(.*?)```", page("tutorial.md"), re.DOTALL):
        if language != "console":
            Path(block.split()[1]).write_text(block)
            continue
        for command, shown in re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", block, re.MULTILINE):
            ran = run(command, monkeypatch)
            assert re.fullmatch(".*".join(map(re.escape, shown.strip().split("..."))), ran.stdout.strip(), re.DOTALL), (
                ran
            )
            if command.startswith("nnproof gate"):
                codes.append(ran.returncode)
                proofs.append(Path("certificates/brakes.json").read_bytes())
            if command.startswith("nnproof gate") and ran.returncode == 1:
                gap, closing = map(float, re.search(r"X_0 = (\S+), X_1 = (\S+)", ran.stdout).groups())
                brake = run_onnxruntime(onnx.load("controller.onnx"), [[gap, closing]]).item()
                assert gap <= 2 * closing + 5 and brake <= 0.6
    assert codes == [0, 0, 3, 1, 0, 0] and ran.returncode == 0
    assert proofs[0] == proofs[3] != proofs[4]
    gap, closing = np.load("counterexamples.npz")["state"].reshape(-1, 2).T
    assert gap.max() < 25 and closing.min() > 5
    assert Path("release-1/files/controller.onnx.data").exists()
