"""The nnproof batch command."""

from __future__ import annotations

import re
from argparse import ArgumentTypeError, Namespace
from collections import Counter
from typing import TYPE_CHECKING

from checker.command import Parser, answer, counted, importing, note
from verifier.cli.flags import add_options, file_to_write, options_of

if TYPE_CHECKING:
    from verifier.results_file import Row

HELP = "verify every instance of a competition's instances.csv"

DESCRIPTION = """\
Verify a list of instances, and write a row of results after each.
A line of the list is onnx,vnnlib[,timeout], with paths relative to the list.
For several networks the first cell is "[('NAME', 'onnx'), ('NAME', 'onnx')]".
Run it again to resume: a row is kept if its files and options are unchanged.
"""

EPILOG = """\
exit codes, the first that applies:
  4  internal error, also in one instance
  2  bad input or usage, also in one instance
  0  every instance has a result: sat, unsat, unknown or timeout

Unlike the gate's, this 0 does not mean that the properties hold.
"""


def add_arguments(parser: Parser) -> None:
    parser.add_argument("instances", metavar="INSTANCES.csv", help="the list of instances")
    parser.add_argument(
        "--results", type=file_to_write, metavar="OUT.csv", required=True, help="the file to write, or to resume"
    )
    parser.add_argument("--proofs", metavar="DIR", help="write each instance's certificate in this folder")
    parser.add_argument(
        "--shard", type=_shard, default=(1, 1), metavar="I/N", help="take only every Nth instance, from the Ith on"
    )
    add_options(parser, "the limit for each instance, in place of the list's third column")


def _shard(text: str) -> tuple[int, int]:
    if not (parts := re.fullmatch(r"\s*([0-9]{1,9})\s*/\s*([0-9]{1,9})\s*", text)):
        raise ArgumentTypeError(f"{text!r} is not I/N, such as 1/4")
    return int(parts[1]), int(parts[2])


def run(args: Namespace) -> int:
    with importing():
        from verifier.batch import run_batch
        from verifier.cli.display import Display

    def show(row: Row, position: int, total: int) -> None:
        display.clear()
        reason = f": {row.reason}" if row.reason else ""
        note(f"[{position:>{len(str(total))}}/{total}] {row.result:<7} {row.seconds:6.2f} s  ")
        note(f"{row.onnx} {row.vnnlib}{reason}\n")

    with Display() as display:
        result = run_batch(
            args.instances,
            args.results,
            proofs=args.proofs,
            shard=args.shard,
            options=options_of(args),
            progress=display,
            on_row=show,
        )
    if result.backup is not None:
        note(f"some earlier rows were for other files or options; the earlier results are in {result.backup}\n")
    tally = ", ".join(f"{n} {word}" for word, n in Counter(row.result for row in result.rows).most_common())
    resumed = f" ({result.resumed} kept from an earlier run)" if result.resumed else ""
    answer(f"{counted(len(result.rows), 'instance')}{resumed}: {tally or 'nothing to do'}; results in {args.results}")
    return result.exit_code()
