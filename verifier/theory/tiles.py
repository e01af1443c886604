"""Skips the zeros of a matrix whose rows have receptive fields, by cutting it into dense tiles."""

from dataclasses import dataclass

import numpy as np

from checker.graph import Array
from verifier.device import Device

LEAST_ENTRIES = 1 << 17  # of a matrix that is worth cutting
ROW_COST = 40  # of gathering one of a tile's rows, in columns


@dataclass(frozen=True)
class Tiles:
    device: Device
    shape: tuple[int, int]
    parts: list[tuple[Array, Array, Array]]  # rows, columns and their dense block; the columns are a partition

    @staticmethod
    def of(device: Device, matrix: Array, groups: list[np.ndarray]) -> "Tiles":
        parts = []
        for columns in map(device.array, groups):
            block = matrix[:, columns]
            (rows,) = device.xp.where((block != 0).any(1))
            parts.append((rows, columns, device.contiguous(block[rows])))
        return Tiles(device, matrix.shape, parts)

    def left(self, y: Array) -> Array:
        """y @ matrix"""
        y, result = self.device.contiguous(y.T), self.device.empty(self.shape[1], len(y))
        for rows, columns, block in self.parts:
            result[columns] = block.T @ y[rows]
        return result.T

    def right(self, x: Array) -> Array:
        """x @ matrix.T"""
        x, result = self.device.contiguous(x.T), self.device.zeros(self.shape[0], len(x))
        for rows, columns, block in self.parts:
            result[rows] += block @ x[columns]
        return self.device.contiguous(result.T)


def column_groups(matrix: np.ndarray) -> list[np.ndarray] | None:
    """Columns that the same rows touch, found by halving along the pattern's principal axis; None if it is dense."""
    if matrix.size < LEAST_ENTRIES:
        return None
    pattern = np.ascontiguousarray((matrix != 0).T, np.float32)
    groups, pending = [], [np.arange(len(pattern))]
    while pending:
        columns = pending.pop()
        block = pattern[columns]
        block = block[:, block.any(0)]
        mean = block.mean(0)
        place = np.linspace(-1, 1, len(columns), dtype=np.float32) ** 3 + np.cos(
            np.arange(len(columns), dtype=np.float32)
        )
        for _ in range(12):
            axis = (place - place.mean()) @ block
            place = block @ axis - mean @ axis
            place /= abs(place).max() + 1e-30
        halves = np.array_split(np.argsort(place), 2)
        if len(columns) > 1 and sum(cost(block[half]) for half in halves) < 0.9 * cost(block):
            pending += [np.sort(columns[half]) for half in halves]
        else:
            groups.append(columns)
    return groups if len(groups) > 1 else None


def cost(pattern: np.ndarray) -> int:
    return int(pattern.any(0).sum()) * (len(pattern) + ROW_COST) + 5000
