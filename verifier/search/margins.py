"""Estimates by how much the checker's value of a sum may fall short of the search's."""

from collections.abc import Callable

import numpy as np

from checker.arithmetic.arrays import dot
from checker.statement.graph import Array
from verifier.theory.dual import Bound, Boxes
from verifier.theory.network import Network
from verifier.theory.root import ROUGHNESS

LIMB_NOISE = 2e-6  # of a coefficient times a width: room for the checker's roundings
FLOAT_NOISE = 3e-7  # of a coefficient times a magnitude: room for our own
LOOSER = 0.005  # of a node's errors, times the caution
NOISY_TERMS = 256  # beyond so many, our own roundings are taken to add up like random ones


def margins(network: Network, boxes: Boxes, low: Array, high: Array, caution: float) -> Callable[[Bound], Array]:
    """How far above 0 a bound on these boxes has to be, for the checker to find it above 0 too."""
    inputs, rough, own = network.inputs, LIMB_NOISE + network.roughness, FLOAT_NOISE
    sizes, heights = (high - low)[:, inputs:], abs(high[:, inputs:])
    if network.bent:  # the checker then has second limbs, and a block loses by its own live variables alone
        widths = np.array([layer.span.stop - layer.span.start for layer in network.layers])
        rough = network.device.array(np.repeat(LIMB_NOISE + ROUGHNESS / 2 * widths, widths))
        own *= min(1, NOISY_TERMS / network.size) ** 0.5
        sizes *= (high[:, inputs:] > 0) | ~network.relu
    for k, span in network.bent.items():
        sizes[:, span], heights[:, span] = boxes.envelopes[k].size, boxes.envelopes[k].height
    on_inputs = 2 * LIMB_NOISE * boxes.radius + FLOAT_NOISE * abs(boxes.centre)
    on_neurons = rough * sizes + own * heights

    def margin(bound: Bound) -> Array:
        noise = dot(abs(bound.planes.on_inputs), on_inputs) + dot(abs(bound.met), on_neurons)
        needed = caution * (noise + FLOAT_NOISE * abs(bound.planes.constant)) + 1e-30
        if network.bent and caution > 1:  # the checker's forms may have left wider boxes, and so larger errors
            needed += min(LOOSER * caution, 0.5) * network.device.xp.nan_to_num(dot(abs(bound.met), boxes.intercept))
        return needed

    return margin
