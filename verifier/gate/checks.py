"""The checks that a manifest's entries stand for, with globs expanded and paths that can be opened."""

import glob
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import product, takewhile
from pathlib import Path, PurePosixPath

from checker.arithmetic.rational import Ratio
from checker.errors import InputError
from checker.statement.binding import tensor_names
from checker.statement.stated import raised
from verifier.dispatch import Verify
from verifier.gate.manifest import Entry, read_manifest
from verifier.model_files import model_files
from verifier.options import Options
from verifier.requirements.expressions import exact

SAMPLE = "sample-"  # begins the name of each file that a data set's check writes
_MAGIC = re.compile(r"[*?[]")


@dataclass(frozen=True)
class Claim:
    """A property, and the place of its certificate."""

    property: Path
    certificate: Path
    control: bool = False  # it passes by a counterexample
    allow_impossible_branches: bool = False

    def counterexample(self) -> Path:
        """Apart from the proof, so that a red run keeps the last good one, and a green run the last counterexample."""
        plain = self.certificate.name.removesuffix(".gz")
        packed = self.certificate.name[len(plain) :]
        return self.certificate.parent / f"{plain.removesuffix('.json')}.counterexample.json{packed}"


@dataclass(frozen=True)
class DataSet:
    """A classifier keeps the label, within the radius, of at least this share of the samples."""

    path: Path
    inputs: str
    labels: str
    radius: Ratio
    range: tuple[Ratio, ...] | None
    share: Ratio
    folder: Path

    def claim(self, sample: int) -> Claim:
        return Claim(self.folder / f"{SAMPLE}{sample}.vnnlib", self.folder / f"{SAMPLE}{sample}.json")


@dataclass(frozen=True)
class Check:
    """All that one check depends on. It can be pickled."""

    entry: int  # its table's number in the manifest, from 1
    name: str
    id: str | None
    text: str | None
    models: Mapping[str, Path]  # by the networks' names; a lone model's is ""
    outputs: tuple[str, ...]
    target: Claim | DataSet
    options: Options
    check_only: bool
    verify: Verify | None = None  # in place of the API's, to search on a cluster

    def model(self) -> Path | Mapping[str, Path]:
        return self.models[""] if [*self.models] == [""] else self.models

    def sources(self) -> list[Path]:
        """The user's files that the check is about."""
        about = self.target.property if isinstance(self.target, Claim) else self.target.path
        return [*(file for model in self.models.values() for file in model_files(model)), about]


def read_checks(manifest: Path, options: Options, check_only: bool) -> list[Check]:
    checks: list[Check] = []
    for number, entry in enumerate(read_manifest(manifest), 1):
        try:
            checks += _expanded(entry, number, manifest.parent, _options(entry, options), check_only)
        except InputError as error:
            raise InputError(f"{manifest}: check {number}: {error}") from error
    return checks


def _options(entry: Entry, given: Options) -> Options:
    """What the caller gives comes first, except that it cannot weaken the semantics."""
    errors = {name: (absolute, relative) for name, (absolute, relative) in entry.stated_errors.items()}
    raised(errors)
    for name, (absolute, relative) in given.errors.items():
        own = errors.get(name, (absolute, relative))
        errors[name] = max(own[0], absolute), max(own[1], relative)
    return replace(
        given,
        semantics="float32" if errors or "float32" in (entry.semantics, given.semantics) else "real",
        stated_errors=tuple((name, *error) for name, error in errors.items()),
        timeout=entry.timeout if given.timeout is None else given.timeout,
        seed=given.seed or entry.seed,
        enable=(*given.enable, *(technique for technique in entry.enable if technique not in given.disable)),
        disable=(*given.disable, *(technique for technique in entry.disable if technique not in given.enable)),
    )


def _expanded(entry: Entry, number: int, folder: Path, options: Options, check_only: bool) -> Iterator[Check]:
    if isinstance(entry.model, str):
        choices = [({"": path}, stem) for path, stem in _matches(entry.model, folder)]
    else:
        choices = [(entry.model, "-".join(entry.model))]
    abouts = [(entry.data, _stem(entry.data))] if entry.data else _matches(str(entry.property), folder)
    for (models, model_stem), (about, stem) in product(choices, abouts):
        place = folder / _filled(str(entry.certificate or entry.certificates), model=model_stem, property=stem)
        paths = " ".join([*models.values(), about])
        globbed = len(choices) * len(abouts) > 1
        name = " ".join(filter(None, [entry.id, entry.name, paths if globbed or not entry.name else None]))
        files, outputs = {network: folder / path for network, path in models.items()}, tensor_names(entry.output)
        target = _target(entry, folder / about, place)
        yield Check(number, name, entry.id, entry.text, files, tuple(outputs), target, options, check_only)


def _target(entry: Entry, about: Path, place: Path) -> Claim | DataSet:
    if entry.data is None:
        return Claim(about, place, entry.expect == "sat", entry.allow_impossible_branches)
    valid = None if entry.range is None else tuple(map(exact, entry.range))
    return DataSet(about, entry.inputs, entry.labels, exact(entry.radius), valid, exact(entry.share), place)


def _matches(pattern: str, folder: Path) -> list[tuple[str, str]]:
    """Each path, and what stands for it in a certificate's: the part from the first wildcard on, without suffixes."""
    if not _MAGIC.search(pattern) or os.path.isfile(folder / pattern):
        return [(pattern, _stem(pattern))]
    fixed = len([*takewhile(lambda part: not _MAGIC.search(part), PurePosixPath(pattern).parts)])
    paths = sorted({Path(path) for path in glob.glob(pattern, root_dir=folder, recursive=True)})
    paths = [path for path in paths if not (folder / path).is_dir()]  # a broken link stays, and fails its check
    if not paths:
        raise InputError(f"no file matches {pattern!r}")
    return [(path.as_posix(), "/".join([*path.parts[fixed:-1], _stem(path.name)])) for path in paths]


def _stem(path: str) -> str:
    return PurePosixPath(path.removesuffix(".gz")).stem


def _filled(template: str, **values: str) -> str:
    def value(match: re.Match[str]) -> str:
        if match[1] not in values:
            raise InputError(f"{template!r} holds {match[0]}, which is neither {{model}} nor {{property}}")
        return values[match[1]]

    return re.sub(r"\{(\w*)\}", value, template)


def refuse_overwrites(manifest: Path, checks: list[Check], reports: Mapping[str, Path]) -> None:
    """Raise unless each file that the gate may write has no other role."""
    roles, seen = {os.path.realpath(manifest): "the manifest"}, set[Path]()
    written, folders = [(path, role) for role, path in reports.items()], {}
    for check in checks:
        target, of = check.target, f"of check {check.entry}"
        for model in {*check.models.values()} - seen:
            seen.add(model)
            for file in model_files(model):
                roles.setdefault(os.path.realpath(file), f"the model {of}")
        if isinstance(target, Claim):
            roles.setdefault(os.path.realpath(target.property), f"the property {of}")
            written += (
                (target.certificate, f"the certificate {of}"),
                (target.counterexample(), f"the counterexample {of}"),
            )
        else:
            roles.setdefault(os.path.realpath(target.path), f"the data {of}")
            written.append((target.folder, f"the folder {of}"))
            folders[os.path.realpath(target.folder)] = f"a sample's file {of}"
    for path, role in written:
        other = roles.get(real := os.path.realpath(path))
        if other == role:
            raise InputError(f"{manifest}: {path} is {role} for several files; put {{model}} or {{property}} in it")
        if other is not None:
            raise InputError(f"{manifest}: {path} cannot be both {other} and {role}")
        roles[real] = role
    for real, role in roles.items():
        if os.path.basename(real).startswith(SAMPLE) and (other := folders.get(os.path.dirname(real))):
            raise InputError(f"{manifest}: {real} cannot be both {role} and {other}")
