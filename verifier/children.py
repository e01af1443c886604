"""Processes of our own, which never outlive their parent."""

import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import IO, Any


def spawn(module: str, environment: dict[str, str], **settings: Any) -> subprocess.Popen[bytes]:
    """The child imports what we would, and has to call `listen`."""
    path = {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    command = [sys.executable, "-P", "-m", module]
    return subprocess.Popen(command, stdin=subprocess.PIPE, env=os.environ | path | environment, **settings)


def send(pipe: IO[bytes] | None, message: object) -> None:
    """That the other side is dead shows elsewhere."""
    if pipe is not None:
        with suppress(BrokenPipeError):
            pipe.write(pickle.dumps(message))
            pipe.flush()


def messages(pipe: IO[bytes], at_end: Callable[[], object]) -> queue.SimpleQueue[Any]:
    """What comes through the pipe, and then what `at_end` returns."""
    received: queue.SimpleQueue[Any] = queue.SimpleQueue()

    def read() -> None:
        with pipe, suppress(EOFError, pickle.UnpicklingError):
            while True:
                received.put(pickle.load(pipe))
        received.put(at_end())

    threading.Thread(target=read, daemon=True).start()
    return received


def listen() -> queue.SimpleQueue[Any]:
    """In the child: the parent's messages. The child ends when the pipe does, however the parent died."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    return messages(sys.stdin.buffer, lambda: os._exit(0))


def reap(child: subprocess.Popen[bytes]) -> int:
    child.kill()
    with suppress(BrokenPipeError):
        if child.stdin is not None:
            child.stdin.close()
    return child.wait()
