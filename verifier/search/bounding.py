"""The theory solver: bounds a batch of nodes, and says which are closed and by which sums."""

from dataclasses import dataclass, replace

from checker.graph import Array
from checker.arrays import dot
from verifier.search.frontier import Domains
from verifier.search.strategy import Strategy
from verifier.theory.backsub import back_substitute
from verifier.theory.clip import clipped
from verifier.theory.dual import LEAST_LOGIT, Bound, Boxes, Objective, Parameters, evaluate, optimise
from verifier.theory.hidden import Tightened, tighten
from verifier.theory.network import Affine, Network

import os
RELATIVE_MARGIN = float(os.environ.get("RM", 2e-6))  # of coefficient times width: room for the checker's roundings
FLOAT_MARGIN = 3e-7  # of coefficient times magnitude: room for float32's
LEAST_CLIP = 0.02  # the share of a side that is worth a sum in the certificate


@dataclass(frozen=True)
class Sums:
    """Sums of atoms for the certificate."""

    node: Array
    multipliers: Array
    slopes: Array
    offsets: Array


@dataclass(frozen=True)
class Bounded:
    domains: Domains  # with narrowed boxes and better parameters
    boxes: Boxes
    goal: Affine
    bound: Bound
    margin: Array
    closed: Array
    tightened: list[Tightened]
    sums: list[Sums]
    z: Array


def margins(domains: Domains, bound: Bound, strategy: Strategy) -> Array:
    """How far above 0 a bound has to be for the checker to find it so as well."""
    low, high, inputs = domains.low, domains.high, bound.planes.on_inputs.shape[1]
    noise = RELATIVE_MARGIN * (high - low) + FLOAT_MARGIN * abs(high)
    total = dot(abs(bound.planes.on_inputs), noise[:, :inputs]) + dot(abs(bound.met), noise[:, inputs:])
    return strategy.caution * (total + FLOAT_MARGIN * abs(bound.planes.constant)) + 1e-30


def bound_nodes(network: Network, domains: Domains, objective: Objective, strategy: Strategy, steps: int) -> Bounded:
    device, xp, inputs = network.device, network.device.xp, network.inputs
    low, high, neurons = device.copy(domains.low), device.copy(domains.high), domains.neurons
    tightened = tighten(network, low, high) if strategy.retighten else []
    domains, boxes = replace(domains, low=low, high=high), Boxes.of(network, low, high)
    neurons = xp.where(boxes.unstable > 0, xp.where(neurons < 0, device.floats(boxes.chord > 0.5), neurons), neurons.clip(min=0) * abs(boxes.side))

    def margin(bound: Bound) -> Array:
        return margins(domains, bound, strategy)

    best = optimise(network, boxes, objective, Parameters(neurons, domains.logits), steps, margin)
    goal = objective.goal(device, best.logits)
    bound = evaluate(network, boxes, goal, best.neurons)
    room = margin(bound) - bound.value
    closed, used = (room < 0) | (low[:, :inputs] > high[:, :inputs]).any(1), room < 0
    sums = []
    if strategy.retighten:
        # Only the widest gap between crossed bounds counts, since the checker's bounds differ in the last bits.
        closed = closed | (low - high > 1e-4 * strategy.caution * (abs(low) + abs(high)) + 1e-20).any(1)
        box = low[:, :inputs], high[:, :inputs]
        planes = [(bound.planes.on_inputs, room)]
        alone = single_atoms(network, boxes, objective, tightened, margin(bound))
        useful, closed = clip_inputs(network, box, [*planes, *(plane for plane, _ in alone)], closed)
        used = used | useful[0]
        for (_, multipliers), wanted in zip(alone, useful[1:], strict=True):
            (node,) = xp.where(wanted)
            slopes = device.floats(high[node, inputs:] > -low[node, inputs:])
            sums.append(Sums(node, multipliers[node], slopes, slopes * 0))
    (node,) = xp.where(used)
    offsets = best.neurons[node] * -boxes.side[node]
    sums.append(Sums(node, objective.multipliers(device, best.logits)[node], bound.slope[node], offsets))
    domains = replace(domains, neurons=best.neurons, logits=best.logits)
    return Bounded(domains, boxes, goal, bound, room + bound.value, closed, tightened, sums, best.z)


def single_atoms(network: Network, boxes: Boxes, objective: Objective, tightened: list[Tightened], margin: Array) -> list:
    """For each place in a conjunction, the plane below that atom alone, its room, and its multipliers."""
    device, width, found = network.device, objective.columns.shape[1], []
    for place in range(width if width > 1 and os.environ.get("SA", "0") == "1" else 0):
        logits = device.full(objective.columns.shape, -device.xp.inf)
        logits[:, place] = 0
        planes = back_substitute(network, [step.relaxation for step in tightened], objective.goal(device, logits))
        room = margin - planes.minimum(boxes.centre, boxes.radius)
        found.append(((planes.on_inputs, room), objective.multipliers(device, logits)))
    return found


def clip_inputs(network: Network, box: tuple[Array, Array], planes: list, closed: Array) -> tuple[list[Array], Array]:
    """In place. Returns at which nodes each plane was of use, and which nodes are closed now."""
    xp, (low, high) = network.device.xp, box
    old_low, old_high, useful = network.device.copy(low), network.device.copy(high), []
    for on_inputs, room in planes:
        new_low, new_high = clipped(network.device, old_low, old_high, on_inputs, room)
        gain = xp.maximum(new_low - low, high - new_high) > LEAST_CLIP * (old_high - old_low)
        wanted = ~closed & ((room < 0) | gain.any(1))
        low[wanted], high[wanted] = xp.maximum(low, new_low)[wanted], xp.minimum(high, new_high)[wanted]
        closed = closed | (wanted & ((room < 0) | (low > high).any(1)))
        useful.append(wanted)
    return useful, closed
