"""Verifies one property of one model."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from checker.errors import InputError, Rejected
from checker.limits import Allowance
from checker.readers.vnnlib import read_property
from checker.report import Outcome
from checker.statement.binding import tensor_names
from checker.statement.problem import Problem
from verifier.attack.gather import MOST, gather, save
from verifier.attack.judge import Judge, Violated
from verifier.clock import ROUNDED, Clock, GiveUp, Timeout
from verifier.cluster import on_cluster, workers_for
from verifier.export import Sources, as_files
from verifier.files import file_path, writing
from verifier.memory import OUT_OF_MEMORY, exhaustion
from verifier.options import Options
from verifier.proof.subject import Subject
from verifier.proof.writer import Proof
from verifier.result import Interrupted, Progress, Result, Statistics, Verdict
from verifier.reuse.work import Work, require_no_certificate
from verifier.search.run import Run
from verifier.search.solver import Solver
from verifier.theory.balance import balance
from verifier.trace import traced
from verifier.watchdog import Watchdog


def verify(
    model: Sources,
    property: str | Path,
    *,
    output: str | Sequence[str] | None = None,
    proof: str | Path | None = None,
    reuse: str | Path | None = None,
    save_partial: str | Path | None = None,
    example: Any = None,
    save_model: str | Path | None = None,
    counterexamples: int = 0,
    save_counterexamples: str | Path | None = None,
    options: Options = Options(),
    progress: Callable[[Progress], None] | None = None,
    trace: str | Path | None = None,
    watchdog: Watchdog | None = None,
) -> Result:
    """Looks for an input that satisfies the VNN-LIB property, or for a checked proof that there is none.

    `model` is an ONNX file or a torch.nn.Module, or a mapping from the names of the property's networks to either.
    `output` names the tensors to verify in place of each model's own outputs.
    With `proof`, the certificate of a sat or unsat verdict is written there, and with `trace`, the progress as CSV.
    Raises InputError on bad input.

    `reuse` is an earlier certificate or partial proof to start from, and may be the same file as `proof`. A run that
    ends undecided, or by KeyboardInterrupt, writes its partial proof to `save_partial`.

    A module is exported, to `save_model` or else beside the certificate. Its inputs have the shapes that the
    property declares, or those of `example`.

    After sat, up to `counterexamples` inputs are gathered. `save_counterexamples` is an .npz file to write them to.

    `watchdog` is for a command, which can end its process when a long call outlasts the time.
    """
    clock, progress = Clock(options.timeout), progress or (lambda _: None)
    watchdog = watchdog or Watchdog()
    progress(Progress("read", 0.0))
    property, outputs = Path(property), tensor_names(output)
    proof, partial, trace, npz = (
        None if path is None else file_path(path) for path in (proof, save_partial, trace, save_counterexamples)
    )
    if not isinstance(counterexamples, int) or not (npz is not None) <= counterexamples <= MOST:
        raise InputError(f"the number of counterexamples must be from 1 to {MOST:,}, and is {counterexamples!r}")
    query = read_property(property)
    with as_files(model, query, proof, save_model, example) as paths:
        problem = Problem.read(paths, query, outputs, options.semantics, options.errors)
        limited = (proof or partial) and not on_cluster(options)  # whose workers each keep nodes open
        subject = Subject(problem, paths, property, proof, outputs, Allowance(options.memory if limited else None))
        taken = subject.files()
        earlier = [] if reuse is None else [Path(reuse)]  # only a proof may take its place
        for what, path, more in (
            ("certificate", proof, []),
            ("partial proof", partial, []),
            ("trace", trace, earlier),
            ("counterexamples", npz, earlier),
        ):
            if path is not None:
                require_writable(what, path, taken + more)
                taken.append(path)
        if partial is not None:
            require_no_certificate(partial)
        work = Work.starting_from(None if reuse is None else Path(reuse), partial)
        progress = progress if trace is None else traced(trace, progress)
        result = verify_subject(subject, options, clock, progress, watchdog, counterexamples, work)
    if npz is not None and result.counterexamples:
        with watchdog.held_off():
            save(result.counterexamples, npz)
            watchdog.standing = lambda: result
    return result


def verify_subject(
    subject: Subject,
    options: Options,
    clock: Clock,
    progress: Callable[[Progress], None],
    watchdog: Watchdog,
    counterexamples: int = 0,
    work: Work | None = None,
) -> Result:
    statistics, limit, work = Statistics(read_seconds=clock.elapsed()), clock.limit, work or Work()

    def finished(result: Result) -> Result:
        statistics.search_seconds = clock.elapsed() - statistics.read_seconds - statistics.check_seconds
        return replace(result, semantics=subject.problem.semantics, errors=subject.problem.errors, reuse=work.note)

    def overdue() -> Result:
        result = Result(Verdict.TIMEOUT, statistics=statistics, standing=work.standing)
        result, certificate = witnessed(run, result, None)
        return finished(result if certificate is None else saved(run, result, certificate))

    with workers_for(options, clock, watchdog) as pool, np.errstate(all="ignore"):
        subject = replace(subject, problem=subject.problem.balanced(balance(subject.problem)))
        judge = Judge(subject.problem, clock)
        run = Run(subject, options, pool, clock, judge, statistics, progress, work)
        watchdog.standing = overdue
        try:
            result, certificate = witnessed(run, *decide(run))
        except KeyboardInterrupt:
            result = Result(Verdict.UNKNOWN, reason="the run was interrupted", statistics=statistics)
            raise Interrupted(finished(unfinished(run, result))) from None
        with watchdog.held_off():
            result = written = unfinished(run, result) if certificate is None else saved(run, result, certificate)
            watchdog.standing = lambda: finished(written)
        if counterexamples and result.witness is not None:
            clock.limit = limit  # the judge may have brought it forward
            found = gather(subject.problem, judge.point, counterexamples, clock, options.seed)
            result = replace(result, counterexamples=found)
    return finished(result)


def saved(run: Run, result: Result, certificate: Proof) -> Result:
    run.statistics.certificate_bytes, path = certificate.size(), run.subject.certificate
    if path is not None:
        with writing(path):
            certificate.save(path)
    return replace(result, certificate=path)


def unfinished(run: Run, result: Result) -> Result:
    run.work.save(Proof(run.subject, run.subject.header("unsat"), run.workers))
    return replace(result, standing=run.work.standing, partial=run.work.partial)


def decide(run: Run) -> tuple[Result, Proof | None]:
    statistics, proof = run.statistics, None
    result = Result(Verdict.UNKNOWN, statistics=statistics)
    try:
        replayed = Solver(run).solve()
        report = replayed.check.finish()  # the only way to the word unsat
        statistics.certified_nodes, statistics.leaves, proof = report.nodes, report.leaves, replayed
        result = replace(result, verdict=Verdict.UNSAT, empty_region=report.outcome is Outcome.EMPTY_REGION)
    except Violated:
        pass
    except Timeout:
        result = replace(result, reason=ROUNDED) if run.judge.undecidable else replace(result, verdict=Verdict.TIMEOUT)
    except GiveUp as error:
        result = replace(result, reason=str(error))
    except exhaustion():
        result = replace(result, reason=OUT_OF_MEMORY)
    except Rejected as error:
        reason = error.reason if error.rule == "overflow" else f"the checker rejected the proof: {error}"
        result = replace(result, reason=reason)
    return result, proof


def witnessed(run: Run, result: Result, proof: Proof | None) -> tuple[Result, Proof | None]:
    witness = run.judge.witness
    if witness is None:
        return result, proof
    # A witness that holds in only one replay outranks even a proof over the reals.
    held = [name for name in ("exact", "onnxruntime") if getattr(witness, name)]
    header = run.subject.header("sat", point=run.judge.point, replayed=held)
    return Result(Verdict.SAT, witness, statistics=run.statistics), Proof(run.subject, header, run.workers)


def require_writable(what: str, path: Path, others: list[Path]) -> None:
    """Before the search, so that its work is not lost to a typing mistake."""
    for file in others:
        if path.samefile(file) if path.exists() and file.exists() else os.path.realpath(path) == os.path.realpath(file):
            raise InputError(f"the {what} would overwrite {path}, which is another file of this run")
    if path.is_dir():
        raise InputError(f"cannot write the {what} to {path}, which is a folder")
    if path.exists() and not os.access(path, os.W_OK):
        raise InputError(f"cannot write {path}: writing is not permitted")
    if path.is_file() or not path.exists():
        # Unlike a device or a pipe, a file is replaced by a new one, made in the folder that links lead to.
        folder = Path(os.path.realpath(path)).parent
        if not folder.is_dir() or not os.access(folder, os.W_OK):
            raise InputError(f"cannot write {path}: the folder {folder} is missing, or writing there is not permitted")
