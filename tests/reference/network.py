"""ONNX to blocks, for one sample of a ReLU network: Gemm, MatMul, Conv, Add, Relu and Flatten."""

from collections import Counter
from dataclasses import dataclass, replace
from itertools import product
from math import prod

import onnx

from tests.reference.exact import ZERO, Matrix, Vector, floats, zeros


@dataclass
class Block:
    name: str
    relu: bool
    variables: range
    terms: list  # of (source block, Matrix)
    bias: Vector

    def activated(self, z):
        return z.relu() if self.relu else z


@dataclass
class Tensor:
    """An affine function of blocks: matrices times some, and whole multiples of others."""

    name: str
    shape: tuple
    terms: list
    copies: Counter
    bias: Vector

    def only_copies(self):
        return not self.terms and not any(self.bias.ints)


def diagonal(size, entry):
    return Matrix(Vector([entry * (i == j) for i in range(size) for j in range(size)]), size)


def constant(proto):
    array = onnx.numpy_helper.to_array(proto)
    return array.shape, floats(array.astype(array.dtype.newbyteorder("<")).tobytes(), array.itemsize)


def dense(shape, weights, bias=None, transB=0):
    (rows, columns), values = weights
    if not transB:
        rows, columns, values = columns, rows, [x for i in range(columns) for x in values[i::columns]]
    return (1, rows), Matrix(Vector.of(values), columns), Vector.of(bias[1]) if bias else zeros(rows)


def convolution(shape, weights, bias=None, strides=(1, 1), pads=(0, 0, 0, 0)):
    (filters, channels, tall, wide), values = weights
    _, _, height, width = shape
    rows = (height + pads[0] + pads[2] - tall) // strides[0] + 1
    columns = (width + pads[1] + pads[3] - wide) // strides[1] + 1
    entries = []
    for f, row, column, c, y, x in product(*map(range, (filters, rows, columns, channels, height, width))):
        i, j = y + pads[0] - row * strides[0], x + pads[1] - column * strides[1]
        entries.append(values[((f * channels + c) * tall + i) * wide + j] if 0 <= i < tall and 0 <= j < wide else ZERO)
    biases = Vector.of(bias[1][f] if bias else ZERO for f in range(filters) for _ in range(rows * columns))
    return (1, filters, rows, columns), Matrix(Vector.of(entries), prod(shape)), biases


def read_network(data):
    graph = onnx.load_from_string(data).graph
    constants = {proto.name: constant(proto) for proto in graph.initializer}
    readers = Counter(name for node in graph.node for name in node.input)
    blocks = []

    def block(tensor, relu=False):
        """Gives a tensor variables of its own."""
        first, size = sum(len(b.variables) for b in blocks), prod(tensor.shape)
        terms = tensor.terms + [(source, diagonal(size, n)) for source, n in tensor.copies.items()]
        blocks.append(Block(tensor.name, relu, range(first, first + size), terms, tensor.bias))
        return replace(tensor, terms=[], copies=Counter([len(blocks) - 1]), bias=zeros(size))

    (source,), (output,) = graph.input, graph.output
    shape = tuple(axis.dim_value for axis in source.type.tensor_type.shape.dim)
    tensors = {source.name: block(Tensor("X", shape, [], Counter(), zeros(prod(shape))))}
    for node in graph.node:
        (name,), x = node.output, tensors[node.input[0]]
        attributes = {a.name: onnx.helper.get_attribute_value(a) for a in node.attribute}
        match node.op_type:
            case "Gemm" | "MatMul" | "Conv":
                linear = convolution if node.op_type == "Conv" else dense
                shape, matrix, bias = linear(x.shape, *(constants[c] for c in node.input[1:]), **attributes)
                x = x if x.only_copies() else block(x)
                terms = [(source, Matrix(matrix.entries.times(n), matrix.width)) for source, n in x.copies.items()]
                result = Tensor(name, shape, terms, Counter(), bias)
            case "Add" if node.input[1] in constants:
                result = replace(x, bias=x.bias + Vector.of(constants[node.input[1]][1]))
            case "Add":
                other = tensors[node.input[1]]
                result = Tensor(name, x.shape, x.terms + other.terms, x.copies + other.copies, x.bias + other.bias)
            case "Relu":
                taken = any(b.name == x.name and not b.relu for b in blocks)
                result = block(replace(x, name=name) if taken else x, relu=True)
            case "Flatten" if not attributes:
                result = replace(x, shape=(1, prod(x.shape)))
            case _:
                raise NotImplementedError(node.op_type)
        result = replace(result, name=name)
        plain = result.only_copies() and result.copies.total() == 1
        tensors[name] = block(result) if readers[name] > 1 and not plain else result
    block(tensors[output.name])
    names = Counter(b.name for b in blocks)
    return [replace(b, name=f"{b.name}#{k}") if names[b.name] > 1 else b for k, b in enumerate(blocks)]


def run(blocks, point):
    """The value of every variable."""
    values, activated = list(point), [Vector.of(point)]
    for block in blocks[1:]:
        z = sum((matrix.forward(activated[source]) for source, matrix in block.terms), block.bias)
        values += z
        activated.append(block.activated(z))
    return values
