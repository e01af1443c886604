"""Walks an ONNX graph, and lowers it to blocks. The meaning is the graph over the reals, with its stored weights."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, ValueInfoProto

from checker.errors import InputError
from checker.readers.builder import Builder, Tensor, entries
from checker.readers.compose import sparse
from checker.readers.constants import surcharge
from checker.readers.node import Node, Operator, element_type, stored
from checker.readers.operators import OPERATORS
from checker.readers.pruning import pruned
from checker.statement.graph import Activation, Graph, Term

MAX_NAMES = 2**17  # of the inputs and outputs of the graph and of every node
OPSETS = range(8, 30)
FLOATS = (TensorProto.FLOAT16, TensorProto.FLOAT, TensorProto.DOUBLE)
STANDARD_DOMAINS = ("", "ai.onnx")


class Port(NamedTuple):
    """An input or output of the model."""

    name: str
    shape: tuple[int, ...]  # a symbolic axis counts as 1
    dtype: np.dtype


@contextmanager
def at(place: str) -> Iterator[None]:
    """Says where a refusal arose. NumPy checks shapes, axes and indices for us, so its complaints are refusals too."""
    try:
        yield
    except (InputError, ValueError, IndexError, OverflowError) as error:
        raise InputError(f"{place}: {error}"[:1000]) from error  # it may quote a long list


class Lowered(NamedTuple):
    graph: Graph
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]


def operator_of(proto: NodeProto) -> Operator:
    # A dot would let "onnx.ml.Scaler" of the domain "ai", which a local function may define, pass for the real one.
    if proto.overload or kind(proto) not in OPERATORS or "." in proto.op_type:
        raise InputError(f"the operator {kind(proto)} is not supported")
    return OPERATORS[kind(proto)]


def applied(build: Builder, proto: NodeProto, opset: int, operands: Sequence[Tensor | None]) -> list[Tensor]:
    node = Node(proto, opset, operands)
    computed = operator_of(proto)(build, node)
    node.finish()
    return computed if isinstance(computed, list) else [computed]


class Lowering:
    """What the walk does at each place, over the reals."""

    def __init__(self, inputs: int, stored_bytes: int, opset: int) -> None:
        self.build, self.opset = Builder(inputs, stored_bytes), opset

    def entered(self, name: str, x: Tensor) -> None:
        """Is told of each input and initializer."""

    def results(self, proto: NodeProto, operands: Sequence[Tensor | None]) -> list[Tensor]:
        return applied(self.build, proto, self.opset, operands)

    def step(self, proto: NodeProto, tensors: dict[str, Tensor], readers: Counter[str]) -> None:
        """Adds the node's results to the tensors."""
        operator_of(proto)
        operands = [tensors[source] if source else None for source in proto.input]
        self.build.spend(len(proto.output) * sum(x.size for x in operands if x) // 8)  # even to pick one entry
        results = self.results(proto, operands)
        for name, result in zip(proto.output, results, strict=False):
            entries([1] * len(result.shape))
            exact = result.bias, *(term.weights for term in result.terms if term.error is None)
            self.build.spend(sum(map(surcharge, exact)))
            named = replace(result, name=name)
            tensors[name] = self.build.shared(named) if readers[name] > 1 else named
        if any(extra in readers for extra in proto.output[len(results) :]):
            raise InputError("only its first output is supported")

    def graph(self, names: Sequence[str], ends: Sequence[Tensor]) -> Graph:
        self.build.activated(self.build.concatenated([end.reshaped([-1]) for end in ends], 0), Activation.IDENTITY)
        return pruned(self.build.blocks)


def lower(
    model: ModelProto,
    stored_bytes: int,
    outputs: Sequence[str] | None = None,
    meaning: Callable[[int, int, int], Lowering] = Lowering,
) -> Lowered:
    """The graph that computes the named tensors, by default the model's outputs. It must pass check_names."""
    graph, opset = model.graph, standard_opset(model)
    names = chosen_outputs(model, outputs)
    nodes, readers = needed(graph, names)
    fixed = {tensor.name for tensor in graph.initializer}
    inputs = tuple(input_port(info) for info in graph.input if info.name not in fixed)
    if not inputs or not names:
        raise InputError("the graph needs at least one input and one output")

    sizes = [entries(port.shape) for port in inputs]
    lowering = meaning(entries([sum(sizes)]), stored_bytes, opset)
    build = lowering.build
    tensors: dict[str, Tensor] = {}
    for port, size, end in zip(inputs, sizes, np.cumsum(sizes), strict=True):
        part = sparse(build.blocks[0].size, size, np.arange(end - size, end), np.arange(size))
        tensors[port.name] = Tensor(port.dtype, np.zeros(port.shape), (Term(0, part, np.ones(size)),), port.name)
    for initializer in graph.initializer:
        if initializer.name in readers:
            with at(f"initializer {initializer.name}"):
                tensors[initializer.name] = replace(stored(initializer), name=initializer.name)
    for name, tensor in tensors.items():
        lowering.entered(name, tensor)

    for proto in nodes:
        build.label = next(filter(None, proto.output))
        with at(f"{proto.op_type} node {proto.name or build.label}"):
            lowering.step(proto, tensors, readers)

    ends = [tensors[name] for name in names]
    for name, end in zip(names, ends, strict=True):
        if end.dtype.kind != "f" or not end.size:
            raise InputError(f"the output {name} must hold floats, but is {end.dtype} {list(end.shape)}")
    build.label = "Y"
    ports = tuple(Port(name, end.shape, end.dtype) for name, end in zip(names, ends, strict=True))
    return Lowered(lowering.graph(names, ends), inputs, ports)


def kind(node: NodeProto) -> str:
    """The operator, with its domain unless that is the standard one."""
    return node.op_type if node.domain in STANDARD_DOMAINS else f"{node.domain}.{node.op_type}"


def chosen_outputs(model: ModelProto, outputs: Sequence[str] | None) -> list[str]:
    graph = model.graph
    if outputs is None:
        for info in graph.output:
            declared = info.type.WhichOneof("value")
            if declared and info.type.tensor_type.elem_type not in (TensorProto.UNDEFINED, *FLOATS):
                raise InputError(f"the output {info.name} must hold floats{_suggestions(model)}")
        return [info.name for info in graph.output]
    known = {info.name for info in (*graph.input, *graph.output)}
    known.update(name for node in graph.node for name in node.output if name)
    for name in outputs:
        if name not in known:
            raise InputError(f"no output of the graph or of a node is named {name!r}{_suggestions(model)}")
    return list(outputs)


def _suggestions(model: ModelProto) -> str:
    """Names the last few tensors of floats that depend on the inputs."""
    from onnx.shape_inference import InferenceError, infer_shapes

    try:
        graph = infer_shapes(model).graph
    except InferenceError:
        graph = model.graph
    floats = {info.name for info in (*graph.value_info, *graph.output) if info.type.tensor_type.elem_type in FLOATS}
    varying = {info.name for info in graph.input} - {tensor.name for tensor in graph.initializer}
    found = []
    for node in graph.node:
        if varying.intersection(node.input):
            varying.update(node.output)
            found += [f"{name} (from {node.op_type})" for name in node.output if name in floats]
    return f". Choose what to verify with --output, such as: {', '.join(found[:-6:-1])}" if found else ""


def standard_opset(model: ModelProto) -> int:
    for function in model.functions:
        if function.domain in (*STANDARD_DOMAINS, "ai.onnx.ml"):
            raise InputError(f"the local function {function.name} may hide an operator, and is not supported")
    versions = {entry.version for entry in model.opset_import if entry.domain in STANDARD_DOMAINS}
    if len(versions) != 1:
        raise InputError("the model must import exactly one version of the standard operators")
    (version,) = versions
    if version not in OPSETS:
        raise InputError(f"opset {version} is not supported, only {OPSETS[0]} to {OPSETS[-1]}")
    return version


def check_names(graph: GraphProto) -> None:
    """Every tensor is defined once, and before it is read. That also rules out cycles."""
    if graph.sparse_initializer:
        raise InputError("sparse initializers are not supported")
    if len(graph.node) > MAX_NAMES or sum(len(p.input) + len(p.output) for p in (graph, *graph.node)) > MAX_NAMES:
        raise InputError(f"the graph and its nodes exceed the limit of {MAX_NAMES:,} inputs and outputs in all")
    defined: set[str] = set()

    def define(names: Sequence[str]) -> None:
        for name in names:
            if not name or name in defined:
                raise InputError(f"the tensor {name} is defined twice" if name else "a tensor has no name")
            defined.add(name)

    def read(names: Sequence[str]) -> None:
        for name in names:
            if name not in defined:
                raise InputError(f"the tensor {name} is undefined, or is read before the node that defines it")

    define([info.name for info in graph.input])
    declared, defined = defined, set()  # an initializer may also be listed as an input
    define([tensor.name for tensor in graph.initializer])
    defined |= declared
    for node in graph.node:
        read([name for name in node.input if name])
        define([name for name in node.output if name])
    read([info.name for info in graph.output])


def needed(graph: GraphProto, outputs: Sequence[str]) -> tuple[list[NodeProto], Counter[str]]:
    """The nodes that the outputs depend on, and how often the values of each tensor that they use are read."""
    readers = Counter(outputs)
    nodes = []
    for node in reversed(graph.node):
        if any(name in readers for name in node.output):
            nodes.append(node)
            for name in filter(None, node.input):
                readers[name] += node.op_type != "Shape"
    return nodes[::-1], readers


def input_port(info: ValueInfoProto) -> Port:
    with at(f"input {info.name}"):
        declared = info.type.tensor_type
        if not declared.HasField("shape"):
            raise InputError("it must be a tensor with a declared shape")
        dtype = element_type(declared.elem_type)
        if dtype.kind != "f":
            raise InputError(f"the element type {dtype} is not supported")
        # Some exporters write a symbolic axis as -1.
        shape = tuple(d.dim_value if d.HasField("dim_value") and d.dim_value >= 0 else 1 for d in declared.shape.dim)
        if not entries(shape):
            raise InputError(f"the shape {list(shape)} is empty")
        return Port(info.name, shape, dtype)
