"""Chooses how the operands of products are rescaled, from their sizes at a few inputs."""

import numpy as np

from checker.maps.linear import Scale, Sparse
from checker.statement.balance import MAX_EXPONENT
from checker.statement.graph import Activation
from checker.statement.problem import Problem
from verifier.device import Device
from verifier.theory.curves import halves
from verifier.theory.floats import FloatGraph

LEAST_EXPONENT = 3  # operands that are nearer in size are left alone


def balance(problem: Problem) -> list[int]:
    """An exponent for each block of products; or none, if all would be 0."""
    blocks, exponents = problem.graph.blocks, []
    if all(block.activation is not Activation.PRODUCT for block in blocks):
        return []
    points = np.linspace(np.array(problem.lower, np.float32), np.array(problem.upper, np.float32), 5)[1:-1]
    for block, z in zip(blocks, FloatGraph(problem.graph, Device()).forward(points), strict=True):
        if block.activation is Activation.PRODUCT:
            first, second = (abs(operand).mean() for operand in halves(z))
            exponent = np.rint(np.log2(second / first) / 2)
            plain = all(isinstance(term.linear, Scale | Sparse) and term.error is None for term in block.terms)
            exponents.append(int(exponent) if plain and LEAST_EXPONENT <= abs(exponent) <= MAX_EXPONENT else 0)
    return exponents if any(exponents) else []
