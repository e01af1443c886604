"""Nonlinear functions of constants: exact where the value is rational, and otherwise enclosed."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from checker.arithmetic.rational import Constant, Rational, rearranged
from checker.errors import InputError
from checker.readers import constants
from checker.statement.graph import Activation

BITS = 128  # of an irrational weight, after the point
UNIT = Rational(np.array(1), 1 << BITS)

# The one rational argument at which each of these has a rational value, and that value.
RATIONAL_POINTS = {
    Activation.SIGMOID: (0, 0.5),
    Activation.ERF: (0, 0.0),
    Activation.EXP: (0, 1.0),
    Activation.SIN: (0, 0.0),
    Activation.COS: (0, 1.0),
    Activation.LOG: (1, 0.0),
}

isqrt = np.frompyfunc(math.isqrt, 1, 1)


def exactly(activation: Activation, x: Constant) -> Constant | None:
    """The function of each entry, unless one of the values is irrational."""
    if not constants.size(x):
        return x
    match activation:
        case Activation.IDENTITY | Activation.INTEGER:
            return x
        case Activation.RELU:
            return rearranged(x, lambda array: np.where(array > 0, array, 0))
        case Activation.SIGN:
            return constants.signs(x)
        case Activation.FLOOR:
            if isinstance(x, Rational):
                return constants.simplest(Rational(x.ints // x.denominator))
            return np.asarray(np.floor(x))
        case Activation.SQUARE:
            return constants.multiply(x, x)
        case Activation.CUBE:
            return constants.multiply(x, constants.multiply(x, x))
        case Activation.RECIPROCAL:
            return constants.reciprocal(x)
        case Activation.SQRT:
            return _root(Rational.of(x))
        case Activation.LOG if np.any(constants.signs(x) <= 0):
            raise InputError("it takes the logarithm of a constant that is not positive")
    if activation in RATIONAL_POINTS and constants.all_equal(x, RATIONAL_POINTS[activation][0]):
        return np.full(x.shape, RATIONAL_POINTS[activation][1])
    return None


def _root(squares: Rational) -> Constant | None:
    if np.any(squares.ints < 0):
        raise InputError("it takes the root of a negative constant")
    radicands = squares.ints * squares.denominator  # sqrt(p / q) = sqrt(p * q) / q
    roots = isqrt(radicands)
    return constants.simplest(squares.like(roots)) if np.all(roots * roots == radicands) else None


def over_roots(tops: Rational, squares: Rational) -> tuple[Rational, Rational | None]:
    """The quotients tops / sqrt(squares), and how far off they may be."""
    if (roots := _root(squares)) is not None:
        return tops * Rational.of(constants.reciprocal(roots)), None
    # The floor of a root is the integer root of the floor, so each magnitude is less than one unit short.
    scaled = (tops.ints**2 * squares.denominator << 2 * BITS) // (tops.denominator**2 * squares.ints)
    quotients = UNIT.like(isqrt(scaled) * np.sign(tops.ints))
    constants.simplest(quotients)  # refuses what is out of range
    return quotients, UNIT


def enclosed(function: Callable[[Any, Any], Any], x: Constant) -> tuple[Rational, Rational]:
    """A function of each entry, written for mpmath's interval context, and how far off the values may be."""
    from mpmath.ctx_iv import MPIntervalContext

    context = MPIntervalContext()
    context.prec = 2 * BITS
    ratios = Rational.of(x).ratios()
    # Truncation moves each end by less than a unit.
    ends = {}
    for top, bottom in set(ratios):
        interval = function(context, context.mpf(top) / bottom) * UNIT.denominator
        ends[top, bottom] = int(interval.a), int(interval.b)
    values = np.array([ends[ratio][0] for ratio in ratios], object).reshape(x.shape)
    return UNIT.like(values), UNIT.like(np.array(1 + max(high - low for low, high in ends.values())))
