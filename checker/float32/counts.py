"""How many summands and roundings each linear operator adds to a run."""

import math
import operator
from collections.abc import Sequence
from functools import reduce

import numpy as np
from onnx import AttributeProto, NodeProto, helper

from checker.arithmetic.rational import approximate
from checker.errors import InputError
from checker.float32.runs import Count, Run, sized
from checker.readers import constants
from checker.readers.builder import Tensor

MOVES = (
    *("Cast", "CastLike", "Concat", "Constant", "ConstantOfShape", "Dropout", "Expand", "Flatten", "Gather"),
    *("Identity", "Neg", "Pad", "Reshape", "Resize", "Slice", "Split", "Squeeze", "Tile", "Transpose", "Unsqueeze"),
    *("Upsample", "Where"),
)
SUMS = "Add", "Sub", "Sum", "Mean"
PRODUCTS = "Conv", "ConvTranspose", "Div", "Gemm", "MatMul", "Mul"
MEANS = "AveragePool", "GlobalAveragePool", "ReduceMean"
LINEAR = *MOVES, *SUMS, *PRODUCTS, *MEANS, "ReduceSum", "BatchNormalization", "Scaler"

PRODUCT = Count(factors=1)
QUOTIENT = Count(factors=2)  # it may be a product with the rounded reciprocal
NORMALIZER = Count(factors=8)  # a sum, a root, a reciprocal and two products, with a few more for a quick root
LEAST_VARIANCE = 2.0**-100  # with epsilon; a flushed part of it is then less than one rounding


def attribute(proto: NodeProto, name: str, default: object) -> object:
    return next((helper.get_attribute_value(given) for given in proto.attribute if given.name == name), default)


def scales(proto: NodeProto) -> Count:
    """The node's attributes, as factors."""
    kinds = AttributeProto.FLOAT, AttributeProto.FLOATS
    values = [np.array(helper.get_attribute_value(given)) for given in proto.attribute if given.type in kinds]
    return reduce(operator.mul, map(sized, values), Count())


def depth(proto: NodeProto, operands: Sequence[Tensor], result: Tensor) -> int:
    """The most entries of the first operand that one entry of the result sums."""
    match proto.op_type:
        case "Mul" | "Div":
            return 1
        case "MatMul":
            return operands[0].shape[-1]
        case "Gemm":
            return operands[1].shape[bool(attribute(proto, "transB", 0))]
        case "Conv":
            return math.prod(operands[1].shape[1:])
        case "ConvTranspose":
            return operands[1].size // operands[1].shape[1]
        case "AveragePool":
            return int(np.prod(np.array(attribute(proto, "kernel_shape", []))))
    return operands[0].size // max(result.size, 1)


def counted(proto: NodeProto, operands: Sequence[Run], result: Tensor) -> Count:
    """Of a linear operator's result. The operands are those that are given, in order."""
    name, counts, sizes = proto.op_type, [run.count for run in operands], [run.size for run in operands]
    if name in MOVES:
        return reduce(operator.or_, (run.count for run in operands if run.size.dtype.kind == "f"), scales(proto))
    if name in SUMS:
        return reduce(operator.add, counts) * (QUOTIENT if name == "Mean" else Count())
    if name == "Scaler":
        return (counts[0] + Count()) * PRODUCT * scales(proto)
    if name == "BatchNormalization":
        x, scale, shift, mean, variance = counts
        squares = approximate(sizes[4].bias) + attribute(proto, "epsilon", 1e-5)
        if squares.min() < LEAST_VARIANCE:
            raise InputError("a variance plus epsilon is too near 0 for float32")
        return (x + mean) * scale * (variance | scales(proto)) * sized(squares**-0.5) * NORMALIZER + shift
    total = counts[0] * Count(depth(proto, sizes, result))
    if name not in PRODUCTS:
        return total * (QUOTIENT if name in MEANS else Count())
    if name == "Div":
        return total * counts[1] * sized(constants.reciprocal(sizes[1].bias)) * QUOTIENT
    total = reduce(operator.add, counts[2:], total * counts[1] * PRODUCT)
    scaled = any(attribute(proto, factor, 1) != 1 for factor in ("alpha", "beta"))
    return total * PRODUCT * scales(proto) if scaled else total
