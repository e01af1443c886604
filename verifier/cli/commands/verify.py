"""The nnproof verify command, as the VNN-LIB standard specifies it."""

from __future__ import annotations

from argparse import Namespace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from checker.command import Parser, answer, note
from verifier.cli.flags import file_to_write
from verifier.cli.verify import EXIT_CODES, add_run_flags, search
from verifier.files import make_folder

if TYPE_CHECKING:
    from verifier.result import Result

HELP = "answer a VNN-LIB query, in the standard's words"

DESCRIPTION = """\
Answer a query, with the command line of the VNN-LIB standard:

  nnproof verify loop.vnnlib --network controller=c.onnx --network plant=p.onnx

The first line of output is unsat (proved), sat (violated), unknown or timed-out.
After sat come the values of all declared tensors.
"""

EPILOG = EXIT_CODES.replace("timeout", "timed-out")


def add_arguments(parser: Parser) -> None:
    parser.add_argument("property", metavar="QUERY", help="the VNN-LIB file, which describes the violation")
    parser.add_networks("the ONNX model of a declared network; once for each that is not equal-to another")
    parser.add_argument(
        "--serialise-assignments",
        "--assignments",
        metavar="FOLDER",
        help="after sat, write each tensor there as the TensorProto NAME.pb, and do not print it",
    )
    parser.add_argument("--emit-proof", type=file_to_write, metavar="PATH", help="write the certificate to PATH")
    add_run_flags(parser)


def run(args: Namespace) -> int:
    folder = None if args.serialise_assignments is None else Path(args.serialise_assignments)
    if folder is not None:
        make_folder(folder)  # before the search, so that its work is not lost to a typing mistake
    return search(args.network or {}, args, partial(conclude, args, folder))


def conclude(args: Namespace, folder: Path | None, result: Result) -> int:
    from verifier.cli import output
    from verifier.result import Verdict

    if result.witness is not None and folder is not None:
        output.serialise(result.witness, folder)
    answer("timed-out" if result.verdict is Verdict.TIMEOUT else result.verdict if folder else output.as_text(result))
    note(output.summary(result, args.emit_proof is not None, args.save_counterexamples))
    return result.exit_code()
