"""Bounds the hidden neurons at the root, in the way that an attempt asks for."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from checker.format.steps import Part
from checker.statement.graph import Array
from verifier.proof import record
from verifier.search.assistance import ON_NEURONS, in_attempt
from verifier.search.run import Run
from verifier.search.shaving import Shaver
from verifier.search.strategy import FEW_INPUTS, Rooting, Strategy, free_inputs, other_activations
from verifier.search.tree import Tree
from verifier.theory import root, unfolded
from verifier.theory.floats import FloatGraph
from verifier.theory.importance import efforts
from verifier.theory.network import Network
from verifier.theory.root import Folder, Root, Unstable

IDLE, IDLE_PATIENCE = 0.85, 16  # a root that leaves such a share of the gap has its search go on so many times as long


class Lessons:
    """What the attempts that gave way have found out for the next root."""

    def __init__(self, variables: int) -> None:
        self.groups: list[np.ndarray] | None = None  # of inputs, for tiles
        self.effort = np.full((variables, 2), np.nan, np.float32)  # that each end deserves
        self.root: Root | None = None  # with few inputs, the attempts share one
        self.gap = math.inf  # of the last attempt's first round

    def worth(self, tree: Tree) -> float:
        """The root's cost, as far as giving way goes. With facets, a root that has gained little promises little."""
        idle = tree.network.facets and tree.gaps and tree.gaps[0] > IDLE * self.gap
        return tree.root_cost * (IDLE_PATIENCE if idle else 1)

    def learn(self, tree: Tree) -> None:
        network = tree.network.tiled()
        self.groups, self.gap = network.groups, next(iter(tree.gaps), math.inf)
        if tree.pull is not None and len(network.layers) > 1:
            low, high = map(network.device.array, tree.root)
            self.effort[:] = np.nan  # the ReLUs that this root has settled have to be settled again
            self.effort[network.variables[network.inputs :]] = efforts(network, low, high, tree.pull, tree.workers)


def bound_root(run: Run, strategy: Strategy, floats: FloatGraph, box: np.ndarray, lessons: Lessons) -> Root:
    device, workers, problem = floats.device, run.workers, run.subject.problem
    low, high = (device.array(end[None]) for end in box)
    if strategy.rooting is Rooting.AT_EACH_NODE:
        return unfolded.dense(floats, low, high)
    if strategy.rooting is Rooting.FORWARD:
        return by_forms(floats, low, high, strategy)
    if strategy.rooting is not Rooting.FOLD:
        from verifier.theory import backward  # few runs need it

        steps = strategy.root_steps if strategy.rooting is Rooting.BACKWARD else None
        first = by_forms(floats, low, high, strategy) if strategy.root_errors else None
        return backward.bounded(floats, low, high, steps, workers, first)
    free = free_inputs(problem)
    inputs = Network(device, free, len(free), groups=lessons.groups)
    chosen = shavers(run, strategy, lessons)
    if len(free) <= FEW_INPUTS and not strategy.root_steps and not chosen:
        # A sum with slopes costs the checker two walks through the graph here, and far less at a node after the fold.
        if lessons.root is None or lessons.root.network.device is not device:
            lessons.root = Folder(floats, inputs, None, None, workers).fold(low, high)
        return lessons.root
    shaver = partial(in_turn, chosen) if chosen else None
    return Folder(floats, inputs, strategy.root_steps, shaver, workers).fold(low, high)


def shavers(run: Run, strategy: Strategy, lessons: Lessons) -> list[root.Shaver]:
    """What tightens each layer's bounds after back-substitution."""
    graph, found = run.subject.problem.graph, list[root.Shaver]()
    if strategy.shave_splits and not other_activations(graph):
        found.append(Shaver(graph, strategy, run.workers, lessons.effort))
    if techniques := in_attempt(run, strategy, ON_NEURONS):
        from verifier.milp.backends import Backends  # few runs need these
        from verifier.milp.stabilising import Stabiliser

        backends = Backends(run.options.solver, run.clock)
        found += [Stabiliser(technique, graph, backends, strategy.caution) for technique in techniques]
    return found


def in_turn(shavers: list[root.Shaver], neurons: Unstable) -> tuple[Array, list[Part]]:
    steps: list[Part] = []
    for shaver in shavers:
        ends, more = shaver(neurons)
        neurons, steps = replace(neurons, ends=ends), steps + more
    return neurons.ends, steps


def by_forms(floats: FloatGraph, low: Array, high: Array, strategy: Strategy) -> Root:
    """Where nodes have generators of their own, the root is just the first of them."""
    network, xp = unfolded.operators(floats, split_operands=not strategy.retighten), floats.device.xp
    far = floats.device.full((1, network.size - network.inputs), np.inf)
    low, high = xp.concatenate([low, -far], 1), xp.concatenate([high, far], 1)
    if strategy.retighten:
        return Root(network, low, high, None)
    from verifier.theory.forward import sweep  # few runs need it

    swept = sweep(floats, low, high, network.inputs, strategy.root_errors)
    return Root(network, swept.low, swept.high, [[record.root_sweep(swept)]])
