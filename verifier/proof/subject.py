"""The files that a certificate is about."""

import os
from pathlib import Path
from typing import Any

from checker.arrays import Placer
from checker.check import Check
from checker.header import File, Header
from checker.problem import Problem
from checker.workers import Workers


class Subject:
    """The files that a certificate is about, and where it goes."""

    def __init__(self, problem: Problem, model: Path, property: Path, certificate: Path | None) -> None:
        self.problem, self.model, self.property, self.certificate = problem, model, property, certificate

    def header(self, claim: Any, **more: Any) -> Header:
        folder = (self.certificate or Path("cert.json")).parent.resolve()

        def file(path: Path, sha256: str) -> File:
            return File(path=Path(os.path.relpath(path.parent.resolve() / path.name, folder)).as_posix(), sha256=sha256)

        return Header(
            format="nnproof",
            version=1,
            semantics="real",
            claim=claim,
            model=file(self.model, self.problem.model.sha256),
            external_data=self.problem.model.external,
            property=file(self.property, self.problem.property.sha256),
            **more,
        )

    def check(self, header: Header, workers: Workers, placer: Placer) -> Check:
        """The checker reads the files itself."""
        return Check(header, self.model, self.property, workers, placer)
