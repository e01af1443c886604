"""The entries of a sparse sum as values that can be compared, so that equal units are made only once."""

from collections.abc import Hashable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from checker.arithmetic.rational import Constant, Rational
from checker.maps.linear import Scale, Sparse
from checker.readers import constants
from checker.statement.graph import Term

MAX_ROWS, MAX_WEIGHTS = 2**15, 2**18  # beyond these, comparing would take longer than the rest of reading


class Row(NamedTuple):
    """Equal rows have equal values at every input."""

    summands: tuple[tuple[int, int, Hashable], ...]  # a block, an entry of it, and the weight
    bias: Hashable


def rows_of(terms: Sequence[Term], bias: Constant) -> list[Row] | None:
    """The entries of sum(terms) + bias, unless a term is dense or inexact, or they are too many."""
    size = constants.size(bias)
    if size > MAX_ROWS or sum(constants.size(term.weights) for term in terms) > MAX_WEIGHTS:
        return None
    targets = [np.zeros(0, int)]
    summands: list[tuple[int, int, Hashable]] = []
    for term in sorted(terms, key=lambda term: term.source):
        if not isinstance(linear := term.linear, Scale | Sparse) or term.error is not None:
            return None
        targets.append(linear.targets)
        summands += zip(
            [term.source] * len(linear.sources), linear.sources.tolist(), _values(term.weights), strict=True
        )
    owners = np.concatenate(targets)
    order = np.argsort(owners, kind="stable")
    ordered = tuple(map(summands.__getitem__, order.tolist()))
    spans = pairwise(owners[order].searchsorted(np.arange(size + 1)).tolist())
    return [Row(ordered[start:end], value) for (start, end), value in zip(spans, _values(bias), strict=True)]


def _values(constant: Constant) -> Sequence[Hashable]:
    return constant.ratios() if isinstance(constant, Rational) else constant.ravel().tolist()
