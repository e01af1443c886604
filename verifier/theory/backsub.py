"""Back-substitution: a plane below a linear function of the network's variables."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from checker.arithmetic.arrays import dot, negative, take
from checker.records import record
from checker.statement.graph import Array
from verifier.theory.cuts import shift_for
from verifier.theory.facets import Leaning
from verifier.theory.network import Affine, Network, shifted, within

if TYPE_CHECKING:
    from verifier.theory.envelope import Envelope, Lines


@record
class Relaxation:
    """Of a layer's ReLUs: slope * z <= relu(z) <= (slope + bend) * z + intercept."""

    slope: Array
    bend: Array
    intercept: Array
    offset: Array | None = None  # on the multipliers: it weighs the splits
    tilt: Array | None = None  # of the upper slopes, by cuts


@record
class Bent:
    """A layer's relaxation, before the signs of the coefficients on it are known."""

    envelope: Envelope
    parameter: Array


@record
class Planes:
    """on_inputs * x + constant"""

    on_inputs: Array
    constant: Array
    met: list[Array]  # for each layer that was passed, the coefficients on its activated values
    lines: dict[int, Lines]  # for the layers of curves and products
    loss: Array | float = 0.0  # what the rows' slack has taken off the constant

    def minimum(self, centre: Array, radius: Array) -> Array:
        return self.constant + dot(self.on_inputs, centre) - dot(abs(self.on_inputs), radius)


def back_substitute(
    network: Network,
    relaxations: Sequence[Relaxation | Bent | None],
    goal: Affine,
    node: Array | None = None,
    slack: Array | None = None,
    leaning: Leaning | None = None,
) -> Planes:
    """Goes through as many layers as have a relaxation, or None. Row r of the goal speaks of their row node[r]."""
    device, count, stop = network.device, len(goal.weight), network.spans[len(relaxations)].stop
    multipliers, constant, met = network.empty(count, stop - network.inputs), goal.bias, []
    lines = {}
    for k in reversed(range(len(relaxations) + 1)):
        span, c = network.spans[k], network.passed_to(k, multipliers)
        if within(span, goal.sources):
            own = goal.weight[:, shifted(span, goal.sources.start)]
            c = own if c is None else device.xp.add(c, own, out=c)
        elif c is None:
            c = device.zeros(count, span.stop - span.start)
        if leaning:
            c = c + leaning.passed_to(k)
        if k == 0:
            break
        relaxation, y = relaxations[k - 1], multipliers[:, shifted(span, network.inputs)]
        if isinstance(relaxation, Bent):
            line = lines[k - 1] = relaxation.envelope.lines(device.xp, c, relaxation.parameter)
            constant = constant + dot(line.c, line.lift)
            device.xp.multiply(line.c, line.slope, out=y)
            met.append(line.c)
            continue
        met.append(c)
        if relaxation is None:
            y[...] = c
            continue
        if leaning:
            c = leaning.rest(k, c)
        bent = negative(c)
        constant = constant + dot(bent, take(relaxation.intercept, node))
        bent *= take(relaxation.bend, node)
        if relaxation.offset is not None:
            bent += relaxation.offset
        if relaxation.tilt is not None:
            bent += shift_for(c, relaxation.slope + relaxation.bend, relaxation.tilt)
        device.xp.add(bent, c * take(relaxation.slope, node), out=y)
    constant = constant + multipliers @ network.bias[: stop - network.inputs]
    if leaning:
        constant += leaning.constant()
    if slack is None:
        return Planes(c, constant, met[::-1], lines)
    loss = dot(abs(multipliers), take(slack, node))
    return Planes(c, constant - loss, met[::-1], lines, loss)
