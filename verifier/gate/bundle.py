"""A folder with all that an assessor needs to check a gate's result again."""

import os
import shlex
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from checker.errors import InputError
from verifier.files import writing
from verifier.gate import recheck
from verifier.gate.evidence import as_json, evidence_of, located
from verifier.gate.results import GateResult
from verifier.gate.wording import inert, lines
from verifier.outputs import write_text

README = """\
nnproof {headline}, at {started}

{files}/         the manifest, models, properties, data and certificates
evidence.json  each check's result, with hashes, versions, semantics and times
recheck.py     checks all of that again

To check again, install the checker alone, from the folder checker/ of nnproof {checker}. It needs neither the search
nor a solver. Take it from a source that you trust.

    pip install ./checker
    python recheck.py

That exits with 0 only if every check passes again. It believes no verdict in evidence.json, and holds each check to the
semantics that the manifest asks for. It does take from the evidence each file's folder, which files a glob matched, and
a data set's keys: compare those with the manifest, and each property with its requirement. If you do not trust this
folder, read recheck.py first, or run nnproof's own: python verifier/gate/recheck.py FOLDER

The checker's source had the SHA-256 {checker_sha256}.
It ran on Python {python}, numpy {numpy}, onnx {onnx}, protobuf {protobuf}, pydantic {pydantic} and mpmath {mpmath}.

The checks follow, each with the command that checks it alone, from this folder.
"""


def require_free(folder: Path, reports: Mapping[str, Path]) -> None:
    """Before the checks, so that their time is not lost. Nothing is ever deleted to make room."""
    with writing(folder):
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise InputError(f"cannot write the bundle to {folder}, which is not a new or an empty folder")
    for role, path in reports.items():
        if path.resolve().is_relative_to(folder.resolve()):
            raise InputError(f"{role}, {path}, cannot lie in the bundle's folder")


def write_bundle(folder: Path, result: GateResult) -> None:
    """The files keep their places relative to each other, so a certificate's own paths still lead to them."""
    hashes = {located(path): digest for check in result.checks for path, digest in check.hashes.items()}
    hashes[located(result.manifest)] = result.manifest_sha256
    root = Path(os.path.commonpath([path.parent for path in hashes]))
    evidence = evidence_of(result, root)
    with writing(folder):
        for path, digest in hashes.items():
            copy = folder / recheck.FILES / path.relative_to(root)
            copy.parent.mkdir(parents=True, exist_ok=True)
            if recheck.sha256_of(shutil.copyfile(path, copy)) != digest:
                raise InputError(f"the bundle is incomplete, since {path} has changed since it was checked")
        shutil.copyfile(recheck.__file__, folder / "recheck.py")
    write_text(folder / "README.txt", "\n".join(_readme(result, evidence)) + "\n")
    write_text(folder / "evidence.json", as_json(evidence))  # last, since nothing can be checked without it


def _readme(result: GateResult, evidence: dict[str, Any]) -> Iterator[str]:
    versions = evidence["versions"]
    yield README.format(headline=result.headline(), started=evidence["started"], files=recheck.FILES, **versions)
    for check, entry in zip(result.checks, evidence["checks"], strict=True):
        yield f"{check.status}: {inert(check.name)}"
        yield from (f"    {line}" for line in lines(check))
        if entry["certificate"] is not None:
            yield f"    $ {inert(shlex.join(_command(entry)))}"
        yield ""


def _command(entry: dict[str, Any]) -> Iterator[str]:
    yield from ("check-proof", f"{recheck.FILES}/{entry['certificate']}")
    yield f"--property={recheck.FILES}/{entry['property']}"
    for network, path in entry["models"].items():
        yield f"--network={network}={recheck.FILES}/{path}" if network else f"--model={recheck.FILES}/{path}"
    yield from (f"--output={output}" for output in entry["outputs"])
