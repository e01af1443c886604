"""Each operator against onnxruntime, over random attributes."""

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

from checker.errors import InputError
from checker.readers.lowering import lower
from tests.models import Net, run_exactly, run_graph, run_onnxruntime

ROUNDS = 60


class Draw:
    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)

    def integer(self, low, high):
        return int(self.rng.integers(low, high + 1))

    def integers(self, low, high, count):
        return [self.integer(low, high) for _ in range(count)]

    def one(self, *choices):
        return choices[self.integer(0, len(choices) - 1)]

    def shape(self, least=1, most=4):
        return self.integers(1, 4, self.integer(least, most))

    def floats(self, *shape):
        return self.rng.normal(size=shape).astype(np.float32)

    def axes(self, rank, count):
        """Distinct axes, some counted from the back."""
        return [int(axis) - self.one(0, rank) for axis in self.rng.permutation(rank)[:count]]

    def narrowed(self, shape):
        """A shape that broadcasts to the given one."""
        return [self.one(1, length, length) for length in shape[self.integer(0, len(shape)) :]]

    def net(self, oldest=8):
        return Net(self.one(*(opset for opset in (8, 9, 10, 11, 13, 15, 18, 19, 22) if opset >= oldest)))

    def operand(self, net, *shape):
        """A variable, in one of the states in which an operator may find it."""
        x = net.input(*shape)
        for _ in range(self.integer(0, 2)):
            kind = self.one("Add", "Mul", "Relu", "Neg", "MatMul")
            if kind == "MatMul" and shape:
                x = net.op(kind, x, self.floats(shape[-1], shape[-1]))
            elif kind in ("Add", "Mul"):
                x = net.op(kind, x, self.floats(*self.narrowed(shape)))
            elif kind != "MatMul":
                x = net.op(kind, x)
        return x

    def pair(self, net, left, right):
        """A variable and a constant, in either order, or else two constants."""
        side = self.one(0, 0, 1, 1, 2)
        return (
            self.operand(net, *left) if side == 0 else self.floats(*left),
            self.operand(net, *right) if side == 1 else self.floats(*right),
        )


def elementwise(draw, kind):
    net, shape = draw.net(), draw.shape(0)
    left, right = draw.narrowed(shape), draw.narrowed(shape)
    if kind == "Div":
        operands = draw.operand(net, *left), np.asarray(np.exp(draw.floats(*right)) * draw.one(1, -1))
    elif kind != "Mul" and draw.one(0, 1):
        x = draw.operand(net, *left)
        operands = x, draw.one(x, draw.operand(net, *right))
    else:
        operands = draw.pair(net, left, right)
    net.op(kind, *operands)
    return net


def unary(draw, kind):
    net = draw.net()
    net.op(kind, draw.one(draw.operand(net, *draw.shape(0)), draw.floats(3)))
    return net


def dropout(draw, kind):
    net = draw.net()
    x = draw.operand(net, *draw.shape())
    net.op(kind, x, ratio=0.3) if net.opset < 12 else net.op(kind, x, draw.one(None, 0.3), False, seed=1)
    return net


def matmul(draw, kind):
    net, stack, (height, depth, width) = draw.net(), draw.shape(0, 2), draw.shape(3, 3)
    left = draw.one([depth], *[[*draw.narrowed(stack), height, depth]] * 3)
    right = draw.one([depth], *[[*draw.narrowed(stack), depth, width]] * 3)
    net.op(kind, *draw.pair(net, left, right))
    return net


def gemm(draw, kind):
    net, (height, depth, width), (first, second) = draw.net(), draw.shape(3, 3), draw.integers(0, 1, 2)
    a, b = draw.pair(net, [height, depth][:: 1 - 2 * first], [depth, width][:: 1 - 2 * second])
    shape = draw.narrowed([height, width])
    c = [] if net.opset > 10 and draw.one(0, 1) else [draw.one(draw.floats(*shape), draw.operand(net, *shape))]
    net.op(kind, a, b, *c, transA=first, transB=second, alpha=draw.one(1.0, 0.3, -2.0), beta=draw.one(1.0, 0.7, 0.0))
    return net


def flatten(draw, kind):
    net, shape = draw.net(11), draw.shape()
    net.op(kind, draw.operand(net, *shape), axis=draw.integer(-len(shape), len(shape)))
    return net


def reshape(draw, kind):
    net, shape = draw.net(), draw.shape(2)
    net.op(kind, draw.operand(net, *shape), draw.one([-1], [0, -1], [-1, 0], shape[::-1], [1, -1, shape[0]]))
    return net


def transpose(draw, kind):
    net, shape = draw.net(), draw.shape()
    order = draw.one({}, *[{"perm": draw.rng.permutation(len(shape)).tolist()}] * 3)
    net.op(kind, draw.one(draw.operand(net, *shape), draw.floats(*shape)), **order)
    return net


def squeeze(draw, kind):
    net, shape = draw.net(11), draw.shape(2)
    axes = draw.axes(len(shape), draw.integer(1, 2))
    for axis in axes:
        shape[axis] = 1
    if kind == "Unsqueeze":
        shape = np.delete(shape, axes).tolist()
    x = draw.operand(net, *shape)
    if kind == "Squeeze" and draw.one(0, 1):
        net.op(kind, x)
    else:
        net.op(kind, x, axes=axes) if net.opset < 13 else net.op(kind, x, axes)
    return net


def expand(draw, kind):
    net, shape = draw.net(), draw.shape()
    net.op(kind, draw.operand(net, *draw.narrowed(shape)), np.array(draw.narrowed(shape), np.int64))
    return net


def slice_(draw, kind):
    net, shape = draw.net(), draw.shape(1, 3)
    x, count = draw.operand(net, *shape), draw.integer(1, len(shape))
    axes, starts, ends = draw.axes(len(shape), count), draw.integers(-6, 2, count), draw.integers(-2, 6, count)
    if net.opset < 10:
        part = net.op(kind, x, starts=starts, ends=ends, axes=[axis % len(shape) for axis in axes])
    else:
        steps = [draw.one(1, 1, 2, -1, -2) for _ in axes]
        ends = [draw.one(end, 2**63 - 1 if step > 0 else -(2**63)) for end, step in zip(ends, steps, strict=True)]
        part = net.op(kind, x, starts, ends, draw.one(axes, None), steps)
    net.op("Concat", net.op("Flatten", part, axis=0), [[1.0]], axis=1)  # the part may be empty
    return net


def gather(draw, kind):
    net, shape = draw.net(11), draw.shape()
    (axis,) = draw.axes(len(shape), 1)
    indices = np.asarray(draw.rng.integers(-shape[axis], shape[axis], draw.shape(0, 2)))
    net.op(kind, draw.one(draw.operand(net, *shape), draw.floats(*shape)), indices, axis=axis)
    return net


def concat(draw, kind):
    net, shape, parts = draw.net(11), draw.shape(), []
    (axis,) = draw.axes(len(shape), 1)
    for _ in range(draw.integer(1, 3)):
        shape[axis] = draw.integer(1, 3)
        parts += [draw.one(draw.operand(net, *shape), draw.floats(*shape))] * draw.one(1, 1, 2)
    net.op(kind, *parts, axis=axis)
    return net


def split(draw, kind):
    net, shape, count = draw.net(), draw.shape(), draw.integer(1, 4)
    (axis,) = draw.axes(len(shape), 1)
    given, full = draw.one(0, 1), draw.integer(1, 3)
    lengths = [draw.integer(1, 3), *draw.integers(0, 3, count - 1)] if given else [full] * count
    operands, attributes = [], {"axis": axis} if axis else {}
    if given and net.opset < 13:
        attributes["split"] = lengths
    elif given:
        operands = [lengths]
    elif net.opset >= 18:
        attributes["num_outputs"] = count
        lengths[-1] = draw.integer(max(full - count + 1, 1), full)
    shape[axis] = sum(lengths)
    x = draw.one(*[draw.operand(net, *shape)] * 3, draw.floats(*shape))
    parts = net.several(count, kind, x, *operands, **attributes)
    used = [draw.one(*parts) for _ in range(count)]  # so some are read twice, and some never
    shapes = [net.op("Cast", net.op("Shape", part), to=1) for part in used]
    net.op("Concat", *(net.op("Reshape", part, [-1]) for part in used), *shapes, axis=0)
    return net


def reduce(draw, kind):
    net, shape = draw.net(), draw.shape(0)
    x = draw.one(*[draw.operand(net, *shape)] * 3, draw.floats(*shape))
    axes, attributes = (
        draw.axes(len(shape), draw.integer(0, len(shape))),
        draw.one({}, {"keepdims": 0}, {"keepdims": 1}),
    )
    if net.opset < (13 if kind == "ReduceSum" else 18):
        net.op(kind, x, **attributes, **({"axes": axes} if axes else {}))
    else:
        operands = [np.array(axes, np.int64)] if axes or draw.one(0, 1) else []
        net.op(kind, x, *operands, **attributes, **draw.one({}, *({"noop_with_empty_axes": n} for n in (0, 1, 1))))
    return net


def pad(draw, kind):
    mode = draw.one("constant", "edge", "reflect", "wrap")
    net, shape = draw.net(19 if mode == "wrap" else 8), draw.integers(5, 6, draw.integer(1, 3))
    x = draw.operand(net, *shape)
    axes = draw.axes(len(shape), draw.integer(1, len(shape))) if net.opset >= 18 else None
    pads = draw.integers(-1, 2, 2 * len(axes or shape))
    if net.opset < 11:
        net.op(kind, x, mode=mode, pads=pads, value=draw.one(0.0, 0.3))
    else:
        net.op(kind, x, pads, draw.one(None, 0.3), *([axes] if axes else []), mode=mode)
    return net


def shapes(draw, kind):
    """A target shape, computed as PyTorch's older exporter does."""
    net, shape = draw.net(15), draw.shape(2)
    x = draw.operand(net, *shape)
    first = net.op("Unsqueeze", net.op("Gather", net.op("Shape", x), 0), [0])
    last = net.op("Cast", net.op("Cast", net.op("Shape", x, start=-1), to=1), to=7)
    last = net.op("Neg", net.op("Div", net.op("Sub", net.op("Mul", last, -3), 2), 3))  # the quotient is truncated
    target = net.op("Concat", last, net.op("Constant", value_ints=[-1]), net.op("Add", first, 0), axis=0)
    zeros = net.op("ConstantOfShape", net.op("Shape", x, end=draw.integer(-5, 0) or 9))
    net.op("Add", net.op("Cast", net.op("Reshape", x, target), to=1), net.op("Constant", value_float=0.1))
    net.op("Concat", net.op("Flatten", net.nodes[-1].output[0], axis=0), net.op("Flatten", zeros, axis=0), axis=1)
    return net


def geometry(draw, dilated=True):
    """The lengths of an image, and the attributes of a window that fits in it."""
    rank = draw.one(1, 2, 2, 2, 3)
    kernel, mode = (
        draw.integers(1, 3, rank),
        draw.one("NOTSET", "NOTSET", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"),
    )
    attributes = {"kernel_shape": kernel, "strides": draw.integers(1, 3, rank), "auto_pad": mode}
    dilations = [1] * rank
    if dilated and not mode.startswith("SAME"):  # onnxruntime does not dilate in these modes
        dilations = attributes["dilations"] = draw.integers(1, 2, rank)
    if mode == "NOTSET":
        attributes["pads"] = [draw.integer(0, taps - 1) for taps in kernel * 2]
    return [(taps - 1) * d + draw.integer(1, 4) for taps, d in zip(kernel, dilations, strict=True)], attributes


def conv(draw, kind):
    net, (lengths, attributes) = draw.net(), geometry(draw)
    groups, depth, width = draw.integers(1, 3, 3)
    x = draw.operand(net, draw.one(1, 1, 2), groups * depth, *lengths)
    kernel = attributes["kernel_shape"] if draw.one(0, 1) else attributes.pop("kernel_shape")
    weights = draw.floats(groups * width, depth, *kernel)
    if kind == "ConvTranspose":
        weights = draw.floats(groups * depth, width, *kernel)
        if draw.one(0, 1):
            attributes["output_padding"] = [draw.integer(0, stride - 1) for stride in attributes["strides"]]
        if draw.one(0, 0, 1):
            attributes.pop("pads", None)
            sizes = zip(lengths, attributes["strides"], kernel, strict=True)
            attributes["output_shape"] = [(n - 1) * stride + draw.integer(1, taps) for n, stride, taps in sizes]
    net.op(kind, x, weights, *draw.one([], [draw.floats(groups * width)]), group=groups, **attributes)
    return net


def pool(draw, kind):
    net = draw.net()
    lengths, attributes = geometry(draw, net.opset >= (10 if kind == "MaxPool" else 19))
    if net.opset >= 10:
        attributes["ceil_mode"] = draw.one(0, 1)
    if kind == "AveragePool":
        attributes["count_include_pad"] = draw.one(0, 1)
    net.op(kind, draw.operand(net, *draw.integers(1, 2, 2), *lengths), **({} if "Global" in kind else attributes))
    return net


def batch_normalization(draw, kind):
    net, shape = draw.net(), draw.shape(2)
    scale, shift, mean, root = draw.floats(4, shape[1])
    variance, epsilon = draw.one((root**2 + np.float32(0.1), 1e-3), (np.full_like(root, 9), 0.0))
    net.op(kind, draw.operand(net, *shape), scale, shift, mean, variance, epsilon=epsilon, momentum=0.5)
    return net


MAKERS = {
    kind: maker
    for maker, kinds in {
        elementwise: "Add Sub Mul Div",
        unary: "Neg Relu Identity",
        dropout: "Dropout",
        matmul: "MatMul",
        gemm: "Gemm",
        flatten: "Flatten",
        reshape: "Reshape",
        transpose: "Transpose",
        squeeze: "Squeeze Unsqueeze",
        expand: "Expand",
        slice_: "Slice",
        gather: "Gather",
        concat: "Concat",
        split: "Split",
        reduce: "ReduceMean ReduceSum",
        pad: "Pad",
        shapes: "Shape",
        conv: "Conv ConvTranspose",
        pool: "MaxPool AveragePool GlobalAveragePool",
        batch_normalization: "BatchNormalization",
    }.items()
    for kind in kinds.split()
}


def run_reference(proto, points):
    """As run_onnxruntime, by the onnx package's own definitions."""
    shapes = {x.name: [axis.dim_value for axis in x.type.tensor_type.shape.dim] for x in proto.graph.input}
    ends, rows = np.cumsum([np.prod(shape, dtype=int) for shape in shapes.values()]), []
    for point in points:
        feed = {name: part.reshape(shapes[name]) for name, part in zip(shapes, np.split(point, ends[:-1]), strict=True)}
        rows.append(np.concatenate([np.ravel(output) for output in ReferenceEvaluator(proto).run(None, feed)]))
    return np.array(rows)


def compare(kind, seed, run=run_onnxruntime, makers=MAKERS):
    """False if the draw is one on which runtimes differ, and was refused as such."""
    draw = Draw(seed)
    net = makers[kind](draw, kind)
    y = net.nodes[-1].output[0]
    if not net.inputs:
        net.input(1)
    shape = net.op("Cast", net.op("Concat", net.op("Shape", y), [0], axis=0), to=1)
    proto = net.model(y, shape)
    try:
        graph = lower(proto, 0).graph
    except InputError as error:
        assert "runtimes differ" in str(error), seed
        return False
    points = draw.floats(2, graph.inputs)
    np.testing.assert_allclose(run_graph(graph, points), run(proto, points), 1e-4, 1e-4, err_msg=str(seed))
    return True


@pytest.mark.parametrize("kind", MAKERS)
def test_agrees_with_onnxruntime(kind):
    assert sum(compare(kind, seed) for seed in range(ROUNDS)) > ROUNDS * 2 // 3


@pytest.mark.parametrize("kind", ["ReduceMean", "ReduceSum", "Split"])
def test_agrees_with_the_reference(kind):
    assert all(compare(kind, seed, run_reference) for seed in range(ROUNDS))


def test_a_mean_is_exact():
    net = Net()
    net.op("ReduceMean", net.input(3))
    ((top, bottom),) = run_exactly(lower(net.model(), 0)[0], [1, 0, 0])
    assert 3 * top == bottom


@pytest.mark.parametrize(
    ("opset", "operands", "attributes", "message"),
    [
        (13, [], {}, "do not divide"),
        (13, [[2, 2]], {}, "do not divide"),
        (13, [[2, 2, 1]], {}, "do not divide"),
        (13, [[3, 2, -1]], {}, "do not divide"),
        (13, [[1, 1, 2]], {"num_outputs": 3}, "num_outputs is not supported in opset 13"),
        (13, [[1, 1, 2]], {"axis": 1}, "out of bounds"),
        (18, [], {}, "exactly one"),
        (18, [[1, 1, 2]], {"num_outputs": 3}, "exactly one"),
        (18, [], {"num_outputs": 2}, "does not match"),
        (18, [], {"num_outputs": 3}, "leaves nothing"),
    ],
)
def test_a_bad_split_is_refused(opset, operands, attributes, message):
    net = Net(opset)
    net.several(3, "Split", net.input(4), *operands, **attributes)
    with pytest.raises(InputError, match=message):
        lower(net.model(), 0)
