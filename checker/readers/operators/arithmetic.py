"""Elementwise arithmetic, and matrix products."""

import math
from functools import reduce

import numpy as np

from checker.arithmetic.rational import rearranged
from checker.errors import InputError
from checker.maps.linear import AxisProduct, Dense
from checker.readers import constants
from checker.readers.builder import Builder, Tensor, entries
from checker.readers.node import Node, Operator
from checker.readers.nonlinear import product, quotient
from checker.readers.operators.folding import numeric, truncated_quotient
from checker.readers.operators.reductions import table_of, total


def sum_(build: Builder, node: Node) -> Tensor:
    return reduce(build.added, node.reals(node.arity))


def matmul(build: Builder, a: Tensor, b: Tensor) -> Tensor:
    if not a.shape or not b.shape:
        raise InputError("an operand is a scalar")
    # A vector is a matrix with one more axis, which the result then lacks.
    left = a if len(a.shape) > 1 else a.reshaped([1, a.size])
    right = b if len(b.shape) > 1 else b.reshaped([b.size, 1])
    result = _product(build, left, right)
    columns = b.shape[-1:] if len(b.shape) > 1 else ()
    return result.reshaped(result.shape[:-2] + a.shape[-2:-1] + columns)


def gemm(build: Builder, node: Node) -> Tensor:
    a, b, *c = node.reals(2 + node.has(2))
    if (len(a.shape) != 2 and node.opset < 29) or len(b.shape) != 2:
        raise InputError(f"its operands must be matrices, not {list(a.shape)} and {list(b.shape)}")
    a = build.moved(a, np.matrix_transpose) if node.flag("transA") and len(a.shape) > 1 else a
    b = build.moved(b, np.transpose) if node.flag("transB") else b
    result = build.scaled(matmul(build, a, b), node.number("alpha", 1))
    beta = node.number("beta", 1)
    return build.added(result, build.scaled(build.broadcast(c[0], result.shape), beta)) if c else result


def _product(build: Builder, a: Tensor, b: Tensor) -> Tensor:
    """The product of two stacks of matrices."""
    (height, depth), width = a.shape[-2:], b.shape[-1]
    if not a.size or not b.size:
        raise InputError("an operand is empty")
    if depth != b.shape[-2]:
        raise InputError(f"the shapes {list(a.shape)} and {list(b.shape)} cannot be multiplied")
    stack = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    entries([*stack, height, width])
    if a.terms and b.terms:
        rows = build.shared(a).reshaped([*a.shape[:-1], 1, depth])
        columns = build.moved(build.shared(b), lambda array: array.swapaxes(-1, -2)[..., None, :, :])
        products = product(build, rows, columns)
        return total(build, products, table_of(products.shape, [len(stack) + 2], keep=False))
    x, fixed = (b, a) if b.terms else (a, b)
    if math.prod(fixed.shape[:-2]) > 1:
        fixed = build.broadcast(fixed, stack + fixed.shape[-2:])
    weights = constants.reshaped(fixed.bias, [-1, *fixed.shape[-2:]])
    matrices = weights.shape[0]
    repeats = math.prod(stack) // matrices
    if b.terms:
        linear = AxisProduct(matrices, repeats, depth, height, width)
    else:
        linear = AxisProduct(matrices, repeats * height, depth, width, 1)
        weights = rearranged(weights, lambda array: array.swapaxes(1, 2))
    x = build.broadcast(x, stack + x.shape[-2:])
    if linear.inputs == depth:
        return build.mapped(x, Dense(depth, linear.outputs), weights[0]).reshaped([*stack, height, width])
    return build.mapped(x, linear, weights).reshaped([*stack, height, width])


OPERATORS: dict[str, Operator] = {
    "Add": numeric(lambda build, x, y: build.added(x, y), np.add),
    "Div": numeric(quotient, truncated_quotient),
    "Gemm": gemm,
    "MatMul": lambda build, node: matmul(build, *node.reals(2)),
    "Mean": lambda build, node: build.scaled(sum_(build, node), constants.reciprocal(np.array(node.arity))),
    "Mul": numeric(product, np.multiply),
    "Neg": numeric(lambda build, x: build.scaled(x, np.array(-1.0)), np.negative, 1),
    "Sub": numeric(lambda build, x, y: build.subtracted(x, y), np.subtract),
    "Sum": sum_,
}
