"""Our own branch and bound over warm-started LPs, whose duals are packed leaves.

A node's bound is worked out here from the solver's multipliers, so a solver that errs can only weaken it.
"""

from __future__ import annotations

import heapq
import math
from dataclasses import dataclass, field

import numpy as np

from checker.format.steps import SLOPE_ONE
from verifier.milp.backends import Backends
from verifier.milp.encoding import Encoding
from verifier.proof.shaved import Forest
from verifier.search.margins import FLOAT_NOISE, LIMB_NOISE
from verifier.theory.curves import chords

CLEAR = 1e-7  # a share of a box, above which a column of the LP is not 0
NEGLIGIBLE = 1e-9  # of the functions' range, for an offset times its neuron's width


@dataclass(order=True)
class Node:
    value: float  # that its sum proves, with room for the checker's roundings
    phases: np.ndarray = field(compare=False)  # 1 for active, -1 for inactive, or 0
    variable: int = field(compare=False)  # to split, or -1
    mix: np.ndarray = field(compare=False)  # the functions' multipliers
    slopes: np.ndarray = field(compare=False)
    offsets: np.ndarray = field(compare=False)
    children: list[Node] = field(compare=False, default_factory=list)  # the inactive one first


class Prover:
    def __init__(self, encoding: Encoding, backends: Backends, roughness: float, caution: float) -> None:
        self.encoding, self.roughness, self.caution = encoding, roughness, caution
        self.model = encoding.lp()
        self.lp = backends.load(self.model)

    def prove(self, target: float, splits: int, first_layer: bool = False) -> Node:
        """Splits the worst leaf, until all reach the target or the splits run out. Returns the root."""
        relus = self.encoding.relus
        splittable = np.arange(relus.free, len(relus.low)) < (relus.layers[0].stop if first_layer else math.inf)
        root = self.bound(np.zeros(len(splittable), np.int8), splittable)
        leaves = [root]
        for _ in range(splits):
            worst = heapq.heappop(leaves)
            if worst.value >= target or worst.variable < 0:
                break
            for phase in -1, 1:
                phases = worst.phases.copy()
                phases[worst.variable - relus.free] = phase
                worst.children.append(self.bound(phases, splittable))
                heapq.heappush(leaves, worst.children[-1])
        return root

    def bound(self, phases: np.ndarray, splittable: np.ndarray) -> Node:
        encoding, count, high = self.encoding, len(phases), self.model.high.copy()
        high[encoding.p], high[encoding.q] = phases >= 0, phases <= 0
        self.lp.rebound(self.model.low, high)
        optimum = self.lp.solve_lp()
        multipliers = np.zeros(len(self.model.sides)) if optimum is None else optimum.multipliers
        y, mix = multipliers[:count] * encoding.unit / encoding.width, np.maximum(multipliers[count:-count], 0)
        mix = mix / mix.sum() if mix.sum() > 0 else np.full(len(mix), 1 / len(mix))
        node, c = self.farkas(phases, mix, y)
        if optimum is not None:
            # As in the batched search: how far the solution lies from both phases, times what that costs the bound.
            p, q = optimum.point[encoding.p], optimum.point[encoding.q]
            distance = np.sqrt(abs(p * encoding.length[encoding.p] * q * encoding.depth))
            scores = (np.maximum(-c, 0) + 1e-3 * abs(c) + 1e-6 * encoding.unit / encoding.width) * distance
            scores = np.where(splittable & (phases == 0) & (np.minimum(p, q) > CLEAR), scores, 0)
            node.variable = encoding.relus.free + int(scores.argmax()) if scores.max() > 0 else -1
        return node

    def farkas(self, phases: np.ndarray, mix: np.ndarray, y: np.ndarray) -> tuple[Node, np.ndarray]:
        """The sum with these multipliers of the functions and the rows, and its coefficients on the ReLUs."""
        relus, functions = self.encoding.relus, self.encoding.functions
        (x_low, low), (x_high, high) = (np.split(end, [relus.free]) for end in (relus.low, relus.high))
        low, high = np.where(phases > 0, 0, low), np.where(phases < 0, 0, high)
        on_x, c = np.split(mix @ functions.weight + y @ relus.rows.weight, [relus.free])
        z, constant = np.stack([low, np.clip(0, low, high), high]), mix @ functions.bias + y @ relus.rows.bias
        value = constant + np.minimum(on_x * x_low, on_x * x_high).sum() + (c * z.clip(0) - y * z).min(0).sum()
        reach = abs(on_x) @ (x_high - x_low), np.maximum(abs(c), abs(y)) @ self.encoding.width
        noise = (LIMB_NOISE + FLOAT_NOISE) * sum(reach) + self.roughness * reach[1]
        noise += FLOAT_NOISE * (abs(on_x) @ abs(x_low) + abs(constant))
        # The checker derives y from c. The slope takes as much of it as it can, and the offset the rest.
        chord, sloped = chords(low, high)[0], (c > 0) & (low < 0) & (high > 0)
        slopes = np.rint(SLOPE_ONE * np.nan_to_num(np.divide(y, c, out=chord.copy(), where=sloped)).clip(0, 1))
        offsets = y - c * np.where(c > 0, slopes / SLOPE_ONE, chord)
        offsets[abs(offsets) * self.encoding.width < NEGLIGIBLE * self.encoding.unit] = 0
        value = float(value - self.caution * noise - 1e-30)
        value = value if math.isfinite(value) else -math.inf
        return Node(value, phases, -1, mix, slopes.astype(np.uint8), offsets.astype(np.float32)), c


def forest_of(roots: list[Node]) -> tuple[Forest, np.ndarray]:
    """The trees level by level, and each node's multipliers of the functions."""
    forest, level, search, mixes = Forest(), roots, np.arange(len(roots)), []
    while level:
        parts = zip(*((node.value, node.variable, node.slopes, node.offsets) for node in level), strict=True)
        forest.add(search, *map(np.array, parts))
        mixes += [node.mix for node in level]
        parents = np.flatnonzero([len(node.children) for node in level])
        forest.child[forest.rounds[-1].start + parents] = len(forest.child) + 2 * np.arange(len(parents))
        level, search = [child for node in level for child in node.children], search[parents].repeat(2)
    return forest, np.array(mixes)
