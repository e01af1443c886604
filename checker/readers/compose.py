"""Merges two linear maps into one, where that is exact and costs less than a block between them."""

from collections.abc import Sequence

import numpy as np

from checker.graph import Linear, Term
from checker.linear import Dense, Scale, Sparse
from checker.rational import Constant, rearranged
from checker.readers.constants import cheap_product, concatenate, multiply, scattered, size, uniform

SMALL = 2**12  # so many weights cost little, even as rationals
BLOCK_COST = 8  # a variable of a block costs about as much as this many dense weights


def sparse(inputs: int, outputs: int, sources: np.ndarray, targets: np.ndarray) -> Scale | Sparse:
    diagonal = inputs == outputs == len(sources) and np.array_equal(sources, np.arange(inputs))
    return Scale(inputs) if diagonal and np.array_equal(sources, targets) else Sparse(inputs, outputs, sources, targets)


def distinct(indices: np.ndarray) -> bool:
    return bool(np.bincount(indices).max(initial=0) <= 1)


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
    return tuple(term for term in result.values() if size(term.weights))


def composed(outer: Linear, weights: Constant, term: Term) -> Term | None:
    """The map `outer` of a term, as one term on the same source, or None."""
    inner = term.linear
    if term.error is not None:
        return None
    result: tuple[Linear, Constant | None] = outer, None
    if isinstance(outer, Scale | Sparse) and isinstance(inner, Scale | Sparse):
        result = _sparse_of_sparse(outer, weights, inner, term.weights)
    elif isinstance(outer, Scale) and uniform(weights):
        result = inner, _product(weights[:1], term.weights)
    elif isinstance(inner, Scale) and uniform(term.weights):
        result = outer, _product(weights, term.weights[:1])
    elif isinstance(outer, Scale | Sparse) and isinstance(inner, Dense):
        rows = _moved_rows(term.weights, outer.sources, outer.targets, weights, outer.outputs)
        result = Dense(inner.inputs, outer.outputs), rows
    elif isinstance(outer, Dense) and isinstance(inner, Scale | Sparse):
        rows = _moved_rows(rearranged(weights, np.transpose), inner.targets, inner.sources, term.weights, inner.inputs)
        result = Dense(inner.inputs, outer.outputs), None if rows is None else rearranged(rows, np.transpose)
    linear, product = result
    return None if product is None else Term(term.source, linear, product)


def _product(left: Constant, right: Constant) -> Constant | None:
    return multiply(left, right) if max(size(left), size(right)) <= SMALL else cheap_product(left, right)


def _sparse_of_sparse(
    outer: Scale | Sparse, outer_weights: Constant, inner: Scale | Sparse, inner_weights: Constant
) -> tuple[Linear, Constant | None]:
    """One entry for each path through an entry of the inner map and then one of the outer."""
    arriving = np.bincount(inner.targets, minlength=inner.outputs)
    paths = arriving[outer.sources]
    if paths.sum() > size(outer_weights) + size(inner_weights):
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
    if not distinct(new) or (length - height) * width > BLOCK_COST * height + SMALL:
        return None
    rows = _product(matrix[old], factors[:, None])
    return None if rows is None else scattered(rows, new, length)
