"""Many instances, with a results file from which a later run resumes.

Other processes do the verifying, so this one loads neither NumPy, onnx nor pydantic.
"""

import json
import os
import re
import time
from collections import Counter
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from checker.command import diagnose
from checker.errors import Exit, InputError
from checker.readers.files import read_bytes, sha256
from checker.version import VERSION
from verifier.cluster import on_cluster, require_cluster
from verifier.dispatch import Verify, dispatch
from verifier.explanation import explanation
from verifier.files import file_path, make_folder
from verifier.instances import Instance, read_instances
from verifier.model_files import model_files
from verifier.options import Options
from verifier.result import Progress
from verifier.results_file import ERROR, Row, append_row, back_up, read_rows, write_rows


@dataclass(frozen=True)
class BatchResult:
    rows: tuple[Row, ...]  # in the order of the list
    resumed: int  # how many of them an earlier run had written
    errors: tuple[Exit, ...]  # BAD_INPUT or INTERNAL_ERROR, for each row whose result is "error"
    backup: Path | None = None  # a copy of the earlier results, if some were for other files or options

    def exit_code(self) -> int:
        """0 if every instance has a verdict, whichever it is."""
        return max(self.errors, default=0)


def run_batch(
    instances: str | Path,
    results: str | Path,
    *,
    proofs: str | Path | None = None,
    shard: tuple[int, int] = (1, 1),
    options: Options = Options(),
    progress: Callable[[Progress], None] | None = None,
    on_row: Callable[[Row, int, int], None] | None = None,
) -> BatchResult:
    """Verify each instance that `results` does not yet answer. `on_row` gets each new row, its number and the total.

    The shard (I, N) is every Nth instance, from the Ith on.
    A bad list, results file or device raises InputError; a bad instance only gets an "error" row.
    """
    results, proofs = file_path(results), None if proofs is None else Path(proofs)
    if not 1 <= shard[0] <= shard[1]:
        raise InputError(f"there is no shard {shard[0]}/{shard[1]}: shards are numbered from 1 to their count")
    jobs = _jobs(read_instances(Path(instances)), results, proofs, options)[shard[0] - 1 :: shard[1]]
    if on_cluster(options):
        require_cluster(options)
    if options.device == "cuda" and options.scheduler is None:
        from checker.arithmetic.devices import torch_with_cuda

        torch_with_cuda()  # without a GPU, every earlier result would give way to an error row
    earlier = {row.fingerprint: row for row in read_rows(results) if row.result != ERROR}
    if proofs is not None:
        make_folder(proofs)
    rows = _still_valid(jobs, earlier)
    resumed, errors = len(rows), []
    backup = back_up(results) if resumed < len(earlier) else None
    write_rows(results, rows.values())
    due = [index for index in range(len(jobs)) if index not in rows]
    with closing(dispatch(_Job.attempt, [jobs[index] for index in due], options, progress)) as answers:
        for place, (row, code) in answers:
            rows[due[place]] = row
            errors += [] if code is None else [code]
            append_row(results, row)
            if on_row is not None:
                on_row(row, due[place] + 1, len(jobs))
    ordered = tuple(rows[index] for index in range(len(jobs)))
    if list(rows) != sorted(rows):
        write_rows(results, ordered)
    return BatchResult(ordered, resumed, tuple(errors), backup)


@dataclass(frozen=True)
class _Job:
    instance: Instance
    copy: int  # from 1: a list may hold one pair of files several times
    results: Path
    proofs: Path | None
    options: Options

    def settings(self) -> Options:
        own = self.options.timeout is None
        return replace(self.options, timeout=self.instance.seconds()) if own else self.options

    def proof(self) -> Path | None:
        """Named for people by a model and the property, and told apart from namesakes by a hash of their places."""
        if self.proofs is None:
            return None
        files = self.instance.paths()
        names = (Path(file.name.removesuffix(".gz")).stem for file in (files[0], files[-1]))
        stems = [re.sub(r"[^\w.-]", "_", name, flags=re.ASCII)[:100] for name in names]
        key = [*(os.path.relpath(file, self.proofs) for file in files), self.copy]
        return self.proofs / f"{'-'.join(stems)}-{_digest(key)[:8]}.json"

    def proof_cell(self) -> str:
        return "" if (proof := self.proof()) is None else os.path.relpath(proof, self.results.parent)

    def fingerprint(self) -> str:
        """Of everything that the row depends on."""
        *models, property = self.instance.paths()
        contents = [sha256(read_bytes(file)) for files in [*map(model_files, models), [property]] for file in files]
        place = self.instance.onnx, self.instance.vnnlib, self.copy, self.proof_cell()
        settings = asdict(replace(self.settings(), workers=None, scheduler=None))  # a batch may go on elsewhere
        settings["timeout"] = settings["timeout"] and float(settings["timeout"])  # 30 is 30.0
        return _digest([VERSION, contents, place, settings])[:32]

    def attempt(self, verify: Verify) -> tuple[Row, Exit | None]:
        start = time.perf_counter()
        try:
            return self.run(verify), None
        except Exception as error:
            code, reason = diagnose(error)
            row = Row(self.instance.onnx, self.instance.vnnlib, ERROR, time.perf_counter() - start, reason=reason)
            return row, code

    def run(self, verify: Verify) -> Row:
        fingerprint = self.fingerprint()  # first, so that a file that changes during the search is run again
        result = verify(*self.instance.files(), proof=self.proof(), options=self.settings())
        spent = result.statistics  # without the wait for a worker
        half_confirmed = result.witness is not None and not (result.witness.exact and result.witness.onnxruntime)
        return Row(
            self.instance.onnx,
            self.instance.vnnlib,
            str(result.verdict),
            spent.read_seconds + spent.search_seconds + spent.check_seconds,
            spent.search_seconds,
            spent.check_seconds,
            spent.nodes,
            "" if result.certificate is None else self.proof_cell(),
            explanation(result) if result.empty_region or result.reason or half_confirmed else "",
            fingerprint,
        )


def _jobs(instances: list[Instance], results: Path, proofs: Path | None, options: Options) -> list[_Job]:
    seen: Counter[tuple[str, ...]] = Counter()
    jobs = []
    for instance in instances:
        pair = tuple(os.path.normpath(name.removesuffix(".gz")) for name in (instance.onnx, instance.vnnlib))
        seen[pair] += 1
        jobs.append(_Job(instance, seen[pair], results, proofs, options))
    return jobs


def _still_valid(jobs: list[_Job], earlier: dict[str, Row]) -> dict[int, Row]:
    """The earlier rows that hold for today's files and options, by the position of their job."""
    rows: dict[int, Row] = {}
    for index, job in enumerate(jobs if earlier else []):
        with suppress(Exception):  # the job will fail again when it is run, and its row will say why
            row, proof = earlier.get(job.fingerprint()), job.proof()
            if row is not None and (proof is None or not row.certificate or proof.is_file()):
                rows[index] = row
    return rows


def _digest(value: object) -> str:
    return sha256(json.dumps(value, sort_keys=True).encode())
