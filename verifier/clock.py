"""The time that a run has, and the ways in which a search stops early."""

import math
import time


class Timeout(Exception):
    """The time is up."""


ROUNDED = "the property is within float32's rounding of being violated, and no input was found that violates it"


class GiveUp(Exception):
    """The search cannot decide the property. The message says why, to the user."""


class Clock:
    def __init__(self, timeout: float | None = None) -> None:
        self.start = time.perf_counter()
        self.limit = math.inf if timeout is None else timeout

    def elapsed(self) -> float:
        return time.perf_counter() - self.start

    def left(self) -> float:
        return self.limit - self.elapsed()

    def check(self) -> None:
        if self.left() <= 0:
            raise Timeout
