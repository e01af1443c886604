"""Lines below and above curves and products, each steered by one parameter.

A parameter from 0 to 1 moves the point of contact along the box. Beyond that range it goes on tilting the line, which
is the same as a multiplier on the box's end: that is how a split is weighed.
"""

from __future__ import annotations

from dataclasses import fields, replace
from types import ModuleType
from typing import Protocol, Self

from checker.arithmetic.arrays import take
from checker.records import record
from checker.statement.graph import Activation, Array
from verifier.theory.curves import CURVES, LINEAR, Curve, chords, halves, padded

SECANTS = 10  # from each end, to find the slopes of a curve's envelopes
CURLED = 0.25  # on a narrower box, over which the value also moves less, a curve is taken to bend one way
NARROW = 1e-3  # relative to its distance from 0: a float32 chord of a narrower box is noise


@record
class Lines:
    """slope * z + lift is on the side of the activation that the sign of c asks for. A product sums two of these."""

    c: Array
    slope: Array
    lift: Array
    lever: Array  # the bound's gradient in the parameter is lever * (z - pivot)
    pivot: Array


@record
class Band:
    """Parallel lines at the checker's default slopes, and the range of the activated values."""

    slope: Array
    middle: Array  # of the two lifts
    radius: Array
    low: Array
    high: Array


class Envelope(Protocol):
    @property
    def gap(self) -> Array:
        """How far the lines can be from the activation."""

    @property
    def size(self) -> Array:
        """Of the ranges that the checker's roundings are charged on."""

    @property
    def height(self) -> Array:
        """Of the activated values, which our own roundings grow with."""

    def select(self, index: Array) -> Self: ...

    def excess(self, xp: ModuleType, z: Array) -> Array: ...

    def lines(self, xp: ModuleType, c: Array, parameter: Array) -> Lines: ...

    def gradient(self, xp: ModuleType, lines: Lines, z: Array) -> Array: ...

    def activate(self, xp: ModuleType, lines: Lines, z: Array) -> Array: ...


@record
class Elementwise:
    low: Array
    high: Array
    gap: Array
    size: Array
    height: Array

    def select(self, index: Array) -> Self:
        arrays = (field.name for field in fields(self) if field.type == "Array")
        return replace(self, **{name: take(getattr(self, name), index) for name in arrays})

    def excess(self, xp: ModuleType, z: Array) -> Array:
        """How far z is beyond the box."""
        return z - xp.minimum(xp.maximum(z, self.low), self.high)

    def gradient(self, xp: ModuleType, lines: Lines, z: Array) -> Array:
        return lines.lever * (z - lines.pivot)

    def activate(self, xp: ModuleType, lines: Lines, z: Array) -> Array:
        return lines.slope * z + lines.lift


@record
class Straight(Elementwise):
    """No activation, on variables that may be split."""

    whole: bool  # whether they are integers, which a split can fix

    def lines(self, xp: ModuleType, c: Array, parameter: Array) -> Lines:
        beyond, sign = parameter - parameter.clip(0, 1), xp.sign(c)
        pivot = xp.where(parameter > 0.5, self.high, self.low)
        tilt, lever = sign * beyond, abs(c) * (beyond != 0)
        if self.whole:  # any slope will do for a constant, and at first it passes nothing on
            fixed = self.low == self.high
            tilt, lever = xp.where(fixed, 4 * parameter - 3, tilt), xp.where(fixed, c, lever)
        return Lines(c, 1 + tilt, -tilt * pivot, lever, pivot)

    def gradient(self, xp: ModuleType, lines: Lines, z: Array) -> Array:
        """Inside its range the parameter does nothing, and heads for the end of the box that z is beyond."""
        return xp.where(lines.lever != 0, super().gradient(xp, lines, z), abs(lines.c) * self.excess(xp, z))


@record
class Curved(Elementwise):
    curve: Curve
    at_low: Array
    at_high: Array
    # The slopes of the lower envelope at the box's two ends, and those of the upper one.
    lower_first: Array
    lower_last: Array
    upper_first: Array
    upper_last: Array
    tilt: Array  # of the line, for each unit of the parameter beyond its range

    def lines(self, xp: ModuleType, c: Array, parameter: Array) -> Lines:
        below, inside = c > 0, parameter.clip(0, 1)
        first = xp.where(below, self.lower_first, self.upper_first)
        sweep = xp.where(below, self.lower_last, self.upper_last) - first
        sign = xp.asarray(below, dtype=c.dtype) * 2 - 1
        slope, beyond = first + inside * sweep + sign * self.tilt * (parameter - inside), parameter != inside
        lift, pivot = contact(xp, self.curve, slope, sign, (self.low, self.high), (self.at_low, self.at_high))
        return Lines(c, slope, lift, abs(c) * xp.where(beyond, self.tilt, abs(sweep)), pivot)


@record
class Product(Elementwise):
    """McCormick's planes and their mixtures. The first operand's parameter steers the lower, the other's the upper."""

    def lines(self, xp: ModuleType, c: Array, parameter: Array) -> Lines:
        c, (low_a, low_b), (width_a, width_b) = halves(c)[0], halves(self.low), halves(self.high - self.low)
        below = c > 0
        share = xp.where(below, *halves(parameter)).clip(0, 1)
        a, b = low_a + share * width_a, low_b + xp.where(below, share, 1 - share) * width_b
        lift = -a * b - xp.sign(c) * share * (1 - share) * width_a * width_b
        lever = xp.concatenate([abs(c) * width_b, c * width_a], 1)
        both, slope = xp.concatenate([c, c], 1), xp.concatenate([b, a], 1)
        return Lines(both, slope, padded(xp, lift), lever, (self.low + self.high) / 2)

    def gradient(self, xp: ModuleType, lines: Lines, z: Array) -> Array:
        gradient, below = xp.add(*halves(lines.lever * (z - lines.pivot))), halves(lines.c)[0] > 0
        return xp.concatenate([gradient * below, gradient * ~below], 1)

    def activate(self, xp: ModuleType, lines: Lines, z: Array) -> Array:
        return padded(xp, xp.add(*halves(lines.slope * z + lines.lift)))


def contact(
    xp: ModuleType, curve: Curve, slope: Array, sign: Array, box: tuple[Array, Array], values: tuple[Array, Array]
) -> tuple[Array, Array]:
    """The lift of the line of this slope that touches the curve from below (sign 1) or above (-1), and where."""
    z = xp.fmin(xp.fmax(curve.turning(xp, slope, sign, *box), box[0]), box[1])
    least = sign * (curve.value(xp, z) - slope * z)
    for end, value in zip(box, values, strict=True):
        here = sign * (value - slope * end)
        z, least = xp.where(here < least, end, z), xp.minimum(least, here)
    return sign * least, z


def chord(xp: ModuleType, curve: Curve, low: Array, high: Array, rise: Array) -> Array:
    middle, width = (low + high) / 2, high - low
    narrow = (width <= NARROW * abs(middle)) & (abs(rise) < CURLED)
    return xp.where(narrow, curve.derivative(xp, middle), rise / (width + 1e-30))


def band(xp: ModuleType, activation: Activation, low: Array, high: Array) -> Band:
    """Outside the activation's domain, the lifts and the range are NaN."""
    if activation is Activation.PRODUCT:
        (a, b), (radius_a, radius_b) = halves((low + high) / 2), halves((high - low) / 2)
        (low_a, low_b), (high_a, high_b) = halves(low), halves(high)
        corners = xp.stack([low_a * low_b, low_a * high_b, high_a * low_b, high_a * high_b])
        parts = -a * b, radius_a * radius_b, xp.amin(corners, 0), xp.amax(corners, 0)
        return Band(xp.concatenate([b, a], 1), *(padded(xp, part) for part in parts))
    curve = CURVES[activation]
    values = curve.value(xp, low), curve.value(xp, high)
    if activation is Activation.RELU:
        slope, intercept = chords(low, high)
        return Band(slope, intercept / 2, intercept / 2, *values)
    slope, one = chord(xp, curve, low, high, values[1] - values[0]), xp.ones_like(low)
    undefined = xp.where(curve.defined(low, high), 0 * one, xp.nan)

    def lifts(slope: Array) -> list[Array]:
        return [contact(xp, curve, slope, sign, (low, high), values)[0] + undefined for sign in (one, -one)]

    below, above = lifts(slope)
    ends = [xp.minimum(*values) + undefined, xp.maximum(*values) + undefined] if curve.monotone else lifts(0 * one)
    return Band(slope, (below + above) / 2, (above - below) / 2, *ends)


def envelope(xp: ModuleType, activation: Activation, low: Array, high: Array) -> Envelope:
    if activation in LINEAR:
        whole = activation is Activation.INTEGER
        return Straight(low, high, (high - low) * whole, high - low, abs(high), whole)
    lines = band(xp, activation, low, high)
    size, height = lines.high - lines.low + abs(lines.slope) * (high - low), abs(lines.high)
    if activation is Activation.PRODUCT:
        return Product(low, high, xp.concatenate([halves(lines.radius)[0]] * 2, 1), size, height)
    curve, width = CURVES[activation], high - low
    at_low, at_high = curve.value(xp, low), curve.value(xp, high)
    first, last = curve.derivative(xp, low), curve.derivative(xp, high)
    lower_first, upper_first = xp.minimum(first, lines.slope), xp.maximum(first, lines.slope)
    lower_last, upper_last = xp.maximum(last, lines.slope), xp.minimum(last, lines.slope)
    curled = xp.maximum(width, lines.high - lines.low) > CURLED
    for k in range(1, SECANTS) if not curve.bends_one_way and curled.any() else ():
        step = width * (k / SECANTS)
        value = curve.value(xp, low + step)
        first = xp.where(curled, (value - at_low) / step, lines.slope)
        last = xp.where(curled, (at_high - value) / (width - step), lines.slope)
        lower_first, upper_first = xp.minimum(lower_first, first), xp.maximum(upper_first, first)
        lower_last, upper_last = xp.maximum(lower_last, last), xp.minimum(upper_last, last)
    slopes, tilt = (lower_first, lower_last, upper_first, upper_last), (lines.high - lines.low) / (width + 1e-30)
    return Curved(low, high, 2 * lines.radius, size, height, curve, at_low, at_high, *slopes, tilt)
