"""Finds how to cut a matrix whose rows have receptive fields into dense tiles."""

import numpy as np

LEAST_ENTRIES = 1 << 17  # of a matrix that is worth cutting
ROW_COST = 40  # of gathering one of a tile's rows, in columns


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
        place = np.linspace(-1, 1, len(columns), dtype=np.float32) ** 3
        place += np.cos(np.arange(len(columns), dtype=np.float32))  # any irregular start will do
        for _ in range(12):  # power iteration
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
