"""The stock on disk: each valid certificate, and the same one moved onto problems of which its claim is false."""

import hashlib
import json
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from checker.check import check_proof
from checker.errors import InputError
from checker.report import Outcome, Report
from tests.forgeries.problems import Problem, neighbours
from tests.forgeries.stock import original
from verifier import Options, verify

CLAIMED = {"unsat": Outcome.PROVED, "sat": Outcome.VIOLATED, "empty-region": Outcome.EMPTY_REGION}
REFUSALS = Outcome.REJECTED, Outcome.UNCONFIRMED


@dataclass(frozen=True)
class Filed:
    """A certificate, with the right hashes of a problem's files."""

    problem: Problem
    folder: Path
    certificate: dict
    empty: bool = False  # whether the region is

    def is_false(self, report):
        """Whether the checker has accepted a claim that is known to be false."""
        if report.outcome in REFUSALS or report.outputs:  # with other outputs it is about another function
            return False
        if report.outcome is Outcome.PROVED:
            return self.empty or self.problem.violated(report.semantics)
        if report.outcome is Outcome.VIOLATED:
            return not self.problem.violated(self.problem.semantics)
        return not self.empty

    def check(self, data):
        path = self.folder / "certificate.json"
        path.write_bytes(data)
        try:
            return check_proof(path, threads=1)
        except InputError as error:
            return Report(Outcome.REJECTED, rule="input", reason=str(error))

    def claiming(self, steps, **header):
        certificate = {"header": self.certificate["header"] | header, "steps": steps}
        return Filed(self.problem, self.folder, certificate, self.empty)


def filed(problem, folder, empty=False):
    def file(path):
        return {"path": path.name, "sha256": hashlib.sha256(path.read_bytes()).hexdigest()}

    models, property = problem.write(folder)
    header = {"format": "nnproof", "version": 1, "semantics": problem.semantics, "claim": "unsat"}
    files = {"models": [file(path) | {"network": name} for name, path in models.items()], "property": file(property)}
    return Filed(problem, folder, {"header": header | files, "steps": []}, empty)


def searched_proof(true, enable):
    header, path = true.certificate["header"], true.folder / "found.json"
    models = {file["network"]: true.folder / file["path"] for file in header["models"]}
    options = Options(timeout=60, threads=1, device="cpu", semantics=header["semantics"], enable=enable)
    result = verify(models.get("", models), true.folder / header["property"]["path"], proof=path, options=options)
    assert result.verdict == "unsat", result
    found = json.loads(path.read_text())
    return found["steps"], {key: value for key, value in found["header"].items() if key not in header}


@dataclass(frozen=True)
class Entry:
    valid: dict[str, Filed]  # the proof, and a witness of each neighbour that has one over the reals
    moved: dict[str, Filed]  # the proof on each neighbour
    witnesses: dict[str, Filed]  # each neighbour's witness on the true problem


def entry(name, folder):
    source = original(name)
    true = filed(source.problem, folder / "true", source.header.get("claim") == "empty-region")
    steps, header = searched_proof(true, source.enable) if source.steps is None else (source.steps, source.header)
    found = Entry({"proof": true.claiming(steps, **header)}, {}, {})
    for change, problem in neighbours(source.problem).items():
        false, witness = filed(problem, folder / change), {"claim": "sat", "point": problem.witness()}
        found.moved[change] = false.claiming(steps, **header)
        found.witnesses[change] = true.claiming([], **witness)
        if problem.has_witness:
            found.valid[change] = false.claiming([], **witness)
    return found


def encoded(certificate):
    return json.dumps(certificate).encode()


class Tally:
    """Checks forgeries. One that is the same, byte for byte, as an earlier one is neither checked nor counted again."""

    def __init__(self):
        self.reports, self.kinds, self.ends, self.moved = {}, Counter(), Counter(), 0

    def check(self, target, data, kind):
        key = hashlib.sha256(bytes(target.folder) + data).digest()
        if key not in self.reports:
            report = target.check(data)
            assert not target.is_false(report), (kind, report, data)
            self.reports[key] = report
            header = target.certificate["header"]
            self.kinds[kind] += 1
            self.moved += target.is_false(Report(CLAIMED[header["claim"]], semantics=header["semantics"]))
            self.ends[f"refused by {report.rule}" if report.outcome in REFUSALS else "accepted, and true"] += 1
        return self.reports[key]

    def __str__(self):
        totals = ("FORGERIES IN ALL", self.kinds.total()), ("made from a false claim", self.moved)
        rows = [*sorted(self.kinds.items()), *totals, *self.ends.most_common()]
        return "\n".join(f"{count:8}  {name}" for name, count in rows)
