"""The one door to mpmath, and tables of Taylor polynomials that are evaluated in int64."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from threading import RLock
from typing import Any, NamedTuple

import numpy as np

WORKING_BITS = 400  # of mpmath
TRUSTED_BITS = 160  # of its results
GRID_BITS = 250  # every number of the fast arithmetic is a multiple of 2^-250

CELL_BITS = 6  # a cell is 2^-6 wide
STEP_BITS = 31  # within it, t runs from -1 to 1 in steps of 2^-31
CELLS = 4128 << CELL_BITS  # on each side of 0
# In a cell's unit. The value is off by 5/2 for the rounded coefficients, 5 for the shifts, 2 for the rounded t and 1
# for the remainder. For the derivative these are 5, 3, 6 and 5.
VALUE_ERROR, SLOPE_ERROR = 11, 20

LOCK = RLock()  # mpmath's caches and its precision are shared between threads


class Expansion(NamedTuple):
    """A transcendental function."""

    # From mpmath and z: f and four derivatives at z, then a bound on the size of the fifth within 1/128 of z.
    derivatives: Callable[[Any, Any], list[Any]]
    rational: tuple[float, float, float | None] | None = None  # the z at which f is rational, f, and f' if it is too


@cache
def context() -> Any:
    import mpmath

    mp = mpmath.MPContext()
    mp.prec = WORKING_BITS
    return mp


@contextmanager
def precise() -> Iterator[Any]:
    with LOCK:
        yield context()


def fixed(value: Any, exponent: int) -> int:
    """The floor of an mpmath number over 2^exponent."""
    return value.to_fixed(-exponent)


@cache
def constant(name: str, bits: int) -> int:
    """The constant times 2^bits is within 1 of this."""
    with precise() as mp:
        return (fixed(+getattr(mp, name), -bits - 1) + 1) >> 1


class Table:
    """On a cell, f is a0 + (a1 t + ... + a4 t^4) / 2^shift, in the cell's unit. Each is filled on first use."""

    def __init__(self, function: Expansion) -> None:
        self.function = function
        self.known = np.zeros(2 * CELLS, bool)
        self.columns = np.zeros((6, 2 * CELLS), np.int64)  # a0 to a4, and the shift
        self.units = np.zeros((2, 2 * CELLS))  # of the value, and of the derivative

    def fill(self, mp: Any, cell: int) -> None:
        radius = CELL_BITS + 1
        derivatives = self.function.derivatives(mp, mp.ldexp(2 * (cell - CELLS) + 1, -radius))
        finest = -GRID_BITS - 16
        first, *terms, rest = (
            fixed(d, finest + radius * k) // factorial
            for k, (d, factorial) in enumerate(zip(derivatives, (1, 1, 2, 6, 24, 120), strict=True))
        )
        # The unit is above the remainder, and keeps each step of Horner's rule below 2^32, for f and for f'.
        size = sum(k * abs(term) for k, term in enumerate(terms, 1))
        bits = max((size + (size >> 8)).bit_length() - 32, (rest + 1).bit_length(), 16)
        shift = max(first.bit_length() - 51 - bits, 0)
        rounded = [((first >> (bits + shift - 1)) + 1) >> 1, *(((term >> (bits - 1)) + 1) >> 1 for term in terms)]
        self.columns[:, cell] = *rounded, min(shift, 63)
        self.units[:, cell] = 2.0 ** (finest + bits + shift), 2.0 ** (finest + bits + radius)
        self.known[cell] = True

    def locate(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        steps = np.floor(z * 2.0 ** (CELL_BITS + STEP_BITS + 1)).astype(np.int64)
        cells = (steps >> (STEP_BITS + 1)) + CELLS
        if cells.min(initial=0) < 0:  # `take` would wrap around
            raise OverflowError("a point is outside the table")
        if not (known := self.known.take(cells)).all():
            with precise() as mp:
                for cell in np.unique(cells[~known]).tolist():
                    self.fill(mp, cell)
        return cells, (steps & ((2 << STEP_BITS) - 1)) - (1 << STEP_BITS)

    def enclose(self, z: np.ndarray, slope: bool) -> list[tuple[np.ndarray, np.ndarray]]:
        """The value, and perhaps the derivative."""
        cells, t = self.locate(z)
        a0, a1, a2, a3, a4, shift = (column.take(cells) for column in self.columns)
        found = [((horner(t, a4, a3, a2, a1, 0) >> shift) + a0, VALUE_ERROR)]
        if slope:
            found.append((horner(t, 4 * a4, 3 * a3, 2 * a2, a1), SLOPE_ERROR))
        units = (column.take(cells) for column in self.units)
        return [((ints - error) * u, (ints + error) * u) for (ints, error), u in zip(found, units, strict=False)]


def horner(t: np.ndarray, total: np.ndarray, *coefficients: np.ndarray | int) -> np.ndarray:
    for coefficient in coefficients:
        total = total * t
        total >>= STEP_BITS
        total += coefficient
    return total


table = cache(Table)
