"""A classifier's robustness on a data set. Each sample's property is written anew from the data, never believed."""

import io
import math
import zipfile
import zlib
from dataclasses import replace
from decimal import Decimal

import numpy as np

from checker.command import counted
from checker.errors import InputError
from checker.format.line_ends import difference
from checker.readers.files import MAX_BYTES, read_bytes, sha256
from checker.readers.model import Model, read_model
from checker.statement.stated import Stated
from verifier.attack.runtime import Session
from verifier.gate.checks import Check, Claim, DataSet
from verifier.gate.results import Finding, Status
from verifier.gate.settle import OnProgress, settle
from verifier.outputs import write_text
from verifier.proof.numbers import spell
from verifier.requirements.forms import robustness


def settle_samples(check: Check, data: DataSet, progress: OnProgress) -> Finding:
    model = read_model(check.models[""], check.outputs or None)
    points, labels = read_samples(data, model)
    session, clip = Session(model), None if data.range is None else [*map(spell, data.range)]
    samples = []
    for number, (point, label) in enumerate(zip(points, labels, strict=True)):
        scores = session.run(point)
        if not (scores[label] > np.delete(scores, label)).all():
            samples.append(Finding(Status.MISCLASSIFIED, f"in onnxruntime, output {label} is not the one highest"))
            continue
        centre = [*map(Decimal, point.tolist())]  # as a float, an entry would stand for the decimal that it prints as
        ball = robustness(check.models[""], centre, spell(data.radius), label=label, clip=clip, output=check.outputs)
        samples.append(_sample(check, data.claim(number), ball.vnnlib(), progress))
    return _tally(data, tuple(samples))


def _sample(check: Check, claim: Claim, text: str, progress: OnProgress) -> Finding:
    exists, digest = claim.property.exists(), sha256(text.encode())
    if not exists or sha256(read_bytes(claim.property)) != digest:
        if check.check_only:
            state = f"does not follow from the data: {difference(claim.property, digest)}" if exists else "is missing"
            return Finding(Status.UNDECIDED, f"the property {claim.property} {state}")
        write_text(claim.property, text)
    return replace(settle(check, claim, progress), witness=None)  # thousands of images would fill the memory


def _tally(data: DataSet, samples: tuple[Finding, ...]) -> Finding:
    found = Finding(Status.PROVED, "", searched=any(sample.searched for sample in samples), samples=samples)
    counts, needed = found.counts(), -(-len(samples) * data.share[0] // data.share[1])
    proved, undecided = counts[Status.PROVED], counts[Status.UNDECIDED]
    listed = ", ".join(f"{count:,} {status}" for status, count in counts.items())
    detail = f"of {counted(len(samples), 'sample')}, {needed:,} must be proved: {listed}"
    if proved >= needed:
        return _weakest(replace(found, detail=detail), [s for s in samples if s.status is Status.PROVED])
    status = Status.UNDECIDED if proved + undecided >= needed else Status.VIOLATED
    telling = (Status.UNDECIDED,) if status is Status.UNDECIDED else (Status.VIOLATED, Status.MISCLASSIFIED)
    number, first = next((number, sample) for number, sample in enumerate(samples) if sample.status in telling)
    return replace(found, status=status, detail=f"{detail}; for example sample {number}: {first.detail}")


def _weakest(found: Finding, proofs: list[Finding]) -> Finding:
    """With the semantics that all the proofs cover."""
    if any(proof.semantics == "real" for proof in proofs):
        return replace(found, semantics="real")
    errors = {name: Stated(*np.min([p.errors[name] for p in proofs], axis=0).tolist()) for name in proofs[0].errors}
    return replace(found, semantics="float32", errors=errors)


def claim_text(data: DataSet) -> str:
    valid = "" if data.range is None else " and between {} and {}".format(*map(spell, data.range))
    return (
        f"for a share of at least {spell(data.share)} of the samples in {data.path.name}:\n"
        f"  for every input whose entries are each within {spell(data.radius)} of the sample's{valid}:\n"
        "    the output of the sample's label is above every other"
    )


def read_samples(data: DataSet, model: Model) -> tuple[np.ndarray, list[int]]:
    """The samples, each flat, and their labels."""
    x, y = _arrays(data)
    size, classes = model.graph.inputs, model.graph.outputs
    if classes < 2:
        raise InputError("the model has one output, and a classifier needs one for each class")
    if x.dtype.kind not in "iuf" or x.ndim == 0 or not len(x) or math.prod(x.shape[1:]) != size:
        wanted = f"one or more samples of {counted(size, 'number')}"
        raise InputError(f"{data.path}: {data.inputs!r} is {x.dtype} {list(x.shape)}, and not {wanted}")
    given, read = ([length for length in shape if length > 1] for shape in (x.shape[1:], model.inputs[0].shape))
    if len(model.inputs) == 1 and len(given) > 1 and len(read) > 1 and given != read:  # channels last, say
        raise InputError(f"{data.path}: a sample has the shape {given}, but the model reads {read}")
    if y.dtype.kind not in "iufb" or y.shape not in ((len(x),), (len(x), 1)) or not np.isin(y, range(classes)).all():
        raise InputError(f"{data.path}: {data.labels!r} must hold a class from 0 to {classes - 1} for each sample")
    x = x.reshape(len(x), size)
    if not np.isfinite(x).all():
        raise InputError(f"{data.path}: sample {np.isfinite(x).all(1).argmin()} holds a number that is not finite")
    if data.range is not None:
        ends = x.min().item(), x.max().item()
        pairs = (data.range[0], ends[0].as_integer_ratio()), (ends[1].as_integer_ratio(), data.range[1])
        if any(a * d > c * b for (a, b), (c, d) in pairs):
            valid = " to ".join(map(spell, data.range))
            raise InputError(f"{data.path}: the samples run from {ends[0]} to {ends[1]}, but 'range' is {valid}")
    return x, y.ravel().astype(int).tolist()


def _arrays(data: DataSet) -> list[np.ndarray]:
    try:
        with zipfile.ZipFile(io.BytesIO(read_bytes(data.path))) as archive:
            members = {member.filename.removesuffix(".npy"): member for member in archive.infolist()}
            for name, key in (data.inputs, "inputs"), (data.labels, "labels"):
                if name not in members:
                    raise InputError(f"{data.path} has no array {name!r}; set '{key}' to one of {[*members][:20]}")
                if members[name].file_size > MAX_BYTES:
                    raise InputError(f"{data.path}: {name!r} holds more than the limit of {MAX_BYTES:,} bytes")
            streams = (archive.open(members[name]) for name in (data.inputs, data.labels))
            return [np.lib.format.read_array(stream, allow_pickle=False) for stream in streams]
    except (zipfile.BadZipFile, zlib.error, ValueError, EOFError, RuntimeError, MemoryError) as error:
        raise InputError(f"{data.path} is not an .npz file of plain arrays: {error}") from None
