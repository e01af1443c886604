"""Finds the steps that `check-proof` would refuse for their memory, and has them cut into smaller ones."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from checker.budget import step_bytes
from checker.errors import Rejected
from checker.format.steps import Batch, Clause, Fold, Part, Shave, indices
from checker.limits import MEMORY, UNLIMITED, Allowance
from checker.statement.problem import Problem

STEP_SHARE = 4  # of the memory, which leaves room for the open nodes: they may take half


class Cutter:
    """Sees the steps in order, since a fold changes what a node costs."""

    def __init__(self, problem: Problem, allowance: Allowance) -> None:
        self.problem, self.widths = problem, np.diff(problem.graph.starts)
        self.most = int(min(allowance.bytes, MEMORY * 1e6) / STEP_SHARE)

    def fitting(self, step: Part) -> Iterator[Part]:
        pieces: list[Part] = []
        with suppress(Rejected):  # a malformed step of an old proof is left for the checker
            if isinstance(step, Fold):
                starts = self.problem.graph.starts
                self.widths = np.diff(starts if step.keep is None else np.sort(indices(step.keep)).searchsorted(starts))
            elif isinstance(step, Batch | Clause | Shave):
                pieces = self.cut(step)
        if pieces:
            for piece in pieces:
                yield from self.fitting(piece)
        else:
            yield step

    def cut(self, step: Batch | Clause | Shave) -> list[Part]:
        """Nothing if the step fits, or cannot be cut."""
        count = len(indices(step.variables if isinstance(step, Shave) else step.nodes))
        size = step_bytes(UNLIMITED, self.problem, self.widths, step, 1 if isinstance(step, Shave) else count)
        if count < 2 or size <= self.most:
            return []
        from verifier.proof.pieces import pieces  # few runs need it

        return pieces(step, count, max(1, count * self.most // size))
