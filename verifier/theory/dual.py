"""A node's Lagrangian bound: back-substitution, with slopes for unstable ReLUs and multipliers for splits."""

from __future__ import annotations

from dataclasses import fields, replace
from typing import TYPE_CHECKING, Self

import numpy as np

from checker.arithmetic.arrays import dot, host, take
from checker.records import record
from checker.statement.graph import Activation, Array
from verifier.device import Device
from verifier.theory.backsub import Bent, Planes, Relaxation, back_substitute
from verifier.theory.curves import LINEAR, chords
from verifier.theory.cuts import Priced, shift_for
from verifier.theory.facets import Descent, Family, Leaning
from verifier.theory.network import Affine, Network, shifted

if TYPE_CHECKING:
    from verifier.theory.envelope import Envelope


@record
class Batched:
    """Arrays with a row for each bound. A single row stands for all."""

    def select(self, index: Array) -> Self:
        parts = ((field.name, getattr(self, field.name)) for field in fields(self))
        return replace(self, **{name: take(part, index) for name, part in parts if hasattr(part, "shape")})


@record
class Boxes(Batched):
    """What the bounds need of their nodes."""

    centre: Array  # of the inputs
    radius: Array
    chord: Array  # of the neurons
    intercept: Array  # or an envelope's gap
    unstable: Array  # 1 or 0
    side: Array  # 1 where z >= 0 is a constraint worth a multiplier, and -1 where z <= 0 is
    envelopes: dict[int, Envelope]  # by layer
    slack: Array | None = None  # of the neurons' rows, in float32
    edge: Array | None = None  # takes the place of 0 in the constraints on a side
    family: Family | None = None  # of facets, for the nodes' goal

    def select(self, index: Array) -> Self:
        return replace(super().select(index), envelopes={k: part.select(index) for k, part in self.envelopes.items()})

    @staticmethod
    def of(network: Network, low: Array, high: Array) -> Boxes:
        floats, inputs, slack = network.device.floats, network.inputs, network.slack(low, high)
        x_low, x_high, low, high = low[:, :inputs], high[:, :inputs], low[:, inputs:], high[:, inputs:]
        if (x_low == x_low[:1]).all() and (x_high == x_high[:1]).all():
            x_low, x_high = x_low[:1], x_high[:1]
        unstable = floats((low < 0) & (high > 0) & network.relu)
        side = (floats(low == 0) - floats(high == 0)) * network.relu
        chord, intercept = chords(low, high)
        intercept, envelopes = intercept * unstable, {}
        for k, span in network.bent.items():
            from verifier.theory.envelope import envelope  # only curved networks need it

            envelopes[k] = envelope(network.device.xp, network.layers[k].activation, low[:, span], high[:, span])
            intercept[:, span] = envelopes[k].gap
        return Boxes((x_low + x_high) / 2, (x_high - x_low) / 2, chord, intercept, unstable, side, envelopes, slack)


@record
class Objective:
    """For each bound, one of the functions; or, with `columns`, a mix of some of them."""

    functions: Affine
    columns: Array | None = None  # [bounds, places], padded with the number of functions
    family: Family | None = None  # of facets, if one suits all the bounds

    def select(self, index: Array) -> Objective:
        if self.columns is None:
            return Objective(self.functions.select(index))
        return replace(self, columns=self.columns[index])

    def multipliers(self, device: Device, logits: Array) -> Array:
        """[bounds, functions]. Each row adds up to 1."""
        count = len(self.functions.bias)
        dense = device.zeros(len(logits), count + 1)
        dense[device.arange(len(logits))[:, None], self.columns] = device.xp.exp(logits)
        return dense[:, :count] / (dense[:, :count].sum(1, keepdims=True) + 1e-30)

    def at_places(self, device: Device, values: Array, padding: float) -> Array:
        """From [bounds, functions] to [bounds, places]."""
        padded = device.xp.concatenate([values, device.full((len(values), 1), padding)], 1)
        return padded[device.arange(len(values))[:, None], self.columns]

    def goal(self, network: Network, logits: Array) -> Affine:
        goal = self.functions
        if self.columns is not None:
            mix = self.multipliers(network.device, logits)
            goal = Affine(goal.sources, mix @ goal.weight, mix @ goal.bias)
        if network.tiles is None:
            return goal
        return replace(goal, weight=network.device.contiguous(goal.weight.T).T)  # laid out as the tiles' products are


@record
class Bound:
    value: Array
    planes: Planes
    met: Array  # the coefficients on the neurons' activated values
    slope: Array
    bend: Array
    priced: Priced | None = None
    shift: Array = None  # of the ReLUs' multipliers, by the cuts
    leaning: Leaning | None = None


def evaluate(
    network: Network, boxes: Boxes, goal: Affine, neurons: Array, priced: Priced | None = None, portions: Array = None
) -> Bound:
    """`neurons` holds an unstable neuron's slope, a split one's multiplier, or an envelope's parameter."""
    bend = (boxes.chord - neurons) * boxes.unstable
    slope, offset = boxes.chord - bend, neurons * -boxes.side
    spans = [shifted(layer.span, network.inputs) for layer in network.layers]
    relaxations = [
        Relaxation(slope[:, span], bend[:, span], boxes.intercept[:, span], offset[:, span]) if layer.relu else None
        for layer, span in zip(network.layers, spans, strict=True)
    ]
    if priced is not None:
        relaxations = [r and replace(r, tilt=priced.tilt[:, s]) for r, s in zip(relaxations, spans, strict=True)]
    bent = {k: Bent(part, neurons[:, spans[k]]) for k, part in boxes.envelopes.items()}
    passing = [bent.get(k, relaxation) for k, relaxation in enumerate(relaxations)]
    leaning = Leaning(boxes.family, portions, boxes.unstable) if boxes.family else None
    planes = back_substitute(network, passing, goal, slack=boxes.slack, leaning=leaning)
    met = (
        planes.met[0]
        if len(planes.met) == 1
        else network.device.xp.concatenate([planes.on_inputs[:, :0], *planes.met], 1)
    )
    value, shift = planes.minimum(boxes.centre, boxes.radius), None
    if boxes.edge is not None:
        value -= dot(offset, boxes.edge)
    if priced is not None:
        shift = shift_for(met, slope + bend, priced.tilt)
        value += priced.gain(shift)
    return Bound(value, planes, met, slope, bend, priced, shift, leaning)


def minimiser(network: Network, boxes: Boxes, bound: Bound) -> tuple[Array, Array, Array, Descent | None]:
    """The point of the relaxation that attains the bound: the inputs, the neurons' z and their activated values."""
    above = network.device.floats(bound.met < 0)
    slope, lift = bound.slope + bound.bend * above, boxes.intercept * above
    if bound.priced is not None:  # where a price outweighs the pull, a ReLU keeps to its cheaper phase
        held = above * (bound.shift != bound.priced.tilt)
        slope, lift = slope * (1 - held) + held * (bound.priced.price < 0), lift * (1 - held)
    x = network.device.floats(bound.planes.on_inputs < 0)
    x *= 2 * boxes.radius
    x += boxes.centre - boxes.radius
    descent = Descent(bound.leaning, x, bound.met, boxes.chord, boxes.intercept) if bound.leaning else None

    def activate(k: int, z: Array) -> Array:
        if k in boxes.envelopes:
            return boxes.envelopes[k].activate(network.device.xp, bound.planes.lines[k], z)
        span = shifted(network.layers[k].span, network.inputs)
        h = z * slope[:, span] + lift[:, span]
        if descent:
            descent.lower(k + 1, z, h)
        return h

    return x, *network.sweep(x, activate), descent


def tangents(network: Network, boxes: Boxes, bound: Bound, rows: Array) -> tuple[np.ndarray, np.ndarray] | None:
    """The curves and products that some of these sums meet, and [sums, those] the slopes at which they pass."""
    variables, slopes = [], []
    for k, lines in sorted(bound.planes.lines.items()):
        if network.layers[k].activation not in LINEAR:
            used = lines.c[rows] != 0
            if network.layers[k].activation is Activation.PRODUCT:  # with a fixed operand, all its planes are one
                used &= take(boxes.envelopes[k].gap, rows) != 0
            (met,) = network.device.xp.where(used.any(0))
            variables.append(network.variables[network.layers[k].span][host(met)])
            slopes.append(host(lines.slope[:, met][rows]))
    return (np.concatenate(variables), np.concatenate(slopes, 1)) if any(map(len, variables)) else None
