"""Comparisons and choices. A truth that depends on the inputs is a value of 0 or 1."""

from dataclasses import replace

import numpy as np

from checker.arithmetic.rational import approximate
from checker.readers import constants
from checker.readers.builder import Builder, Tensor, entries
from checker.readers.node import Node, Operator, constant
from checker.readers.nonlinear import affine, curve, product, rectified
from checker.statement.graph import Activation


def comparison(holds: np.ufunc) -> Operator:
    def compare(build: Builder, node: Node) -> Tensor:
        x, y = node.alike(0, 1)
        build.spend(entries(np.broadcast_shapes(x.shape, y.shape)))
        if not x.terms and not y.terms:
            return constant(holds(constants.signs(constants.difference(x.bias, y.bias)), 0))
        sign = curve(build, build.subtracted(node.real(0), node.real(1)), Activation.SIGN)
        below, tied, above = holds([-1, 0, 1], 0).astype(float).tolist()
        falls = affine(build, rectified(build, affine(build, sign, -1)), below - tied)
        truth = build.added(falls, affine(build, rectified(build, sign), above - tied, tied))
        return replace(truth, dtype=np.dtype(bool)) if truth.terms else constant(approximate(truth.bias) != 0)

    return compare


def logical(operation: np.ufunc) -> Operator:
    def fold(build: Builder, node: Node) -> Tensor:
        operands = [node.truths(position) for position in range(operation.nin)]
        build.spend(entries(np.broadcast_shapes(*(operand.shape for operand in operands))))
        return constant(operation(*operands))

    return fold


def where(build: Builder, node: Node) -> Tensor:
    condition, (x, y) = node.tensor(0), node.alike(1, 2)
    entries(np.broadcast_shapes(condition.shape, x.shape, y.shape))
    if condition.terms and condition.dtype.kind == "b":
        y = build.shared(node.real(2))
        return build.added(y, product(build, build.subtracted(x, y), replace(condition, dtype=y.dtype)))
    chosen, both = node.truths(0), build.concatenated([x.reshaped([-1]), y.reshaped([-1])], 0)
    return build.moved(both, lambda a: np.where(chosen, a[: x.size].reshape(x.shape), a[x.size :].reshape(y.shape)))


OPERATORS: dict[str, Operator] = {
    "And": logical(np.logical_and),
    "Equal": comparison(np.equal),
    "Greater": comparison(np.greater),
    "GreaterOrEqual": comparison(np.greater_equal),
    "Less": comparison(np.less),
    "LessOrEqual": comparison(np.less_equal),
    "Not": logical(np.logical_not),
    "Or": logical(np.logical_or),
    "Where": where,
    "Xor": logical(np.logical_xor),
}
