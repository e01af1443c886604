"""Where packed sums are added up. The integers are the same on every device."""

import importlib.util
from types import ModuleType

import numpy as np

from checker.arithmetic.arrays import Placer, host
from checker.errors import InputError


def torch_with_cuda() -> ModuleType:
    if importlib.util.find_spec("torch") is None:
        raise InputError("the device cuda needs torch, which is not installed")
    import torch

    if not torch.cuda.is_available():
        raise InputError("the device cuda was asked for, but torch sees no GPU")
    return torch


def placer(device: str) -> Placer:
    if device not in ("cpu", "cuda"):
        raise InputError(f"there is no device {device!r}")
    return tested(np.asarray if device == "cpu" else torch_placer(torch_with_cuda(), device))


def torch_placer(torch: ModuleType, device: str) -> Placer:
    return lambda array: torch.tensor(np.ascontiguousarray(array), device=device)


def tested(place: Placer) -> Placer:
    """Everything rests on exact float64 matrix products, so one is tried at the full budget first."""
    if not multiplies_exactly(place, 64, 128, 64):
        raise RuntimeError("this device's float64 matrix product is not exact on integers")
    return place


def multiplies_exactly(place: Placer, rows: int, depth: int, columns: int) -> bool:
    """Whether it agrees with int64 on odd integers whose sums of products come close to 2^53."""

    def just_below(limit: int, count: int) -> np.ndarray:
        return limit - (np.arange(count * depth, dtype=np.int64).reshape(count, depth) * 2654435761 % (limit >> 5) | 1)

    left, right = just_below(1 << 24, rows), just_below((1 << 29) // depth, columns)[::-1].T
    return bool((host(place(left * 1.0) @ place(right * 1.0)).astype(np.int64) == left @ right).all())
