"""Neuron stabilisation: a solver says how far a hidden bound can move, and a tree of LPs proves it."""

import math
from dataclasses import dataclass

import numpy as np

from checker.arithmetic.arrays import host
from checker.format.steps import Part
from checker.statement.graph import Array, Graph
from verifier.milp.backends import Backends
from verifier.milp.deepmip import deepmip
from verifier.milp.encoding import Encoding, Functions, Relus
from verifier.milp.prover import Prover, forest_of
from verifier.options import Technique
from verifier.proof.shaved import shaving_steps
from verifier.search.shaving import Ends
from verifier.theory.root import Unstable

LP_NEURONS, MILP_NEURONS = 64, 8  # of a layer
NODES = 100  # of the solver, for a bound
SPLITS = 200  # of the proof of a bound


@dataclass(frozen=True)
class Stabiliser:
    technique: Technique
    graph: Graph
    backends: Backends
    caution: float

    def __call__(self, neurons: Unstable) -> tuple[Array, list[Part]]:
        """Returns better ends for the neurons that are nearest to stable, and the steps that prove them."""
        network, relus = neurons.network, Relus.of(neurons.network, neurons.low, neurons.high)
        if relus is None:
            return neurons.ends, []
        ends, old, slopes = Ends(neurons, self.caution), host(neurons.ends), host(neurons.slopes)
        functions, by_lp = Functions.of(neurons.rows, network.size), self.technique is Technique.LP_STABILISING
        unstable = np.flatnonzero(old.max(1) < 0)
        nearest = unstable[np.argsort(-old[unstable].max(1), kind="stable")][: LP_NEURONS if by_lp else MILP_NEURONS]
        bounds, trees = [], []
        for neuron in nearest:
            for bound in 2 * neuron + np.argsort(-old[neuron]):
                encoding, safety = Encoding(relus, functions[bound : bound + 1]), ends.safety[bound]
                target = min(self.estimate(encoding, slopes[bound], 3 * safety) - safety, 1.01 * safety)
                if ends.gains(bound, target - safety):
                    prover = Prover(encoding, self.backends, network.roughness, self.caution)
                    bounds.append(bound)
                    trees.append(prover.prove(target, 0 if by_lp else SPLITS, self.technique is Technique.MINIMIP))
                    if forest_of(trees[-1:])[0].best()[0] >= safety:  # it is stable, whatever its other end
                        break
        steps = ends.claim(np.array(bounds), forest_of(trees)[0], 1) if bounds else []
        return network.device.array(ends.values.reshape(-1, 2)), shaving_steps(neurons, self.graph, [steps])

    def estimate(self, encoding: Encoding, slopes: np.ndarray, enough: float) -> float:
        """The bound that is worth aiming at."""
        if self.technique is Technique.LP_STABILISING:
            return math.inf  # the LP is its own proof
        if self.technique is Technique.MILP_STABILISING:
            return encoding.least(self.backends, enough, NODES).bound
        return deepmip(encoding.relus, encoding.functions, slopes, self.backends, self.technique is Technique.MINIMIP)
