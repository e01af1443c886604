"""The gate's manifest: its schema, and reading it."""

import os
import re
import tomllib
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, model_validator
from pydantic_core import ErrorDetails

from checker.errors import InputError
from checker.report import Semantics
from verifier.files import read_text
from verifier.options import Technique
from verifier.requirements.expressions import exact


def _unescaped(path: str) -> str:
    if re.search(r"[\b\t\n\f\r]", path):
        raise ValueError(f"is {path!r}, since TOML reads a backslash as an escape; separate folders with /")
    return path


def _names_a_file(path: str) -> str:
    if os.path.basename(path) in ("", "."):
        raise ValueError(f"is {path!r}, which does not end in the name of a file")
    return path


def _number(number: float | str) -> float | str:
    try:
        exact(number)
    except InputError as error:
        raise ValueError(f"is wrong: {error}") from None
    return number


Text = Annotated[str, Field(min_length=1)]
Folder = Annotated[str, Field(pattern=r"^[^\x00]+$"), AfterValidator(_unescaped)]
File = Annotated[Folder, AfterValidator(_names_a_file)]
Number = Annotated[int | float | str, AfterValidator(_number)]
Techniques = list[Annotated[Technique, Field(strict=False)]]

_ONLY_FOR_PROPERTIES = ("property", "certificate", "expect", "allow_impossible_branches")
_ONLY_FOR_DATA = ("data", "certificates", "radius", "share", "range", "inputs", "labels")
_REQUIRED = ("property", "certificate", "certificates", "radius", "share")


class Settings(BaseModel):
    """What the top of a manifest can say for all checks, and each check for itself."""

    model_config = ConfigDict(extra="forbid", strict=True)

    semantics: Semantics = Field("real", description='"real" or "float32": the least that a proof must cover')
    stated_errors: dict[str, Annotated[list[float], Field(min_length=2, max_length=2)]] = Field(
        {}, description="a table of functions' absolute and relative errors, such as { Tanh = [1e-4, 1e-5] }"
    )
    timeout: float | None = Field(None, gt=0, allow_inf_nan=False, description="a positive number of seconds")
    seed: int = Field(0, ge=0, description="a whole number from 0 up, for the attack's random points")
    enable: Techniques = Field([], description=f"a list of techniques to use, out of {', '.join(Technique)}")
    disable: Techniques = Field([], description=f"a list of techniques to leave out, out of {', '.join(Technique)}")


class Entry(Settings):
    """A property of a model, or a classifier's robustness on a data set. Paths are relative to the manifest."""

    model_config = ConfigDict(title="Check")

    id: Text | None = Field(None, description="a string that is not empty: the requirement's ID")
    text: Text | None = Field(None, description="a string that is not empty: the requirement in words")
    name: Text | None = Field(None, description="a string that is not empty: what reports call the check")
    model: File | Annotated[dict[str, File], Field(min_length=1)] = Field(
        description="a string, the path or glob of an ONNX model, or a table of paths by the networks' names"
    )
    output: Text | list[Text] = Field([], description="a tensor's name, or a list of them, to verify as the outputs")

    property: File | None = Field(None, description="a string: the path or glob of a VNN-LIB property")
    certificate: File | None = Field(None, description="a string: the path at which the certificate is stored")
    expect: Literal["unsat", "sat"] = Field("unsat", description='"unsat", or "sat" for a negative control')
    allow_impossible_branches: bool = Field(False, description="true or false")

    data: File | None = Field(None, description="a string: the path of an .npz file")
    certificates: Folder | None = Field(None, description="a string: the folder for the samples' files")
    radius: Number | None = Field(None, description='a number, or a string such as "2/255"')
    share: Number | None = Field(None, description="a number: the least share of the samples to prove")
    range: list[Number] | None = Field(
        None, min_length=2, max_length=2, description="a list of two numbers: the least and the greatest valid input"
    )
    inputs: Text = Field("x", description="a string: the name of the array of samples")
    labels: Text = Field("y", description="a string: the name of the array of labels")

    @model_validator(mode="after")
    def _of_one_kind(self) -> Self:
        own, other = (_ONLY_FOR_DATA, _ONLY_FOR_PROPERTIES) if self.data else (_ONLY_FOR_PROPERTIES, _ONLY_FOR_DATA)
        for key in other:
            if key in self.model_fields_set:
                raise ValueError(f"has {key!r}, which is only for a check {'without' if self.data else 'with'} 'data'")
        for key in own:
            if key in _REQUIRED and key not in self.model_fields_set:
                raise ValueError(f"has no {key!r}")
        if self.data and not isinstance(self.model, str):
            raise ValueError("has 'data', and so takes one model")
        if self.radius is not None and exact(self.radius)[0] < 0:
            raise ValueError("has a negative 'radius'")
        if self.share is not None and not 0 < exact(self.share)[0] <= exact(self.share)[1]:
            raise ValueError("needs a 'share' above 0 and at most 1, such as 0.9 for 90%")
        return self


class Manifest(Settings):
    """The checks that must all pass for the gate to pass."""

    check: list[Entry] = Field(min_length=1)


def read_manifest(path: Path) -> list[Entry]:
    """Each entry has the manifest's settings, where it has none of its own."""
    try:
        manifest = Manifest.model_validate(tomllib.loads(read_text(path)))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}") from error
    except ValidationError as error:
        complaints: dict[object, str] = {}
        for each in sorted(error.errors(), key=lambda each: each["type"] != "value_error"):
            complaints.setdefault(each["loc"][:3], _complaint(each))  # a union fails once for each of its members
        raise InputError(f"{path}: " + "; ".join(complaints.values())) from error
    shared = {key: getattr(manifest, key) for key in Settings.model_fields}
    return [entry.model_copy(update=shared | entry.model_dump(exclude_unset=True)) for entry in manifest.check]


def _complaint(error: ErrorDetails) -> str:
    match error["loc"], error["type"]:
        case ("check",), "missing" | "too_short":
            return "there is no [[check]] table, and a gate that checks nothing must not pass"
        case ("check", int(index)), "value_error":
            return f"check {index + 1} {error['ctx']['error']}"
        case ("check", int(index), key), "extra_forbidden":
            return f"check {index + 1} has the unknown key {key!r} (the keys are {', '.join(Entry.model_fields)})"
        case ("check", int(index), key), "missing":
            return f"check {index + 1} has no {key!r}"
        case ("check", int(index), key, *_), "value_error":
            return f"check {index + 1}: {key!r} {error['ctx']['error']}"
        case ("check", int(index), str(key), *_), _:
            return f"check {index + 1}: {key!r} must be {Entry.model_fields[key].description}"
        case ("check", *_), _:
            return "write each check as a [[check]] table, with two brackets"
        case (str(key), *_), _ if key in Settings.model_fields:
            return f"{key!r} must be {Settings.model_fields[key].description}"
        case location, _:
            return f"unknown key {location[0]!r} (beside [[check]] tables there are {', '.join(Settings.model_fields)})"
