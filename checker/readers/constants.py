"""Exact arithmetic on a model's constants. A result is a float array wherever float64 holds it exactly."""

import math
from collections.abc import Sequence

import numpy as np

from checker.arithmetic.rational import Constant, Ratio, Rational, rearranged
from checker.errors import InputError
from checker.maps.linear import AxisProduct
from checker.statement.graph import Linear

MAX_RATIONALS = 2**21  # entries of one constant that floats cannot hold
MAX_BITS = 2**18  # of one exact number
MAX_TOTAL_BITS = 2**30  # of one constant
MAX_PRODUCTS = 2**24  # in one linear map of a constant


def size(constant: Constant) -> int:
    return math.prod(constant.shape)


def surcharge(constant: Constant) -> int:
    """About how many floats more would fit in the memory that it takes."""
    return size(constant) * (4 + constant.denominator.bit_length() // 64) if isinstance(constant, Rational) else 0


def reshaped(constant: Constant, shape: Sequence[int]) -> Constant:
    return rearranged(constant, lambda array: array.reshape(shape))


def broadcast(constant: Constant, shape: Sequence[int]) -> Constant:
    return rearranged(constant, lambda array: np.broadcast_to(array, shape))


def scattered(constant: Constant, positions: np.ndarray, length: int) -> Constant:
    """Zeros, with constant[k] at positions[k] along the first axis. The positions are distinct."""

    def scatter(array: np.ndarray) -> np.ndarray:
        result = np.zeros((length, *array.shape[1:]), array.dtype)
        result[positions] = array
        return result

    return rearranged(constant, scatter)


def all_equal(constant: Constant, value: int) -> bool:
    if isinstance(constant, Rational):
        return bool(np.all(constant.ints == value * constant.denominator))
    return bool(np.all(constant == value))


def signs(constant: Constant) -> np.ndarray:
    return np.asarray(np.sign(constant.ints if isinstance(constant, Rational) else constant), np.float64)


def uniform(vector: Constant) -> bool:
    entries = vector.ints if isinstance(vector, Rational) else vector
    return bool(np.all(entries == entries[:1]))


def concatenate(parts: Sequence[Constant], axis: int = 0) -> Constant:
    arrays = [part for part in parts if isinstance(part, np.ndarray)]
    if len(arrays) == len(parts):
        return np.concatenate(arrays, axis)
    common = Rational.common(_exact(parts, sum(map(size, parts))))
    return common[0].like(np.concatenate([part.ints for part in common], axis))


def add(left: Constant, right: Constant) -> Constant:
    shape = np.broadcast_shapes(left.shape, right.shape)
    for zero, other in (left, right), (right, left):
        if all_equal(zero, 0):
            return broadcast(other, shape)
    if isinstance(left, np.ndarray) and isinstance(right, np.ndarray):
        with np.errstate(all="ignore"):
            total = np.asarray(np.add(left, right, dtype=np.float64))
            # Taking away the operand of larger magnitude is exact, so one of the two tests sees any rounding.
            if np.all((total - left == right) & (total - right == left)):
                return total
    left, right = rearranged(left, _unrepeated), rearranged(right, _unrepeated)
    first, second = _exact([left, right], math.prod(np.broadcast_shapes(left.shape, right.shape)))
    return broadcast(simplest(first + second), shape)


def _unrepeated(array: np.ndarray) -> np.ndarray:
    """Undoes a broadcast, so that a bias costs one rational for each channel and not for each pixel."""
    return array[(*(slice(None if stride else 1) for stride in array.strides), ...)]


def difference(left: Constant, right: Constant) -> Rational:
    """Also of integers and booleans, which floats may not hold."""
    first, second = _exact([left, right], math.prod(np.broadcast_shapes(left.shape, right.shape)))
    return first - second


def summed(vector: Constant, starts: np.ndarray) -> Constant:
    """The sums of consecutive runs."""
    (exact,) = _exact([vector], size(vector))
    return simplest(exact.like(np.add.reduceat(exact.ints, starts)))


def multiply(left: Constant, right: Constant) -> Constant:
    product = cheap_product(left, right)
    if product is not None:
        return product
    first, second = _exact([left, right], math.prod(np.broadcast_shapes(left.shape, right.shape)))
    return simplest(first * second)


def cheap_product(left: Constant, right: Constant) -> Constant | None:
    """The exact product, if it takes no arithmetic on unbounded integers."""
    shape = np.broadcast_shapes(left.shape, right.shape)
    for factor, other in sorted([(left, right), (right, left)], key=lambda pair: size(pair[0])):
        if all_equal(factor, 0):
            return np.zeros(shape)
        if all_equal(factor, 1):
            return broadcast(other, shape)
        if all_equal(factor, -1):
            return broadcast(-other, shape)
    if isinstance(left, Rational) or isinstance(right, Rational):
        return None
    with np.errstate(all="ignore"):
        product = np.asarray(np.multiply(left, right, dtype=np.float64))
        if np.all(left.astype(np.float32) == left) and np.all(right.astype(np.float32) == right):
            return product  # 48 bits, well inside the range
    shifted = (np.abs(np.frexp(left)[0]) == 0.5) | (np.abs(np.frexp(right)[0]) == 0.5)
    normal = np.isfinite(product) & (np.abs(product) > np.finfo(np.float64).tiny)
    return product if np.all(shifted & normal | (left == 0) | (right == 0)) else None


def reciprocal(constant: Constant) -> Constant:
    (exact,) = _exact([constant], size(constant))
    distinct = set(exact.ints.flat)
    if 0 in distinct:
        raise InputError("it divides by zero")
    # The common denominator may be as large as the product of the divisors' odd parts.
    _afford(size(exact), sum((value // (value & -value)).bit_length() for value in distinct))
    return simplest(exact.reciprocal())


def evaluate(linear: Linear, weights: Constant, vector: Constant) -> Constant:
    """A linear map of a constant."""
    summands = linear.depth if isinstance(linear, AxisProduct) else math.prod(weights.shape[1:])
    if summands * linear.outputs > MAX_PRODUCTS:
        raise InputError(f"folding its constants takes more than the limit of {MAX_PRODUCTS:,} products")
    matrix, operand = _exact([weights, vector], max(size(weights), linear.inputs, linear.outputs))
    return simplest(matrix.product(operand, linear.apply(matrix.ints, operand.ints[None])[0]))


def of_ratios(ratios: Sequence[Ratio]) -> Rational:
    common = 1
    for bottom in {bottom for _, bottom in ratios}:
        common = math.lcm(common, bottom)
        _afford(len(ratios), common.bit_length())
    return Rational.of_ratios(ratios)


def simplest(value: Rational) -> Constant:
    """The same numbers as floats if they all are floats, and otherwise in lowest terms."""
    value = value.reduced()
    try:
        nearest = value.nearest()
    except OverflowError:
        raise InputError("a constant is beyond the range of float64") from None
    dyadic = value.denominator.bit_count() == 1
    return nearest if dyadic and all_equal(Rational.of(nearest) - value, 0) else value


def _exact(operands: Sequence[Constant], entries: int) -> list[Rational]:
    """The operands as rationals, provided that a result of so many entries stays within the limits."""
    _afford(entries, 0)
    exact = [Rational.of(operand) for operand in operands]
    numerators = max(max(map(int.bit_length, value.ints.flat), default=0) for value in exact)
    _afford(entries, numerators + sum(map(int.bit_length, {value.denominator for value in exact})))
    return exact


def _afford(entries: int, bits: int) -> None:
    if entries > MAX_RATIONALS or bits > MAX_BITS or entries * bits > MAX_TOTAL_BITS:
        raise InputError(
            f"an exact constant exceeds the limits of {MAX_RATIONALS:,} entries, "
            f"{MAX_BITS:,} bits for each and {MAX_TOTAL_BITS:,} bits in all"
        )
