"""The verify command."""

from __future__ import annotations

import os
from argparse import Namespace
from collections.abc import Callable
from typing import TYPE_CHECKING, NoReturn

from checker.command import Parser, answer, importing, launch, note, positive
from verifier.cli.flags import add_options, file_to_write, options_of

if TYPE_CHECKING:
    from checker.statement.binding import Files
    from verifier.result import Result

DEFAULT_PROOF = "cert.json"
DEFAULT_COUNTEREXAMPLES = "counterexamples.npz"
FOR_PARTIAL = 60  # seconds for which a long call is waited for, since only its thread can save the work

DESCRIPTION = """\
Prove that a model never violates a property, or find an input on which it does.
The first line of output is unsat (proved), sat (violated), unknown or timeout.
"""

EXIT_CODES = """\
exit codes:
  0  unsat: proved, and the proof checked
  1  sat: a counterexample follows
  2  bad input or usage
  3  unknown or timeout
  4  internal error
  5  unsat, but only because the input region is empty
"""


def main() -> NoReturn:
    launch("verify", run)


def run(arguments: list[str]) -> int:
    parser = Parser(prog="verify", description=DESCRIPTION, epilog=EXIT_CODES)
    parser.add_argument("model", metavar="MODEL.onnx", nargs="?", help="the network, plain or gzipped")
    parser.add_argument("property", metavar="PROPERTY.vnnlib", help="describes the violation; plain or gzipped")
    parser.add_networks("in place of MODEL.onnx: the model of a network of a VNN-LIB 2.0 query; once for each")
    parser.add_argument(
        "--emit-proof",
        nargs="?",
        type=file_to_write,
        const=DEFAULT_PROOF,
        metavar="PATH",
        help=f"write the certificate to PATH, or to {DEFAULT_PROOF}; a PATH in .gz is compressed",
    )
    parser.add_argument(
        "--reuse", metavar="PATH", help="start from an earlier certificate or partial proof, even of other weights"
    )
    parser.add_argument(
        "--save-partial",
        type=file_to_write,
        metavar="PATH",
        help="if the run ends undecided or by Ctrl-C, save its unfinished proof there, for --reuse to go on from",
    )
    add_run_flags(parser)
    parser.add_json()
    args = parser.parse_intermixed_args(_keep_inputs_positional(arguments))
    if (args.model is None) == (args.network is None):
        parser.error("a property is required, with either one model before it or a --network for each of its networks")
    if args.model and _kind(args.model) == ".vnnlib" and _kind(args.property) == ".onnx":
        parser.error(f"the model comes first: swap {args.model} and {args.property}")

    def conclude(result: Result) -> int:
        from verifier.cli import output

        answer(output.as_json(result) if args.json else output.as_text(result))
        note(output.summary(result, args.emit_proof is not None, args.save_counterexamples))
        return result.exit_code()

    return search(args.model or args.network, args, conclude, args.reuse, args.save_partial)


def add_run_flags(parser: Parser) -> None:
    """Those that `nnproof verify` has too."""
    parser.add_outputs("verify this tensor in place of the model's own outputs; may be repeated")
    parser.add_argument(
        "--counterexamples",
        type=positive,
        default=0,
        metavar="N",
        help="after sat, write up to N distinct, replayed and spread out inputs to an .npz, one array for each input",
    )
    parser.add_argument(
        "--save-counterexamples",
        type=file_to_write,
        metavar="PATH",
        help=f"where to write them (default: {DEFAULT_COUNTEREXAMPLES})",
    )
    parser.add_argument(
        "--trace", type=file_to_write, metavar="FILE", help="write the bound and the nodes over time, as CSV"
    )
    add_options(parser, "give up after this long (default: never)")


def search(
    model: Files,
    args: Namespace,
    conclude: Callable[[Result], int],
    reuse: str | None = None,
    partial: str | None = None,
) -> int:
    """`conclude` prints the result, and returns the exit code."""
    with importing():
        from verifier.api import verify
        from verifier.cli.display import Display
        from verifier.result import Interrupted
        from verifier.watchdog import Watchdog

    if args.counterexamples and args.save_counterexamples is None:
        args.save_counterexamples = DEFAULT_COUNTEREXAMPLES

    def overdue(result: Result) -> int:
        display.clear()
        return conclude(result)

    limit = args.timeout and args.timeout + (FOR_PARTIAL if partial else 0)
    try:
        with Display() as display, Watchdog(limit, overdue) as watchdog:
            result = verify(
                model,
                args.property,
                output=args.output,
                proof=args.emit_proof,
                reuse=reuse,
                save_partial=partial,
                counterexamples=args.counterexamples,
                save_counterexamples=args.save_counterexamples,
                options=options_of(args),
                progress=display,
                trace=args.trace,
                watchdog=watchdog,
            )
    except Interrupted as error:
        from verifier.cli import output

        note(output.summary(error.result, args.emit_proof is not None))
        raise
    return conclude(result)


def _kind(path: str) -> str:
    return os.path.splitext(path.lower().removesuffix(".gz"))[1]


def _keep_inputs_positional(arguments: list[str]) -> list[str]:
    """A model or property that follows a bare --emit-proof is an input, not the file to write."""
    return [
        f"--emit-proof={DEFAULT_PROOF}"
        if argument == "--emit-proof" and _kind(following) in (".onnx", ".vnnlib")
        else argument
        for argument, following in zip(arguments, [*arguments[1:], ""], strict=False)
    ]


if __name__ == "__main__":
    main()
