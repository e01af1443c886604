"""Clauses over phases as cutting planes in a Lagrangian bound (GCP-CROWN, BICCOS).

A ReLU's indicator t is 1 where it is active. No violation takes all the phases of a clause, so there
signs . t + 1 - (the number of its active phases) <= 0. Multipliers on such rows put a price on each indicator.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from checker.arithmetic.arrays import negative
from checker.records import record
from checker.statement.graph import Array
from verifier.device import Device


@record
class Cuts:
    """A pool of cuts at a batch of nodes."""

    device: Device
    ids: np.ndarray  # of their lemmas
    signs: Array  # [cuts, neurons]: 1 for an active phase, and -1 for an inactive one
    constant: Array  # [cuts]
    rate: Array  # [nodes, cuts]: of Adam. It is 0 where a cut does not hold, or cannot bind.
    low: Array  # [nodes, neurons]
    high: Array

    def select(self, index: Array) -> Cuts:
        return replace(self, rate=self.rate[index], low=self.low[index], high=self.high[index])


@record
class Priced:
    """Cuts with their multipliers."""

    cuts: Cuts
    weights: Array
    price: Array  # of each indicator
    tilt: Array  # what a ReLU's multiplier would have to gain, for its two ends to cost the same again
    unstable: Array

    def gain(self, shift: Array) -> Array:
        """What the cuts add to each bound, whose ReLUs' multipliers have gained so much."""
        cuts = self.cuts
        either = cuts.device.xp.minimum(-shift * cuts.low, self.price - shift * cuts.high)
        return self.weights @ cuts.constant + (either * self.unstable + self.price * (cuts.low >= 0)).sum(1)

    def excess(self, z: Array, met: Array, shift: Array) -> Array:
        """The cuts' left-hand sides at the point that attains the bound, which are its gradient."""
        cuts, where, floats = self.cuts, self.cuts.device.xp.where, self.cuts.device.floats
        free = where(met < 0, ((z - cuts.low) / (cuts.high - cuts.low + 1e-30)).clip(0, 1), floats(z > 0))
        indicator = where(shift == self.tilt, free, floats(self.price < 0))
        return where(self.unstable > 0, indicator, floats(cuts.low >= 0)) @ cuts.signs.T + cuts.constant


def priced(cuts: Cuts | None, weights: Array, unstable: Array) -> Priced | None:
    if cuts is None:
        return None
    price = weights @ cuts.signs
    return Priced(cuts, weights, price, price * unstable / (cuts.high - cuts.low + 1e-30), unstable)


def shift_for(met: Array, chord: Array, tilt: Array) -> Array:
    """As much of the tilt as leaves the upper slope between 0 and 1."""
    pull = negative(met)
    return tilt.clip(pull * (1 - chord), -pull * chord)
