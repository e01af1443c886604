"""A result as the verify command prints it."""

import json
import math
from decimal import Context, Decimal

from checker.command import counted
from verifier.explanation import explanation
from verifier.result import Result, Witness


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


def _plain(number: str) -> str:
    """With no exponent and no fraction bar. 17 digits tell any two float64 values apart."""
    top, _, bottom = number.partition("/")
    return format(Context(prec=17).divide(Decimal(top), Decimal(bottom)) if bottom else Decimal(top), "f")


def as_json(result: Result) -> str:
    return json.dumps(
        {
            "verdict": result.verdict,
            "empty_region": result.empty_region,
            "reason": result.reason,
            "certificate": result.certificate and str(result.certificate),
            "witness": result.witness and _witness_fields(result.witness),
            "statistics": vars(result.statistics),
        }
    )


def _witness_fields(witness: Witness) -> dict[str, object]:
    outputs = [float(value) if math.isfinite(value) else None for value in witness.outputs]  # JSON has no infinity
    return {"inputs": witness.inputs, "outputs": outputs, "exact": witness.exact, "onnxruntime": witness.onnxruntime}


def summary(result: Result, proof_wanted: bool) -> str:
    stats = result.statistics
    lines = [
        f"{result.verdict}: {explanation(result)}",
        f"read {stats.read_seconds:.2f} s, search {stats.search_seconds:.2f} s, check {stats.check_seconds:.2f} s; "
        f"{counted(stats.nodes, 'node')}, {counted(stats.leaves, 'leaf', 'leaves')}; on {stats.device}",
    ]
    if result.certificate is not None:
        lines.append(f"certificate: {result.certificate}")
    elif proof_wanted:
        lines.append("no certificate was written")
    return "\n".join(lines) + "\n"
