"""Tightens the hidden bounds at a batch of nodes, layer by layer."""

import os
from dataclasses import dataclass

from checker.graph import Array
from checker.arrays import positive, take
from verifier.theory.backsub import Relaxation, back_substitute, chords
from verifier.theory.network import Affine, Layer, Network


@dataclass(frozen=True)
class Tightened:
    """What was done in one layer."""

    layer: Layer
    relaxation: Relaxation | None  # of the layer, afterward
    sides: Array | None = None  # [nodes, neurons, 2]: the bounds that back-substitution improved
    node: Array | None = None  # for each neuron that was unstable: its node, its column,
    column: Array | None = None
    swing: Array | None = None  # and how far each input moves it


def tighten(network: Network, low: Array, high: Array) -> list[Tightened]:
    """In place. Intervals first, then back-substitution for the ReLUs that they leave unstable."""
    device, xp, inputs = network.device, network.device.xp, network.inputs
    centre, radius = (low + high) / 2, (high - low) / 2
    x_centre, x_radius = device.copy(centre[:, :inputs]), device.copy(radius[:, :inputs])
    done: list[Tightened] = []
    for layer in network.layers:
        middle, spread = layer.rows.at(centre), radius[:, layer.rows.sources] @ abs(layer.rows.weight).T
        lo, hi = xp.maximum(low[:, layer.span], middle - spread), xp.minimum(high[:, layer.span], middle + spread)
        step = Tightened(layer, None)
        if layer.relu:
            node, column = xp.where((lo < 0) & (hi > 0))
            weight, bias, sides = layer.rows.weight[column], layer.rows.bias[column], None
            if layer.rows.sources.stop <= inputs:  # intervals are exact here
                swing = abs(weight) * x_radius[node]
            else:
                both = xp.concatenate([node, node])
                goal = Affine(layer.rows.sources, xp.concatenate([weight, -weight]), xp.concatenate([bias, -bias]))
                planes = back_substitute(network, [earlier.relaxation for earlier in done], goal, both)
                value = planes.minimum(take(x_centre, both), take(x_radius, both)).reshape(2, -1)
                sides = improve(network, lo, hi, node, column, value[0], -value[1])
                swing = abs(planes.on_inputs).reshape(2, len(node), inputs).sum(0) * x_radius[node]
                if os.environ.get("RE"):
                    for met, earlier in zip(planes.met, done):
                        if earlier.swing is not None:
                            shares = device.zeros(*earlier.relaxation.slope.shape, inputs)
                            shares[earlier.node, earlier.column] = earlier.swing / (earlier.swing.sum(1, keepdims=True) + 1e-30)
                            err = abs(met).reshape(2, len(node), met.shape[1]).sum(0) * earlier.relaxation.intercept[node]
                            swing = swing + float(os.environ["RE"]) * (err[:, None] @ shares[node])[:, 0]
            chord, intercept = chords(lo, hi)
            slope = device.floats(hi > -lo)
            step = Tightened(layer, Relaxation(slope, chord - slope, intercept), sides, node, column, swing)
        done.append(step)
        low[:, layer.span], high[:, layer.span] = lo, hi
        lo, hi = (positive(lo), positive(hi)) if layer.relu else (lo, hi)
        centre[:, layer.span], radius[:, layer.span] = (lo + hi) / 2, (hi - lo) / 2
    return done


def improve(network: Network, low: Array, high: Array, node: Array, column: Array, below: Array, above: Array) -> Array:
    """Takes the new bounds that are worth a sum in the certificate, and returns which those are."""
    xp = network.device.xp
    old_low, old_high = low[node, column], high[node, column]
    least_gain = float(os.environ.get('LG',0.02)) * (old_high - old_low)
    use_low = (above > 0) & ((below > old_low + least_gain) | (below >= 0))
    use_high = (above < old_high - least_gain) | (above <= 0)
    low[node, column], high[node, column] = xp.where(use_low, below, old_low), xp.where(use_high, above, old_high)
    sides = network.device.zeros(*low.shape, 2) > 0
    sides[node, column, 0], sides[node, column, 1] = use_low, use_high
    return sides
