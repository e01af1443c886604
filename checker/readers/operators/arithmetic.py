"""Elementwise arithmetic, and matrix products."""

import math
from functools import reduce

import numpy as np

from checker.arithmetic.rational import rearranged
from checker.errors import InputError
from checker.maps.linear import AxisProduct, Dense
from checker.readers import constants
from checker.readers.builder import Builder, Tensor, entries
from checker.readers.node import Node
from checker.readers.nonlinear import product, quotient
from checker.readers.operators.folding import on_integers, truncated_quotient
from checker.readers.operators.reductions import reduced


def add(build: Builder, node: Node) -> Tensor:
    x, y = node.alike(0, 1)
    return build.added(x, y) if x.dtype.kind == "f" else on_integers(build, node, np.add)


def sub(build: Builder, node: Node) -> Tensor:
    x, y = node.alike(0, 1)
    return build.subtracted(x, y) if x.dtype.kind == "f" else on_integers(build, node, np.subtract)


def neg(build: Builder, node: Node) -> Tensor:
    x = node.tensor(0)
    return build.scaled(x, np.array(-1.0)) if x.dtype.kind == "f" else on_integers(build, node, np.negative, 1)


def mul(build: Builder, node: Node) -> Tensor:
    """Both factors may vary. A product of equal entries is a square."""
    x, y = node.alike(0, 1)
    if x.dtype.kind != "f":
        return on_integers(build, node, np.multiply)
    return product(build, x, y)


def div(build: Builder, node: Node) -> Tensor:
    """The product with the reciprocal. A constant divisor has no zero. Integers are truncated."""
    x, y = node.alike(0, 1)
    return quotient(build, x, y) if x.dtype.kind == "f" else on_integers(build, node, truncated_quotient)


def sum_(build: Builder, node: Node) -> Tensor:
    node.real(0)
    return reduce(build.added, node.alike(*range(node.arity)))


def mean(build: Builder, node: Node) -> Tensor:
    return build.scaled(sum_(build, node), constants.reciprocal(np.array(node.arity)))


def matmul(build: Builder, node: Node) -> Tensor:
    """Both factors may vary. A product of equal entries is a square."""
    node.alike(0, 1)
    return _matrix_product(build, node.real(0), node.real(1))


def _matrix_product(build: Builder, a: Tensor, b: Tensor) -> Tensor:
    if not a.shape or not b.shape:
        raise InputError("an operand is a scalar")
    # A vector is a matrix with one more axis, which the result then lacks.
    left = a if len(a.shape) > 1 else a.reshaped([1, a.size])
    right = b if len(b.shape) > 1 else b.reshaped([b.size, 1])
    result = _product(build, left, right)
    columns = b.shape[-1:] if len(b.shape) > 1 else ()
    return result.reshaped(result.shape[:-2] + a.shape[-2:-1] + columns)


def gemm(build: Builder, node: Node) -> Tensor:
    """Both factors may vary. A product of equal entries is a square."""
    node.alike(*range(3 if node.has(2) else 2))
    a, b = node.real(0), node.real(1)
    if (len(a.shape) != 2 and node.opset < 29) or len(b.shape) != 2:
        raise InputError(f"its operands must be matrices, not {list(a.shape)} and {list(b.shape)}")
    a = build.moved(a, np.matrix_transpose) if node.flag("transA") and len(a.shape) > 1 else a
    b = build.moved(b, np.transpose) if node.flag("transB") else b
    result = build.scaled(_matrix_product(build, a, b), node.number("alpha", 1))
    beta = node.number("beta", 1)
    if not node.has(2):
        return result
    return build.added(result, build.scaled(build.broadcast(node.real(2), result.shape), beta))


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
        return reduced(build, product(build, rows, columns), [len(stack) + 2], keep=False, mean=False)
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
