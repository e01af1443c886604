"""A cluster as its coordinator sees it. It comes up in the background, and only once there is work for it."""

import logging
import math
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any

from checker.command import diagnose
from checker.errors import InputError
from checker.workers import cores
from verifier.cluster import require_cluster
from verifier.cluster.local import LOOPBACK, SETTINGS, LocalWorkers
from verifier.options import Options

CONNECTING = 10  # seconds
ROLL_CALL = 0.2  # seconds between looks at which workers there are
POLL = 0.05  # seconds, for which a wait may ignore the clock

log = logging.getLogger("nnproof.cluster")


def note_task(kind: str, seconds: float) -> None:
    """For benchmarks/scaling.py."""
    log.debug("a %(kind)s took %(seconds).3f s", {"kind": kind, "seconds": seconds})


class Lost(Exception):
    """A worker died, or fell silent, before it had answered."""


class Cluster:
    def __init__(self, options: Options) -> None:
        require_cluster(options)
        self.options, self.size = options, options.workers or 0
        self.local: LocalWorkers | None = None
        self.client: Any = None
        self.present: dict[str, int] = {}  # each worker's address, and how many tasks it takes at once
        self.busy: Counter[str] = Counter()
        self.distrusted: set[str] = set()
        self.failure: Exception | None = None
        self.closing, self.lock = threading.Event(), threading.RLock()
        self.keeper = threading.Thread(target=self.keep, daemon=True)

    def task_options(self, options: Options) -> Options:
        """For a run on one worker. Local workers divide the cores; another cluster's have a task for each core."""
        threads = options.threads or (max(1, cores() // self.size) if self.size else 1)
        return replace(options, workers=None, scheduler=None, threads=threads)

    def own_threads(self) -> int:
        """The coordinator computes while the workers wait, so it takes the cores of all the local ones."""
        return min((self.options.threads or cores()) * max(self.size, 1), max(cores(), self.options.threads or 0))

    def start(self) -> None:
        """Returns at once. A later call raises if the cluster could not be reached."""
        with self.lock:
            if self.keeper.ident is None and not self.closing.is_set():
                self.local = LocalWorkers(self.size, self.options.device) if self.size else None
                self.keeper.start()
        if self.failure is not None and self.client is None:
            raise self.failure

    def keep(self) -> None:
        try:
            with ExitStack() as stack:
                client = self.connect(stack)
                while not self.closing.is_set():
                    if self.local is not None:
                        self.local.tend(client.scheduler.address)
                    self.client, self.present = client, client.nthreads()
                    self.closing.wait(ROLL_CALL if self.present else POLL)
        except Exception as error:
            where = f"the scheduler at {self.options.scheduler}" if self.options.scheduler else "the local cluster"
            self.present, self.failure = {}, InputError(f"cannot use {where}: {error}")
            if self.client is not None and not self.closing.is_set():
                log.warning("%s", self.failure)

    def connect(self, stack: ExitStack) -> Any:
        import dask.config
        from distributed import Client, LocalCluster

        # Networks and files travel inside tasks, so that the scheduler can hand them out again.
        stack.enter_context(dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"}))
        address = self.options.scheduler
        if address is None:
            with dask.config.set(SETTINGS):
                cluster = LocalCluster(
                    n_workers=0,
                    processes=True,
                    host=LOOPBACK,
                    dashboard_address=None,
                    silence_logs=logging.CRITICAL,
                    scheduler_kwargs={"dashboard_address": f"{LOOPBACK}:0"},  # it listens even with nothing to serve
                )
            stack.callback(cluster.close)
            address = cluster.scheduler_address
        client = Client(address, timeout=CONNECTING, set_as_default=False)
        stack.callback(client.close)
        return client

    def slots(self) -> Counter[str]:
        """How many tasks each trusted worker takes."""
        return Counter({worker: count for worker, count in self.present.items() if worker not in self.distrusted})

    def idle(self, depth: int = 1) -> list[str]:
        """Each worker once for each further task that it could take, with `depth` tasks to a thread."""
        with self.lock:
            free = {worker: depth * count - self.busy[worker] for worker, count in self.slots().items()}
        return [worker for k in range(max(free.values(), default=0), 0, -1) for worker in free if free[worker] >= k]

    def lend(self, worker: str, function: Callable[..., Any], *arguments: Any, patience: float = math.inf) -> "Loan":
        with self.lock:
            future = self.client.get_executor(workers=[worker], pure=False).submit(function, *arguments)
            self.occupy(worker, 1)
        future.add_done_callback(lambda _: self.occupy(worker, -1))
        return Loan(self, worker, future, time.monotonic() + patience)

    def occupy(self, worker: str, change: int) -> None:
        with self.lock:
            self.busy[worker] += change
            log.debug("%(out)d tasks are out", {"out": self.busy.total()})

    def distrust(self, worker: str, error: Exception) -> None:
        """It gets no more work from this run."""
        if worker not in self.distrusted:
            self.distrusted.add(worker)
            reason = str(error) if isinstance(error, Lost) else diagnose(error)[1].removeprefix("internal error: ")
            log.warning("going on without the worker at %s: %s", worker, reason)

    def abandon(self) -> None:
        """Leaves no process behind, and waits for nothing else."""
        with self.lock:
            self.closing.set()
        if self.local is not None:
            self.local.close()

    def close(self) -> None:
        self.abandon()
        if self.client is not None:  # otherwise the keeper clears up after itself
            self.keeper.join(CONNECTING)


@dataclass(frozen=True, eq=False)
class Loan:
    """A task that one worker has been given. What to do if it fails is the lender's choice, not the scheduler's."""

    cluster: Cluster
    worker: str
    future: Future[Any]
    due: float

    def ended(self) -> bool:
        return self.future.done() or self.worker not in self.cluster.present or time.monotonic() > self.due

    def result(self) -> Any:
        """Once it has ended. Raises Lost, or what the task raised."""
        if self.future.cancel():
            raise Lost("it died, or stopped answering")
        return self.future.result()
