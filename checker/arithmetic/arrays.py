"""Small operations on NumPy arrays and torch tensors alike, each in its fastest spelling."""

from collections.abc import Callable

import numpy as np

from checker.statement.graph import Array

Placer = Callable[[np.ndarray], Array]  # puts an array where the sums are added up


def host(array: Array) -> np.ndarray:
    return array if isinstance(array, np.ndarray) else array.cpu().numpy()


def beside(other: Array, array: np.ndarray) -> Array:
    """The host array, on the device and in the type of the other."""
    return array if isinstance(other, np.ndarray) else other.new_tensor(np.ascontiguousarray(array))


def zeros(shape: tuple[int, ...], *operands: Array) -> Array:
    """An array that can hold products of these, in their library and on their device."""
    last = operands[-1]
    return np.zeros(shape, np.result_type(*operands)) if isinstance(last, np.ndarray) else last.new_zeros(shape)


def positive(array: Array) -> Array:
    return array.clip(0, np.inf)


def negative(array: Array) -> Array:
    return array.clip(-np.inf, 0)


def nonzero(first: Array, *others: Array) -> Array:
    """1 where any of them is not 0, in the first's type."""
    found = first != 0
    for other in others:
        found = found | (other != 0)
    return found.astype(int if first.dtype == object else float) if isinstance(first, np.ndarray) else found.double()


def minimum(a: Array, b: Array) -> Array:
    """Takes a's memory."""
    return np.minimum(a, b, out=a) if isinstance(a, np.ndarray) else a.minimum(b)


def nearest(array: Array) -> Array:
    """Rounds in place, ties to even."""
    return np.rint(array, out=array) if isinstance(array, np.ndarray) else array.round_()


def take(array: Array, rows: Array | None) -> Array:
    """The given rows, or all. A single row stands for all."""
    if rows is None or len(array) == 1:
        return array
    return array.take(rows, 0) if isinstance(array, np.ndarray) else array[rows]


def only(array: Array, columns: np.ndarray | None) -> Array:
    """The given columns, or all."""
    if columns is None:
        return array
    if isinstance(array, np.ndarray) and array.flags.c_contiguous:
        return array.take(columns, 1)
    return array.T[columns].T


def dot(a: Array, b: Array) -> Array:
    """Of each row of a with the same row of b, or with its only row."""
    if len(b) == 1:
        return a @ b[0]
    if not isinstance(a, np.ndarray) or a.dtype == object:
        return (a * b).sum(1)
    return np.vecdot(a, b) if a.strides[1] == a.itemsize else np.einsum("ij,ij->i", a, b)


def peaks(array: Array) -> np.ndarray:
    """The largest absolute value of each row, as a column on the host."""
    if not array.shape[1]:
        return np.zeros((len(array), 1))
    if not isinstance(array, np.ndarray):
        return host(abs(array).amax(1, True))
    if len(array) > 64 > array.shape[1] // 8 and array.flags.c_contiguous:  # NumPy's max is slow along short rows
        sizes = abs(array)
        return sizes[np.arange(len(sizes)), sizes.argmax(1), None]
    return np.maximum(array.max(1, keepdims=True), -array.min(1, keepdims=True))
