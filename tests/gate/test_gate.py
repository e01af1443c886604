import pickle
import shutil
from pathlib import Path

import onnx
import pytest

import checker.check
import verifier
from tests.commands.conftest import REGION, write_model
from tests.commands.running import ROOT, call, raiser, snapshot
from tests.gate.manifests import check, classifier, manifest, statuses, two_networks
from tests.models import Net
from verifier import Options, Status, run_gate
from verifier.gate.checks import read_checks
from verifier.gate.run import run_check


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


def test_a_compressed_certificate_that_is_cut_short_is_replaced():
    stored = run_gate(manifest(check("safe", certificate="c.json.gz"))).checks[0].certificate
    stored.write_bytes(stored.read_bytes()[:-20])
    assert [run_gate("gate.toml", check_only=only).exit_code() for only in (True, False, True)] == [3, 0, 0]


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


@pytest.mark.parametrize("device, used", [("auto", "cpu"), ("cuda", "cuda")])
def test_a_stored_certificate_is_checked_on_the_device(monkeypatch, device, used):
    run_gate(manifest(check("safe")))
    asked, on_cpu = [], checker.check.placer("cpu")
    monkeypatch.setattr("checker.check.placer", lambda name: asked.append(name) or on_cpu)
    assert call(f"nnproof gate gate.toml --device {device}").returncode == 0
    assert asked == [used]


def test_an_earlier_counterexample_is_tried_first(folder, monkeypatch):
    path = manifest(check("safe"))
    write_model(folder / "m.onnx", gain=2)
    first = run_gate(path).checks[0]
    write_model(folder / "m.onnx", gain=1)
    assert run_gate(path).passed and first.certificate.exists()

    write_model(folder / "m.onnx", gain=3)
    before = snapshot(folder)
    again = run_gate(path, check_only=True).checks[0]
    assert (again.status, again.witness.inputs, again.certificate) == (Status.VIOLATED, first.witness.inputs, None)
    assert snapshot(folder) == before
    assert run_gate(path, options=Options(timeout=1e-9)).exit_code() == 1
    assert run_gate(path).checks[0].witness.inputs == first.witness.inputs
    assert call("check-proof certs/safe.counterexample.json").returncode == 1


@pytest.mark.parametrize(
    "old, new", [("{", "["), ('"point":[', '"point":["0",'), ('"point":["', '"point":["' + "9" * 400)]
)
def test_a_useless_counterexample_is_passed_over(folder, old, new):
    path, kept = manifest(check("safe")), Path("certs/safe.counterexample.json")
    write_model(folder / "m.onnx", gain=2)
    run_gate(path)
    assert old in kept.read_text()
    kept.write_text(kept.read_text().replace('["-', '["').replace(old, new))
    write_model(folder / "m.onnx", gain=1)
    assert run_gate(path).passed


def test_a_negative_control_passes_only_by_a_counterexample(folder):
    path = manifest(check("unsafe", expect="sat"))
    assert statuses(run_gate(path, check_only=True)) == [Status.UNDECIDED]
    assert statuses(run_gate(path)) == statuses(run_gate(path, check_only=True)) == [Status.CONTROL_PASSED]
    stored = snapshot(folder / "certs")
    write_model(folder / "m.onnx", gain=0.25)
    assert run_gate(path, check_only=True).exit_code() == 3
    assert statuses(result := run_gate(path)) == [Status.CONTROL_FAILED] and result.exit_code() == 1
    assert snapshot(folder / "certs") == stored
    assert run_gate(manifest(check("empty", expect="sat"))).exit_code() == 5


def test_several_networks():
    pair = two_networks()
    assert run_gate(manifest(pair)).passed and run_gate("gate.toml", check_only=True).passed
    swapped = pair | {"model": {"f": "g.onnx", "g": "m.onnx"}}
    assert statuses(run_gate(manifest(swapped), check_only=True)) == [Status.UNDECIDED]
    assert statuses(run_gate(manifest(pair | {"model": {"f": "m.onnx"}}))) == [Status.BAD_INPUT]


def test_a_proof_about_another_output_does_not_pass():
    net = Net()
    inner = net.op("Relu", net.input(1, 1))
    net.save("m.onnx", net.op("Mul", inner, 2.0))
    assert run_gate(manifest(check("safe", output=inner))).passed
    assert run_gate("gate.toml", check_only=True).passed
    assert statuses(run_gate(manifest(check("safe")), check_only=True)) == [Status.UNDECIDED]
    assert statuses(run_gate("gate.toml")) == [Status.VIOLATED]


def test_a_proof_over_the_reals_does_not_pass_for_float32():
    assert run_gate(manifest(check("safe"))).passed
    assert call("nnproof gate gate.toml --check-only --float32").returncode == 3
    for path in manifest(check("safe"), semantics="float32"), manifest(check("safe", semantics="float32")):
        [result] = run_gate(path, check_only=True).checks
        assert result.status is Status.UNDECIDED and "reals only" in result.detail
    assert [(c.semantics, c.searched) for c in run_gate(path).checks] == [("float32", True)]
    assert [(c.semantics, c.searched) for c in run_gate(manifest(check("safe"))).checks] == [("float32", False)]


def test_a_proof_that_allows_smaller_errors_does_not_pass():
    net = Net()
    net.save("m.onnx", net.op("Tanh", net.input(1, 1)))
    assert run_gate(manifest(check("safe"), semantics="float32")).checks[0].errors == {"Tanh": (1e-6, 1e-6)}
    assert call("nnproof gate gate.toml --check-only --stated-error Tanh=1e-6,1e-5").returncode == 3
    path = manifest(check("safe"), stated_errors={"Tanh": [1e-4, 1e-6], "Sigmoid": [1e-3, 1e-3]})
    run = call("nnproof gate gate.toml --check-only --stated-error Tanh=1e-6,1e-6")
    assert run.returncode == 3 and "allows Tanh an error of only" in run.stdout
    for check_only in False, True:
        assert run_gate(path, check_only=check_only).checks[0].errors == {"Tanh": (1e-4, 1e-6)}
    assert run_gate(manifest(check("safe"), semantics="float32"), check_only=True).passed


def test_a_model_that_is_safe_only_over_the_reals():
    net = Net()
    net.save("m.onnx", net.op("Sub", net.op("Add", net.input(1, 1), 64.0), 64.0))  # x, rounded to a multiple of 2^-17
    Path("safe.vnnlib").write_text(REGION.format(1.499998, 1.499999) + "(assert (>= Y_0 1.5))")
    path = manifest(check("safe"), semantics="float32")
    for check_only in False, True:
        [result] = run_gate(path, check_only=check_only).checks
        assert result.status is Status.VIOLATED and result.witness.outputs == (1.5,) and not result.witness.exact
    assert statuses(run_gate(manifest(check("safe", expect="sat")))) == [Status.UNDECIDED]


def test_a_stale_proof_is_reused(folder):
    shutil.copytree(ROOT / "proofs", folder, dirs_exist_ok=True)
    model = onnx.load("controller.onnx")
    model.doc_string = "retrained"
    onnx.save(model, "controller.onnx")
    path = manifest(check("brakes_in_time", model="controller.onnx", certificate="brakes_in_time.cert.json"))
    note = verifier.verify("controller.onnx", "brakes_in_time.vnnlib", reuse="brakes_in_time.cert.json").reuse
    [result] = run_gate(path).checks
    assert result.passed and "is stale" in result.detail and note in result.detail and "nothing" not in note


def test_a_file_that_changes_during_its_check_fails_it(folder):
    def retrain(progress):
        if progress.phase == "read":
            write_model(folder / "m.onnx", gain=1.25)

    [result] = run_gate(manifest(check("safe")), progress=retrain).checks
    assert result.status is Status.BAD_INPUT and "changed while" in result.detail


def test_checks_and_their_results_can_be_pickled():
    def shipped(value):
        return pickle.loads(pickle.dumps(value))

    checks = read_checks(manifest(check("unsafe"), two_networks(), classifier()), Options(), check_only=False)
    results = [shipped(shipped(run_check)(shipped(each))) for each in checks]
    assert [result.status for result in results] == [Status.VIOLATED, Status.PROVED, Status.PROVED]
