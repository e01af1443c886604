"""Functions of each entry."""

from collections.abc import Callable
from functools import partial, reduce

import numpy as np

from checker.arithmetic.rational import Constant, Rational, approximate
from checker.errors import InputError
from checker.readers import constants
from checker.readers.builder import Builder, Tensor, entries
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
from checker.readers.operators.folding import numeric, on_integers
from checker.statement.graph import Activation

PLAIN = "Cos", "Erf", "Exp", "Floor", "Log", "Reciprocal", "Relu", "Sigmoid", "Sign", "Sin", "Softplus", "Sqrt"
FAR = 2.0**16  # a limit of Clip beyond this would swamp the value in the search's floats, if it were added to it
LARGEST = float(np.finfo(np.float32).max)
MAX_EXPONENT = 2**10


def elementwise(function: Callable[..., Tensor], **defaults: float) -> Operator:
    """The function takes x, and then the attributes that have these names and defaults."""
    return lambda build, node: function(build, node.real(0), *(node.number(*entry) for entry in defaults.items()))


def tan(build: Builder, x: Tensor) -> Tensor:
    x = build.shared(x)
    return quotient(build, curve(build, x, Activation.SIN), curve(build, x, Activation.COS))


def prelu(build: Builder, node: Node) -> Tensor:
    x, _ = node.alike(0, 1)
    return leaky(build, node.real(0), constants.broadcast(node.weights(1), x.shape))


def extreme(pair: Callable[..., Tensor], fold: np.ufunc) -> Operator:
    def on_floats(build: Builder, *operands: Tensor) -> Tensor:
        # Constants meet first, where they cost no ReLU.
        return reduce(lambda best, x: _limited(build, pair, x, best), sorted(operands, key=lambda x: bool(x.terms)))

    return numeric(on_floats, lambda *operands: reduce(fold, operands), None)


def clip(build: Builder, node: Node) -> Tensor:
    x = node.tensor(0)
    if node.opset < 11:
        # The defaults are the ends of float32's range, which only a wider type can pass.
        low, high = (
            Tensor(x.dtype, node.number(key, default)) if node.has(key) or x.dtype == np.float64 else None
            for key, default in (("min", -LARGEST), ("max", LARGEST))
        )
    else:
        low, high = (node.alike(0, key)[1].reshaped([]) if node.has(key) else None for key in (1, 2))
    if x.dtype.kind != "f":
        least, most = (np.asarray(limit.bias) if limit else None for limit in (low, high))
        return constant(np.clip(node.indices(0), least, most))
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


def hard_sigmoid(build: Builder, x: Tensor, alpha: Constant, beta: Constant) -> Tensor:
    return _between(build, affine(build, x, alpha, beta), np.zeros(()), np.ones(()))


def elu(build: Builder, x: Tensor, alpha: Constant) -> Tensor:
    """x where it is positive, and alpha * (exp(x) - 1) elsewhere."""
    x = build.shared(x)
    below = rectified(build, affine(build, x, -1))
    decay = affine(build, curve(build, affine(build, below, -1), Activation.EXP), alpha, -alpha)
    return build.added(build.added(x, below), decay)


def selu(build: Builder, x: Tensor, alpha: Constant, gamma: Constant) -> Tensor:
    return build.scaled(elu(build, x, alpha), gamma)


def celu(build: Builder, x: Tensor, alpha: Constant) -> Tensor:
    if constants.signs(alpha) <= 0:
        raise InputError("an alpha that is not positive is not supported")
    return selu(build, build.scaled(x, constants.reciprocal(alpha)), np.ones(()), alpha)


def hard_swish(build: Builder, x: Tensor) -> Tensor:
    x = build.shared(x)
    gate = _between(build, affine(build, x, 1, 3), np.zeros(()), np.array(6.0))
    return build.scaled(product(build, x, gate), Rational(np.array(1), 6))


def softsign(build: Builder, x: Tensor) -> Tensor:
    x = build.shared(x)
    # Two ReLUs, since intervals must see that the divisor is positive.
    size = build.added(rectified(build, x), rectified(build, affine(build, x, -1)))
    return quotient(build, x, affine(build, size, 1, 1))


def swish(build: Builder, x: Tensor, alpha: Constant) -> Tensor:
    x = build.shared(x)
    return product(build, x, curve(build, build.scaled(x, alpha), Activation.SIGMOID))


def mish(build: Builder, x: Tensor) -> Tensor:
    x = build.shared(x)
    return product(build, x, tanh(build, curve(build, x, Activation.SOFTPLUS)))


def gelu(build: Builder, node: Node) -> Tensor:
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
    x, y = node.tensor(0), node.tensor(1)
    if x.dtype.kind != "f":
        entries(np.broadcast_shapes(x.shape, y.shape))
        return on_integers(build, node, partial(_integer_power, exponents=node.indices(1)), 1)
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


def _integer_power(bases: np.ndarray, exponents: np.ndarray) -> np.ndarray:
    if np.any(exponents < 0) or np.any(exponents > MAX_EXPONENT):
        raise InputError(f"a power of integers needs an exponent from 0 to {MAX_EXPONENT:,}")
    if np.any(np.log2(np.maximum(abs(np.asarray(bases, float)), 1)) * exponents > 65):  # before it fills the memory
        raise InputError("its result overflows 64 bits")
    return bases ** exponents.astype(object)


def _power(build: Builder, x: Tensor, exponent: Rational) -> Tensor:
    ((top, bottom),) = exponent.ratios()
    if abs(top) > MAX_EXPONENT * bottom:
        raise InputError(f"an exponent exceeds the limit of {MAX_EXPONENT:,}")
    if bottom <= 2:
        return whole_power(build, x if bottom == 1 else curve(build, x, Activation.SQRT), top)
    return curve(build, build.scaled(curve(build, x, Activation.LOG), constants.simplest(exponent)), Activation.EXP)


OPERATORS: dict[str, Operator] = {
    **{name: elementwise(partial(curve, activation=Activation(name.lower()))) for name in PLAIN},
    "Abs": numeric(lambda build, x: leaky(build, x, np.array(-1.0)), np.abs, 1),
    "Ceil": elementwise(lambda build, x: affine(build, curve(build, affine(build, x, -1), Activation.FLOOR), -1)),
    "Celu": elementwise(celu, alpha=1),
    "Clip": clip,
    "Elu": elementwise(elu, alpha=1),
    "Gelu": gelu,
    "HardSigmoid": elementwise(hard_sigmoid, alpha=0.2, beta=0.5),
    "HardSwish": elementwise(hard_swish),
    "LeakyRelu": elementwise(leaky, alpha=0.01),
    "Max": extreme(maximum, np.maximum),
    "Min": extreme(minimum, np.minimum),
    "Mish": elementwise(mish),
    "PRelu": prelu,
    "Pow": pow_,
    "Selu": elementwise(selu, alpha=1.67326319217681884765625, gamma=1.05070102214813232421875),
    "Softsign": elementwise(softsign),
    "Swish": elementwise(swish, alpha=1),
    "Tan": elementwise(tan),
    "Tanh": elementwise(tanh),
}
