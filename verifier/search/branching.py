"""Chooses the variable at which each open node is split."""

from dataclasses import dataclass

from checker.graph import Array
from checker.arrays import negative, take
from verifier.search.bounding import Bounded
from verifier.theory.dual import evaluate, laid_out
from verifier.theory.network import Affine, Network, shifted
from dataclasses import replace
import os

CANDIDATES = int(os.environ.get("CA", 4))
RELU_PREFERENCE = float(os.environ.get("RP", 0.5))


@dataclass(frozen=True)
class Decisions:
    variable: Array
    point: Array
    promise: Array  # how much of the bound's gap the relaxations account for


def decide(network: Network, bounded: Bounded, nodes: Array) -> Decisions:
    xp, inputs = network.device.xp, network.inputs
    error = (abs(bounded.bound.met) * float(os.environ.get('EP',1)) - negative(bounded.bound.met)*(1-float(os.environ.get('EP',1)))) * bounded.boxes.intercept
    error = xp.concatenate([error, network.device.zeros(len(error), 1)], 1)
    if not bounded.tightened:
        neuron = look_ahead(network, bounded, nodes)
        return Decisions(neuron + inputs, network.device.zeros(len(nodes)), error[nodes].sum(1))
    low, high = bounded.domains.low[nodes, :inputs], bounded.domains.high[nodes, :inputs]
    blame = blame_inputs(network, bounded, error)[nodes] * (high - low) / (2 * take(bounded.boxes.radius, nodes) + 1e-30)
    blame += float(os.environ.get('CW',1e-3)) * abs(bounded.bound.planes.on_inputs[nodes]) * (high - low) + 1e-12 * (high - low)
    each, error = network.device.arange(len(nodes)), error[nodes]
    axis, neuron = blame.argmax(1), error.argmax(1)
    on_relu = RELU_PREFERENCE * error[each, neuron] > blame[each, axis]
    middle = (low[each, axis] + high[each, axis]) / 2
    return Decisions(xp.where(on_relu, neuron + inputs, axis), middle * ~on_relu, error.sum(1))


def blame_inputs(network: Network, bounded: Bounded, error: Array) -> Array:
    """Shares each ReLU's relaxation error among the inputs, by how far each moves the neuron."""
    device = network.device
    blame = device.zeros(len(error), network.inputs)
    for step in bounded.tightened:
        if step.swing is not None:
            here = error[:, shifted(step.layer.span, network.inputs)]
            shares = device.zeros(*here.shape, network.inputs)
            shares[step.node, step.column] = step.swing**float(os.environ.get('PW',1)) / ((step.swing**float(os.environ.get('PW',1))).sum(1, keepdims=True) + 1e-30)
            blame += (here[:, None] @ shares)[:, 0]
    return blame


def look_ahead(network: Network, bounded: Bounded, nodes: Array) -> Array:
    """Of the ReLUs whose intercepts cost most, the one whose children's bounds are best after one backward pass."""
    device, xp = network.device, network.device.xp
    boxes, met = bounded.boxes.select(nodes), bounded.bound.met[nodes]
    if not met.shape[1]:
        return nodes * 0
    cost = (1e-3 * abs(met) + 1e-20 - negative(met)) * boxes.intercept
    mode = os.environ.get("SC", "t")
    z = bounded.z[nodes]
    h = (boxes.chord * z + boxes.intercept).clip(min=0)
    w = (1e-3 * abs(met) + 1e-20 - negative(met)) * boxes.unstable
    if mode == "min": cost = 0.02 * cost + w * (h - z.clip(min=0)).clip(min=0)
    if mode == "prod": cost = 0.02 * cost + w * (h * (h - z).clip(min=0)) ** 0.5
    if mode == "p": cost = w**float(os.environ.get("WA",1)) * (float(os.environ.get("TT",0.3)) * boxes.intercept + (h * (h - z).clip(min=0)) ** 0.5)
    if mode == "q": cost = w * (boxes.intercept * (0.01*boxes.intercept+(h * (h - z).clip(min=0)) ** 0.5))**0.5
    if mode == "mix": cost = cost + w * (h - z.clip(min=0)).clip(min=0)
    if mode == "abs": cost = abs(met) * boxes.intercept + 1e-20 * boxes.unstable
    if mode == "half": cost = (abs(met) - 2 * negative(met)) * boxes.intercept + 1e-20 * boxes.unstable
    goal = laid_out(network, Affine(bounded.goal.sources, bounded.goal.weight[nodes], bounded.goal.bias[nodes]))
    each, best, record = device.arange(len(nodes)), cost.argmax(1), device.full((len(nodes),), -xp.inf)
    boxes = replace(boxes, chord=device.copy(boxes.chord), intercept=device.copy(boxes.intercept), unstable=device.copy(boxes.unstable))
    neurons = bounded.domains.neurons[nodes]
    for _ in range(CANDIDATES if CANDIDATES > 1 else 0):
        pick = cost.argmax(1)
        eligible, saved = cost[each, pick] > 0, [part[each, pick] for part in (boxes.chord, boxes.intercept, boxes.unstable)]
        cost[each, pick] = boxes.intercept[each, pick] = boxes.unstable[each, pick] = 0
        values = []
        for phase in 0, 1:
            boxes.chord[each, pick] = phase
            values.append(evaluate(network, boxes, goal, neurons).value)
        boxes.chord[each, pick], boxes.intercept[each, pick], boxes.unstable[each, pick] = saved
        score = {"sum": values[0] + values[1], "max": xp.maximum(*values), "min": xp.minimum(*values)}[os.environ.get("LA", "sum")]
        better = eligible & (score > record)
        best, record = xp.where(better, pick, best), xp.where(better, score, record)
    return best
