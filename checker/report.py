"""What a check found."""

from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from checker.errors import Exit

if TYPE_CHECKING:
    from checker.statement.stated import Errors

Semantics = Literal["real", "float32"]


class Outcome(StrEnum):
    PROVED = "proved"
    VIOLATED = "violated"  # the witness is a counterexample over the reals
    EMPTY_REGION = "empty-region"  # no input meets the property's conditions on inputs
    UNCONFIRMED = "unconfirmed"  # the witness is not one over the reals
    REJECTED = "rejected"  # also when the certificate is about other files: the rule is then "hash"


@dataclass(frozen=True)
class ModelRead:
    network: str  # its name in the property; "" in VNN-LIB 1.0
    path: Path
    sha256: str | None = None


@dataclass(frozen=True)
class Report:
    outcome: Outcome
    models: tuple[ModelRead, ...] = ()  # the files that were read; none if the header was rejected
    property: Path | None = None
    property_sha256: str | None = None
    outputs: tuple[str, ...] = ()  # the tensors that stood in for the models' own outputs
    arithmetic: tuple[str, ...] = ()  # those that the certificate's steps used: "limbs", "rationals"
    nodes: int = 0
    leaves: int = 0
    seconds: float = 0.0
    node: int | None = None  # where, by which rule and why it was rejected or not confirmed
    rule: str | None = None
    reason: str | None = None
    semantics: Semantics = "real"  # that the claim is about
    errors: "Errors" = field(default_factory=dict)  # in float32, those that it allows the model's functions

    def exit_code(self) -> Exit:
        codes = {Outcome.PROVED: Exit.PROVED, Outcome.VIOLATED: Exit.VIOLATED, Outcome.EMPTY_REGION: Exit.EMPTY_REGION}
        return codes.get(self.outcome, Exit.UNDECIDED)
