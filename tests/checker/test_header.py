"""A header that differs from the files, or from what its user asks, in either direction."""

import onnx
import pytest

from checker.report import Outcome
from tests.certificates import TWINS, assert_rejected, check, check_document, document, instance, refute, y
from tests.models import mlp

FAR = instance(TWINS, y(">=", 2))
HASHES = "0" * 64, "f" * 64


@pytest.fixture
def certificate(tmp_path):
    return document(*FAR.write(tmp_path), [refute(0, {0: 1})])


@pytest.mark.parametrize("digest", HASHES, ids=["least", "greatest"])
@pytest.mark.parametrize("what", ["model", "property", "weights"])
def test_a_wrong_hash(tmp_path, what, digest):
    model, property = FAR.write(tmp_path)
    if what == "weights":
        onnx.save(onnx.load(mlp(model, TWINS)), model, save_as_external_data=True, location="w", size_threshold=0)
    certificate = document(model, property, [refute(0, {0: 1})])
    file = certificate["header"]["property"] if what == "property" else certificate["header"]["models"][0]
    file.update({"external_data": {"w": digest}} if what == "weights" else {"sha256": digest})
    assert_rejected(check_document(certificate), None, "hash", f"other {what} than")


def test_a_weight_file_that_the_model_does_not_have(certificate):
    certificate["header"]["models"][0]["external_data"] = {"w": HASHES[0]}
    assert_rejected(check_document(certificate), None, "hash", "other weight files")


@pytest.mark.parametrize("networks", [["f"], ["f", "a"], ["f", "h"], ["g", "f"], ["f", "g", "g"]], ids=" ".join)
def test_other_networks_than_the_property_declares(tmp_path, networks):
    model, property = FAR.write(tmp_path)
    declared = "(declare-network {0} (declare-input {0}x real [1,1]) (declare-output {0}y real [1,1]))"
    bounds = "(assert (<= 0 fx[0,0] 1)) (assert (<= 0 gx[0,0] 1)) (assert (>= fy[0,0] 2))"
    property.write_text(" ".join(["(vnnlib-version <2.0>)", *map(declared.format, "fg"), bounds]))
    certificate = document(model, property, [refute(0, {0: 1})])
    (file,) = certificate["header"]["models"]
    certificate["header"]["models"] = [file | {"network": name} for name in "fg"]
    assert check_document(certificate).outcome is Outcome.PROVED
    certificate["header"]["models"] = [file | {"network": name} for name in networks]
    assert_rejected(check_document(certificate), None, "hash", "other networks")


def test_a_given_model_or_output_leaves_the_outputs_to_no_certificate(tmp_path):
    """The output is x + 5, and the tensor before it is 0 or 1."""
    model, property = instance([([[1]], [0]), ([[1]], [5])], y(">=", 2)).write(tmp_path)
    hidden = document(model, property, [refute(0, {0: 1})], outputs=["h1"])
    for asked in {}, {"output": "h1"}, {"model": model, "output": "h1"}:
        assert check_document(hidden, **asked).outcome is Outcome.PROVED
    for asked in {"model": model}, {"output": "z1"}:
        assert_rejected(check_document(hidden, **asked), None, "hash", "about the tensors ['h1']")


@pytest.mark.parametrize("point", [["1"], ["1", "1", "1"]], ids=["short", "long"])
def test_a_point_of_the_wrong_length(point):
    problem = instance([([[1, 1]], [0])], (">=", [0, 0, 1], 0), box=[(0, 1)] * 2)
    assert_rejected(check(problem, [], claim="sat", point=point), None, "witness", "2 entries")
