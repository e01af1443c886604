"""The networks that a VNN-LIB 2.0 query declares. X runs through all their inputs, and Y through the other tensors."""

import math
import re
from typing import NamedTuple

import numpy as np

from checker.readers.smtlib.terms import Malformed, Variable

NAME = r"[A-Za-z]\w*+"
MAX_ENTRIES = 2**22  # of all the tensors together
MAX_AXES = 64  # as in NumPy
MAX_NETWORKS = 2**10

_INDEXED = re.compile(rf"({NAME})\s*+(?:\[\s*+(\d{{1,9}}(?:\s*+,\s*+\d{{1,9}})*+)?\s*+\])?", re.ASCII)
_CLAUSES = re.compile("[ei]?X+H*Y+")
_LETTERS = {"equal-to": "e", "isomorphic-to": "i", "declare-input": "X", "declare-hidden": "H", "declare-output": "Y"}


class Declared(NamedTuple):
    """A tensor."""

    name: str
    element_type: str
    shape: tuple[int, ...]
    kind: str  # "X" or "Y"
    start: int  # of its entries there, which are row-major
    node_output: str | None = None  # the ONNX name of a hidden tensor

    @property
    def end(self) -> int:
        return self.start + math.prod(self.shape)


class Network(NamedTuple):
    name: str
    inputs: tuple[Declared, ...]
    hidden: tuple[Declared, ...]
    outputs: tuple[Declared, ...]
    equal_to: str | None = None
    isomorphic_to: str | None = None

    @property
    def tensors(self) -> tuple[Declared, ...]:
        return self.inputs + self.hidden + self.outputs

    @property
    def x(self) -> range:
        return range(self.inputs[0].start, self.inputs[-1].end)

    @property
    def y(self) -> range:
        return range((self.hidden + self.outputs)[0].start, self.outputs[-1].end)


class Declarations:
    def __init__(self) -> None:
        self.networks: dict[str, Network] = {}
        self.tensors: dict[str, Declared] = {}
        self.sizes = {"X": 0, "Y": 0}

    def declare(self, tokens: list[str]) -> None:
        """Takes what follows the word declare-network."""
        name, clauses = _fresh(tokens[0] if tokens else "", self.networks), _clauses(tokens[1:])
        if not _CLAUSES.fullmatch("".join(_LETTERS.get(clause[0], "?") for clause in clauses)):
            raise Malformed(
                f"the network {name} must have, in this order: at most one equal-to or isomorphic-to, "
                "one or more declare-input, any declare-hidden, and one or more declare-output"
            )
        if len(self.networks) == MAX_NETWORKS:
            raise Malformed(f"the query exceeds the limit of {MAX_NETWORKS:,} networks")
        targets = {c[0]: self.target(c) for c in clauses if _LETTERS[c[0]] in "ei"}
        inputs, hidden, outputs = (tuple(self.tensor(c) for c in clauses if _LETTERS[c[0]] == k) for k in "XHY")
        network = Network(name, inputs, hidden, outputs, targets.get("equal-to"), targets.get("isomorphic-to"))
        for relation, target in targets.items():
            if _interface(network) != _interface(self.networks[target]):
                raise Malformed(f"{name} is {relation} {target}, but their inputs or outputs differ in type or shape")
        self.networks[name] = network

    def target(self, clause: list[str]) -> str:
        if len(clause) != 2 or clause[1] not in self.networks:
            raise Malformed(f"'{clause[0]}' takes the name of a network that is declared before")
        target = self.networks[clause[1]]
        if target.equal_to or target.isomorphic_to:
            raise Malformed(f"{target.name} is itself equal or isomorphic to a network: name that one")
        return target.name

    def tensor(self, clause: list[str]) -> Declared:
        command, hidden = clause[0], clause[0] == "declare-hidden"
        typed = _INDEXED.fullmatch(clause[2]) if len(clause) == 3 + hidden else None
        if typed is None or "[" not in clause[2] or (hidden and not re.fullmatch('".+"', clause[3])):
            raise Malformed(f"expected ({command} NAME TYPE [LENGTH,...]" + (' "NODE OUTPUT")' if hidden else ")"))
        if clause[2].count(",") >= MAX_AXES:
            raise Malformed(f"a tensor has at most {MAX_AXES} axes")
        name, kind = _fresh(clause[1], self.tensors), "X" if command == "declare-input" else "Y"
        element_type = "real" if typed[1] == "Real" else typed[1]
        tensor = Declared(
            name, element_type, _numbers(typed[2]), kind, self.sizes[kind], clause[3][1:-1] if hidden else None
        )
        self.tensors[name], self.sizes[kind] = tensor, tensor.end
        if tensor.end == tensor.start or sum(self.sizes.values()) > MAX_ENTRIES:
            raise Malformed(f"{name} is empty, or the tensors exceed the limit of {MAX_ENTRIES:,} entries")
        return tensor

    def variable(self, word: str) -> Variable | None:
        """The entry that a word such as X[0,2] names. None if there is no such tensor."""
        match = _INDEXED.fullmatch(word)
        if match is None or (tensor := self.tensors.get(match[1])) is None:
            return None
        index = _numbers(match[2])
        if len(index) != len(tensor.shape) or any(i >= length for i, length in zip(index, tensor.shape, strict=True)):
            raise Malformed(f"{word} is not an entry of {tensor.name}, whose shape is {list(tensor.shape)}")
        flat = 0
        for i, length in zip(index, tensor.shape, strict=True):
            flat = flat * length + i
        return tensor.kind, tensor.start + flat


def entry_name(networks: tuple[Network, ...], kind: str, index: int) -> str:
    """As the property spells it. Without networks, that is X_0, Y_3 and so on."""
    for tensor in (tensor for network in networks for tensor in network.tensors):
        if tensor.kind == kind and tensor.start <= index < tensor.end:
            place = ",".join(map(str, np.unravel_index(index - tensor.start, tensor.shape)))
            return f"{tensor.name}[{place}]" if place else tensor.name
    return f"{kind}_{index}"


def _clauses(tokens: list[str]) -> list[list[str]]:
    clauses, start = [], 0
    while start < len(tokens):
        end = tokens.index(")", start) if tokens[start] == "(" else start
        if end < start + 2 or "(" in tokens[start + 1 : end]:
            raise Malformed("a network is a name, and then clauses such as (declare-input X real [1,2])")
        clauses.append(tokens[start + 1 : end])
        start = end + 1
    return clauses


def _fresh(name: str, taken: dict[str, Network] | dict[str, Declared]) -> str:
    if not re.fullmatch(NAME, name, re.ASCII):
        raise Malformed(f"{name[:40]!r} is not a name: a letter, and then letters, digits or underscores")
    if name in taken:
        raise Malformed(f"{name} is declared twice")
    return name


def _numbers(listed: str | None) -> tuple[int, ...]:
    return tuple(map(int, listed.split(","))) if listed else ()


def _interface(network: Network) -> list[tuple[str, str, tuple[int, ...]]]:
    return [(tensor.kind, tensor.element_type, tensor.shape) for tensor in network.inputs + network.outputs]
