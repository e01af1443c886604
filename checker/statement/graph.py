"""A network as a DAG of blocks. Each block is an affine function of earlier ones, then an activation."""

from dataclasses import replace
from enum import StrEnum
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np

from checker.arithmetic.rational import Constant, Rational
from checker.records import record

Array = Any  # a NumPy array of floats or Python integers, or a torch tensor


class Linear(Protocol):
    """The shape of a linear map, apart from its weights, so that every arithmetic can supply its own.

    Each entry of a result is a plain sum of products of one weight and one entry of the operand. So with
    integer weights and operands the result is exact while the sum of their absolute values is below 2^53.
    """

    @property
    def inputs(self) -> int: ...

    @property
    def outputs(self) -> int: ...

    def apply(self, weights: Array, x: Array) -> Array:
        """From [rows, inputs] to [rows, outputs]."""

    def transpose(self, weights: Array, y: Array) -> Array:
        """From [rows, outputs] to [rows, inputs]."""


class Activation(StrEnum):
    """From a block's variables z to as many values h."""

    IDENTITY = "identity"
    RELU = "relu"
    INTEGER = "integer"  # the identity, on variables that are whole numbers at every input
    PRODUCT = "product"  # z is a then b, of one length; h is a * b, then zeros
    SIGN = "sign"
    FLOOR = "floor"
    SIGMOID = "sigmoid"
    SOFTPLUS = "softplus"
    ERF = "erf"
    EXP = "exp"
    SIN = "sin"
    COS = "cos"
    SQUARE = "square"
    CUBE = "cube"
    RECIPROCAL = "reciprocal"  # of z != 0
    SQRT = "sqrt"  # of z >= 0
    LOG = "log"  # of z > 0


@record
class Term:
    """A linear map of an earlier block's activated values."""

    source: int
    linear: Linear
    weights: Constant
    error: Rational | None = None  # a scalar: how far each weight may be from the true, irrational one


@record
class Block:
    """The variables z = sum(terms) + bias, flat and row-major. Later blocks read activation(z)."""

    name: str  # of the ONNX tensor z, for people
    size: int
    terms: tuple[Term, ...]  # several may have one source
    bias: Constant  # [size]
    activation: Activation = Activation.IDENTITY
    rounding: "Rounding | None" = None  # how far float32 execution may take z from that

    @property
    def reads(self) -> set[int]:
        return {term.source for term in self.terms}.union(self.rounding.reads if self.rounding else ())

    def moved(self, by: int) -> "Block":
        """As it is in a graph that has so many more blocks in front."""
        terms = tuple(replace(term, source=term.source + by) if term.source >= 0 else term for term in self.terms)
        if (rounding := self.rounding) is not None:
            sums = {key: block.moved(by) for key, block in rounding.sums.items()}
            rounding = rounding._replace(sums=sums, reads=frozenset(source + by for source in rounding.reads))
        return replace(self, terms=terms, rounding=rounding)


class Rounding(NamedTuple):
    """A slack of relative * size + absolute + underflow * (1 + the sum of |h| over the blocks that it reads).

    Nothing overflows while the last part is below 1. The size is the last of the sums, which have no negative weight
    or bias. Their terms read the |h| of those blocks, or by a negative number an earlier sum.
    """

    sums: dict[int, Block]
    relative: float
    absolute: float
    underflow: float  # a power of two
    reads: frozenset[int]


@record
class Graph:
    """Block 0 is the inputs X, with no terms. The last block is the outputs Y. Neither has an activation."""

    blocks: tuple[Block, ...]

    @property
    def inputs(self) -> int:
        return self.blocks[0].size

    @property
    def outputs(self) -> int:
        return self.blocks[-1].size

    @property
    def rounded(self) -> bool:
        return any(block.rounding for block in self.blocks)

    @cached_property
    def starts(self) -> np.ndarray:
        """Variables are numbered through the blocks: block k holds starts[k] up to starts[k + 1]."""
        return np.cumsum([0, *(block.size for block in self.blocks)])
