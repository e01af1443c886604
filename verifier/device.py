"""Where the search computes. It keeps to what NumPy and torch have in common, so one code runs on both."""

import shutil
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np

from checker.arithmetic.arrays import Placer
from checker.arithmetic.devices import tested, torch_placer, torch_with_cuda
from checker.errors import InputError
from checker.statement.graph import Array

CACHE_ENTRIES = 1 << 17  # of one array of a batch on a core
EFFICIENT_BATCH = 96  # rows, for a matrix product
GPU_ARRAYS = 200  # of a batch's size that must fit in a GPU's memory, the frontier included


@dataclass(frozen=True)
class Device:
    xp: ModuleType = np
    name: str = "cpu"

    def array(self, values: Any) -> Array:
        """A host array on the device, with floats as float32."""
        values = np.asarray(values)
        values = values.astype(np.float32, copy=False) if values.dtype.kind == "f" else values
        return values if self.xp is np else self.xp.from_numpy(values.copy()).to(self.name)

    def full(self, shape: tuple[int, ...], value: float) -> Array:
        return self.xp.full(shape, value, dtype=self.xp.float32, device=self.name)

    def zeros(self, *shape: int) -> Array:
        return self.xp.zeros(shape, dtype=self.xp.float32, device=self.name)

    def empty(self, *shape: int) -> Array:
        return self.xp.empty(shape, dtype=self.xp.float32, device=self.name)

    def arange(self, stop: int) -> Array:
        return self.xp.arange(stop, device=self.name)

    def floats(self, array: Array) -> Array:
        return self.xp.asarray(array, dtype=self.xp.float32)

    def copy(self, array: Array) -> Array:
        return self.xp.asarray(array, copy=True)

    def contiguous(self, array: Array) -> Array:
        return np.ascontiguousarray(array) if isinstance(array, np.ndarray) else array.contiguous()

    def segment_sums(self, values: Array, segment: Array, count: int) -> Array:
        """Adds up the rows of each segment. The segments' numbers ascend."""
        sums = self.zeros(count, values.shape[1])
        if not isinstance(sums, np.ndarray):
            return sums.index_add_(0, segment, values)
        present, starts = np.unique(segment, return_index=True)
        sums[present] = np.add.reduceat(values, starts)
        return sums

    def placer(self) -> Placer:
        """For the checker to add up its sums here."""
        return tested(np.asarray if self.xp is np else torch_placer(self.xp, self.name))

    def batch_entries(self) -> int:
        """How many entries an array of a batch should have."""
        return CACHE_ENTRIES if self.name == "cpu" else self.xp.cuda.mem_get_info()[0] // (4 * GPU_ARRAYS)


def cuda() -> Device:
    torch = torch_with_cuda()
    torch.set_float32_matmul_precision("highest")  # TF32 is too coarse for the margins
    return Device(torch, "cuda")


def cuda_if_present() -> Device | None:
    """Does not pay for importing torch on a machine without NVIDIA's driver."""
    try:
        return cuda() if shutil.which("nvidia-smi") else None
    except InputError:
        return None
