"""Shrinks an input box to where a plane below a sum of atoms is not above 0."""

from checker.graph import Array
from verifier.device import Device


def clipped(device: Device, low: Array, high: Array, on_inputs: Array, room: Array) -> tuple[Array, Array]:
    """For each plane, its box. `room` is how far the plane's least value is below 0."""
    reach = room[:, None] / (abs(on_inputs) + 1e-30)
    xp = device.xp
    return xp.where(on_inputs < 0, xp.maximum(low, high - reach), low), xp.where(on_inputs > 0, xp.minimum(high, low + reach), high)
