"""A property is moved to the logits only where that keeps its meaning."""

from decimal import Decimal

import numpy as np
import pytest

from checker.readers.model import read_model
from checker.statement.formula import Atom, Case, Formula
from checker.statement.logits import by_logits
from tests.models import Net, run_graph, run_onnxruntime

RNG = np.random.default_rng(0)
WEIGHTS, POINTS = RNG.normal(size=(2, 3)).astype(np.float32), RNG.normal(size=(40, 4)).astype(np.float32)


def atom(outputs, constant=0, inputs=()):
    return Atom(
        dict.fromkeys(inputs, Decimal(1)), {k: Decimal(v) for k, v in outputs.items()}, Decimal(constant), False
    )


def read(tmp_path, net, *atoms):
    model = read_model(net.save(tmp_path / "model.onnx"))
    formula = Formula(model.graph.inputs, model.graph.outputs, list(atoms), [Case(atoms=[0])], [])
    return model, by_logits(model, formula)


def classifier(kind="Softmax", opset=17, **attributes):
    """Two rows of three classes."""
    net = Net(opset)
    net.op("Flatten", net.op(kind, net.op("MatMul", net.input(1, 2, 2), WEIGHTS), **attributes))
    return net


def two_classes(total=1.0):
    net = Net()
    second = net.op("Sigmoid", net.op("MatMul", net.input(1, 4), POINTS[:1].T))
    net.op("Concat", net.op("Sub", total, second), second, axis=1)
    return net


@pytest.mark.parametrize(
    ("net", "first", "second"),
    [
        (classifier(), 3, 5),
        (classifier("LogSoftmax"), 1, 0),
        (classifier(axis=1), 1, 4),
        (classifier(opset=11), 0, 5),
        (two_classes(), 0, 1),
    ],
)
def test_a_ranking_is_read_on_the_logits(tmp_path, net, first, second):
    model, graph = read(tmp_path, net, atom({first: 2, second: -2}), atom({}, 1, [0, 1]))
    assert {block.activation for block in graph.blocks} == {"identity"}
    logits, probabilities = run_graph(graph, POINTS), run_onnxruntime(model.proto, POINTS)
    assert np.array_equal(logits[:, first] < logits[:, second], probabilities[:, first] < probabilities[:, second])


@pytest.mark.parametrize(
    ("net", "other"),
    [
        (classifier(), atom({0: 1}, "-0.5")),
        (classifier(), atom({0: 1, 1: -1}, "0.1")),
        (classifier(), atom({0: 1, 1: -2})),
        (classifier(), atom({0: 1, 1: 1})),
        (classifier(), atom({0: 2, 1: -1, 2: -1})),
        (classifier(), atom({0: 1, 1: -1}, 0, [0])),
        (classifier(), atom({0: 1, 3: -1})),
        (classifier(axis=1), atom({0: 1, 3: -1})),
        (classifier("Relu"), atom({0: 1, 2: -1})),
        (two_classes(), atom({1: 1}, "-0.5")),
        (two_classes(0.8), atom({0: -1, 1: 1})),
    ],
)
def test_anything_else_keeps_the_model(tmp_path, net, other):
    model, graph = read(tmp_path, net, atom({0: 1, 1: -1}), other)
    assert graph is model.graph
