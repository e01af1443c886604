"""Arrays of expressions or of conditions, with NumPy's indexing and broadcasting."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from checker.errors import InputError
from verifier.requirements.conditions import Condition, Symbolic, all_of, any_of
from verifier.requirements.expressions import Expression


def symbolic(values: Any) -> np.ndarray:
    """An array of objects, in which numbers have become expressions."""
    if isinstance(values, Array):
        return values.items
    if not isinstance(values, Symbolic | list | tuple):
        values = np.asarray(values)  # its own type says how a float prints
    shaped = values if isinstance(values, np.ndarray) else np.array(values, object)
    items = np.empty(shaped.size, object)
    items[:] = [item if isinstance(item, Symbolic) else Expression.of(item) for item in shaped.flat]
    return items.reshape(shaped.shape)


def _elementwise(function: Callable[[Any, Any], Any], reflected: bool = False) -> Callable[[Array, Any], Array]:
    return lambda self, other: Array.lifted(function, *((other, self) if reflected else (self, other)))


class Array(Symbolic):
    """Operators work entry by entry. `assume` and `ensure` take an array of conditions to mean all of them."""

    def __init__(self, values: Any) -> None:
        self.items = symbolic(values)

    @staticmethod
    def lifted(function: Callable[..., Any], *operands: Any) -> Array:
        arrays = [symbolic(operand) for operand in operands]
        try:
            np.broadcast_shapes(*(array.shape for array in arrays))
        except ValueError:
            raise InputError(f"the shapes {' and '.join(str(a.shape) for a in arrays)} do not match") from None
        return Array(np.frompyfunc(function, len(arrays), 1)(*arrays))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.items.shape

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, index: Any) -> Any:
        found = self.items[index]
        return Array(found) if isinstance(found, np.ndarray) else found

    def __iter__(self) -> Iterator[Any]:
        return iter(self.items) if self.items.ndim == 1 else map(Array, self.items)

    def reshape(self, *shape: Any) -> Array:
        return Array(self.items.reshape(*shape))

    def floats(self) -> np.ndarray:
        """Of an array of numbers."""
        return np.array([item.constant / item.denominator for item in self.items.flat]).reshape(self.shape)

    def sum(self) -> Expression:
        return Expression.total(self.items.flat)

    def all(self) -> Condition:
        return all_of(self.items.flat)

    def any(self) -> Condition:
        return any_of(self.items.flat)

    def between(self, low: Any, high: Any) -> Array:
        return Array.lifted(Expression.between, self, low, high)

    def near(self, centre: Any, distance: Any) -> Array:
        return Array.lifted(Expression.near, self, centre, distance)

    def __neg__(self) -> Array:
        return Array.lifted(operator.neg, self)

    def __invert__(self) -> Array:
        return Array.lifted(operator.invert, self)

    def __abs__(self) -> Array:
        return Array.lifted(abs, self)

    implies = _elementwise(lambda a, b: ~a | b)
    __add__ = __radd__ = _elementwise(operator.add)
    __mul__ = __rmul__ = _elementwise(operator.mul)
    __sub__, __rsub__ = _elementwise(operator.sub), _elementwise(operator.sub, reflected=True)
    __truediv__ = _elementwise(operator.truediv)
    __and__ = __rand__ = _elementwise(operator.and_)
    __or__ = __ror__ = _elementwise(operator.or_)
    __le__, __lt__, __ge__, __gt__ = map(_elementwise, (operator.le, operator.lt, operator.ge, operator.gt))
    __eq__ = _elementwise(operator.eq)  # type: ignore[assignment]
    __ne__ = _elementwise(operator.ne)  # type: ignore[assignment]
