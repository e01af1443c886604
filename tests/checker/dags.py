"""Random DAGs of every activation, and their values in mpmath. Nothing here comes from the checker's arithmetic."""

import numpy as np

from checker.maps.linear import Dense, Scale, Sparse
from checker.statement.graph import Block, Graph, Term
from tests.checker.curves.functions import A, activated, mp

# The specification's domains, apart from the size of 2^160 that binds every curve.
INSIDE = {
    A.RECIPROCAL: lambda z: abs(z) >= 2.0**-128,
    A.LOG: lambda z: z >= 2.0**-128,
    A.SQRT: lambda z: z >= 0,
    A.EXP: lambda z: z <= 89,
    A.SQUARE: lambda z: abs(z) <= 2.0**64,
    A.PRODUCT: lambda z: abs(z) <= 2.0**64,
    A.FLOOR: lambda z: abs(z) <= 2.0**48,
    A.CUBE: lambda z: abs(z) <= 2.0**42,
}
HIDDEN = [A.RELU, A.RELU, A.PRODUCT, *(activation for activation in A if activation is not A.INTEGER)]


def random_dag(rng, draw, activations):
    """Two inputs, a block for each activation, and one output. `draw` gives weights of a shape."""
    blocks = [Block("X", 2, (), np.zeros(2))]

    def add(size, terms, bias, activation):
        blocks.append(Block(f"z{len(blocks)}", size, tuple(terms), bias, activation))

    def term(source, size):
        width = blocks[source].size
        if rng.random() < 0.7:
            return Term(source, Dense(width, size), draw((size, width)))
        sparse = Sparse(width, size, rng.integers(width, size=size + 1), rng.integers(size, size=size + 1))
        return Term(source, sparse, draw((size + 1,)))

    for activation in [*activations, None]:
        size = 2 * int(rng.integers(1, 3)) if activation else 1
        sources = [len(blocks) - 1, *rng.integers(len(blocks), size=rng.integers(3)).tolist()]
        bias = draw((size,))
        if activation in (A.RECIPROCAL, A.SQRT, A.LOG):  # so that some nodes are inside the domain, and some are not
            bias = 4 * abs(bias) + 3
        add(size, [term(source, size) for source in sources], bias, activation or A.IDENTITY)
        if activation in (A.SIGN, A.FLOOR):
            add(size, [Term(len(blocks) - 1, Scale(size), np.ones(size))], np.zeros(size), A.INTEGER)
    return Graph(tuple(blocks))


def entries(term):
    """The row, the column and the value of each weight."""
    if isinstance(term.linear, Dense):
        return [(*place, float(weight)) for place, weight in np.ndenumerate(term.weights)]
    return zip(term.linear.targets.tolist(), term.linear.sources.tolist(), term.weights.tolist(), strict=True)


def values(graph, point):
    """Every variable, up to and including the first block whose operand is outside its domain."""
    h = [[mp.mpf(entry) for entry in point]]
    variables = list(h[0])
    for block in graph.blocks[1:]:
        products = [[(bias, 1)] for bias in block.bias.tolist()]
        for term in block.terms:
            for row, column, weight in entries(term):
                products[row].append((weight, h[term.source][column]))
        z = [mp.fdot(row) for row in products]
        variables += z
        if block.activation not in (A.IDENTITY, A.INTEGER, A.RELU):
            inside = INSIDE.get(block.activation, lambda _: True)
            if not all(abs(entry) <= 2.0**160 and inside(entry) for entry in z):
                break
        h.append(activated(block.activation, z))
    return variables
