"""Planes above some ReLUs that depend on all that the ReLUs read, and how a bound uses them in place of the chords."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

import numpy as np

from checker.arithmetic.arrays import host, negative
from checker.maps.tiled import Tiled
from checker.records import record
from checker.statement.graph import Array
from verifier.device import Device


@record
class Family:
    """For each of these ReLUs, h + weight @ (the activated variables) + bias is at most 0."""

    number: int  # in the certificate
    aim: frozenset[int]  # the atoms of the goal that it was made for
    device: Device
    spans: list[slice]  # the network's: the inputs, and then each layer
    variables: np.ndarray  # places in the network, layer by layer
    weight: Array
    bias: Array
    groups: list[np.ndarray] | None  # of inputs, for tiles

    @cached_property
    def neurons(self) -> Array:
        return self.device.array(self.variables - self.spans[0].stop)

    @cached_property
    def layers(self) -> list[tuple[slice, Array]]:
        """For each span: its facets, and their places in it."""
        rows = [slice(*self.variables.searchsorted([span.start, span.stop]).tolist()) for span in self.spans]
        return [
            (own, self.device.array(self.variables[own] - s.start)) for own, s in zip(rows, self.spans, strict=True)
        ]

    @cached_property
    def tiles(self) -> tuple[Tiled, Array]:
        """The weights on the inputs."""
        tiled, weights = Tiled.of(host(self.weight[:, self.spans[0]]), self.groups or [np.arange(self.spans[0].stop)])
        return tiled, self.device.array(weights)

    def prepare(self) -> None:
        _ = self.neurons, self.layers, self.tiles

    def to(self, device: Device) -> Family:
        return replace(self, device=device, weight=device.array(host(self.weight)), bias=device.array(host(self.bias)))


class Leaning:
    """One backward pass of some bounds. Each gives a portion of a ReLU's negative coefficient to its facet."""

    def __init__(self, family: Family, portions: Array, unstable: Array) -> None:
        self.family, self.portions = family, portions[:, : len(family.bias)] * unstable[:, family.neurons]
        self.multipliers = self.portions * 0

    def passed_to(self, k: int) -> Array:
        """What the facets of the later layers leave on span k."""
        family = self.family
        if k == 0:
            return family.tiles[0].transpose(family.tiles[1], self.multipliers)
        later = family.layers[k][0].stop
        return self.multipliers[:, later:] @ family.weight[later:, family.spans[k]]

    def rest(self, k: int, c: Array) -> Array:
        """Of the coefficients on span k, once its facets have taken their portions."""
        (own, places), rest = self.family.layers[k], c + 0
        self.multipliers[:, own] = negative(c[:, places]) * -self.portions[:, own]
        rest[:, places] += self.multipliers[:, own]
        return rest

    def constant(self) -> Array:
        return self.multipliers @ self.family.bias


class Descent:
    """The forward pass to the point that attains such bounds, where a ReLU goes its portion of the way to its facet."""

    def __init__(self, leaning: Leaning, x: Array, met: Array, chord: Array, intercept: Array) -> None:
        self.family = family = leaning.family
        self.chord, self.intercept = chord[:, family.neurons], intercept[:, family.neurons]
        self.pull = -negative(met[:, family.neurons])
        self.portions = leaning.portions * (self.pull > 0)
        self.drop = family.tiles[0].apply(family.tiles[1], x) + family.bias + self.intercept  # from chord to facet

    def lower(self, k: int, z: Array, h: Array) -> None:
        """Takes the values of span k from their chords down, in place. The spans have to come in order."""
        family, (own, places) = self.family, self.family.layers[k]
        self.drop[:, own] += z[:, places] * self.chord[:, own]
        h[:, places] -= self.drop[:, own] * self.portions[:, own]
        self.drop[:, own.stop :] += h @ family.weight[own.stop :, family.spans[k]].T

    def gradient(self) -> Array:
        """Of the bounds, by their portions."""
        return self.pull * self.drop
