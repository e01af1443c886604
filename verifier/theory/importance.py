"""Which hidden bounds are worth tightening, going by an attempt that gave way.

A ReLU's ends matter as far as open bounds lean on its chord: directly, or through the ends of later ReLUs. That is the
chain rule, so one walk from the last layer to the first finds it for all of them.
"""

from functools import partial

import numpy as np

from checker.arithmetic.arrays import host, negative
from checker.statement.graph import Array
from checker.workers import Workers, slices
from verifier.theory.backsub import Relaxation, back_substitute
from verifier.theory.curves import chords
from verifier.theory.network import Affine, Network, shifted, two_sided
from verifier.theory.zonotope import CHUNK

LEAK = 0.3  # of a coefficient that does not lean on the chord now, since other slopes and splits may turn it
MOST = 12  # times the mean effort, for one bound


def leaning(met: Array) -> Array:
    """How much sums with these coefficients on the ReLUs depend on their chords."""
    return LEAK * abs(met) - negative(met)


def efforts(network: Network, low: Array, high: Array, pull: np.ndarray, workers: Workers) -> np.ndarray:
    """[neurons, 2]: each end's share of the work, where the mean is 1. `pull` is how the open bounds lean."""
    device, spans = network.device, [shifted(layer.span, network.inputs) for layer in network.layers]
    chord, intercept = chords(low[:, network.inputs :], high[:, network.inputs :])
    slope, pull = device.floats(chord > 0.5), device.array(pull.copy())
    relaxations = [Relaxation(slope[:, span], (chord - slope)[:, span], intercept[:, span]) for span in spans]
    by_end = device.xp.stack([chord[0] ** 2, (1 - chord[0]) ** 2], 1)  # the intercept's derivatives

    def passed_on(k: int, rows: Affine, weight: Array, part: slice) -> tuple[Array, Array]:
        met = device.xp.concatenate(back_substitute(network, relaxations[:k], rows.select(part)).met, 1)
        return weight[part] @ leaning(met), weight[part] * (-negative(met) @ intercept[0, : met.shape[1]])

    worth = np.zeros((len(pull), 2))  # how much an end matters, times how much the relaxations before it cost it
    for k in range(len(spans) - 1, 0, -1):  # the first layer's ends are exact
        weight = (pull[spans[k], None] * by_end[spans[k]]).reshape(-1)
        work = partial(passed_on, k, two_sided(device, network.layers[k].rows), weight)
        leans, gains = zip(*workers.map(work, slices(len(weight), CHUNK)), strict=True)
        pull[: spans[k].start] += sum(leans)
        worth[spans[k]] = host(device.xp.concatenate(gains)).reshape(-1, 2)
    later = worth[spans[0].stop :]
    later[:] = (later / later.mean()).clip(max=MOST)
    return worth / later.mean()
