"""A real cluster on the loopback address, which the tests join as they would any other."""

import logging
import pkgutil
import time
from contextlib import closing

import pytest

from tests.commands.conftest import folder  # noqa: F401 - a fixture
from verifier import Options
from verifier.cluster import pool, sharing
from verifier.cluster.connection import Cluster

PATIENCE = 300  # seconds; only a failing test waits so long


def until(condition):
    due = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < due
        time.sleep(0.02)


@pytest.fixture(scope="package")
def running():
    pytest.importorskip("distributed")
    with closing(Cluster(Options(workers=2, device="cpu"))) as cluster:
        cluster.start()
        yield cluster


@pytest.fixture
def cluster(running, caplog):
    """With two sound workers."""
    caplog.set_level(logging.DEBUG, "nnproof.cluster")
    until(lambda: running.client and len(running.client.nthreads()) == 2)
    yield running
    running.client.run(mend)


@pytest.fixture
def eager(monkeypatch):
    """A search waits for both workers, shares its tree at once, and gets each subtree back after one round."""

    def helped(workers):
        workers.cluster.start()
        until(lambda: len(workers.cluster.present) == 2 or workers.cluster.distrusted)
        return bool(workers.cluster.slots())

    monkeypatch.setattr(pool.ClusterWorkers, "helped", helped)
    monkeypatch.setattr(sharing, "ALONE", 0)
    monkeypatch.setattr(sharing, "EFFORT", (0, 0))


PATCH = pytest.MonkeyPatch()  # on a worker


def mend():
    PATCH.undo()


def wrap(target, wrapper):
    owner, name = target.rsplit(".", 1)
    original = getattr(owner := pkgutil.resolve_name(owner), name)
    PATCH.setattr(owner, name, lambda *arguments, **keywords: wrapper(original, *arguments, **keywords))


def spoil(cluster, target, wrapper, count=1):
    """On so many workers, `wrapper` gets the target and its arguments. Returns their addresses."""
    workers = [*cluster.client.nthreads()][:count]
    cluster.client.run(wrap, target, wrapper, workers=workers)
    return workers


def joining(cluster, **options):
    return Options(**{"scheduler": cluster.client.scheduler.address, "threads": 1, "device": "cpu"} | options)


def tasks(caplog, kind):
    return sum(record.getMessage().startswith(f"a {kind} took") for record in caplog.records)


def warnings(caplog):
    return [r.getMessage() for r in caplog.records if r.name == "nnproof.cluster" and r.levelno >= logging.WARNING]
