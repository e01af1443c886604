"""Adapts the steps of an old root to new weights.

Its `tighten` sums hold as they are, since the checker computes their bounds. But a fold has to keep the ReLUs that
have come loose, and shaved bounds have to move. And the old search stopped work on a ReLU once it was barely stable,
so many are now barely unstable. In a deep network that compounds, and so those are shaved again.
"""

from dataclasses import replace

import numpy as np

from checker.format.steps import Fold, Part, Shave, Step, indices, unpack, unpack_indices
from checker.statement.graph import Activation
from checker.statement.problem import Problem
from checker.tree.nodes import Nodes
from checker.tree.replay import Replay
from checker.workers import Workers
from verifier.proof.record import fold_step
from verifier.reuse.rows import FloatRows
from verifier.reuse.shaves import moved
from verifier.search.shaving import Shaver
from verifier.search.strategy import Strategy, free_inputs
from verifier.theory.ascent import Parameters, ascend
from verifier.theory.curves import chords
from verifier.theory.dual import Boxes, Objective
from verifier.theory.network import two_sided
from verifier.theory.root import Unstable

NEGLIGIBLE = 1e-3  # of a layer's relaxation error, for that of its loose ReLUs


class Adapter:
    def __init__(self, strategy: Strategy, workers: Workers) -> None:
        self.strategy, self.workers = strategy, workers
        self.float_rows: FloatRows | None = None
        self.unsettled = np.zeros(0, int)  # what the old fold kept, less what its shaves made stable

    def rows(self, replay: Replay) -> FloatRows:
        if self.float_rows is None or self.float_rows.system is not replay.theory.packed:
            self.float_rows = FloatRows(replay.theory)
        return self.float_rows

    def adapted(self, group: list[Step], replay: Replay) -> list[Step]:
        """A fold, or shaves with their trees. The checker has to have seen all earlier steps."""
        step, theory = group[0], replay.theory
        if not isinstance(step, Fold):
            for shave in (each for each in group if isinstance(each, Shave) and each.node == 0):
                variables = indices(shave.variables)
                settled = variables[unpack(shave.points, "<f4", variables.shape) == 0]
                self.unsettled = np.setdiff1d(self.unsettled, settled)
            return moved(group, replay, self.rows(replay), self.workers)
        if step.keep is None or not replay.open.holds([0]):
            return group
        self.unsettled = unpack_indices(step.keep, theory.problem.graph.starts[-1])
        widened = widened_fold(theory.problem, self.unsettled, theory.unfolded(replay.open.peek([0])))
        return [widened.model_copy(update={"families": step.families})]

    def shaved_again(self, replay: Replay) -> list[Part]:
        """The ReLUs of the present fold's last layer that used to be stable, and no longer are."""
        strategy, theory = self.strategy, replay.theory
        if (
            not strategy.shave_splits
            or theory.before_fold is None
            or theory.packed.curved
            or [*replay.open.places] != [0]
        ):
            return []
        whole = self.rows(replay).network
        if len(whole.layers) < 2 or not (last := whole.layers[-1]).relu:
            return []
        low, high = (np.hstack(ends).astype(np.float32) for ends in zip(*replay.open.peek([0]).boxes, strict=True))
        errors, variables = chords(low[0, last.span], high[0, last.span])[1], whole.variables[last.span]
        (loose,) = ((errors > 0) & np.isin(variables, self.unsettled, invert=True)).nonzero()
        if errors[loose].sum() <= NEGLIGIBLE * errors.sum():
            return []
        ends, before = np.stack([low[0, last.span], -high[0, last.span]], 1)[loose], slice(0, last.span.start)
        network = replace(whole, variables=whole.variables[before], layers=whole.layers[:-1])
        low, high, rows = low[:, before], high[:, before], two_sided(network.device, last.rows.select(loose))
        slopes = network.first_parameters(low, high).repeat(len(rows.bias), 0)
        start, never = Parameters(slopes, slopes[:, :0]), np.full(len(slopes), np.inf, np.float32)
        boxes = Boxes.of(network, low, high)
        best, _ = ascend(network, boxes, Objective(rows), start, strategy.root_steps, lambda _: never)
        neurons = Unstable(network, low, high, variables[loose], ends, rows, best.neurons)
        return Shaver(theory.problem.graph, strategy, self.workers)(neurons)[1][1:-1]  # on this fold, not a new one


def widened_fold(problem: Problem, keep: np.ndarray, root: Nodes) -> Fold:
    """Also keeps the inputs that can vary, and the unstable ReLUs up to the last block that is kept."""
    loose = [
        start + np.flatnonzero((low < 0) & (high > 0))
        for block, start, (low, high) in zip(problem.graph.blocks, problem.graph.starts, root.boxes, strict=False)
        if block.activation is Activation.RELU and start <= keep.max(initial=0)
    ]
    return fold_step(np.unique(np.concatenate([keep, free_inputs(problem), *loose])), problem.graph)
