"""However float32 runs a network, its outputs lie in the checker's boxes, by whichever rule those were found."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from checker.arithmetic.rational import Rational
from checker.sums.frame import propagate
from checker.tree.replay import Replay
from checker.tree.theory import Theory
from checker.workers import Workers
from tests.certificates import batch, bounds, fold, pack
from tests.checker.test_enclosure import STEPS
from tests.float32.programs import in_onnxruntime, machines, problem_of
from tests.models import Net

WEIGHTS = {
    "plain": lambda rng, shape: rng.normal(size=shape),
    "positive": lambda rng, shape: rng.random(shape),
    "uneven": lambda rng, shape: rng.normal(size=shape) * 10.0 ** rng.integers(-6, 4, shape),
    "underflowing": lambda rng, shape: rng.normal(size=shape) * rng.choice([1e-21, 1e-39, 100], shape),
}


def output_boxes(problem):
    """By intervals in both arithmetics, by sums, by forms, and by sums over rows that a fold has made."""
    graph, theory = problem.graph, Theory(problem)
    inputs = tuple(Rational.of_decimals(ends)[None] for ends in (problem.lower, problem.upper))
    low, high = propagate(theory.exact, inputs)[-1]
    yield low.floor(), high.ceil()
    free, outputs = np.arange(graph.inputs), np.arange(*graph.starts[-2:])
    summed = batch([0], tighten=[bounds(outputs, np.ones((len(outputs), 2)))])
    for steps in (
        [],
        [summed],
        [batch([0], intervals=True, generators=pack(free))],
        [fold(0, [*free, *outputs]), summed],
    ):
        replay = Replay(Theory(problem), Workers())
        replay.run(STEPS.validate_python([step | {"stay": pack([0])} if "nodes" in step else step for step in steps]))
        yield replay.open.peek([0]).boxes[-1]


def assert_enclosed(problem, outputs):
    for low, high in output_boxes(problem):
        assert ((low <= outputs) & (outputs <= high)).all()


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.sampled_from(list(WEIGHTS)), st.sampled_from([1, 1e-20, 1e-38, 1e5]), st.booleans(), st.integers(0, 2**32))
def test_every_order_fusion_and_flush_is_enclosed(weights, scale, wide, seed):
    """Two layers in one run, a ReLU, and a third layer. The inputs are reals that float32 does not hold."""
    rng, net = np.random.default_rng(seed), Net()
    first, second, third = (
        [(WEIGHTS[weights](rng, part) * factor).astype(np.float32) for part, factor in ((shape, 1), (shape[0], scale))]
        for shape in ((3, 4), (4, 3), (2, 4))
    )
    x = net.op("Add", net.op("MatMul", net.input(1, 4), first[0].T), first[1])
    net.op("Gemm", net.op("Relu", net.op("Gemm", x, *second, transB=1)), *third, transB=1)
    low = rng.normal(size=4) * scale
    high = low + wide * 1e-6 * scale
    outputs = [*in_onnxruntime(net, [low, high])]
    for machine in machines(rng):
        x = np.where(rng.integers(2, size=4), low, high)
        apart = machine.layer(second[0], machine.layer(first[0], x, first[1]), second[1])
        folded = machine.fused(first, second)
        for z in apart, machine.layer(folded[0], x, folded[1]):
            outputs.append(machine.layer(third[0], z.clip(0), third[1]))
    assert_enclosed(problem_of(net, low, high, 2), np.array(outputs))


@pytest.mark.parametrize("length", [8, 200])
def test_the_slack_of_a_sum_is_nearly_attained(length):
    """Each 2^-24 that is added to 1 is lost."""
    net, x = Net(), np.array([1.0, *[2.0**-24] * length])
    net.op("MatMul", net.input(1, len(x)), np.ones((len(x), 1), np.float32))
    assert machines(np.random.default_rng(0))[0].dot(np.ones(len(x)), x, 0) == 1
    for low, _ in output_boxes(problem_of(net, x, x, 1)):
        assert 1 - 3 * 2.0**-24 < low.item() <= 1


@pytest.mark.parametrize(("weight", "x"), [(1e-39, 1e20), (1e20, 1e-39), (1e-20, 1e-20)])
def test_a_flushed_operand_or_product_costs_all_of_it(weight, x):
    net = Net()
    net.op("Mul", net.op("Mul", net.input(1), weight), 1e3)
    assert_enclosed(problem_of(net, [x], [x], 1), np.array([0, weight * x * 1e3]))


def test_folded_weights_may_underflow():
    net = Net()
    net.op("Mul", net.op("Mul", net.input(1), 1e-25), 1e-25)
    assert np.float32(1e-25) * np.float32(1e-25) == 0
    assert_enclosed(problem_of(net, [1e30], [1e30], 1), np.array([0, 1e-20]))
