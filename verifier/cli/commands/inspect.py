"""The nnproof inspect command."""

from __future__ import annotations

from argparse import Namespace
from typing import TYPE_CHECKING

from checker.command import Parser, answer, counted, importing
from verifier.cli.tables import as_json, table

if TYPE_CHECKING:
    from verifier.inspection import Inspection, TensorInfo

HELP = "list a model's shapes and operators, and all that is unsupported"

DESCRIPTION = """\
List a model's inputs and outputs with the VNN-LIB names of their entries, its operators,
its size, and every part that verify would refuse. An axis with no fixed length counts as 1.
"""

EPILOG = """\
exit codes:
  0  the model is supported
  2  some part is unsupported; or bad input or usage
  4  internal error
"""

MAX_NAMED = 3  # nodes for one refusal; --json has all


def add_arguments(parser: Parser) -> None:
    parser.add_argument("model", metavar="MODEL.onnx", help="the network, plain or gzipped")
    parser.add_outputs("as for verify: a tensor to take in place of the model's own outputs")
    parser.add_json()


def run(args: Namespace) -> int:
    with importing():
        from verifier.inspection import inspect_model

    found = inspect_model(args.model, output=args.output)
    answer(as_json(found) if args.json else as_text(found))
    return found.exit_code()


def as_text(found: Inspection) -> str:
    def counts(counted: dict[str, int]) -> str:
        return ", ".join(f"{count:,} {name}" for name, count in counted.items()) or "none"

    groups = {
        "inputs": [*map(_tensor, found.inputs)],
        "outputs": [*map(_tensor, found.outputs)],
        "opset": [str(found.opset)],
        "operators": [counts(found.operators)],
        "parameters": [f"{found.parameters:,}"],
        "nonlinear": ["unknown" if found.nonlinear_units is None else counts(found.nonlinear_units)],
        "unsupported": [refusal.reason + _where(refusal.places) for refusal in found.unsupported] or ["nothing"],
    }
    if found.unexamined:
        groups["unexamined"] = [f"{counted(found.unexamined, 'node')}, for want of an unsupported part's result"]
    return table([[label * (k == 0), line] for label, lines in groups.items() for k, line in enumerate(lines)])


def _tensor(tensor: TensorInfo) -> str:
    shape = "of unknown shape" if tensor.shape is None else f"[{', '.join(map(str, tensor.shape))}]"
    return f"{tensor.name}: {tensor.type} {shape}" + (f", as {tensor.variables}" if tensor.variables else "")


def _where(places: tuple[str, ...]) -> str:
    more = f" and {len(places) - MAX_NAMED:,} more" * (len(places) > MAX_NAMED)
    return f" (at {', '.join(places[:MAX_NAMED])}{more})" if places else ""
