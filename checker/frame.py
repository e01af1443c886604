"""A block's box, seen from a nearby origin.

Every rounding of a weight or a multiplier costs its size times that of a variable. So variables are measured from
an origin at their box, and the cost shrinks with the box. The origin is the point of the box nearest 0, moved
toward 0 until it is short. Seen from there a ReLU is still a ReLU: with dz = z - origin and
dh = relu(z) - relu(origin), dh = relu(dz) all over the box.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from checker.arithmetic import Arithmetic, Interval, Tensor, Weights, enclose, floor_sum
from checker.arrays import negative, positive
from checker.graph import Activation
from checker.system import Rows, System

OUTWARD = (np.floor, np.ceil)
SECOND_LIMB = 4096  # variables, from which a light unit is too coarse for the bias


@dataclass(frozen=True)
class Frame:
    """One block at a batch of nodes. An array with one row speaks of all the nodes."""

    activation: Activation
    origin: Tensor  # of z
    image: Tensor  # of h, the activated z
    range: Interval  # of dh, short
    # In one light unit:
    box: Interval  # of dz; for a ReLU it is widened to hold 0
    bias: Tensor  # dz - sum(high weights * the sources' dh) is between bias and bias + slack
    slack: Tensor
    rest: Interval | None  # in a wide block it takes the slack's place, in a light unit of its own
    mass: Tensor  # at least sum(|dh|)
    alive: np.ndarray | None  # the ReLUs whose dh is not 0 at all the nodes, unless that is all of them


def activate(activation: Activation, tensor: Tensor) -> Tensor:
    return tensor.like(positive(tensor.ints)) if activation is Activation.RELU else tensor


def magnitude(interval: Interval) -> Tensor:
    low, high = interval
    return low.like(np.maximum(abs(low.ints), abs(high.ints)))


def frame(arithmetic: Arithmetic, activation: Activation, box: Interval, centre: Interval | None) -> Frame:
    """The inputs have no rows, and so no centre. Their bias and slack are never read."""
    ends = arithmetic.fine([*box, *(centre or ())], OUTWARD * (2 if centre else 1))
    origin, shift = arithmetic.truncate(ends[0].like(np.minimum(positive(ends[0].ints), ends[1].ints)))
    ends = [end.like(end.ints - shift) for end in ends]
    range_low, range_high = arithmetic.short([activate(activation, end) for end in ends[:2]], OUTWARD)
    light = arithmetic.light(ends, OUTWARD * (2 if centre else 1))
    (low, high), (least, most), rest = light[:2], light[-2:], None
    if centre and low.ints.shape[1] >= SECOND_LIMB:
        below, above = (enclose(arithmetic, [end, -least])[side] for side, end in enumerate(ends[2:]))
        below, above = arithmetic.light([below, above], OUTWARD)
        most, rest = least, (below, above)
    if activation is Activation.RELU:
        low, high = low.like(negative(low.ints)), activate(activation, high)
    reach = high if activation is Activation.RELU else magnitude((low, high))
    alive = (reach.ints != 0).any(0)
    return Frame(
        activation,
        origin,
        activate(activation, origin),
        (range_low, range_high),
        (low, high),
        least,
        most.like(most.ints - least.ints),
        rest,
        reach.like(reach.ints.sum(1, keepdims=True)),
        None if alive.all() or activation is not Activation.RELU else alive.nonzero()[0],
    )


def apply(weights: Weights, limb: Tensor, operand: Tensor) -> Tensor:
    return limb.product(operand, weights.linear.apply(limb.ints, operand.ints))


def errors(weights: Weights, size: Tensor) -> list[Tensor]:
    """What the error of the weights can add to a row, on an operand whose entries are at most this large."""
    if weights.error is None:
        return []
    return [weights.error.product(size, weights.error.ints * size.ints.sum(1, keepdims=True))]


def at_origin(weights: Weights, image: Tensor) -> tuple[list[Tensor], list[Tensor]]:
    """The true weights times the source's image, as terms and spreads."""
    if not image.ints.any():
        return [], []
    terms = [apply(weights, limb, image) for limb in (weights.high, weights.low) if limb is not None]
    return terms, errors(weights, image.like(abs(image.ints)))


def beyond_high(weights: Weights, size: Tensor) -> list[Tensor]:
    """Likewise, what all but the high weights can add."""
    low = [] if weights.low is None else [apply(weights, weights.low.like(abs(weights.low.ints)), size)]
    return low + errors(weights, size)


def centre(arithmetic: Arithmetic, rows: Rows, frames: Sequence[Frame]) -> Interval:
    """Bounds on z - sum(high weights * the sources' dh)."""
    terms, spreads = [rows.bias], [rows.slack]
    for weights in rows.weights:
        more_terms, more_spreads = at_origin(weights, frames[weights.source].image)
        terms += more_terms
        spreads += more_spreads
        if weights.low is not None or weights.error is not None:
            spreads += beyond_high(weights, magnitude(frames[weights.source].range))
    return enclose(arithmetic, terms, spreads)


def interval(arithmetic: Arithmetic, rows: Rows, frames: Sequence[Frame], centre: Interval) -> Interval:
    """Bounds on z by interval arithmetic."""
    middles, radii = [], []
    for weights in rows.weights:
        (low, high), limb = frames[weights.source].range, weights.high
        if low.ints.any() or high.ints.any():
            middles.append(apply(weights, limb, low.like(high.ints + low.ints)).halved())
            radii.append(apply(weights, limb.like(abs(limb.ints)), low.like(high.ints - low.ints)).halved())
    least = floor_sum(arithmetic, [centre[0], *middles, *(-radius for radius in radii)])
    return least, -floor_sum(arithmetic, [-term for term in (centre[1], *middles, *radii)])


def propagate(system: System, inputs: Interval) -> list[Interval]:
    """A box for each block, from one for the inputs."""
    arithmetic, boxes = system.arithmetic, [inputs]
    frames = [frame(arithmetic, Activation.IDENTITY, inputs, None)]
    for rows in system.blocks[1:]:
        middle = centre(arithmetic, rows, frames)
        boxes.append(interval(arithmetic, rows, frames, middle))
        frames.append(frame(arithmetic, rows.activation, boxes[-1], middle))
    return boxes
