"""The theory solver: bounds a batch of nodes, and says which are closed and by which sums."""

from dataclasses import dataclass, replace

from checker.arrays import dot
from checker.graph import Array
from verifier.search.frontier import Domains
from verifier.search.strategy import Strategy
from verifier.theory.ascent import Parameters, ascend
from verifier.theory.clip import clip, narrow_first_layer
from verifier.theory.cuts import Cuts, priced
from verifier.theory.dual import Bound, Boxes, Objective, evaluate
from verifier.theory.hidden import Tightened, tighten
from verifier.theory.network import Network

LIMB_NOISE = 2e-6  # of a coefficient times a width: room for the checker's roundings
FLOAT_NOISE = 3e-7  # of a coefficient times a magnitude: room for our own
CROSSING = 1e-4  # by how much, relative to their size, hidden bounds must cross for the checker's to cross too
STALLED_PACE = 0.6  # scales Adam's rates for each round in which a node has not been split


@dataclass(frozen=True)
class Bounded:
    strategy: Strategy
    domains: Domains  # with narrowed boxes and better parameters
    boxes: Boxes  # before clipping
    objective: Objective
    bound: Bound
    margin: Array  # how far above 0 the bound has to be, for the checker to find it above 0 too
    mean_z: Array
    closed: Array
    summed: Array  # where the bound goes into the certificate: it closes the node or clips it
    tightened: dict[int, Tightened]


def bound_nodes(
    network: Network,
    domains: Domains,
    objective: Objective,
    strategy: Strategy,
    steps: int,
    cuts: Cuts | None = None,
    edge: Array | None = None,
) -> Bounded:
    device, inputs, tightened = network.device, network.inputs, {}
    narrowing = strategy.retighten or strategy.clipping
    if narrowing:
        domains = replace(domains, low=device.copy(domains.low), high=device.copy(domains.high))
    if strategy.retighten:
        tightened = tighten(network, domains.low, domains.high)
    elif strategy.clipping:
        narrow_first_layer(network, domains.low, domains.high)
    low, high = domains.low, domains.high
    boxes = replace(Boxes.of(network, low, high), edge=edge)
    on_inputs = 2 * LIMB_NOISE * boxes.radius + FLOAT_NOISE * abs(boxes.centre)
    on_neurons = (LIMB_NOISE + network.roughness) * (high - low)[:, inputs:] + FLOAT_NOISE * abs(high[:, inputs:])

    def margin(bound: Bound) -> Array:
        noise = dot(abs(bound.planes.on_inputs), on_inputs) + dot(abs(bound.met), on_neurons)
        return strategy.caution * (noise + FLOAT_NOISE * abs(bound.planes.constant)) + 1e-30

    start = Parameters(domains.neurons * (boxes.unstable + abs(boxes.side)), domains.logits)
    pace = STALLED_PACE ** device.floats(domains.stalls)[:, None]
    best, mean_z = ascend(network, boxes, objective, start, steps, margin, pace, cuts)
    bound = evaluate(
        network, boxes, objective.goal(network, best.logits), best.neurons, priced(cuts, best.weights, boxes.unstable)
    )
    needed = margin(bound)
    summed = bound.value > needed
    closed = summed | (boxes.radius < 0).any(1)
    if narrowing:
        closed = closed | (low - high > CROSSING * strategy.caution * (abs(low) + abs(high)) + 1e-20).any(1)
        summed = summed | clip(device, low[:, :inputs], high[:, :inputs], bound.planes.on_inputs, needed - bound.value)
    domains = replace(domains, neurons=best.neurons, logits=best.logits)
    return Bounded(strategy, domains, boxes, objective, bound, needed, mean_z, closed, summed, tightened)
