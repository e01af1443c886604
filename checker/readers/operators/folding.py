"""Constants, and the integer computations by which exporters derive shapes."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from onnx import AttributeProto

from checker.arithmetic.rational import Rational, approximate
from checker.errors import InputError
from checker.readers import constants
from checker.readers.builder import Builder, Tensor, entries
from checker.readers.node import Node, Operator, constant, element_type, stored

LITERALS = {
    "value_float": (AttributeProto.FLOAT, np.float32),
    "value_floats": (AttributeProto.FLOATS, np.float32),
    "value_int": (AttributeProto.INT, np.int64),
    "value_ints": (AttributeProto.INTS, np.int64),
}


def literal(build: Builder, node: Node) -> Tensor:
    for name, (kind, dtype) in LITERALS.items():
        if node.has(name):
            return constant(np.array(node.attribute(name, kind), dtype))
    if not node.has("value"):
        node.finish()  # names the form that was given instead
    return stored(node.attribute("value", AttributeProto.TENSOR))


def constant_of_shape(build: Builder, node: Node) -> Tensor:
    value = constant(np.zeros(1, np.float32))
    if node.has("value"):
        value = stored(node.attribute("value", AttributeProto.TENSOR))
    return build.broadcast(value.reshaped([]), tuple(node.integers(0)))


def shape(build: Builder, node: Node) -> Tensor:
    lengths = node.tensor(0).shape
    return constant(np.array(lengths[node.integer("start", 0) : node.integer("end", len(lengths))], np.int64))


def range_(build: Builder, node: Node) -> Tensor:
    dtype = node.alike(0, 1, 2)[0].dtype
    start, limit, step = Rational.common([Rational.of(constants.reshaped(node.fixed(k), [])) for k in range(3)])
    if not step.ints:
        raise InputError("its step is zero")
    count = max(-((start.ints.item() - limit.ints.item()) // step.ints.item()), 0)
    build.spend(entries([count]))
    values = start.like(start.ints + np.arange(count).astype(object) * step.ints)
    if dtype.kind != "f":
        return constant(values.ints.astype(dtype))
    with np.errstate(all="ignore"):
        first, last, stride = (approximate(value).astype(dtype) for value in (start, limit, step))
        rounded = max(np.ceil((last - first) / stride), 0)
    if rounded != count:
        raise InputError("a range whose length depends on rounding is not supported: runtimes differ on it")
    return Tensor(dtype, constants.simplest(values))


def mod(build: Builder, node: Node) -> Tensor:
    quotient = truncated_quotient if node.flag("fmod") else floored_quotient
    return on_integers(build, node, lambda top, bottom: top - quotient(top, bottom) * bottom)


def cast(build: Builder, node: Node, dtype: np.dtype) -> Tensor:
    """Only casts that round nothing have a meaning over the reals, apart from truncation to an integer."""
    x = node.tensor(0)
    node.flag("saturate")  # these two concern only 8-bit floats
    node.choice("round_mode", ["up", "down", "nearest"])
    # A cast of variables to float32 rounds no more than any operator does.
    if x.terms and dtype.kind == "f" and dtype.itemsize >= min(x.dtype.itemsize, 4):
        return replace(x, dtype=dtype)
    if x.dtype.kind == dtype.kind == "f" and dtype.itemsize >= x.dtype.itemsize:
        return replace(x, dtype=dtype)
    build.spend(x.size)
    wanted = x.bias
    if dtype.kind == "b":
        wanted = np.asarray((wanted.ints if isinstance(wanted, Rational) else wanted) != 0)
    elif dtype.kind != "f" and isinstance(wanted, Rational):
        wanted = constants.simplest(Rational(abs(wanted.ints) // wanted.denominator) * Rational(np.sign(wanted.ints)))
    elif dtype.kind != "f" and x.dtype.kind == "f":
        wanted = np.asarray(np.trunc(approximate(wanted)))
    if not x.terms and isinstance(wanted, np.ndarray):
        with np.errstate(all="ignore"):
            result = wanted.astype(dtype)
            # Each comparison alone can be fooled: the first by conversion to float64, the second by wrapping.
            if np.array_equal(result, wanted) and np.array_equal(result.astype(wanted.dtype), wanted):
                return constant(result)
    raise InputError(f"a cast from {x.dtype} to {dtype} that may round or overflow is not supported")


def numeric(floats: Callable[..., Tensor], integers: Callable[..., np.ndarray], arity: int | None = 2) -> Operator:
    """An operator on floats or on constant integers. An arity of None is any."""

    def operator(build: Builder, node: Node) -> Tensor:
        count = arity or node.arity
        if node.tensor(0).dtype.kind == "f":
            return floats(build, *node.reals(count))
        return on_integers(build, node, integers, count)

    return operator


def on_integers(build: Builder, node: Node, operation: Callable[..., np.ndarray], arity: int = 2) -> Tensor:
    """Folds an elementwise operation in unbounded integers, and refuses a result that would have wrapped."""
    dtype = node.alike(*range(arity))[0].dtype
    operands = [node.indices(position) for position in range(arity)]
    build.spend(entries(np.broadcast_shapes(*(operand.shape for operand in operands))))
    result = np.asarray(operation(*(operand.astype(object) for operand in operands)), object)
    if np.any(result < np.iinfo(dtype).min) or np.any(result > np.iinfo(dtype).max):
        raise InputError(f"its result overflows {dtype}")
    return constant(result.astype(dtype))


def floored_quotient(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    if np.any(bottom == 0):
        raise InputError("it divides by zero")
    return top // bottom


def truncated_quotient(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    return floored_quotient(abs(top), abs(bottom)) * np.sign(top * bottom)


OPERATORS: dict[str, Operator] = {
    "Cast": lambda build, node: cast(build, node, element_type(node.integer("to"))),
    "CastLike": lambda build, node: cast(build, node, node.tensor(1).dtype),
    "Constant": literal,
    "ConstantOfShape": constant_of_shape,
    "Mod": mod,
    "Range": range_,
    "Shape": shape,
    "Size": lambda build, node: constant(np.array(node.tensor(0).size, np.int64)),
}
