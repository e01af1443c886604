"""Tensors as pending affine expressions, and the blocks that they are turned into when they must be."""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from itertools import count

import numpy as np

from checker.arithmetic.rational import Constant, Rational, rearranged
from checker.errors import InputError
from checker.maps.linear import Scale, Sparse
from checker.readers import constants
from checker.readers.compose import SMALL, composed, distinct, is_copy, is_gather, merged, sparse, thinned
from checker.readers.rows import Rows
from checker.records import record
from checker.statement.graph import Activation, Block, Linear, Term

MAX_AXES = 24  # NumPy's broadcasting stops at 32, and some operators add a few on the way
MAX_ENTRIES = 2**22  # of one tensor, unless the file stores it
MAX_TOTAL_ENTRIES = 2**26  # of all that lowering computes
PER_BYTE, MAX_EARNED = 16, 2**30  # each byte of the model's files allows so many more, up to so many
LEAST_COST, KEY_COST = 64, 16  # in entries: of an operation, however small, and of remembering a unit
MAX_TERMS = 64  # a longer sum becomes a block, or else every further operator would go through all of it

Shape = tuple[int, ...]


def entries(shape: Sequence[int]) -> int:
    """The size of a tensor that is about to be made."""
    if any(length < 0 for length in shape):
        raise InputError(f"the shape {list(shape)} has a negative length")
    if len(shape) > MAX_AXES:
        raise InputError(f"a tensor of {len(shape):,} axes exceeds the limit of {MAX_AXES}")
    if math.prod(max(length, 1) for length in shape) > MAX_ENTRIES:
        raise InputError(f"the shape {list(shape)} exceeds the limit of {MAX_ENTRIES:,} entries")
    return math.prod(shape)


@record
class Tensor:
    """The value sum(terms) + bias. The terms give it flat, the bias has its shape, and a constant has no terms."""

    dtype: np.dtype  # as the model declares it; the value is exact regardless
    bias: Constant
    terms: tuple[Term, ...] = ()
    name: str = ""

    @property
    def shape(self) -> Shape:
        return self.bias.shape

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def reshaped(self, shape: Sequence[int]) -> "Tensor":
        return replace(self, bias=constants.reshaped(self.bias, shape))


class Builder:
    """Collects the blocks of a graph. Its operations are exact, and add a block only where they have to."""

    def __init__(self, inputs: int, stored_bytes: int) -> None:
        self.blocks = [Block("X", inputs, (), np.zeros(inputs))]
        self.label = ""  # names the blocks that arise inside an operator
        self._spent, self._limit = 0, MAX_TOTAL_ENTRIES + min(PER_BYTE * stored_bytes, MAX_EARNED)
        self._settled: dict[Tensor, Tensor] = {}
        self._units: dict[Activation, dict[Hashable, int]] = {}  # block * MAX_ENTRIES + entry
        self._rows = Rows()

    def spend(self, cost: int) -> None:
        self._spent += max(cost, LEAST_COST)
        if self._spent > self._limit:
            raise InputError(f"the model's tensors exceed the limit of {self._limit:,} computed entries in all")

    def rows(self, x: Tensor) -> list[bytes] | None:
        return self._rows.of(x.terms, x.bias)

    def activated(self, x: Tensor, activation: Activation) -> Tensor:
        """Makes x a block."""
        self.spend(entries(x.shape))
        self.blocks.append(Block(x.name or self.label, x.size, x.terms, constants.reshaped(x.bias, [-1]), activation))
        return Tensor(x.dtype, np.zeros(x.shape), (Term(len(self.blocks) - 1, Scale(x.size), np.ones(x.size)),))

    def units(self, x: Tensor, activation: Activation, keys: Sequence[Hashable]) -> Tensor:
        """The flat values of x as a block, which is left with the units whose keys no earlier unit has had.

        A key stands for one entry of x, or for the two operands of a product.
        """
        known = self._units.setdefault(activation, {})
        fresh: dict[Hashable, int] = {}
        for position, key in enumerate(keys):
            if key not in known:
                fresh.setdefault(key, position)
        if fresh:
            self.spend(KEY_COST * len(fresh))
            index = np.arange(x.size).reshape(-1, len(keys))[:, list(fresh.values())]
            self.activated(replace(self.picked(x, index), name=x.name), activation)
            known.update(zip(fresh, count((len(self.blocks) - 1) * MAX_ENTRIES)))
        blocks, sources = np.divmod(np.fromiter(map(known.get, keys), int), MAX_ENTRIES)
        terms = []
        for block in sorted(set(blocks.tolist())):
            (targets,) = (blocks == block).nonzero()
            linear = sparse(self.blocks[block].size, len(keys), sources[targets], targets)
            terms.append(Term(block, linear, np.ones(len(targets))))
        return Tensor(x.dtype, np.zeros(len(keys)), tuple(terms))

    def settled(self, x: Tensor) -> Tensor:
        """The same value as a plain copy of a block, so that any map can be applied to it."""
        if len(x.terms) == 1 and constants.all_equal(x.bias, 0) and is_copy(x.terms[0]):
            return x
        if x not in self._settled:
            self._settled[x] = self.activated(x, Activation.IDENTITY)
        return self._settled[x]

    def shared(self, x: Tensor) -> Tensor:
        """The same value, in a form that several readers can copy without repeating any work."""
        if is_gather(x.terms):
            return x
        rows = self.rows(x)
        return self.units(x, Activation.IDENTITY, rows).reshaped(x.shape) if rows else self.settled(x)

    def mapped(self, x: Tensor, linear: Linear, weights: Constant, error: Rational | None = None) -> Tensor:
        """A linear map of x, flat."""
        if isinstance(linear, Scale) and error is None and constants.all_equal(weights, 1):
            return Tensor(x.dtype, constants.reshaped(x.bias, [-1]), x.terms)
        linear, weights = thinned(linear, weights) if error is None else (linear, weights)
        self.spend(entries([linear.outputs]) + constants.size(weights))
        if error is None and (bias := _mapped_bias(x, linear, weights)) is not None:
            terms = [term for inner in x.terms if (term := composed(linear, weights, inner))]
            if len(terms) == len(x.terms):
                self.spend(sum(constants.size(term.weights) for term in terms))
                return Tensor(x.dtype, bias, merged(terms))
        source = self.settled(x).terms[0].source
        return Tensor(x.dtype, np.zeros(linear.outputs), merged([Term(source, linear, weights, error)]))

    def routed(self, x: Tensor, sources: np.ndarray, targets: np.ndarray, size: int) -> Tensor:
        """A flat tensor of zeros, with entry sources[k] of x at targets[k]."""
        return self.mapped(x, sparse(x.size, size, sources, targets), np.ones(len(sources)))

    def picked(self, x: Tensor, index: np.ndarray) -> Tensor:
        """The entries of x at the given flat positions, in the shape of the index. Position -1 gives a zero."""
        targets = np.flatnonzero(index >= 0)
        return self.routed(x, index.ravel()[targets], targets, index.size).reshaped(index.shape)

    def moved(self, x: Tensor, move: Callable[[np.ndarray], np.ndarray]) -> Tensor:
        """Applies a function that only moves, copies or drops entries, or inserts zeros."""
        if not x.terms:
            result = Tensor(x.dtype, rearranged(x.bias, lambda array: np.asarray(move(array), array.dtype)))
            self.spend(result.size)
            return result
        index = np.asarray(move(np.arange(1, x.size + 1).reshape(x.shape)) - 1)
        if np.array_equal(index.ravel(), np.arange(x.size)):
            return x.reshaped(index.shape)
        return self.picked(x, index) if index.size else Tensor(x.dtype, np.zeros(index.shape))

    def broadcast(self, x: Tensor, shape: Shape) -> Tensor:
        if x.shape == shape:
            return x
        entries(shape)
        return self.moved(x, lambda array: np.broadcast_to(array, shape))

    def added(self, x: Tensor, y: Tensor) -> Tensor:
        shape = np.broadcast_shapes(x.shape, y.shape)
        self.spend(entries(shape))
        x, y = (self.broadcast(part, shape) if part.terms else part for part in (x, y))
        terms, old = merged(x.terms + y.terms), {*x.terms, *y.terms}
        if x.terms and y.terms:
            self.spend(sum(constants.size(term.weights) for term in terms if term not in old))
        total = Tensor(x.dtype, constants.add(x.bias, y.bias), terms)
        return total if len(terms) <= MAX_TERMS else self.settled(total)

    def scaled(self, x: Tensor, factor: Constant) -> Tensor:
        shape = np.broadcast_shapes(x.shape, factor.shape)
        size = entries(shape)
        if not x.terms or not size:
            self.spend(size)
            return Tensor(x.dtype, constants.multiply(x.bias, factor))
        x = self.broadcast(x, shape)
        if constants.all_equal(factor, 1):
            return x
        return self.mapped(x, Scale(size), constants.reshaped(constants.broadcast(factor, shape), [-1])).reshaped(shape)

    def subtracted(self, x: Tensor, y: Tensor) -> Tensor:
        return self.added(x, self.scaled(y, np.array(-1.0)))

    def concatenated(self, parts: Sequence[Tensor], axis: int) -> Tensor:
        if len(parts) == 1:
            return parts[0]
        if len(parts) > MAX_TERMS:  # each part is placed in a tensor of the full size, so halving saves quadratic work
            parts = [self.concatenated(half, axis) for half in (parts[: len(parts) // 2], parts[len(parts) // 2 :])]
        self.spend(entries([sum(part.size for part in parts)]))
        bias = constants.concatenate([np.zeros(p.shape) if p.terms else p.bias for p in parts], axis)
        result = Tensor(parts[0].dtype, bias)
        ends = np.cumsum([part.shape[axis] for part in parts])
        places = np.split(np.arange(result.size).reshape(result.shape), ends[:-1], axis)
        for part, place in zip(parts, places, strict=True):
            if part.terms:
                placed = self.routed(part, np.arange(part.size), place.ravel(), result.size)
                result = self.added(result, placed.reshaped(result.shape))
        return result


def _mapped_bias(x: Tensor, linear: Linear, weights: Constant) -> Constant | None:
    """The map of x's bias, unless that takes sums and x could be settled instead."""
    bias = constants.reshaped(x.bias, [-1])
    if constants.all_equal(bias, 0):
        return np.zeros(linear.outputs)
    if isinstance(linear, Scale | Sparse) and distinct(linear.targets):
        return constants.scattered(constants.multiply(bias[linear.sources], weights), linear.targets, linear.outputs)
    cheap = isinstance(linear, Sparse) and constants.size(weights) <= SMALL
    return None if x.terms and not cheap else constants.evaluate(linear, weights, bias)
