"""The flags that every searching command takes."""

from __future__ import annotations

import argparse
import math
from contextlib import suppress
from typing import TYPE_CHECKING

from checker.command import Parser, positive
from checker.errors import InputError
from checker.limits import MEMORY
from verifier.files import file_path

if TYPE_CHECKING:
    from verifier.options import Options


def add_options(parser: Parser, timeout_help: str) -> None:
    parser.add_argument("--timeout", type=_seconds, metavar="SECONDS", help=timeout_help)
    parser.add_argument(
        "--device",
        choices=["auto", "cpu", "cuda"],
        default="auto",
        help="where to compute (default: auto, which moves a long search from the CPU to a GPU, if there is one)",
    )
    parser.add_threads()
    parser.add_argument(
        "--memory",
        type=positive,
        default=MEMORY,
        metavar="MB",
        help="write only proofs that check-proof accepts with this --memory (default: %(default)s, as there)",
    )
    parser.add_argument(
        "--float32",
        action="store_const",
        dest="semantics",
        const="float32",
        default="real",
        help="prove the property of the model as float32 arithmetic runs it, and not only over the reals",
    )
    parser.add_argument(
        "--stated-error",
        type=_stated,
        action="append",
        dest="stated_errors",
        default=[],
        metavar="FUNCTION=ABSOLUTE,RELATIVE",
        help="in float32, allow a function a larger error than docs/float32.md gives it, as in Tanh=1e-5,1e-6",
    )
    cluster = parser.add_mutually_exclusive_group()
    cluster.add_argument("--workers", type=positive, metavar="N", help="share the work among N local processes")
    cluster.add_argument("--scheduler", metavar="ADDRESS", help="share the work among the workers of a Dask cluster")
    search = parser.add_argument_group("steering the search", "None of these is needed. See docs/search.md.")
    for flag, effect in ("--enable", "use these techniques wherever they apply"), ("--disable", "never use these"):
        search.add_argument(flag, type=_names, action="extend", default=[], metavar="TECHNIQUE,...", help=effect)
    search.add_argument(
        "--solver",
        choices=["auto", "highs", "gurobi"],
        default="auto",
        help="for LPs and MILPs (default: auto, which is Gurobi where it is installed and licensed)",
    )
    search.add_argument("--seed", type=_seed, default=0, metavar="N", help="of the attack's random points (default: 0)")
    for flag, what in (
        ("--decision", "decision heuristic"),
        ("--restart", "restart policy"),
        ("--attack", "attack"),
    ):
        search.add_argument(flag, metavar="NAME", help=f"pin the {what}: a built-in, module:object or file.py:object")


def options_of(args: argparse.Namespace) -> Options:
    from dataclasses import fields

    from verifier.options import Options

    return Options(**{field.name: getattr(args, field.name) for field in fields(Options) if field.name in args})


def file_to_write(text: str) -> str:
    try:
        file_path(text)
    except InputError as error:
        raise argparse.ArgumentTypeError(str(error)) from error  # so that the message names the flag
    return text


def _seconds(text: str) -> float:
    with suppress(ValueError):
        if 0 < float(text) < math.inf:
            return float(text)
    raise argparse.ArgumentTypeError(f"{text!r} is not a positive, finite number of seconds")


def _stated(text: str) -> tuple[str, float, float]:
    name, _, numbers = text.partition("=")
    try:
        absolute, relative = map(float, numbers.split(","))
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a function and two errors, as in Tanh=1e-5,1e-6") from None
    return name.strip(), absolute, relative


def _names(text: str) -> list[str]:
    return text.replace(",", " ").split()


def _seed(text: str) -> int:
    if not (text.isascii() and text.isdigit()):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 0 up")
    return int(text)
