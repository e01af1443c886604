"""b = (2 x1 + x2, -x1 + x2), y = -relu(b1) + 2 relu(b2). On the unit square y is never in [4, 5]."""

from pathlib import Path

import pytest

from checker.report import Outcome
from tests.certificates import assert_rejected, check_document, document, refute, split, table
from tests.searches import decide, rules
from verifier import Verdict

PROOFS = Path(__file__).parents[2] / "proofs"
FILES = PROOFS / "two_relus.onnx", PROOFS / "two_relus.vnnlib"

# Atom 0 is 4 - y <= 0, and atom 1 is y - 5 <= 0.
SPLIT = split(0, "b", 1, 0, [1, 2])
INACTIVE = refute(1, {0: 1}, y=[-1], b=[1, 0])  # adds up to 4 + 2 x1 + x2, which is at least 4
ACTIVE = refute(2, {0: 1}, y=[-1], b=[1, -2])  # adds up to 4 + 4 x1 - x2, which is at least 3

SPOILED = {
    "a leaf is missing": ([SPLIT, INACTIVE], 2, "cover", "no step closes"),
    "the split is missing": ([INACTIVE, ACTIVE], 1, "refute", "not open"),
    "one leaf twice": ([SPLIT, INACTIVE, INACTIVE], 1, "refute", "not open"),
    "the other atom": ([SPLIT, INACTIVE | {"atoms": {"1": "1"}}, ACTIVE], 1, "refute", "not contradictory"),
    "a negative multiplier": ([SPLIT, INACTIVE, ACTIVE | {"atoms": {"1": "-1"}}], 2, "refute", "negative"),
    "a wrong row": ([SPLIT, INACTIVE, refute(2, {0: 1}, y=[-1], b=[1, -9])], 2, "refute", "least value is -4"),
    "a short vector": ([SPLIT, INACTIVE, refute(2, {0: 1}, y=[-1], b=[1])], 2, "refute", "no block 'b' with 1 rows"),
}


def test_the_verifier_proves_it_with_written_vectors():
    result, certificate = decide(*FILES)
    assert (result.verdict, result.empty_region) == (Verdict.UNSAT, False)
    assert rules(certificate) <= {"split", "tighten", "refute"}


def test_a_proof_by_hand_is_accepted():
    report = check_document(document(*FILES, [SPLIT, INACTIVE, ACTIVE]))
    assert (report.outcome, report.nodes, report.leaves, report.arithmetic) == (Outcome.PROVED, 3, 2, ("rationals",))


@pytest.mark.parametrize(("steps", "node", "rule", "reason"), **table(SPOILED))
def test_a_spoiled_proof_is_rejected(steps, node, rule, reason):
    assert_rejected(check_document(document(*FILES, steps)), node, rule, reason)


@pytest.mark.parametrize("comparison", [">", ">="])
def test_the_proof_by_hand_reaches_exactly_the_maximum(tmp_path, comparison):
    """That is 1, at (0, 1)."""
    property = tmp_path / "maximum.vnnlib"
    property.write_text(FILES[1].read_text().replace("(>= Y_0 4)", f"({comparison} Y_0 1)"))
    report = check_document(document(FILES[0], property, [SPLIT, INACTIVE, ACTIVE]))
    if comparison == ">":
        assert report.outcome is Outcome.PROVED
    else:
        assert_rejected(report, 2, "refute", "least value is 0")
