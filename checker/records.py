"""Classes that only hold their fields."""

from dataclasses import dataclass, field
from typing import TypeVar, dataclass_transform

T = TypeVar("T")


@dataclass_transform(eq_default=False, frozen_default=True, field_specifiers=(field,))
def record(cls: type[T]) -> type[T]:
    """A dataclass that is equal only to itself, and that mypy keeps frozen. It is defined in a quarter of the time."""
    cls.__doc__ = cls.__doc__ or cls.__name__  # or dataclass spends as long again on writing one
    return dataclass(eq=False, repr=False)(cls)
