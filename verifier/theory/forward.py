"""Bounds every variable at a batch of nodes by pushing affine forms through the graph's own operators.

A form is a centre, a few generators and a remainder. So a node costs a forward pass for each generator, where
back-substitution costs a backward pass for each neuron: the way to go when few inputs vary.
"""

import math
from dataclasses import replace

import numpy as np

from checker.arithmetic.arrays import host
from checker.readers.pruning import PARTIAL
from checker.records import record
from checker.statement.graph import Activation, Array
from verifier.device import Device
from verifier.theory.curves import CURVES, LINEAR, halves
from verifier.theory.envelope import band
from verifier.theory.floats import FloatBlock, FloatGraph
from verifier.theory.zonotope import slack

CROSSING = 1e-4  # of the largest value in a block
ROUNDING = 2e-6  # of a generator's largest entry: what the checker loses on each variable of a block


@record
class Forms:
    """One block's values at each node: within `rest` of centre + sum(t[g] * generator g), and within a box."""

    rows: Array  # [(1 + generators) * nodes, width]: the centres, then each generator. Those missing at the end are 0.
    rest: Array  # [nodes, width], as are the box's ends
    low: Array
    high: Array

    def stacked(self) -> Array:
        return self.rows.reshape(-1, *self.rest.shape)


@record
class Sweep:
    """What a forward pass did."""

    given: tuple[Array, Array]  # the boxes that it started from
    low: Array  # and those that it found
    high: Array
    generators: np.ndarray  # [generators, nodes]: the variable of each, the inputs first
    inputs: Array  # [generators, nodes]: those that are inputs
    spreads: dict[int, Array]  # for each nonlinear block, [inputs, nodes, width]: how far each of those moves its z
    undefined: Array  # [nodes]: where the inputs' box is seen to reach outside a curve's domain


def sweep(floats: FloatGraph, low: Array, high: Array, inputs: int, errors: int) -> Sweep:
    """So many of the widest inputs get generators, and of each block's largest errors."""
    device, starts, xp = floats.device, floats.graph.starts.tolist(), floats.device.xp
    given, (low, high) = (low, high), (device.empty(*low.shape[::-1]).T for _ in range(2))
    low[...], high[...] = given  # each block is now one run of memory
    x_low, x_high = low[:, : starts[1]], high[:, : starts[1]]
    forms, varied = with_generators(
        device, Forms((x_low + x_high) / 2, x_low * 0, x_low, x_high), (x_high - x_low) / 2, 0, inputs
    )
    live, named, spreads, count = {0: forms}, [host(varied)], {}, len(varied)
    undefined = device.zeros(len(low)) > 0
    for k, block in enumerate(floats.blocks[1:], 1):
        z, span = image(block, live), slice(starts[k], starts[k + 1])
        live = {source: forms for source, forms in live.items() if floats.last_reader.get(source, 0) > k}
        sizes = abs(z.stacked()[1:])
        if len(sizes):
            peaks = xp.amax(sizes, 2)
            z.rest[...] += ROUNDING * peaks.sum(0)[:, None]
            if not peaks.any():  # the inputs that vary do not reach this block
                z, sizes = replace(z, rows=z.rows[: len(low)]), sizes[:0]
        radius, centre = sizes.sum(0) + z.rest, z.stacked()[0]
        lo = xp.fmax(low[:, span], xp.fmax(z.low, centre - radius))
        hi = xp.fmin(high[:, span], xp.fmin(z.high, centre + radius))
        if block.activation is Activation.INTEGER:
            lo, hi = xp.ceil(lo - 1e-3), xp.floor(hi + 1e-3)
        if (lo > hi).any():  # ends that cross by no more than rounding belong to a point
            noise = lo - hi < CROSSING * xp.amax(abs(xp.nan_to_num(lo, neginf=0)), 1)[:, None]
            lo, hi = xp.where(noise, xp.minimum(lo, hi), lo), xp.where(noise, xp.maximum(lo, hi), hi)
        low[:, span], high[:, span] = lo, hi
        live[k] = Forms(z.rows, z.rest, lo, hi)
        if block.activation not in LINEAR:
            spreads[k] = sizes[: len(varied)]
            if block.activation in PARTIAL:
                undefined |= outside(block.activation, centre, radius, spreads[k].sum(0))
            live[k], chosen = with_generators(device, *activated(device, block.activation, live[k]), count, errors)
            named.append(starts[k] + host(chosen))
            count += len(chosen)
    return Sweep(given, low, high, np.concatenate(named), varied, spreads, undefined)


def outside(activation: Activation, centre: Array, radius: Array, by_inputs: Array) -> Array:
    """At two corners of the inputs' box a form is within its errors of its ends, so z surely gets that far."""
    reach = 2 * by_inputs - radius - CROSSING * (abs(centre) + radius)
    return (~CURVES[activation].defined(centre - reach, centre + reach) & (radius < math.inf)).any(1)


def image(block: FloatBlock, sources: dict[int, Forms]) -> Forms:
    """Of the block's affine function. The box is that of interval arithmetic."""
    parts = sorted((linear.apply(w, sources[k].rows) for k, linear, w in block.terms), key=len)
    rows = parts.pop()
    for part in parts:
        rows[: len(part)] += part
    read = {k: sources[k] for k, _, _ in block.terms}
    middle = block.linear({k: (h.low + h.high) / 2 for k, h in read.items()}) + block.bias
    spread = block.linear({k: (h.high - h.low) / 2 for k, h in read.items()}, absolute=True)
    rows[: len(middle)] += block.bias
    rest = block.linear({k: h.rest for k, h in read.items()}, absolute=True)
    if block.rounding:
        rounding = slack(block, sources)
        rest, spread = rest + rounding, spread + rounding
    return Forms(rows, rest, middle - spread, middle + spread)


def activated(device: Device, activation: Activation, z: Forms) -> tuple[Forms, Array]:
    """The forms along the default slopes, and how far the activation is from them. Takes z's memory."""
    lines, rows, rest = band(device.xp, activation, z.low, z.high), z.stacked(), z.rest
    rows *= lines.slope
    rest *= abs(lines.slope)
    if activation is Activation.PRODUCT:
        for first, second in halves(rows), halves(rest):
            first += second
            second *= 0
    rows[0] += lines.middle
    return Forms(z.rows, rest, lines.low, lines.high), lines.radius


def with_generators(device: Device, forms: Forms, radius: Array, earlier: int, most: int) -> tuple[Forms, Array]:
    """Adds ± radius. Each node's largest entries become generators, after so many earlier ones; returns which."""
    xp, (nodes, width) = device.xp, radius.shape
    count = min(most, int((radius > 0).sum(1).max())) if most else 0
    chosen = xp.argsort(-radius, 1)[:, :count].T if count else device.array(np.zeros((0, nodes), int))
    if count:
        rows, radius, each = (
            device.zeros(width, (1 + earlier + count) * nodes).T,
            device.copy(radius),
            device.arange(nodes),
        )
        rows[: len(forms.rows)] = forms.rows
        forms = Forms(rows, forms.rest, forms.low, forms.high)
        forms.stacked()[1 + earlier + device.arange(count)[:, None], each, chosen] = radius[each, chosen]
        radius[each, chosen] = 0
    return Forms(forms.rows, forms.rest + radius, forms.low, forms.high), chosen
