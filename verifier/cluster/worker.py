"""One worker of a local cluster, as a process."""

import asyncio
import logging
import os

from checker.command import importing
from verifier.children import listen
from verifier.cluster.local import LOOPBACK, SETTINGS


async def serve() -> None:
    scheduler = listen()
    os.nice(3)  # there is only one coordinator, and everything waits for it
    with importing():
        import dask.config
        from distributed import Worker

    logging.disable()  # the coordinator reports what goes wrong
    dask.config.set(SETTINGS)
    async with Worker(scheduler.get(), host=LOOPBACK, nthreads=1, memory_limit=0, dashboard=False) as worker:
        await worker.finished()


if __name__ == "__main__":
    asyncio.run(serve())
