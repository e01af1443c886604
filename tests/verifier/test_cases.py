"""Small models and properties, each with one trap for a reader or a search."""

import csv

import pytest

from checker.errors import InputError
from tests.models import SHARED
from tests.searches import decide
from verifier import verify

CASES = SHARED / "cases"
if not CASES.is_dir():
    pytest.skip("the shared cases are absent", allow_module_level=True)

EXPECTED = {row["name"]: row["expected"] for row in csv.DictReader((CASES / "expected.csv").read_text().splitlines())}
REFUSALS = {
    "unbounded_input_error": "X_1",
    "unsupported_operator_error": "RandomUniformLike",
    "count_mismatch_inputs": "3 inputs.* 2",
    "count_mismatch_outputs": "2 outputs.* 1",
}


def files(name):
    return CASES / name / "model.onnx", CASES / name / "property.vnnlib"


@pytest.mark.parametrize("name", [name for name, answer in EXPECTED.items() if answer != "error"])
def test_a_case_gets_its_answer(name):
    result, _ = decide(*files(name))
    assert (result.verdict, result.empty_region) == (EXPECTED[name], False)
    assert result.witness is None or (result.witness.exact and result.witness.onnxruntime)


@pytest.mark.parametrize("name", [name for name, answer in EXPECTED.items() if answer == "error"])
def test_a_refusal_names_its_cause(name):
    with pytest.raises(InputError, match=REFUSALS[name]):
        verify(*files(name))
