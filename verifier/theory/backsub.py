"""Back-substitution: a plane below a linear function of the network's variables."""

from collections.abc import Sequence
from dataclasses import dataclass

from checker.arrays import dot, negative, positive, take
from checker.graph import Array
from verifier.theory.cuts import shift_for
from verifier.theory.network import Affine, Network, shifted, within


@dataclass(frozen=True)
class Relaxation:
    """Of a layer's ReLUs: slope * z <= relu(z) <= (slope + bend) * z + intercept."""

    slope: Array
    bend: Array
    intercept: Array
    offset: Array | None = None  # on the multipliers: it weighs the splits
    tilt: Array | None = None  # of the upper slopes, by cuts


@dataclass(frozen=True)
class Planes:
    """on_inputs * x + constant"""

    on_inputs: Array
    constant: Array
    met: list[Array]  # for each layer that was passed, the coefficients on its activated values

    def minimum(self, centre: Array, radius: Array) -> Array:
        return self.constant + dot(self.on_inputs, centre) - dot(abs(self.on_inputs), radius)


def chords(low: Array, high: Array) -> tuple[Array, Array]:
    """The slopes and intercepts of the least lines above the ReLUs."""
    top, bottom = positive(high), negative(low)
    slope = top / (top - bottom + 1e-30)
    return slope, -slope * bottom


def back_substitute(
    network: Network, relaxations: Sequence[Relaxation | None], goal: Affine, node: Array | None = None
) -> Planes:
    """Goes through as many layers as have a relaxation, or None. Row r of the goal speaks of their row node[r]."""
    device, count, stop = network.device, len(goal.weight), network.spans[len(relaxations)].stop
    multipliers, constant, met = device.empty(count, stop - network.inputs), goal.bias, []
    for k in reversed(range(len(relaxations) + 1)):
        span, c = network.spans[k], network.passed_to(k, multipliers)
        if within(span, goal.sources):
            own = goal.weight[:, shifted(span, goal.sources.start)]
            c = own if c is None else device.xp.add(c, own, out=c)
        elif c is None:
            c = device.zeros(count, span.stop - span.start)
        if k == 0:
            break
        met.append(c)
        relaxation, y = relaxations[k - 1], multipliers[:, shifted(span, network.inputs)]
        if relaxation is None:
            y[...] = c
            continue
        bent = negative(c)
        constant = constant + dot(bent, take(relaxation.intercept, node))
        bent *= take(relaxation.bend, node)
        if relaxation.offset is not None:
            bent += relaxation.offset
        if relaxation.tilt is not None:
            bent += shift_for(c, relaxation.slope + relaxation.bend, relaxation.tilt)
        device.xp.add(bent, c * take(relaxation.slope, node), out=y)
    return Planes(c, constant + multipliers @ network.bias[: stop - network.inputs], met[::-1])
