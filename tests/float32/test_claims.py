"""What a certificate about float32 claims, and what it is refused for."""

import json

import pytest

from checker.cli import as_json, as_text
from checker.report import Outcome
from tests.certificates import assert_rejected, batch, check_document, document, refute, sums
from tests.float32.programs import write
from tests.models import Net
from tests.queries import network, query

PACKED = [batch([0], refute=sums())]


def report_on(folder, build, box, violation, steps=PACKED, **header):
    net = Net()
    build(net, net.input(1))
    return check_document(document(*write(folder, net, [box], 1, violation), steps, **header))


def cancelling(net, x):
    net.op("Sub", net.op("Add", x, 1e8), 1e8)


def tanh(net, x):
    net.op("Tanh", x)


@pytest.mark.parametrize("steps", [PACKED, [refute(0, {0: 1}, t3=[-1])]], ids=["limbs", "rationals"])
@pytest.mark.parametrize(("limit", "proved"), [(7, False), (100, True)])
def test_a_proof_over_the_reals_needs_room_to_pass_for_one_in_float32(tmp_path, steps, limit, proved):
    """5 + 1e8 is 1e8 + 8."""
    violation = f"(>= Y_0 {limit})"
    assert report_on(tmp_path, cancelling, (0, 5), violation, steps).outcome is Outcome.PROVED
    report = report_on(tmp_path, cancelling, (0, 5), violation, steps, semantics="float32")
    assert (report.outcome, report.semantics) == (Outcome.PROVED if proved else Outcome.REJECTED, "float32")


def test_the_input_is_cast_and_a_box_with_no_float_in_it_is_not_empty(tmp_path):
    def copy(net, x):
        net.op("Identity", x)

    tenth, above = ("0.1", "0.1"), "(>= Y_0 0.100000001)"
    assert report_on(tmp_path, copy, tenth, above).outcome is Outcome.PROVED
    assert_rejected(report_on(tmp_path, copy, tenth, above, semantics="float32"), 0, "refute", "not contradictory")
    assert report_on(tmp_path, copy, tenth, "(>= Y_0 0.10000001)", semantics="float32").outcome is Outcome.PROVED


OVERFLOWS = {
    "a value on the way": (lambda net, x: net.op("Mul", net.op("Mul", x, 1e30), 1e-30), 1e10),
    "a folded weight": (lambda net, x: net.op("Mul", net.op("Mul", x, 1e20), 1e20), 1e-40),
    "the cast": (lambda net, x: net.op("Mul", x, 1e-39), 1e39),
    "a value times 0": (
        lambda net, x: net.op("Mul", net.op("Relu", net.op("Mul", x, 1e30)), 0.0),
        1e9,
    ),
    "a constant": (
        lambda net, x: net.op("Add", x, net.op("Sub", net.op("Add", 3e38, 3e38), net.op("Mul", 3e38, 2.0))),
        1,
    ),
}


@pytest.mark.parametrize("name", OVERFLOWS)
def test_overflow_is_ruled_out_everywhere(tmp_path, name):
    build, most = OVERFLOWS[name]
    assert report_on(tmp_path, build, (0, most), "(>= Y_0 1e11)").outcome is Outcome.PROVED
    report = report_on(tmp_path, build, (0, most), "(>= Y_0 1e11)", semantics="float32")
    assert_rejected(report, 0, "overflow", "overflows in float32")


def test_a_stated_error_is_used_and_shown(tmp_path):
    report = report_on(tmp_path, tanh, (0, 0), "(>= Y_0 0.001)", semantics="float32")
    assert report.outcome is Outcome.PROVED
    assert json.loads(as_json(report))["errors"] == {"Tanh": [1e-6, 1e-6]}
    for said in "in float32 and over the reals", "Winograd", "Tanh is within 1e-06 absolute":
        assert said in as_text(report)
    raised = report_on(tmp_path, tanh, (0, 0), "(>= Y_0 0.001)", semantics="float32", errors={"Tanh": [0.01, 1e-6]})
    assert_rejected(raised, 0, "refute", "not contradictory")


@pytest.mark.parametrize(
    ("semantics", "errors", "said"),
    [
        ("float32", {"Tanh": [0.0, 1e-6]}, "not lowered"),
        ("float32", {"Relu": [0.1, 0.1]}, "has no stated error"),
        ("real", {"Tanh": [0.1, 0.1]}, "over the reals"),
    ],
)
def test_a_certificate_cannot_assume_better_functions(tmp_path, semantics, errors, said):
    report = report_on(tmp_path, tanh, (0, 0), "(>= Y_0 1)", semantics=semantics, errors=errors)
    assert_rejected(report, None, "semantics", said)


@pytest.mark.parametrize(
    ("semantics", "limit", "rule"),
    [("real", "0.8", "semantics"), ("float32", "0.7", "refute"), ("float32", "0.8", None)],
)
def test_a_query_about_float32_needs_such_a_proof_also_for_its_rounded_limits(tmp_path, semantics, limit, rule):
    """The output is float32(0.7), which is below 0.7."""
    net = Net()
    net.op("Max", net.op("Neg", net.op("Relu", net.input(1))), 0.7)
    declared = network("n", {"A": (1,)}, {"B": (1,)}, element="float32")
    (tmp_path / "q.vnnlib").write_text(query([declared], ["(<= 0.0 A[0] 0.001)", f"(>= B[0] {limit})"]))
    certificate = document(net.save(tmp_path / "m.onnx"), tmp_path / "q.vnnlib", PACKED, semantics=semantics)
    certificate["header"]["models"][0]["network"] = "n"
    assert check_document(certificate).rule == rule
