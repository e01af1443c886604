"""What the header claims: the region, the witness, and the files."""

import gzip
import hashlib
import os
from decimal import Decimal

import onnx
import pytest

from checker.errors import Exit, InputError
from checker.report import ModelRead, Outcome
from tests.certificates import (
    RAMP,
    TWINS,
    WIRE,
    assert_rejected,
    batch,
    cases,
    check,
    check_document,
    document,
    instance,
    refute,
    sums,
    table,
    y,
)
from tests.models import mlp

SUM = [([[1, 1]], [0])]
SQUARE = [(0, 1), (0, 1)]
EMPTY = instance(SUM, (">=", [1, 1, 0], 3), (">=", [0, 0, 1], 0), box=SQUARE)
# The region is a corner of the square, and the output never reaches 3.
CORNER = instance(SUM, (">=", [1, 1, 0], Decimal("1.5")), (">=", [0, 0, 1], 3), box=SQUARE)
FAR = instance(TWINS, y(">=", 2))


@pytest.mark.parametrize("step", [refute(0, {0: 1}), batch([0], refute=sums())], ids=["written", "packed"])
def test_an_empty_region_is_no_proof_of_safety(step):
    report = check(EMPTY, [step], claim="empty-region")
    assert (report.outcome, report.exit_code()) == (Outcome.EMPTY_REGION, Exit.EMPTY_REGION)
    for point in None, ["1", "1"], ["2", "1"]:
        assert_rejected(check(EMPTY, [step], point=point), None, "region", "no input")


def test_crossed_bounds_are_an_empty_region():
    crossed = instance(WIRE, y(">=", 0), box=[(1, 0)])
    assert check(crossed, [refute(0)], claim="empty-region").outcome is Outcome.EMPTY_REGION
    assert_rejected(check(crossed, [refute(0)]), None, "region", "no input")


def test_a_strict_bound_can_empty_the_region():
    open_point = instance(WIRE, (">", [1, 0], 1), y(">=", 0))
    assert check(open_point, [refute(0, {0: 1})], claim="empty-region").outcome is Outcome.EMPTY_REGION
    assert_rejected(check(open_point, [refute(0, {0: 1})], point=["1"]), None, "region", "no input")


@pytest.mark.parametrize("step", [refute(0, {1: 1}), batch([0], refute=sums(atoms=[1]))], ids=["written", "packed"])
def test_an_empty_region_may_not_rest_on_outputs(step):
    assert check(CORNER, [step], point=["1", "1/2"]).outcome is Outcome.PROVED
    assert_rejected(check(CORNER, [step], claim="empty-region"), 0, "refute", "atom 1 may not be used")


def test_an_empty_region_needs_a_proof():
    assert_rejected(check(EMPTY, [], claim="empty-region"), 0, "cover", "no step closes")


def test_the_point_of_an_empty_region_has_the_inputs_length_too():
    crossed = instance(WIRE, y(">=", 2), box=[(1, 0)])
    assert_rejected(check(crossed, [refute(0)], claim="empty-region", point=["1", "2"]), None, "witness", "1 entries")


@pytest.mark.parametrize("point", [None, ["1", "0.4" + "9" * 40], ["2", "0"]])
def test_unsat_needs_a_point_of_the_region(point):
    assert_rejected(check(CORNER, [refute(0, {1: 1})], point=point), None, "region", "no input")


def test_the_hull_of_a_region_is_not_the_region():
    problem = instance(WIRE, y(">=", 2), ("or", [("<=", [1, 0], -1), (">=", [1, 0], 1)]))
    steps = [cases(0, 0, [1, 2]), refute(1, {0: 1}), refute(2, {0: 1})]
    assert check(problem, steps, point=["1"]).outcome is Outcome.PROVED
    assert_rejected(check(problem, steps, point=["0"]), None, "region", "no input")


THIRD = instance([([[3]], [0])], y("=", 1))
CONFIRMED = {
    "with room": (instance(RAMP, y(">=", "0.5")), "0.75"),
    "a tie": (instance(RAMP, y(">=", 1)), "1"),
    "a tie at a decimal": (instance(RAMP, y("=", "0.1")), "0.1"),
    "a tie at a third": (THIRD, "1/3"),
    "by a hair": (instance(RAMP, y(">", 0)), f"1/{10**400}"),
    "the second case": (instance(WIRE, ("or", [y(">=", 2), y("<=", 0)])), "-1"),
}
UNCONFIRMED = {
    "a miss": (instance(RAMP, y(">=", "0.5")), "0.25"),
    "a strict tie": (instance(RAMP, y(">", "0.5")), "0.5"),
    "nearly a third": (THIRD, "0." + "3" * 60),
    "without the ReLU": (instance(RAMP, y("<=", "-0.5")), "-1"),
    "outside the box": (instance(RAMP, y(">", 1)), "1." + "0" * 60 + "1"),
    "far outside the box": (instance(RAMP, y(">", 1)), str(10**400)),
    "outside an input constraint": (instance(WIRE, y(">=", 0), ("<=", [3, 0], 1)), "0.34"),
    "half of each case": (
        instance(WIRE, ("or", [("and", [("<=", [1, 0], 0), y(">=", "0.5")]), ("and", [(">=", [1, 0], 0), y("<", 0)])])),
        "1",
    ),
}


@pytest.mark.parametrize(("problem", "point"), **table(CONFIRMED))
def test_witness_accepts(problem, point):
    report = check(problem, [], claim="sat", point=[point])
    assert (report.outcome, report.exit_code()) == (Outcome.VIOLATED, Exit.VIOLATED)


@pytest.mark.parametrize(("problem", "point"), **table(UNCONFIRMED))
def test_witness_rejects(problem, point):
    report = check(problem, [], claim="sat", point=[point], replayed=["exact"])
    assert (report.outcome, report.rule, report.exit_code()) == (Outcome.UNCONFIRMED, "witness", Exit.UNDECIDED)
    assert "does not violate" in report.reason
    assert "onnxruntime" not in report.reason


def test_a_witness_that_holds_only_in_onnxruntime_is_not_confirmed():
    rounded_up = instance([([[1]], [2**24 + 2])], y(">=", 2**24 + 4))
    report = check(rounded_up, [], claim="sat", point=["1"], replayed=["onnxruntime"])
    assert (report.outcome, report.rule) == (Outcome.UNCONFIRMED, "witness")
    assert "onnxruntime" in report.reason


def test_a_malformed_witness_is_rejected():
    problem = instance(WIRE, y(">=", 0))
    assert_rejected(check(problem, [], claim="sat", point=["1", "1"]), None, "witness", "1 entries")
    assert_rejected(check(problem, [refute(0)], claim="sat", point=["1"]), None, "witness", "no steps")


@pytest.fixture
def certificate(tmp_path):
    return document(*FAR.write(tmp_path), [refute(0, {0: 1})])


def test_the_report_names_the_files(certificate, tmp_path):
    report, header = check_document(certificate), certificate["header"]
    assert (report.outcome, report.exit_code()) == (Outcome.PROVED, Exit.PROVED)
    assert report.models == (ModelRead("", tmp_path / "model.onnx", header["models"][0]["sha256"]),)
    assert (report.property, report.property_sha256) == (tmp_path / "property.vnnlib", header["property"]["sha256"])


@pytest.mark.parametrize("path", ["a\0b", "\ud800"], ids=["NUL", "surrogate"])
def test_a_path_that_no_file_can_have_is_rejected(certificate, path):
    certificate["header"]["models"][0]["path"] = path
    assert_rejected(check_document(certificate), None, "format", "path")


@pytest.mark.parametrize("what", ["model", "property"])
@pytest.mark.parametrize(
    ("make", "said"), [(lambda _: None, "No such file"), (os.mkfifo, "not a regular"), (os.mkdir, "not a regular")]
)
def test_a_named_file_that_cannot_be_read_points_to_the_flag(certificate, tmp_path, what, make, said):
    make(tmp_path / "other")
    file = certificate["header"]["models"][0] if what == "model" else certificate["header"]["property"]
    real, file["path"] = file["path"], str(tmp_path / "other")
    with pytest.raises(InputError, match=f"{said}.* --{what} "):
        check_document(certificate)
    assert check_document(certificate, **{what: real}).outcome is Outcome.PROVED


def test_a_given_file_that_cannot_be_read_gets_no_hint(certificate, tmp_path):
    with pytest.raises(InputError, match=r"No such file or directory$"):
        check_document(certificate, model=tmp_path / "missing")


def test_a_changed_property_is_rejected_even_if_the_steps_hold(certificate, tmp_path):
    (tmp_path / "property.vnnlib").write_text(FAR.vnnlib() + "; a comment\n")
    assert_rejected(check_document(certificate), None, "hash", "another property")


def test_a_given_model_is_held_to_the_hash(certificate, tmp_path):
    other = mlp(tmp_path / "other.onnx", RAMP)
    assert_rejected(check_document(certificate, model=other), None, "hash", "another model")


def test_the_hash_is_of_the_unpacked_bytes(certificate, tmp_path):
    for what, name in ("model", "model.onnx"), ("property", "property.vnnlib"):
        packed = tmp_path / f"{name}.gz"
        packed.write_bytes(gzip.compress((tmp_path / name).read_bytes()))
        assert check_document(certificate, **{what: packed}).outcome is Outcome.PROVED


def test_external_weights_are_held_to_their_hash(tmp_path):
    model, property = FAR.write(tmp_path)
    proto, weights = onnx.load(mlp(model, TWINS)), tmp_path / "weights"
    onnx.save(proto, model, save_as_external_data=True, location=weights.name, size_threshold=0)
    recorded = {weights.name: hashlib.sha256(weights.read_bytes()).hexdigest()}
    certificate = document(model, property, [refute(0, {0: 1})])
    certificate["header"]["models"][0]["external_data"] = recorded
    assert check_document(certificate).outcome is Outcome.PROVED
    assert_rejected(check_document(document(model, property, certificate["steps"])), None, "hash", "weight files")
    weights.write_bytes(bytes(weights.stat().st_size))
    assert_rejected(check_document(certificate), None, "hash", f"other weights than {weights}:")
