"""A result as the verify command prints it."""

import json
import math
from decimal import Context, Decimal
from pathlib import Path

import numpy as np
from onnx import numpy_helper

from checker.command import counted
from checker.statement.stated import scope
from verifier.atomic import atomic_write
from verifier.cli.display import percent
from verifier.explanation import explanation
from verifier.files import writing
from verifier.result import Result, Standing, Witness


def as_text(result: Result) -> str:
    """The competition's result file: the verdict, then the witness."""
    return str(result.verdict) if result.witness is None else f"{result.verdict}\n{assignment(result.witness)}"


def assignment(witness: Witness) -> str:
    """In the form that goes with the property's version of VNN-LIB."""
    if not witness.networks:
        pairs = [f"(X_{i} {_plain(value)})" for i, value in enumerate(witness.inputs)]
        pairs += [f"(Y_{j} {_plain(str(value))})" for j, value in enumerate(witness.outputs)]
        return "(" + "\n ".join(pairs) + ")"
    lines = []
    for tensor, values in witness.tensors():
        lines.append(f"{tensor.name} {tensor.element_type} [{','.join(map(str, tensor.shape))}]")
        lines += [_plain(str(value)) for value in values]
    return "\n".join(lines)


def serialise(witness: Witness, folder: Path) -> None:
    """One TensorProto for each declared tensor. A real one is written in float64, and VNN-LIB 1.0 has X and Y."""
    flat = [("X", "real", (-1,), witness.inputs), ("Y", "real", (-1,), witness.outputs)]
    for name, element, shape, values in [(t.name, t.element_type, t.shape, v) for t, v in witness.tensors()] or flat:
        array = np.array([float(_plain(str(value))) for value in values], "float64" if element == "real" else element)
        with writing(folder / f"{name}.pb"), atomic_write(folder / f"{name}.pb") as file:
            file.write(numpy_helper.from_array(array.reshape(shape), name).SerializeToString())


def _plain(number: str) -> str:
    """With no exponent and no fraction bar. 17 digits tell any two float64 values apart."""
    top, _, bottom = number.partition("/")
    return format(Context(prec=17).divide(Decimal(top), Decimal(bottom)) if bottom else Decimal(top), "f")


def as_json(result: Result) -> str:
    return json.dumps(
        {
            "verdict": result.verdict,
            "semantics": result.semantics,
            "errors": result.errors,
            "empty_region": result.empty_region,
            "reason": result.reason,
            "certificate": result.certificate and str(result.certificate),
            "witness": result.witness and _witness_fields(result.witness),
            "counterexamples": _found(result),
            "reuse": result.reuse,
            "standing": result.standing and vars(result.standing),
            "partial": result.partial and str(result.partial),
            "statistics": vars(result.statistics),
        }
    )


def _found(result: Result) -> int:
    return max(map(len, result.counterexamples.values()), default=0)


def _witness_fields(witness: Witness) -> dict[str, object]:
    outputs = [float(value) if math.isfinite(value) else None for value in witness.outputs]  # JSON has no infinity
    return {"inputs": witness.inputs, "outputs": outputs, "exact": witness.exact, "onnxruntime": witness.onnxruntime}


def _standing(standing: Standing) -> str:
    closed = f"{percent(standing.closed)} of the tree is closed"
    if standing.gap is not None:
        return f"{closed}; the worst open branch's bound is {standing.gap:.3g} short of closing"
    return f"{closed}; " + ("the check had not ended" if standing.closed == 1 else "no open branch has a bound yet")


def summary(result: Result, proof_wanted: bool, npz: str | None = None) -> str:
    stats = result.statistics
    lines = [
        f"{result.verdict}: {explanation(result)}",
        f"read {stats.read_seconds:.2f} s, search {stats.search_seconds:.2f} s, check {stats.check_seconds:.2f} s; "
        f"{counted(stats.nodes, 'node')}, {counted(stats.leaves, 'leaf', 'leaves')}; on {stats.device}",
    ]
    if result.reuse is not None:
        lines.append(f"reuse: {result.reuse}")
    if result.standing is not None:
        lines.append(_standing(result.standing))
    if result.partial is not None:
        lines.append(f"partial proof: {result.partial}; give it to --reuse to go on")
    if result.semantics == "float32":
        lines += [f"{label}: {text}" for label, text in scope(result.errors)]
    if result.certificate is not None:
        lines.append(f"certificate: {result.certificate}")
    elif proof_wanted:
        lines.append("no certificate was written")
    if npz is not None and result.counterexamples:
        lines.append(f"{counted(_found(result), 'counterexample')}: {npz}")
    elif npz is not None:
        lines.append(f"{npz} was not written")
    return "\n".join(lines) + "\n"
