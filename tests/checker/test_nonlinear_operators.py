"""The nonlinear, folding and resampling operators against onnxruntime, over random attributes."""

from contextlib import suppress

import numpy as np
import pytest
from onnx import TensorProto

from checker.errors import InputError
from checker.readers.compose import is_copy, is_gather
from checker.readers.lowering import lower
from checker.readers.operators import OPERATORS
from checker.statement.graph import Activation
from tests.checker import test_operators
from tests.checker.test_operators import Draw, compare, pool, reduce
from tests.models import Net, run_graph, run_onnxruntime

ROUNDS = 25
SINCE = {"Sign": 9, "Erf": 9, "Celu": 12, "HardSwish": 14, "Mish": 18, "Gelu": 20, "Swish": 24}
FLOATS = {"LeakyRelu": "alpha", "Elu": "alpha", "Celu": "alpha", "Swish": "alpha", "Selu": "alpha gamma"}
FLOATS["HardSigmoid"] = "alpha beta"


def since(draw, opset):
    return draw.net(opset) if opset <= 22 else Net(opset)


def some(draw, net, *shape):
    """Mostly a variable; or a constant; or one with constant, repeated and opposite entries."""
    x = draw.operand(net, *shape)
    if shape and draw.one(0, 0, 1):
        mixed = net.op("Concat", x, net.op("Neg", x), draw.floats(*shape), axis=0)
        return net.op("Gather", mixed, draw.integers(0, 3 * shape[0] - 1, shape[0]))
    return draw.one(x, x, x, net.constant(draw.floats(*shape)))


def positive(draw, net, *shape):
    return net.op("Add", net.op("Relu", some(draw, net, *shape)), 0.5)


def function(draw, kind):
    net = since(draw, SINCE.get(kind, 8))
    x = (positive if kind in ("Sqrt", "Log", "Reciprocal") else some)(draw, net, *draw.shape(0))
    attributes = {name: draw.one(0.3, 1.0, 2.5) for name in FLOATS.get(kind, "").split() if draw.one(0, 1)}
    if kind == "Gelu":
        attributes["approximate"] = draw.one("none", "tanh")
    net.op(kind, net.op("Sin", x) if kind == "Tan" else x, **attributes)
    return net


def variadic(draw, kind):
    net, shape = draw.net(), draw.shape(0)
    net.op(kind, *(some(draw, net, *draw.narrowed(shape)) for _ in range(draw.integer(1, 4))))
    return net


def bilinear(draw, kind):
    net, shape = draw.net(), draw.shape(0)
    x, y = some(draw, net, *draw.narrowed(shape)), (positive if kind == "Div" else some)(draw, net, *shape)
    net.op(kind, draw.one(x, x, y), y)
    return net


def matmul(draw, kind):
    net, stack, (height, depth, width) = draw.net(), draw.shape(0, 2), draw.shape(3, 3)
    if kind == "Gemm":
        x = some(draw, net, height, depth)
        net.op(kind, x, draw.one(x, some(draw, net, width, depth)), [0.5], transB=1, alpha=0.3)
        return net
    left = draw.one([depth], *[[*draw.narrowed(stack), height, depth]] * 3)
    right = draw.one([depth], *[[*draw.narrowed(stack), depth, width]] * 3)
    net.op(kind, some(draw, net, *left), some(draw, net, *right))
    return net


def power(draw, kind):
    net, shape, form = draw.net(13), draw.shape(0), draw.integer(0, 4)
    if form == 0:
        net.op(kind, some(draw, net, *shape), draw.one(*range(8), 2.0, 3.0, 9.0))
    elif form == 1:
        net.op(kind, np.asarray(np.exp(draw.floats(*draw.narrowed(shape)))), net.op("Sin", draw.operand(net, *shape)))
    elif form == 2:
        net.op(kind, positive(draw, net, *shape), net.op("Sin", draw.operand(net, *draw.narrowed(shape))))
    else:
        exponents = draw.rng.choice(np.float32([-3, -1, -0.5, 0, 0.5, 1, 1.5, 0.3, 2]), draw.narrowed(shape))
        net.op(kind, positive(draw, net, *draw.narrowed(shape)), np.asarray(exponents))
    return net


def prelu(draw, kind):
    net, shape = draw.net(), draw.shape()
    net.op(kind, some(draw, net, *shape), draw.floats(*draw.narrowed(shape)))
    return net


def clip(draw, kind):
    net = draw.net()
    x, low, high = (
        some(draw, net, *draw.shape(0)),
        draw.one(None, -3e38, -0.5, 0.0, 0.3),
        draw.one(None, 3e38, 0.3, 1.0),
    )
    if net.opset < 11:
        net.op(kind, x, **{name: limit for name, limit in (("min", low), ("max", high)) if limit is not None})
    else:
        net.op(kind, x, draw.one(low, low, 2.0, net.input()), draw.one(high, high, net.input()))
    return net


def softmax(draw, kind):
    net, shape = draw.net(), draw.shape(2)
    net.op(kind, some(draw, net, *shape), **draw.one({}, {"axis": draw.axes(len(shape), 1)[0]}))
    return net


def normalization(draw, kind):
    net, shape = since(draw, 23 if kind == "RMSNormalization" else 17), [*draw.shape(2, 2), 4]
    x, axis = draw.operand(net, *shape), draw.integer(-3, 2)
    if kind == "InstanceNormalization":
        net.op(kind, x, *draw.floats(2, shape[1]), epsilon=0.1)
    else:
        count = 1 if kind == "RMSNormalization" else draw.integer(1, 2)
        net.op(kind, x, *(some(draw, net, *shape[axis:]) for _ in range(count)), axis=axis, epsilon=0.1)
    return net


def scaler(draw, kind):
    net, shape = draw.net(), draw.shape(1, 2)
    offset, scale = draw.floats(2, draw.one(1, shape[-1])).tolist()
    net.op("Scaler", draw.operand(net, *shape), offset=offset, scale=scale, domain="ai.onnx.ml")
    return net


def tile(draw, kind):
    net, shape = draw.net(), draw.shape()
    net.op(kind, some(draw, net, *shape), draw.integers(1, 3, len(shape)))
    return net


def condition(draw, kind):
    """Where, on the result of the operator."""
    net, shape = draw.net(18), draw.shape(0)
    dtype = bool if kind in ("And", "Or", "Xor", "Not") else draw.one(np.int64, np.float32)
    operands = [np.asarray(draw.rng.integers(0, 2, draw.narrowed(shape)), dtype) for _ in range(1 + (kind != "Not"))]
    if dtype == np.float32:  # whole numbers, so that some are equal
        operands[0] = draw.one(operands[0], net.op("Floor", net.input(*shape)))
    chosen = net.op("Equal" if kind == "Where" else kind, *operands)
    picked = net.op("Where", chosen, *(some(draw, net, *draw.narrowed(shape)) for _ in range(2)))
    net.op("Add", picked, net.op("Cast", chosen, to=1))
    return net


def counting(draw, kind):
    net = draw.net(15)
    x = draw.operand(net, *draw.shape())
    size, step = net.op("Size", x), draw.one(1, 3, -2)
    steps = net.op("Range", draw.integer(-3, 0), net.op("Mul", size, step), step)
    steps = net.op("Mod", steps, draw.one(5, -5), fmod=draw.one(0, 1))
    steps = net.op("Max", net.op("Pow", net.op("Clip", net.op("Abs", steps), 1, 3), 2), net.op("Min", steps, 2))
    net.op("Concat", net.op("CastLike", steps, x), net.op("Range", 0.5, 2.0, draw.one(0.25, 0.4)), axis=0)
    return net


def resize(draw, kind):
    net = Net(draw.one(8, 9) if kind == "Upsample" else draw.one(10, 11, 13, 18, 19, 19))
    shape, mode = [1, 2, *draw.integers(1, 7, 2)], draw.one("nearest", "linear")
    x = draw.operand(net, *shape)
    factors = [1.0, 2.0, 3.0, 1.5, 2.3, *([0.5, 0.75] if net.opset > 9 and min(shape[2:]) > 1 else [])]
    scales = [1.0, 1.0, draw.one(*factors), draw.one(*factors)]
    if net.opset < 11:
        net.op(kind, x, scales=scales, mode=mode) if net.opset < 9 else net.op(kind, x, scales, mode=mode)
        return net
    transforms = ["half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel"]
    transforms += {11: ["tf_half_pixel_for_nn"], 19: ["half_pixel_symmetric"]}.get(net.opset, [])
    attributes = {
        "mode": mode,
        "coordinate_transformation_mode": draw.one(*transforms),
        "nearest_mode": draw.one("round_prefer_floor", "round_prefer_ceil", "floor", "ceil"),
    }
    nothing, sizes = np.zeros(0, np.float32) if net.opset < 13 else None, [1, 2, *draw.integers(1, 12, 2)]
    if net.opset >= 18 and draw.one(0, 1):
        scales, sizes, attributes["axes"] = scales[:1:-1], sizes[:1:-1], [3, 2]
    net.op(kind, x, nothing, *draw.one([scales], [nothing, sizes]), **attributes)
    return net


MAKERS = {
    kind: maker
    for maker, kinds in {
        function: "Abs Ceil Celu Cos Elu Erf Exp Floor Gelu HardSigmoid HardSwish LeakyRelu Log Mish Reciprocal Relu "
        "Selu Sigmoid Sign Sin Softplus Softsign Sqrt Swish Tan Tanh",
        variadic: "Max Min Sum Mean",
        bilinear: "Mul Div",
        matmul: "MatMul Gemm",
        power: "Pow",
        prelu: "PRelu",
        clip: "Clip",
        softmax: "Softmax LogSoftmax",
        reduce: "ReduceL1 ReduceL2 ReduceLogSumExp ReduceMax ReduceMin ReduceSumSquare",
        pool: "GlobalMaxPool",
        normalization: "LayerNormalization RMSNormalization InstanceNormalization",
        scaler: "ai.onnx.ml.Scaler",
        tile: "Tile",
        condition: "Where Equal Less Greater LessOrEqual GreaterOrEqual And Or Xor Not",
        counting: "Range",
        resize: "Upsample Resize",
    }.items()
    for kind in kinds.split()
}


@pytest.mark.parametrize("kind", MAKERS)
def test_agrees_with_onnxruntime(kind):
    rounds = ROUNDS * (10 if kind == "Resize" else 1)
    assert sum(compare(kind, seed, makers=MAKERS) for seed in range(rounds)) > rounds * 2 // 3


def test_every_operator_is_drawn():
    inside_others = {"Cast", "Constant", "ConstantOfShape", "CastLike", "Mod", "Size"}
    assert set(OPERATORS) == {*MAKERS, *test_operators.MAKERS, *inside_others}


def tangle(draw):
    """A random graph in which tensors are read many times, in part, and in other orders."""
    net = Net()
    tensors = [net.input(8), net.constant(draw.rng.integers(-1, 2, 8).astype(np.float32))]
    for _ in range(draw.integer(3, 12)):
        x, y = draw.one(*tensors[-3:]), draw.one(*tensors)
        kind = draw.one("Add", "Sub", "Mul", "Max", "Relu", "Sin", "Neg", "Floor", "Gather", "MatMul", "Concat")
        if kind == "Gather":
            tensors.append(net.op(kind, x, draw.rng.permutation(8)))
        elif kind == "MatMul":
            matrix = draw.rng.integers(-2, 3, (8, 8)) * (draw.rng.random((8, 8)) < draw.one(0.2, 1))
            tensors.append(net.op(kind, x, matrix.astype(np.float32) / 4))
        elif kind == "Concat":
            tensors.append(net.op("Gather", net.op(kind, x, y, axis=0), draw.integers(0, 15, 8)))
        elif kind == "Floor":  # of an input, which rounding cannot move across a jump
            tensors.append(net.op("Add", x, net.op(kind, net.op("Gather", tensors[0], draw.integers(0, 7, 8)))))
        else:
            tensors.append(net.op(kind, *[x, y][: 1 if kind in ("Relu", "Sin", "Neg") else 2]))
    return net.model(net.op("Gather", tensors[-1], draw.integers(0, 7, 3)), net.op("Neg", draw.one(*tensors)))


def test_sharing_and_pruning_keep_the_function_and_the_form_of_blocks():
    for seed in range(300):
        draw = Draw(seed)
        proto = tangle(draw)
        graph, points = lower(proto, 0).graph, draw.floats(2, 8)
        np.testing.assert_allclose(
            run_graph(graph, points), run_onnxruntime(proto, points), 1e-3, 1e-3, err_msg=str(seed)
        )
        for index, block in enumerate(graph.blocks[1:], 1):
            assert block.terms
            assert block.activation != Activation.PRODUCT or is_gather(block.terms)
            if block.activation == Activation.FLOOR:
                (copy,) = graph.blocks[index + 1].terms
                assert (graph.blocks[index + 1].activation, copy.source, is_copy(copy)) == ("integer", index, True)


@pytest.mark.parametrize(
    ("message", "make"),
    [
        ("divides by zero", lambda net, x: net.op("Div", x, net.op("Sub", x, x))),
        ("root of a negative", lambda net, x: net.op("Sqrt", [-1.0])),
        ("logarithm", lambda net, x: net.op("Log", [0.0])),
        ("base must be positive", lambda net, x: net.op("Pow", [-2.0], x)),
        ("exponent exceeds", lambda net, x: net.op("Pow", x, [1e9])),
        ("constant of booleans", lambda net, x: net.op("Not", net.op("Less", x, [0.0]))),
        ("may round", lambda net, x: net.op("Cast", net.op("Less", x, [0.0]), to=7)),
        ("must be a constant", lambda net, x: net.op("PRelu", x, x)),
        ("constant of booleans", lambda net, x: net.op("Where", x, x, x)),
        ("step is zero", lambda net, x: net.op("Range", 0, 1, 0)),
        ("exceeds the limit", lambda net, x: net.op("Range", 0, 2**40, 1)),
        ("exceeds the limit", lambda net, x: net.op("Tile", x, [2**40])),
        ("exceeds the limit", lambda net, x: net.op("Resize", x, None, [1e12])),
        ("mode=cubic", lambda net, x: net.op("Resize", x, None, [2.0], mode="cubic")),
        ("antialias", lambda net, x: net.op("Resize", x, None, [0.5], mode="linear", antialias=1)),
        ("exactly one", lambda net, x: net.op("Resize", x, None, [2.0], [4])),
        ("runtimes differ", lambda net, x: net.op("Resize", x, None, [1.1])),
        ("may round", lambda net, x: net.op("Cast", x, to=10)),
    ],
)
def test_a_bad_node_is_refused(message, make):
    net = Net(19)
    make(net, net.input(2))
    with pytest.raises(InputError, match=message):
        lower(net.model(), 0)


@pytest.mark.parametrize("name", OPERATORS)
def test_odd_operands_never_give_a_traceback(name):
    domain, _, kind = name.rpartition(".")
    for seed in range(40):
        draw = Draw(seed)
        net, operands = draw.net(), []
        x = net.input(*draw.shape(0))
        for _ in range(draw.integer(1, 4) if seed % 4 == 0 else draw.integer(1, 2)):
            array = np.asarray(draw.rng.integers(-1, 3, draw.integers(0, 2, draw.integer(0, 2))))
            constant = array.astype(draw.one(np.float32, np.float32, np.int64, np.uint8, bool))
            operands.append(draw.one(x, x, constant, constant, constant, net.op("Less", x, 0.0)))
        net.op(kind, *operands, domain=domain)
        with suppress(InputError):
            assert lower(net.model(), 0).graph.outputs


def test_a_power_has_the_type_of_its_base():
    net = Net()
    x = net.input(1, 2)
    net.op("Add", net.op("Pow", x, net.op("Cast", x, to=TensorProto.DOUBLE)), x)
    graph, _, (output,) = lower(net.model(), 0)
    assert output.dtype == np.float32
    np.testing.assert_allclose(run_graph(graph, [[0.5, 3]]), run_onnxruntime(net.model(), [[0.5, 3]]), 1e-6)
