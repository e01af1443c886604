"""The nnproof bounds command."""

from __future__ import annotations

from argparse import ArgumentTypeError, Namespace
from typing import TYPE_CHECKING

from checker.command import Parser, answer, importing
from verifier.cli.flags import add_options, options_of
from verifier.cli.tables import as_json, table

if TYPE_CHECKING:
    from verifier.optimum.bounds import BoundsResult, End

HELP = "bracket the least and the greatest value of each output on a region"

DESCRIPTION = """\
For both extremes of each output, give a bound that is proved over the reals and a value that
some input attains. The true extreme lies between the two. The region is a VNN-LIB file:

  (declare-const X_0 Real)
  (assert (>= X_0 -1))
  (assert (<= X_0 1))

It need not declare outputs. Comparisons that mention one are taken as true, so a property's
own file will do.
"""

EPILOG = """\
exit codes:
  0  every proved bound is within the gap of an attained value
  2  bad input or usage
  3  some are not; what is shown still holds
  4  internal error
  5  the region is empty
"""


def add_arguments(parser: Parser) -> None:
    parser.add_argument("model", metavar="MODEL.onnx", help="the network, plain or gzipped")
    parser.add_argument("region", metavar="REGION.vnnlib", help="the inputs to consider")
    parser.add_argument(
        "--gap", help="how far a bound may be from an attained value (default: about 1%% of each output's range)"
    )
    parser.add_argument(
        "--only", type=_indices, metavar="J,...", help="bound only these outputs, from 0 (default: all)"
    )
    parser.add_outputs("as for verify: a tensor to take in place of the model's own outputs")
    parser.add_argument("--proofs", metavar="DIR", help="write each bound's property and certificate in this folder")
    add_options(parser, "stop after this long in all, and give the best so far (default: never)")
    parser.add_json()


def run(args: Namespace) -> int:
    with importing():
        from verifier.cli.display import Display
        from verifier.optimum.bounds import find_bounds

    with Display() as display:
        result = find_bounds(
            args.model,
            args.region,
            gap=args.gap,
            only=args.only,
            output=args.output,
            proofs=args.proofs,
            options=options_of(args),
            progress=display,
        )
    answer(as_json(result) if args.json else as_text(result))
    return result.exit_code()


def as_text(result: BoundsResult) -> str:
    if not result.outputs:
        return "the region is empty" if result.empty_region else "the time ran out before an input was found"
    rows = [["output", "proved >=", "attained", "attained", "proved <=", "gap", ""]]
    for bounds in result.outputs:
        lower, upper = bounds.lower, bounds.upper
        numbers = [_proved(lower), f"{lower.attained:f}", f"{upper.attained:f}", _proved(upper), f"{bounds.gap:f}"]
        missed = " and ".join(name for name, end in (("lower", lower), ("upper", upper)) if not end.closed)
        rows.append([f"Y_{bounds.output}", *numbers, missed and f"gap not reached: {missed}"])
    return table(rows)


def _proved(end: End) -> str:
    return "none" if end.proved is None else f"{end.proved:f}"


def _indices(text: str) -> list[int]:
    words = [word.removeprefix("Y_") for word in text.replace(",", " ").split()]
    if not words or not all(word.isascii() and word.isdigit() for word in words):
        raise ArgumentTypeError(f"{text!r} is not a list of whole numbers, such as 0,3")
    return [int(word) for word in words]
