"""The nnproof supports command, as the VNN-LIB standard specifies it."""

from argparse import Namespace
from collections.abc import Callable, Iterable

from checker.command import Parser, answer

HELP = "say which queries and models can be verified"
DESCRIPTION = "Print one capability, an item to a line, in the words of the VNN-LIB standard."
EPILOG = ""


def _opsets() -> list[object]:
    from checker.readers.lowering import OPSETS

    return [OPSETS[0], OPSETS[-1]]


def _operators() -> list[str]:
    from checker.readers.operators import OPERATORS

    return sorted(OPERATORS)


def _element_types() -> tuple[str, ...]:
    from checker.statement.problem import SEMANTICS

    return SEMANTICS


CAPABILITIES: dict[str, tuple[str, Callable[[], Iterable[object]]]] = {
    "vnnlib-versions": ("the lowest and the highest", lambda: ["1.0", "2.0"]),
    "onnx-opset-versions": ("the lowest and the highest", _opsets),
    "onnx-element-types": ("those that a query may declare", _element_types),
    "onnx-operators": ("those that a model may use", _operators),
    "hidden-node-theories": ("NH: no hidden tensors; H: any", lambda: ["NH", "H"]),
    "multiple-input-output-theories": ("SIO: one input and one output tensor; MIO: any", lambda: ["SIO", "MIO"]),
    "multiple-network-theories": (
        "SNET: one network; MENET: equal ones; MINET: isomorphic ones; MNET: any",
        lambda: ["SNET", "MENET", "MINET", "MNET"],
    ),
    "multiple-node-comparison-theories": ("SNC: one tensor in a comparison; MNC: any", lambda: ["SNC", "MNC"]),
    "arithmetic-complexity-theories": (
        "BND: bounds; OUTC: comparisons of outputs; LIN: linear terms; POLY: polynomials",
        lambda: ["BND", "OUTC", "LIN"],
    ),
    "optimised-disjunctive-reasoning": ("whether an or is searched without multiplying it out", lambda: ["true"]),
    "serialise-assignments": ("whether verify has that flag", lambda: ["true"]),
}


def add_arguments(parser: Parser) -> None:
    choice = parser.add_mutually_exclusive_group(required=True)
    for name, (meaning, items) in CAPABILITIES.items():
        choice.add_argument(f"--{name}", dest="items", action="store_const", const=items, help=meaning)


def run(args: Namespace) -> int:
    answer("\n".join(map(str, args.items())))
    return 0
