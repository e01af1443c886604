"""The edges of the claim: flushed constants, and the rewrites of onnxruntime that the page warns of."""

import numpy as np
import pytest

from checker.errors import InputError
from checker.report import Outcome
from checker.tree.theory import Theory
from tests.certificates import assert_rejected, check_document, document, refute, table
from tests.float32.programs import in_onnxruntime, problem_of, write
from tests.models import Net


def joined(net, x, least):
    net.op("ReduceMax", net.op("Concat", x, [least], axis=0))


def padded(net, x, least):
    net.op("ReduceMax", net.op("Pad", x, pads=[0, 1], value=least))


def clipped(net, x, least):
    net.op("Clip", x, min=least)


@pytest.mark.parametrize("build", [joined, padded, clipped])
@pytest.mark.parametrize("least", [1e-30, 1e-40])
def test_a_subnormal_constant_may_be_flushed_on_its_way_to_an_output(tmp_path, build, least):
    """The output is the larger of 0 and the constant."""
    net = Net(opset=10)
    build(net, net.op("Relu", net.input(1)), least)
    files = write(tmp_path, net, [(-2, -1)], 1, "(<= Y_0 0)")
    report = check_document(document(*files, [refute(0, {0: 1})], semantics="float32"))
    if least < np.finfo(np.float32).tiny:
        assert_rejected(report, 0, "refute", "not contradictory")
    else:
        assert report.outcome is Outcome.PROVED


def test_a_subnormal_constant_is_neither_true_nor_false():
    net = Net()
    net.op("Where", net.op("Cast", [1e-40], to=9), net.input(1), 0.0)
    with pytest.raises(InputError, match="a cast from float32 to bool"):
        problem_of(net, [1], [1], 1)


def scaled_product(factor):
    return lambda net, x: net.op("MatMul", net.op("Mul", x, factor), net.op("Mul", x, factor))


def nearly_gelu(net, x):
    gate = net.op("Add", net.op("Erf", net.op("Div", x, 1.4142)), 1.0)
    net.op("Mul", net.op("Mul", x, gate), 0.500004)


REWRITES = {
    "a product that overflows unscaled": (scaled_product(1e-20), 1e20),
    "a product that underflows unscaled": (scaled_product(1e15), 1e-25),
    "constants near those of Gelu": (nearly_gelu, 1.0),
}


@pytest.mark.parametrize(("build", "x"), **table(REWRITES))
def test_onnxruntime_leaves_the_claim_only_by_its_rewrites(build, x):
    net, point = Net(opset=20), np.full(4, x)
    build(net, net.input(2, 2))
    low, high = Theory(problem_of(net, point, point, 4)).root().boxes[-1]
    outputs = np.vstack([in_onnxruntime(net, [point], fusing) for fusing in (False, True)])
    assert ((low <= outputs) & (outputs <= high)).all(1).tolist() == [True, False]
