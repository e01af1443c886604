import json
from pathlib import Path
from xml.etree import ElementTree

import pytest

import checker.check
import verifier
from tests.commands.conftest import write_model
from tests.commands.running import call, raiser, snapshot
from verifier import Status, run_gate


def check(name, /, **changes):
    return {"model": "m.onnx", "property": f"{name}.vnnlib", "certificate": f"certs/{name}.json"} | changes


def manifest(*checks):
    tables = ["[[check]]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in c.items()) for c in checks]
    Path("gate.toml").write_text("\n".join(tables))
    return Path("gate.toml").absolute()


def test_a_certificate_is_stored_once_and_then_checked(folder, monkeypatch):
    path = manifest(check("safe"), check("safe", certificate="deep/er/safe.json.gz"))
    run = call("nnproof gate gate.toml --check-only")
    assert run.returncode == 3 and "missing" in run.stdout and not (folder / "certs").exists()

    monkeypatch.chdir(folder.parent)
    assert [(c.status, c.searched) for c in run_gate(path).checks] == [(Status.PROVED, True)] * 2
    stored = snapshot(folder)
    assert [(c.status, c.searched) for c in run_gate(path).checks] == [(Status.PROVED, False)] * 2
    assert run_gate(path, check_only=True).passed
    assert snapshot(folder) == stored
    assert [path.name for path in (folder / "certs").iterdir()] == ["safe.json"]
    assert verifier.check_proof(folder / "deep/er/safe.json.gz").outcome == "proved"


@pytest.mark.parametrize("state", ["stale", "rejected"])
def test_a_certificate_that_no_longer_holds_is_replaced(folder, state):
    run_gate(manifest(check("safe")))
    if state == "stale":
        write_model(folder / "m.onnx", gain=1.25)
    else:
        (folder / "certs/safe.json").write_text("{")
    run = call("nnproof gate gate.toml --check-only")
    assert run.returncode == 3 and f"is {state}" in run.stdout
    assert call("nnproof gate gate.toml").returncode == 0
    assert call("nnproof gate gate.toml --check-only").returncode == 0


def test_a_good_proof_about_other_files_does_not_pass():
    call("verify m.onnx safe.vnnlib --emit-proof")
    assert run_gate(manifest(check("unsafe", certificate="cert.json")), check_only=True).exit_code() == 3


def test_a_red_run_keeps_the_last_good_proof(folder):
    path = manifest(check("safe"))
    run_gate(path)
    write_model(folder / "m.onnx", gain=2)
    assert call("nnproof gate gate.toml --timeout 1e-9").returncode == 3
    assert call("nnproof gate gate.toml").returncode == 1
    assert call("check-proof certs/safe.counterexample.json").returncode == 1
    write_model(folder / "m.onnx", gain=1)
    assert run_gate(path, check_only=True).passed


def test_a_stored_counterexample_is_a_violation():
    path = manifest(check("unsafe"))
    assert run_gate(path).exit_code() == 1
    assert run_gate(path, check_only=True).exit_code() == 1


def test_an_empty_region_fails_whether_searched_or_stored():
    assert run_gate(manifest(check("empty"))).exit_code() == 5
    call("verify m.onnx empty.vnnlib --emit-proof certs/empty.json")
    assert run_gate("gate.toml", check_only=True).exit_code() == 5


@pytest.mark.parametrize(
    "names, code", [("broken unsafe empty safe", 1), ("empty missing safe", 2), ("empty safe", 5), ("safe", 0)]
)
def test_every_check_runs_and_the_most_telling_sets_the_code(names, code):
    result = run_gate(manifest(*map(check, names.split())))
    assert result.exit_code() == code and result.checks[-1].status is Status.PROVED


def test_a_crash_costs_one_check(folder, monkeypatch):
    run_gate(manifest(check("safe")))
    monkeypatch.setattr("verifier.api.verify", raiser(MemoryError()))
    result = run_gate(manifest(check("unsafe"), check("safe")))
    assert [c.status for c in result.checks] == [Status.INTERNAL_ERROR, Status.PROVED] and result.exit_code() == 4
    assert [path.name for path in (folder / "certs").iterdir()] == ["safe.json"]


def test_a_manifest_from_windows():
    path = manifest(check("safe"))
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert run_gate(path).passed


@pytest.mark.parametrize(
    "content, said",
    [
        (b"", "no [[check]]"),
        (b"check = []", "no [[check]]"),
        (b"[[checks]]", "unknown key 'checks'"),
        (b"[check]", "two brackets"),
        (b"[[check", "not valid TOML"),
        (b"# \xb5", "not UTF-8"),
        ([check("safe", timeuot=3)], "check 1 has the unknown key 'timeuot'"),
        ([check("safe"), {"model": "m.onnx"}], "check 2 has no 'property'"),
        ([check("safe", model=3)], "'model' must be a string"),
        ([check("safe", certificate="")], "'certificate' must be a string"),
        ([check("safe"), check("unsafe", certificate="./certs/safe.json")], "both the certificate of check 1 and"),
        ([check("safe"), check("unsafe", certificate="certs/safe.counterexample.json")], "both the counterexample"),
        ([check("safe", certificate="unsafe.vnnlib"), check("unsafe")], "both the property of check 2 and"),
        ([check("safe", certificate="gate.toml")], "both the manifest and"),
    ],
)
def test_a_bad_manifest(folder, content, said):
    Path("gate.toml").write_bytes(content) if isinstance(content, bytes) else manifest(*content)
    before = snapshot(folder)
    run = call("nnproof gate gate.toml")
    assert run.returncode == 2 and said in run.stderr
    assert snapshot(folder) == before


@pytest.mark.parametrize("certificate, flags", [("m.onnx.data", ""), ("c.json", "--junit m.onnx.data")])
def test_external_weights_are_never_overwritten(folder, certificate, flags):
    write_model(folder / "m.onnx", external=True)
    manifest(check("safe", certificate=certificate))
    before = snapshot(folder)
    assert call(f"nnproof gate gate.toml {flags}").returncode == 2
    assert snapshot(folder) == before


def test_junit():
    name = '<b a="1">&\x01'
    manifest(check("safe", name=name), check("unsafe", name=name), check("empty", name=f"{name} (2)"), check("broken"))
    assert call("nnproof gate gate.toml --junit gate.toml").returncode == 2
    assert call("nnproof gate gate.toml --junit reports/junit.xml").returncode == 1
    suite = ElementTree.parse("reports/junit.xml").find("testsuite")
    assert [suite.get(key) for key in ("tests", "failures", "errors")] == ["4", "1", "2"]
    assert [case[0].tag for case in suite] == ["system-out", "failure", "error", "error"]
    assert len({case.get("name") for case in suite}) == 4
    assert suite[0].get("name") == '<b a="1">&\\x01'


@pytest.mark.parametrize(
    "changes, flags, said",
    [
        ({"certificate": "certs/"}, "", "check 1: 'certificate' is 'certs/'"),
        ({"certificate": "certs\two.json"}, "", "backslash"),
        ({}, "--junit reports/", "name of a file"),
    ],
)
def test_a_path_that_would_give_an_unintended_file_is_refused(folder, changes, flags, said):
    manifest(check("safe", **changes))
    before = snapshot(folder)
    run = call(f"nnproof gate gate.toml {flags}")
    assert run.returncode == 2 and said in run.stderr
    assert snapshot(folder) == before


@pytest.mark.parametrize("device, used", [("auto", "cpu"), ("cuda", "cuda")])
def test_a_stored_certificate_is_checked_on_the_device(monkeypatch, device, used):
    run_gate(manifest(check("safe")))
    asked, on_cpu = [], checker.check.placer("cpu")
    monkeypatch.setattr("checker.check.placer", lambda name: asked.append(name) or on_cpu)
    assert call(f"nnproof gate gate.toml --device {device}").returncode == 0
    assert asked == [used]
