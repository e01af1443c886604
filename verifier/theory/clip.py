"""Shrinks an input box to where a plane below a sum of atoms is not above 0."""

from checker.statement.graph import Array
from verifier.device import Device
from verifier.theory.network import Network


def clip(device: Device, low: Array, high: Array, on_inputs: Array, room: Array, least: float) -> Array:
    """In place. `room` is how far the plane's least value is below 0. Returns which boxes were clipped.

    That is those that lose more than the `least` share of a side.
    """
    xp, width = device.xp, high - low
    cut = (width - room[:, None] / (abs(on_inputs) + 1e-30)).clip(min=0)
    clipped = (room >= 0) & (cut > least * width).any(1)
    low[:], high[:] = (
        xp.where(clipped[:, None] & (on_inputs < 0), xp.minimum(low + cut, high), low),
        xp.where(clipped[:, None] & (on_inputs > 0), xp.maximum(high - cut, low), high),
    )
    return clipped


def narrow_first_layer(network: Network, low: Array, high: Array) -> None:
    """In place, by intervals, which are exact for a layer that reads only the inputs."""
    xp, inputs, span, rows = network.device.xp, network.inputs, network.layers[0].span, network.layers[0].rows
    middle = (low[:, :inputs] + high[:, :inputs]) / 2 @ rows.weight.T + rows.bias
    spread = (high[:, :inputs] - low[:, :inputs]) / 2 @ abs(rows.weight).T
    if (slack := network.layer_slack(0, low, high)) is not None:
        spread += slack
    low[:, span], high[:, span] = xp.maximum(low[:, span], middle - spread), xp.minimum(high[:, span], middle + spread)
