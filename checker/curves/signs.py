"""A second lower bound, for the rows that feed a reciprocal, a root or a logarithm."""

from collections.abc import Sequence

import numpy as np

from checker.arithmetic.arrays import positive
from checker.arithmetic.rational import Rational
from checker.arithmetic.tensors import Arithmetic, Tensor, enclose, floor_sum
from checker.statement.graph import Term
from checker.sums.frame import Frame, activate, at_origin
from checker.sums.system import Rows


class Signs:
    """Of a block's true weights."""

    def __init__(self, terms: Sequence[Term]) -> None:
        falling = np.zeros((1, 1))
        self.present: list[np.ndarray] = []  # for each term, 1 where a weight may be other than 0
        for term in terms:
            if term.error is None:
                signs = term.weights.ints if isinstance(term.weights, Rational) else term.weights
                below, used = signs < 0, signs != 0
            else:
                below = (Rational.of(term.weights) - term.error).ints < 0
                used = np.ones_like(below)
            falling = falling + term.linear.apply(below * 1.0, np.ones((1, term.linear.inputs)))
            self.present.append(used * 1.0)
        self.rising = falling == 0  # [1, rows]: those with no weight below 0

    def raised(self, arithmetic: Arithmetic, rows: Rows, frames: Sequence[Frame], least: Tensor) -> Tensor:
        """A row that only adds what is not negative is at least its bias, and at least its value at the lower ends.

        The upper ends blur neither bound, so a sum of squares stays at 0, and a sum of exponentials above it.
        """
        plain, terms, spreads = self.rising, [rows.bias], [rows.slack]
        for weights, present in zip(rows.weights, self.present, strict=True):
            lowest = activate(frames[weights.source].activation, frames[weights.source].lowest)
            plain = plain & (weights.linear.apply(present, (lowest.ints < 0) * 1.0) == 0)
            left = lowest.like(positive(lowest.ints))
            for _ in range(2):
                (limb,) = arithmetic.short([left], [np.floor])
                more_terms, more_spreads = at_origin(weights, limb)
                terms, spreads, left = terms + more_terms, spreads + more_spreads, floor_sum(arithmetic, [left, -limb])
        others = least.like(np.where(plain, 0, least.ints))  # what is replaced must not coarsen the unit
        bounds = [others, enclose(arithmetic, terms, spreads)[0], floor_sum(arithmetic, [rows.bias, -rows.slack])]
        others, at_ends, bias = arithmetic.fine(bounds, [np.floor] * 3)
        return others.like(np.where(plain, np.maximum(at_ends.ints, bias.ints), others.ints))
