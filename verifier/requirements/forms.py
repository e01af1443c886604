"""Requirements that many models share. Inputs are in the user's units, as `offset` and `scale` define them."""

from collections.abc import Sequence
from copy import copy
from pathlib import Path
from typing import Any

from checker.errors import InputError
from verifier.attack.runtime import Session
from verifier.requirements.arrays import Array
from verifier.requirements.expressions import Expression, Number
from verifier.requirements.requirement import Requirement

Output = str | Sequence[str] | None


def robustness(
    model: str | Path,
    point: Any,
    radius: Number,
    *,
    label: int | None = None,
    lowest: bool = False,
    clip: Sequence[Number] | None = None,
    offset: Any = 0,
    scale: Any = 1,
    output: Output = None,
) -> Requirement:
    """While no input is further than `radius` from `point`, output `label` is above every other one.

    With `lowest`, it is below them. The label is by default the model's own at the point. No input leaves the range
    `clip`. For a normalised image, `offset` is the mean and `scale` the standard deviation.
    """
    return Ball(Requirement(model, output=output), point, label, lowest, clip, offset, scale).requirement(radius)


def monotonicity(
    model: str | Path,
    lower: Any,
    upper: Any,
    *,
    cause: int,
    effect: int = 0,
    increasing: bool = True,
    step: Number = 0,
    tolerance: Number = 0,
    offset: Any = 0,
    scale: Any = 1,
    output: Output = None,
) -> Requirement:
    """Raising input `cause` alone, by `step` or more, never lowers output `effect` by more than `tolerance`.

    Unless `increasing`, it never raises it. Both points lie between `lower` and `upper`.
    """
    verb = "lowers" if increasing else "raises"
    title = f"Raising input {cause} alone, by {step} or more, never {verb} output {effect} by more than {tolerance}."
    requirement = Requirement({"f": model, "g": model}, title, output=output)
    (x, y), (raised, result) = (
        _boxed(requirement, network, suffix, lower, upper, offset, scale) for network, suffix in (("f", ""), ("g", "'"))
    )
    if not (0 <= cause < len(x) and 0 <= effect < len(y)):
        raise InputError(f"cause and effect must count from 0 among the model's {len(x)} inputs and {len(y)} outputs")
    requirement.assume(
        raised[i] >= x[i] + _size("step", step) if i == cause else raised[i] == x[i] for i in range(len(x))
    )
    change, slack = result[effect] - y[effect], _size("tolerance", tolerance)
    requirement.ensure(change >= -slack if increasing else change <= slack)
    return requirement


def equivalence(
    model: str | Path,
    other: str | Path,
    lower: Any,
    upper: Any,
    *,
    tolerance: Number,
    offset: Any = 0,
    scale: Any = 1,
    output: Output = None,
) -> Requirement:
    """At every input between `lower` and `upper`, no output of the two models differs by more than `tolerance`."""
    title = f"On the same input, no output of the two networks differs by more than {tolerance}."
    requirement = Requirement({"f": model, "g": other}, title, output=output)
    sizes = [[requirement.interface.side(name, is_output).size for is_output in (False, True)] for name in "fg"]
    if sizes[0] != sizes[1]:
        raise InputError(f"the models differ in their numbers of inputs and outputs: {sizes[0]} and {sizes[1]}")
    x, y = _boxed(requirement, "f", "", lower, upper, offset, scale)
    same = requirement.inputs(
        "x'", requirement.interface.side("f", False).shape, offset=offset, scale=scale, network="g"
    )
    requirement.assume(same.reshape(-1) == x)
    requirement.ensure((requirement.outputs("y'", len(y), network="g") - y).near(0, _size("tolerance", tolerance)))
    return requirement


class Ball:
    """Local robustness, at a radius that is still to be chosen."""

    def __init__(
        self,
        blank: Requirement,
        point: Any,
        label: int | None,
        lowest: bool,
        clip: Sequence[Number] | None,
        offset: Any,
        scale: Any,
    ) -> None:
        self.unbounded, self.centre, self.lowest, self.offset, self.scale = blank, Array(point), lowest, offset, scale
        self.model, self.clip = blank.interface.models[""], None if clip is None else Array(clip)
        if self.centre.items.size != self.model.graph.inputs:
            raise InputError(f"the point has {self.centre.items.size} entries, not {self.model.graph.inputs}")
        if self.clip is not None:
            least, most = self.clip
            if not all(_below(least, entry) and _below(entry, most) for entry in self.centre.items.flat):
                raise InputError(f"the point does not lie between {least} and {most}, to which inputs are clipped")
        self.x, y = blank.inputs("x", self.centre.shape, offset=offset, scale=scale), blank.outputs("y").reshape(-1)
        if label is None:
            scores = Session(self.model).run(((self.centre - offset) / scale).floats().ravel())
            label = int(scores.argmin() if lowest else scores.argmax())
        if len(y) < 2 or not 0 <= label < len(y):
            raise InputError(f"the label must be one of two or more outputs, but is {label}; the model has {len(y)}")
        blank.ensure(y[label] < y[k] if lowest else y[label] > y[k] for k in range(len(y)) if k != label)
        self.label = label

    def requirement(self, radius: Number) -> Requirement:
        distance = _size("radius", radius)
        low, high = self.centre - distance, self.centre + distance
        if self.clip is not None:
            least, most = self.clip
            low = Array.lifted(lambda end: end if _below(least, end) else least, low)
            high = Array.lifted(lambda end: end if _below(end, most) else most, high)
        requirement, best = copy(self.unbounded), "lowest" if self.lowest else "highest"
        requirement.title = f"Within {distance} of a point, output {self.label} stays the {best}."
        requirement.assume(self.x.between(low, high))
        return requirement


def _boxed(
    requirement: Requirement, network: str, suffix: str, lower: Any, upper: Any, offset: Any, scale: Any
) -> tuple[Array, Array]:
    """A network's inputs and outputs, flat."""
    x = requirement.inputs(f"x{suffix}", offset=offset, scale=scale, network=network)
    requirement.assume(x.between(lower, upper))
    return x.reshape(-1), requirement.outputs(f"y{suffix}", network=network).reshape(-1)


def _size(name: str, number: Number) -> Expression:
    if (value := Expression.of(number)).constant < 0:
        raise InputError(f"the {name} {number} is negative")
    return value


def _below(first: Expression, second: Expression) -> bool:
    return first.constant * second.denominator <= second.constant * first.denominator
