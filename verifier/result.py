"""What a run found, and how it is going."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING

from checker.errors import Exit
from checker.report import Semantics

if TYPE_CHECKING:  # a batch's own process only passes results on
    import numpy as np

    from checker.readers.networks import Declared, Network
    from checker.statement.stated import Errors


class Verdict(StrEnum):
    SAT = "sat"
    UNSAT = "unsat"
    UNKNOWN = "unknown"
    TIMEOUT = "timeout"


@dataclass(frozen=True)
class Witness:
    """A counterexample. At least one of the two replays confirmed it."""

    inputs: tuple[str, ...]  # exact: plain decimals, or "p/q" for a number that has no decimal
    outputs: tuple[float, ...]  # from onnxruntime
    exact: bool  # it violates the property over the reals
    onnxruntime: bool  # it does so in onnxruntime
    networks: tuple[Network, ...] = field(default=(), repr=False)  # as a VNN-LIB 2.0 query declares them

    def tensors(self) -> list[tuple[Declared, tuple[str, ...] | tuple[float, ...]]]:
        """Each tensor that a VNN-LIB 2.0 query declares, with its entries in row-major order."""
        declared = (tensor for network in self.networks for tensor in network.tensors)
        return [(t, (self.inputs if t.kind == "X" else self.outputs)[t.start : t.end]) for t in declared]


@dataclass
class Statistics:
    read_seconds: float = 0.0
    search_seconds: float = 0.0
    check_seconds: float = 0.0
    nodes: int = 0  # that were bounded: also for lemmas, second proofs, and trees that were given up
    certified_nodes: int = 0  # in the certificate
    leaves: int = 0
    returned_leaves: int = 0  # rejected by the checker, and searched again
    certificate_bytes: int = 0  # before compression
    device: str = "cpu"


@dataclass(frozen=True)
class Progress:
    phase: str  # "read", "attack", "root", "search" or "check"
    seconds: float
    nodes: int = 0
    open: int = 0
    closed: float = 0.0  # the share of the tree that is closed, or checked
    bound: float | None = None  # in a search, the least bound of an open node: it has to pass 0


@dataclass(frozen=True)
class Standing:
    """How far an unfinished proof has got."""

    closed: float = 0.0  # the share of the tree
    gap: float | None = None  # by how much the worst open branch's bound falls short; None until one has a bound


@dataclass(frozen=True)
class Result:
    verdict: Verdict
    witness: Witness | None = None
    empty_region: bool = False  # unsat, but only because no input meets the conditions on inputs
    reason: str | None = None  # why the verdict is unknown
    certificate: Path | None = None  # where one was written
    statistics: Statistics = field(default_factory=Statistics)
    semantics: Semantics = "real"  # that the verdict is about
    errors: Errors = field(default_factory=dict)  # in float32, those that it allows the model's functions
    counterexamples: dict[str, np.ndarray] = field(default_factory=dict, compare=False)  # each [found, *input's shape]
    reuse: str | None = None  # what became of the earlier proof
    standing: Standing | None = None  # without a verdict
    partial: Path | None = None  # where the unfinished proof was saved

    def exit_code(self) -> Exit:
        if self.verdict is Verdict.UNSAT:
            return Exit.EMPTY_REGION if self.empty_region else Exit.PROVED
        return Exit.VIOLATED if self.verdict is Verdict.SAT else Exit.UNDECIDED


class Interrupted(KeyboardInterrupt):
    """Ctrl-C during a search."""

    def __init__(self, result: Result) -> None:
        super().__init__()
        self.result = result
