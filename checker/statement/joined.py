"""Several networks as one graph."""

from dataclasses import replace
from decimal import Decimal

import numpy as np

from checker.arithmetic.rational import Ratio
from checker.maps.linear import Sparse
from checker.readers.constants import of_ratios
from checker.readers.networks import Network
from checker.statement.formula import Ties
from checker.statement.graph import Block, Graph, Term


def joined(networks: tuple[Network, ...], graphs: list[Graph], ties: Ties) -> Graph:
    """X, then each network's blocks, the first of which now computes its inputs, and then Y."""
    inputs = networks[-1].x.stop
    blocks = [Block("X", inputs, (), np.zeros(inputs))]
    places = {("X", i): (0, i) for i in range(inputs)}  # the block and the index that hold each variable

    def gathered(name: str, kind: str, indices: range) -> Block:
        entries: dict[int, list[tuple[int, int, Ratio]]] = {}
        bias = [(0, 1)] * len(indices)
        for target, index in enumerate(indices):
            weights = {(kind, index): (1, 1)}
            if kind == "X" and (value := ties.values.get(index)):
                weights = {v: _ratio(c, value.denominator) for v, c in value.coefficients.items()}
                bias[target] = _ratio(value.constant, value.denominator)
            for variable, weight in weights.items():
                block, source = places[variable]
                entries.setdefault(block, []).append((source, target, weight))
        terms = []
        for block, listed in sorted(entries.items()):
            sources, targets, ratios = zip(*listed, strict=True)
            linear = Sparse(blocks[block].size, len(indices), np.array(sources), np.array(targets))
            terms.append(Term(block, linear, of_ratios(ratios)))
        return Block(name, len(indices), tuple(terms), of_ratios(bias))

    for network, graph in ((networks[k], graphs[k]) for k in ties.order):
        first = len(blocks)
        blocks.append(gathered(f"{network.name}/X", "X", network.x))
        blocks += [replace(block.moved(first), name=f"{network.name}/{block.name}") for block in graph.blocks[1:]]
        places |= {("Y", j): (len(blocks) - 1, k) for k, j in enumerate(network.y)}
    return Graph((*blocks, gathered("Y", "Y", range(networks[-1].y.stop))))


def _ratio(number: Decimal, denominator: int) -> Ratio:
    top, bottom = number.as_integer_ratio()
    return top, bottom * denominator
