"""Chooses the variable at which each open node is split."""

from dataclasses import replace

from checker.arithmetic.arrays import negative, positive, take
from checker.records import record
from checker.statement.graph import Array
from verifier.device import EFFICIENT_BATCH
from verifier.search.bounding import Bounded
from verifier.theory.dual import Batched, evaluate
from verifier.theory.network import Network, shifted
from verifier.theory.unfolded import OperatorNetwork

RELU_WEIGHT = 0.5  # of a ReLU's error against an input's blame. An input split also tightens all hidden bounds.


@record
class Decisions(Batched):
    variable: Array
    point: Array


def relaxation_errors(bounded: Bounded) -> Array:
    """The most that each neuron's relaxation can cost the bound."""
    errors = abs(bounded.bound.met) * bounded.boxes.intercept
    if not bounded.boxes.envelopes:
        return errors
    from verifier.search.blame import blamable  # only curved networks need it

    return blamable(bounded, errors)


def decide(network: Network, bounded: Bounded, nodes: Array) -> Decisions:
    """Each of the nodes has a ReLU with some error."""
    device, inputs = network.device, network.inputs
    if not len(nodes):
        return Decisions(nodes, device.zeros(0))
    if isinstance(network, OperatorNetwork) and (network.bent or bounded.swept):
        from verifier.search.blame import split_by_blame

        return Decisions(*split_by_blame(network, bounded, relaxation_errors(bounded), nodes))
    if bounded.strategy.choose is not None:
        return Decisions(inputs + bounded.strategy.choose(network, bounded, nodes), device.zeros(len(nodes)))
    if not bounded.tightened:
        scores = promise(bounded, nodes)
        neuron = look_ahead(network, bounded, nodes, scores) if bounded.strategy.look_ahead else scores.argmax(1)
        return Decisions(inputs + neuron, device.zeros(len(nodes)))
    low, high = bounded.domains.low[nodes, :inputs], bounded.domains.high[nodes, :inputs]
    errors, unclipped = relaxation_errors(bounded), (high - low) / (2 * take(bounded.boxes.radius, nodes) + 1e-30)
    blame, errors, each = (
        blame_inputs(network, bounded, errors)[nodes] * unclipped,
        errors[nodes],
        device.arange(len(nodes)),
    )
    axis, neuron = blame.argmax(1), errors.argmax(1)
    middle = (low[each, axis] + high[each, axis]) / 2
    on_input = (
        (blame[each, axis] > RELU_WEIGHT * errors[each, neuron])
        & (low[each, axis] < middle)
        & (middle < high[each, axis])
    )
    return Decisions(device.xp.where(on_input, axis, inputs + neuron), middle * on_input)


def blame_inputs(network: Network, bounded: Bounded, errors: Array) -> Array:
    """Passes each ReLU's error back to what makes its bounds wide: the inputs, and the errors of earlier ReLUs."""
    device, count = network.device, len(errors)
    blame = device.zeros(count, network.inputs)
    owed = {k: errors[:, shifted(network.layers[k].span, network.inputs)] for k in bounded.tightened}
    for k in reversed(bounded.tightened):
        widths = bounded.tightened[k].widths
        total = sum((part.sum(1) for part in widths.by_relus.values()), widths.by_inputs.sum(1))
        share = (owed[k][widths.node, widths.column] / (total + 1e-30))[:, None]
        blame += device.segment_sums(share * widths.by_inputs, widths.node, count)
        for earlier, part in widths.by_relus.items():
            owed[earlier] = owed[earlier] + device.segment_sums(share * part, widths.node, count)
    return blame


def promise(bounded: Bounded, nodes: Array) -> Array:
    """Estimates what splitting each ReLU gains, from how far the LP's solution lies above each of its two phases."""
    boxes, met, z = bounded.boxes.select(nodes), bounded.bound.met[nodes], bounded.mean_z[nodes]
    h = positive(boxes.chord * z + boxes.intercept)
    distance = 0.3 * boxes.intercept + (h * positive(h - z)) ** 0.5
    return (1e-3 * abs(met) - negative(met)) * distance * boxes.unstable


def candidates(network: Network) -> int:
    """In a small network a backward pass costs little beside the rest of a node, so more of them pay."""
    return 16 if network.weight_count() < 1 << 15 else 8 if network.weight_count() < 1 << 18 else 4


def look_ahead(network: Network, bounded: Bounded, nodes: Array, scores: Array) -> Array:
    """Of the most promising ReLUs, the one whose children's bounds are best after one backward pass."""
    device, xp, each, count = network.device, network.device.xp, network.device.arange(len(nodes)), candidates(network)
    picks, eligible = [], []
    for _ in range(count):
        picks.append(scores.argmax(1))
        eligible.append(scores[each, picks[-1]] > 0)
        scores[each, picks[-1]] = 0
    # A pass on few rows costs what a full one does, so each holds several children of every node.
    copies, room = 2 * count, max(device.batch_entries() // scores.shape[1], EFFICIENT_BATCH)
    while copies > 1 and copies * len(nodes) > room:
        copies //= 2
    rows, row = xp.concatenate([nodes] * copies), device.arange(copies * len(nodes))
    goal, neurons = (
        bounded.objective.select(rows).goal(network, bounded.domains.logits[rows]),
        bounded.domains.neurons[rows],
    )
    boxes, portions = bounded.boxes.select(rows), bounded.boxes.family and bounded.domains.portions[rows]
    boxes = replace(boxes, **{name: getattr(bounded.boxes, name)[rows] for name in ("chord", "intercept", "unstable")})
    neuron = xp.concatenate(picks * 2).reshape(-1, len(rows))
    active = device.floats(device.arange(2 * count * len(nodes)) >= count * len(nodes)).reshape(-1, len(rows))
    values = []
    for split, phase in zip(neuron, active, strict=True):
        pick = row, split
        saved = boxes.chord[pick], boxes.intercept[pick], boxes.unstable[pick]
        boxes.chord[pick], boxes.intercept[pick], boxes.unstable[pick] = phase, 0, 0
        values.append(evaluate(network, boxes, goal, neurons, portions=portions).value)
        boxes.chord[pick], boxes.intercept[pick], boxes.unstable[pick] = saved
    children = xp.concatenate(values).reshape(2, count, len(nodes))
    outlook = xp.amax(children, 0) + 0.1 * xp.amin(children, 0)  # a child that closes halves the tree
    return xp.stack(picks)[xp.where(xp.stack(eligible), outlook, -xp.inf).argmax(0), each]
