"""Tightens the hidden bounds at a batch of nodes, layer by layer."""

from checker.arithmetic.arrays import positive, take
from checker.records import record
from checker.statement.graph import Array
from verifier.theory.backsub import Relaxation, back_substitute
from verifier.theory.curves import chords
from verifier.theory.network import Affine, Layer, Network

LEAST_GAIN = 0.01  # the share of a neuron's width that is worth a sum in the certificate


@record
class Widths:
    """What makes the bounds of a layer's unstable neurons as wide as they are."""

    node: Array  # of each such neuron, ascending
    column: Array
    by_inputs: Array  # [neurons, inputs]
    by_relus: dict[int, Array]  # for each earlier layer of ReLUs, [neurons, its width]: their relaxations' part


@record
class Tightened:
    """What was done in one layer of ReLUs."""

    relaxation: Relaxation  # afterward
    widths: Widths
    sides: Array | None  # [nodes, neurons, 2]: the bounds that back-substitution improved


def tighten(network: Network, low: Array, high: Array) -> dict[int, Tightened]:
    """In place. Intervals first, then back-substitution for the ReLUs that they leave unstable."""
    xp, inputs = network.device.xp, network.inputs
    centre, radius = (low + high) / 2, (high - low) / 2
    box = network.device.copy(centre[:, :inputs]), network.device.copy(radius[:, :inputs])
    done: dict[int, Tightened] = {}
    slacks: list[Array] = []
    for k, layer in enumerate(network.layers):
        rows = layer.rows
        middle, spread = (
            centre[:, rows.sources] @ rows.weight.T + rows.bias,
            radius[:, rows.sources] @ abs(rows.weight).T,
        )
        if (slack := network.layer_slack(k, low, high)) is not None:
            spread += slack
            slacks.append(slack)
        lo, hi = xp.maximum(low[:, layer.span], middle - spread), xp.minimum(high[:, layer.span], middle + spread)
        if layer.relu:
            earlier = [done[j].relaxation if j in done else None for j in range(k)]
            done[k] = tighten_relus(network, layer, earlier, slacks, box, lo, hi)
        low[:, layer.span], high[:, layer.span] = lo, hi
        lo, hi = (positive(lo), positive(hi)) if layer.relu else (lo, hi)
        centre[:, layer.span], radius[:, layer.span] = (lo + hi) / 2, (hi - lo) / 2
    return done


def tighten_relus(
    network: Network,
    layer: Layer,
    earlier: list[Relaxation | None],
    slacks: list[Array],
    box: tuple[Array, Array],
    low: Array,
    high: Array,
) -> Tightened:
    """In float32, `slacks` has that of each layer up to this one."""
    xp, (centre, radius) = network.device.xp, box
    node, column = xp.where((low < 0) & (high > 0))
    rows, count, sides = layer.rows.select(column), len(node), None
    if rows.sources.stop <= network.inputs:  # intervals are exact here
        widths = Widths(node, column, abs(rows.weight) * radius[node], {})
    else:
        both = xp.concatenate([node, node])
        goal = Affine(
            rows.sources, xp.concatenate([rows.weight, -rows.weight]), xp.concatenate([rows.bias, -rows.bias])
        )
        planes = back_substitute(network, earlier, goal, both, xp.concatenate(slacks[:-1], 1) if slacks[1:] else None)
        value = planes.minimum(take(centre, both), take(radius, both))
        if slacks:
            value -= slacks[-1][both % len(slacks[-1]), xp.concatenate([column, column])]
        sides = improve(network, low, high, node, column, value[:count], -value[count:])
        by_relus = {
            k: abs(met[:count]) * take(relaxation.intercept, node)
            for k, (met, relaxation) in enumerate(zip(planes.met, earlier, strict=True))
            if relaxation is not None
        }
        by_inputs = (abs(planes.on_inputs[:count]) + abs(planes.on_inputs[count:])) * radius[node] / 2
        widths = Widths(node, column, by_inputs, by_relus)
    (chord, intercept), slope = chords(low, high), network.device.floats(high > -low)
    return Tightened(Relaxation(slope, chord - slope, intercept), widths, sides)


def improve(network: Network, low: Array, high: Array, node: Array, column: Array, below: Array, above: Array) -> Array:
    """Takes the new bounds that are worth a sum in the certificate, and returns which those are."""
    xp = network.device.xp
    old_low, old_high = low[node, column], high[node, column]
    least_gain = LEAST_GAIN * (old_high - old_low)
    use_low = (above > 0) & ((below > old_low + least_gain) | (below >= 0))
    use_high = (above < old_high - least_gain) | (above <= 0)
    low[node, column], high[node, column] = xp.where(use_low, below, old_low), xp.where(use_high, above, old_high)
    sides = network.device.zeros(*low.shape, 2) > 0
    sides[node, column, 0], sides[node, column, 1] = use_low, use_high
    return sides
