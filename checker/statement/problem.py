"""The question that a certificate answers, read from the user's files."""

from collections.abc import Mapping, Sequence
from dataclasses import field, replace
from decimal import Decimal
from pathlib import Path

import numpy as np

from checker.errors import InputError
from checker.readers.model import Model
from checker.readers.vnnlib import Property, read_property
from checker.records import record
from checker.report import Semantics
from checker.statement.balance import balanced
from checker.statement.binding import Files, by_network, read_models, require_fit
from checker.statement.formula import Formula, Ties
from checker.statement.graph import Graph
from checker.statement.logits import by_logits
from checker.statement.region import hull
from checker.statement.stated import Errors, raised

SEMANTICS = "real", "float32"  # the element types of the queries that a certificate can answer


@record
class Problem:
    """Is there an input of the box at which the graph's outputs satisfy the formula?"""

    models: tuple[Model, ...]  # one for each network of the property
    property: Property
    graph: Graph  # of all of them
    formula: Formula  # the property's, in the variables that the ties leave
    lower: list[Decimal]  # a box around the input region
    upper: list[Decimal]
    ties: Ties = field(default_factory=lambda: Ties({}, [0]))
    balance: tuple[int, ...] = ()  # by which the graph's products have been rescaled
    semantics: Semantics = "real"
    errors: Errors = field(default_factory=dict)  # in float32, those stated for the functions that the models use

    @staticmethod
    def read(
        paths: Mapping[str, Path],
        property: Property,
        outputs: Sequence[str],
        semantics: Semantics,
        errors: Errors | None = None,
    ) -> "Problem":
        return Problem.of(read_models(paths, property, outputs), property, semantics, errors)

    @staticmethod
    def of(
        models: Sequence[Model], property: Property, semantics: Semantics = "real", errors: Errors | None = None
    ) -> "Problem":
        """The property may ask for stronger semantics than these. `errors` raises those of some functions."""
        require_fit(models, property)
        if property.semantics not in SEMANTICS:
            raise InputError(
                f"the query is about {property.semantics} arithmetic, and only {' or '.join(SEMANTICS)} is supported; "
                "declare the tensors real to ask about the reals"
            )
        formula, ties = property.formula, Ties({}, [0])
        if several := len(models) > 1:
            from checker.statement.joined import joined
            from checker.statement.ties import tied

            formula, ties = tied(formula, property.networks)
        semantics, stated = "float32" if property.semantics == "float32" else semantics, raised(errors or {})
        if semantics == "float32":  # where distinct logits can give equal probabilities
            graphs = [_as_run(model, stated, property) for model in models]
        elif errors:
            raise InputError("a stated error applies only to float32 semantics")
        elif several:
            graphs = [_part(model, n.y, formula, ties) for model, n in zip(models, property.networks, strict=True)]
        else:
            graphs = [by_logits(models[0], formula)]
        graph = joined(property.networks, graphs, ties) if several else graphs[0]
        used = {node.op_type for model in models for node in model.proto.graph.node if semantics == "float32"}
        stated, box = {name: stated[name] for name in sorted(used & stated.keys())}, hull(formula, property.networks)
        return Problem(tuple(models), property, graph, formula, *box, ties, semantics=semantics, errors=stated)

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


def _as_run(model: Model, errors: Errors, property: Property) -> Graph:
    """In a query about float32, a limit such as 0.7 may also stand for the float32 value nearest to it."""
    from checker.float32.lowering import in_float32

    limits = [atom.constant for atom in property.formula.atoms if atom.outputs and property.semantics == "float32"]
    with np.errstate(over="ignore"):
        rounded = any(Decimal(float(np.float32(float(limit)))) != limit for limit in limits)
    return in_float32(model, errors, rounded)


def _part(model: Model, outputs: range, formula: Formula, ties: Ties) -> Graph:
    """One of several networks can be read on its logits only if its outputs meet nothing but each other."""
    atoms = [atom for atom in formula.atoms if any(j in outputs for j in atom.outputs)]
    fed = any(kind == "Y" and j in outputs for value in ties.values.values() for kind, j in value.coefficients)
    if fed or any(j not in outputs for atom in atoms for j in atom.outputs):
        return model.graph
    own = [atom._replace(outputs={j - outputs.start: c for j, c in atom.outputs.items()}) for atom in atoms]
    return by_logits(model, Formula(formula.inputs, len(outputs), own, [], []))


def read_problem(
    model: Files, property: Path, outputs: Sequence[str] | None = None, semantics: Semantics = "real"
) -> Problem:
    query = read_property(property)
    return Problem.of(read_models(by_network(model, query), query, outputs), query, semantics)


def outward(limits: list[Decimal], upper: bool) -> np.ndarray:
    """The nearest floats that are not below upper limits, or not above lower ones."""
    nearest = [float(limit) for limit in limits]
    short = [(Decimal(f) < limit if upper else Decimal(f) > limit) for f, limit in zip(nearest, limits, strict=True)]
    return np.where(short, np.nextafter(nearest, np.inf if upper else -np.inf), nearest)
