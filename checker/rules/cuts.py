"""Lemmas over the phases of ReLUs, as cuts in packed Farkas sums.

No violation meets all n assumptions of a lemma, so there the number that it meets, less n - 1, is at most 0. That
times a multiplier joins the sum: a constant, and a cost on one phase of each ReLU.
"""

from typing import Any

import numpy as np

from checker.arithmetic.arrays import host, only, take
from checker.arithmetic.tensors import Tensor
from checker.errors import Rejected
from checker.format.steps import ANY_INDEX, Cuts, unpack, unpack_indices
from checker.limits import MAX_LEMMAS
from checker.records import record
from checker.rules.lemma import literals, usable
from checker.statement.graph import Activation
from checker.sums.farkas import Visit, widened
from checker.sums.view import View
from checker.tree.theory import Theory


@record
class Phases:
    """The ReLUs of one block that the cuts mention."""

    columns: np.ndarray
    assumed: np.ndarray  # [2, cuts, columns]: 1 where a cut assumes z >= 0, and then where it assumes z <= 0


class CutCosts:
    def __init__(self, theory: Theory, view: View, step: Cuts, node: np.ndarray) -> None:
        """`node` is the place of each sum's node."""
        lemmas = unpack_indices(step.lemmas, ANY_INDEX, distinct=True)
        if not 0 < len(lemmas) <= MAX_LEMMAS:
            raise Rejected("cut", f"it needs from 1 to {MAX_LEMMAS} lemmas")
        floats = unpack(step.multipliers, "<f4", (len(node), len(lemmas)))
        if (floats < 0).any():
            raise Rejected("cut", "a multiplier is negative")
        assumed = literals(theory.lemmas.named(lemmas, "cut"))
        # Where a lemma may not be used its multiplier counts as 0, so a leaf can still close without it.
        floats = floats * usable(theory, lemmas, view.nodes, node[:, None], np.arange(len(lemmas)))
        self.view, self.arithmetic = view, view.system.arithmetic
        self.multipliers, _, _ = self.arithmetic.multipliers([self.arithmetic.lift(floats)], None)
        self.spare = np.bincount(assumed.owner, minlength=len(lemmas)) - 1.0
        self.blocks: dict[int, Phases] = {}
        for block, (places, columns) in view.system.locate(assumed.variables, "cut").items():
            if view.system.blocks[block].activation is not Activation.RELU or assumed.points[places].any():
                raise Rejected("cut", "a lemma assumes a bound that is not the phase of a ReLU")
            columns, column = np.unique(columns, return_inverse=True)
            self.blocks[block] = Phases(columns, np.zeros((2, len(lemmas), len(columns))))
            self.blocks[block].assumed[assumed.upper[places].astype(int), assumed.owner[places], column] = 1

    def terms(self, sums: slice, node: np.ndarray, visits: list[Visit]) -> list[Tensor]:
        """What the cuts add to the least values of these sums."""
        multipliers = self.multipliers.take(np.arange(sums.start, sums.stop))
        visited = {visit.block: visit for visit in visits}
        terms = [multipliers.like(-multipliers.ints @ self.spare[:, None])]
        for block, phases in self.blocks.items():
            active, inactive = (multipliers.like(multipliers.ints @ side) for side in phases.assumed)
            gains = self.gains(block, phases.columns, node, visited.get(block), active, inactive)
            (light,) = self.arithmetic.light([gains], [np.floor])
            terms.append(light.like(light.ints.sum(1, keepdims=True)))
        return terms

    def gains(
        self, block: int, columns: np.ndarray, node: np.ndarray, visit: Visit | None, active: Any, inactive: Any
    ) -> Tensor:
        """By how much these costs raise the least value of each ReLU's term. At 0 only the cheaper one is paid."""
        at_low = at_high = active.like(active.ints * 0)
        if visit is not None:
            low, high = (end.like(only(end.ints, columns)).take(node) for end in self.view.frames[block].box)
            width = len(self.view.system.variables[block])
            c, y = (only(widened(host(ints), visit.columns, width), columns) for ints in (visit.c.ints, visit.y))
            at_low, at_high = visit.c.product(low, -y * low.ints), visit.c.product(high, (c - y) * high.ints)
        parts = self.arithmetic.fine(
            [at_low, at_high, active, inactive, at_low, at_high], [np.floor] * 4 + [np.ceil] * 2
        )
        at_low, at_high, active, inactive, *before = (part.ints for part in parts)
        either = np.minimum(at_low.clip(max=0) + inactive, at_high.clip(max=0) + active)
        either -= np.minimum(*before).clip(max=0)
        least, most = (take(only(end, columns), node) for end in self.view.nodes.boxes[block])
        return parts[0].like(np.where(least >= 0, active, np.where(most <= 0, inactive, either)))
