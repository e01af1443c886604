"""The inputs and outputs of a requirement's networks, as its VNN-LIB file declares them."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from pathlib import Path

import numpy as np

from checker.errors import InputError
from checker.readers.model import Port, read_model
from checker.readers.networks import NAME
from checker.statement.binding import Files, tensor_names
from verifier.model_files import model_files
from verifier.requirements.writing import comment


@dataclass
class Side:
    """The inputs of one network, or its outputs."""

    network: str  # "" if there is only one, and the file is VNN-LIB 1.0
    output: bool
    start: int  # in X or in Y
    ports: tuple[Port, ...]
    named: int = 0

    def __str__(self) -> str:
        return f"{'outputs' if self.output else 'inputs'} of {self.network or 'the model'}"

    @property
    def size(self) -> int:
        return sum(math.prod(port.shape) for port in self.ports)

    @property
    def shape(self) -> tuple[int, ...]:
        """Of all the entries: that of a single tensor, without its batch axis."""
        shape = self.ports[0].shape if len(self.ports) == 1 else ()
        return shape[1:] if len(shape) > 1 and shape[0] == 1 else shape or (self.size,)

    def tensors(self) -> Iterator[tuple[str, tuple[int, ...]]]:
        for number, port in enumerate(self.ports):
            yield f"{self.network}_{'XY'[self.output]}{number if len(self.ports) > 1 else ''}", port.shape

    @cached_property
    def symbols(self) -> list[str]:
        if not self.network:
            return [f"{'XY'[self.output]}_{index}" for index in range(self.size)]
        return [entry for name, shape in self.tensors() for entry in entries(name, shape)]

    def next(self, name: str, shape: int | Sequence[int] | None) -> np.ndarray:
        """The places of the first entries that have no name."""
        left = self.size - self.named
        shape = shape if shape is not None else left if self.named else self.shape
        count = int(np.prod(shape))
        if not 0 < count <= left:
            raise InputError(f"{name} would name {count or 'more'} of the {self}, and {left} of them are left")
        return (self.named + np.arange(count)).reshape(shape)


def entries(name: str, shape: Sequence[int]) -> list[str]:
    """The names of a tensor's entries, row-major."""
    places = product(*(map(str, range(length)) for length in shape))
    return [f"{name}[{','.join(place)}]" for place in places] if shape else [name]


class Interface:
    def __init__(self, model: Files, output: str | Sequence[str] | None) -> None:
        given = dict(model) if isinstance(model, Mapping) else {"": model}
        if isinstance(model, Mapping) and not (given and all(re.fullmatch(NAME, name, re.ASCII) for name in given)):
            raise InputError(f"name each network by a letter, and then letters, digits or underscores: {[*given]}")
        first: dict[Path, str] = {}
        self.originals = {name: first.setdefault(Path(path).resolve(), name) for name, path in given.items()}
        self.paths, self.output = {name: Path(given[name]) for name in first.values()}, output
        self.models = {name: read_model(path, tensor_names(output) or None) for name, path in self.paths.items()}
        self.sides: dict[tuple[str, bool], Side] = {}
        for is_output in False, True:
            start = 0
            for name, original in self.originals.items():
                ports = self.models[original].outputs if is_output else self.models[original].inputs
                self.sides[name, is_output] = side = Side(name, is_output, start, ports)
                start += side.size

    def side(self, network: str | None, output: bool) -> Side:
        name = next(iter(self.originals)) if network is None and len(self.originals) == 1 else network
        if name not in self.originals:
            raise InputError(f"network= must be one of {[name or None for name in self.originals]}, not {network!r}")
        return self.sides[name, output]

    def files(self) -> list[Path]:
        return [file for path in self.paths.values() for file in model_files(path)]

    def require_inputs_named(self) -> None:
        for side in self.sides.values():
            if not side.output and side.named < side.size:
                raise InputError(f"only {side.named} of the {side.size} {side} have a name")

    def declarations(self, meanings: dict[str, str]) -> Iterator[str]:
        if "" in self.originals:
            for symbol in (symbol for side in self.sides.values() for symbol in side.symbols):
                yield f"(declare-const {symbol} Real)" + (f" {comment(meanings[symbol])}" if symbol in meanings else "")
            return
        yield "(vnnlib-version <2.0>)"
        for name, original in self.originals.items():
            yield f"(declare-network {name}" + f"\n  (equal-to {original})" * (original != name)
            for output, clause in (False, "declare-input"), (True, "declare-output"):
                for tensor, shape in self.sides[name, output].tensors():
                    yield f"  ({clause} {tensor} real [{','.join(map(str, shape))}])"
            yield ")"
        yield from (comment(f"{symbol} is {meaning}") for symbol, meaning in meanings.items())
