"""Merges two linear maps into one, where that is exact and costs less than a block between them."""

from collections.abc import Sequence

import numpy as np

from checker.arithmetic.rational import Constant, rearranged
from checker.maps.linear import AxisProduct, Dense, Scale, Sparse
from checker.readers.constants import (
    all_equal,
    cheap_product,
    concatenate,
    multiply,
    scattered,
    signs,
    size,
    summed,
    uniform,
)
from checker.statement.graph import Linear, Term

SMALL = 2**12  # so many weights cost little, even as rationals
BLOCK_COST = 8  # a variable of a block costs about as much as this many dense weights
SPARSE_COST = 64  # a sparse weight, this many
TERM_COST = 2**14  # and a block, however narrow, this many
MAX_SUMMED = 2**20  # weights of a map whose repeated pairs are added up


def sparse(inputs: int, outputs: int, sources: np.ndarray, targets: np.ndarray) -> Scale | Sparse:
    diagonal = inputs == outputs == len(sources) and np.array_equal(sources, np.arange(inputs))
    return Scale(inputs) if diagonal and np.array_equal(sources, targets) else Sparse(inputs, outputs, sources, targets)


def distinct(indices: np.ndarray) -> bool:
    return bool(np.bincount(indices).max(initial=0) <= 1)


def is_copy(term: Term) -> bool:
    return isinstance(term.linear, Scale) and term.error is None and all_equal(term.weights, 1)


def is_gather(terms: Sequence[Term]) -> bool:
    """Whether no entry of the sum has more than one summand."""
    targets = [term.linear.targets for term in terms if isinstance(term.linear, Scale | Sparse)]
    return len(targets) == len(terms) and distinct(np.concatenate([np.zeros(0, int), *targets]))


def thinned(linear: Linear, weights: Constant) -> tuple[Linear, Constant]:
    """A matrix that is nearly all zeros, or that reads each entry about once, as a sparse map."""
    if isinstance(linear, AxisProduct) and linear.width == 1 and linear.outputs > 1 and isinstance(weights, np.ndarray):
        shape = linear.matrices, linear.before, linear.depth, linear.after
        targets = np.broadcast_to(np.arange(linear.outputs).reshape(*shape[:2], 1, -1), shape).ravel()
        spread = np.broadcast_to(weights[..., None], shape).ravel()
        return sparse(linear.inputs, linear.outputs, np.arange(linear.inputs), targets), spread
    if not isinstance(linear, Dense) or not isinstance(weights, np.ndarray) or weights.size < SPARSE_COST:
        return linear, weights
    present = weights != 0
    if np.count_nonzero(present) > max(weights.size // SPARSE_COST, min(2 * max(weights.shape), weights.size // 4)):
        return linear, weights
    targets, sources = np.divmod(np.flatnonzero(present), linear.inputs)
    return sparse(linear.inputs, linear.outputs, sources, targets), weights[targets, sources]


def merged(terms: Sequence[Term]) -> tuple[Term, ...]:
    """The same sum, with the exact sparse terms of each source joined into one."""
    result: dict[int | tuple[int], Term] = {}
    for position, term in enumerate(terms):
        new = term.linear
        if not isinstance(new, Scale | Sparse) or term.error is not None:
            result[position,] = term
        elif (earlier := result.get(term.source)) and isinstance(old := earlier.linear, Scale | Sparse):
            sources, targets = np.append(old.sources, new.sources), np.append(old.targets, new.targets)
            weights = concatenate([earlier.weights, term.weights])
            result[term.source] = Term(term.source, sparse(new.inputs, new.outputs, sources, targets), weights)
        else:
            result[term.source] = term
    return tuple(term for term in map(_coalesced, result.values()) if size(term.weights))


def _coalesced(term: Term) -> Term:
    """An exact sparse term in the order of its targets, with each pair once and no weight of zero."""
    if not isinstance(linear := term.linear, Scale | Sparse) or term.error is not None:
        return term
    if isinstance(linear, Scale) and signs(term.weights).all():
        return term
    pairs, weights = linear.targets * linear.inputs + linear.sources, term.weights
    if np.any(pairs[1:] <= pairs[:-1]):
        order = np.argsort(pairs, kind="stable")
        pairs, weights = pairs[order], weights[order]
        firsts = np.flatnonzero(np.diff(pairs, prepend=-1))
        if len(firsts) < len(pairs) <= MAX_SUMMED:
            pairs, weights = pairs[firsts], summed(weights, firsts)
    kept = np.flatnonzero(signs(weights))
    if weights is term.weights and len(kept) == len(pairs):
        return term
    targets, sources = np.divmod(pairs[kept], linear.inputs)
    return Term(term.source, sparse(linear.inputs, linear.outputs, sources, targets), weights[kept])


def composed(outer: Linear, weights: Constant, term: Term) -> Term | None:
    """The map `outer` of a term, as one term on the same source, or None."""
    inner = term.linear
    if term.error is not None and not (
        isinstance(outer, Sparse) and isinstance(inner, Scale | Sparse) and all_equal(weights, 1)
    ):
        return None  # only copies of weights keep their error
    result: tuple[Linear, Constant | None] = outer, None
    if isinstance(outer, Scale | Sparse) and isinstance(inner, Scale | Sparse):
        result = _sparse_of_sparse(outer, weights, inner, term.weights)
    elif isinstance(outer, Scale) and uniform(weights):
        result = inner, _product(weights[:1], term.weights)
    elif isinstance(inner, Scale) and uniform(term.weights):
        result = outer, _product(weights, term.weights[:1])
    elif isinstance(outer, Scale | Sparse) and isinstance(inner, Dense) and distinct(outer.sources):
        rows = _moved_rows(term.weights, outer.sources, outer.targets, weights, outer.outputs)
        result = Dense(inner.inputs, outer.outputs), rows
    elif isinstance(outer, Dense) and isinstance(inner, Scale | Sparse):
        rows = _moved_rows(rearranged(weights, np.transpose), inner.targets, inner.sources, term.weights, inner.inputs)
        result = Dense(inner.inputs, outer.outputs), None if rows is None else rearranged(rows, np.transpose)
    linear, product = result
    return None if product is None else Term(term.source, *thinned(linear, product), term.error)


def _product(left: Constant, right: Constant) -> Constant | None:
    return multiply(left, right) if max(size(left), size(right)) <= SMALL else cheap_product(left, right)


def _sparse_of_sparse(
    outer: Scale | Sparse, outer_weights: Constant, inner: Scale | Sparse, inner_weights: Constant
) -> tuple[Linear, Constant | None]:
    """One entry for each path through an entry of the inner map and then one of the outer."""
    arriving = np.bincount(inner.targets, minlength=inner.outputs)
    paths = arriving[outer.sources]
    if paths.sum() > size(outer_weights) + size(inner_weights) + BLOCK_COST * inner.outputs:
        return outer, None
    second = np.repeat(np.arange(len(paths)), paths)
    rank = np.arange(len(second)) - (np.cumsum(paths) - paths)[second]
    starts = np.cumsum(arriving) - arriving
    first = np.argsort(inner.targets, kind="stable")[starts[outer.sources[second]] + rank]
    linear = sparse(inner.inputs, outer.outputs, inner.sources[first], outer.targets[second])
    return linear, multiply(inner_weights[first], outer_weights[second])


def _moved_rows(matrix: Constant, old: np.ndarray, new: np.ndarray, factors: Constant, length: int) -> Constant | None:
    """A matrix of `length` rows, in which row new[k] is factors[k] times row old[k] and the rest are zero."""
    height, width = matrix.shape
    if not distinct(new) or (length - height) * width > BLOCK_COST * height + TERM_COST:
        return None
    rows = _product(matrix[old], factors[:, None])
    return None if rows is None else scattered(rows, new, length)
