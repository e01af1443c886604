"""An instance's files as bytes, for a worker that shares no file system with the coordinator."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any

from checker.readers.files import reading
from verifier.model_files import model_files


@dataclass(frozen=True)
class Parcel:
    """Paths are the coordinator's, less their root. In a copy of that layout, relative paths come out right."""

    contents: dict[PurePath, bytes]
    model: PurePath | dict[str, PurePath]
    property: PurePath
    proof: PurePath | None
    reuse: PurePath | None

    @staticmethod
    def of(model: Any, property: Path, proof: Path | None, reuse: Path | None) -> "Parcel":
        models = [Path(file) for file in (model.values() if isinstance(model, Mapping) else [model])]
        contents = {}
        for path in Path(property), *models, *([] if reuse is None else [Path(reuse)]):
            with reading(path):
                contents[rootless(path)] = path.read_bytes()
        for path in models:
            for file in model_files(path)[1:]:
                if file.resolve().is_relative_to(path.parent.resolve()):  # the reader refuses any other
                    with reading(file):
                        contents[rootless(path).parent / os.path.relpath(file, path.parent)] = file.read_bytes()
        named = {name: rootless(file) for name, file in model.items()} if isinstance(model, Mapping) else None
        certificates = (None if path is None else rootless(path) for path in (proof, reuse))
        return Parcel(contents, named or rootless(models[0]), rootless(property), *certificates)

    def unpack(self, root: Path) -> dict[str, Any]:
        """Returns the paths, as arguments of `verify`."""
        for path in [*self.contents, *filter(None, [self.proof])]:
            (root / path).parent.mkdir(parents=True, exist_ok=True)
        for path, content in self.contents.items():
            (root / path).write_bytes(content)
        model = self.model
        models = {name: root / path for name, path in model.items()} if isinstance(model, dict) else root / model
        paths = {"property": self.property, "proof": self.proof, "reuse": self.reuse}
        return {"model": models} | {name: path and root / path for name, path in paths.items()}


def rootless(path: str | Path) -> PurePath:
    """Links are followed as far as a certificate's paths follow them."""
    return PurePath(*Path(path).parent.resolve().parts[1:], Path(path).name)
