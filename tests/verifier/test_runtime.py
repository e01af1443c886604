"""The comparison with onnxruntime tells a misreading from rounding."""

from dataclasses import replace

import numpy as np
import pytest

from checker.readers.model import read_model
from tests.models import Net
from verifier.attack.runtime import Session

WEIGHTS = np.random.default_rng(0).normal(size=(4, 4)).astype(np.float32)
POINTS = np.random.default_rng(1).uniform(-2, 2, (40, 4))


def chain(*operators, gain=1.0):
    def build(net, x, weights):
        x = net.op("MatMul", x, weights * np.float32(gain))
        for operator in operators:
            x = net.op(operator, x)
        return net.op("MatMul", x, WEIGHTS)

    return build


def binarised(net, x, weights):
    """Sums of four signs, many of which are exactly 0."""
    x = net.op("MatMul", net.op("Sign", x), np.where(weights > 0.1, 1, -1).astype(np.float32))
    return net.op("MatMul", net.op("Sign", x), WEIGHTS)


SHAPES = {
    "relu": chain("Relu"),
    "sigmoid": chain("Sigmoid", gain=8),
    "tanh": chain("Tanh"),
    "small tanh": chain("Tanh", gain=1e-2),
    "exp": chain("Exp", gain=10),
    "reciprocal": chain("Reciprocal"),
    "softmax": chain("Softmax", gain=5),
    "sine of exp": chain("Exp", "Sin", gain=2),
    "floor": chain("Floor", gain=30),
    "binarised": binarised,
}


def model(folder, build, weights=WEIGHTS):
    net = Net()
    return read_model(net.save(folder / "m.onnx", build(net, net.input(1, 4), weights)))


def alarms(model, points):
    session, count = Session(model), 0
    for x in points:
        try:
            session.compare(x, session.run(x))
        except RuntimeError:
            count += 1
    return count


@pytest.mark.parametrize("name", SHAPES)
def test_a_true_reading_passes_and_a_false_one_does_not(tmp_path, name):
    true = model(tmp_path, SHAPES[name])
    misread = model(tmp_path, SHAPES[name], WEIGHTS.T if name == "binarised" else WEIGHTS * np.float32(1.05))
    assert alarms(true, POINTS) == 0
    assert alarms(replace(true, graph=misread.graph), POINTS) > len(POINTS) / 2


@pytest.mark.parametrize("operator", ["Sign", "Floor", "Reciprocal"])
def test_rounding_next_to_a_jump_or_a_pole_is_no_alarm(tmp_path, operator):
    """0.1 a - b, with b that product in float32: 0 in onnxruntime, and a little more or less over the reals."""
    net = Net()
    difference = net.op("Sub", net.op("Mul", net.input(1), 0.1), net.input(1))
    net.op(operator, net.op("Add", difference, 1e-9) if operator == "Reciprocal" else difference)
    read = read_model(net.save(tmp_path / "m.onnx"))
    a = POINTS[:, 0].astype(np.float32)
    points = np.stack([a, a * np.float32(0.1)], 1).astype(np.float64)
    assert (points[:, 0] * float(np.float32(0.1)) < points[:, 1]).any()
    assert alarms(read, points) == 0
