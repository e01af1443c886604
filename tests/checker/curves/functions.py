"""The activations in mpmath, and small graphs of them. Nothing here comes from the checker's curves."""

from decimal import Decimal

import mpmath
import numpy as np
from pydantic import TypeAdapter

from checker.arithmetic.rational import Rational
from checker.format.steps import Step
from checker.maps.linear import Dense
from checker.statement.formula import Atom, Case, Formula
from checker.statement.graph import Activation, Block, Graph, Term
from checker.statement.problem import Problem
from checker.tree.replay import Replay
from checker.tree.theory import Theory
from checker.workers import Workers
from tests.certificates import pack

A = Activation
STEPS = TypeAdapter(list[Step])
mp = mpmath.MPContext()
mp.prec = 1200  # so that it sees the least float next to 1

FUNCTIONS = {
    A.SIGN: mp.sign,
    A.FLOOR: mp.floor,
    A.SIGMOID: lambda z: 1 / (1 + mp.exp(-z)),
    A.SOFTPLUS: lambda z: mp.log1p(mp.exp(z)),
    A.ERF: mp.erf,
    A.EXP: mp.exp,
    A.SIN: mp.sin,
    A.COS: mp.cos,
    A.SQUARE: lambda z: z * z,
    A.CUBE: lambda z: z**3,
    A.RECIPROCAL: lambda z: 1 / z,
    A.SQRT: mp.sqrt,
    A.LOG: mp.log,
}
PLAIN = {A.IDENTITY: lambda z: z, A.INTEGER: lambda z: z, A.RELU: lambda z: max(z, mp.zero)}


def precise(tensor):
    """The entries of a tensor in either arithmetic, flat."""
    if isinstance(tensor, Rational):
        return [mp.mpf(top) / tensor.denominator for top in tensor.ints.flat]
    return [mp.mpf(entry) for entry in tensor.floor().ravel().tolist()]


def activated(activation, z):
    if activation is A.PRODUCT:
        half = len(z) // 2
        return [a * b for a, b in zip(z[:half], z[half:], strict=True)] + [mp.zero] * half
    return [(FUNCTIONS | PLAIN)[activation](entry) for entry in z]


def chain(*layers):
    """Each layer is a matrix, a bias and an activation. The blocks are X, z1, z2 and so on."""
    blocks = [Block("X", len(layers[0][0][0]), (), np.zeros(len(layers[0][0][0])))]
    for k, (matrix, bias, *activation) in enumerate(layers):
        matrix = matrix if isinstance(matrix, np.ndarray) else np.array(matrix, float)
        term = Term(k, Dense(matrix.shape[1], len(matrix)), matrix)
        blocks.append(Block(f"z{k + 1}", len(matrix), (term,), np.array(bias, float), *activation))
    return Graph(tuple(blocks))


def run(graph, point):
    """Every variable of a chain."""
    h = [mp.mpf(entry) for entry in point]
    variables = list(h)
    for block in graph.blocks[1:]:
        rows = zip(block.terms[0].weights.tolist(), block.bias.tolist(), strict=True)
        z = [mp.fdot(row, h) + bias for row, bias in rows]
        variables, h = variables + z, activated(block.activation, z)
    return variables


def problem(graph, box, comparison, limit):
    """The one atom compares the last output with the limit."""
    lower, upper = ([Decimal(end) for end in ends] for ends in zip(*box, strict=True))
    limit = Decimal(limit) if comparison[0] == ">" else Decimal(limit).copy_negate()
    atom = Atom({}, {graph.outputs - 1: Decimal(-1 if comparison[0] == ">" else 1)}, limit, len(comparison) == 1)
    case = Case(dict(enumerate(lower)), dict(enumerate(upper)), [0])
    return Problem(None, None, graph, Formula(graph.inputs, graph.outputs, [atom], [case], []), lower, upper)


def replayed(problem, steps, placer=np.asarray):
    replay = Replay(Theory(problem, placer=placer), Workers())
    replay.run(STEPS.validate_python(steps))
    return replay


def box_of(replay, node):
    assert replay.open.holds([node]), "the node was closed"
    return [np.concatenate(ends, 1)[0] for ends in zip(*replay.open.peek([node]).boxes, strict=True)]


def tangents(table):
    """From variables to their slopes, one for each sum."""
    return {"variables": pack(list(table)), "values": pack(list(table.values()), "<f4")}
