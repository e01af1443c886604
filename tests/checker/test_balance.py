from dataclasses import replace

import numpy as np
import pytest

from checker.arithmetic.rational import Rational
from checker.errors import Rejected
from checker.maps.linear import Scale, Sparse
from checker.readers.model import read_model
from checker.report import Outcome
from checker.statement.balance import balanced
from checker.statement.graph import Block, Graph, Rounding, Term
from tests.certificates import WIRE, assert_rejected, batch, check_document, document, instance, sums, table, y
from tests.checker.curves.functions import A, chain
from tests.models import Net


@pytest.fixture
def check_lopsided(tmp_path):
    """y = (2^20 * sigmoid(x)) * (2^-20 * exp(x)), which on [0, 1] runs from 1/2 to 1.99."""
    net = Net()
    x = net.input(1, 1)
    net.op("Mul", net.op("Mul", net.op("Sigmoid", x), [2.0**20]), net.op("Mul", net.op("Exp", x), [2.0**-20]))
    model = net.save(tmp_path / "lopsided.onnx")

    def check(limit, steps, **header):
        _, property = instance(WIRE, y(">=", limit), box=[(0, 1)]).write(tmp_path)
        return check_document(document(model, property, steps, **header))

    return check


AT_ROOT = [batch([0], refute=sums())]


def test_a_balance_lets_the_limbs_see_the_small_operand(check_lopsided):
    assert check_lopsided("2.5", AT_ROOT, balance=[-20]).outcome is Outcome.PROVED
    assert_rejected(check_lopsided("2.5", AT_ROOT), 0, "refute", "not contradictory")


@pytest.mark.parametrize("exponent", [-100, -40, -20, 0, 20, 100])
def test_no_balance_proves_a_false_claim(check_lopsided, exponent):
    assert check_lopsided("1.98", AT_ROOT, balance=[exponent]).rule == "refute"


@pytest.mark.parametrize(("limit", "outcome"), [("1.98", Outcome.VIOLATED), ("1.99", Outcome.UNCONFIRMED)])
def test_a_witness_is_judged_as_without_it(check_lopsided, limit, outcome):
    assert check_lopsided(limit, [], claim="sat", point=["1"], balance=[-20]).outcome is outcome


MALFORMED = {
    "too many": ([1, 1], "balance", "1 blocks of products, not 2"),
    "too large": ([101], "format", "balance"),
    "too small": ([-101], "format", "balance"),
    "not whole": ([0.5], "format", "balance"),
}


@pytest.mark.parametrize(("exponents", "rule", "reason"), **table(MALFORMED))
def test_a_malformed_balance_is_rejected(check_lopsided, exponents, rule, reason):
    assert_rejected(check_lopsided("2.5", AT_ROOT, balance=exponents), None, rule, reason)


def product_of(term):
    inputs, operands = Block("X", 2, (), np.zeros(2)), Block("z", 2, (term,), np.array([0.1, -5e-324]), A.PRODUCT)
    return Graph((inputs, operands, Block("Y", 2, (Term(1, Scale(2), np.ones(2)),), np.zeros(2))))


SCALED = Term(0, Scale(2), np.array([3.0, 0.1]))
PLAIN = {
    "a scale": SCALED,
    "subnormal weights": replace(SCALED, weights=np.array([5e-324, 1.5e-323])),
    "thirds": replace(SCALED, weights=Rational(np.array([1, 2]), 3)),
    "a sparse map": Term(0, Sparse(2, 2, np.array([0, 0, 1]), np.array([1, 0, 0])), np.array([1.0, 0.3, -7])),
}


def exact_outputs(graph):
    """At one point, for ReLUs and products."""
    values = [Rational(np.array([[3, -11]]), 7)]
    for block in graph.blocks[1:]:
        z = Rational.of(block.bias)
        for term in block.terms:
            weights, h = Rational.of(term.weights), values[term.source]
            z += weights.product(h, term.linear.apply(weights.ints, h.ints))
        if block.activation is A.PRODUCT:
            a, b = np.hsplit(z.ints, 2)
            z = z.product(z, np.hstack([a * b, a * 0]))
        values.append(z.like(np.maximum(z.ints, 0)) if block.activation is A.RELU else z)
    return values[-1].ratios()


@pytest.mark.parametrize("exponent", [-100, 3, 100])
@pytest.mark.parametrize("term", **table(PLAIN))
def test_the_function_is_exactly_the_same(term, exponent):
    graph = product_of(term)
    assert exact_outputs(balanced(graph, [exponent])) == exact_outputs(graph)


def test_the_first_operand_gets_the_power():
    (term,) = balanced(product_of(SCALED), [3]).blocks[1].terms
    assert term.weights.tolist() == [24, 0.1 / 8]


def test_each_block_of_a_model_keeps_its_function(tmp_path):
    net = Net()
    x = net.input(1, 2)
    first = net.op("Mul", net.op("Add", x, [0.1, 2.0]), net.op("Relu", x))
    net.op("Mul", net.op("Div", net.op("Sub", first, x), [3.0]), net.op("Add", x, [1.0]))
    graph = read_model(net.save(tmp_path / "twice.onnx")).graph
    assert exact_outputs(balanced(graph, [7, -90])) == exact_outputs(graph)


@pytest.mark.parametrize(
    "graph",
    [
        chain((np.eye(2), [0, 0], A.PRODUCT), ([[1, 0]], [0])),
        product_of(replace(SCALED, error=Rational(np.array(1), 9))),
    ],
    ids=["a dense map", "inexact weights"],
)
def test_other_operands_take_only_zero(graph):
    assert balanced(graph, [0]).blocks == graph.blocks
    with pytest.raises(Rejected, match="not plain copies"):
        balanced(graph, [1])


def test_operands_with_a_float32_slack_take_only_zero():
    inputs, product, outputs = product_of(SCALED).blocks
    graph = Graph((inputs, replace(product, rounding=Rounding({}, 0.0, 1.0, 0.0, frozenset())), outputs))
    assert balanced(graph, [0]).blocks == graph.blocks
    with pytest.raises(Rejected, match="are rounded"):
        balanced(graph, [1])


def test_a_balance_that_overflows_a_weight_is_rejected():
    with pytest.raises(Rejected, match="cannot be rescaled"):
        balanced(product_of(replace(SCALED, weights=np.array([1e300, 1]))), [100])
