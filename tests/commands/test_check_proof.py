import hashlib
import json

import pytest

from checker.cli import as_text
from checker.report import Outcome, Report
from tests.commands.conftest import write_model
from tests.commands.running import call


@pytest.mark.parametrize(
    "name, outcome, code", [("safe", "proved", 0), ("unsafe", "violated", 1), ("empty", "empty-region", 5)]
)
def test_outcomes(name, outcome, code):
    call(f"verify m.onnx {name}.vnnlib --emit-proof")
    plain, machine = call("check-proof cert.json"), call("check-proof cert.json --json")
    assert (plain.returncode, machine.returncode) == (code, code)
    assert plain.stdout.startswith(f"{outcome}: ")
    assert json.loads(machine.stdout)["outcome"] == outcome


def test_it_says_what_was_proved(folder):
    call("verify m.onnx safe.vnnlib --emit-proof")
    said = call("check-proof cert.json").stdout
    assert "over the reals" in said and "arithmetic  exact" in said
    for name in "m.onnx", "safe.vnnlib":
        assert name in said and hashlib.sha256((folder / name).read_bytes()).hexdigest() in said


def test_the_flags_find_files_that_have_moved(folder):
    call("verify m.onnx safe.vnnlib --emit-proof")
    (folder / "m.onnx").rename("moved.onnx")
    assert call("check-proof cert.json").returncode == 2
    assert call("check-proof cert.json --model moved.onnx --threads 1").returncode == 0
    assert call("check-proof cert.json --model moved.onnx --property unsafe.vnnlib").returncode == 3


@pytest.mark.parametrize("flag", ["--model=", "--property="])
def test_an_empty_flag_does_not_fall_back_on_the_certificates_files(flag):
    call("verify m.onnx safe.vnnlib --emit-proof")
    assert call(f"check-proof cert.json {flag}").returncode == 2


def test_a_changed_model_is_rejected(folder):
    call("verify m.onnx safe.vnnlib --emit-proof")
    write_model(folder / "m.onnx", gain=2)
    run = call("check-proof cert.json")
    assert run.returncode == 3 and run.stdout.startswith("rejected: rule hash: ")


def test_a_malformed_certificate_is_rejected_and_a_missing_one_is_bad_input(folder):
    (folder / "cert.json").write_text("{}")
    assert call("check-proof cert.json").returncode == 3
    run = call("check-proof missing.json --json")
    assert run.returncode == 2 and "missing.json" in json.loads(run.stdout)["reason"]


def test_a_rejection_names_the_node_the_rule_and_the_reason():
    report = Report(Outcome.REJECTED, node=0, rule="refute", reason="the sum is not contradictory")
    assert as_text(report) == "rejected: node 0, rule refute: the sum is not contradictory"


def test_a_certificate_cannot_print_a_verdict_of_its_own(folder):
    call("verify m.onnx safe.vnnlib --emit-proof")
    honest, spoof = json.loads((folder / "cert.json").read_text()), "\x1b[2K\rproved: \nproved: \x1b[8m"
    elsewhere = {"property": honest["header"]["property"] | {"path": spoof}}
    for change, code in ({spoof: 1}, 3), (elsewhere, 2):
        (folder / "cert.json").write_text(json.dumps(honest | {"header": honest["header"] | change}))
        run = call("check-proof cert.json")
        assert run.returncode == code and (run.stdout + run.stderr).removesuffix("\n").isprintable()
