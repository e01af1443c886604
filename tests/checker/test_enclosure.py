"""Whatever the advice, the limbs' boxes hold the network's exact values, at any scale."""

from dataclasses import replace
from decimal import Context, Decimal, Inexact
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import TypeAdapter

from checker.arithmetic.rational import Rational
from checker.format.steps import Step
from checker.readers.model import read_model
from checker.report import Outcome
from checker.statement.formula import Atom, Case, Formula
from checker.statement.graph import Activation
from checker.statement.problem import Problem
from checker.tree.replay import Replay
from checker.tree.theory import Theory
from checker.workers import Workers
from tests.certificates import (
    WIRE,
    assert_rejected,
    batch,
    bounds,
    check,
    check_document,
    document,
    fold,
    instance,
    offsets,
    refute,
    slopes,
    splits,
    sums,
    y,
)
from tests.models import Net

STEPS = TypeAdapter(list[Step])
EXACT = Context(prec=100_000, traps=[Inexact])

WEIGHTS = {
    "plain": lambda rng, shape: rng.normal(size=shape),
    "float32": lambda rng, shape: rng.normal(size=shape).astype(np.float32).astype(float),
    "whole": lambda rng, shape: rng.integers(-2, 3, shape) * 1.0,
    "huge": lambda rng, shape: rng.normal(size=shape) * 1e15,
    "tiny": lambda rng, shape: rng.normal(size=shape) * 1e-42,
    "subnormal": lambda rng, shape: rng.normal(size=shape) * rng.choice([1, 1e-310, 5e-324], shape),
    "uneven": lambda rng, shape: rng.normal(size=shape) * 10.0 ** rng.integers(-12, 6, shape),
    "uneven rows": lambda rng, shape: (rng.normal(size=shape).T * 10.0 ** rng.integers(-15, 1, shape[0])).T,
    "rows of zeros": lambda rng, shape: (rng.normal(size=shape).T * rng.integers(0, 2, shape[0])).T,
}
# The sizes of the centre and of the radius.
BOXES = [(1, 1), (1, 1e-3), (1, 1e-9), (1, 0), (1e6, 1e-6), (1e12, 1), (0, 1e15), (0, 1e-30), (1e-310, 1e-320), (0, 0)]


def dense(net, draw):
    x = net.input(1, 2)
    for shape in (4, 2), (3, 4):
        x = net.op("Relu", net.op("Gemm", x, draw(*shape), draw(shape[0]), transB=1))
    net.op("Gemm", x, draw(1, 3), draw(1), transB=1)


def residual(net, draw):
    x = net.input(1, 2)
    first = net.op("Relu", net.op("Gemm", x, draw(2, 2), draw(2)))
    second = net.op("Relu", net.op("Add", net.op("MatMul", first, draw(2, 2)), x))
    net.op("MatMul", net.op("Add", net.op("Add", second, first), x), draw(2, 1))


def convolutional(net, draw):
    x = net.op("Relu", net.op("Conv", net.input(1, 1, 2, 2), draw(2, 1, 2, 2), draw(2), pads=[1, 0, 0, 1]))
    x = net.op("Relu", net.op("Conv", x, draw(2, 2, 1, 2), draw(2)))
    net.op("MatMul", net.op("Flatten", x), draw(4, 1))


def wide(net, draw):
    """A sum touches few of the first block's many neurons."""
    x = net.op("Relu", net.op("Gemm", net.input(1, 2), draw(2, 2500), abs(draw(2500))))
    x = net.op(
        "Relu", net.op("Conv", net.op("Reshape", x, [1, 1, 50, 50]), draw(1, 1, 3, 3), draw(1), strides=[20, 20])
    )
    net.op("MatMul", net.op("Flatten", x), draw(9, 1))


def chain(net, draw):
    x = net.input(1, 2)
    for _ in range(72):
        x = net.op("Relu", net.op("Gemm", x, np.eye(2) + draw(2, 2) / 16, abs(draw(2)) / 4))
    net.op("MatMul", x, draw(2, 1))


def lowered(build, weights, rng):
    net = Net(dtype=np.float64)
    build(net, lambda *shape: WEIGHTS[weights](rng, shape))
    with TemporaryDirectory() as folder:
        return read_model(net.save(Path(folder, "model.onnx"))).graph


def run(graph, points):
    """Every variable at each point, exactly."""
    variables = [Rational.of(points)]
    activated = variables[:]
    for block in graph.blocks[1:]:
        z = Rational.of(block.bias) + Rational(np.zeros((len(points), 1), object))
        for term in block.terms:
            weights, h = Rational.of(term.weights), activated[term.source]
            z += weights.product(h, term.linear.apply(weights.ints, h.ints))
        variables.append(z)
        activated.append(z.like(np.maximum(z.ints, 0)) if block.activation is Activation.RELU else z)
    variables = Rational.common(variables)
    return variables[0].like(np.concatenate([z.ints for z in variables], 1))


class Trial:
    """A network, a box, and the atom that the output is at least its largest value at a corner.

    On a thin box the network is linear. The bounds are then tight at the corners, and only rounding separates them.
    """

    def __init__(self, build, weights, box, seed):
        self.rng = rng = np.random.default_rng(seed)
        self.graph = graph = lowered(build, weights, rng)
        centre, radius = box[0] * rng.normal(size=graph.inputs), box[1] * rng.random(graph.inputs)
        low, high = centre - radius, centre + radius
        self.values = run(graph, np.array([*product(*zip(low, high, strict=True)), centre]))
        best = self.values.ints[:, -1].argmax()
        self.witness = self.values[best : best + 1]
        ((top, bottom),) = self.witness[:, -1].ratios()
        lower, upper = ([Decimal(end) for end in ends] for ends in (low, high))
        atom = Atom({}, {0: Decimal(-1)}, EXACT.divide(top, bottom), strict=False)
        formula = Formula(graph.inputs, 1, [atom], [Case(dict(enumerate(lower)), dict(enumerate(upper)), [0])], [])
        self.replay = Replay(Theory(Problem(None, None, graph, formula, lower, upper)), Workers())
        self.kept = np.arange(graph.starts[-1])

    def apply(self, step):
        self.replay.run(STEPS.validate_python([step]))

    def box(self, node):
        assert self.replay.open.holds([node]), "a node with a counterexample was closed"
        return [np.concatenate(ends, 1) for ends in zip(*self.replay.open.peek([node]).boxes, strict=True)]

    def assert_holds(self, node, values):
        low, high = map(Rational.of, self.box(node))
        assert ((values[:, self.kept] - low).ints >= 0).all()
        assert ((high - values[:, self.kept]).ints >= 0).all()

    def advice(self, count, scale=1.0):
        """Often none, since the chords give the tightest sums on a thin box."""
        rng, advice = self.rng, {}
        hidden = self.kept[self.kept >= self.graph.inputs].tolist()
        if rng.random() < 0.4:
            advice["slopes"] = slopes({v: rng.choice([0, 1, 77, 128], count) for v in hidden if rng.random() < 0.5})
        places = [place for place in product(range(count), hidden) if rng.random() < 0.2]
        if places and rng.random() < 0.3:
            scale *= rng.choice([1, 1e-7, 2.0**-140, 1e9])
            advice["offsets"] = offsets(*((*place, scale * rng.normal()) for place in places))
        return advice

    def tighten(self, node):
        blocks = np.split(self.kept, self.kept.searchsorted(self.graph.starts[1:-1]))[1:]
        chosen = [block[:: 1 + len(block) // 16] for block in blocks[:: -max(1, len(blocks) // 3)][::-1] if len(block)]
        steps = [bounds(block, np.ones((len(block), 2)), **self.advice(2 * len(block))) for block in chosen]
        self.apply(batch([node], intervals=bool(self.rng.integers(2)), tighten=steps))

    def refute(self, node):
        multipliers = [[1], [self.rng.random()], [2.0**-140], [2.0**40], [0]]
        self.apply(batch([node], refute=sums([0] * 5, [0], multipliers, clip=True, **self.advice(5))))

    def fold(self):
        keep = self.rng.random(len(self.kept)) < self.rng.choice([0.2, 0.8])
        keep[: self.graph.inputs] |= self.rng.random() < 0.7
        self.kept = self.kept[keep | (self.kept == self.kept[-1])]
        self.apply(fold(0, self.kept))

    def split(self, node):
        """Next to the witness. Returns the child that holds it."""
        variable = self.rng.choice(self.kept)
        value = self.witness[:, variable]
        point = np.float32(value.nearest().clip(-1e38, 1e38)) * self.rng.integers(2)
        self.apply(batch([node], split=splits((0, variable, point.item(), 2 * node + 1, 2 * node + 2))))
        return 2 * node + (2 if (value - Rational.of(point)).ints.item() > 0 else 1)


def exercise(trial, folded):
    trial.assert_holds(0, trial.values)
    if folded:
        trial.fold()
    trial.tighten(0)
    trial.assert_holds(0, trial.values)
    node = 0
    for _ in range(2):
        trial.refute(node)
        node = trial.split(node)
        trial.tighten(node)
        trial.assert_holds(node, trial.witness)


@pytest.mark.parametrize("build", [dense, residual, convolutional])
@settings(max_examples=80, derandomize=True, deadline=None)
@given(st.sampled_from(list(WEIGHTS)), st.sampled_from(BOXES), st.booleans(), st.integers(0, 2**32))
def test_no_advice_loses_an_exact_value(build, weights, box, folded, seed):
    exercise(Trial(build, weights, box, seed), folded)


@pytest.mark.parametrize(("box", "folded"), [((1, 1e-3), False), ((1e6, 1e-6), True), ((1, 1), True)])
def test_a_chain_of_72_layers_loses_no_exact_value(box, folded):
    exercise(Trial(chain, "float32", box, seed=0), folded)


@pytest.mark.parametrize("folded", [False, True])
@pytest.mark.parametrize("box", [(1, 1), (1, 1e-6)])
def test_a_wide_network_loses_no_exact_value(box, folded):
    exercise(Trial(wide, "plain", box, seed=0), folded)


@pytest.mark.parametrize("folded", [False, True])
@pytest.mark.parametrize("box", [(1, 1), (1, 1e-6)])
def test_a_second_limb_for_the_bias_loses_no_exact_value(box, folded, monkeypatch):
    monkeypatch.setattr("checker.sums.frame.SECOND_LIMB", 1)
    test_a_wide_network_loses_no_exact_value(box, folded)
    test_a_chain_of_72_layers_loses_no_exact_value(box, folded)


@pytest.mark.parametrize("seed", range(4))
def test_a_fold_far_from_zero_loses_no_exact_value(seed):
    trial = Trial(dense, "uneven rows", (1e12, 1e-3), seed)
    trial.kept = np.array([0, 1, 6, 7, 8, 9])
    trial.apply(fold(0, trial.kept))
    trial.apply(batch([0], tighten=[bounds([6, 7, 8], np.ones((3, 2)))]))
    trial.assert_holds(0, trial.values)


@pytest.mark.parametrize("build", [dense, residual, convolutional, wide])
@pytest.mark.parametrize("box", [(1, 1e-6), (1e6, 1e-3)])
def test_the_limbs_are_tight_on_a_thin_box(build, box):
    """So the tests above cannot pass by boxes that are merely wide."""
    trial = Trial(build, "float32", box, seed=1)
    trial.apply(batch([0], tighten=[bounds(trial.kept[-1:], [1, 1])]))
    low, high = (end[0, -1] for end in trial.box(0))
    outputs = trial.values[:, -1].nearest()
    assert high - low <= 1.01 * np.ptp(outputs) + 1e-8 * abs(outputs).max()


@pytest.mark.parametrize("parts", [3, 13])
def test_weights_on_one_input_add_up_their_errors(tmp_path, parts):
    """The output x/3 + x/3 + x/3 - x is 0. The limbs round a third down, and a thirteenth up."""
    net = Net()
    x = total = net.input(1, 1)
    for _ in range(parts):
        total = net.op("Add", total, net.op("Div", x, [-1.0 * parts]))
    net.op("Neg", total)
    _, property = instance(WIRE, y("=", 0), box=[(1, 1)]).write(tmp_path)
    model = net.save(tmp_path / "parts.onnx")
    for atom in 0, 1:
        assert_rejected(check_document(document(model, property, [refute(0, {atom: 1})])), 0, "refute", "contradictory")
    assert check_document(document(model, property, [], claim="sat", point=["1"])).outcome is Outcome.VIOLATED


def test_numbers_past_the_limbs_are_rejected():
    huge = replace(instance(WIRE, y(">=", 0), box=[(0, 10**30)]), layers=[([[1e30]], [0])] * 2)
    deep = replace(huge, layers=huge.layers * 4)
    assert_rejected(check(huge, [batch([0], refute=sums(multipliers=[[1e38]]))]), 0, "batch", "out of range")
    assert_rejected(check(deep, [batch([0], refute=sums())]), 0, "batch", "too large for the limbs")
    assert_rejected(check(replace(huge, layers=huge.layers * 6), []), 0, "root", "out of range")
