"""Chooses splits in a network of the graph's own operators, where anything nonlinear may be at fault (GenBaB)."""

import math

from checker.statement.graph import Activation, Array
from verifier.search.bounding import Bounded
from verifier.theory.forward import Sweep
from verifier.theory.network import shifted
from verifier.theory.unfolded import OperatorNetwork, fanned

NEURON_WEIGHT = 0.5  # of a neuron's error against an input's blame. An input split also tightens all hidden bounds.
UNDER_A_RELU = 0.05  # of the error of a line below a ReLU, which Adam has mostly taken out already
UNDEFINED = 1e25  # the error of a neuron that may be outside its domain
FINEST = 1e-12  # of the widths that are split
PATIENCE = 5  # rounds in which no neuron had an error, before any loose one is split
CLEAR = 100  # margins below 0, from which a bound is no near tie
S_SHAPED = Activation.SIGMOID, Activation.ERF, Activation.CUBE
STEPS = Activation.SIGN, Activation.FLOOR  # their jumps are split at the integers that copy them


def split_by_blame(network: OperatorNetwork, bounded: Bounded, errors: Array, nodes: Array) -> tuple[Array, Array]:
    """A variable and a point for each of the nodes."""
    xp, each = network.device.xp, network.device.arange(len(nodes))
    if not bounded.strategy.retighten and not network.fan_sources:  # only this split's own gain counts
        errors = errors * xp.where(network.relu & (bounded.bound.met > 0), UNDER_A_RELU, 1)
    weight = NEURON_WEIGHT if bounded.strategy.steps else 0  # it takes steps to find a split's multiplier
    scores = weight * on_variables(network, errors[nodes]) * (errors[nodes].sum(1) < UNDEFINED)[:, None]
    low, high = bounded.domains.low[nodes], bounded.domains.high[nodes]
    if bounded.swept is not None and len(bounded.swept.inputs):
        if any(layer.activation in STEPS for layer in network.layers):
            scores[:, network.inputs :] += on_jumps(network, errors[nodes], (high - low)[:, network.inputs :])
        inputs = bounded.swept.inputs[:, nodes]
        before = 2 * bounded.boxes.radius[nodes % len(bounded.boxes.radius), inputs]
        unclipped = (high[each, inputs] - low[each, inputs]) / (before + 1e-30)
        scores[each, inputs] = on_inputs(network, bounded.swept, errors)[:, nodes] * unclipped
    scores[:, : network.inputs] += 1e-20 * (high - low)[:, : network.inputs]  # if all else fails, the widest
    variable = xp.where(divisible(low, high), scores, -1).argmax(1)
    return variable, points(network, variable, low[each, variable], high[each, variable])


def divisible(low: Array, high: Array) -> Array:
    middle = (low + high) / 2
    return (low < middle) & (middle < high) & (high - low > FINEST)


def blamable(bounded: Bounded, errors: Array) -> Array:
    """Without a bound, the first neurons that may be outside their domains are at fault.

    No split helps at a point, or where the model is seen to be undefined.
    """
    low, high, inputs = bounded.domains.low, bounded.domains.high, bounded.boxes.centre.shape[1]
    unbounded = ~(abs(bounded.bound.value) < math.inf)
    # Atoms that face each other can cancel in the best mix. No neuron then has an error, yet a split of one may help.
    blind = (bounded.domains.stalls >= PATIENCE) & (-bounded.bound.value > CLEAR * bounded.margin)
    if blind.any():
        errors += bounded.boxes.intercept * (blind & ~(errors.sum(1) > bounded.margin))[:, None]
    if unbounded.any():
        first = ~(bounded.boxes.intercept < math.inf) & ((high - low)[:, inputs:] < math.inf)
        errors[unbounded] = 0
        curable = unbounded if bounded.swept is None else unbounded & ~bounded.swept.undefined
        errors[curable[:, None] & first] = UNDEFINED
    return errors * divisible(low[:, :inputs], high[:, :inputs]).any(1)[:, None]


def on_variables(network: OperatorNetwork, errors: Array) -> Array:
    """Each variable's own error, or that of the products or the fan that read it, where its split can be weighed."""
    scores = network.device.xp.concatenate([network.device.zeros(len(errors), network.inputs), errors], 1)
    for k, layer in enumerate(network.layers, 1):
        product = layer.activation is Activation.PRODUCT
        terms = network.floats.blocks[k].terms if product or fanned(network.floats.graph.blocks[k]) else []
        for source, linear, weights in terms:
            if source == 0 or network.layers[source - 1].bent:
                own = errors[:, shifted(layer.span, network.inputs)] / (2 if product else 1)
                scores[:, network.spans[source]] += linear.transpose(network.device.floats(weights != 0), own)
        if product or layer.activation in STEPS:
            scores[:, layer.span] = 0
    return scores


def on_jumps(network: OperatorNetwork, errors: Array, widths: Array) -> Array:
    """Input splits never get rid of a jump. So the fewer are left, the more of a node's error goes to each."""
    xp, whole = network.device.xp, network.among(lambda layer: layer.activation is Activation.INTEGER)
    jumps = xp.where(network.device.array(whole) & (widths < math.inf), widths, 0)
    share = errors.sum(1) / jumps.sum(1).clip(min=1)
    return (jumps > 0) * xp.where(errors.sum(1) < UNDEFINED, 2 * share, 0)[:, None]


def on_inputs(network: OperatorNetwork, swept: Sweep, errors: Array) -> Array:
    """[varying inputs, nodes]: each neuron's error is shared among the inputs by how far they move it."""
    blame = network.device.zeros(*swept.inputs.shape)
    for block, spread in swept.spreads.items():
        share = errors[:, shifted(network.spans[block], network.inputs)] / (spread.sum(0) + 1e-30)
        blame[: len(spread)] += network.device.xp.nan_to_num(spread * share).sum(2)
    return blame


def points(network: OperatorNetwork, variable: Array, low: Array, high: Array) -> Array:
    """The centre; or 0, for a ReLU and where a curve turns over near the centre; or between two integers."""
    xp, middle = network.device.xp, (low + high) / 2

    def among(*kinds: Activation) -> Array:
        flags = network.device.array(network.among(lambda layer: layer.activation in kinds))
        return flags[(variable - network.inputs).clip(min=0)] & (variable >= network.inputs)

    at_zero = (among(Activation.RELU) & (low < 0) & (high > 0)) | (among(*S_SHAPED) & (4 * abs(middle) < high - low))
    return xp.where(among(Activation.INTEGER), xp.floor(middle) + 0.5, middle * ~at_zero)
