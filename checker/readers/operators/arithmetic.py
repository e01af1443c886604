"""Elementwise arithmetic, matrix products and Relu."""

import math

import numpy as np

from checker.errors import InputError
from checker.graph import Activation
from checker.linear import AxisProduct, Dense
from checker.rational import rearranged
from checker.readers import constants
from checker.readers.builder import Builder, Tensor, entries
from checker.readers.node import Node
from checker.readers.operators.folding import on_integers, truncated_quotient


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
    x, y = node.alike(0, 1)
    if x.dtype.kind != "f":
        return on_integers(build, node, np.multiply)
    _require_linear(x, y)
    return build.scaled(y, x.bias) if y.terms else build.scaled(x, y.bias)


def div(build: Builder, node: Node) -> Tensor:
    x, _ = node.alike(0, 1)
    if x.dtype.kind != "f":
        return on_integers(build, node, truncated_quotient)
    return build.scaled(x, constants.reciprocal(node.weights(1)))


def relu(build: Builder, node: Node) -> Tensor:
    return rectified(build, node.real(0))


def rectified(build: Builder, x: Tensor) -> Tensor:
    if x.terms:
        return build.activated(x, Activation.RELU)
    build.spend(x.size)
    return Tensor(x.dtype, rearranged(x.bias, lambda array: np.where(array > 0, array, 0)))


def matmul(build: Builder, node: Node) -> Tensor:
    node.alike(0, 1)
    a, b = node.real(0), node.real(1)
    if not a.shape or not b.shape:
        raise InputError("an operand is a scalar")
    # A vector is a matrix with one more axis, which the result then lacks.
    left = a if len(a.shape) > 1 else a.reshaped([1, a.size])
    right = b if len(b.shape) > 1 else b.reshaped([b.size, 1])
    product = _product(build, left, right)
    columns = b.shape[-1:] if len(b.shape) > 1 else ()
    return product.reshaped(product.shape[:-2] + a.shape[-2:-1] + columns)


def gemm(build: Builder, node: Node) -> Tensor:
    node.alike(*range(3 if node.has(2) else 2))
    a, b = node.real(0), node.real(1)
    if len(a.shape) != 2 or len(b.shape) != 2:
        raise InputError(f"its operands must be matrices, not {list(a.shape)} and {list(b.shape)}")
    a = build.moved(a, np.transpose) if node.flag("transA") else a
    b = build.moved(b, np.transpose) if node.flag("transB") else b
    product = build.scaled(_product(build, a, b), node.number("alpha", 1))
    beta = node.number("beta", 1)
    if not node.has(2):
        return product
    return build.added(product, build.scaled(build.broadcast(node.real(2), product.shape), beta))


def _require_linear(x: Tensor, y: Tensor) -> None:
    if x.terms and y.terms:
        raise InputError("a product of two variable tensors is not supported")


def _product(build: Builder, a: Tensor, b: Tensor) -> Tensor:
    """The product of two stacks of matrices, at least one of them constant."""
    _require_linear(a, b)
    (height, depth), width = a.shape[-2:], b.shape[-1]
    if depth != b.shape[-2] or not a.size or not b.size:
        raise InputError(f"the shapes {list(a.shape)} and {list(b.shape)} cannot be multiplied")
    stack = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    entries([*stack, height, width])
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
