"""The entries of a sparse sum as strings of bytes that can be compared, so that equal units are made only once."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from checker.arithmetic.rational import Constant, Ratio, Rational
from checker.maps.linear import Scale, Sparse
from checker.readers import constants
from checker.statement.graph import Term

MAX_ROWS, MAX_WEIGHTS = 2**15, 2**18  # beyond these, comparing would take longer than the rest of reading
PAIR = 16  # bytes: a variable and its weight. A row is one pair for its bias, and then one for each summand.
NAN = 0x7FF8 << 48  # no finite float has these bits, or larger ones


class Rows:
    """Equal rows have equal values at every input."""

    def __init__(self) -> None:
        self._ratios: dict[Ratio, int] = {}

    def of(self, terms: Sequence[Term], bias: Constant) -> list[bytes] | None:
        """The entries of sum(terms) + bias, unless a term is dense or inexact, or they are too many."""
        size = constants.size(bias)
        if size > MAX_ROWS or sum(constants.size(term.weights) for term in terms) > MAX_WEIGHTS:
            return None
        parts = [(np.arange(size), np.full(size, -1), bias)]
        for term in sorted(terms, key=lambda term: term.source):
            if not isinstance(linear := term.linear, Scale | Sparse) or term.error is not None:
                return None
            parts.append((linear.targets, linear.sources + (term.source << 32), term.weights))
        owners, variables, values = np.hstack([(*places, self._codes(weights)) for *places, weights in parts])
        order = np.argsort(owners, kind="stable")
        data = np.column_stack([variables[order], values[order]]).tobytes()
        return [data[start:end] for start, end in pairwise([0, *(PAIR * np.bincount(owners).cumsum()).tolist()])]

    def _codes(self, values: Constant) -> np.ndarray:
        """An int64 for each number: a float's bits, or a rational's place among those seen so far."""
        if isinstance(values, Rational):
            return NAN + np.array([self._ratios.setdefault(r, len(self._ratios)) for r in values.ratios()], np.int64)
        return np.add(values.ravel(), 0, dtype=np.float64).view(np.int64)  # adding 0 turns -0 into 0


def varying(rows: Sequence[bytes]) -> np.ndarray:
    return np.fromiter(map(len, rows), int) > PAIR
