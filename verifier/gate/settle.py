"""Settles one property: by its stored counterexample, by its stored certificate, or by a search."""

import os
import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from gzip import BadGzipFile
from pathlib import Path

from checker.arithmetic.rational import Rational
from checker.check import check_proof
from checker.cli import finding
from checker.errors import Exit, InputError
from checker.format.steps import ratio
from checker.readers.vnnlib import read_property
from checker.report import Outcome
from checker.statement.binding import by_network
from checker.statement.problem import Problem
from verifier.clock import Clock
from verifier.explanation import explanation
from verifier.files import writing
from verifier.gate.checks import Check, Claim
from verifier.gate.recheck import shortfall
from verifier.gate.results import Finding, Status
from verifier.result import Progress, Result, Verdict, Witness
from verifier.reuse.old import OldProof, Useless

OnProgress = Callable[[Progress], None] | None


def settle(check: Check, claim: Claim, progress: OnProgress) -> Finding:
    """A violation or a proof, whichever the claim expects."""
    if not claim.control and (witness := _replayed(check, claim, claim.counterexample())):
        # Not even a proof over the reals outranks an input that breaks the property in onnxruntime.
        found = _stored(check, claim, claim.counterexample())
        if found.status is Status.VIOLATED:
            return replace(found, witness=witness)
        how = explanation(Result(Verdict.SAT, witness))
        earlier = Finding(Status.VIOLATED, f"replayed {claim.counterexample()}: {how}", witness=witness)
        if check.check_only:
            return earlier
        found = _search(check, claim, f"tried {claim.counterexample()}", claim.counterexample(), progress)
        return found if found.status is Status.VIOLATED else earlier
    found = _stored(check, claim, claim.certificate)
    if found.status is Status.UNDECIDED and not check.check_only:
        reuse = next(filter(Path.exists, (claim.certificate, claim.counterexample())), None)
        return _search(check, claim, found.detail, reuse, progress)
    if found.status is Status.VIOLATED:
        return replace(found, witness=_replayed(check, claim, claim.certificate))
    return found


def _replayed(check: Check, claim: Claim, certificate: Path) -> Witness | None:
    """The certificate's input, if it violates today's property in today's model. Its hashes do not matter."""
    if not certificate.exists():
        return None
    from verifier.attack.judge import Judge, Violated  # which loads onnxruntime

    try:
        point = OldProof.read(certificate).header.point
    except Useless:
        return None
    query = read_property(claim.property)
    if point is None or len(point) != query.formula.inputs:
        return None
    paths, options = by_network(check.model(), query), check.options
    problem = Problem.read(paths, query, check.outputs, options.semantics, options.errors)
    judge = Judge(problem, Clock())
    with suppress(Violated, OverflowError):
        judge.replay(Rational.of_ratios(map(ratio, point)))
    return judge.witness


def _stored(check: Check, claim: Claim, certificate: Path) -> Finding:
    """What a stored certificate shows about the manifest's files and outputs, whichever it names."""
    if not certificate.exists():
        return Finding(Status.UNDECIDED, f"the certificate {certificate} is missing")
    try:
        report = check_proof(
            certificate,
            model=check.model(),
            property=claim.property,
            memory=None,
            output=check.outputs,
            threads=check.options.threads,
            device="cuda" if check.options.device == "cuda" else "cpu",
        )
    except InputError as error:
        if not isinstance(error.__cause__, BadGzipFile | EOFError | zlib.error):
            raise
        # The other files have been unpacked already, to be hashed.
        return Finding(Status.UNDECIDED, f"the certificate {certificate} is rejected ({error})")
    if report.outcome is Outcome.REJECTED:
        state = "stale" if report.rule == "hash" else "rejected"
        return Finding(Status.UNDECIDED, f"the certificate {certificate} is {state} ({finding(report)})")
    proved = report.outcome is Outcome.PROVED
    if proved and (weakness := shortfall(report, check.options.semantics, check.options.stated_errors)):
        return Finding(Status.UNDECIDED, f"the certificate {certificate} {weakness}")
    status, detail = Status[report.exit_code().name], f"checked {certificate}: {finding(report)}"
    backing = None if status is Status.UNDECIDED else certificate
    found = Finding(status, detail, backing)
    return replace(found, semantics=report.semantics, errors=report.errors) if proved else found


def _search(check: Check, claim: Claim, why: str, reuse: Path | None, progress: OnProgress) -> Finding:
    from verifier.api import verify  # a gate whose certificates all hold never loads the search

    # Only the verdict tells where the certificate belongs. The draft shares its folder, so its relative paths hold.
    draft = claim.certificate.parent / f".{os.urandom(6).hex()}.tmp{claim.certificate.suffix}"
    with writing(claim.certificate):
        draft.touch()  # fail now, and under the name that the user knows
    try:
        result = (check.verify or verify)(
            check.model(),
            claim.property,
            output=check.outputs,
            proof=draft,
            reuse=reuse,
            options=check.options,
            progress=progress,
        )
        stored = _destination(claim, result)
        if stored is not None:
            with writing(stored):
                draft.replace(stored)
    finally:
        draft.unlink(missing_ok=True)
    status = Status[result.exit_code().name]
    detail = "; ".join(
        filter(None, [why, result.reuse, f"searched: {explanation(result)}", f"stored {stored}" if stored else ""])
    )
    found = Finding(status, detail, stored, searched=True, witness=result.witness)
    if status is not Status.PROVED or stored is None:
        return found
    return replace(found, semantics=result.semantics, errors=OldProof.read(stored).header.errors)


def _destination(claim: Claim, result: Result) -> Path | None:
    """Only what passes replaces a stored certificate: after a rollback, the last good one is good again."""
    if claim.control:
        return claim.certificate if result.witness is not None and result.witness.exact else None
    return {Exit.PROVED: claim.certificate, Exit.VIOLATED: claim.counterexample()}.get(result.exit_code())
