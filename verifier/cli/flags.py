"""The flags that every searching command takes."""

from __future__ import annotations

import argparse
import math
from contextlib import suppress
from typing import TYPE_CHECKING

from checker.command import Parser
from checker.errors import InputError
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


def options_of(args: argparse.Namespace) -> Options:
    from verifier.options import Options

    return Options(timeout=args.timeout, device=args.device, threads=args.threads)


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
