"""Raises a lower bound by Adam on its slopes, its split multipliers and its mix of atoms.

The bound is a Lagrangian, so its gradient is read off the point that attains it: no autograd is needed.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import Any, Self

from checker.certificate import SLOPE_ONE
from checker.graph import Array
from checker.arrays import dot, positive, take
from verifier.device import Device
from verifier.theory.backsub import Planes, Relaxation, back_substitute, chords
from verifier.theory.network import Affine, Layer, Network, shifted

import os
SLOPE_RATE = float(os.environ.get("SR", 0.25))
SPLIT_RATE = float(os.environ.get("BR", 0.2))  # relative to the coefficient that the split neuron meets
MIX_RATE = float(os.environ.get("MR", 0.5))
DECAY = float(os.environ.get("DE", 0.93))
MOMENTUM = float(os.environ.get("MO", 0.7))
SMOOTHING = 0.99
LEAST_LOGIT = -16.0


@dataclass(frozen=True)
class Batched:
    """Arrays with a row for each bound."""

    def select(self, index: Array) -> Self:
        parts = {field.name: getattr(self, field.name) for field in fields(self)}
        return replace(self, **{name: take(part, index) for name, part in parts.items() if part is not None})


@dataclass(frozen=True)
class Boxes(Batched):
    """What the bounds need of their nodes. A single row stands for all."""

    centre: Array  # of the inputs
    radius: Array
    chord: Array  # of the neurons
    intercept: Array
    unstable: Array  # 1 or 0
    side: Array  # 1 where z >= 0 is a constraint worth a multiplier, -1 where z <= 0 is

    @staticmethod
    def of(network: Network, low: Array, high: Array) -> Boxes:
        floats, inputs = network.device.floats, network.inputs
        x_low, x_high, low, high = low[:, :inputs], high[:, :inputs], low[:, inputs:], high[:, inputs:]
        if (x_low == x_low[:1]).all() and (x_high == x_high[:1]).all():
            x_low, x_high = x_low[:1], x_high[:1]
        unstable = floats((low < 0) & (high > 0) & network.relu)
        side = (floats(low == 0) - floats(high == 0)) * network.relu
        chord, intercept = chords(low, high)
        return Boxes((x_low + x_high) / 2, (x_high - x_low) / 2, chord, intercept * unstable, unstable, side)


@dataclass(frozen=True)
class Parameters(Batched):
    neurons: Array  # an unstable neuron's slope, or a split one's multiplier
    logits: Array | None = None  # of the atoms' multipliers
    z: Array | None = None


@dataclass(frozen=True)
class Objective:
    """For each bound, one function; or with `columns`, a mix of some of the functions."""

    functions: Affine
    columns: Array | None = None  # [bounds, atoms], padded with the number of functions

    def select(self, index: Array) -> Objective:
        if self.columns is not None:
            return replace(self, columns=self.columns[index])
        return Objective(replace(self.functions, weight=self.functions.weight[index], bias=self.functions.bias[index]))

    def multipliers(self, device: Device, logits: Array) -> Array:
        """[bounds, functions]; each row adds up to 1."""
        count = len(self.functions.bias)
        dense = device.zeros(len(logits), count + 1)
        dense[device.arange(len(logits))[:, None], self.columns] = device.xp.exp(logits)
        return dense[:, :count] / (dense[:, :count].sum(1, keepdims=True) + 1e-30)

    def goal(self, device: Device, logits: Array | None) -> Affine:
        if logits is None:
            return self.functions
        mix = self.multipliers(device, logits)
        return Affine(self.functions.sources, mix @ self.functions.weight, mix @ self.functions.bias)


@dataclass(frozen=True)
class Bound:
    value: Array
    planes: Planes
    met: Array  # the coefficients on the neurons' activated values
    slope: Array
    bend: Array


def laid_out(network: Network, goal: Affine) -> Affine:
    """In the memory order of the tiles' products, which it is added to."""
    return goal if network.tiles is None else replace(goal, weight=network.device.contiguous(goal.weight.T).T)


def evaluate(network: Network, boxes: Boxes, goal: Affine, neurons: Array) -> Bound:
    bend = (boxes.chord - neurons) * boxes.unstable
    slope, offset = boxes.chord - bend, neurons * -boxes.side
    spans = [shifted(layer.span, network.inputs) for layer in network.layers]
    relaxations = [
        Relaxation(slope[:, span], bend[:, span], boxes.intercept[:, span], offset[:, span]) if layer.relu else None
        for layer, span in zip(network.layers, spans, strict=True)
    ]
    planes = back_substitute(network, relaxations, goal)
    met = planes.met[0] if len(planes.met) == 1 else network.device.xp.concatenate([slope[:, :0], *planes.met], 1)
    return Bound(planes.minimum(boxes.centre, boxes.radius), planes, met, slope, bend)


def minimiser(network: Network, boxes: Boxes, bound: Bound) -> tuple[Array, Array, Array]:
    """The point of the relaxation that attains the bound: the inputs, the neurons' z and their activated values."""
    above = network.device.floats(bound.met < 0)
    slope, lift = bound.slope + bound.bend * above, boxes.intercept * above
    x = network.device.floats(bound.planes.on_inputs < 0)
    x *= 2 * boxes.radius
    x += boxes.centre - boxes.radius

    def activate(layer: Layer, z: Array) -> Array:
        span = shifted(layer.span, network.inputs)
        return z * slope[:, span] + lift[:, span]

    return x, *network.sweep(x, activate)


@dataclass(frozen=True)
class Adam(Batched):
    rate: Array
    mean: Array
    square: Array

    @staticmethod
    def start(rate: Array) -> Adam:
        return Adam(rate, rate * 0, rate * 0 + 1e-30)

    def move(self, gradient: Array, step: int, xp: Any) -> Array:
        """Takes the gradient's memory. The moments are kept as plain discounted sums."""
        mean, square = self.mean, self.square
        mean *= MOMENTUM
        mean += gradient
        gradient *= gradient
        square *= SMOOTHING
        square += gradient
        scale = (1 - MOMENTUM) / (1 - MOMENTUM**step) * ((1 - SMOOTHING**step) / (1 - SMOOTHING)) ** 0.5
        move = xp.sqrt(square, out=gradient)
        xp.divide(mean, move, out=move)
        move *= self.rate
        move *= scale * DECAY ** (step - 1)
        return move


def optimise(
    network: Network, boxes: Boxes, objective: Objective, start: Parameters, steps: int, margin: Callable[[Bound], Array]
) -> Parameters:
    """The best parameters seen, with slopes that a certificate can hold. A bound stops once it is above its margin."""
    device, xp = network.device, network.device.xp
    best = Parameters(device.copy(start.neurons), None if start.logits is None else device.copy(start.logits))
    mixing = start.logits is not None and start.logits.shape[1] > 1
    unstable, now, live = boxes.unstable, start, device.arange(len(start.neurons))
    record, goal = device.full(live.shape, -xp.inf), laid_out(network, objective.goal(device, start.logits))
    zall = start.neurons * 0
    for step in range(1, steps + 2 if steps else 0):
        bound = evaluate(network, boxes, goal, now.neurons)
        if step == 1:
            enough = 1.5 * margin(bound)
        (better,) = xp.where(bound.value > record)
        record[better], best.neurons[live[better]] = bound.value[better], now.neurons[better]
        if mixing:
            best.logits[live[better]] = now.logits[better]
        (going,) = xp.where(~(record > enough))
        if step > steps or not len(going):
            break
        x, z, h = minimiser(network, boxes, bound)
        if step == 1:
            size = abs(bound.met)
            size += (dot(size, boxes.unstable) / (boxes.unstable.sum(1) + 1e-9))[:, None]
            adam = Adam.start(SLOPE_RATE * boxes.unstable + SPLIT_RATE * abs(boxes.side) * size)
            mix_adam = Adam.start(now.logits * 0 + MIX_RATE) if mixing else None
        zbar = z if step == 1 else zbar + (z - zbar) * (float(os.environ.get("ZW", 2)) / (step + float(os.environ.get("ZW", 2)) - 1))
        zall[live] = zbar
        gradient = positive(bound.met) * boxes.unstable
        gradient -= boxes.side
        gradient *= z
        neurons = positive(now.neurons + adam.move(gradient, step, xp))
        neurons -= positive(neurons - 1) * boxes.unstable
        logits = now.logits
        if mix_adam is not None:
            excess = network.value(objective.functions, x, h)
            excess -= dot(excess, objective.multipliers(device, logits))[:, None]
            excess = xp.concatenate([excess, device.full((len(x), 1), -1)], 1)
            logits = logits + mix_adam.move(excess[device.arange(len(live))[:, None], objective.columns], step, xp)
            logits = (logits - xp.amax(logits, 1)[:, None]).clip(min=LEAST_LOGIT)
        now = Parameters(neurons, logits)
        shrink = len(going) < 0.8 * len(live)
        if shrink:
            boxes, objective, now, adam = (part.select(going) for part in (boxes, objective, now, adam))
            zbar = zbar[going]
            live, record, enough, mix_adam = live[going], record[going], enough[going], mix_adam and mix_adam.select(going)
        if shrink or mixing:
            goal = laid_out(network, objective.goal(device, now.logits))
    rounded = xp.round(best.neurons * SLOPE_ONE) / SLOPE_ONE
    return replace(best, z=zall, neurons=xp.where(unstable > 0, rounded, best.neurons))
