"""What all commands share: parsing arguments, printing, and turning failures into exit codes.

Python exits with 1 on an uncaught exception, and 1 means "violated". So a command's module imports only the
standard library at its top, and the rest from inside `execute`.
"""

import argparse
import ctypes
import gc
import io
import json
import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any, NoReturn

from checker.errors import Exit, InputError
from checker.version import VERSION

Command = Callable[[list[str]], int]

# glibc's M_TRIM_THRESHOLD, M_MMAP_THRESHOLD and M_ARENA_MAX, so that each round's arrays take the last one's pages.
HEAP = {-1: 1 << 29, -3: 1 << 28, -8: 1}
LAUNCHED: ContextVar[str | None] = ContextVar("launched", default=None)  # the command that has the whole process


class Parser(argparse.ArgumentParser):
    def __init__(self, version: str = f"nnproof {VERSION}", **settings: Any) -> None:
        super().__init__(allow_abbrev=False, formatter_class=argparse.RawDescriptionHelpFormatter, **settings)
        self.add_argument("--version", action="version", version=version)

    def error(self, message: str) -> NoReturn:
        note(self.format_usage())
        raise InputError(message)

    def exit(self, status: int = 0, message: str | None = None) -> NoReturn:
        raise _Answered

    def add_threads(self) -> None:
        self.add_argument("--threads", type=positive, metavar="N", help="use at most N cores (default: all)")

    def add_networks(self, help: str) -> None:
        self.add_argument("--network", action=_Networks, metavar="NAME=FILE", help=help)

    def add_outputs(self, help: str) -> None:
        self.add_argument("--output", action="append", metavar="NAME", help=help)

    def add_json(self) -> None:
        self.add_argument("--json", action="store_true", help="print one JSON object in place of the text")


class _Networks(argparse.Action):
    """Collects each NAME=FILE in a dictionary."""

    def __call__(self, parser: Any, namespace: argparse.Namespace, text: Any, option: str | None = None) -> None:
        name, _, path = text.partition("=")
        earlier = getattr(namespace, self.dest) or {}
        if not name or not path:
            raise argparse.ArgumentError(self, f"{text!r} is not NAME=FILE")
        if name in earlier:
            raise argparse.ArgumentError(self, f"{name} is given twice")
        setattr(namespace, self.dest, earlier | {name: path})


class _Answered(BaseException):
    """--help or --version was printed. Unlike a SystemExit, this cannot come from a library."""


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive whole number")
    return int(text)


@contextmanager
def importing() -> Iterator[None]:
    """Imports allocate much and free nothing, so the garbage collector need not look, then or later."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def answer(text: str) -> None:
    """Print to stdout. A reader that has left, as `head -1` does, changes neither the result nor the exit code."""
    with suppress(BrokenPipeError):
        print(text, flush=True)


def note(text: str) -> None:
    """Write to stderr, if there is one to write to."""
    if sys.stderr is not None:
        with suppress(OSError):
            print(text, end="", file=sys.stderr, flush=True)


def printable(text: str) -> str:
    """On one line, and with nothing that a terminal or a reader of comments would act on."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def counted(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def diagnose(error: BaseException) -> tuple[Exit, str]:
    """The exit code for a failure, and one line about it."""
    line = printable(" ".join(str(error).splitlines()))
    if isinstance(error, InputError):
        return Exit.BAD_INPUT, line
    if isinstance(error, MemoryError):
        return Exit.INTERNAL_ERROR, "out of memory"
    return Exit.INTERNAL_ERROR, f"internal error: {type(error).__name__}: {line}"


def execute(name: str, command: Command, arguments: list[str]) -> int:
    """Run a command and return its exit code, whatever it raises, Ctrl-C aside."""
    try:
        return command(arguments)
    except _Answered:
        return 0
    except KeyboardInterrupt:
        raise
    except BaseException as error:  # also a library's sys.exit(), whose code would pass for a verdict
        code, reason = diagnose(error)
        if sys.flags.dev_mode and code is Exit.INTERNAL_ERROR:
            sys.excepthook(type(error), error, error.__traceback__)
        note(f"{name}: {reason}\n")
        if "--json" in arguments:
            with suppress(OSError):
                answer(json.dumps({"error": code.name.lower().replace("_", "-"), "reason": reason}))
        return code


def launch(name: str, command: Command) -> NoReturn:
    """Run a command as the whole process."""
    code: int = Exit.INTERNAL_ERROR
    try:
        os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")  # or its idle threads spin, and take a core from ours
        os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")  # or it scans every installed package for them
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace", line_buffering=True)  # any file's name is printable
        if os.name == "posix":  # only a library calls C's exit(), as OpenBLAS does with 1 when it gets no memory
            libc = ctypes.CDLL(None)
            libc.__cxa_atexit(libc._exit, ctypes.c_void_p(Exit.INTERNAL_ERROR), None)
            for option in HEAP.items() if hasattr(libc, "mallopt") else ():
                libc.mallopt(*option)
        LAUNCHED.set(name)
        code = execute(name, command, sys.argv[1:])
    except KeyboardInterrupt:
        note(f"{name}: interrupted\n")
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.raise_signal(signal.SIGINT)  # a shell stops its loop only if we die of the signal
    finally:
        # All is flushed. The interpreter's teardown would take longer than many searches, and could change the code.
        os._exit(code)
