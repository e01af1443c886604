"""The nnproof radius command."""

from __future__ import annotations

from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from checker.command import Parser, answer, importing
from verifier.cli.flags import add_options, options_of
from verifier.cli.tables import as_json, table

if TYPE_CHECKING:
    from verifier.optimum.radius import RadiusResult

HELP = "bracket the largest radius around an input within which the label holds"

DESCRIPTION = """\
Give a radius within which the label is proved to score strictly highest, over the reals, and a
radius with a counterexample. Each input may move by up to the radius (the L-infinity norm).

POINT is a .npy file, or text: numbers in the model's own order, apart by commas or white space.
If the model reads (x - mean) / std, give the point before that, with --offset MEAN --scale STD.
The radius and --clip are then in the point's units.
"""

EPILOG = """\
exit codes:
  0  the two radii are within the gap, or the largest radius is robust
  1  the point itself does not get the label
  2  bad input or usage
  3  the radii are further apart; what is shown still holds
  4  internal error
"""


def add_arguments(parser: Parser) -> None:
    parser.add_argument("model", metavar="MODEL.onnx", help="the classifier, plain or gzipped")
    parser.add_argument("point", metavar="POINT", help="the input")
    parser.add_argument("--label", type=int, metavar="J", help="the output, from 0 (default: the best at the point)")
    parser.add_argument("--lowest", action="store_true", help="the lowest score is the best")
    parser.add_argument("--clip", nargs=2, metavar=("LOW", "HIGH"), help="no input leaves this range, such as 0 1")
    each = "one number, or one for each channel or each input"
    parser.add_argument("--offset", default="0", metavar="X,...", help=f"{each} (default: 0)")
    parser.add_argument("--scale", default="1", metavar="X,...", help="likewise (default: 1)")
    parser.add_argument("--gap", help="how far apart the two radii may be (default: about 1%% of the radius)")
    parser.add_argument("--max", default="1", metavar="RADIUS", help="the largest radius to consider (default: 1)")
    parser.add_outputs("as for verify: a tensor to take in place of the model's own outputs")
    parser.add_argument("--proofs", metavar="DIR", help="write both radii's properties and certificates in this folder")
    add_options(parser, "stop after this long in all, and give the best so far (default: never)")
    parser.add_json()


def run(args: Namespace) -> int:
    with importing():
        from verifier.cli.display import Display
        from verifier.optimum.points import read_point, spread
        from verifier.optimum.radius import find_radius

    point = read_point(Path(args.point), Path(args.model), args.output)
    with Display() as display:
        result = find_radius(
            args.model,
            point,
            label=args.label,
            lowest=args.lowest,
            clip=args.clip,
            offset=spread("--offset", args.offset, point.shape),
            scale=spread("--scale", args.scale, point.shape),
            output=args.output,
            gap=args.gap,
            maximum=args.max,
            proofs=args.proofs,
            options=options_of(args),
            progress=display,
        )
    answer(as_json(result) if args.json else as_text(result))
    return result.exit_code()


def as_text(result: RadiusResult) -> str:
    rows = [["label", str(result.label), ""]]
    for word, radius, files, absent, meaning in (
        ("robust", result.robust, result.proof, "no radius is proved", "proved: within this radius the label holds"),
        (
            "violated",
            result.violated,
            result.counterexample,
            "no counterexample was found",
            "a counterexample is this near",
        ),
    ):
        where = f" ({files.certificate})" if files else ""
        rows.append([word, "none", absent] if radius is None else [word, f"{radius:f}", meaning + where])
    if result.violated == 0:
        return f"{table(rows)}\nthe point itself does not get the label"
    return table([*rows, ["gap", f"{result.gap:f}", "" if result.closed else "not reached"]])
