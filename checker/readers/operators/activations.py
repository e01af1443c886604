"""Functions of each entry."""

from collections.abc import Callable
from functools import reduce

import numpy as np

from checker.arithmetic.rational import Constant, Rational, approximate
from checker.errors import InputError
from checker.readers import constants
from checker.readers.builder import Builder, Tensor
from checker.readers.exact import enclosed, over_roots
from checker.readers.node import Node, Operator, constant
from checker.readers.nonlinear import (
    affine,
    curve,
    interleaved,
    leaky,
    maximum,
    minimum,
    nearly_scaled,
    product,
    quotient,
    rectified,
    subset,
    tanh,
    whole_power,
)
from checker.readers.operators.folding import on_integers
from checker.statement.graph import Activation

FAR = 2.0**16  # a limit of Clip beyond this would swamp the value in the search's floats, if it were added to it
MAX_EXPONENT = 2**10


def plain(activation: Activation) -> Operator:
    def function(build: Builder, node: Node) -> Tensor:
        """An activation of its own."""
        return curve(build, node.real(0), activation)

    return function


def tanh_(build: Builder, node: Node) -> Tensor:
    """`2 sigmoid(2x) - 1`."""
    return tanh(build, node.real(0))


def tan(build: Builder, node: Node) -> Tensor:
    """`sin(x) / cos(x)`."""
    x = build.shared(node.real(0))
    return quotient(build, curve(build, x, Activation.SIN), curve(build, x, Activation.COS))


def ceil(build: Builder, node: Node) -> Tensor:
    """`-floor(-x)`."""
    return affine(build, curve(build, affine(build, node.real(0), -1), Activation.FLOOR), -1)


def abs_(build: Builder, node: Node) -> Tensor:
    """One ReLU for each entry. A slope is a constant."""
    x = node.tensor(0)
    return leaky(build, x, np.array(-1.0)) if x.dtype.kind == "f" else on_integers(build, node, np.abs, 1)


def leaky_relu(build: Builder, node: Node) -> Tensor:
    """One ReLU for each entry. A slope is a constant."""
    return leaky(build, node.real(0), node.number("alpha", 0.01))


def prelu(build: Builder, node: Node) -> Tensor:
    """One ReLU for each entry. A slope is a constant."""
    x, _ = node.alike(0, 1)
    return leaky(build, node.real(0), constants.broadcast(node.weights(1), x.shape))


def max_(build: Builder, node: Node) -> Tensor:
    """One ReLU for each comparison, as `b + relu(a - b)`."""
    return _extreme(build, node, maximum, np.maximum)


def min_(build: Builder, node: Node) -> Tensor:
    """One ReLU for each comparison, as `b + relu(a - b)`."""
    return _extreme(build, node, minimum, np.minimum)


def _extreme(build: Builder, node: Node, pair: Callable[..., Tensor], fold: np.ufunc) -> Tensor:
    if node.tensor(0).dtype.kind != "f":
        return on_integers(build, node, lambda *operands: reduce(fold, operands), node.arity)
    # Constants meet first, where they cost no ReLU.
    operands = sorted(node.alike(*range(node.arity)), key=lambda x: bool(x.terms))
    return reduce(lambda best, x: _limited(build, pair, x, best), operands)


def clip(build: Builder, node: Node) -> Tensor:
    """One ReLU for each limit."""
    x = node.tensor(0)
    if node.opset < 11:
        low, high = (Tensor(x.dtype, node.number(key, 0)) if node.has(key) else None for key in ("min", "max"))
    else:
        low, high = (node.alike(0, key)[1].reshaped([]) if node.has(key) else None for key in (1, 2))
    if x.dtype.kind != "f":
        least, most = (np.asarray(limit.bias) if limit else None for limit in (low, high))
        return constant(np.asarray(np.clip(node.indices(0), least, most)))
    if low and high and _near(low) and _near(high) and constants.signs(constants.add(high.bias, -low.bias)) > 0:
        return _between(build, x, low.bias, high.bias)
    x = _limited(build, maximum, x, low) if low else x
    return _limited(build, minimum, x, high) if high else x


def _near(limit: Tensor) -> bool:
    return not limit.terms and bool(np.all(abs(approximate(limit.bias)) <= FAR))


def _limited(build: Builder, pair: Callable[..., Tensor], x: Tensor, limit: Tensor) -> Tensor:
    return pair(build, x, limit) if _near(limit) else pair(build, limit, x)


def _between(build: Builder, x: Tensor, low: Constant, high: Constant) -> Tensor:
    """low + relu(x - low) - relu(x - high), with both ReLUs in one block."""
    limits = constants.concatenate([constants.reshaped(limit, [1, 1]) for limit in (low, high)])
    ramps = rectified(build, affine(build, build.shared(x).reshaped([1, -1]), 1, -limits))
    rising, falling = (build.picked(ramps, index) for index in np.arange(ramps.size).reshape(2, *x.shape))
    return affine(build, build.subtracted(rising, falling), 1, low)


def hard_sigmoid(build: Builder, node: Node) -> Tensor:
    """One ReLU for each limit."""
    line = affine(build, node.real(0), node.number("alpha", 0.2), node.number("beta", 0.5))
    return _between(build, line, np.zeros(()), np.ones(()))


def hard_swish(build: Builder, node: Node) -> Tensor:
    """The product of `x` and a function of it."""
    x = build.shared(node.real(0))
    gate = _between(build, affine(build, x, 1, 3), np.zeros(()), np.array(6.0))
    return build.scaled(product(build, x, gate), Rational(np.array(1), 6))


def elu(build: Builder, node: Node) -> Tensor:
    """A ReLU and an exponential. `Celu` needs a positive `alpha`."""
    return _exponential(build, node.real(0), node.number("alpha", 1))


def selu(build: Builder, node: Node) -> Tensor:
    """A ReLU and an exponential. `Celu` needs a positive `alpha`."""
    y = _exponential(build, node.real(0), node.number("alpha", 1.67326319217681884765625))
    return build.scaled(y, node.number("gamma", 1.05070102214813232421875))


def celu(build: Builder, node: Node) -> Tensor:
    """A ReLU and an exponential. `Celu` needs a positive `alpha`."""
    alpha = node.number("alpha", 1)
    if constants.signs(alpha) <= 0:
        raise InputError("an alpha that is not positive is not supported")
    return build.scaled(
        _exponential(build, build.scaled(node.real(0), constants.reciprocal(alpha)), np.ones(())), alpha
    )


def _exponential(build: Builder, x: Tensor, alpha: Constant) -> Tensor:
    """x where it is positive, and alpha * (exp(x) - 1) elsewhere."""
    x = build.shared(x)
    below = rectified(build, affine(build, x, -1))
    decay = affine(build, curve(build, affine(build, below, -1), Activation.EXP), alpha, -alpha)
    return build.added(build.added(x, below), decay)


def softsign(build: Builder, node: Node) -> Tensor:
    """The product of `x` and a function of it."""
    x = build.shared(node.real(0))
    # Two ReLUs, since intervals must see that the divisor is positive.
    size = build.added(rectified(build, x), rectified(build, affine(build, x, -1)))
    return quotient(build, x, affine(build, size, 1, 1))


def swish(build: Builder, node: Node) -> Tensor:
    """The product of `x` and a function of it."""
    x = build.shared(node.real(0))
    return product(build, x, curve(build, build.scaled(x, node.number("alpha", 1)), Activation.SIGMOID))


def mish(build: Builder, node: Node) -> Tensor:
    """The product of `x` and a function of it."""
    x = build.shared(node.real(0))
    return product(build, x, tanh(build, curve(build, x, Activation.SOFTPLUS)))


def gelu(build: Builder, node: Node) -> Tensor:
    """The product of `x` and a function of it."""
    x = build.shared(node.real(0))
    if node.choice("approximate", ["none", "tanh"]) == "tanh":
        cubic = build.added(x, build.scaled(curve(build, x, Activation.CUBE), Rational(np.array(44715), 10**6)))
        factor = enclosed(lambda iv, eight: iv.sqrt(eight / iv.pi), np.array(8.0))
        gate = curve(build, nearly_scaled(build, cubic, *factor), Activation.SIGMOID)
    else:
        factor_ = over_roots(Rational(np.array(1)), Rational(np.array(2)))
        gate = affine(build, curve(build, nearly_scaled(build, x, *factor_), Activation.ERF), 0.5, 0.5)
    return product(build, x, gate)


def pow_(build: Builder, node: Node) -> Tensor:
    """A constant exponent is at most 1,024 in size. Whole numbers and halves become squares, cubes, products, a root
    and a reciprocal. Any other power is `exp(y log x)`, which needs `x > 0`.
    """
    x, y = node.tensor(0), node.tensor(1)
    if x.dtype.kind != "f":
        if np.any(node.indices(1) < 0) or np.any(node.indices(1) > MAX_EXPONENT):
            raise InputError(f"a power of integers needs an exponent from 0 to {MAX_EXPONENT:,}")
        return on_integers(build, node, lambda base: base ** node.indices(1).astype(object), 1)
    if y.terms:
        if x.terms:
            logarithm = product(build, y, curve(build, x, Activation.LOG))
        elif np.any(constants.signs(x.bias) <= 0):
            raise InputError("a constant base must be positive")
        else:
            logarithm = nearly_scaled(build, y, *enclosed(lambda iv, base: iv.log(base), x.bias))
        power = curve(build, logarithm, Activation.EXP)
        return Tensor(x.dtype, power.bias, power.terms)
    shape = np.broadcast_shapes(x.shape, y.shape)
    exponents = Rational.of(y.bias)
    if len(distinct := sorted(set(exponents.ints.flat))) > MAX_EXPONENT:
        raise InputError(f"it has more than the limit of {MAX_EXPONENT:,} distinct exponents")
    if len(distinct) == 1:
        return build.broadcast(_power(build, x, exponents.like(np.array(distinct[0], object))), shape)
    x, groups = build.broadcast(build.shared(x), shape), np.broadcast_to(exponents.ints, shape)
    parts = [_power(build, subset(build, x, groups == top), exponents.like(np.array(top, object))) for top in distinct]
    return interleaved(build, parts, groups).reshaped(shape)


def _power(build: Builder, x: Tensor, exponent: Rational) -> Tensor:
    ((top, bottom),) = exponent.ratios()
    if abs(top) > MAX_EXPONENT * bottom:
        raise InputError(f"an exponent exceeds the limit of {MAX_EXPONENT:,}")
    if bottom <= 2:
        return whole_power(build, x if bottom == 1 else curve(build, x, Activation.SQRT), top)
    return curve(build, build.scaled(curve(build, x, Activation.LOG), constants.simplest(exponent)), Activation.EXP)
