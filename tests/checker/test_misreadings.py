"""Files that are easy to read as something else, or to refuse for no good reason."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper
from onnx.reference import ReferenceEvaluator

from checker.arithmetic.rational import Rational
from checker.errors import InputError
from checker.readers import builder, constants, vnnlib
from checker.readers.model import read_model
from tests.models import Net, run_graph, run_onnxruntime


def test_a_local_function_cannot_pass_for_an_operator_of_another_domain(tmp_path):
    net = Net()
    net.op("onnx.ml.Scaler", net.input(1, 1), domain="ai", offset=[0.0], scale=[1.0])
    model, body, opsets = net.model(), [helper.make_node("Neg", ["a"], ["b"])], [helper.make_opsetid("", 17)]
    model.functions.append(
        helper.make_function("ai", "onnx.ml.Scaler", ["a"], ["b"], body, opsets, ["offset", "scale"])
    )
    assert run_onnxruntime(model, [[3.0]]) == -3
    onnx.save(model, tmp_path / "m.onnx")
    with pytest.raises(InputError, match="not supported"):
        read_model(tmp_path / "m.onnx")


@pytest.mark.parametrize(("given", "x"), [({"min": 0.0}, 2.0**129), ({"max": 0.0}, -(2.0**129))])
def test_an_old_clip_of_float64_stops_at_the_end_of_float32(tmp_path, given, x):
    net = Net(10, np.float64)
    net.op("Clip", net.input(1), **given)
    ((expected,),) = ReferenceEvaluator(net.model()).run(None, {"x0": np.array([x])})
    assert run_graph(read_model(net.save(tmp_path / "m.onnx")).graph, [[x]]) == expected != x


def cast(net, x, *types):
    for to in *types, TensorProto.FLOAT:
        x = net.op("Cast", x, to=to)
    return x


FACTORS = {
    "a scalar's floor": lambda net, x: cast(net, net.op("Floor", 2.5), TensorProto.INT64),
    "a truncated third": lambda net, x: cast(net, net.op("Div", 7.0, 3.0), TensorProto.INT64),
    "truncated thirds": lambda net, x: cast(net, net.op("Div", [7.0, -8.0, 1.0], 3.0), TensorProto.INT8),
    "the truth of thirds": lambda net, x: cast(net, net.op("Div", [0.0, -1.0], 3.0), TensorProto.BOOL),
    "a scalar's constant truth": lambda net, x: net.op("Where", net.op("Greater", x, x), 2.0, 5.0),
}


@pytest.mark.parametrize("name", FACTORS)
def test_computed_constants_can_be_cast_and_chosen_by(tmp_path, name):
    net = Net()
    x = net.input()
    net.op("Mul", x, FACTORS[name](net, x))
    graph = read_model(net.save(tmp_path / "m.onnx")).graph
    assert run_graph(graph, [[2.0]]).tolist() == run_onnxruntime(net.model(), [[2.0]]).tolist()


def test_a_bias_that_floats_cannot_hold_costs_one_rational_for_each_channel(tmp_path, monkeypatch):
    """As where a convolution's bias is nearly 0, and a normalisation takes a mean off it."""
    monkeypatch.setattr(constants, "MAX_RATIONALS", 10)
    net = Net()
    y = net.op("Conv", net.input(1, 1, 50), np.ones((2, 1, 1), np.float32), [2.0**-70, 2.0**-80])
    net.op("Sub", y, [[1.0], [-3.0]])
    bias = Rational.of(read_model(net.save(tmp_path / "m.onnx")).graph.blocks[-1].bias)
    assert bias.ratios() == [(1 - 2**70, 2**70)] * 50 + [(1 + 3 * 2**80, 2**80)] * 50


def test_a_mobile_network_may_compute_many_entries_for_each_weight():
    """MobileNetV2 on 224 x 224 pixels has 14 MB of weights, and takes 205 million entries in float32."""
    build = builder.Builder(1, 14 * 10**6)
    build.spend(205 * 10**6)
    with pytest.raises(InputError, match="291,108,864 computed entries"):
        build.spend(205 * 10**6)


def test_an_image_s_property_may_be_spelled_as_smt_lib_has_it(monkeypatch):
    """At 1/1024 of the limit, and of 224 x 224 x 3 inputs."""
    monkeypatch.setattr(vnnlib, "MAX_STEPS", vnnlib.MAX_STEPS >> 10)
    text = "".join(f"(declare-fun X_{i} () Real)(assert (>= X_{i} (- 2)))(assert (<= X_{i} (- 1)))" for i in range(147))
    box = vnnlib.parse_property(text + "(declare-fun Y_0 () Real)").cases[0]
    assert (box.lower, box.upper) == (dict.fromkeys(range(147), -2), dict.fromkeys(range(147), -1))
