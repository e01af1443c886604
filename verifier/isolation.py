"""Verifies instances in a child process, so that a crash, a hang or a lack of memory costs only one of them."""

import math
import os
import queue
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any

from checker.command import importing, launch
from checker.errors import InputError
from verifier.children import listen, messages, reap, send, spawn
from verifier.options import Options
from verifier.result import Progress, Result, Statistics, Verdict
from verifier.watchdog import Watchdog

PATIENCE = 2.0  # seconds past the limit, for a child that is too stuck for its own watchdog
WRITING = 600.0  # seconds, for one that has begun to write a certificate
POLL = 0.1


class Isolated:
    """One child serves instance after instance, so start-up is paid again only after a failure."""

    def __init__(self) -> None:
        self.child: subprocess.Popen[bytes] | None = None

    def verify(
        self,
        *files: Any,
        options: Options,
        progress: Callable[[Progress], None] | None = None,
        poll: Callable[[], None] = lambda: None,
        **keywords: Any,
    ) -> Result:
        """As `verify` in the API. `poll` is called now and then, and may raise to stop the work."""
        if self.child is None or self.child.poll() is not None:
            self.close()
            self.child = spawn(__name__, {}, stdout=subprocess.PIPE)
            self.replies = messages(self.child.stdout, lambda: ("died", None))  # type: ignore[arg-type]
        try:
            send(self.child.stdin, (files, keywords | {"options": options}))
            kind, value = self.wait(options.timeout or math.inf, progress, poll)
        except BaseException:
            self.close()
            raise
        code = None if kind in ("result", "refused") else self.close()
        if kind == "died":
            raise RuntimeError(f"the instance's process {fate(code or 0)}")
        if isinstance(value, Exception):
            raise value
        return value

    def wait(
        self, timeout: float, progress: Callable[[Progress], None] | None, poll: Callable[[], None]
    ) -> tuple[str, Any]:
        due = math.inf
        while time.monotonic() < due or not self.replies.empty():
            poll()
            with suppress(queue.Empty):
                kind, value = self.replies.get(timeout=POLL)
                if kind == "begun":
                    due = time.monotonic() + timeout + PATIENCE
                elif kind == "writing":
                    due += WRITING
                elif kind != "progress":
                    return kind, value
                elif progress is not None:
                    progress(value)
        return "overdue", Result(Verdict.TIMEOUT, statistics=Statistics(search_seconds=timeout + PATIENCE))

    def close(self) -> int | None:
        child, self.child = self.child, None
        return None if child is None else reap(child)


def fate(code: int) -> str:
    if code == -signal.SIGKILL:
        return "was killed, which is how the system answers a lack of memory"
    return f"crashed: {signal.strsignal(-code)}" if code < 0 else f"ended with code {code}"


class ChildsWatchdog(Watchdog):
    def __init__(self, timeout: float | None, pipe: IO[bytes]) -> None:
        super().__init__(timeout, self.overdue)
        self.pipe = pipe

    def overdue(self, result: Result) -> int:
        send(self.pipe, ("overdue", result))
        return 0

    @contextmanager
    def held_off(self) -> Iterator[None]:
        with super().held_off():
            send(self.pipe, ("writing", None))
            yield


def serve(arguments: list[str]) -> int:
    requests, pipe = listen(), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what a solver or a plug-in prints must not get among the replies
    with importing():
        from verifier.api import verify

    while True:
        files, keywords = requests.get()
        send(pipe, ("begun", None))
        try:
            with ChildsWatchdog(keywords["options"].timeout, pipe) as watchdog:
                result = verify(
                    *files, progress=lambda now: send(pipe, ("progress", now)), watchdog=watchdog, **keywords
                )
            send(pipe, ("result", result))
        except InputError as error:
            send(pipe, ("refused", InputError(str(error))))
        except MemoryError:
            send(pipe, ("failed", MemoryError()))
        except Exception as error:  # which may not survive pickling
            if sys.flags.dev_mode:
                sys.excepthook(type(error), error, error.__traceback__)
            send(pipe, ("failed", RuntimeError(f"{type(error).__name__}: {error}")))


if __name__ == "__main__":
    launch("nnproof", serve)
