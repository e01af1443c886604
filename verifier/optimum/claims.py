"""The properties and certificates that back a bracket's ends."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from checker.errors import InputError
from verifier.api import verify
from verifier.clock import Clock
from verifier.files import make_folder, writing
from verifier.model_files import model_files
from verifier.optimum.bracket import Answer
from verifier.options import Options
from verifier.outputs import require_apart, write_text
from verifier.result import Progress, Result, Verdict

TRIAL = ".trial.cert.json"


@dataclass(frozen=True)
class Evidence:
    property: Path
    certificate: Path


class Claims:
    """Runs `verify`, and keeps in a folder the files of the last run that backed each claim."""

    def __init__(
        self,
        model: Path,
        output: list[str],
        folder: Path,
        inputs: list[Path],
        options: Options,
        clock: Clock,
        progress: Callable[[Progress], None] | None,
    ) -> None:
        if options.semantics != "real":
            raise InputError("bounds and radii are over the reals; verify their properties to ask about float32")
        self.model, self.folder, self.options, self.clock, self.progress = model, folder, options, clock, progress
        self.output, self.inputs = output, [*model_files(model), *inputs]
        self.kept: dict[str, Evidence] = {}

    def files(self, name: str) -> Evidence:
        files = Evidence(self.folder / f"{name}.vnnlib", self.folder / f"{name}.cert.json")
        for path in files.property, files.certificate:
            require_apart(path, self.inputs)
        return files

    @contextmanager
    def trial(self, name: str, text: str) -> Iterator[Evidence]:
        """A certificate records its property's path, so the trial's property has to take the kept one's place."""
        files = self.files(name)
        with writing(files.property):
            earlier = files.property.read_bytes() if files.property.exists() else None
            before, certificate = self.kept.get(name), self.folder / f".{name}{TRIAL}"
            try:
                write_text(files.property, text)
                yield Evidence(files.property, certificate)
            finally:
                certificate.unlink(missing_ok=True)
                if self.kept.get(name) is before:
                    files.property.unlink(missing_ok=True) if earlier is None else files.property.write_bytes(earlier)

    def keep(self, name: str, trial: Evidence) -> None:
        files = self.files(name)
        trial.certificate.replace(files.certificate)
        self.kept[name] = files

    def prove(self, name: str, text: str, seconds: float) -> tuple[Answer, Result]:
        """Keeps the files if the property is proved."""
        options = replace(self.options, timeout=seconds if seconds < math.inf else None)
        with self.trial(name, text) as trial:
            result = verify(
                self.model,
                trial.property,
                output=self.output,
                proof=trial.certificate,
                options=options,
                progress=self.report,
            )
            if result.verdict is Verdict.UNSAT:
                self.keep(name, trial)
                return Answer.PROVED, result
        if result.witness is not None and result.witness.exact:
            return Answer.REFUTED, result
        return Answer.TIMEOUT if result.verdict is Verdict.TIMEOUT else Answer.FAILED, result

    def report(self, progress: Progress) -> None:
        if self.progress is not None:
            self.progress(replace(progress, seconds=self.clock.elapsed()))


@contextmanager
def folder_for(proofs: str | Path | None) -> Iterator[Path]:
    """The user's folder, or one that is deleted afterward."""
    if proofs is not None:
        make_folder(Path(proofs))
        yield Path(proofs)
    else:
        with TemporaryDirectory(prefix="nnproof-") as name:
            yield Path(name)
