"""The checker's rows in float32. It has folded the network already, so the search need not do that again."""

from collections import defaultdict
from dataclasses import replace
from functools import cached_property

import numpy as np

from checker.arithmetic.arrays import dot, take
from checker.format.steps import PackedRefute, indices, unpack, unpack_indices
from checker.maps.linear import Dense
from checker.maps.tiled import Tiled
from checker.statement.graph import Activation, Linear
from checker.sums.advice import offset_table, slope_table, with_slopes
from checker.sums.system import Rows
from checker.tree.nodes import Nodes
from checker.tree.theory import Theory
from verifier.device import Device
from verifier.search.margins import LIMB_NOISE
from verifier.theory.curves import chords
from verifier.theory.facets import Family
from verifier.theory.floats import FloatBlock, without_subnormals
from verifier.theory.network import Affine, Network
from verifier.theory.root import ROUGHNESS


def in_floats(rows: Rows) -> FloatBlock:
    terms = [
        (w.source, w.linear, without_subnormals(w.high.floor() + (0 if w.low is None else w.low.floor())))
        for w in rows.weights
    ]
    return FloatBlock(terms, without_subnormals(rows.bias.floor().ravel()), rows.activation, None, {})


def matrix(linear: Linear, weights: np.ndarray) -> np.ndarray:
    """Of a fold's map."""
    if isinstance(linear, Dense):
        return weights
    whole = np.zeros((linear.outputs, linear.inputs), np.float32)
    for rows, columns, tile in Tiled.blocks(linear, weights):  # type: ignore[arg-type]
        whole[np.ix_(rows, columns)] = tile
    return whole


class FloatRows:
    """Those that packed sums use now."""

    def __init__(self, theory: Theory) -> None:
        self.theory, self.system = theory, theory.packed
        self.blocks = [in_floats(rows) for rows in self.system.blocks]
        self.starts = np.cumsum([0, *map(len, self.system.variables)]).tolist()
        rounded = theory.problem.graph.rounded  # over the reals, the roughness stands in for a fold's slack
        self.slacks = [
            without_subnormals(rows.slack.ceil().ravel()) if rounded else None for rows in self.system.blocks
        ]
        self.roughness = ROUGHNESS / 2 * max(int(present.max(initial=0)) for present in self.system.variables)

    @cached_property
    def network(self) -> Network:
        """Of a fold that keeps the outputs."""
        variables, starts = self.system.variables, self.starts
        network = Network(Device(), variables[0], starts[1], roughness=self.roughness)
        for k, block in enumerate(self.blocks[1:], 1):
            rows = Affine(slice(0, starts[k]), self.dense(block, starts[k]), block.bias, self.slacks[k])
            if len(rows.bias) and k < len(self.blocks) - 1:
                network = network.with_layer(variables[k], rows, block.activation)
        return replace(network, outputs=rows)

    def dense(self, block: FloatBlock, width: int) -> np.ndarray:
        """The weights on so many of the first variables."""
        weight = np.zeros((len(block.bias), width), np.float32)
        for source, linear, weights in block.terms:
            weight[:, self.starts[source] : self.starts[source + 1]] = matrix(linear, weights)
        return weight

    def with_facets(self, network: Network, aims: list[list[int]]) -> Network:
        """The fold's families, in their own order, so that new sums can cite them."""
        families = []
        for number, (family, aim) in enumerate(zip(self.system.facets, aims, strict=False)):
            blocks = [(self.starts[k], each.columns, in_floats(each.rows)) for k, each in family.items()]
            if blocks:
                places = np.concatenate([start + columns for start, columns, _ in blocks])
                weight = np.concatenate([self.dense(block, network.size)[columns] for _, columns, block in blocks])
                bias = np.concatenate([block.bias[columns] for _, columns, block in blocks])
                parts = network.device, network.spans, places, weight, bias, network.groups
                families.append(Family(number, frozenset(aim), *parts))
        return replace(network, facets=tuple(families))

    def least(
        self, step: PackedRefute, nodes: Nodes, watched: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """For each sum: its least value less room for rounding, and how fast that grows as the box
        of its node's watched variable leaves 0 behind. This is what the checker will find, at a fraction of the cost.
        """
        system, place = self.system, unpack_indices(step.nodes, len(nodes.ids))
        atoms, count = indices(step.atoms).tolist(), len(place)
        multipliers = unpack(step.multipliers, "<f4", (count, len(atoms)))
        slopes, offsets = (
            slope_table(system, step.slopes, count, "refute"),
            offset_table(system, step.offsets, count, "refute"),
        )
        watch, pace = {} if watched is None else system.locate(watched[place], "shave"), np.zeros(count)
        value, pending = np.zeros(count), defaultdict[int, list[np.ndarray]](list)

        def pass_on(block: FloatBlock, y: np.ndarray) -> np.ndarray:
            for source, linear, weights in block.terms:
                pending[source].append(linear.transpose(weights, y))
            return y @ block.bias

        if atoms:
            self.theory.require_atoms(nodes, place, atoms, multipliers)
            value += pass_on(in_floats(self.theory.atom_rows(system, tuple(atoms))), multipliers)
        for k, block in reversed([*enumerate(self.blocks)]):
            if k not in pending and k not in offsets:
                continue
            low, high = (take(end, place).astype(np.float32) for end in nodes.boxes[k])
            first, *rest = pending.pop(k, None) or [np.zeros((count, low.shape[1]), np.float32)]
            c: np.ndarray = sum(rest, first)
            if k == 0:
                value += dot(c, (low + high) / 2) - dot(abs(c), (high - low) * (0.5 + LIMB_NOISE))
                continue
            y = c.copy()
            if block.activation is Activation.RELU:
                chord = chords(low, high)[0]
                slope = with_slopes(take(chord, np.arange(count)), None, *slopes[k]) if k in slopes else chord
                y *= np.where(c > 0, slope.astype(np.float32, copy=False), chord)
            if k in offsets:
                y[offsets[k][:2]] += offsets[k][2]
            left = c - y
            if block.activation is Activation.RELU:
                ends = (
                    left * np.maximum(end, 0) - y * np.minimum(end, 0)
                    for end in (low, high, np.minimum(np.maximum(low, 0), high))
                )
            else:
                ends = (left * end for end in (low, high, low))
            value += np.minimum(np.minimum(next(ends), next(ends)), next(ends)).sum(1) + pass_on(block, y)
            value -= (LIMB_NOISE + self.roughness) * dot(abs(c), high - low) if atoms else 0
            if (slack := self.slacks[k]) is not None:
                value -= abs(y) @ slack
            if k in watch:
                active = np.broadcast_to(low, c.shape)[watch[k]] >= 0
                pace[watch[k][0]] = np.where(active, left[watch[k]], y[watch[k]])
        return value, pace
