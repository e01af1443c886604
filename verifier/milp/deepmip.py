"""DeepMIP (Zelazny, Wu, Barrett and Katz): back-substitution that wins back its errors by MIPs of one layer each.

The lines that replace a layer's ReLUs each touch their own ReLU, but seldom all at one point. So their total error has
a least value above 0, which can be added to the bound.
"""

import math

import numpy as np

from verifier.milp.backends import Backends
from verifier.milp.encoding import Encoding, Functions, Relus
from verifier.theory.curves import chords

NODES = 100  # for each MIP


def deepmip(relus: Relus, function: Functions, slopes: np.ndarray, backends: Backends, mini: bool) -> float:
    """A lower bound on one function, if the solver is right. MiniMIP solves only the last MIP, on the first layer."""

    def least(layer: Relus, weight: np.ndarray) -> float:
        return Encoding(layer, Functions(weight[None], np.zeros(1))).least(backends, math.inf, NODES).bound

    c, constant, best = function.weight[0], function.bias[0], -math.inf
    for span in reversed(relus.layers[1:]):
        layer, met = relus.layer(span), c[span]
        chord, intercept = chords(relus.low[span], relus.high[span])
        y = met * np.where(met > 0, slopes[span.start - relus.free : span.stop - relus.free], chord)
        plane, lift = y @ layer.rows.weight, y @ layer.rows.bias + np.minimum(met, 0) @ intercept
        if not mini:
            best = max(best, constant + least(layer, c))
            constant += max(least(layer, np.pad(met, (span.start, 0)) - plane) - lift, 0)  # the error term
        c, constant = (c + plane)[: span.start], constant + lift
    return max(best, constant + least(relus.layer(relus.layers[0]), c))
