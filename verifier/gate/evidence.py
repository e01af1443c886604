"""The evidence file: what was checked, of which files, by which versions, and with what result."""

import json
import math
import os
import platform
from dataclasses import asdict
from pathlib import Path
from typing import Any

from checker.version import VERSION
from verifier.gate.checks import Claim, DataSet
from verifier.gate.recheck import checker_sha256
from verifier.gate.results import CheckResult, Finding, GateResult
from verifier.proof.numbers import spell

LIBRARIES = "mpmath", "numpy", "onnx", "onnxruntime", "protobuf", "pydantic"


def located(path: Path) -> Path:
    """As a certificate has it: links among the folders are followed, and the file keeps its name."""
    return path.parent.resolve() / path.name


def evidence_of(result: GateResult, folder: Path) -> dict[str, Any]:
    """Its paths are relative to the folder."""
    from importlib.metadata import version  # which is slow to load

    writer = _Writer(folder.resolve())
    return {
        "format": "nnproof-evidence",
        "version": 1,
        "passed": result.passed,
        "exit_code": int(result.exit_code()),
        "started": result.started.isoformat(timespec="seconds"),
        "seconds": round(result.seconds, 3),
        "check_only": result.checks[0].check.check_only,
        "versions": {
            "nnproof": VERSION,
            "checker": VERSION,
            "checker_sha256": checker_sha256(),
            "python": platform.python_version(),
            "platform": platform.platform(),
        }
        | {library: version(library) for library in LIBRARIES},
        "manifest": {"path": writer.path(result.manifest), "sha256": result.manifest_sha256},
        "checks": [*map(writer.check, result.checks)],
    }


def as_json(document: dict[str, Any]) -> str:
    return json.dumps(document, indent=1, allow_nan=False) + "\n"


class _Writer:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def path(self, path: Path) -> str:
        return Path(os.path.relpath(located(path), self.folder)).as_posix()

    def check(self, result: CheckResult) -> dict[str, Any]:
        check, target = result.check, result.check.target
        return {
            "table": check.entry,
            "name": check.name,
            "id": check.id,
            "text": check.text,
            "passed": result.passed,
            "claim": result.claim.splitlines(),
            "expect": "sat" if isinstance(target, Claim) and target.control else "unsat",
            "models": {network: self.path(path) for network, path in check.models.items()},
            "outputs": check.outputs,
            "options": asdict(check.options),
            "seconds": round(result.seconds, 3),
            **self.finding(result, target.property if isinstance(target, Claim) else None),
            "counterexample": result.witness
            and {
                "inputs": result.witness.inputs,
                "outputs": [value if math.isfinite(value) else None for value in result.witness.outputs],
                "exact": result.witness.exact,
                "onnxruntime": result.witness.onnxruntime,
            },
            "data": self.data(result, target) if isinstance(target, DataSet) else None,
            "sha256": {self.path(path): digest for path, digest in result.hashes.items()},
        }

    def finding(self, found: Finding, property: Path | None) -> dict[str, Any]:
        return {
            "status": found.status,
            "detail": found.detail,
            "semantics": found.semantics,
            "errors": {name: error._asdict() for name, error in found.errors.items()},
            "searched": found.searched,
            "property": property and self.path(property),
            "certificate": found.certificate and self.path(found.certificate),
        }

    def data(self, result: CheckResult, data: DataSet) -> dict[str, Any]:
        return {
            "path": self.path(data.path),
            "inputs": data.inputs,
            "labels": data.labels,
            "radius": spell(data.radius),
            "range": data.range and [*map(spell, data.range)],
            "share": spell(data.share),
            "counts": result.counts(),
            "samples": [
                self.finding(sample, sample.certificate and data.claim(number).property)
                for number, sample in enumerate(result.samples)
            ],
        }
