"""Every setting of a run."""

from dataclasses import dataclass
from typing import Literal

Device = Literal["auto", "cpu", "cuda"]


@dataclass(frozen=True)
class Options:
    timeout: float | None = None  # seconds, for reading, searching and checking together
    device: Device = "auto"
    threads: int | None = None  # None uses every core
    seed: int = 0
