"""A softmax keeps the order within each row. So a property that only ranks its outputs can be read on the logits."""

import math
from dataclasses import replace

import numpy as np
from onnx import NodeProto

from checker.arithmetic.rational import Rational
from checker.readers.lowering import kind, lower, standard_opset
from checker.readers.model import Model
from checker.readers.node import Node
from checker.readers.operators.reductions import softmax_axes, table_of
from checker.readers.pruning import pruned
from checker.statement.formula import Atom, Formula
from checker.statement.graph import Activation, Graph

# Each passes on the floats of its first input, in their order.
COPIES = ("Identity", "Cast", "Flatten", "Reshape", "Squeeze", "Unsqueeze")


def by_logits(model: Model, formula: Formula) -> Graph:
    """A graph on which each atom of the formula holds at the same inputs as on the model's."""
    atoms = [atom for atom in formula.atoms if atom.outputs]
    if not all(map(_ranks, atoms)):
        return model.graph
    makers = {name: node for node in model.proto.graph.node for name in node.output}
    ends = [_maker(makers, port.name) for port in model.outputs]
    softmaxes = [end for end in ends if end and kind(end) in ("Softmax", "LogSoftmax")]
    if len(softmaxes) < len(ends):
        return _two_classes(model.graph)
    if {end.input[0] for end in softmaxes} & {tensor.name for tensor in model.proto.graph.initializer}:
        return model.graph  # a weight cannot be chosen as an output
    graph, rows = _before_softmax(model, softmaxes)
    return graph if all(len({rows[output] for output in atom.outputs}) == 1 for atom in atoms) else model.graph


def _ranks(atom: Atom) -> bool:
    if atom.inputs or atom.constant or len(atom.outputs) != 2:
        return False
    first, second = atom.outputs.values()
    return first == second.copy_negate()


def _maker(makers: dict[str, NodeProto], name: str) -> NodeProto | None:
    """The node whose result a tensor copies."""
    while (node := makers.get(name)) and kind(node) in COPIES:
        name = node.input[0]
    return node


def _before_softmax(model: Model, ends: list[NodeProto]) -> tuple[Graph, np.ndarray]:
    """The graph of the logits, and for each output a number that its row shares."""
    graph, _, logits = lower(model.proto, model.stored_bytes, [end.input[0] for end in ends])
    rows, start = np.zeros(graph.outputs, int), 0
    for end, port in zip(ends, logits, strict=True):
        axes = softmax_axes(Node(end, standard_opset(model.proto), []), len(port.shape))
        table = start + table_of(port.shape, axes, keep=False)
        rows[table] = table[..., :1]
        start += math.prod(port.shape)
    return graph, rows


def _two_classes(graph: Graph) -> Graph:
    """Outputs 1 - sigmoid(z) and sigmoid(z) are the softmax of -z / 2 and z / 2, and ranked as -z and z are."""
    *blocks, last = graph.blocks
    sigmoid = blocks[-1]
    if (sigmoid.activation, sigmoid.size, last.size, len(last.terms)) != (Activation.SIGMOID, 1, 2, 1):
        return graph
    (term,) = last.terms
    if term.source != len(blocks) - 1 or term.error is not None:
        return graph
    weights = Rational.of(term.weights)
    slopes = weights.like(term.linear.apply(weights.ints, np.ones((1, 1), object)))
    pairs = set(zip(slopes.ratios(), Rational.of(last.bias).ratios(), strict=True))
    if pairs != {((1, 1), (0, 1)), ((-1, 1), (1, 1))}:
        return graph
    return pruned([*blocks[:-1], replace(sigmoid, activation=Activation.IDENTITY), replace(last, bias=np.zeros(2))])
