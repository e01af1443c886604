"""Each operator's float32 semantics, against onnxruntime with and without its fusions."""

import math
from pathlib import Path

import numpy as np
import pytest

from checker.errors import InputError
from checker.readers.operators import OPERATORS
from checker.statement.stated import GATED, LEAST, ROWS
from checker.tree.theory import Theory
from tests.certificates import table
from tests.float32.programs import in_onnxruntime, problem_of
from tests.models import Net, run_graph

SHAPE = 1, 2, 3, 3
REFUSED = {"InstanceNormalization", "LayerNormalization", "RMSNormalization", "ReduceL2"}
ON_INTEGERS = {"And", "Mod", "Not", "Or", "Shape", "Size", "Xor"}


def drawn(*shape, least=None):
    values = np.random.default_rng(shape).normal(size=shape).astype(np.float32)
    return values if least is None else abs(values) + np.float32(least)


def unary(kind, *operands, **attributes):
    return lambda net, x: net.op(kind, x, *operands, **attributes)


def binary(kind):
    return lambda net, x: net.op(kind, x, net.op("Add", net.op("Abs", x), 0.3))


def chosen(kind):
    return lambda net, x: net.op("Where", net.op(kind, x, 0.1), x, net.op("Neg", x))


def positive(kind, *operands):
    return lambda net, x: net.op(kind, net.op("Add", net.op("Abs", x), 0.1), *operands)


def normalized(net, x):
    x = net.op("Conv", x, drawn(2, 2, 2, 2), drawn(2))
    net.op("BatchNormalization", x, drawn(2), drawn(2) * 100, drawn(2) * 1e3, drawn(2, least=0.01))


def matrix(net, x):
    return net.op("Reshape", x, [3, 6])


PLAIN = "Abs Ceil Celu Cos Dropout Elu Erf Exp Flatten Floor Gelu GlobalAveragePool GlobalMaxPool HardSigmoid HardSwish"
PLAIN += " Identity LeakyRelu LogSoftmax Mish Neg ReduceL1 ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceSum"
PLAIN += " ReduceSumSquare Relu Selu Sigmoid Sign Sin Softmax Softplus Softsign Squeeze Tan Tanh Transpose"
CASES = {
    **{kind: unary(kind) for kind in PLAIN.split()},
    **{kind: binary(kind) for kind in ("Add", "Sub", "Mul", "Div", "Max", "Min", "Sum", "Mean", "MatMul", "CastLike")},
    **{f"{kind} by a constant": unary(kind, drawn(3, 3)) for kind in ("Add", "Mul", "Div", "MatMul", "PRelu", "Max")},
    **{kind: chosen(kind) for kind in ("Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual")},
    **{kind: positive(kind) for kind in ("Log", "Sqrt", "Reciprocal")},
    **{kind: unary(kind, kernel_shape=[2, 2]) for kind in ("AveragePool", "MaxPool")},
    **{kind: unary(kind, drawn(2, 2, 2, 2), drawn(2)) for kind in ("Conv", "ConvTranspose")},
    **{kind: unary(kind, [2, 1, 1, 1]) for kind in ("Expand", "Tile")},
    "Pow": positive("Pow", 1.7),
    "Pow of 3": unary("Pow", 3.0),
    "Clip": unary("Clip", -0.5, 0.7),
    "Cast": unary("Cast", to=1),
    "Gather": unary("Gather", [2, 0], axis=2),
    "Slice": lambda net, x: net.op("Mul", net.op("Slice", x, [1], [2**62], [1]), 1e18),
    "Unsqueeze": unary("Unsqueeze", [0]),
    "Pad": unary("Pad", [0, 0, 1, 0, 0, 0, 0, 1], -0.3),
    "Resize": unary("Resize", None, [1.0, 1.0, 2.0, 2.0]),
    "Concat": lambda net, x: net.op("Concat", x, -drawn(*SHAPE), net.op("Relu", x), axis=1),
    "Split": lambda net, x: net.op("Sub", *net.several(2, "Split", x, [1, 1], axis=1)),
    "Where": lambda net, x: net.op("Where", drawn(3) > 0, x, -0.3),
    "Gemm": lambda net, x: net.op("Gemm", matrix(net, x), drawn(6, 2), drawn(2), alpha=0.3, beta=-70.0),
    "Gemm of two": lambda net, x: net.op("Gemm", matrix(net, x), matrix(net, x), drawn(3), transB=1, alpha=0.3),
    "Scaler": lambda net, x: net.op("Scaler", matrix(net, x), offset=[1e3], scale=[0.3], domain="ai.onnx.ml"),
    "BatchNormalization": normalized,
    "Range": lambda net, x: net.op("Mul", x, net.op("Range", 1.0, 4.0, 1.0)),
    "Constant": lambda net, x: net.op("Mul", x, net.op("Constant", value_float=0.3)),
    "ConstantOfShape": lambda net, x: net.op("Sub", net.op("ConstantOfShape", net.op("Shape", x)), x),
    "a computed weight": lambda net, x: net.op("Mul", x, net.op("Sub", net.op("Add", 0.3, 500.0), 500.0)),
    "a computed divisor": lambda net, x: net.op("Div", x, net.op("Sub", net.op("Add", 0.3, 1e3), 1e3)),
    "a computed root": lambda net, x: net.op("Div", x, net.op("Sqrt", 2.0)),
    "a computed limit": lambda net, x: net.op("Max", x, net.op("Sub", net.op("Add", 0.3, 1e4), 1e4)),
    "a value less itself": lambda net, x: net.op("Mul", net.op("Sub", net.op("Add", x, 1e3), x), x),
}


def box_of(problem):
    return [end[0] for end in Theory(problem).root().boxes[-1]]


@pytest.mark.parametrize("build", **table(CASES))
def test_onnxruntime_is_enclosed_closely_and_the_graph_is_the_real_one(build):
    net, x = Net(opset=20), np.random.default_rng(0).normal(size=math.prod(SHAPE)) * 2
    build(net, net.op("Sub", net.op("Add", net.input(*SHAPE), 3.0), 3.0))
    outputs = np.vstack([in_onnxruntime(net, [x], fusing) for fusing in (False, True)])
    problem = problem_of(net, x, x, outputs.shape[1])
    low, high = box_of(problem)
    assert ((low <= outputs) & (outputs <= high)).all()
    assert (high - low < 0.02 * (1 + abs(outputs[0]))).all()
    assert run_graph(problem.graph, [x]) == pytest.approx(run_graph(problem.models[0].graph, [x]), abs=1e-9)


def test_every_operator_has_a_case_or_is_refused():
    newer, older = {"Swish"}, {"Upsample"}  # than the opset of the cases
    tried = {name.split()[0] for name in CASES} | {"Reshape"}
    assert {name.removeprefix("ai.onnx.ml.") for name in OPERATORS} - tried == REFUSED | ON_INTEGERS | newer | older


@pytest.mark.parametrize("kind", ["Relu", "Clip", "MaxPool", "Abs", "Neg", "Min"])
def test_selections_add_no_slack(kind):
    net = Net()
    x = net.op("Relu", net.input(*SHAPE))
    (unary("Min", 0.5) if kind == "Min" else CASES[kind])(net, x)
    problem = problem_of(net, np.zeros(18), np.ones(18), 8 if kind == "MaxPool" else 18)
    assert [k for k, block in enumerate(problem.graph.blocks) if block.rounding] == [1]  # the cast of the input


REFUSALS = {
    "LayerNormalization": (unary("LayerNormalization", drawn(3)), "LayerNormalization has no float32 semantics"),
    "ReduceL2": (unary("ReduceL2"), "ReduceL2 has no float32 semantics"),
    "interpolation": (unary("Resize", None, [1.0, 1.0, 2.0, 2.0], mode="linear"), "interpolation has no float32"),
    "a range of tenths": (lambda net, x: net.op("Mul", x, net.op("Range", 0.1, 0.35, 0.1)), "Range has no float32"),
    "a computed slope": (lambda net, x: net.op("PRelu", x, net.op("Add", 0.1, 0.7)), "as stored constants"),
    "a cast up and down": (lambda net, x: net.op("Cast", net.op("Cast", x, to=11), to=1), "t0 is float64"),
}


@pytest.mark.parametrize(("build", "said"), **table(REFUSALS))
def test_what_has_no_float32_semantics_is_refused_by_name(build, said):
    net = Net()
    build(net, net.input(*SHAPE))
    with pytest.raises(InputError, match=said):
        problem_of(net, np.zeros(18), np.ones(18), in_onnxruntime(net, np.zeros((1, 18))).size)


@pytest.mark.parametrize("dtype", [np.float16, np.float64])
def test_a_model_of_another_type_is_refused(dtype):
    net = Net(dtype=dtype)
    net.op("Relu", net.input(1))
    with pytest.raises(InputError, match=f"float32 throughout, and x0 is {dtype.__name__}"):
        problem_of(net, [0], [1], 1)


def softplus(x):
    return np.logaddexp(0, x)


def log_softmax(x):
    shifted = x - x.max(1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(1, keepdims=True))


def elu(x, alpha=1.0):
    return np.where(x > 0, x, alpha * np.expm1(x))


erf = np.vectorize(math.erf)
TRUE = {
    "Cos": np.cos,
    "Sin": np.sin,
    "Tan": np.tan,
    "Tanh": np.tanh,
    "Exp": np.exp,
    "Log": np.log,
    "Erf": erf,
    "Sqrt": np.sqrt,
    "Reciprocal": np.reciprocal,
    "Softplus": softplus,
    "Elu": elu,
    "Celu": elu,
    "Pow": lambda x: x**2.5,
    "Selu": lambda x: 1.05070102214813232421875 * elu(x, 1.67326319217681884765625),
    "Sigmoid": lambda x: np.exp(-softplus(-x)),
    "Softsign": lambda x: x / (1 + abs(x)),
    "HardSigmoid": lambda x: (float(np.float32(0.2)) * x + 0.5).clip(0, 1),
    "HardSwish": lambda x: x * (x / 6 + 0.5).clip(0, 1),
    "Gelu": lambda x: x * (1 + erf(x / 2**0.5)) / 2,
    "Mish": lambda x: x * np.tanh(softplus(x)),
    "Swish": lambda x: x * np.exp(-softplus(-x)),
    "LogSoftmax": log_softmax,
    "Softmax": lambda x: np.exp(log_softmax(x)),
    "ReduceLogSumExp": lambda x: np.logaddexp.reduce(x, 1, keepdims=True),
}


@pytest.mark.parametrize("kind", sorted(LEAST))
def test_onnxruntime_keeps_to_the_stated_error(kind):
    rng, net, width = np.random.default_rng(0), Net(opset=24 if kind == "Swish" else 20), 10
    sizes = np.concatenate([10 ** rng.uniform(-30, 30, (2000, 1)), rng.uniform(0, 40, (8000, 1))])
    x = (rng.normal(size=(len(sizes), width)) * sizes).astype(np.float32).astype(np.float64)
    x = abs(x) if kind in ("Log", "Sqrt", "Pow") else x
    net.op(kind, net.input(*x.shape), *{"Pow": [2.5], "ReduceLogSumExp": [[1]]}.get(kind, []))
    with np.errstate(all="ignore"):
        true = TRUE[kind](x)
        error = abs(in_onnxruntime(net, [x]).reshape(true.shape) - true)
    absolute, relative = (part + (kind in ROWS) * width * 2.0**-24 for part in LEAST[kind])
    allowed = absolute + relative * (abs(true) + (abs(x) if kind in GATED else 0)) + 2.0**-126
    assert (error <= allowed)[abs(true) < 1e37].all()


def test_the_page_gives_each_stated_error():
    page = (Path(__file__).parents[2] / "docs/float32.md").read_text().split("## Stated errors")[1].split("## ")[0]
    rows = [line.strip("| ").split(" | ") for line in page.splitlines() if line[:3] == "| `"]
    given = {name.strip("`"): (float(row[1]), float(row[2])) for row in rows for name in row[0].split(", ")}
    assert given == LEAST
