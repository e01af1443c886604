"""Spreads a batch or a gate by instance."""

import shutil
import tempfile
import threading
import time
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from checker.check import check_proof
from checker.cli import finding
from checker.errors import InputError
from checker.report import Outcome
from checker.version import VERSION
from verifier.atomic import atomic_write
from verifier.cluster.connection import POLL, Cluster, Loan, Lost
from verifier.cluster.parcel import Parcel
from verifier.cluster.tasks import Recalled, heed_recall, require_version
from verifier.dispatch import Answer, Item, Verify
from verifier.files import writing
from verifier.gate.recheck import shortfall
from verifier.isolation import WRITING, Isolated
from verifier.options import Options
from verifier.proof.writer import spooling
from verifier.result import Result, Verdict

TRIES = 3  # workers that one instance may cost

on_worker = threading.local()  # each thread's child process, which has to outlast a task


class Unconfirmed(Exception):
    """A worker's certificate does not back its verdict."""


def side_by_side(
    work: Callable[[Item, Verify], Answer], items: Sequence[Item], options: Options
) -> Generator[tuple[int, Answer]]:
    """Each item has a thread here, which mostly waits for a worker."""
    running: dict[Future[Answer], int] = {}
    pending = [*enumerate(items)][::-1]
    with closing(Cluster(options)) as cluster:
        while pending or running:
            # A second thread for each worker keeps it busy while files are read, and certificates checked, here.
            while pending and len(running) < 2 * max(1, cluster.size, cluster.slots().total()):
                place, item = pending.pop()
                running[in_thread(partial(work, item, partial(verify_there, cluster)))] = place
            done = wait(running, POLL, FIRST_COMPLETED).done
            if cluster.failure is not None:
                raise cluster.failure
            for future in sorted(done, key=running.__getitem__):
                yield running.pop(future), future.result()


def in_thread(function: Callable[[], Answer]) -> Future[Answer]:
    """Unlike a pool's, this thread is not waited for after Ctrl-C."""
    future: Future[Answer] = Future()

    def run() -> None:
        try:
            future.set_result(function())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def verify_there(
    cluster: Cluster,
    model: Any,
    property: Path,
    *,
    options: Options,
    proof: Path | None = None,
    reuse: Path | None = None,
    progress: object = None,
    **keywords: Any,
) -> Result:
    """As `verify` in the API, with no progress. Only our own processes are believed to have checked a proof."""
    trusted, options = bool(cluster.size), cluster.task_options(options)
    parcel = Parcel.of(model, property, proof or (None if trusted else Path(f"{property}.cert.json.gz")), reuse)
    with tempfile.TemporaryDirectory() as folder:
        draft = Path(folder, "cert.json.gz" if str(parcel.proof).endswith(".gz") else "cert.json")
        for tried in range(1, TRIES + 1):
            loan = borrowed(cluster, parcel, options, keywords)
            try:
                answer, certificate = loan.result()
                if certificate is not None:
                    with spooling():
                        draft.write_bytes(certificate)
                if not trusted and not isinstance(answer, Exception):
                    confirm(answer, draft if certificate else None, model, property, options, keywords.get("output"))
                break
            except InputError:  # about a file of ours
                raise
            except Exception as error:
                cluster.distrust(loan.worker, error)
                if tried == TRIES:
                    raise
        if isinstance(answer, Exception):
            raise answer
        if proof is None or certificate is None:
            return replace(answer, certificate=None)
        with writing(proof), atomic_write(proof) as file, draft.open("rb") as checked:
            shutil.copyfileobj(checked, file)
    return replace(answer, certificate=proof)


def borrowed(cluster: Cluster, parcel: Parcel, options: Options, keywords: dict[str, Any]) -> Loan:
    """Waits for an idle worker, and then for the end of its task."""
    loan, patience = None, (options.timeout or float("inf")) + WRITING
    while loan is None or not loan.ended():
        cluster.start()
        if cluster.closing.is_set() or cluster.failure is not None:
            raise cluster.failure or Recalled
        if loan is not None:
            wait([loan.future], POLL)
            continue
        with cluster.lock:
            if idle := cluster.idle():
                loan = cluster.lend(idle[0], verify_here, parcel, options, keywords, VERSION, patience=patience)
            elif len(cluster.present) >= max(cluster.size, 1) and not cluster.slots():
                raise Lost("every worker of the cluster has failed")
        if loan is None:
            time.sleep(POLL / 5)
    return loan


def confirm(
    result: Result, certificate: Path | None, model: Any, property: Path, options: Options, output: Any
) -> None:
    if result.verdict not in (Verdict.SAT, Verdict.UNSAT):
        return
    if certificate is None:
        raise Unconfirmed(f"it said {result.verdict}, and sent no certificate")
    report = check_proof(
        certificate, model=model, property=property, output=output, threads=options.threads, memory=None
    )
    if result.witness is not None and result.verdict is Verdict.SAT:
        expected = Outcome.VIOLATED if result.witness.exact else Outcome.UNCONFIRMED
    else:
        expected = Outcome.EMPTY_REGION if result.empty_region else Outcome.PROVED
    if report.outcome is not expected or (result.witness is None) != (result.verdict is Verdict.UNSAT):
        raise Unconfirmed(f"it said {result.verdict}, and the checker says: {finding(report)}")
    if report.outcome is Outcome.PROVED and (weakness := shortfall(report, result.semantics, options.stated_errors)):
        raise Unconfirmed(f"its certificate {weakness}")
    if options.semantics not in ("real", result.semantics):
        raise Unconfirmed(f"its verdict is about {result.semantics} semantics")


def verify_here(
    parcel: Parcel, options: Options, keywords: dict[str, Any], version: str
) -> tuple[Result | Exception, bytes | None]:
    """On a worker. The instance's own failure is returned, so what is raised is the worker's fault."""
    require_version(version)
    if not hasattr(on_worker, "child"):
        on_worker.child = Isolated()
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder).resolve()
        paths = parcel.unpack(root)
        try:
            result = on_worker.child.verify(options=options, poll=heed_recall, **paths, **keywords)
        except InputError as error:
            return InputError(str(error).replace(str(root), "")), None
        except (MemoryError, RuntimeError) as error:
            return error, None
        return result, result.certificate and result.certificate.read_bytes()
