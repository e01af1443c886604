"""What the gate found."""

from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from pathlib import Path

from checker.command import counted
from checker.errors import Exit
from checker.report import Semantics
from checker.statement.stated import Errors
from verifier.gate.checks import Check
from verifier.result import Witness


class Status(StrEnum):
    """From the most telling to the least."""

    VIOLATED = "violated"
    CONTROL_FAILED = "control-failed"  # a negative control was proved
    MISCLASSIFIED = "misclassified"  # only a sample of a data set can be
    INTERNAL_ERROR = "error"
    BAD_INPUT = "bad-input"
    EMPTY_REGION = "empty-region"
    MISWRITTEN = "miswritten"  # the property holds, or a branch of it does, whatever the model computes
    UNDECIDED = "undecided"
    PROVED = "proved"
    CONTROL_PASSED = "control-passed"  # a negative control has its counterexample

    def exit_code(self) -> Exit:
        alike = {"CONTROL_FAILED": "VIOLATED", "MISCLASSIFIED": "VIOLATED", "MISWRITTEN": "EMPTY_REGION"}
        return Exit[(alike | {"CONTROL_PASSED": "PROVED"}).get(self.name, self.name)]


SAMPLE_STATUSES = Status.PROVED, Status.VIOLATED, Status.MISCLASSIFIED, Status.UNDECIDED


@dataclass(frozen=True)
class Finding:
    """About one property, or about a data set and each of its samples."""

    status: Status
    detail: str
    certificate: Path | None = None  # the file that backs the status
    searched: bool = False  # a search ran to its end, since no stored certificate would do
    semantics: Semantics | None = None  # that a proof covers
    witness: Witness | None = None
    samples: tuple["Finding", ...] = ()
    errors: Errors = field(default_factory=dict)  # that a float32 proof allows the model's functions

    def counts(self) -> dict[Status, int]:
        return {status: sum(sample.status is status for sample in self.samples) for status in SAMPLE_STATUSES}


@dataclass(frozen=True, kw_only=True)
class CheckResult(Finding):
    check: Check
    seconds: float
    claim: str = ""  # stated positively; empty if the property cannot be read
    hashes: dict[Path, str] = field(default_factory=dict)  # of each file that the status rests on, unpacked

    @property
    def name(self) -> str:
        return self.check.name

    @property
    def passed(self) -> bool:
        return self.status.exit_code() is Exit.PROVED


@dataclass(frozen=True)
class GateResult:
    checks: tuple[CheckResult, ...]
    manifest: Path
    manifest_sha256: str
    started: datetime
    seconds: float

    @property
    def passed(self) -> bool:
        return self.exit_code() is Exit.PROVED

    def worst_first(self) -> list[CheckResult]:
        return sorted(self.checks, key=lambda check: list(Status).index(check.status))

    def exit_code(self) -> Exit:
        return self.worst_first()[0].status.exit_code()

    def headline(self) -> str:
        passed = sum(check.passed for check in self.checks)
        return (
            f"gate {'passed' if self.passed else 'FAILED'}: {passed:,} of {counted(len(self.checks), 'check')} passed"
        )
