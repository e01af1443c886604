"""A block's box, seen from a nearby origin.

Every rounding of a weight or a multiplier costs its size times that of a variable. So variables are measured from
an origin at their box, and the cost shrinks with the box. The origin is the point of the box nearest 0, moved
toward 0 until it is short. Seen from there a ReLU is still a ReLU: with dz = z - origin and
dh = relu(z) - relu(origin), dh = relu(dz) all over the box. The values h of a curve are measured in the same
way, from a point at their range.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from checker.arithmetic.arrays import negative, positive
from checker.arithmetic.tensors import (
    Arithmetic,
    Interval,
    Tensor,
    Weights,
    apply,
    beyond_high,
    enclose,
    errors,
    floor_sum,
)
from checker.records import record
from checker.statement.graph import Activation
from checker.sums.system import CURVED, Rows, System

if TYPE_CHECKING:
    from checker.curves.bends import Bent

OUTWARD = (np.floor, np.ceil)
SECOND_LIMB = 4096  # variables, from which a light unit is too coarse for the bias
CURVED_SHARE = 16  # a network with curves takes it so many times sooner


@record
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
    reach: Tensor  # at least |dh|, or for a curve |dz|
    mass: Tensor  # its sum
    alive: np.ndarray | None  # the ReLUs whose dh is not 0 at all the nodes, unless that is all of them
    lowest: Tensor  # h is not below it; only fit to be rounded
    curve: Bent | None


def activate(activation: Activation, tensor: Tensor) -> Tensor:
    return tensor.like(positive(tensor.ints)) if activation is Activation.RELU else tensor


def magnitude(interval: Interval) -> Tensor:
    low, high = interval
    return low.like(np.maximum(abs(low.ints), abs(high.ints)))


def summed(tensor: Tensor) -> Tensor:
    return tensor.like(tensor.ints.sum(1, keepdims=True))


def measured(arithmetic: Arithmetic, ends: Sequence[Tensor]) -> tuple[Tensor, list[Tensor]]:
    """The origin of the first of these intervals, and all of them as seen from there."""
    ends = arithmetic.fine(ends, OUTWARD * (len(ends) // 2))
    origin, shift = arithmetic.truncate(ends[0].like(np.minimum(positive(ends[0].ints), ends[1].ints)))
    return origin, [end.like(end.ints - shift) for end in ends]


def beyond(arithmetic: Arithmetic, ends: Sequence[Tensor], first: Tensor) -> Interval:
    """A second limb: the interval less the first, in a light unit of its own."""
    below, above = (enclose(arithmetic, [end, -first])[side] for side, end in enumerate(ends))
    below, above = arithmetic.light([below, above], OUTWARD)
    return below, above


def is_wide(system: System, block: int) -> bool:
    return system.precise or len(system.variables[block]) * (CURVED_SHARE if system.curved else 1) >= SECOND_LIMB


def framable(activation: Activation, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """For each node, whether its box is finite and inside the activation's domain."""
    if activation not in CURVED:
        return (np.isfinite(low) & np.isfinite(high)).all(1)
    from checker.curves.patch import SHAPES

    return np.all(SHAPES[activation].holds(low, high), axis=1)


def frame(system: System, block: int, box: Interval, centre: Interval | None) -> Frame:
    """The box has to be `framable`. The inputs have no rows, and so no centre. Their bias and slack are never read."""
    arithmetic, activation, wide = system.arithmetic, system.blocks[block].activation, is_wide(system, block)
    origin, ends = measured(arithmetic, [*box, *(centre or ())])
    light = arithmetic.light(ends, OUTWARD * (2 if centre else 1))
    (low, high), (least, most), rest, curve = light[:2], light[-2:], None, None
    if centre and wide:
        most, rest = least, beyond(arithmetic, ends[2:], least)
    if activation in CURVED:
        from checker.curves.bends import Bent

        curve = Bent(arithmetic, activation, box, origin, wide)
        image, heights, lowest = curve.image, curve.range, curve.heights[0]
    else:
        below, above = arithmetic.short([activate(activation, end) for end in ends[:2]], OUTWARD)
        image, heights, lowest = activate(activation, origin), (below, above), box[0]
    if activation is Activation.RELU:
        low, high = low.like(negative(low.ints)), activate(activation, high)
    reach = high if activation is Activation.RELU else magnitude((low, high))
    alive = (reach.ints != 0).any(0)
    return Frame(
        activation,
        origin,
        image,
        heights,
        (low, high),
        least,
        most.like(most.ints - least.ints),
        rest,
        reach,
        summed(reach),
        None if alive.all() or activation is not Activation.RELU else alive.nonzero()[0],
        lowest,
        curve,
    )


def at_origin(weights: Weights, image: Tensor) -> tuple[list[Tensor], list[Tensor]]:
    """The true weights times the source's image, as terms and spreads."""
    if not image.ints.any():
        return [], []
    terms = [apply(weights, limb, image) for limb in (weights.high, weights.low) if limb is not None]
    return terms, errors(weights, image.like(abs(image.ints)))


def centre(arithmetic: Arithmetic, rows: Rows, frames: Sequence[Frame]) -> Interval:
    """Bounds on z - sum(high weights * the sources' dh)."""
    terms, spreads = [rows.bias], [rows.slack]
    for weights in rows.weights:
        more_terms, more_spreads = at_origin(weights, frames[weights.source].image)
        terms += more_terms
        spreads += more_spreads
        if weights.low is not None or weights.error is not None:
            spreads += beyond_high(weights, magnitude(frames[weights.source].range))
    if rows.rounding is not None:
        spreads += rows.rounding.spreads(frames)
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
    if rows.signs is not None:
        least = rows.signs.raised(arithmetic, rows, frames, least)
    return least, -floor_sum(arithmetic, [-term for term in (centre[1], *middles, *radii)])


def propagate(system: System, inputs: Interval) -> list[Interval]:
    """A box for each block, from one for the inputs. The last is the first whose frame cannot be made, if any is."""
    arithmetic, boxes = system.arithmetic, [inputs]
    frames = [frame(system, 0, inputs, None)]
    for block, rows in enumerate(system.blocks[1:], 1):
        middle = centre(arithmetic, rows, frames)
        low, high = interval(arithmetic, rows, frames, middle)
        if rows.activation is Activation.INTEGER:
            from checker.curves.patch import numbers

            n = numbers(arithmetic)
            low, high = n.tensor(-n.floor(-n.of(low)), np.floor), n.tensor(n.floor(n.of(high)), np.ceil)
        boxes.append((low, high))
        if rows.activation in CURVED and not framable(rows.activation, low.floor(), high.ceil()).all():
            break
        frames.append(frame(system, block, boxes[-1], middle))
    return boxes
