"""The worker processes of a local cluster."""

import os
import shutil
import signal
import subprocess
import tempfile
import threading
from contextlib import suppress

from verifier.children import reap, send, spawn

LOOPBACK = "127.0.0.1"
# Of Dask, for a scheduler and workers that share their cores with the work, and that nobody watches.
SETTINGS = {
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.system-monitor.interval": "10s",
}
RESTARTS = 3  # for each worker
# Tasks run outside the main thread, where glibc would hand each round's arrays back to the system.
ENVIRONMENT = {"MALLOC_TOP_PAD_": str(1 << 26), "MALLOC_MMAP_THRESHOLD_": str(1 << 25), "OPENBLAS_THREAD_TIMEOUT": "4"}


def gpus() -> list[str]:
    """As CUDA_VISIBLE_DEVICES names them. Asking torch would take seconds."""
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        return [name for name in map(str.strip, visible.split(",")) if name not in ("", "-1")]
    if not shutil.which("nvidia-smi"):
        return []
    listed = subprocess.run(["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"], capture_output=True, text=True)
    return [] if listed.returncode else listed.stdout.split()


def environments(count: int, device: str) -> list[dict[str, str]]:
    """Each worker sees one GPU of its own. Any others get none, unless the user insists on GPUs: then they share."""
    found = [] if device == "cpu" else gpus()
    names = (found * count if device == "cuda" else found) + [""] * count
    return [{"CUDA_VISIBLE_DEVICES": name} for name in names[:count]]


class LocalWorkers:
    """Dask's own way to start workers would import the user's script again, and takes seconds to stop them."""

    def __init__(self, count: int, device: str) -> None:
        self.folder = tempfile.mkdtemp(prefix="nnproof-")
        self.environments = [each | ENVIRONMENT | {"TMPDIR": self.folder} for each in environments(count, device)]
        self.children = [self.spawn(number) for number in range(count)]
        self.uninformed, self.restarts = list(self.children), RESTARTS * count
        self.lock = threading.Lock()

    def spawn(self, number: int) -> subprocess.Popen[bytes]:
        environment = self.environments[number]
        return spawn("verifier.cluster.worker", environment, stdout=subprocess.DEVNULL, process_group=0)

    def tend(self, scheduler: str) -> None:
        """Replaces dead workers, and tells new ones where the scheduler is."""
        with self.lock:
            for number, child in enumerate(self.children):
                if child.poll() is not None and self.restarts:
                    reap(child)
                    self.children[number], self.restarts = self.spawn(number), self.restarts - 1
                    self.uninformed.append(self.children[number])
            while self.uninformed:
                send(self.uninformed.pop().stdin, scheduler)
            if self.children and all(child.returncode is not None for child in self.children):
                raise RuntimeError("the workers keep dying")

    def close(self) -> None:
        with self.lock:
            for child in self.children:
                if child.returncode is None:  # until it is reaped, no other group can have its number
                    with suppress(ProcessLookupError):
                        os.killpg(child.pid, signal.SIGKILL)
            while self.children:
                reap(self.children.pop())
            self.uninformed = []
            shutil.rmtree(self.folder, ignore_errors=True)
