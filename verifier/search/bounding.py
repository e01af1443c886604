"""The theory solver: bounds a batch of nodes, and says which are closed and by which sums."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from types import ModuleType
from typing import TYPE_CHECKING, cast

from checker.records import record
from checker.statement.graph import Array
from verifier.search.frontier import Domains
from verifier.search.margins import margins
from verifier.search.strategy import Rooting, Strategy
from verifier.theory.ascent import Parameters, ascend
from verifier.theory.clip import clip, narrow_first_layer
from verifier.theory.cuts import Cuts, priced
from verifier.theory.dual import Bound, Boxes, Objective, evaluate
from verifier.theory.hidden import Tightened, tighten
from verifier.theory.network import Network

if TYPE_CHECKING:
    from verifier.theory.forward import Sweep
    from verifier.theory.unfolded import OperatorNetwork

CROSSING = 1e-4  # by how much, relative to their size, hidden bounds must cross for the checker's to cross too
SLACK_SHARE = 0.1  # of what float32 costs a bound: a relaxation that loses less is not worth splitting
LEAST_CLIP = 0.02  # the share of a side that is worth a sum in the certificate
SWEPT_CLIP = 0.5  # likewise, where the sum needs the forms replayed too
REVIVED_LOGIT = -3.0
STALLED_PACE = 0.6  # scales Adam's rates for each round in which a node has not been split


@record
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

    def lasting(self, xp: ModuleType) -> Domains:
        """What an open node keeps. Forms are replayed only where a sum needs them, and elsewhere leave no bounds."""
        if self.swept is None:
            return self.domains
        domains, (low, high) = self.domains, self.swept.given
        if (clipped := (self.summed & ~self.closed)[:, None]).any():
            low, high = xp.where(clipped, domains.low, low), xp.where(clipped, domains.high, high)
        return replace(domains, low=low, high=high)


def narrowed(
    network: Network, domains: Domains, strategy: Strategy
) -> tuple[Domains, dict[int, Tightened], Sweep | None]:
    """With the hidden neurons bounded again, and what was done for that."""
    if network.bent or strategy.rooting is Rooting.FORWARD:
        from verifier.theory.forward import sweep  # a dense network of ReLUs never needs it

        swept = sweep(cast("OperatorNetwork", network).floats, domains.low, domains.high, *strategy.generators)
        return replace(domains, low=swept.low, high=swept.high, neurons=network.copy(domains.neurons)), {}, swept
    domains = replace(domains, low=network.copy(domains.low), high=network.copy(domains.high))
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


def boxed(network: OperatorNetwork, boxes: Boxes, objective: Objective, start: Parameters) -> Parameters:
    """Where it is better, a bound starts by ending at the boxes of what fans read: Adam is slow to get there."""
    xp, goal, neurons = network.device.xp, objective.goal(network, start.logits), network.copy(start.neurons)
    bound = evaluate(network, boxes, goal, neurons)
    for span in (network.bent[k] for k in network.fan_sources):
        neurons[:, span] = 0.5 - 1.5 * xp.sign(bound.met[:, span])
    better = evaluate(network, boxes, goal, neurons).value > bound.value
    return replace(start, neurons=xp.where(better[:, None], neurons, start.neurons))


def raised(
    network: Network,
    boxes: Boxes,
    objective: Objective,
    domains: Domains,
    steps: int,
    margin: Callable[[Bound], Array],
    cuts: Cuts | None,
    swept: bool,
) -> tuple[Parameters, Array]:
    """Better parameters than the nodes' own, and the neurons' mean z."""
    kept = boxes.unstable + abs(boxes.side)
    for span in network.bent.values():
        kept[:, span] = 1
    portions = boxes.family and domains.portions[:, : len(boxes.family.bias)]
    start = Parameters(domains.neurons * kept, domains.logits, portions=portions)
    if swept and not steps:  # each ReLU takes its slope of least area
        neurons = start.neurons + boxes.unstable * (network.device.floats(boxes.chord > 0.5) - start.neurons)
        return replace(start, neurons=neurons), None
    if swept:  # an atom that the parent's mix had dropped gets another chance
        start = revived(network, objective, start, domains.stalls >= 0)
    if network.bent and cast("OperatorNetwork", network).fan_sources:
        start = boxed(cast("OperatorNetwork", network), boxes, objective, start)
    pace = STALLED_PACE ** network.device.floats(domains.stalls)[:, None]
    best, mean_z = ascend(network, boxes, objective, start, steps, margin, pace, cuts)
    # The best mix may hold only atoms that no split would tighten. Splits that tighten the others can still help.
    return revived(network, objective, best, domains.stalls == 2), mean_z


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
    family = objective.family if cuts is None and domains.portions is not None else None  # cuts tilt only chords
    boxes = replace(Boxes.of(network, low, high), edge=edge, family=family)
    margin = margins(network, boxes, low, high, strategy.caution)
    best, mean_z = raised(network, boxes, objective, domains, steps, margin, cuts, swept is not None)
    goal, prices = objective.goal(network, best.logits), priced(cuts, best.weights, boxes.unstable)
    bound = evaluate(network, boxes, goal, best.neurons, prices, best.portions)
    needed = margin(bound)
    summed = bound.value > needed
    if network.bent and strategy.caution == 1:  # with no LP to go to, a bound that has stopped rising is worth a try
        summed = summed | ((domains.stalls > 0) & (bound.value > -needed))
    closed = summed | (boxes.radius < 0).any(1)
    if (clipping or swept) and (low > high).any():
        closed = closed | (low - high > CROSSING * strategy.caution * (abs(low) + abs(high)) + 1e-20).any(1)
    if clipping:
        room, least = needed - bound.value, SWEPT_CLIP if swept else LEAST_CLIP
        summed = summed | clip(device, low[:, :inputs], high[:, :inputs], bound.planes.on_inputs, room, least)
    domains = replace(domains, neurons=best.neurons, logits=best.logits)
    if family:
        unused = domains.portions[:, len(family.bias) :]
        domains = replace(domains, portions=device.xp.concatenate([best.portions, unused], 1))
    needed = needed + SLACK_SHARE * bound.planes.loss
    return Bounded(strategy, domains, boxes, objective, bound, needed, mean_z, closed, summed, tightened, swept)
