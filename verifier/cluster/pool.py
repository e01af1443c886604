"""A run's threads, with a cluster behind them."""

import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, wait
from contextlib import closing, contextmanager
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from checker.workers import Answer, Task, Workers, workers
from verifier.clock import Clock
from verifier.cluster.connection import POLL, Cluster, Loan, note_task
from verifier.cluster.tasks import Shipment, ship
from verifier.options import Options
from verifier.watchdog import Watchdog

EASY = 1.0  # seconds, within which a run neither starts a cluster nor joins one
QUEUED = 2  # tasks for each thread of a worker, so that it never waits for the next
SILENCE = 600.0  # seconds, after which a task is given up


class ClusterWorkers(Workers):
    def __init__(self, threads: Workers, cluster: Cluster, clock: Clock) -> None:
        super().__init__(threads.count, threads.pool, threads.poll)
        self.cluster, self.clock = cluster, clock

    def helped(self) -> bool:
        """Whether the cluster has workers for us. Once the run has proved hard, asking brings it up."""
        if self.clock.elapsed() >= EASY:
            self.cluster.start()
        return bool(self.cluster.slots())

    def spread(self, function: Callable[[Task], Answer], tasks: Sequence[Task]) -> list[Answer]:
        """What no worker is left for is done by the threads."""
        if len(tasks) < 2 or not self.helped():
            return self.map(function, tasks)
        cluster, shipment = self.cluster, ship(self.cluster, function)
        pending, lent, answers = [*range(len(tasks))][::-1], dict[Loan, int](), {}
        try:
            while True:
                self.clock.check()
                for worker in cluster.idle(QUEUED if len(pending) > cluster.slots().total() else 1)[: len(pending)]:
                    place = pending.pop()
                    lent[cluster.lend(worker, call, shipment, tasks[place], patience=SILENCE)] = place
                if not lent:
                    break
                wait([loan.future for loan in lent], POLL, FIRST_COMPLETED)
                for loan in [loan for loan in lent if loan.ended()]:
                    place = lent.pop(loan)
                    try:
                        answers[place], seconds = loan.result()
                        note_task("chunk", seconds)
                    except Exception as error:
                        cluster.distrust(loan.worker, error)
                        pending.append(place)
        finally:
            for loan in lent:
                loan.future.cancel()
        answers.update(zip(pending, self.map(function, [tasks[place] for place in pending]), strict=True))
        return [answers[place] for place in range(len(tasks))]


def call(shipment: Shipment, task: Any) -> tuple[Any, float]:
    start = time.perf_counter()
    with threadpool_limits(1, "blas"), np.errstate(all="ignore"):
        return shipment.open()(task), time.perf_counter() - start


@contextmanager
def cluster_workers(options: Options, clock: Clock, watchdog: Watchdog) -> Iterator[ClusterWorkers]:
    with closing(Cluster(options)) as cluster, workers(cluster.own_threads(), clock.check) as threads:
        watchdog.last_acts.callback(cluster.abandon)
        yield ClusterWorkers(threads, cluster, clock)
