import hashlib
import json
import os
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest

from checker.command import execute
from tests.commands.conftest import write_model
from tests.commands.running import ROOT, call, snapshot
from tests.gate.manifests import SAMPLES, check, classifier, manifest, two_networks
from tests.models import Net
from verifier import InputError, run_gate, verify
from verifier.gate import recheck

ALONE = """
import runpy, sys
sys.modules.update(dict.fromkeys(["verifier", "torch", "onnxruntime", "highspy", "gurobipy", "scipy"]))
sys.argv.pop(0)
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def checker_alone(*arguments):
    """Runs a script in a process in which any import of the rest fails."""
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    command = [sys.executable, "-c", ALONE, *map(str, arguments)]
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)


def rechecked():
    return execute("recheck.py", recheck.main, ["bundle"])


def forge(change=lambda entry: None):
    """Changes the evidence of the first check, and makes its hashes agree with the files."""
    evidence = json.loads(Path("bundle/evidence.json").read_text())
    entry = evidence["checks"][0]
    change(entry)
    entry["sha256"] = {p: hashlib.sha256(Path("bundle/files", p).read_bytes()).hexdigest() for p in entry["sha256"]}
    Path("bundle/evidence.json").write_text(json.dumps(evidence))


def test_a_moved_bundle_checks_with_only_the_checker(folder, tmp_path_factory, monkeypatch):
    (folder / "models").mkdir()
    write_model(folder / "models/it's.onnx", external=True)
    checks = check("safe", model="../models/it's.onnx", property="../safe.vnnlib", certificate="c/safe.json.gz")
    (folder / "project").mkdir()
    shutil.copy("m.onnx", "project")
    monkeypatch.chdir("project")
    control = check("unsafe", property="../unsafe.vnnlib", expect="sat")
    assert run_gate(manifest(checks, control, two_networks(), classifier()), bundle="out/bundle").passed
    moved = Path(shutil.move("out/bundle", tmp_path_factory.mktemp("elsewhere")))
    monkeypatch.chdir(moved)
    shutil.rmtree(folder)

    run = checker_alone(moved / "recheck.py")
    assert run.returncode == 0 and "4 of 4 passed" in run.stdout and "NOT" not in run.stdout, run
    assert call("check-proof files/project/c/safe.json.gz").returncode == 0
    commands = [shlex.split(line)[1:] for line in Path("README.txt").read_text().splitlines() if "  $ " in line]
    assert [call(" ".join(command)).returncode for command in commands] == [0, 1, 0]


@pytest.mark.parametrize("file", ["m.onnx.data", "safe.vnnlib", "certs/safe.json", "gate.toml"])
def test_a_changed_file_fails(folder, file):
    write_model(folder / "m.onnx", external=True)
    run_gate(manifest(check("safe")), bundle="bundle")
    assert rechecked() == 0
    with Path("bundle/files", file).open("ab") as stream:
        stream.write(b" ")
    assert rechecked() != 0


def test_a_name_stays_text(capsys):
    run_gate(manifest(check("safe", name="\n::error::\x1b###[error]")), bundle="bundle")
    assert rechecked() == 0
    assert r'passed  "\n::error::\u001b#\u0023#[error]"' in capsys.readouterr().out


def test_converted_line_ends_are_named(capsys):
    run_gate(manifest(check("safe")), bundle="bundle")
    path = Path("bundle/files/certs/safe.json")
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert rechecked() == 3 and "only its line ends differ" in capsys.readouterr().out


@pytest.mark.parametrize(
    "name, change",
    [
        ("unsafe", lambda entry: None),
        ("unsafe", lambda entry: entry.update(passed=True, status="proved")),
        ("safe", lambda entry: entry.update(semantics="float32")),
        ("safe", lambda entry: entry["options"].update(semantics="float32")),
        ("safe", lambda entry: entry.update(expect="sat")),
    ],
)
def test_no_verdict_in_the_evidence_is_believed(name, change):
    run_gate(manifest(check(name)), bundle="bundle")
    forge(change)
    assert rechecked() == 3


def under_the_manifest(*checks, **settings):
    """Passes the bundle's evidence off as that of another manifest."""
    path = Path(shutil.copy(manifest(*checks, **settings), "bundle/files"))
    evidence = json.loads(Path("bundle/evidence.json").read_text())
    evidence["manifest"]["sha256"] = hashlib.sha256(path.read_bytes()).hexdigest()
    Path("bundle/evidence.json").write_text(json.dumps(evidence))


@pytest.mark.parametrize(
    "own, shared, code",
    [
        ({"semantics": "float32"}, {}, 3),
        ({}, {"semantics": "float32"}, 3),
        ({}, {"stated_errors": {"Tanh": [1e-3, 1e-3]}}, 3),
        ({"semantics": "real"}, {"semantics": "float32"}, 0),
    ],
)
@pytest.mark.parametrize("table", [lambda **own: check("safe", **own), classifier])
def test_the_manifest_says_which_semantics_were_asked_for(table, own, shared, code, capsys):
    run_gate(manifest(table()), bundle="bundle")
    under_the_manifest(table(**own), **shared)
    assert rechecked() == code
    assert ("covers the reals only" in capsys.readouterr().out) == bool(code)


def test_the_manifest_says_which_errors_a_proof_has_to_allow(capsys):
    net = Net()
    net.op("Mul", net.op("Tanh", net.input(1, 1)), 0.5)
    net.save("m.onnx")
    assert run_gate(manifest(check("safe"), stated_errors={"Tanh": [1e-4, 1e-4]}), bundle="bundle").passed
    assert rechecked() == 0
    under_the_manifest(check("safe"), stated_errors={"Tanh": [1e-3, 1e-4]})
    assert rechecked() == 3 and "allows Tanh an error of only" in capsys.readouterr().out


@pytest.mark.parametrize(
    "tables, code",
    [
        ([check("safe", model="../*/*.onnx", property="s?fe.vnnlib")], 0),
        ([check("safe"), check("safe", semantics="float32")], 2),
        ([check("unsafe")], 3),
        ([check("safe", model="other.onnx")], 3),
        ([check("safe", output="t1")], 3),
        ([check("safe", expect="sat")], 3),
        ([{"model": "m.onnx", "data": "safe.vnnlib"}], 3),
    ],
)
def test_each_table_of_the_manifest_needs_a_check_that_answers_it(tables, code):
    run_gate(manifest(check("safe")), bundle="bundle")
    under_the_manifest(*tables)
    assert rechecked() == code


@pytest.mark.parametrize(
    "change",
    [
        lambda data: data.update(radius="0.07"),
        lambda data: data.update(share="0.51"),
        lambda data: data.update(range=["-0.01", "1"]),
        lambda data: data.update(range=None),
        lambda data: data["samples"].__setitem__(2, data["samples"][0]),
        lambda data: data["samples"][2].update(status="proved"),
    ],
)
def test_samples_are_tied_to_the_stated_claim(change):
    run_gate(manifest(classifier()), bundle="bundle")
    assert rechecked() == 0
    forge(lambda entry: change(entry["data"]))
    assert rechecked() == 3


@pytest.mark.parametrize("x, y", [(SAMPLES, [1, 1, 0, 1]), (np.nextafter(SAMPLES, 0), [0, 1, 0, 1])])
def test_samples_are_tied_to_the_data(x, y):
    run_gate(manifest(classifier()), bundle="bundle")
    np.savez("bundle/files/data.npz", x=x, y=y)
    forge()
    assert rechecked() == 3


@pytest.mark.parametrize(
    "violation, code",
    [
        ("(or (>= Y_1 Y_0) (>= Y_2 Y_0))", 0),
        ("(>= Y_1 Y_0)", 3),
        ("(and (>= Y_1 Y_0) (>= Y_2 Y_0))", 3),
        ("(or (>= Y_1 Y_0) (> Y_2 Y_0))", 3),
        ("(or (>= Y_1 Y_0) (>= Y_2 (+ Y_0 1)))", 3),
        ("(or (>= Y_1 Y_0) (and (>= Y_2 Y_0) (>= X_0 0.9)))", 3),
        ("(and (>= X_1 (- X_0 0.81)) (or (>= Y_1 Y_0) (>= Y_2 Y_0)))", 3),
        ("(and (> X_2 0) (or (>= Y_1 Y_0) (>= Y_2 Y_0)))", 3),
        ("(and (>= X_0 (+ X_1 0.8)) (or (>= Y_1 Y_0) (>= Y_2 Y_0)))", 3),
    ],
)
def test_a_true_but_weaker_property_does_not_stand_for_a_sample(violation, code):
    run_gate(manifest(classifier()), bundle="bundle")
    path = Path("bundle/files/samples/sample-0.vnnlib")
    path.write_text(path.read_text().split("; The negation")[0] + f"(assert {violation})")
    assert verify("bundle/files/c.onnx", path, proof=path.with_suffix(".json")).exit_code() == 0
    forge()
    assert rechecked() == code


@pytest.mark.parametrize("flags", ["--bundle .", "--bundle m.onnx", "--bundle b --junit b/junit.xml", "--bundle="])
def test_a_bundle_overwrites_nothing(folder, flags):
    manifest(check("safe"))
    before = snapshot(folder)
    assert call(f"nnproof gate gate.toml {flags}").returncode == 2
    assert snapshot(folder) == before


def test_a_file_that_changes_after_its_check_spoils_the_bundle(folder):
    with pytest.raises(InputError, match="has changed"):
        run_gate(manifest(check("safe")), bundle="bundle", on_check=lambda _: write_model(folder / "m.onnx", gain=2))
    assert rechecked() == 2


def test_the_checker_alone_has_the_same_dependencies_but_for_the_search():
    whole, alone = (tomllib.loads((ROOT / f / "pyproject.toml").read_text())["project"] for f in (".", "checker"))
    search = ("highspy", "onnxruntime")
    assert alone["dependencies"] == [each for each in whole["dependencies"] if not each.startswith(search)]
    assert alone["requires-python"] == whole["requires-python"]
    assert alone["scripts"] == {"check-proof": whole["scripts"]["check-proof"]}
