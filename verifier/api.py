"""Verifies one property of one model."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from checker.binding import read_models, tensor_names
from checker.errors import InputError, Rejected
from checker.problem import Problem
from checker.readers.vnnlib import read_property
from checker.report import Outcome
from checker.workers import workers
from verifier.attack.judge import Judge, Violated
from verifier.clock import Clock, GiveUp, Timeout
from verifier.export import Sources, as_files
from verifier.files import file_path
from verifier.options import Options
from verifier.proof.subject import Subject
from verifier.proof.writer import Proof
from verifier.result import Progress, Result, Statistics, Verdict
from verifier.search.run import Run
from verifier.search.solver import Solver
from verifier.trace import traced


def verify(
    model: Sources,
    property: str | Path,
    *,
    output: str | Sequence[str] | None = None,
    proof: str | Path | None = None,
    example: Any = None,
    save_model: str | Path | None = None,
    options: Options = Options(),
    progress: Callable[[Progress], None] | None = None,
    trace: str | Path | None = None,
) -> Result:
    """Looks for an input that satisfies the VNN-LIB property, or for a checked proof that there is none.

    `model` is an ONNX file or a torch.nn.Module, or a mapping from the names of the property's networks to either.
    `output` names the tensors to verify in place of each model's own outputs.
    With `proof`, the certificate of a sat or unsat verdict is written there, and with `trace`, the progress as CSV.
    Raises InputError on bad input.

    A module is exported, to `save_model` or else beside the certificate. Its inputs have the shapes that the
    property declares, or those of `example`.
    """
    clock, progress = Clock(options.timeout), progress or (lambda _: None)
    progress(Progress("read", 0.0))
    property, proof, outputs = Path(property), None if proof is None else file_path(proof), tensor_names(output)
    query = read_property(property)
    with as_files(model, query, proof, save_model, example) as paths:
        subject = Subject(Problem.of(read_models(paths, query, outputs), query), paths, property, proof, outputs)
        require_writable(subject.certificate, subject)
        if trace is not None:
            require_writable(trace := file_path(trace), subject, "trace")
            if proof is not None and os.path.realpath(trace) == os.path.realpath(proof):
                raise InputError(f"the trace and the certificate are both {trace}")
            progress = traced(trace, progress)
        return verify_subject(subject, options, clock, progress)


def verify_subject(subject: Subject, options: Options, clock: Clock, progress: Callable[[Progress], None]) -> Result:
    statistics = Statistics()
    statistics.read_seconds = clock.elapsed()
    with workers(options.threads, clock.check) as pool, np.errstate(all="ignore"):
        result, certificate = decide(
            Run(subject, options, pool, clock, Judge(subject.problem, clock), statistics, progress)
        )
    statistics.search_seconds = clock.elapsed() - statistics.read_seconds - statistics.check_seconds
    if certificate is None:
        return result
    statistics.certificate_bytes = certificate.size()
    if subject.certificate is not None:
        try:
            certificate.save(subject.certificate)
        except OSError as error:
            raise InputError(f"cannot write {subject.certificate}: {error.strerror}") from error
    return replace(result, certificate=subject.certificate)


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
        result = replace(result, verdict=Verdict.TIMEOUT)
    except GiveUp as error:
        result = replace(result, reason=str(error))
    except Rejected as error:
        result = replace(result, reason=f"the checker rejected the proof: {error}")
    witness = run.judge.witness
    if witness is None:
        return result, proof
    # A witness that holds in only one replay outranks even a proof over the reals.
    held = [name for name in ("exact", "onnxruntime") if getattr(witness, name)]
    header = run.subject.header("sat", point=run.judge.point, replayed=held)
    return Result(Verdict.SAT, witness, statistics=statistics), Proof(run.subject, header, run.workers)


def require_writable(path: Path | None, subject: Subject, what: str = "certificate") -> None:
    """Before the search, so that its work is not lost to a typing mistake."""
    if path is None:
        return
    if path.exists() and any(path.samefile(file) for file in subject.files()):
        raise InputError(f"the {what} would overwrite {path}, which is an input")
    if path.is_dir():
        raise InputError(f"cannot write the {what} to {path}, which is a folder")
    if path.exists() and not os.access(path, os.W_OK):
        raise InputError(f"cannot write {path}: writing is not permitted")
    if path.is_file() or not path.exists():
        # Unlike a device or a pipe, a file is replaced by a new one, made in the folder that links lead to.
        folder = Path(os.path.realpath(path)).parent
        if not folder.is_dir() or not os.access(folder, os.W_OK):
            raise InputError(f"cannot write {path}: the folder {folder} is missing, or writing there is not permitted")
