"""Constants, and the integer computations by which exporters derive shapes."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from onnx import AttributeProto

from checker.errors import InputError
from checker.readers.builder import Builder, Tensor, entries
from checker.readers.node import Node, constant, element_type, stored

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


def cast(build: Builder, node: Node) -> Tensor:
    """Only casts that round nothing have a meaning over the reals, apart from truncation to an integer."""
    x, dtype = node.tensor(0), element_type(node.integer("to"))
    node.flag("saturate")  # these two concern only 8-bit floats
    node.choice("round_mode", ["up", "down", "nearest"])
    if x.dtype.kind == dtype.kind == "f" and dtype.itemsize >= x.dtype.itemsize:
        return replace(x, dtype=dtype)
    if not x.terms and isinstance(x.bias, np.ndarray):
        build.spend(x.size)
        wanted = x.bias
        if dtype.kind == "b":
            wanted = np.asarray(wanted != 0)
        elif dtype.kind != "f" and x.dtype.kind == "f":
            wanted = np.asarray(np.trunc(wanted))
        with np.errstate(all="ignore"):
            result = wanted.astype(dtype)
            # Each comparison alone can be fooled: the first by conversion to float64, the second by wrapping.
            if np.array_equal(result, wanted) and np.array_equal(result.astype(wanted.dtype), wanted):
                return constant(result)
    raise InputError(f"a cast from {x.dtype} to {dtype} that may round or overflow is not supported")


def on_integers(build: Builder, node: Node, operation: Callable[..., np.ndarray], arity: int = 2) -> Tensor:
    """Folds an elementwise operation in unbounded integers, and refuses a result that would have wrapped."""
    dtype = node.alike(*range(arity))[0].dtype
    operands = [node.indices(position) for position in range(arity)]
    build.spend(entries(np.broadcast_shapes(*(operand.shape for operand in operands))))
    result = np.asarray(operation(*(operand.astype(object) for operand in operands)), object)
    if np.any(result < np.iinfo(dtype).min) or np.any(result > np.iinfo(dtype).max):
        raise InputError(f"its result overflows {dtype}")
    return constant(result.astype(dtype))


def truncated_quotient(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    if np.any(bottom == 0):
        raise InputError("it divides by zero")
    return abs(top) // abs(bottom) * np.sign(top * bottom)
