"""The question that a certificate answers, read from the user's files."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from pathlib import Path

import numpy as np

from checker.balance import balanced
from checker.binding import Files, by_network, read_models, require_fit
from checker.errors import InputError
from checker.formula import Formula
from checker.graph import Graph
from checker.joined import joined
from checker.logits import by_logits
from checker.readers.model import Model
from checker.readers.vnnlib import Property, read_property
from checker.region import hull
from checker.report import Semantics
from checker.ties import Ties, tied

SEMANTICS = ("real",)  # the element types of the queries that a certificate can answer


@dataclass(frozen=True)
class Problem:
    models: tuple[Model, ...]  # one for each network of the property
    property: Property
    graph: Graph  # of all of them
    formula: Formula  # the property's, in the variables that the ties leave
    lower: list[Decimal]  # a box around the input region
    upper: list[Decimal]
    ties: Ties = field(default_factory=Ties)
    balance: tuple[int, ...] = ()  # by which the graph's products have been rescaled
    semantics: Semantics = "real"

    @staticmethod
    def read(paths: Mapping[str, Path], property: Property, outputs: Sequence[str], semantics: Semantics) -> "Problem":
        """The property may ask for stronger semantics than these."""
        if semantics != "real":
            raise InputError(f"{semantics} semantics are not supported")
        return Problem.of(read_models(paths, property, outputs), property)

    @staticmethod
    def of(models: Sequence[Model], property: Property) -> "Problem":
        require_fit(models, property)
        if property.semantics not in SEMANTICS:
            raise InputError(
                f"the query is about {property.semantics} arithmetic, and a proof over the reals does not answer it; "
                "declare the tensors real to ask about the reals"
            )
        formula, ties = tied(property.formula, property.networks)
        if len(models) == 1:
            graph = by_logits(models[0], formula)
        else:
            graphs = [_part(model, n.y, formula, ties) for model, n in zip(models, property.networks, strict=True)]
            graph = joined(property.networks, graphs, ties)
        return Problem(tuple(models), property, graph, formula, *hull(formula, property.networks), ties)

    def balanced(self, exponents: Sequence[int]) -> "Problem":
        return replace(self, graph=balanced(self.graph, exponents), balance=tuple(exponents)) if exponents else self

    def limits(self, cases: frozenset[int]) -> tuple[list[Decimal], list[Decimal]]:
        """The exact box of the inputs where these cases hold. The bounds of case 0 are in the hull already."""
        lower, upper = list(self.lower), list(self.upper)
        for case in (self.formula.cases[case] for case in cases - {0}):
            for index, limit in case.lower.items():
                lower[index] = max(lower[index], limit)
            for index, limit in case.upper.items():
                upper[index] = min(upper[index], limit)
        return lower, upper


def _part(model: Model, outputs: range, formula: Formula, ties: Ties) -> Graph:
    """One of several networks can be read on its logits only if its outputs meet nothing but each other."""
    atoms = [atom for atom in formula.atoms if any(j in outputs for j in atom.outputs)]
    fed = any(kind == "Y" and j in outputs for value in ties.values.values() for kind, j in value.coefficients)
    if fed or any(j not in outputs for atom in atoms for j in atom.outputs):
        return model.graph
    own = [replace(atom, outputs={j - outputs.start: c for j, c in atom.outputs.items()}) for atom in atoms]
    return by_logits(model, Formula(formula.inputs, len(outputs), own, [], []))


def read_problem(model: Files, property: Path, outputs: Sequence[str] | None = None) -> Problem:
    query = read_property(property)
    return Problem.of(read_models(by_network(model, query), query, outputs), query)


def outward(limits: list[Decimal], upper: bool) -> np.ndarray:
    """The nearest floats that are not below upper limits, or not above lower ones."""
    nearest = [float(limit) for limit in limits]
    short = [(Decimal(f) < limit if upper else Decimal(f) > limit) for f, limit in zip(nearest, limits, strict=True)]
    return np.where(short, np.nextafter(nearest, np.inf if upper else -np.inf), nearest)
