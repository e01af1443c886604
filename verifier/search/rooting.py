"""Bounds the hidden neurons at the root, in the way that an attempt asks for."""

from dataclasses import replace
from functools import partial

import numpy as np

from checker.certificate import Part
from checker.graph import Array
from verifier.search.assistance import ON_NEURONS, in_attempt, other_activations
from verifier.search.run import Run
from verifier.search.shaving import Shaver
from verifier.search.strategy import Rooting, Strategy, free_inputs
from verifier.theory import root, unfolded
from verifier.theory.floats import FloatGraph
from verifier.theory.network import Network
from verifier.theory.root import Folder, Root, Unstable


def bound_root(
    run: Run, strategy: Strategy, floats: FloatGraph, box: np.ndarray, groups: list[np.ndarray] | None
) -> Root:
    device, workers, problem = floats.device, run.workers, run.subject.problem
    low, high = (device.array(end[None]) for end in box)
    if strategy.rooting is Rooting.AT_EACH_NODE:
        return unfolded.dense(floats, low, high)
    if strategy.rooting is not Rooting.FOLD:
        return unfolded.bounded(floats, low, high, strategy.rooting is Rooting.BACKWARD, workers)
    free = free_inputs(problem)
    inputs = Network(device, free, len(free), groups=groups)
    chosen = shavers(run, strategy)
    shaver = partial(in_turn, chosen) if chosen else None
    return Folder(floats, inputs, strategy.root_steps, shaver, workers).fold(low, high)


def shavers(run: Run, strategy: Strategy) -> list[root.Shaver]:
    """What tightens each layer's bounds after back-substitution."""
    graph, found = run.subject.problem.graph, list[root.Shaver]()
    if strategy.shave_splits and not other_activations(graph):
        found.append(Shaver(graph, strategy, run.workers))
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
