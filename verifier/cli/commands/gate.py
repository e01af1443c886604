"""The nnproof gate command."""

from __future__ import annotations

import os
from argparse import ArgumentTypeError, Namespace
from typing import TYPE_CHECKING

from checker.command import Parser, answer, importing
from checker.errors import InputError
from verifier.cli.flags import add_options, file_to_write, options_of

if TYPE_CHECKING:
    from verifier.gate import CheckResult

HELP = "pass only if every property in a manifest is proved"

DESCRIPTION = """\
Check the stored certificate of each [[check]] in a manifest. Where one is missing,
stale or rejected, search for a new one and store it. Paths are relative to the manifest:

  [[check]]
  id = "REQ-1"
  text = "Brake when close."
  model = "controller.onnx"
  property = "brakes.vnnlib"
  certificate = "certificates/brakes.json"

docs/gate.md has the other keys: globs, several networks, float32, negative controls, data sets.
"""

EPILOG = """\
exit codes, the first that applies:
  1  a property is violated, or a negative control is proved
  4  internal error
  2  bad input or usage, or a manifest with no check
  5  a property is miswritten: its region is empty, or no output could violate it
  3  a search was undecided or, with --check-only, a certificate is missing, stale or rejected
  0  every check has passed
"""


def add_arguments(parser: Parser) -> None:
    parser.add_argument("manifest", metavar="GATE.toml", help="the list of checks")
    parser.add_argument("--check-only", action="store_true", help="never search, and change no certificate")
    reports = parser.add_argument_group("reports")
    reports.add_argument("--junit", type=file_to_write, metavar="PATH", help="write JUnit XML")
    reports.add_argument(
        "--summary",
        type=file_to_write,
        default=os.environ.get("GITHUB_STEP_SUMMARY") or None,
        metavar="PATH",
        help="append a summary in Markdown (default: $GITHUB_STEP_SUMMARY)",
    )
    reports.add_argument("--evidence", type=file_to_write, metavar="PATH", help="write hashes, versions and times")
    reports.add_argument("--bundle", type=_folder, metavar="DIR", help="copy all that it takes to check again")
    add_options(parser, "give up each search after this long (default: as the manifest says, or never)")


def _folder(text: str) -> str:
    if not text:
        raise ArgumentTypeError("the folder's name is empty")
    return text


def run(args: Namespace) -> int:
    with importing():
        from verifier.cli.display import Display
        from verifier.gate import run_gate
        from verifier.gate.github import annotations
        from verifier.gate.wording import inert, lines

    def show(check: CheckResult) -> None:
        display.clear()
        answer(f"{check.status:<14}  {inert(check.name)}  ({check.seconds:.2f} s)")
        answer("\n".join(f"    {line}" for line in lines(check)))

    try:
        with Display() as display:
            result = run_gate(
                args.manifest,
                check_only=args.check_only,
                junit=args.junit,
                summary=args.summary,
                evidence=args.evidence,
                bundle=args.bundle,
                options=options_of(args),
                progress=display,
                on_check=show,
            )
    except InputError as error:  # it may quote the manifest
        raise InputError(inert(str(error))) from error
    if os.environ.get("GITHUB_ACTIONS") == "true":
        for annotation in annotations(result):
            answer(annotation)
    answer(result.headline())
    return result.exit_code()
