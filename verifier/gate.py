"""The gate: every check of a manifest is proved, by its stored certificate or by a new one, or the gate fails."""

import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from checker.check import check_proof
from checker.cli import finding
from checker.command import diagnose
from checker.errors import Exit, InputError
from checker.report import Outcome
from verifier.atomic import atomic_write
from verifier.explanation import explanation
from verifier.files import file_path, writing
from verifier.junit import Case, junit_xml
from verifier.manifest import Check, read_manifest, refuse_overwrites
from verifier.options import Options
from verifier.result import Progress, Result


class Status(StrEnum):
    """From the most telling to the least. Each has the exit code of the same name."""

    VIOLATED = "violated"
    INTERNAL_ERROR = "error"
    BAD_INPUT = "bad-input"
    EMPTY_REGION = "empty-region"
    UNDECIDED = "undecided"
    PROVED = "proved"


@dataclass(frozen=True)
class CheckResult:
    name: str
    status: Status
    detail: str
    seconds: float
    certificate: Path | None = None  # the file that backs the status
    searched: bool = False  # a search ran to its end, since no stored certificate would do


@dataclass(frozen=True)
class GateResult:
    checks: tuple[CheckResult, ...]

    @property
    def passed(self) -> bool:
        return self.exit_code() is Exit.PROVED

    def exit_code(self) -> Exit:
        present = {check.status for check in self.checks}
        return next((Exit[status.name] for status in Status if status in present), Exit.BAD_INPUT)


@dataclass(frozen=True)
class _Finding:
    code: Exit
    detail: str
    certificate: Path | None = None
    searched: bool = False


def run_gate(
    manifest: str | Path,
    *,
    check_only: bool = False,
    junit: str | Path | None = None,
    options: Options = Options(),
    progress: Callable[[Progress], None] | None = None,
    on_check: Callable[[CheckResult], None] | None = None,
) -> GateResult:
    """Run every check of a manifest. A bad manifest raises InputError; a bad check only fails."""
    manifest, report = Path(manifest), None if junit is None else file_path(junit)
    checks = read_manifest(manifest)
    refuse_overwrites(manifest, checks, report)
    results = []
    for check in checks:
        start = time.perf_counter()
        try:
            found = _stored(check, options)
            if found.code is Exit.UNDECIDED and not check_only:
                found = _search(check, found.detail, options, progress)
        except Exception as error:
            found = _Finding(*diagnose(error))
        status, seconds = Status[found.code.name], time.perf_counter() - start
        results.append(CheckResult(check.name, status, found.detail, seconds, found.certificate, found.searched))
        if on_check is not None:
            on_check(results[-1])
    if report is not None:
        with writing(report), atomic_write(report) as file:
            file.write(junit_xml(str(manifest), [_case(result) for result in results]))
    return GateResult(tuple(results))


def _stored(check: Check, options: Options) -> _Finding:
    """What the stored certificate shows about the manifest's files, whichever files it names."""
    for path in check.model, check.property:
        if not path.is_file():
            raise InputError(f"there is no file {path}")
    if not check.certificate.exists():
        return _Finding(Exit.UNDECIDED, f"{check.certificate} is missing")
    device = "cuda" if options.device == "cuda" else "cpu"
    report = check_proof(
        check.certificate, model=check.model, property=check.property, threads=options.threads, device=device
    )
    if report.outcome is Outcome.REJECTED:
        state = "stale" if report.rule == "hash" else "rejected"
        return _Finding(Exit.UNDECIDED, f"{check.certificate} is {state} ({finding(report)})")
    return _Finding(report.exit_code(), f"checked {check.certificate}: {finding(report)}", check.certificate)


def _search(check: Check, why: str, options: Options, progress: Callable[[Progress], None] | None) -> _Finding:
    from verifier.api import verify  # a gate whose certificates all hold never loads the search

    # Only the verdict tells where the certificate belongs. The draft shares its folder, so its relative paths hold.
    draft = check.certificate.parent / f".{os.urandom(6).hex()}.tmp{check.certificate.suffix}"
    with writing(check.certificate):
        draft.touch()  # fail now, and under the name that the user knows
    try:
        result = verify(check.model, check.property, proof=draft, options=options, progress=progress)
        stored = _destination(check, result)
        if stored is not None:
            with writing(stored):
                draft.replace(stored)
    finally:
        draft.unlink(missing_ok=True)
    detail = f"{why}; searched: {explanation(result)}" + ("" if stored is None else f"; stored {stored}")
    return _Finding(result.exit_code(), detail, stored, searched=True)


def _destination(check: Check, result: Result) -> Path | None:
    """Only a proof replaces a stored certificate: after a rollback, the last good one is good again."""
    if result.exit_code() is Exit.VIOLATED:
        return check.counterexample() if check.certificate.exists() else check.certificate
    return check.certificate if result.exit_code() is Exit.PROVED else None


def _case(result: CheckResult) -> Case:
    if result.status is Status.PROVED:
        return Case(result.name, result.seconds, None, result.status, result.detail)
    violated = result.status is Status.VIOLATED
    return Case(result.name, result.seconds, "failure" if violated else "error", result.status, result.detail)
