"""verify in float32: networks that are safe only over the reals, and those that are safe in both."""

import json

import numpy as np
import pytest

from checker.check import check_proof
from checker.errors import InputError
from checker.report import Outcome
from tests.certificates import table
from tests.commands.running import call
from tests.float32.programs import in_onnxruntime, write
from tests.models import Net
from tests.queries import network, query
from verifier import Options, Verdict, verify
from verifier.attack import judge
from verifier.cli.output import summary
from verifier.device import Device
from verifier.search import solver


@pytest.fixture(autouse=True)
def no_second_replay(monkeypatch):
    """These witnesses hold in onnxruntime alone, so there is no better one to wait for."""
    monkeypatch.setattr(judge, "GRACE", 0)


def decide(files, semantics="float32", **options):
    certificate = files[0].parent / "cert.json"
    result = verify(*files, proof=certificate, options=Options(timeout=60, threads=1, semantics=semantics, **options))
    if result.verdict is Verdict.UNSAT:
        report = check_proof(certificate, threads=1)
        assert (report.outcome, report.semantics, report.errors) == (Outcome.PROVED, result.semantics, result.errors)
    return result


def absorbed(net, x):
    return net.op("Sub", net.op("Add", x, 1e8), 1e8)


def tied(net, x):
    logits = net.op("Concat", net.op("Mul", x, 1e-9), net.op("Mul", x, 0.0), axis=0)
    return net.op("Softmax", logits)


UNSAFE = {
    "a sum that absorbs": (absorbed, (5, 6), 1, "(>= Y_0 7)"),
    "behind a ReLU": (lambda net, x: net.op("Relu", net.op("Sub", absorbed(net, x), 6.5)), (5, 6), 1, "(>= Y_0 1)"),
    "a computed weight": (lambda net, x: net.op("Mul", x, absorbed(net, 5.0)), (1, 1.25), 1, "(>= Y_0 7)"),
    "the sign of a rounded value": (lambda net, x: net.op("Sign", absorbed(net, x)), (1, 2), 1, "(<= Y_0 0.5)"),
    "the floor of one": (lambda net, x: net.op("Floor", net.op("Add", x, 1.0)), (-2e-9, -1e-9), 1, "(>= Y_0 0.5)"),
    "underflow": (lambda net, x: net.op("Sign", net.op("Mul", x, x)), (1e-25, 1e-24), 1, "(<= Y_0 0.5)"),
    "a sigmoid that reaches 1": (lambda net, x: net.op("Sigmoid", x), (17, 19), 1, "(>= Y_0 1)"),
    "a softmax that ties": (tied, (1, 2), 2, "(>= Y_1 Y_0)"),
}


@pytest.mark.parametrize(("build", "box", "outputs", "violation"), **table(UNSAFE))
def test_a_model_that_is_safe_only_over_the_reals_is_violated(tmp_path, build, box, outputs, violation):
    net = Net()
    build(net, net.input(1))
    result = decide(write(tmp_path, net, [box], outputs, violation))
    assert (result.verdict, result.semantics) == (Verdict.SAT, "float32")
    assert (result.witness.exact, result.witness.onnxruntime) == (False, True)
    assert json.loads((tmp_path / "cert.json").read_text())["header"]["replayed"] == ["onnxruntime"]


def deep(net, inputs, width, activation="Relu"):
    rng, x = np.random.default_rng(0), net.input(1, inputs)
    for shape in (inputs, width), (width, width):
        weights, bias = (rng.normal(size=part).astype(np.float32) for part in (shape, width))
        x = net.op(activation, net.op("Gemm", x, weights, bias))
    return net.op("MatMul", x, rng.normal(size=(width, 1)).astype(np.float32))


SEARCHES = {"written": (2, 3), "few inputs": (3, 10), "a fold": (16, 10), "curves": (2, 4, "Tanh")}


def shifted(folder, sizes, shift, room):
    """A sum with the shift rounds the output. The violation starts so far above its largest value at many corners."""
    net, box = Net(), [(-0.25, 0.25)] * sizes[0]
    y = deep(net, *sizes)
    top = in_onnxruntime(net, np.random.default_rng(0).choice([-0.25, 0.25], (500, sizes[0]))).max()
    net.op("Sub", net.op("Add", y, shift), shift)
    return write(folder, net, box, 1, f"(>= Y_0 {top + room:f})")


@pytest.mark.parametrize("sizes", **table(SEARCHES))
@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_each_search_predicts_a_large_slack(tmp_path, monkeypatch, sizes, device):
    monkeypatch.setattr(solver, "cuda", lambda: Device(pytest.importorskip("torch"), "cpu"))
    result = decide(shifted(tmp_path, sizes, 2.0**15, room=3), device=device)
    assert (result.verdict, result.statistics.returned_leaves) == (Verdict.UNSAT, 0)


@pytest.mark.parametrize("sizes", **table(SEARCHES))
def test_a_property_inside_the_slack_is_unknown_though_it_holds_over_the_reals(tmp_path, sizes):
    """onnxruntime moves the output by at most 1/2, but the slack of the worst order is above 4."""
    files = shifted(tmp_path, sizes, 2.0**23 + 2.0**22, room=4)
    assert decide(files, "real").verdict is Verdict.UNSAT
    result = decide(files)
    assert result.verdict is Verdict.UNKNOWN
    assert "within float32's rounding" in result.reason


def test_a_folded_weight_that_overflows_is_named(tmp_path):
    net, one = Net(), np.ones(1, np.float32)
    x = net.op("Conv", net.input(1, 1, 1, 1), one.reshape(1, 1, 1, 1) * 1e20)
    net.op("BatchNormalization", x, one * 1e20, one * 0, one * 0, one)
    files = write(tmp_path, net, [(1e-30, 2e-30)], 1, "(<= Y_0 0)")
    assert np.isinf(in_onnxruntime(net, [[1e-30]])).all()
    assert decide(files, "real").verdict is Verdict.UNSAT
    result = decide(files)
    assert result.verdict is Verdict.UNKNOWN
    assert result.reason == "the bounds do not rule out that 't6' overflows in float32"


def test_a_raised_error_is_recorded_and_can_cost_the_proof(tmp_path):
    net = Net()
    net.op("Tanh", net.input(1))
    files = write(tmp_path, net, [(0, 1)], 1, "(>= Y_0 0.77)")
    result = decide(files, stated_errors=[["Tanh", 1e-3, 1e-6]])
    assert json.loads((tmp_path / "cert.json").read_text())["header"]["errors"] == {"Tanh": [1e-3, 1e-6]}
    assert "Tanh is within 0.001 absolute" in summary(result, True)
    assert decide(files, stated_errors=[["Tanh", 0.1, 1e-6]]).verdict is Verdict.UNKNOWN
    for semantics, error, said in ("float32", 0, "not lowered"), ("real", 0.1, "only to float32"):
        with pytest.raises(InputError, match=said):
            decide(files, semantics, stated_errors=[["Tanh", error, error]])


@pytest.mark.parametrize(("limit", "verdict"), [("7.0", Verdict.SAT), ("200.0", Verdict.UNSAT)])
def test_a_query_about_float32_gets_it_by_default_for_each_network(tmp_path, limit, verdict):
    net = Net()
    absorbed(net, net.input(1))
    networks = [
        network("a", {"P": (1,)}, {"U": (1,)}, element="float32"),
        network("b", {"Q": (1,)}, {"V": (1,)}, "(equal-to a)", element="float32"),
    ]
    (tmp_path / "q.vnnlib").write_text(query(networks, ["(<= 5.0 P[0] 6.0)", "(== Q[0] U[0])", f"(>= V[0] {limit})"]))
    result = decide((net.save(tmp_path / "m.onnx"), tmp_path / "q.vnnlib"), "real")
    assert (result.verdict, result.semantics) == (verdict, "float32")


def test_the_command_takes_stated_errors(tmp_path):
    net = Net()
    net.op("Tanh", net.input(1))
    model, property = write(tmp_path, net, [(0, 1)], 1, "(>= Y_0 1)")
    command = f"verify {model} {property} --float32 --json --stated-error Tanh="
    answer = json.loads(call(command + "1e-4,1e-5").stdout)
    assert (answer["verdict"], answer["semantics"], answer["errors"]) == ("unsat", "float32", {"Tanh": [1e-4, 1e-5]})
    assert "a function and two errors" in json.loads(call(command + "1e-4").stdout)["reason"]
