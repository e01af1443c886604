"""Shares work among the workers of a Dask cluster. docs/cluster.md describes it."""

from __future__ import annotations

from contextlib import AbstractContextManager
from importlib.util import find_spec
from typing import TYPE_CHECKING

from checker.errors import InputError

if TYPE_CHECKING:
    from checker.workers import Workers
    from verifier.clock import Clock
    from verifier.options import Options
    from verifier.watchdog import Watchdog


def on_cluster(options: Options) -> bool:
    return options.workers is not None or options.scheduler is not None


def require_cluster(options: Options) -> None:
    """Imports nothing, since an easy instance does without the cluster."""
    if options.workers is not None and options.scheduler is not None:
        raise InputError("give either workers or a scheduler, not both")
    if options.scheduler is None and not (isinstance(options.workers, int) and options.workers > 0):
        raise InputError(f"the number of workers must be a positive whole number, and is {options.workers!r}")
    if find_spec("distributed") is None:
        raise InputError("--workers and --scheduler need Dask: pip install 'nnproof[cluster]'")


def workers_for(options: Options, clock: Clock, watchdog: Watchdog) -> AbstractContextManager[Workers]:
    """One run's threads, and its cluster if it has one."""
    if not on_cluster(options):
        from checker.workers import workers

        return workers(options.threads, clock.check)
    from verifier.cluster.pool import cluster_workers

    return cluster_workers(options, clock, watchdog)
