"""Files as Git can leave them."""

from pathlib import Path

import numpy as np
import onnx
import pytest

from tests.commands.conftest import write_model
from tests.commands.running import call, snapshot
from tests.gate.manifests import check, classifier, manifest
from tests.models import Net
from verifier import run_gate

POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'ab' * 32}\nsize 12345\n"
CHECKING = "check-proof certs/safe.json", "nnproof gate gate.toml --check-only"


def said(line):
    run = call(line)
    return run.returncode, run.stdout + run.stderr


def convert(name, old, new):
    data = Path(name).read_bytes()
    assert old in data
    Path(name).write_bytes(data.replace(old, new))


@pytest.mark.parametrize("name", ["m.onnx", "m.onnx.data", "safe.vnnlib", "certs/safe.json"])
def test_a_pointer_is_named_and_kept(folder, name):
    write_model(folder / "m.onnx", external=True)
    run_gate(manifest(check("safe")))
    Path(name).write_text(POINTER)
    before = snapshot(folder)
    for line in *CHECKING, "nnproof gate gate.toml", *["verify m.onnx safe.vnnlib"] * ("certs" not in name):
        code, text = said(line)
        assert code == 2 and f"{name} is a Git LFS pointer" in text
    assert snapshot(folder) == before


@pytest.mark.parametrize("name", ["m.onnx.gz", "data.npz"])
def test_a_pointer_in_place_of_an_archive(name):
    manifest(check("safe", model="m.onnx.gz"), classifier())
    Path(name).write_text(POINTER, newline="\r\n")
    assert f"{name} is a Git LFS pointer" in said("nnproof gate gate.toml")[1]


@pytest.mark.parametrize("proved, found", [(b"\n", b"\r\n"), (b"\r\n", b"\n")])
def test_a_property_with_other_line_ends(proved, found):
    convert("safe.vnnlib", b"\n", proved)
    run_gate(manifest(check("safe")))
    convert("safe.vnnlib", proved, found)
    for line in CHECKING:
        code, text = said(line)
        assert code == 3 and "only its line ends differ" in text
    convert("safe.vnnlib", b"1.5", b"1.6")
    for line in CHECKING:
        code, text = said(line)
        assert code == 3 and "the SHA-256 differs" in text and "line ends" not in text


@pytest.mark.parametrize("name", ["m.onnx", "m.onnx.data"])
def test_nothing_is_proved_of_a_model_that_conversion_has_damaged(folder, name):
    net = Net()
    net.op("MatMul", net.input(1, 1), np.frombuffer(b"\n\0\0?", "<f4").reshape(1, 1))
    onnx.save(net.model(), "m.onnx", save_as_external_data=True, location="m.onnx.data", size_threshold=0)
    assert run_gate(manifest(check("safe"))).passed
    convert(name, b"\n", b"\r\n")
    for line in *CHECKING, "nnproof gate gate.toml":
        code, text = said(line)
        assert code == 2 and f"{name} is damaged: only its line ends differ" in text


def test_a_certificate_holds_with_any_line_ends():
    run_gate(manifest(check("safe")))
    convert("certs/safe.json", b"\n", b"\r\n")
    assert [said(line)[0] for line in CHECKING] == [0, 0]
