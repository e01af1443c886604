"""Lowers a model as float32 runs it: the graph over the reals, with a slack wherever a run of linear operators ends.

A run ends at a nonlinear operator or an output. Blocks inside a run, and inside the lowering of one operator, hold
exact values. With no slack the graph is therefore the same function as the one over the reals.
"""

import math
import operator
from collections.abc import Sequence
from dataclasses import replace
from functools import partial, reduce

import numpy as np
from onnx import NodeProto

from checker.arithmetic.rational import Rational
from checker.errors import InputError
from checker.float32.counts import LINEAR, MOVES, PRODUCT, PRODUCTS, QUOTIENT, attribute, counted, depth, scales
from checker.float32.runs import PRECISION, Count, Run, Sizes, absolute
from checker.readers.builder import Tensor
from checker.readers.lowering import Lowering, applied, lower
from checker.readers.model import Model
from checker.readers.node import Node
from checker.readers.operators.reductions import softmax_axes
from checker.readers.pruning import connected
from checker.statement.graph import Activation, Graph
from checker.statement.stated import GATED, LEAST, ROWS, Errors

# These round nothing. A flushed operand only gives the flushed result, which the operand's slack has room for.
SELECTIONS = "Abs", "Clip", "GlobalMaxPool", "Max", "MaxPool", "Min", "ReduceMax", "ReduceMin", "Relu", "Where"
STEPS = "Ceil", "Floor", "Sign", "Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual", "Cast", "CastLike"
PIECEWISE = "LeakyRelu", "PRelu", "ReduceL1", "ReduceSumSquare"  # each starts a run of its own
BASIC = "Add", "Sub", "Mul", "Div", "Sqrt"  # IEEE 754 has each return a result that it can hold as it is
PARAMETRIC = "BatchNormalization", "PRelu", "Resize", "Upsample"  # not linear in their later operands
TINY = float(np.finfo(np.float32).tiny)

Operands = Sequence[Tensor | None]


class Float32(Lowering):
    def __init__(self, inputs: int, stored_bytes: int, opset: int, errors: Errors, limits_rounded: bool) -> None:
        super().__init__(inputs, stored_bytes, opset)
        self.errors, self.limits_rounded, self.sizes = errors, limits_rounded, Sizes(0, stored_bytes)
        self.runs: dict[str, Run] = {}  # of the tensors that are not exact copies of blocks or of constants
        self.ended: dict[str, Tensor] = {}
        self.flushable = False  # whether a subnormal constant may reach an output with no slack on the way

    def entered(self, name: str, x: Tensor) -> None:
        require_float32(name, x)
        if x.terms:  # the cast of an input is its first rounding
            self.runs[name] = replace(Run.of(x), count=Count(factors=1))

    def results(self, proto: NodeProto, operands: Operands) -> list[Tensor]:
        name, given = proto.op_type, [(k, x) for k, x in zip(proto.input, operands, strict=True) if x is not None]
        if name in ("Shape", "Size"):
            return super().results(proto, operands)
        if name in PARAMETRIC and any(k in self.runs for k, _ in given[1:]):
            raise InputError("float32 semantics need its parameters as stored constants, which no runtime rounds")
        if name in ("Resize", "Upsample") and attribute(proto, "mode", b"nearest") != b"nearest":
            raise InputError("interpolation has no float32 semantics: runtimes differ on its weights")
        fixed = not any(x.terms or k in self.runs for k, x in given)
        copies = name in MOVES or name in SELECTIONS
        held = (fixed or copies) and all(x.dtype.kind != "f" or x.terms or is_held(x) for _, x in given)
        self.flushable |= copies and (not held or any(0 < abs(value.f) < TINY for value in proto.attribute))
        if fixed and (held or name in MOVES):
            results = super().results(proto, operands)
            if all(is_exact(name, result) and (held or result.dtype.kind == "f") for result in results):
                return self.checked(proto, results)
        if name == "Relu" and given[0][0] in self.runs:  # in one block with the end of its run
            return [self.block(given[0][1], self.runs[given[0][0]], Activation.RELU)]
        if self.is_linear(proto, given):
            return self.checked(proto, self.continued(proto, operands))
        rounded = [x and self.rounded(k, x, name in SELECTIONS) for k, x in zip(proto.input, operands, strict=True)]
        (result,) = self.checked(proto, super().results(proto, rounded))
        return [self.started(proto, [x for x in rounded if x is not None], result)]

    def checked(self, proto: NodeProto, results: list[Tensor]) -> list[Tensor]:
        for name, result in zip(proto.output, results, strict=False):
            require_float32(name, result)
        return results

    def run(self, name: str, x: Tensor) -> Run:
        return self.runs.get(name) or Run.of(x)

    def is_linear(self, proto: NodeProto, given: list[tuple[str, Tensor]]) -> bool:
        """As it is written: x - x varies."""
        varying = [bool(self.runs[k].size.terms if k in self.runs else x.terms) for k, x in given]
        match proto.op_type:
            case "Where":
                return not any(varying[:1])
            case "Cast" | "CastLike":  # unless it truncates a rounded constant
                return any(varying[:1])
            case "Div":
                return not any(varying[1:]) and not any(k in self.runs for k, _ in given[1:])
        return proto.op_type in LINEAR and not (proto.op_type in PRODUCTS and all(varying[:2]))

    def continued(self, proto: NodeProto, operands: Operands) -> list[Tensor]:
        """A linear operator adds to the runs of its operands."""
        results = super().results(proto, operands)
        if proto.op_type in MOVES and self.runs.keys().isdisjoint(proto.input):
            return results
        runs = [self.run(name, x) if x else None for name, x in zip(proto.input, operands, strict=True)]
        given = [run for run in runs if run is not None]
        sizes = applied(self.sizes, proto, self.opset, [run.size if run else None for run in runs])
        for name, size in zip(proto.output, sizes, strict=False):
            self.runs[name] = Run.after(given, size, counted(proto, given, size))
        return results

    def rounded(self, name: str, x: Tensor, selected: bool) -> Tensor:
        """An operand as a nonlinear operator gets it."""
        if x.dtype.kind != "f" or (name not in self.runs and (selected if x.terms else is_held(x))):
            return x
        if name not in self.ended:
            self.ended[name] = self.block(x, self.run(name, x))
        return self.ended[name]

    def block(self, x: Tensor, run: Run, activation: Activation = Activation.IDENTITY, *error: float) -> Tensor:
        """Ends a run."""
        values, blocks = self.build.activated(x, activation), self.build.blocks
        blocks[-1] = replace(blocks[-1], rounding=self.sizes.rounding(run, *error))
        return values

    def started(self, proto: NodeProto, operands: list[Tensor], y: Tensor) -> Tensor:
        """What a nonlinear operator adds to its true value at the rounded operands."""
        name, run = proto.op_type, Run.of(y)
        if name in SELECTIONS or name in STEPS:
            return y
        if name in PRODUCTS or name in PIECEWISE:
            summands = 1 if name.endswith("Relu") else depth(proto, operands, y) + len(operands[2:])
            factors = PRODUCT if name in PIECEWISE or name == "Mul" else QUOTIENT
            held = [Run.of(x) for x in operands]  # alpha and beta may be applied to these first
            count = run.count * Count(summands) * factors * scales(proto)
            self.runs[proto.output[0]] = Run.after([run, *held], run.size, count)
            return y
        if name not in self.errors:
            raise InputError(f"{name} has no float32 semantics: no bound on its error holds in every runtime")
        (least, relative), x = self.errors[name], operands[0]
        error = Rational.of(np.array(least))
        for factor in proto.attribute:
            error *= Rational.of(np.array(max(abs(factor.f), 1.0)))
        if name in GATED:
            run = Run.after([run, Run.of(x)], self.sizes.added(run.size, Run.of(x).size), run.count)
        if name in ROWS:
            axes = [] if name == "ReduceLogSumExp" else softmax_axes(Node(proto, self.opset, []), len(x.shape))
            length = math.prod(x.shape[axis] for axis in axes) * depth(proto, operands, y)
            run = replace(run, count=run.count * Count(length))
            error += Rational(np.array(2 * length), 1 << PRECISION)
        return self.block(replace(y, name=proto.output[0]), run, Activation.IDENTITY, float(error.ceil()), relative)

    def graph(self, names: Sequence[str], ends: Sequence[Tensor]) -> Graph:
        outputs = self.build.concatenated([end.reshaped([-1]) for end in ends], 0)
        if self.runs.keys().isdisjoint(names) and not (self.limits_rounded or self.flushable):
            self.build.activated(outputs, Activation.IDENTITY)
        else:
            runs = [self.run(name, end) for name, end in zip(names, ends, strict=True)]
            count = reduce(operator.or_, (run.count for run in runs)) * Count(factors=self.limits_rounded)
            size = self.sizes.concatenated([run.size.reshaped([-1]) for run in runs], 0)
            self.block(outputs, Run.after(runs, size, count))
        return connected(self.build.blocks)


def in_float32(model: Model, errors: Errors = LEAST, limits_rounded: bool = False) -> Graph:
    """If the outputs are compared with limits that may be rounded to float32, they get one rounding more."""
    meaning = partial(Float32, errors=errors, limits_rounded=limits_rounded)
    return lower(model.proto, model.stored_bytes, [port.name for port in model.outputs], meaning).graph


def require_float32(name: str, x: Tensor) -> None:
    if x.dtype.kind == "f" and x.dtype != np.float32:
        raise InputError(f"float32 semantics need a model that is float32 throughout, and {name} is {x.dtype}")


def is_held(x: Tensor) -> bool:
    """Whether a constant is made of normal float32 values and zeros."""
    if x.terms or not isinstance(values := absolute(x.bias), np.ndarray):
        return False
    with np.errstate(over="ignore"):
        return bool(np.all((values.astype(np.float32) == values) & ((values >= TINY) | (values == 0))))


def is_exact(name: str, result: Tensor) -> bool:
    """Whether every runtime gets this result from constants that are exact."""
    if result.dtype.kind != "f" or name in MOVES:
        return True
    if name == "Range":  # of whole numbers, however it adds them up
        values = Rational.of(result.bias)
        return values.denominator == 1 and bool(np.all(abs(values.ints) < 1 << PRECISION - 1))
    return name in (*BASIC, *SELECTIONS, *STEPS) and is_held(result)
