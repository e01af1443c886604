"""Looks for an input at which the rows' slack alone breaks the property. No proof in float32 exists then."""

import numpy as np

from verifier.attack.judge import Judge
from verifier.attack.pgd import Leads
from verifier.search.goals import Goals
from verifier.theory.curves import activate
from verifier.theory.floats import FloatGraph

SHARE = 0.95  # of the predicted slack, so as to stay inside the checker's


def probe(floats: FloatGraph, goals: Goals, judge: Judge, found: list[Leads], varied: np.ndarray) -> None:
    """At the best lead, each row moves in the direction that helps the atoms that are not met."""
    leads = [part for part in found if len(part.goal)]
    if not leads or judge.undecidable:
        return
    part = min(leads, key=lambda part: part.excess.min())
    goal = goals.table[part.goal[best := part.excess.argmin()]]
    x = np.array(goals.box(goal)[:1], np.float64)
    x[0, varied] = part.x[best]
    (on_x, on_y, constant), values = goals.matrices(goal.atoms), floats.forward(x)
    unmet = (x @ on_x.T + values[-1] @ on_y.T + constant).clip(0)
    multipliers, h, sizes = floats.multipliers(values, unmet @ on_y), [x], {0: abs(x)}
    for k, block in enumerate(floats.blocks[1:], 1):
        z = block.linear(h) + block.bias - SHARE * np.sign(multipliers[k]) * block.slack(sizes)
        h.append(activate(block.activation, z, np))
        sizes[k] = abs(h[k])
    if (x @ on_x.T + h[-1] @ on_y.T + constant <= 0).all():
        judge.doubt(x[0], goal.cases, h[-1][0])
