"""Checks a certificate against the files that it is about."""

import io
import os
import stat
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import BinaryIO, cast

from checker.arithmetic.arrays import Placer
from checker.arithmetic.devices import placer
from checker.arithmetic.rational import Rational
from checker.budget import number_bytes
from checker.errors import InputError, Rejected
from checker.format.header import File, Header, ModelFile
from checker.format.line_ends import blaming_line_ends, difference
from checker.format.steps import Step, ratio
from checker.format.stream import Reader, require_no_bomb
from checker.limits import MEMORY, UNLIMITED, Allowance
from checker.readers.files import open_binary, reading
from checker.readers.model import Model
from checker.readers.vnnlib import read_property
from checker.report import ModelRead, Outcome, Report
from checker.statement.binding import Files, by_network, file_names, read_models, tensor_names
from checker.statement.problem import Problem
from checker.statement.region import inhabits
from checker.statement.stated import raised
from checker.tree.replay import Replay, located
from checker.tree.theory import Theory
from checker.witness import violates
from checker.workers import Workers, workers


def check_proof(
    certificate: str | Path,
    *,
    model: Files | None = None,
    property: str | Path | None = None,
    output: str | Sequence[str] | None = None,
    threads: int | None = None,
    device: str = "cpu",
    memory: float | None = MEMORY,
    timeout: float | None = None,
) -> Report:
    """Files that are not given are found by the certificate's paths. Raises InputError if one cannot be read.

    `model` is a path, or one for each network's name. Once it is given, `output` is not left to the certificate either.
    A certificate that would take over `memory` megabytes or `timeout` seconds is rejected. None is no limit.
    """
    start, report, folder = time.perf_counter(), Report(Outcome.REJECTED), Path(certificate).parent
    place, allowance = placer(device), Allowance(memory)

    def poll() -> None:
        if timeout is not None and time.perf_counter() - start > timeout:
            raise Rejected("limit", f"the check takes over {timeout:g} s, which is the --timeout")

    with reading(Path(certificate)), open_binary(Path(certificate)) as stream, workers(threads, poll) as pool:
        try:
            require_no_bomb(Path(certificate), allowance)
            reader = Reader(io.TextIOWrapper(cast(BinaryIO, stream), "utf-8-sig", newline=""), allowance)
            header = reader.header()
            report = replace(report, semantics=header.semantics)
            if (model is not None or output is not None) and tensor_names(output) != header.outputs:
                about = f"the tensors {header.outputs}" if header.outputs else "the model's own outputs"
                raise Rejected("hash", f"the certificate is about {about}, which is not what --output (output=) says")
            if model is None:
                model = {file.network: found("model", folder, file) for file in header.models}
            property = found("property", folder, header.property) if property is None else Path(property)
            given = model if isinstance(model, Mapping) else {header.models[0].network: model}
            report = replace(report, models=tuple(ModelRead(n, Path(p)) for n, p in given.items()), property=property)
            check = Check(header, model, property, pool, place, allowance)
            report = check.report
            check.run(reader.steps())
            report = check.finish()
        except Rejected as error:
            report = replace(report, node=error.node, rule=error.rule, reason=error.reason)
    return replace(report, seconds=time.perf_counter() - start)


def found(what: str, folder: Path, named: File) -> Path:
    try:
        if b"\0" in os.fsencode(named.path):
            raise Rejected("format", "a path holds a NUL character")
    except UnicodeEncodeError:
        raise Rejected("format", "a path holds a character that no file's name can") from None
    path = Path(os.path.normpath(folder.resolve() / named.path))
    try:
        with reading(path):
            if not stat.S_ISREG(path.stat().st_mode):  # a pipe or a device could block for ever
                raise InputError(f"{path} is not a regular file")
            path.open("rb").close()
    except InputError as error:
        hint = f"if the {what} is not where the certificate says, give its path with --{what} ({what}= in Python)"
        raise InputError(f"{error}; {hint}") from error
    return path


def require_same(file: ModelFile, model: Model, path: Path) -> None:
    if model.sha256 != file.sha256:
        raise Rejected("hash", f"the certificate is about another model than {path}: the SHA-256 differs")
    if model.external.keys() != file.external_data.keys():
        raise Rejected("hash", f"the certificate lists other weight files than those of {path}")
    for location, digest in model.external.items():
        if digest != file.external_data[location]:
            weights = path.parent / location
            raise Rejected("hash", f"the certificate is about other weights than {weights}: the SHA-256 differs")


class Check:
    """One check, which can be given the steps in instalments. Every method raises Rejected where it must."""

    def __init__(
        self,
        header: Header,
        files: Files,
        property_path: Path,
        pool: Workers,
        place: Placer,
        allowance: Allowance = UNLIMITED,
    ) -> None:
        property = read_property(property_path)
        if property.sha256 != header.property.sha256:
            how = difference(property_path, header.property.sha256)
            raise Rejected("hash", f"the certificate is about another property than {property_path}: {how}")
        if [file.network for file in header.models] != [*dict.fromkeys(file_names(property))]:
            raise Rejected("hash", f"the certificate lists other networks than those of {property_path}")
        paths, recorded = by_network(files, property), {file.network: file for file in header.models}
        with blaming_line_ends(paths, recorded):
            models = read_models(paths, property, header.outputs)
            for name, model in zip(file_names(property), models, strict=True):
                require_same(recorded[name], model, paths[name])
        if header.semantics == "real" and (property.semantics == "float32" or header.errors):
            raise Rejected("semantics", "the certificate is over the reals, and the query or its errors are in float32")
        try:
            raised(header.errors)
        except InputError as error:
            raise Rejected("semantics", str(error)) from None
        self.header, self.pool, self.place, self.allowance = header, pool, place, allowance
        self.problem = Problem.of(models, property, header.semantics, header.errors).balanced(header.balance)
        read = tuple(ModelRead(name, path, recorded[name].sha256) for name, path in paths.items())
        report = Report(Outcome.REJECTED, read, property_path, property.sha256, tuple(header.outputs))
        self.report = replace(report, semantics=header.semantics, errors=self.problem.errors)

    @cached_property
    def replay(self) -> Replay:
        with located("root", 0):
            return Replay(
                Theory(self.problem, self.header.claim == "empty-region", self.place), self.pool, self.allowance
            )

    def run(self, steps: Iterable[Step]) -> None:
        if self.header.claim != "sat":
            self.replay.run(steps)
        elif any(True for _ in steps):
            raise Rejected("witness", "a counterexample has no steps")

    def finish(self) -> Report:
        if self.header.claim == "sat":
            return self.confirm_witness()
        self.replay.finish()
        point = self.point()
        # A proof about no inputs at all must not pass for a proof of safety.
        if self.header.claim == "unsat" and not inhabits(self.problem.formula, point):
            raise Rejected("region", "the certificate shows no input that is in the region")
        outcome = Outcome.PROVED if self.header.claim == "unsat" else Outcome.EMPTY_REGION
        arithmetic = tuple(sorted(self.replay.arithmetic))
        return replace(
            self.report, outcome=outcome, arithmetic=arithmetic, nodes=self.replay.nodes, leaves=self.replay.leaves
        )

    def confirm_witness(self) -> Report:
        violated, arithmetic = violates(self.problem, self.point())
        if violated:
            return replace(self.report, outcome=Outcome.VIOLATED, arithmetic=(arithmetic,))
        reason = "the witness does not violate the property over the reals"
        if "onnxruntime" in self.header.replayed:
            reason += "; the certificate says that it does in onnxruntime"
        return replace(
            self.report, outcome=Outcome.UNCONFIRMED, arithmetic=(arithmetic,), rule="witness", reason=reason
        )

    def point(self) -> Rational:
        if self.header.point is None:
            return Rational.of_decimals(self.problem.lower)
        if len(self.header.point) != self.problem.graph.inputs:
            raise Rejected("witness", f"the point does not have {self.problem.graph.inputs} entries")
        number_bytes(self.allowance, self.header.point, int(self.problem.graph.starts[-1]))
        return Rational.of_ratios(map(ratio, self.header.point))
