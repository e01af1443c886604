"""Finds facets of each ReLU's convex hull over the root's zonotope, where the chord is only that over an interval.

On the zonotope, z = centre + sum(G[g] * t[g]). For any slopes S[g] from 0 to 1, relu(z) is at most
sum(S[g] * G[g] * t[g]) plus a constant (Anderson et al.). With equal slopes that is the chord. The facet that is lowest
at a point t has slope 1 on the generators that t turns most against z, and 0 on the others. So all the facets follow
from one order of the generators, which is sought here together with the point that attains a goal's bound.
"""

import itertools
from collections.abc import Iterator

import numpy as np

from checker.arithmetic.arrays import negative, positive
from checker.records import record
from verifier.theory.ascent import Adam
from verifier.theory.generators import Bands, Generators
from verifier.theory.network import Affine

BAND = 32  # rows, so that a band stays in the cache
ORDER_RATE, FADE = 0.4, 0.94  # and its factor for each step
POINT_RATE = 3.0
RATE = 0.2  # of the lower slopes and the portions
LEVEL_STEP = 0.2  # at most, or Newton's method cycles on a ReLU with few generators


class Hulls:
    """Of some ReLUs of one layer. A facet's slopes are 1/2 + clip(level - sign(G) * order, -1/2, 1/2)."""

    def __init__(self, generators: Generators, neurons: np.ndarray) -> None:
        self.neurons, self.centre = neurons, generators.centre[neurons]
        self.tilts = Bands.of(generators.matrix[neurons], BAND)  # the facets' weights less G / 2, once they are turned
        self.sizes, self.signs = self.tilts.mapped(abs), self.tilts.mapped(np.sign)
        self.radius = self.sizes.apply(np.ones(generators.network.size, np.float32))
        self.level = generators.chord[neurons] - 0.5

    def turn(self, order: np.ndarray, level: np.ndarray) -> np.ndarray:
        """Sets the facets. Returns half of how much higher each has to lie for the active phase than for the other."""
        self.level, imbalance = level, self.centre / 2
        for rows, columns, tilt, size, sign in self.tilts.beside(self.sizes, self.signs):
            np.multiply(sign, level[rows, None], out=tilt)
            tilt -= order[columns]
            tilt.clip(-0.5, 0.5, out=tilt)
            tilt *= size
            imbalance[rows] -= np.vecdot(tilt, sign)
        return imbalance

    def balance(self, order: np.ndarray) -> np.ndarray:
        """Likewise, after a step of Newton's method toward the level at which a facet touches both phases."""
        imbalance, derivative = self.turn(order, self.level), 0.05 * self.radius + 1e-30
        for rows, _, tilt, size in self.tilts.beside(self.sizes):
            derivative[rows] += np.vecdot((2 * abs(tilt) < size).astype(np.float32), size)
        return self.turn(order, self.level + (imbalance / derivative).clip(-LEVEL_STEP, LEVEL_STEP))


@record
class Choice:
    """Of a facet for each ReLU, and the bound that they give."""

    value: float
    order: np.ndarray
    levels: list[np.ndarray]


class Separation:
    """Facets of some neurons for one function, by a primal-dual loop."""

    def __init__(self, generators: Generators, goal: Affine, slope: np.ndarray, neurons: np.ndarray) -> None:
        """`slope` is below each ReLU, to start from."""
        self.generators, self.inputs, size = generators, generators.network.inputs, generators.network.size
        (self.constant,), (weights,) = generators.image(goal)
        self.goal = np.pad(weights, (0, size - len(weights)))
        self.hulls = [Hulls(generators, neurons[(s.start <= neurons) & (neurons < s.stop)]) for s in generators.spans]
        self.free = np.stack([slope, slope * 0])  # the lower slopes, and the facets' portions
        self.free[1, neurons] = 1
        self.order, self.point = np.zeros((2, size), np.float32)
        self.lift = slope * 0  # of each facet above chord * z, at the zonotope's centre
        self.best = Choice(-np.inf, self.order, [hulls.level for hulls in self.hulls])

    def bounds(self) -> Iterator[float]:
        """The best bound so far, after each step."""
        inputs, adam, reach = self.inputs, Adam.start(self.free * 0 + RATE), None
        for step in itertools.count(1):
            self.balance()
            value, met, left = self.backward()
            if value > self.best.value:
                self.best = Choice(value, self.order, [hulls.level for hulls in self.hulls])
            yield self.best.value
            reach, pace = self.reach(met) if reach is None else reach, FADE**step
            x = (self.point[:inputs] - POINT_RATE / pace * left[:inputs] / reach).clip(-1, 1)
            self.point[:inputs] = (2 * x - self.point[:inputs]).clip(-1, 1)  # the others see where it is heading
            self.free = (self.free + adam.move(self.forward(met), step, np)).clip(0, 1)
            self.order = self.order + ORDER_RATE * pace * self.point
            self.point[:inputs] = x

    def balance(self) -> None:
        for hulls in self.hulls:
            least = (hulls.centre + hulls.radius) / 2 - self.generators.chord[hulls.neurons] * hulls.centre
            self.lift[hulls.neurons] = least + abs(hulls.balance(self.order))

    def reach(self, met: np.ndarray) -> np.ndarray:
        """How far the facets can move the coefficient on each input."""
        total = self.order * 0 + 1e-30
        for hulls in self.hulls:
            hulls.sizes.add_rows(-negative(met[hulls.neurons]), total)
        return total[: self.inputs]

    def backward(self) -> tuple[float, np.ndarray, np.ndarray]:
        """The bound, its coefficients on the ReLUs' errors, and those that it leaves on the generators."""
        generators, (slope, portion), inputs = self.generators, self.free, self.inputs
        chord, half = generators.chord, generators.length[inputs:]
        left, value, met = self.goal.copy(), self.constant, slope * 0
        for span, bands, hulls in reversed([*zip(generators.spans, generators.bands, self.hulls, strict=True)]):
            c = met[span] = left[inputs:][span] / half[span]
            on_facet, below = negative(c) * portion[span], positive(c) * (slope - chord)[span]
            value += on_facet @ self.lift[span] + below @ generators.centre[span]
            value += (2 * (negative(c) - on_facet) - c) @ half[span]
            bands.add_rows(below + on_facet * (0.5 - chord[span]), left)
            hulls.tilts.add_rows(on_facet[hulls.neurons - span.start], left)
        return float(value - abs(left[:inputs]).sum()), met, left

    def forward(self, met: np.ndarray) -> np.ndarray:
        """Moves the point's errors to where the bound has them. Returns the gradient by the free parameters."""
        generators, (slope, portion), inputs = self.generators, self.free, self.inputs
        chord, gradient = generators.chord, self.free * 0
        for span, bands, hulls in zip(generators.spans, generators.bands, self.hulls, strict=True):
            c, moved, half = met[span], bands.apply(self.point), generators.length[inputs:][span]
            z, own, drop = generators.centre[span] + moved, hulls.neurons - span.start, moved * 0
            drop[own] = (2 * half - self.lift[span] - (0.5 - chord[span]) * moved)[own] - hulls.tilts.apply(self.point)
            error = np.where(c > 0, (slope - chord)[span] * z, 2 * half - portion[span] * drop)
            self.point[inputs:][span] = (error / half - 1).clip(-1, 1)
            gradient[:, span] = positive(c) * z, -negative(c) * drop
        return gradient

    def planes(self) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        """For each layer that has facets: its number, their neurons, and their weights on the variables before it."""
        for k, (hulls, level) in enumerate(zip(self.hulls, self.best.levels, strict=True)):
            if len(hulls.neurons):
                hulls.turn(self.best.order, level)
                weights = self.generators.matrix[hulls.neurons] / 2
                for rows, columns, tilt in hulls.tilts.parts:
                    weights[rows, columns] += tilt
                yield k, hulls.neurons, self.generators.on_variables(k, weights)
