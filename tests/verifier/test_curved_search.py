"""Networks with curves, steps and products, from their files to a checked verdict.

Each model first averages its inputs into two numbers u and v, which fill the square [-1, 1]^2 however many inputs
there are. So a grid on that square is the oracle for both the search on few inputs and that on many.
"""

import json
import math
import warnings

import numpy as np
import onnx
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from checker.check import check_proof
from checker.report import Outcome
from tests.models import Net
from tests.searches import rules
from verifier import Options, Verdict, verify
from verifier.device import Device
from verifier.search import solver
from verifier.search.strategy import FEW_INPUTS

FEW, MANY = 2, 16
MARGIN = 0.01  # of the output's range: how far the thresholds are from its maximum
U, V = np.meshgrid(*[np.linspace(-1, 1, 301)] * 2)


def sigmoid(z):
    return 1 / (1 + np.exp(-z))


def unary(kind, function, *constants, shift=0.0, **attributes):
    """f(a) - f(b), with the operands moved into the domain."""

    def build(net, a, b):
        return net.op("Sub", *(net.op(kind, net.op("Add", z, shift), *constants, **attributes) for z in (a, b)))

    return build, lambda a, b: function(a + shift) - function(b + shift)


def binary(kind, function, shift=0.0):
    def build(net, a, b):
        return net.op(kind, *(net.op("Add", z, shift) for z in (a, b)))

    return build, lambda a, b: function(a + shift, b + shift)


def first_probability(net, a, b):
    return net.op("Gather", net.op("Softmax", net.op("Concat", a, b, [[0.0]], axis=1)), [0], axis=1)


def inner_product(net, a, b):
    return net.op("MatMul", net.op("Concat", a, b, axis=1), net.op("Concat", b, a, axis=0))


# How to build each from the tensors a and b, which are within 1.5 of 0, and its value in NumPy.
OPERATORS = {
    "Sigmoid": unary("Sigmoid", sigmoid),
    "Tanh": unary("Tanh", np.tanh),
    "Exp": unary("Exp", np.exp),
    "Log": unary("Log", np.log, shift=2.0),
    "Sqrt": unary("Sqrt", np.sqrt, shift=2.0),
    "Erf": unary("Erf", np.vectorize(math.erf)),
    "Softplus": unary("Softplus", lambda z: np.logaddexp(0, z)),
    "Pow 2": unary("Pow", np.square, 2.0),
    "Pow 3": unary("Pow", lambda z: z**3, 3.0),
    "Pow 0.75": unary("Pow", lambda z: z**0.75, 0.75, shift=2.0),
    "Reciprocal": unary("Reciprocal", np.reciprocal, shift=-2.0),
    "Sin": unary("Sin", np.sin, shift=1.0),
    "Cos": unary("Cos", np.cos),
    "Sign": unary("Sign", np.sign),
    "Floor": (lambda net, a, b: net.op("Floor", net.op("Add", a, 0.1)), lambda a, b: np.floor(a + 0.1)),
    "LeakyRelu": unary("LeakyRelu", lambda z: np.maximum(z, z / 4), alpha=0.25),
    "PRelu": unary("PRelu", lambda z: np.maximum(z, -z / 2), [-0.5]),
    "Clip": unary("Clip", lambda z: z.clip(-0.5, 0.25), -0.5, 0.25),
    "Abs": unary("Abs", np.abs),
    "Min": binary("Min", np.minimum),
    "Max": binary("Max", np.maximum),
    "Mul": binary("Mul", np.multiply),
    "Div": binary("Div", np.divide, shift=2.0),
    "Pow": binary("Pow", np.power, shift=2.0),
    "MatMul": (inner_product, lambda a, b: 2 * a * b),
    "Softmax": (first_probability, lambda a, b: np.exp(a) / (np.exp(a) + np.exp(b) + 1)),
}

every_size = pytest.mark.parametrize("inputs", [FEW, MANY])


def averaged(inputs):
    """A model so far, and a function that gives it the tensor p u + q v."""
    net = Net()
    x = net.input(1, inputs)
    return net, lambda p, q: net.op("MatMul", x, np.repeat([[p], [q]], inputs // 2, 0).astype("f") * 2 / inputs)


def run(folder, model, inputs, violation, outputs=1, device="cpu", **arguments):
    """The result on the box [-1, 1], and the rules of its proof. A separate check has to agree."""
    lines = [f"(declare-const {v}_{i} Real)" for v, count in (("X", inputs), ("Y", outputs)) for i in range(count)]
    lines += [f"(assert (<= -1 X_{i} 1))" for i in range(inputs)]
    onnx.save(model, folder / "model.onnx")
    (folder / "property.vnnlib").write_text("\n".join([*lines, f"(assert {violation})"]))
    files, options = (folder / "model.onnx", folder / "property.vnnlib"), Options(60, device, threads=1)
    result = verify(*files, proof=folder / "cert.json", options=options, **arguments)
    if result.verdict in (Verdict.SAT, Verdict.UNSAT):
        expected = Outcome.VIOLATED if result.verdict is Verdict.SAT else Outcome.PROVED
        assert check_proof(result.certificate, threads=1).outcome is expected
    return result


def verdicts_around(folder, net, inputs, values, device="cpu", margin=MARGIN):
    """For Y_0 >= a threshold just above the largest of the values, and just below it."""
    step = margin * max(np.ptp(values), 0.1)
    thresholds = values.max() + step, values.max() - step
    results = [run(folder, net.model(), inputs, f"(>= Y_0 {t:.6f})", device=device) for t in thresholds]
    return [result.reason or result.verdict for result in results]


@pytest.fixture(params=["numpy", "torch"])
def device(request, monkeypatch):
    if request.param == "numpy":
        return "cpu"
    torch = pytest.importorskip("torch")
    monkeypatch.setattr(solver, "cuda", lambda: Device(torch, "cpu"))
    return "cuda"


def test_the_two_sizes_take_different_searches():
    assert FEW <= FEW_INPUTS < MANY


@every_size
@pytest.mark.parametrize("operator", OPERATORS)
def test_an_operator_is_decided_close_to_its_maximum(operator, inputs, device, tmp_path):
    (build, function), (net, mix) = OPERATORS[operator], averaged(inputs)
    net.op("Sub", build(net, mix(1, 0.5), mix(-0.5, 1)), mix(0.25, -0.125))
    values = function(U + V / 2, V - U / 2) - (U / 4 - V / 8)
    assert verdicts_around(tmp_path, net, inputs, values, device) == [Verdict.UNSAT, Verdict.SAT]


def test_an_operand_that_is_split_on_both_sides_is_held_to_both(tmp_path):
    net, mix = averaged(MANY)
    a, b = mix(1, 0.5), mix(-0.5, 1)
    product = net.op("MatMul", net.op("Concat", a, b, axis=1), net.op("Concat", b, net.op("Neg", b), axis=0))
    net.op("Sub", product, mix(0.25, -0.125))
    values = (V - U / 2) * (1.5 * U - V / 2) - (U / 4 - V / 8)
    assert verdicts_around(tmp_path, net, MANY, values) == [Verdict.UNSAT, Verdict.SAT]


# These are defined everywhere, and stay small.
LINKS = {
    "Sigmoid": sigmoid,
    "Tanh": np.tanh,
    "Sin": np.sin,
    "Cos": np.cos,
    "Abs": np.abs,
    "Relu": lambda z: np.maximum(z, 0),
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Max": np.maximum,
}
links = st.tuples(st.sampled_from(list(LINKS)), st.integers(0, 3), st.integers(0, 3))


@every_size
@settings(max_examples=10, derandomize=True, deadline=None, phases=[Phase.generate])
@given(st.lists(links, min_size=2, max_size=5))
def test_a_random_graph_is_decided_close_to_its_maximum(tmp_path_factory, inputs, nodes):
    """Each node reads some of the last few tensors, and the output adds up the last two."""
    net, mix = averaged(inputs)
    tensors = [(mix(1, 0.5), U + V / 2), (mix(-0.5, 1), V - U / 2)]
    for kind, *ages in nodes:
        arity = getattr(LINKS[kind], "nin", 1)
        names, values = zip(*(tensors[-1 - age % len(tensors)] for age in ages[:arity]), strict=True)
        tensors.append((net.op(kind, *names), LINKS[kind](*values)))
    names, values = zip(*tensors[-2:], strict=True)
    net.op("Add", *names)
    found = verdicts_around(tmp_path_factory.mktemp("graph"), net, inputs, sum(values), margin=0.03)
    assert found == [Verdict.UNSAT, Verdict.SAT]


@every_size
@pytest.mark.parametrize("kind", ["Sign", "Floor"])
def test_a_split_separates_a_jump(kind, inputs, device, tmp_path):
    """No value of a step is near 0.5, though every convex set around its graph has some."""
    net, mix = averaged(inputs)
    net.op("Abs", net.op("Sub", net.op(kind, mix(1, 0.7)), 0.5))
    result = run(tmp_path, net.model(), inputs, "(<= Y_0 0.25)", device=device)
    assert result.verdict is Verdict.UNSAT
    assert "packed split" in rules(json.loads(result.certificate.read_text()))
    assert result.statistics.nodes < 200


@pytest.mark.parametrize("kind", ["Sign", "Floor"])
def test_atoms_that_cancel_do_not_end_the_search(kind, tmp_path):
    net, mix = averaged(MANY)
    net.op(kind, mix(1, 0.75))
    assert run(tmp_path, net.model(), MANY, "(<= 0.25 Y_0 0.75)").verdict is Verdict.UNSAT


@every_size
@pytest.mark.parametrize("kind", ["Reciprocal", "Sqrt", "Log"])
def test_a_model_that_is_undefined_somewhere_is_soon_unknown(kind, inputs, tmp_path):
    """Wherever it has a value, the property holds."""
    net, mix = averaged(inputs)
    net.op("Sigmoid", net.op(kind, net.op("Add", mix(1, 0.5), 0.3)))
    result = run(tmp_path, net.model(), inputs, "(>= Y_0 2)")
    assert result.verdict is Verdict.UNKNOWN
    assert "the region" in result.reason
    assert result.statistics.nodes < 5000


DISCARDED = {
    "times zero": lambda net, z: net.op("Mul", net.op("Reciprocal", z), 0.0),
    "cancelled": lambda net, z: net.op("Sub", *[net.op("Log", z)] * 2),
    "to the power of zero": lambda net, z: net.op("Pow", net.op("Sqrt", z), 0.0),
    "not chosen": lambda net, z: net.op("Where", np.array(False), net.op("Sqrt", z), z),
}


@every_size
@pytest.mark.parametrize(("shift", "verdict"), [(2.0, Verdict.UNSAT), (0.3, Verdict.UNKNOWN)])
@pytest.mark.parametrize("how", DISCARDED)
def test_a_value_that_is_discarded_still_has_to_be_defined(how, shift, verdict, inputs, tmp_path):
    net, mix = averaged(inputs)
    DISCARDED[how](net, net.op("Add", mix(1, 0.5), shift))
    assert run(tmp_path, net.model(), inputs, "(>= Y_0 4)").verdict is verdict


@every_size
def test_a_divisor_that_reaches_zero_only_by_intervals_is_proved(inputs, device, tmp_path):
    net, mix = averaged(inputs)
    a = mix(1, 0.5)
    net.op("Div", 1.0, net.op("Add", net.op("Sub", a, net.op("Tanh", a)), 1.0))
    values = 1 / (U + V / 2 - np.tanh(U + V / 2) + 1)
    assert verdicts_around(tmp_path, net, inputs, values, device) == [Verdict.UNSAT, Verdict.SAT]


def attacked(folder, monkeypatch, net, inputs, violation, outputs=1):
    monkeypatch.setattr(solver.Solver, "by_search", lambda *_: pytest.fail("the attack found nothing"))
    return run(folder, net.model(), inputs, violation, outputs).verdict


SIGNS = np.random.default_rng(0).choice([-1.0, 1.0], (60, 1)).astype(np.float32)


def test_the_attack_sees_through_sign(tmp_path, monkeypatch):
    """All 60 signs have to be right, which no sample finds."""
    net = Net()
    net.op("MatMul", net.op("Sign", net.op("Sub", net.input(1, 60), 0.5 * SIGNS.T)), SIGNS)
    assert attacked(tmp_path, monkeypatch, net, 60, "(>= Y_0 59.5)") is Verdict.SAT


@pytest.mark.parametrize("violation", ["(>= Y_0 0.5)", "(<= Y_1 0.5)"])
@pytest.mark.parametrize("gain", [1, 20])
def test_the_attack_sees_through_a_saturated_softmax(gain, violation, tmp_path, monkeypatch):
    """At a random input the first probability is about exp(-55 gain)."""
    net = Net()
    first = net.op("Sub", net.op("MatMul", net.input(1, 60), gain * SIGNS), 55.0 * gain)
    net.op("Softmax", net.op("Concat", first, [[0.0, -1.0]], axis=1))
    assert attacked(tmp_path, monkeypatch, net, 60, violation, outputs=3) is Verdict.SAT


@pytest.mark.parametrize("classes", [2, 3])
def test_a_scikit_learn_classifier(classes, tmp_path):
    from skl2onnx import to_onnx
    from sklearn.neural_network import MLPClassifier
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    samples = np.random.default_rng(0).normal(size=(60, 2)).astype(np.float32)
    labels = np.digitize(samples @ [1, 0.5], [0, 1][: classes - 1])
    pipeline = make_pipeline(StandardScaler(), MLPClassifier([4], "tanh", solver="lbfgs", alpha=3, random_state=0))
    with warnings.catch_warnings(action="ignore"):
        model = to_onnx(pipeline.fit(samples, labels), samples[:1], options={"zipmap": False})
    top = pipeline.predict_proba(np.stack([U.ravel(), V.ravel()], 1))[:, 1].max()
    for violation, verdict in [
        (f"(>= Y_1 {top + 0.002:.6f})", Verdict.UNSAT),
        (f"(>= Y_1 {top - 0.002:.6f})", Verdict.SAT),
        ("(and (<= X_0 -0.75) (>= Y_1 Y_0))", Verdict.UNSAT),
        ("(>= Y_1 Y_0)", Verdict.SAT),
    ]:
        assert run(tmp_path, model, 2, violation, classes, output="probabilities").verdict is verdict
