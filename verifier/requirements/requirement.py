"""What a user assumes of a model's inputs, and what its outputs must then ensure."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from checker.errors import InputError
from checker.format.steps import ratio
from checker.statement.binding import Files
from verifier.api import verify
from verifier.options import Options
from verifier.outputs import write_text
from verifier.requirements.arrays import Array, symbolic
from verifier.requirements.conditions import Condition, Conditions, all_of, parts_of
from verifier.requirements.expressions import Expression, Number, Variable
from verifier.requirements.interface import Interface, entries
from verifier.requirements.writing import assertion, comment
from verifier.result import Progress, Result, Witness

Shape = int | Sequence[int] | None


class Requirement:
    """For all inputs that meet what is assumed, all that is ensured holds.

    Inputs and outputs are named in the model's own order. Each stands for `offset + scale * v`, where v is what the
    model reads or computes. With several networks, `model` maps their names to their files. `output` is as
    for `verify`.
    """

    def __init__(self, model: Files, title: str = "", *, output: str | Sequence[str] | None = None) -> None:
        self.interface, self.title = Interface(model, output), title
        self._named: dict[str, np.ndarray] = {}  # of variables
        self._variables: dict[str, Variable] = {}  # by symbol
        self._assumed: list[Condition] = []
        self._ensured: list[Condition] = []

    def __copy__(self) -> "Requirement":
        """It has the same variables, and conditions of its own."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), _assumed=[*self._assumed], _ensured=[*self._ensured])
        return twin

    def input(
        self, name: str, *, offset: Number = 0, scale: Number = 1, unit: str = "", network: str | None = None
    ) -> Expression:
        """Names the model's next input."""
        return self._name(name, (), False, offset, scale, unit, network)[()]

    def output(
        self, name: str, *, offset: Number = 0, scale: Number = 1, unit: str = "", network: str | None = None
    ) -> Expression:
        """Names the model's next output."""
        return self._name(name, (), True, offset, scale, unit, network)[()]

    def inputs(
        self,
        name: str,
        shape: Shape = None,
        *,
        offset: Any = 0,
        scale: Any = 1,
        unit: str = "",
        network: str | None = None,
    ) -> Array:
        """Names an array of the next inputs: by default, all that are left. Offset and scale are broadcast."""
        return self._name(name, shape, False, offset, scale, unit, network)

    def outputs(
        self,
        name: str,
        shape: Shape = None,
        *,
        offset: Any = 0,
        scale: Any = 1,
        unit: str = "",
        network: str | None = None,
    ) -> Array:
        """Names an array of the next outputs: by default, all that are left. Offset and scale are broadcast."""
        return self._name(name, shape, True, offset, scale, unit, network)

    def assume(self, *conditions: Conditions) -> None:
        self._assumed += self._own(conditions)

    def ensure(self, *conditions: Conditions) -> None:
        self._ensured += self._own(conditions)

    def vnnlib(self) -> str:
        """The property, which describes a violation: what is assumed holds, and what is ensured does not."""
        self.interface.require_inputs_named()
        if not self._ensured:
            raise InputError("the requirement ensures nothing")
        lines = [comment(line) for line in self.title.splitlines()]
        lines += [comment('The asserts describe a violation of the requirement, so "unsat" means that it holds.'), ""]
        lines += self.interface.declarations({symbol: _meaning(v) for symbol, v in self._variables.items()})
        lines += ["", comment("Assumed."), *map(assertion, self._assumed)]
        lines += ["", comment("The negation of what is ensured.")]
        lines += map(assertion, parts_of(~all_of(self._ensured), conjunctive=True))
        return "\n".join(lines) + "\n"

    def write(self, property: str | Path) -> None:
        write_text(property, self.vnnlib(), inputs=self.interface.files())

    def verify(
        self,
        property: str | Path,
        *,
        proof: str | Path | None = None,
        options: Options = Options(),
        progress: Callable[[Progress], None] | None = None,
    ) -> Result:
        """Writes the property to this path, and verifies that file."""
        self.write(property)
        models, output = self.interface.paths, self.interface.output
        return verify(models, property, output=output, proof=proof, options=options, progress=progress)

    def values(self, witness: Witness) -> dict[str, Any]:
        """A counterexample by name and in the user's units: floats, and arrays of them."""
        raw = [top / bottom for top, bottom in map(ratio, witness.inputs)], witness.outputs

        def value(variable: Variable) -> float:
            offset, scale = (number.constant / number.denominator for number in (variable.offset, variable.scale))
            return offset + scale * raw[variable.output][variable.index]

        found = {name: np.vectorize(value, [float])(variables) for name, variables in self._named.items()}
        return {name: array if array.ndim else float(array) for name, array in found.items()}

    def _name(
        self, name: str, shape: Shape, output: bool, offset: Any, scale: Any, unit: str, network: str | None
    ) -> Array:
        if not name or name in self._named:
            raise InputError(f"the name {name!r} is empty, or is taken")
        side = self.interface.side(network, output)
        numbers = side.next(name, shape)
        offsets, scales = (_numbers(name, given, numbers.shape) for given in (offset, scale))
        if not all(factor.constant for factor in scales.flat):
            raise InputError(f"the scale of {name} is 0")
        fields = zip(entries(name, numbers.shape), numbers.ravel().tolist(), offsets.flat, scales.flat, strict=True)
        made = [Variable(entry, side.symbols[k], output, side.start + k, a, b, unit) for entry, k, a, b in fields]
        self._variables.update((variable.symbol, variable) for variable in made)
        variables = np.array(made, object).reshape(numbers.shape)
        self._named[name], side.named = variables, side.named + numbers.size
        return Array(np.frompyfunc(lambda variable: Expression({variable: 1}), 1, 1)(variables))

    def _own(self, conditions: Conditions) -> tuple[Condition, ...]:
        whole = all_of(conditions)
        for variable in (variable for comparison in whole.comparisons() for variable in comparison.variables()):
            if self._variables.get(variable.symbol) is not variable:
                raise InputError(f"{variable.name} belongs to another requirement")
        return parts_of(whole, conjunctive=True)


def _numbers(name: str, given: Any, shape: tuple[int, ...]) -> np.ndarray:
    numbers = symbolic(given)
    if not all(isinstance(number, Expression) and not number.terms for number in numbers.flat):
        raise TypeError(f"the offset and the scale of {name} must be numbers")
    try:
        return np.broadcast_to(numbers, shape)
    except ValueError:
        raise InputError(
            f"{name} has the shape {shape}, which an offset or scale of {numbers.shape} does not fit"
        ) from None


def _meaning(variable: Variable) -> str:
    text, offset, scale = variable.name, str(variable.offset), str(variable.scale)
    if offset != "0":
        text = f"({text} - {offset})".replace("- -", "+ ")
    if scale != "1":
        text = f"{text} / ({scale})" if "/" in scale else f"{text} / {scale}"
    if not variable.unit:
        return text
    return (
        f"{text}, in {variable.unit}" if text == variable.name else f"{text}, with {variable.name} in {variable.unit}"
    )
