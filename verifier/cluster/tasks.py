"""What every task on a worker needs."""

import pickle
import threading
from typing import Any

from checker.version import VERSION
from verifier.cluster.connection import Cluster


class Recalled(Exception):
    """The coordinator no longer wants the task's answer."""


class Shipment:
    """What many tasks share. It travels to a worker once, and each of its threads opens a copy to keep."""

    def __init__(self, data: bytes, version: str) -> None:
        require_version(version)
        self.data, self.copies = data, threading.local()

    def __reduce__(self) -> tuple[Any, ...]:
        return Shipment, (self.data, VERSION)

    def open(self) -> Any:
        if not hasattr(self.copies, "content"):
            self.copies.content = pickle.loads(self.data)
        return self.copies.content


def ship(cluster: Cluster, content: object) -> Any:
    """Something to pass to tasks, which get a Shipment in its place."""
    from distributed.protocol.pickle import dumps  # which takes closures, and a plug-in's functions

    return cluster.client.submit(Shipment, dumps(content), VERSION, pure=False)


def require_version(version: str) -> None:
    if version != VERSION:
        raise RuntimeError(f"the worker has nnproof {VERSION}, and the coordinator {version}")


def heed_recall() -> None:
    """Dask cannot stop a task that is running, so the task has to look."""
    from distributed import get_worker

    worker = get_worker()
    task = worker.state.tasks.get(worker.get_current_task())
    if task is None or task.state == "cancelled":
        raise Recalled
