"""Running out of memory, on the host or on a device."""

import sys

from checker.workers import Workers

OUT_OF_MEMORY = "the memory ran out, even with the smallest batches"


def exhaustion() -> tuple[type[Exception], ...]:
    """The errors that mean it. Torch cannot raise its own unless it is loaded."""
    return (MemoryError, sys.modules["torch"].OutOfMemoryError) if "torch" in sys.modules else (MemoryError,)


def thin_out(workers: Workers) -> bool:
    """Makes the threads take turns from now on, so that one chunk is in memory at a time. False if they did already."""
    count, workers.count, workers.pool = workers.count, 1, None
    return count > 1
