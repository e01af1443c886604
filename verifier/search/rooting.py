"""Bounds the hidden neurons at the root, in the way that an attempt asks for."""

import numpy as np

from verifier.search.run import Run
from verifier.search.shaving import Shaver
from verifier.search.strategy import Rooting, Strategy, free_inputs
from verifier.theory import unfolded
from verifier.theory.floats import FloatGraph
from verifier.theory.network import Network
from verifier.theory.root import Folder, Root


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
    shaver = Shaver(problem.graph, strategy, workers) if strategy.shave_splits else None
    return Folder(floats, inputs, strategy.root_steps, shaver, workers).fold(low, high)
