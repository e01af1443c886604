"""The nnproof gate command."""

from __future__ import annotations

from argparse import Namespace
from typing import TYPE_CHECKING

from checker.command import Parser, answer, counted, importing
from verifier.cli.flags import add_options, file_to_write, options_of

if TYPE_CHECKING:
    from verifier.gate import CheckResult

HELP = "pass only if every property in a manifest is proved"

DESCRIPTION = """\
Check the stored certificate of each [[check]] in a manifest. Where one is missing,
stale or rejected, search for a new one and store it. Paths are relative to the manifest:

  [[check]]
  model = "controller.onnx"
  property = "brakes.vnnlib"
  certificate = "certificates/brakes.json"
"""

EPILOG = """\
exit codes, the first that applies:
  1  a property is violated
  4  internal error
  2  bad input or usage, or a manifest with no check
  5  an input region is empty
  3  a search was undecided or, with --check-only, a certificate is missing, stale or rejected
  0  every check is proved
"""


def add_arguments(parser: Parser) -> None:
    parser.add_argument("manifest", metavar="GATE.toml", help="the list of checks")
    parser.add_argument("--check-only", action="store_true", help="never search, and change no certificate")
    parser.add_argument("--junit", type=file_to_write, metavar="PATH", help="write a JUnit XML report")
    add_options(parser, "give up each search after this long (default: never)")


def run(args: Namespace) -> int:
    with importing():
        from verifier.cli.display import Display
        from verifier.gate import Status, run_gate

    def show(check: CheckResult) -> None:
        display.clear()
        answer(f"{check.status:<12}  {check.name}  ({check.seconds:.2f} s)\n{'':<12}  {check.detail}")

    with Display() as display:
        result = run_gate(
            args.manifest,
            check_only=args.check_only,
            junit=args.junit,
            options=options_of(args),
            progress=display,
            on_check=show,
        )
    proved = sum(check.status is Status.PROVED for check in result.checks)
    answer(f"gate {'passed' if result.passed else 'FAILED'}: {proved} of {counted(len(result.checks), 'check')} proved")
    return result.exit_code()
