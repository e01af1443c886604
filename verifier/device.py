"""Where the search computes. It keeps to what NumPy and torch have in common, so one code runs on both."""

import importlib.util
import shutil
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np

from checker.errors import InputError
from checker.graph import Array

CACHE_ENTRIES = 1 << 17  # of one array of a batch on a core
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

    def host(self, array: Array) -> np.ndarray:
        return array if isinstance(array, np.ndarray) else array.cpu().numpy()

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

    def batch_entries(self) -> int:
        """How many entries an array of a batch should have."""
        return CACHE_ENTRIES if self.name == "cpu" else self.xp.cuda.mem_get_info()[0] // (4 * GPU_ARRAYS)


def positive(array: Array) -> Array:
    return np.maximum(array, 0) if isinstance(array, np.ndarray) else array.clip(min=0)


def negative(array: Array) -> Array:
    return np.minimum(array, 0) if isinstance(array, np.ndarray) else array.clip(max=0)


def rows(array: Array, index: Array | None) -> Array:
    """The given rows, or all. A single row stands for all."""
    if index is None or len(array) == 1:
        return array
    return array.take(index, 0) if isinstance(array, np.ndarray) else array[index]


def dot(a: Array, b: Array) -> Array:
    """Of each row of a with the same row of b, or with its only row."""
    if len(b) == 1:
        return a @ b[0]
    return np.einsum("ij,ij->i", a, b) if isinstance(a, np.ndarray) else (a * b).sum(1)


def cuda() -> Device:
    if importlib.util.find_spec("torch") is None:
        raise InputError("the device cuda needs torch, which is not installed")
    import torch

    if not torch.cuda.is_available():
        raise InputError("the device cuda was asked for, but torch sees no GPU")
    torch.set_float32_matmul_precision("highest")  # TF32 is too coarse for the margins
    return Device(torch, "cuda")


def cuda_if_present() -> Device | None:
    """Does not pay for importing torch on a machine without NVIDIA's driver."""
    try:
        return cuda() if shutil.which("nvidia-smi") else None
    except InputError:
        return None
