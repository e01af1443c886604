import shutil

import pytest

from tests.commands.running import ROOT
from tests.models import mlp


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """The working folder, with the project's examples, and a model whose two outputs are its two inputs."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "proofs", tmp_path / "proofs")
    mlp(tmp_path / "larger.onnx", [([[1, 0], [0, 1]], [0, 0])])
    (tmp_path / "point.txt").write_text("0.75, 0.25\n")
    return tmp_path
