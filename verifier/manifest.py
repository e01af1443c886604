"""The gate's manifest: its schema, and reading it."""

import os
import re
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError
from pydantic_core import ErrorDetails

from checker.errors import InputError
from verifier.files import read_text
from verifier.model_files import model_files


def _names_a_file(path: str) -> str:
    if re.search(r"[\b\t\n\f\r]", path):
        raise ValueError(f"is {path!r}, since TOML reads a backslash as an escape; separate folders with /")
    if not os.path.basename(path):
        raise ValueError(f"is {path!r}, which does not end in the name of a file")
    return path


Text = Annotated[str, Field(min_length=1)]
PathText = Annotated[str, Field(pattern=r"^[^\x00]+$"), AfterValidator(_names_a_file)]


class Entry(BaseModel):
    """One property of one model. Paths are relative to the manifest."""

    model_config = ConfigDict(extra="forbid", strict=True, title="Check")

    name: Text | None = Field(None, description="What reports call the check. By default, the two paths.")
    model: PathText = Field(description="The ONNX model.")
    property: PathText = Field(description="The VNN-LIB property.")
    certificate: PathText = Field(description="Where the certificate is stored. A name in .gz is compressed.")


class Manifest(BaseModel):
    """The checks that must all be proved for the gate to pass."""

    model_config = ConfigDict(extra="forbid", strict=True)

    check: list[Entry] = Field(min_length=1)


@dataclass(frozen=True)
class Check:
    """An entry, with paths that can be opened."""

    name: str
    model: Path
    property: Path
    certificate: Path

    def counterexample(self) -> Path:
        """Where a counterexample goes when the certificate's place is taken."""
        plain = self.certificate.name.removesuffix(".gz")
        packed = self.certificate.name[len(plain) :]
        return self.certificate.parent / f"{plain.removesuffix('.json')}.counterexample.json{packed}"


def read_manifest(path: Path) -> list[Check]:
    try:
        manifest = Manifest.model_validate(tomllib.loads(read_text(path)))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}") from error
    except ValidationError as error:
        raise InputError(f"{path}: " + "; ".join(map(_complaint, error.errors()))) from error
    return [
        Check(
            entry.name or f"{entry.model} {entry.property}",
            path.parent / entry.model,
            path.parent / entry.property,
            path.parent / entry.certificate,
        )
        for entry in manifest.check
    ]


def _complaint(error: ErrorDetails) -> str:
    match error["loc"], error["type"]:
        case ("check",), "missing" | "too_short":
            return "there is no [[check]] table, and a gate that checks nothing must not pass"
        case ("check", int(index), key), "extra_forbidden":
            return f"check {index + 1} has the unknown key {key!r} (the keys are {', '.join(Entry.model_fields)})"
        case ("check", int(index), key), "missing":
            return f"check {index + 1} has no {key!r}"
        case ("check", int(index), key), "value_error":
            return f"check {index + 1}: {key!r} {error['ctx']['error']}"
        case ("check", int(index), key), _:
            return f"check {index + 1}: {key!r} must be a string that is not empty"
        case ("check", *_), _:
            return "write each check as a [[check]] table, with two brackets"
        case location, _:
            return f"unknown key {location[0]!r} (a manifest holds only [[check]] tables)"


def refuse_overwrites(manifest: Path, checks: list[Check], junit: Path | None) -> None:
    """Raise unless each file that the gate may write has no other role."""
    roles = {os.path.realpath(manifest): "the manifest"}
    outputs = [] if junit is None else [(junit, "the JUnit report")]
    for number, check in enumerate(checks, 1):
        if os.path.realpath(check.model) not in roles:
            for file in model_files(check.model):
                roles.setdefault(os.path.realpath(file), f"the model of check {number}")
        roles.setdefault(os.path.realpath(check.property), f"the property of check {number}")
        outputs.append((check.certificate, f"the certificate of check {number}"))
        outputs.append((check.counterexample(), f"the counterexample of check {number}"))
    for path, role in outputs:
        if (other := roles.setdefault(os.path.realpath(path), role)) != role:
            raise InputError(f"{manifest}: {path} cannot be both {other} and {role}")
