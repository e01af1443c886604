"""The files that a certificate is about."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from checker.arithmetic.arrays import Placer
from checker.check import Check
from checker.format.header import File, Header, ModelFile
from checker.limits import UNLIMITED, Allowance
from checker.readers.model import Model
from checker.records import record
from checker.statement.binding import file_names
from checker.statement.problem import Problem
from checker.workers import Workers


@record
class Subject:
    """The files that a certificate is about, and where it goes."""

    problem: Problem
    models: Mapping[str, Path]  # by the names of the networks
    property: Path
    certificate: Path | None
    outputs: Sequence[str] = ()
    allowance: Allowance = UNLIMITED  # under which check-proof has to accept it

    def header(self, claim: Any, **more: Any) -> Header:
        folder = (self.certificate or Path("cert.json")).parent.resolve()

        def relative(path: Path) -> str:
            return Path(os.path.relpath(path.parent.resolve() / path.name, folder)).as_posix()

        return Header(
            format="nnproof",
            version=1,
            semantics=self.problem.semantics,
            errors=dict(self.problem.errors),
            claim=claim,
            models=[
                ModelFile(path=relative(self.models[name]), sha256=m.sha256, network=name, external_data=m.external)
                for name, m in self.read().items()
            ],
            outputs=list(self.outputs),
            property=File(path=relative(self.property), sha256=self.problem.property.sha256),
            balance=list(self.problem.balance),
            **more,
        )

    def read(self) -> dict[str, Model]:
        return dict(zip(file_names(self.problem.property), self.problem.models, strict=True))

    def files(self) -> list[Path]:
        weights = [self.models[name].parent / place for name, model in self.read().items() for place in model.external]
        return [*self.models.values(), self.property, *weights]

    def check(self, header: Header, workers: Workers, placer: Placer) -> Check:
        """The checker reads the files itself."""
        return Check(header, self.models, self.property, workers, placer, self.allowance)
