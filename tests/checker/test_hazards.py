"""The hazards in docs/audit.md all have tests. Those that belong to no one rule are here."""

import re
from decimal import Context, Decimal

import numpy as np
import pytest

from checker.report import Outcome
from tests.certificates import (
    RAMP,
    WIRE,
    assert_rejected,
    batch,
    check,
    check_document,
    clause,
    document,
    instance,
    lemma,
    refute,
    split,
    sums,
    y,
)
from tests.float32.programs import in_onnxruntime, write
from tests.models import Net
from tests.searches import decide
from tests.test_docs import ROOT, page

PRECISE = Context(prec=100)
BY_BOX = refute(0, {0: 1})
TABLE = page("audit.md").split("## Known hazards")[1].split("\n## ")[0]
HAZARDS = re.findall(r"^\| (.*) \| (.*) \|$", TABLE, re.MULTILINE)[1:]


@pytest.mark.parametrize(("hazard", "cell"), HAZARDS, ids=[hazard for hazard, _ in HAZARDS])
def test_the_tests_of_a_hazard_exist(hazard, cell):
    for name in cell.strip("`").split("`, `"):
        file, function, row = re.fullmatch(r"(\w+\.py)::(test_\w+)(?:\[(.*)\])?", name).groups()
        sources = [path.read_text() for path in (ROOT / "tests").rglob(file)]
        assert any(f"\ndef {function}(" in text and (row is None or f'"{row}":' in text) for text in sources), name


def packed(multipliers, atoms=(0,)):
    return batch([0], intervals=True, refute=sums(atoms=atoms, multipliers=[multipliers]))


@pytest.mark.parametrize("step", [refute(0, {0: f"1/{2**1040}"}), packed([2.0**-149]), packed([1])])
@pytest.mark.parametrize("layers", [1, 7, 8, 9])
def test_a_product_below_the_least_float_is_not_zero(step, layers):
    """At x = 1 the output is 2^-1040 after eight layers, and less than any float64 after nine."""
    problem = instance([([[2.0**-130]], [0])] * layers, y(">", 0))
    assert problem.satisfiable()
    assert_rejected(check(problem, [step]), 0, "refute", "not contradictory")


def test_a_strict_atom_whose_multiplier_rounds_to_zero_decides_no_tie():
    problem = instance(WIRE, y(">=", 1), y(">", 0))
    assert_rejected(check(problem, [packed([1, 2.0**-149], [0, 1])]), 0, "refute", "not contradictory")


def test_a_clause_cannot_drop_a_split_that_has_no_multiplier():
    """With z <= 0 the ReLU is off, and the sum closes by the box alone."""
    problem, leaf = instance(RAMP, y(">=", "0.5")), batch([5], refute=sums())
    assert_rejected(check(problem, [lemma(0, {5: [(1, "upper", 0)]}), leaf, clause({0: 5})]), 0, "cover", "no step")
    assert_rejected(check(problem, [lemma(0, {5: []}), leaf, clause({0: 5})]), 5, "refute", "not contradictory")


def tanh(z):
    return PRECISE.subtract(1, PRECISE.divide(2, PRECISE.add(PRECISE.exp(PRECISE.multiply(2, z)), 1)))


@pytest.mark.parametrize(("kind", "function"), [("Exp", PRECISE.exp), ("Tanh", tanh)])
@pytest.mark.parametrize("x", [2.0**-33, -(2.0**-33), 0.75])
@pytest.mark.parametrize("comparison", ["<=", ">="])
def test_an_irrational_value_is_enclosed_to_its_last_digits(tmp_path, kind, function, x, comparison):
    """The oracle is not mpmath, whose own intervals miss exp(2^-33)."""
    net, outcomes = Net(), []
    output = net.op("Mul", net.op(kind, net.input(1)), 1.0)  # so that its block has a name of its own
    for beyond in Decimal("1e-40"), Decimal("-1e-80"):
        limit = PRECISE.add(function(Decimal(x)), beyond if comparison == ">=" else -beyond)
        files = write(tmp_path, net, [(x, x)], 1, f"({comparison} Y_0 {limit:f})")
        rows = {output: [-1 if comparison == ">=" else 1]}
        outcomes.append(check_document(document(*files, [refute(0, {0: 1}, **rows)])).outcome)
    assert outcomes == [Outcome.PROVED, Outcome.REJECTED]


@pytest.mark.parametrize(("violation", "verdict"), [("(<= Y_0 -1)", "sat"), ("(>= Y_0 -0.5)", "unsat")])
def test_padding_is_not_a_zero_in_a_maximum(tmp_path, violation, verdict):
    net = Net()
    net.op("MaxPool", net.input(1, 1, 2), kernel_shape=[2], pads=[1, 1])
    assert decide(*write(tmp_path, net, [(-2, -1)] * 2, 3, violation))[0].verdict == verdict


@pytest.mark.parametrize(("limit", "verdict"), [("0.7", "sat"), ("0.75", "unsat")])
def test_a_softmax_of_logits_whose_exponentials_overflow(tmp_path, limit, verdict):
    """The first probability reaches sigmoid(1), which is 0.73."""
    net = Net()
    net.op("Softmax", net.input(1, 2))
    assert decide(*write(tmp_path, net, [(1000, 1001)] * 2, 2, f"(>= Y_0 {limit})"))[0].verdict == verdict


@pytest.mark.parametrize("order", [[1, 2], [2, 1]])
@pytest.mark.parametrize("together", [False, True])
def test_a_slack_belongs_to_its_own_node(tmp_path, order, together):
    """(1e8 x + 1) - 1e8 x is near 1 in float32 where x is small, and 0 at x = 1."""
    net = Net()
    large = net.op("Mul", net.input(1), 1e8)
    net.op("Sub", net.op("Add", large, 1.0), large)
    assert in_onnxruntime(net, [[1.0]]).item() == 0
    groups = [order] if together else [[node] for node in order]
    steps = [split(0, "X", 0, "0.0001", [1, 2]), *(batch(group, refute=sums(range(len(group)))) for group in groups)]
    for top, node in (1, 2), (Decimal("0.0001"), None):
        report = check_document(
            document(*write(tmp_path, net, [(0, top)], 1, "(<= Y_0 0.5)"), steps, semantics="float32")
        )
        assert (report.outcome, report.node) == (Outcome.REJECTED if node else Outcome.PROVED, node)


def test_a_sigmoid_in_float32_may_exceed_one(tmp_path):
    net = Net()
    net.op("Sigmoid", net.input(1))
    files = write(tmp_path, net, [(15, 18)], 1, "(> Y_0 1.0000001)")
    assert check_document(document(*files, [BY_BOX])).outcome is Outcome.PROVED
    assert_rejected(check_document(document(*files, [BY_BOX], semantics="float32")), 0, "refute", "not contradictory")


def test_a_bias_that_is_fused_into_a_sum_is_rounded_with_each_summand(tmp_path):
    """A sum that starts at 2^24 loses all sixteen ones. One that ends with it loses none."""
    net, total = Net(), np.float32(2**24)
    net.op("Add", net.op("MatMul", net.input(1, 16), np.ones((16, 1), np.float32)), total)
    assert np.cumsum([total, *np.ones(16, np.float32)], dtype=np.float32)[-1] == total
    files = write(tmp_path, net, [(1, 1)] * 16, 1, f"(<= Y_0 {2**24})")
    assert check_document(document(*files, [BY_BOX])).outcome is Outcome.PROVED
    assert_rejected(check_document(document(*files, [BY_BOX], semantics="float32")), 0, "refute", "not contradictory")
