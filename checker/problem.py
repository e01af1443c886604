"""The question that a certificate answers, read from the user's files."""

from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

import numpy as np

from checker.errors import InputError
from checker.formula import Formula
from checker.graph import Graph
from checker.readers.model import Model, read_model
from checker.readers.vnnlib import Property, read_property
from checker.region import hull


@dataclass(frozen=True)
class Problem:
    model: Model
    property: Property
    graph: Graph
    formula: Formula
    lower: list[Decimal]  # a box around the input region
    upper: list[Decimal]

    @staticmethod
    def of(model: Model, property: Property) -> "Problem":
        graph, formula = model.graph, property.formula
        for what, declared, actual in (
            ("input", formula.inputs, graph.inputs),
            ("output", formula.outputs, graph.outputs),
        ):
            if declared != actual:
                raise InputError(
                    f"the property declares {declared} {what}{'s' * (declared != 1)}, but the model has {actual}"
                )
        return Problem(model, property, graph, formula, *hull(formula))

    def limits(self, cases: frozenset[int]) -> tuple[list[Decimal], list[Decimal]]:
        """The exact box of the inputs where these cases hold. The bounds of case 0 are in the hull already."""
        lower, upper = list(self.lower), list(self.upper)
        for case in (self.formula.cases[case] for case in cases - {0}):
            for index, limit in case.lower.items():
                lower[index] = max(lower[index], limit)
            for index, limit in case.upper.items():
                upper[index] = min(upper[index], limit)
        return lower, upper


def read_problem(model: Path, property: Path) -> Problem:
    return Problem.of(read_model(model), read_property(property))


def outward(limits: list[Decimal], upper: bool) -> np.ndarray:
    """The nearest floats that are not below upper limits, or not above lower ones."""
    nearest = [float(limit) for limit in limits]
    short = [(Decimal(f) < limit if upper else Decimal(f) > limit) for f, limit in zip(nearest, limits, strict=True)]
    return np.where(short, np.nextafter(nearest, np.inf if upper else -np.inf), nearest)
