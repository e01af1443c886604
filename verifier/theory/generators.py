"""A folded network's ReLUs on the zonotope that their chords give."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from checker.records import record
from checker.workers import Workers, slices
from verifier.theory.curves import chords
from verifier.theory.network import Affine, Network, shifted

BAND = 128  # rows

Band = tuple[slice, np.ndarray, np.ndarray]  # rows, the columns that they use, and the entries there


def band(rows: slice, entries: np.ndarray) -> Band:
    columns = np.flatnonzero(entries.any(0))
    return rows, columns, entries.take(columns, 1)


@record
class Bands:
    """A matrix in bands of neighbouring rows, which have like receptive fields."""

    parts: list[Band]

    @staticmethod
    def of(matrix: np.ndarray, height: int) -> "Bands":
        return Bands([band(rows, matrix[rows]) for rows in slices(len(matrix), height)])

    def mapped(self, function: Callable[[np.ndarray], np.ndarray]) -> "Bands":
        return Bands([(rows, columns, function(entries)) for rows, columns, entries in self.parts])

    def beside(self, *others: "Bands") -> Iterator[tuple[Any, ...]]:
        """Each part, and then the entries that the others have there."""
        return ((*part, *(other.parts[k][2] for other in others)) for k, part in enumerate(self.parts))

    def apply(self, t: np.ndarray) -> np.ndarray:
        return np.concatenate([t[:0], *(entries @ t[columns] for _, columns, entries in self.parts)])

    def add_rows(self, multipliers: np.ndarray, total: np.ndarray) -> None:
        for rows, columns, entries in self.parts:
            total[columns] += multipliers[rows] @ entries


class Generators:
    """z = centre + matrix @ t, on the host. Each t is an input, or a ReLU's error h - chord * z, scaled to [-1, 1]."""

    def __init__(self, network: Network, low: np.ndarray, high: np.ndarray, workers: Workers) -> None:
        self.network, inputs, count = network, network.inputs, network.size - network.inputs
        self.chord, intercept = (part[0] for part in chords(low[:, inputs:], high[:, inputs:]))
        self.middle = np.concatenate([(low + high)[0, :inputs] / 2, intercept / 2])
        self.length = np.concatenate([(high - low)[0, :inputs] / 2, intercept / 2]) + 1e-20
        self.centre, self.matrix = np.zeros(count, np.float32), np.zeros((count, network.size), np.float32)
        self.spans = [shifted(layer.span, inputs) for layer in network.layers]
        self.bands = [
            Bands(workers.map(partial(self.fill, k), slices(span.stop - span.start, BAND)))
            for k, span in enumerate(self.spans)
        ]

    def fill(self, k: int, rows: slice) -> Band:
        """Some rows of layer k, once the earlier layers have theirs."""
        self.centre[self.spans[k]][rows], weights = self.image(self.network.layers[k].rows.select(rows))
        self.matrix[self.spans[k]][rows, : weights.shape[1]] = weights
        return band(rows, weights)

    def image(self, rows: Affine) -> tuple[np.ndarray, np.ndarray]:
        """The centres of these functions, and their weights on the generators."""
        stop, count = rows.sources.stop, rows.sources.stop - self.network.inputs
        on_z = rows.weight[:, self.network.inputs :] * self.chord[:count]
        centre = rows.bias + rows.weight @ self.middle[:stop] + on_z @ self.centre[:count]
        _, read, on_z = band(slice(None), on_z)
        return centre, rows.weight * self.length[:stop] + on_z @ self.matrix[read, :stop]

    def on_variables(self, k: int, weights: np.ndarray) -> np.ndarray:
        """The other way, but for a constant, from weights on the generators before layer k."""
        network, stop = self.network, self.network.layers[k].span.start
        weights = weights[:, :stop] / self.length[:stop]
        on_z = weights[:, network.inputs :] * self.chord[: self.spans[k].start]
        for layer, span in zip(network.layers[:k], self.spans, strict=False):
            weights[:, layer.rows.sources] -= on_z[:, span] @ layer.rows.weight
        return weights
