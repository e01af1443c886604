"""The theory solver: bounds a batch of nodes, and says which are closed and by which sums."""

from dataclasses import dataclass, replace
from typing import cast

from checker.arithmetic.arrays import dot
from checker.statement.graph import Array
from verifier.search.frontier import Domains
from verifier.search.strategy import Rooting, Strategy
from verifier.theory.ascent import Parameters, ascend
from verifier.theory.clip import clip, narrow_first_layer
from verifier.theory.cuts import Cuts, priced
from verifier.theory.dual import Bound, Boxes, Objective, evaluate
from verifier.theory.forward import Sweep, sweep
from verifier.theory.hidden import Tightened, tighten
from verifier.theory.network import Network
from verifier.theory.unfolded import OperatorNetwork

LIMB_NOISE = 2e-6  # of a coefficient times a width: room for the checker's roundings
FLOAT_NOISE = 3e-7  # of a coefficient times a magnitude: room for our own
CROSSING = 1e-4  # by how much, relative to their size, hidden bounds must cross for the checker's to cross too
SLACK_SHARE = 0.1  # of what float32 costs a bound: a relaxation that loses less is not worth splitting
REVIVED_LOGIT = -3.0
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
    swept: Sweep | None


def narrowed(
    network: Network, domains: Domains, strategy: Strategy
) -> tuple[Domains, dict[int, Tightened], Sweep | None]:
    """With the hidden neurons bounded again, and what was done for that."""
    domains = replace(domains, low=network.copy(domains.low), high=network.copy(domains.high))
    if network.bent or strategy.rooting is Rooting.FORWARD:
        floats, domains = cast(OperatorNetwork, network).floats, replace(domains, neurons=network.copy(domains.neurons))
        return domains, {}, sweep(floats, domains.low, domains.high, *strategy.generators)
    if strategy.retighten:
        return domains, tighten(network, domains.low, domains.high), None
    narrow_first_layer(network, domains.low, domains.high)
    return domains, {}, None


def revived(network: Network, objective: Objective, parameters: Parameters, nodes: Array) -> Parameters:
    """At these nodes, every atom gets some weight in the mix."""
    if objective.columns is None or not nodes.any():
        return parameters
    own, logits = (objective.columns < len(objective.functions.bias)) & nodes[:, None], parameters.logits
    return replace(parameters, logits=network.device.xp.where(own, logits.clip(min=REVIVED_LOGIT), logits))


def bound_nodes(
    network: Network,
    domains: Domains,
    objective: Objective,
    strategy: Strategy,
    steps: int,
    cuts: Cuts | None = None,
    edge: Array | None = None,
) -> Bounded:
    device, inputs, low, high = network.device, network.inputs, domains.low, domains.high
    clipping, tightened, swept = strategy.retighten or strategy.clipping, dict[int, Tightened](), None
    if network.bent and not clipping and (low == low[:1]).all() and (high == high[:1]).all():
        low, high = low[:1], high[:1]  # the cases of one disjunction, which share their envelopes
    elif network.bent or clipping:
        domains, tightened, swept = narrowed(network, domains, strategy)
        low, high = domains.low, domains.high
    boxes = replace(Boxes.of(network, low, high), edge=edge)
    on_inputs = 2 * LIMB_NOISE * boxes.radius + FLOAT_NOISE * abs(boxes.centre)
    on_neurons = (LIMB_NOISE + network.roughness) * (high - low)[:, inputs:] + FLOAT_NOISE * abs(high[:, inputs:])
    kept = boxes.unstable + abs(boxes.side)
    for k, span in network.bent.items():
        on_neurons[:, span], kept[:, span] = (LIMB_NOISE + network.roughness) * boxes.envelopes[k].size, 1

    def margin(bound: Bound) -> Array:
        noise = dot(abs(bound.planes.on_inputs), on_inputs) + dot(abs(bound.met), on_neurons)
        return strategy.caution * (noise + FLOAT_NOISE * abs(bound.planes.constant)) + 1e-30

    start = Parameters(domains.neurons * kept, domains.logits)
    if swept:  # an atom that the parent's mix had dropped gets another chance
        start = revived(network, objective, start, domains.stalls >= 0)
    pace = STALLED_PACE ** device.floats(domains.stalls)[:, None]
    best, mean_z = ascend(network, boxes, objective, start, steps, margin, pace, cuts)
    # The best mix may hold only atoms that no split would tighten. Splits that tighten the others can still help.
    best = revived(network, objective, best, domains.stalls == 2)
    bound = evaluate(
        network, boxes, objective.goal(network, best.logits), best.neurons, priced(cuts, best.weights, boxes.unstable)
    )
    needed = margin(bound)
    summed = bound.value > needed
    if network.bent and strategy.caution == 1:  # with no LP to go to, a bound that has stopped rising is worth a try
        summed = summed | ((domains.stalls > 0) & (bound.value > -needed))
    closed = summed | (boxes.radius < 0).any(1)
    if clipping or swept:
        closed = closed | (low - high > CROSSING * strategy.caution * (abs(low) + abs(high)) + 1e-20).any(1)
    if clipping:
        summed = summed | clip(device, low[:, :inputs], high[:, :inputs], bound.planes.on_inputs, needed - bound.value)
    domains = replace(domains, neurons=best.neurons, logits=best.logits)
    needed = needed + SLACK_SHARE * bound.planes.loss
    return Bounded(strategy, domains, boxes, objective, bound, needed, mean_z, closed, summed, tightened, swept)
