"""Gives each of the root's hard goals a family of facets, for its bounds to use in place of the chords.

A gap is measured against the mean cost of its bound's costliest chords, which is about what one split can gain.
"""

import math
from dataclasses import replace
from itertools import islice

import numpy as np

from checker.arithmetic.arrays import host, negative
from checker.budget import fold_bytes
from checker.format import steps
from checker.limits import MEMORY, OPEN_SHARE, Allowance
from checker.records import record
from verifier.device import Device
from verifier.proof.record import pack
from verifier.search.goals import Goal, Goals
from verifier.search.margins import margins
from verifier.search.run import Run
from verifier.search.strategy import Strategy
from verifier.theory.ascent import Parameters, ascend
from verifier.theory.dual import Boxes, evaluate
from verifier.theory.facets import Family
from verifier.theory.generators import Generators
from verifier.theory.network import Affine, Network
from verifier.theory.root import Root
from verifier.theory.separation import Separation

MOST_GOALS = 256
FEW_RELUS = 200  # below which the root's optimised slopes cost less than facets, and so are tried first
ASCENT = 10  # steps of Adam, to find the hard goals
COSTLIEST = 8  # chords
COVER = 0.97  # the share of the chords' cost whose ReLUs get facets
KEPT_BITS = np.uint32(0xFFFFF000)  # of a weight: the others would only fill the certificate
# Of gaps:
HARD = 2  # from which a family costs less than the splits that it saves
FIRST_HARD = 3  # likewise for the first, which brings the checker's fold with it
HOPELESS = 5  # from which, even with facets, a tree costs more than the next root
LEAST_GAIN = 0.4  # as a share of the gap
TO_SPARE = 0.1  # for a bound to stay above 0 once its facets are rounded
ROUNDS, PATIENCE, STALLED = 48, 8, 0.02  # of a separation: it ends early once so many rounds have gained so little


@record
class Target:
    """A goal, with its bound at the root."""

    atoms: tuple[int, ...]
    function: Affine
    slope: np.ndarray
    neurons: np.ndarray  # that are worth a facet
    unit: float  # of gaps
    gap: float


@record
class Faceted:
    network: Network
    families: list[steps.Family]
    hopeless: bool = False  # whether the attempt had better give way at once


def with_facets(run: Run, root: Root, goals: Goals, top: Goal, strategy: Strategy) -> Faceted:
    """The hardest goal is tried first, and says whether the others are worth it."""
    device, low, high = root.network.device, host(root.low), host(root.high)
    network = root.network if device.xp is np else root.network.to(Device())
    if not strategy.root_steps and network.size - network.inputs < FEW_RELUS:
        return Faceted(root.network, [])
    room = affordable(network, run.subject.allowance)
    targets = hard_goals(network, low, high, goals, top)[:room] if room else []
    if not targets or targets[0].gap < FIRST_HARD:
        return Faceted(root.network, [])
    generators = Generators(network, low, high, run.workers)
    hardest, gap = separated(generators, targets[0])
    hopeless = gap > HOPELESS and not strategy.shave_splits and strategy.patience < math.inf
    if hopeless or gap > (1 - LEAST_GAIN) * targets[0].gap:
        return Faceted(root.network, [], hopeless)
    raiser = Raiser(network.tiled(), low, high)

    def family(number: int) -> tuple[Family, steps.Family]:
        target = targets[number]
        separation, left = separated(generators, target) if number else (hardest, gap)
        if left > HARD:  # in a large tree, any ReLU may come to lean on its chord
            target = replace(target, neurons=np.arange(len(target.slope)))
            separation, _ = separated(generators, target)
        return raiser.family(number, target, separation)

    families, written = zip(*run.workers.map(family, range(len(targets))), strict=True)
    network = replace(raiser.network, facets=families)
    return Faceted(network if device.xp is np else network.to(device), list(written))


def affordable(network: Network, allowance: Allowance) -> int:
    """How many families the checker has room for."""
    if not network.layers:
        return 0
    kept = np.array([*(span.stop - span.start for span in network.spans), len(network.outputs.bias)])
    room, alone = min(allowance.bytes, MEMORY * 1e6) / OPEN_SHARE, fold_bytes(kept, 0)
    return max(0, int((room - alone) / (fold_bytes(kept, 1) - alone)))


def hard_goals(network: Network, low: np.ndarray, high: np.ndarray, goals: Goals, top: Goal) -> list[Target]:
    """Of the cases of the property's disjunction, if it has just one. The hardest comes first."""
    cases = goals.formula.ors[top.ors[0]] if len(top.ors) == 1 else ()
    aims = [top.branch(goals.formula, top.ors[0], case) for case in cases] if 0 < len(cases) <= MOST_GOALS else [top]
    if not (aims := [*{goal.atoms: goal for goal in aims if goal.atoms}.values()]):
        return []
    _, objective = goals.objective(network, np.array([goals.number(goal) for goal in aims]))
    logits = goals.even_logits(aims)
    start = Parameters(network.first_parameters(low, high).repeat(len(aims), 0), logits)
    boxes = Boxes.of(network, low, high)
    best, _ = ascend(network, boxes, objective, start, ASCENT, margins(network, boxes, low, high, 1))
    functions = objective.goal(network, best.logits)
    bound, targets = evaluate(network, boxes, functions, best.neurons), []
    for k, costs in enumerate(-negative(bound.met) * boxes.intercept):
        ranked, gap = np.sort(costs)[::-1], -float(bound.value[k])
        if 0 < HARD * (unit := float(ranked[:COSTLIEST].mean())) < gap < math.inf:
            neurons = np.flatnonzero(costs >= ranked[(ranked.cumsum() < COVER * ranked.sum()).sum()])
            targets.append(Target(aims[k].atoms, functions.select([k]), best.neurons[k], neurons, unit, gap / unit))
    return sorted(targets, key=lambda target: -target.gap)


def separated(generators: Generators, target: Target) -> tuple[Separation, float]:
    """With the gap that is left."""
    separation, gaps = Separation(generators, target.function, target.slope, target.neurons), list[float]()
    for value in islice(separation.bounds(), ROUNDS):
        gaps.append(-value / target.unit)
        if gaps[-1] < -TO_SPARE or (len(gaps) > PATIENCE and gaps[-1 - PATIENCE] - gaps[-1] < STALLED):
            break
    return separation, gaps[-1]


class Raiser:
    """Gives planes the constants that the checker will: those that put them above both phases of their ReLUs."""

    def __init__(self, network: Network, low: np.ndarray, high: np.ndarray) -> None:
        self.network, self.low, self.high = network, low, high
        self.before = [
            replace(network, variables=network.variables[: layer.span.start], layers=network.layers[:k], groups=None)
            for k, layer in enumerate(network.layers)
        ]

    def family(self, number: int, target: Target, separation: Separation) -> tuple[Family, steps.Family]:
        network, places, blocks = self.network, self.network.inputs + target.neurons, []
        weight, bias = np.zeros((len(places), network.size), np.float32), np.zeros(len(places), np.float32)
        for k, neurons, weights in separation.planes():
            weights, rows = (weights.view(np.uint32) & KEPT_BITS).view(np.float32), target.neurons.searchsorted(neurons)
            weight[rows, : weights.shape[1]], bias[rows] = -weights, -self.heights(k, places[rows], weights)
            variables, sources = pack(network.variables[places[rows]]), pack(self.before[k].variables)
            blocks.append(steps.Facets(variables=variables, sources=sources, weights=pack(-weights, "<f4")))
        family = Family(number, frozenset(target.atoms), Device(), network.spans, places, weight, bias, network.groups)
        return family, steps.Family(aim=list(target.atoms), blocks=blocks)

    def heights(self, k: int, places: np.ndarray, weights: np.ndarray) -> np.ndarray:
        before, low, high = self.before[k], self.low, self.high
        rows = self.network.layers[k].rows.select(places - before.size)
        boxes = Boxes.of(before, low[:, : before.size], high[:, : before.size])
        bias = -rows.bias - (0 if rows.slack is None else rows.slack)
        phases = Affine(rows.sources, weights, bias * 0), Affine(rows.sources, weights - rows.weight, bias)
        least = np.minimum(*(evaluate(before, boxes, phase, boxes.chord).value for phase in phases))
        return 2 * before.roughness * (high - low)[0, places] - least
