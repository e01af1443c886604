"""A run of linear operators, seen as one sum of products that a runtime may group and order as it likes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from checker.arithmetic.rational import Constant, Rational, approximate
from checker.errors import InputError
from checker.maps.linear import Scale
from checker.readers import constants
from checker.readers.builder import Builder, Tensor
from checker.readers.compose import is_gather
from checker.statement.graph import Activation, Block, Linear, Rounding, Term

PRECISION = 24  # one rounding is off by at most 2^-24 of its result
SMALLEST = -126  # or by 2^-126, if that underflows or an operand is flushed to zero
FLUSHES = 8  # for each operation: its result and two operands, times the later roundings, and some to spare


@dataclass(frozen=True)
class Count:
    """Of a sum of products, with all its brackets multiplied out."""

    summands: int = 1
    factors: int = 0  # the most roundings in one product
    bits: int = 0  # no product of some of one summand's constants is above 2^bits

    @property
    def roundings(self) -> int:
        """The most that one summand goes through, in any order."""
        return self.summands - 1 + self.factors

    def __add__(self, other: "Count") -> "Count":
        return replace(self | other, summands=self.summands + other.summands)

    def __mul__(self, other: "Count") -> "Count":
        return Count(self.summands * other.summands, self.factors + other.factors, self.bits + other.bits)

    def __or__(self, other: "Count") -> "Count":
        """Of an entry that may be either."""
        return Count(max(self.summands, other.summands), max(self.factors, other.factors), max(self.bits, other.bits))


def sized(*values: Constant) -> Count:
    """Of a constant, or of one of several."""
    peak = max((float(abs(approximate(value)).max(initial=0)) for value in values), default=0)
    return Count(bits=math.frexp(peak)[1] if peak > 1 else 0)


@dataclass(frozen=True)
class Run:
    """What lies between a tensor and the rounded values that it is a linear function of."""

    size: Tensor  # the same operators on absolute values. A constant's sign is dropped only where it is used.
    count: Count
    reads: frozenset[int]  # the blocks that hold those values, even where their weights are 0

    @staticmethod
    def of(x: Tensor) -> "Run":
        """No operator yet."""
        terms = tuple(replace(term, weights=absolute(term.weights)) for term in x.terms)
        count = sized(x.bias, *(term.weights for term in terms))
        return Run(positive(replace(x, terms=terms)) if terms else x, count, frozenset(term.source for term in terms))

    @staticmethod
    def after(operands: Sequence["Run"], size: Tensor, count: Count) -> "Run":
        return Run(size, count, frozenset().union(*(operand.reads for operand in operands)))


def absolute(constant: Constant) -> Constant:
    return constant.like(abs(constant.ints)) if isinstance(constant, Rational) else np.asarray(abs(constant))


def positive(x: Tensor) -> Tensor:
    return replace(x, bias=absolute(x.bias))


class Sizes(Builder):
    """Makes any linear operator work on absolute values, so that nothing cancels.

    Its tensors read the |h| of the graph's blocks. Its own block k is the source -k.
    """

    def activated(self, x: Tensor, activation: Activation) -> Tensor:
        self.blocks.append(Block(x.name, x.size, x.terms, absolute(constants.reshaped(x.bias, [-1]))))
        return Tensor(x.dtype, np.zeros(x.shape), (Term(1 - len(self.blocks), Scale(x.size), np.ones(x.size)),))

    def shared(self, x: Tensor) -> Tensor:
        return x if is_gather(x.terms) else self.settled(x)

    def mapped(self, x: Tensor, linear: Linear, weights: Constant, error: Rational | None = None) -> Tensor:
        return super().mapped(positive(x), linear, absolute(weights), error)

    def added(self, x: Tensor, y: Tensor) -> Tensor:
        return super().added(positive(x), positive(y))

    def rounding(self, run: Run, absolute: float = 0.0, relative: float = 0.0) -> Rounding:
        """The slack of a run, with any stated error of the function that it starts from."""
        count, roundings = run.count, run.count.roundings
        if 2 * roundings > 1 << PRECISION:
            raise InputError(f"a sum goes through {roundings:,} roundings, which leaves nothing of float32's precision")
        gamma = Rational(np.array(roundings), (1 << PRECISION) - roundings) + Rational.of(np.array(relative))
        self.activated(run.size, Activation.IDENTITY)
        sums, needed = {}, {1 - len(self.blocks)}
        while needed:
            source = min(needed)
            sums[source] = self.blocks[-source]
            needed = (needed | {term.source for term in sums[source].terms if term.source < 0}) - {source}
        gain = (FLUSHES * count.summands * (roundings + 1)).bit_length() + count.bits
        underflow = math.ldexp(1, min(gain + SMALLEST, 0))
        return Rounding(dict(reversed(sums.items())), float(gamma.ceil()), absolute, underflow, run.reads)
