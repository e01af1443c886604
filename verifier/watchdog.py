"""Ends a command whose time is up while it is inside a long call, where nothing looks at the clock."""

import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from checker.command import LAUNCHED, execute
from verifier.result import Result, Statistics, Verdict

GRACE = 0.3  # seconds past the limit, for the run to end by itself


class Watchdog:
    """Keeps watch inside a `with` block, and only in a command that has the process to itself."""

    def __init__(self, timeout: float | None = None, conclude: Callable[[Result], int] = Result.exit_code) -> None:
        """`conclude` reports a result as the command does, and returns the exit code."""
        self.timeout, self.conclude = timeout, conclude
        # The run replaces this as it goes, so that a witness in hand is reported.
        self.standing = lambda: Result(Verdict.TIMEOUT, statistics=Statistics(read_seconds=timeout or 0.0))
        self.last_acts = ExitStack()
        self.lock, self.over = threading.Lock(), threading.Event()

    def __enter__(self) -> "Watchdog":
        if self.timeout is not None and (command := LAUNCHED.get()) is not None:
            threading.Thread(target=self.watch, args=(self.timeout, command), daemon=True).start()
        return self

    def __exit__(self, *error: object) -> None:
        with self.lock:
            self.over.set()

    @contextmanager
    def held_off(self) -> Iterator[None]:
        """For writing a file."""
        with self.lock:
            yield

    def watch(self, timeout: float, command: str) -> None:
        def end(_: list[str]) -> int:
            with self.last_acts:
                return self.conclude(self.standing())

        self.over.wait(min(timeout + GRACE, threading.TIMEOUT_MAX))
        with self.lock:
            if not self.over.is_set():
                os._exit(execute(command, end, sys.argv[1:]))
