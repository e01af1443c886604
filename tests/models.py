"""Small ONNX models for tests, and evaluators to compare them by."""

import math
from itertools import count
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

from checker.arithmetic.rational import Rational, approximate
from checker.statement.graph import Activation

SHARED = Path(__file__).parents[2] / "shared"


class Net:
    """Builds a model node by node.

    net = Net()
    hidden = net.op("Relu", net.op("MatMul", net.input(1, 2), [[1.0], [-1.0]]))
    net.save(path, hidden)

    An operand is a tensor's name, None for an omitted one, or a value, which becomes an initializer. Python floats
    take the model's element type; arrays keep their own.
    """

    def __init__(self, opset=17, dtype=np.float32):
        self.opset, self.dtype = opset, np.dtype(dtype)
        self.inputs, self.nodes, self.initializers = [], [], []
        self._numbers = count()

    def input(self, *shape):
        name = f"x{len(self.inputs)}"
        self.inputs.append(helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(self.dtype), shape))
        return name

    def constant(self, value):
        array = np.asarray(value)
        if array.dtype.kind == "f" and not isinstance(value, np.ndarray | np.generic):
            array = array.astype(self.dtype)
        self.initializers.append(numpy_helper.from_array(array, f"c{next(self._numbers)}"))
        return self.initializers[-1].name

    def op(self, kind, *operands, **attributes):
        return self.several(1, kind, *operands, **attributes)[0]

    def several(self, outputs, kind, *operands, **attributes):
        names = ["" if x is None else x if isinstance(x, str) else self.constant(x) for x in operands]
        results = [f"t{next(self._numbers)}" for _ in range(outputs)]
        self.nodes.append(helper.make_node(kind, names, results, **attributes))
        return results

    def model(self, *outputs):
        """The outputs default to the last node's."""
        infos = [helper.make_empty_tensor_value_info(name) for name in outputs or self.nodes[-1].output]
        graph = helper.make_graph(self.nodes, "net", self.inputs, infos, self.initializers)
        domains = {"": self.opset} | {node.domain: 1 for node in self.nodes if node.domain}
        opsets = [helper.make_opsetid(*domain) for domain in domains.items()]
        return helper.make_model(graph, opset_imports=opsets, ir_version=8)

    def save(self, path, *outputs):
        onnx.save(self.model(*outputs), path)
        return path


def mlp(path, layers, dtype=np.float32):
    """Saves a network of (weights [outputs, inputs], bias) layers, with a Relu between each two."""
    net = Net(dtype=dtype)
    x = net.input(1, np.shape(layers[0][0])[1])
    for index, (weights, bias) in enumerate(layers):
        x = net.op("Relu", x) if index else x
        x = net.op("Gemm", x, np.asarray(weights, dtype), np.asarray(bias, dtype), transB=1)
    return net.save(path)


def session(proto):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(proto.SerializeToString(), options, providers=["CPUExecutionProvider"])


def run_onnxruntime(proto, points):
    """From flat points [rows, inputs] to flat outputs [rows, outputs], without our readers."""
    runtime = session(proto)
    types = {info.name: helper.tensor_dtype_to_np_dtype(info.type.tensor_type.elem_type) for info in proto.graph.input}
    shapes = {x.name: [n if isinstance(n, int) else 1 for n in x.shape] for x in runtime.get_inputs()}
    ends = np.cumsum([np.prod(shape, dtype=int) for shape in shapes.values()])
    rows = []
    for point in np.asarray(points):
        parts = zip(shapes, np.split(point, ends[:-1]), strict=True)
        feed = {name: part.reshape(shapes[name]).astype(types[name]) for name, part in parts}
        rows.append(np.concatenate([output.ravel() for output in runtime.run(None, feed)]))
    return np.array(rows)


def _products(z):
    a, b = np.split(z, 2, axis=1)
    return np.hstack([a * b, np.zeros_like(a)])


FUNCTIONS = {
    Activation.IDENTITY: lambda z: z,
    Activation.RELU: lambda z: np.maximum(z, 0),
    Activation.INTEGER: lambda z: np.where(z == np.round(z), z, np.nan),
    Activation.PRODUCT: _products,
    Activation.SIGN: np.sign,
    Activation.FLOOR: np.floor,
    Activation.SIGMOID: lambda z: np.exp(-np.logaddexp(0, -z)),
    Activation.SOFTPLUS: lambda z: np.logaddexp(0, z),
    Activation.ERF: np.vectorize(math.erf),
    Activation.EXP: np.exp,
    Activation.SIN: np.sin,
    Activation.COS: np.cos,
    Activation.SQUARE: np.square,
    Activation.CUBE: lambda z: z**3,
    Activation.RECIPROCAL: np.reciprocal,
    Activation.SQRT: np.sqrt,
    Activation.LOG: np.log,
}


def run_graph(graph, points):
    """A lowered graph in float64."""
    values = [np.asarray(points, np.float64)]
    for block in graph.blocks[1:]:
        z = approximate(block.bias) + sum(t.linear.apply(approximate(t.weights), values[t.source]) for t in block.terms)
        values.append(FUNCTIONS[block.activation](z))
    return values[-1]


def run_exactly(graph, point):
    """A lowered graph at one point of floats: each output as a numerator and a denominator."""
    values = [Rational.of(np.array([point], np.float64))]
    for block in graph.blocks[1:]:
        z = Rational.of(block.bias)
        for term in block.terms:
            weights, x = Rational.of(term.weights), values[term.source]
            z += weights.product(x, term.linear.apply(weights.ints, x.ints))
        values.append(z.like(np.maximum(z.ints, 0)) if block.activation == Activation.RELU else z)
    return values[-1].ratios()
