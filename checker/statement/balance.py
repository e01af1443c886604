"""Rescales the operands of products, which share a block and so a unit, until they are of one size."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from checker.errors import InputError, Rejected
from checker.maps.linear import Scale, Sparse
from checker.readers.constants import multiply
from checker.statement.graph import Activation, Block, Graph

MAX_EXPONENT = 100


def balanced(graph: Graph, exponents: Sequence[int]) -> Graph:
    """The same function. In each block of products, a * b becomes (a * 2^k) * (b / 2^k)."""
    products = [k for k, block in enumerate(graph.blocks) if block.activation is Activation.PRODUCT]
    if len(exponents) != len(products):
        raise Rejected("balance", f"the model has {len(products)} blocks of products, not {len(exponents)}")
    blocks = list(graph.blocks)
    for k, exponent in zip(products, exponents, strict=True):
        try:
            blocks[k] = rescaled(blocks[k], exponent) if exponent else blocks[k]
        except InputError as error:  # the certificate is at fault, not the model
            raise Rejected("balance", f"the operands of {blocks[k].name!r} cannot be rescaled: {error}") from None
    return replace(graph, blocks=tuple(blocks))


def rescaled(block: Block, exponent: int) -> Block:
    if block.rounding is not None:  # its slack would have to be rescaled too
        raise Rejected("balance", f"the operands of {block.name!r} are rounded, and so not plain copies")
    factors, terms = np.repeat(np.ldexp(1.0, [exponent, -exponent]), block.size // 2), []
    for term in block.terms:
        if not isinstance(term.linear, Scale | Sparse) or term.error is not None:
            raise Rejected("balance", f"the operands of {block.name!r} are not plain copies")
        terms.append(replace(term, weights=multiply(term.weights, factors[term.linear.targets])))
    return replace(block, terms=tuple(terms), bias=multiply(block.bias, factors))
