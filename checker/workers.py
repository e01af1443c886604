"""Threads for independent batches. NumPy releases the interpreter lock while it computes."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from typing import TypeVar

from threadpoolctl import threadpool_limits

Task = TypeVar("Task")
Answer = TypeVar("Answer")


class Workers:
    def __init__(
        self, count: int = 1, pool: ThreadPoolExecutor | None = None, poll: Callable[[], None] | None = None
    ) -> None:
        """`poll` is called before each task, and may raise to stop the work."""
        self.count, self.pool, self.poll, self.owner = count, pool, poll, threading.get_ident()

    def map(self, function: Callable[[Task], Answer], tasks: Sequence[Task]) -> list[Answer]:
        """A map inside a parallel map runs in its caller's thread."""

        def run(task: Task) -> Answer:
            if self.poll is not None:
                self.poll()
            return function(task)

        if self.pool is None or len(tasks) < 2 or threading.get_ident() != self.owner:
            return [run(task) for task in tasks]
        context = copy_context()  # it holds NumPy's error state
        return list(self.pool.map(lambda task: context.copy().run(run, task), tasks))

    def spread(self, function: Callable[[Task], Answer], tasks: Sequence[Task]) -> list[Answer]:
        """A map that the search may send to other processes: its function can be pickled, and returns all it finds."""
        return self.map(function, tasks)


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def workers(threads: int | None, poll: Callable[[], None] | None = None) -> Iterator[Workers]:
    """None asks for every core. BLAS gets one thread meanwhile, since its own would compete with these."""
    count = threads or cores()
    with threadpool_limits(1, "blas"), ThreadPoolExecutor(count) as pool:
        yield Workers(count, pool if count > 1 else None, poll)


def slices(length: int, size: int) -> list[slice]:
    """Nearly equal slices of at most this size."""
    count = -(-length // size)
    return [slice(length * k // count, length * (k + 1) // count) for k in range(count)]
