"""A matrix whose rows have receptive fields, cut into dense tiles so that most of its zeros cost nothing."""

from collections.abc import Iterator, Sequence

import numpy as np

from checker.arithmetic.arrays import zeros
from checker.maps.linear import Dense
from checker.records import record
from checker.statement.graph import Array, Term

TILE_COLUMNS = 192


@record
class Tiled:
    """The weights are the tiles, one after another. No two tiles share a column."""

    inputs: int
    outputs: int
    tiles: list[tuple[np.ndarray, np.ndarray]]  # rows and columns

    @staticmethod
    def of(matrix: np.ndarray, groups: Sequence[np.ndarray]) -> tuple["Tiled", np.ndarray]:
        """The map and its weights, given a partition of the columns."""
        tiles, weights = [], []
        for columns in groups:
            block = matrix.take(columns, 1)
            rows = np.flatnonzero(block.any(1))
            tiles.append((rows, columns))
            weights.append(block[rows].ravel())
        return Tiled(matrix.shape[1], len(matrix), tiles), np.concatenate(weights)

    def blocks(self, weights: Array) -> Iterator[tuple[np.ndarray, np.ndarray, Array]]:
        start = 0
        for rows, columns in self.tiles:
            yield rows, columns, weights[start : start + len(rows) * len(columns)].reshape(len(rows), len(columns))
            start += len(rows) * len(columns)

    def apply(self, weights: Array, x: Array) -> Array:
        features, result = x.T.reshape(-1).reshape(self.inputs, len(x)), zeros((self.outputs, len(x)), weights, x)
        for rows, columns, block in self.blocks(weights):
            result[rows] += block @ features[columns]
        return result.T

    def transpose(self, weights: Array, y: Array) -> Array:
        features, result = y.T.reshape(-1).reshape(self.outputs, len(y)), zeros((self.inputs, len(y)), weights, y)
        for rows, columns, block in self.blocks(weights):
            result[columns] = block.T @ features[rows]
        return result.T


def term(source: int, matrix: np.ndarray, order: np.ndarray) -> Term:
    """These rows of the matrix. Columns that the same row is the first to touch go into one tile."""
    touched = matrix != 0
    if matrix.shape[1] >= 2 * TILE_COLUMNS and touched.sum() < 0.4 * len(order) * matrix.shape[1]:
        columns = touched.argmax(0).argsort(kind="stable")
        return Term(source, *Tiled.of(matrix[order], np.array_split(columns, len(columns) // TILE_COLUMNS)))
    return Term(source, Dense(matrix.shape[1], len(order)), matrix[order])
