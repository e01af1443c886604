"""Raises Lagrangian bounds by Adam on their slopes, their split multipliers and their mix of atoms.

A Lagrangian's gradient is read off the point that attains it, so no autograd is needed.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from types import ModuleType

from checker.arithmetic.arrays import dot, positive
from checker.format.steps import SLOPE_ONE
from checker.records import record
from checker.statement.graph import Array
from verifier.theory.cuts import Cuts, priced
from verifier.theory.dual import Batched, Bound, Boxes, Objective, evaluate, minimiser
from verifier.theory.network import Network

SLOPE_RATE = 0.35
SPLIT_RATE = 0.4  # relative to the coefficients around the split neuron
ENVELOPE_RATE = 0.15
PORTION_RATE = 0.2
MIX_RATE = 0.7
DECAY = 0.95  # of the rates, in each step
MOMENTUM = 0.7
SMOOTHING = 0.99
LEAST_LOGIT = -16.0
KEEP_GOING = 0.8  # a batch is compacted when a smaller share of it is still open


@record
class Parameters(Batched):
    neurons: Array  # an unstable neuron's slope, or a split one's multiplier
    logits: Array  # of the atoms' multipliers
    weights: Array | None = None  # the cuts' multipliers
    portions: Array = None  # of the ReLUs' negative coefficients, that go to their facets


@record
class Adam(Batched):
    rate: Array
    mean: Array  # the moments, as plain discounted sums
    square: Array

    @staticmethod
    def start(rate: Array) -> Adam:
        return Adam(rate, rate * 0, rate * 0 + 1e-30)

    def move(self, gradient: Array, step: int, xp: ModuleType) -> Array:
        """Takes the gradient's memory."""
        mean, square = self.mean, self.square
        mean *= MOMENTUM
        mean += gradient
        gradient *= gradient
        square *= SMOOTHING
        square += gradient
        move = xp.divide(mean, xp.sqrt(square, out=gradient), out=gradient)
        move *= self.rate
        move *= (
            DECAY ** (step - 1)
            * (1 - MOMENTUM)
            / (1 - MOMENTUM**step)
            * ((1 - SMOOTHING**step) / (1 - SMOOTHING)) ** 0.5
        )
        return move


def rates(network: Network, boxes: Boxes, bound: Bound, neurons: Array) -> Array:
    """A split's multiplier has the scale of the coefficients, which differs from network to network."""
    size, near = abs(bound.met), boxes.unstable + abs(boxes.side)
    size += (dot(size, near) / (near.sum(1) + 1e-9))[:, None] + 0.3 * neurons
    rate = SLOPE_RATE * boxes.unstable + SPLIT_RATE * abs(boxes.side) * size
    for span in network.bent.values():
        rate[:, span] = ENVELOPE_RATE
    return rate


def moved(
    network: Network, boxes: Boxes, bound: Bound, z: Array, neurons: Array, move: Callable[[Array], Array]
) -> Array:
    """The neurons' parameters after a move along the gradient, which is read off their z."""
    xp, gradient = network.device.xp, positive(bound.met) * boxes.unstable
    gradient -= boxes.side
    gradient *= z if boxes.edge is None else z - boxes.edge
    for k, span in network.bent.items():
        gradient[:, span] = boxes.envelopes[k].gradient(xp, bound.planes.lines[k], z[:, span])
    free = neurons + move(gradient)
    result = positive(free)
    result -= positive(result - 1) * boxes.unstable
    for k, span in network.bent.items():  # only a split, or a z beyond its box, takes a parameter out of its range
        out = (abs(neurons[:, span] - 0.5) > 0.5) | (boxes.envelopes[k].excess(xp, z[:, span]) != 0)
        result[:, span] = xp.where(out, free[:, span], free[:, span].clip(0, 1))
    return result


def ascend(
    network: Network,
    boxes: Boxes,
    objective: Objective,
    start: Parameters,
    steps: int,
    margin: Callable[[Bound], Array],
    pace: Array | float = 1.0,
    cuts: Cuts | None = None,
) -> tuple[Parameters, Array]:
    """Returns the best parameters seen, with slopes that a certificate can hold, and the neurons' mean z.

    The mean tends to the solution of the node's LP. A bound stops once it is safely above its margin.
    """
    device, xp = network.device, network.device.xp
    best, now, unstable = Parameters(device.copy(start.neurons), device.copy(start.logits)), start, boxes.unstable
    live, mean, mixing = device.arange(len(start.neurons)), start.neurons * 0, start.logits.shape[1] > 1
    goal = objective.goal(network, start.logits)
    bound = evaluate(network, boxes, goal, now.neurons, portions=now.portions)
    highest, enough = bound.value, 1.5 * margin(bound)
    adam, mix_adam = (
        Adam.start(rates(network, boxes, bound, now.neurons) * pace),
        Adam.start(now.logits * 0 + MIX_RATE * pace),
    )
    if cuts is not None:
        cut_adam, best = Adam.start(cuts.rate), replace(best, weights=cuts.rate * 0)
        now = replace(now, weights=cuts.rate * 0)
        bound = evaluate(network, boxes, goal, now.neurons, priced(cuts, now.weights, boxes.unstable))
    if boxes.family:
        facet_adam = Adam.start(now.portions * 0 + PORTION_RATE * pace)
        best = replace(best, portions=device.copy(now.portions))
    for step in range(1, steps + 1):
        (going,) = xp.where(~(highest > enough))
        if not len(going):
            break
        x, z, h, descent = minimiser(network, boxes, bound)
        mean[live] += z * (2 * step / (steps * (steps + 1)))
        neurons, logits = moved(network, boxes, bound, z, now.neurons, partial(adam.move, step=step, xp=xp)), now.logits
        if mixing:
            excess = network.value(objective.functions, x, h)
            excess -= dot(excess, objective.multipliers(device, logits))[:, None]
            logits = logits + mix_adam.move(objective.at_places(device, excess, -1), step, xp)
            logits = (logits - xp.amax(logits, 1)[:, None]).clip(min=LEAST_LOGIT)
        weights = bound.priced and positive(
            now.weights + cut_adam.move(bound.priced.excess(z, bound.met, bound.shift), step, xp)
        )
        portions = descent and (now.portions + facet_adam.move(descent.gradient(), step, xp)).clip(0, 1)
        now, compacting = Parameters(neurons, logits, weights, portions), len(going) < KEEP_GOING * len(live)
        if compacting:
            boxes, objective, now = boxes.select(going), objective.select(going), now.select(going)
            adam, mix_adam, live, highest, enough = (
                adam.select(going),
                mix_adam.select(going),
                live[going],
                highest[going],
                enough[going],
            )
            if cuts is not None:
                cuts, cut_adam = cuts.select(going), cut_adam.select(going)
            if descent:
                facet_adam = facet_adam.select(going)
        if compacting or mixing:
            goal = objective.goal(network, now.logits)
        bound = evaluate(network, boxes, goal, now.neurons, priced(cuts, now.weights, boxes.unstable), now.portions)
        (better,) = xp.where(bound.value > highest)
        highest[better] = bound.value[better]
        best.neurons[live[better]], best.logits[live[better]] = now.neurons[better], now.logits[better]
        if best.weights is not None and now.weights is not None:
            best.weights[live[better]] = now.weights[better]
        if descent:
            best.portions[live[better]] = now.portions[better]
    rounding = xp.round(best.neurons * SLOPE_ONE) / SLOPE_ONE - best.neurons
    portions = boxes.family and xp.round(best.portions * SLOPE_ONE) / SLOPE_ONE
    return Parameters(best.neurons + rounding * unstable, best.logits, best.weights, portions), mean
