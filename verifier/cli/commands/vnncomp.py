"""The nnproof vnncomp command, which the competition's run_instance.sh calls."""

from argparse import Namespace

from checker.command import Parser, importing, note
from verifier.cli.flags import add_options, file_to_write, options_of

HELP = "run one instance by the rules of VNN-COMP"

DESCRIPTION = """\
Verify one instance, and write the competition's result file. Its first line is sat, unsat,
timeout, unknown or error. It says sat only for a witness that holds in onnxruntime.
"""

EPILOG = """\
exit codes:
  0  sat, unsat, timeout or unknown, as the competition requires
  2  error: bad input or usage
  4  error: internal
"""


def add_arguments(parser: Parser) -> None:
    parser.add_argument(
        "onnx", metavar="ONNX", help="the model, or a list such as \"[('f', 'f.onnx'), ('g', 'g.onnx')]\""
    )
    parser.add_argument("vnnlib", metavar="VNNLIB", help="the property")
    parser.add_argument("result", type=file_to_write, metavar="RESULT", help="the file to write")
    add_options(parser, "give up after this long (default: never)")


def run(args: Namespace) -> int:
    with importing():
        from pathlib import Path

        from verifier.competition import run_instance
        from verifier.explanation import explanation

    result = run_instance(args.onnx, Path(args.vnnlib), Path(args.result), options_of(args))
    note(explanation(result) + "\n")
    return 0
