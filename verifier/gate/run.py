"""Runs the checks of a manifest, and writes the reports."""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from checker.command import diagnose
from checker.errors import InputError
from checker.readers.networks import entry_name
from checker.readers.vnnlib import Property, read_property
from verifier.clock import Clock, GiveUp, Timeout
from verifier.cluster import on_cluster
from verifier.dispatch import Verify, dispatch, in_order
from verifier.files import file_path
from verifier.gate.bundle import require_free, write_bundle
from verifier.gate.checks import Check, Claim, DataSet, read_checks, refuse_overwrites
from verifier.gate.evidence import as_json, evidence_of
from verifier.gate.github import append_summary
from verifier.gate.junit import junit_xml
from verifier.gate.recheck import sha256_of
from verifier.gate.results import CheckResult, Finding, GateResult, Status
from verifier.gate.settle import OnProgress, settle
from verifier.gate.vacuity import flaw
from verifier.options import Options
from verifier.outputs import write_text
from verifier.statement import restate


def run_gate(
    manifest: str | Path,
    *,
    check_only: bool = False,
    junit: str | Path | None = None,
    summary: str | Path | None = None,
    evidence: str | Path | None = None,
    bundle: str | Path | None = None,
    options: Options = Options(),
    progress: OnProgress = None,
    on_check: Callable[[CheckResult], None] | None = None,
) -> GateResult:
    """Run every check of a manifest. A bad manifest raises InputError; a bad check only fails."""
    manifest, started, start = Path(manifest), datetime.now(UTC), time.perf_counter()
    checks, digest = read_checks(manifest, options, check_only), sha256_of(manifest)
    reports = {"the JUnit report": junit, "the summary": summary, "the evidence": evidence}
    files = {role: file_path(path) for role, path in reports.items() if path is not None}
    refuse_overwrites(manifest, checks, files)
    if bundle is not None:
        require_free(Path(bundle), files)
    results = []
    for each in _on_cluster(checks, options) if on_cluster(options) else (run_check(c, progress) for c in checks):
        results.append(each)
        if on_check is not None:
            on_check(each)
    result = GateResult(tuple(results), manifest, digest, started, time.perf_counter() - start)
    if junit is not None:
        write_text(junit, junit_xml(result))
    if summary is not None:
        append_summary(Path(summary), result)
    if evidence is not None:
        write_text(evidence, as_json(evidence_of(result, manifest.parent)))
    if bundle is not None:
        write_bundle(Path(bundle), result)
    return result


def _on_cluster(checks: list[Check], options: Options) -> Iterator[CheckResult]:
    """Only searches go to the workers. Stored certificates are checked here."""

    def work(check: Check, verify: Verify) -> CheckResult:
        return replace(run_check(replace(check, verify=verify)), check=check)

    return in_order(dispatch(work, checks, options, None))


def run_check(check: Check, progress: OnProgress = None) -> CheckResult:
    """It touches only the check's own files and raises nothing, so checks can run in any order, and anywhere."""
    start, target, claim, hashes = time.perf_counter(), check.target, "", {}
    try:
        for path in (sources := check.sources()):
            if not path.is_file():
                raise InputError(f"there is no file {path}")
        hashes = {path: sha256_of(path) for path in sources}
        if isinstance(target, DataSet):
            from verifier.gate.dataset import claim_text, settle_samples  # which loads the search

            claim = claim_text(target)
            found = settle_samples(check, target, progress)
            made = [(target.claim(k).property, s.certificate) for k, s in enumerate(found.samples) if s.certificate]
        else:
            query = read_property(target.property)
            if query.semantics == "float32":
                check = replace(check, options=replace(check.options, semantics="float32"))
            claim = str(restate(query.formula, partial(entry_name, query.networks)))
            found = settle(check, target, progress)
            found = _as_control(found) if target.control else _unless_miswritten(found, check, target, query)
            made = [(target.property, found.certificate)] if found.certificate else []
        # The evidence must not name one file and hold the verdict on another.
        if changed := [path for path in sources if sha256_of(path) != hashes[path]]:
            raise InputError(f"the file {changed[0]} changed while it was being checked")
        hashes |= {path: sha256_of(path) for pair in made for path in pair}
    except Exception as error:
        code, reason = diagnose(error)
        found = Finding(Status[code.name], reason)
    return CheckResult(**vars(found), check=check, seconds=time.perf_counter() - start, claim=claim, hashes=hashes)


def _as_control(found: Finding) -> Finding:
    if found.status is Status.PROVED:
        return replace(found, status=Status.CONTROL_FAILED, detail=f"expected a counterexample; {found.detail}")
    if found.status is Status.VIOLATED:  # it passes only on what the checker can confirm again
        return replace(found, status=Status.CONTROL_PASSED if found.certificate else Status.UNDECIDED)
    return found


def _unless_miswritten(found: Finding, check: Check, claim: Claim, query: Property) -> Finding:
    if found.status is not Status.PROVED:
        return found
    try:
        wrong = flaw(query, Clock(check.options.timeout), not claim.allow_impossible_branches)
    except (Timeout, GiveUp) as error:
        why = f"proved, but it is not known whether any output could violate it: {str(error) or 'the time ran out'}"
        return replace(found, status=Status.UNDECIDED, detail=why)
    return found if wrong is None else replace(found, status=Status.MISWRITTEN, detail=wrong)
