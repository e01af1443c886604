"""Works out a block's slack from the sizes of earlier blocks at some nodes, exactly and upward."""

from collections.abc import Sequence

import numpy as np

from checker.arithmetic.tensors import Arithmetic, Tensor, Weights, apply, beyond_high, enclose
from checker.errors import Rejected
from checker.records import record
from checker.statement.graph import Rounding
from checker.sums.frame import Frame, magnitude


@record
class Slack:
    """A Rounding in one arithmetic."""

    arithmetic: Arithmetic
    name: str
    reads: frozenset[int]
    sums: dict[int, tuple[list[Weights], Tensor]]
    relative: Tensor
    absolute: Tensor
    underflow: Tensor

    @staticmethod
    def of(name: str, rounding: Rounding, arithmetic: Arithmetic) -> "Slack":
        sums = {
            key: ([arithmetic.weights(term) for term in block.terms], arithmetic.interval(block.bias)[1])
            for key, block in rounding.sums.items()
        }
        relative, absolute, underflow = (
            arithmetic.short([arithmetic.interval(np.array([value]))[1]], [np.ceil])[0]
            for value in (rounding.relative, rounding.absolute, rounding.underflow)
        )
        return Slack(arithmetic, name, rounding.reads, sums, relative, absolute, underflow)

    def spreads(self, frames: Sequence[Frame]) -> list[Tensor]:
        """Their sum is the slack."""
        read = {block: magnitude_of_values(self.arithmetic, frames[block]) for block in self.reads}
        totals = [size.like(size.ints.sum(1, keepdims=True)) for size in read.values()]
        underflow = short_sum(self.arithmetic, [self.underflow, *(times(self.underflow, total) for total in totals)])
        if (underflow.ceil() >= 1).any():  # it is 2^-126 times a bound on every partial result
            raise Rejected("overflow", f"the bounds do not rule out that {self.name!r} overflows in float32")
        sizes = dict(read)
        for key, (terms, bias) in self.sums.items():
            parts = [apply(weights, weights.high, sizes[weights.source]) for weights in terms]
            parts += [part for weights in terms for part in beyond_high(weights, sizes[weights.source])]
            sizes[key] = short_sum(self.arithmetic, [bias, *parts])
        return [times(self.relative, sizes[key]), self.absolute, underflow]


def magnitude_of_values(arithmetic: Arithmetic, frame: Frame) -> Tensor:
    """A short upper bound on |h|."""
    return short_sum(arithmetic, [frame.image.like(abs(frame.image.ints)), magnitude(frame.range)])


def times(scalar: Tensor, tensor: Tensor) -> Tensor:
    """Exact for a short scalar, and a tensor that is short too or a scalar that is a power of two."""
    return scalar.product(tensor, scalar.ints * tensor.ints)


def short_sum(arithmetic: Arithmetic, parts: list[Tensor]) -> Tensor:
    """An upper bound."""
    return arithmetic.short([enclose(arithmetic, [], parts)[1]], [np.ceil])[0]
