"""Checks a bundle of nnproof's gate again: `python recheck.py`, in the bundle, with only the checker installed.

It exits with 0 only if every check passes again. Each bundle has a copy of this file, so it imports nothing from the
verifier.
"""

import hashlib
import io
import json
import tomllib
from collections.abc import Iterable
from fnmatch import fnmatch
from pathlib import Path, PurePath
from typing import Any

import numpy as np

import checker
from checker.arithmetic.rational import Rational
from checker.check import check_proof
from checker.cli import finding
from checker.command import Parser, answer, launch
from checker.errors import Exit, InputError
from checker.format.line_ends import difference
from checker.format.steps import ratio
from checker.readers.files import decoded, open_binary, read_bytes, reading
from checker.readers.vnnlib import read_property
from checker.report import Outcome, Report
from checker.statement.binding import tensor_names
from checker.statement.formula import Formula
from checker.statement.region import inhabits
from checker.version import VERSION

FILES = "files"  # the folder to which the evidence's paths are relative
Entry = dict[str, Any]


class Failed(Exception):
    """A check does not pass again."""


def sha256_of(path: Path) -> str:
    """Of the unpacked bytes, as in a certificate."""
    with reading(path), open_binary(path) as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def checker_sha256() -> str:
    """Tells apart two checkers of one version number, whatever their line ends."""
    folder = Path(checker.__file__).parent
    texts = {path.relative_to(folder).as_posix(): path.read_text("utf-8") for path in folder.rglob("*.py")}
    return hashlib.sha256(json.dumps(texts, sort_keys=True).encode()).hexdigest()


def main(arguments: list[str]) -> int:
    parser = Parser(prog="recheck.py", description=__doc__)
    parser.add_argument("bundle", nargs="?", type=Path, default=Path(__file__).parent, help="default: this file's")
    bundle = parser.parse_args(arguments).bundle
    evidence = json.loads(read_bytes(bundle / "evidence.json"))
    same = checker_sha256() == evidence["versions"]["checker_sha256"]
    answer(f"checker {VERSION}, whose source is {'' if same else 'NOT '}the one that the bundle was made with")
    require_hashes({evidence["manifest"]["path"]: evidence["manifest"]["sha256"]}, bundle / FILES)
    tables = read_tables(bundle / FILES / evidence["manifest"]["path"])
    if {entry["table"] for entry in evidence["checks"]} != tables.keys():
        raise InputError("the evidence's checks are not those of the manifest's [[check]] tables")
    passed = 0
    for entry in evidence["checks"]:
        try:
            answer(f"passed  {quoted(entry['name'])}: {recheck(entry, tables[entry['table']], bundle / FILES)}")
            passed += 1
        except (Failed, InputError) as error:
            answer(f"FAILED  {quoted(entry['name'])}: {quoted(str(error))}")
    answer(f"{passed} of {len(evidence['checks'])} passed")
    return Exit.PROVED if 0 < passed == len(evidence["checks"]) else Exit.UNDECIDED


def quoted(text: str) -> str:
    """As JSON, in which neither a terminal nor a CI service finds a command."""
    return json.dumps(text).replace("##", "#\\u0023")


def read_tables(manifest: Path) -> dict[int, Entry]:
    """Its [[check]] tables by number, each with the manifest's settings where it has none of its own."""
    settings = tomllib.loads(io.StringIO(decoded(read_bytes(manifest), manifest), newline=None).read())
    return {number: settings | table for number, table in enumerate(settings["check"], 1)}


def recheck(entry: Entry, table: Entry, files: Path) -> str:
    if not entry["passed"]:
        raise Failed(f"the gate found it {entry['status']}")
    if not answers(entry, table):
        raise Failed(f"it is not what check {entry['table']} of the manifest asks for")
    said = samples(entry, table, files) if entry["data"] else certified(entry, table, entry, files)
    require_hashes(entry["sha256"], files)
    return said


def answers(entry: Entry, table: Entry) -> bool:
    """Files are compared by their own names, since a bundle has neither absolute paths nor links among its folders."""
    models = table["model"] if isinstance(table["model"], dict) else {"": table["model"]}
    asked = table.get("expect", "unsat"), tensor_names(table.get("output")), models.keys(), "data" in table
    if asked != (entry["expect"], entry["outputs"], entry["models"].keys(), bool(entry["data"])):
        return False
    about = (entry["data"]["path"], table["data"]) if entry["data"] else (entry["property"], table["property"])
    pairs = [about, *((entry["models"][network], pattern) for network, pattern in models.items())]
    names = ((PurePath(path).name, PurePath(pattern).name) for path, pattern in pairs)
    return all(name == pattern or fnmatch(name, pattern) for name, pattern in names)


def require_hashes(hashes: dict[str, str], files: Path) -> None:
    for path, digest in hashes.items():
        if sha256_of(files / path) != digest:
            raise InputError(f"{path!r} is not the file that the evidence records: {difference(files / path, digest)}")


def certified(entry: Entry, table: Entry, claim: Entry, files: Path) -> str:
    models = {network: files / path for network, path in entry["models"].items()}
    report = check_proof(
        files / claim["certificate"],
        model=models.get("", models),
        property=files / claim["property"],
        memory=None,
        output=entry["outputs"],
    )
    if report.outcome is not (Outcome.VIOLATED if entry["expect"] == "sat" else Outcome.PROVED):
        raise Failed(f"{claim['certificate']}: {finding(report)}")
    stated = [(name, *error) for name, error in table.get("stated_errors", {}).items()]
    demands = (  # the manifest's, and then the evidence's, which can only add to them
        ("float32" if stated else table.get("semantics", "real"), stated),
        (entry["options"]["semantics"], entry["options"]["stated_errors"]),
        (claim["semantics"], [(name, e["absolute"], e["relative"]) for name, e in claim["errors"].items()]),
    )
    for demand in demands if entry["expect"] != "sat" else ():
        if weakness := shortfall(report, *demand):
            raise Failed(f"{claim['certificate']} {weakness}")
    return finding(report)


def shortfall(proof: Report, semantics: str, errors: Iterable[tuple[str, float, float]]) -> str | None:
    """How a proof covers less than these semantics, with these functions' absolute and relative errors."""
    if semantics not in ("real", proof.semantics):
        return f"covers the reals only, and not {semantics}"
    for name, absolute, relative in errors:
        allowed = proof.errors.get(name)  # None if the model has no such function
        if allowed is not None and not (allowed.absolute >= absolute and allowed.relative >= relative):
            return f"allows {name} an error of only {allowed}"
    return None


def samples(entry: Entry, table: Entry, files: Path) -> str:
    data = entry["data"]
    with open_binary(files / data["path"]) as stream, np.load(stream, allow_pickle=False) as arrays:
        x, y = arrays[data["inputs"]], arrays[data["labels"]].ravel()
    proved = 0
    for number, (point, label, sample) in enumerate(zip(x, y, data["samples"], strict=False)):
        if sample["status"] == "proved":
            certified(entry, table, sample, files)
            formula = read_property(files / sample["property"]).formula
            if not (covers(formula, np.ravel(point), data) and denies(formula, int(label))):
                raise Failed(f"{sample['property']} does not state the robustness of sample {number}")
            proved += 1
    top, bottom = ratio(data["share"])
    if not proved or proved * bottom < top * len(x):
        raise Failed(f"only {proved} of {len(x)} samples are proved")
    return f"{proved} of {len(x)} samples are proved"


def covers(formula: Formula, point: np.ndarray, data: Entry) -> bool:
    """Whether the region is a box that holds every valid input within the radius of the point."""
    if len(point) != formula.inputs or any(len(atom.inputs) > 1 for atom in formula.atoms):
        return False
    centre, radius = Rational.of(point), Rational.of_ratios([ratio(data["radius"])])
    low, high = centre - radius, centre + radius
    if data["range"] is not None:
        low, high, ends = Rational.common([low, high, Rational.of_ratios(map(ratio, data["range"]))])
        low, high = low.like(np.maximum(low.ints, ends.ints[:1])), high.like(np.minimum(high.ints, ends.ints[1:]))
    return inhabits(formula, low) and inhabits(formula, high)


def denies(formula: Formula, label: int) -> bool:
    """Whether, beside its conditions on inputs, the formula says just that another output is at least the label's."""
    top, *branches = formula.cases
    on_outputs = [number for number in top.atoms if formula.atoms[number].outputs]
    if branches and (on_outputs or len(formula.ors) != 1 or any(case.lower or case.upper for case in branches)):
        return False
    rivals = set()
    for atoms in [case.atoms for case in branches] or [on_outputs]:
        if len(atoms) != 1:
            return False
        atom = formula.atoms[atoms[0]]
        rival = min(atom.outputs.keys() - {label}, default=label)
        if atom.inputs or atom.constant or atom.strict or atom.outputs != {label: 1, rival: -1}:
            return False
        rivals.add(rival)
    return rivals == set(range(formula.outputs)) - {label}


if __name__ == "__main__":
    launch("recheck.py", main)
