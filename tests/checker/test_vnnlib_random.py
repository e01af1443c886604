"""Random nested formulas, against an evaluator that shares nothing with the reader."""

import math
import operator
from itertools import pairwise, product

from hypothesis import given, seed, settings
from hypothesis import strategies as st

from checker.arithmetic.rational import Rational
from checker.readers.vnnlib import parse_property
from checker.statement.region import hull, inhabits, satisfied

NAMES = ["X_0", "X_1", "Y_0"]
COMPARISONS = {"<=": operator.le, "<": operator.lt, ">=": operator.ge, ">": operator.gt, "=": operator.eq}
# Numbers are pairs of integers here: a numerator, and a positive denominator.
NUMBERS = {"0": (0, 1), "1": (1, 1), "-1": (-1, 1), "0.5": (1, 2), "3": (3, 1), "-15e-1": (-3, 2)}


def application(operators, arguments, fewest, most):
    lists = st.lists(arguments, min_size=fewest, max_size=most)
    return st.builds(lambda head, rest: (head, *rest), st.sampled_from(operators), lists)


factors = st.sampled_from([number for number in NUMBERS if number != "0"])
terms = st.recursive(
    st.sampled_from([*NAMES, *NUMBERS]),
    lambda term: application(["+", "-"], term, 1, 3) | st.tuples(st.sampled_from("*/"), term, factors),
    max_leaves=4,
)
bounds = st.tuples(st.sampled_from(["<=", ">="]), st.sampled_from(NAMES), st.sampled_from(list(NUMBERS)))
conditions = st.recursive(
    bounds | application(list(COMPARISONS), terms, 2, 3) | st.sampled_from(["true", "false"]),
    lambda part: (
        application(["and", "or"], part, 0, 4) | application(["=>"], part, 2, 3) | application(["not"], part, 1, 1)
    ),
    max_leaves=10,
)


def spell(tree):
    return tree if isinstance(tree, str) else f"({' '.join(map(spell, tree))})"


def evaluate(tree, values):
    if isinstance(tree, str):
        return values[tree]
    head, parts = tree[0], [evaluate(part, values) for part in tree[1:]]
    if head in COMPARISONS:
        return all(COMPARISONS[head](a * d, c * b) for (a, b), (c, d) in pairwise(parts))
    if head in ("+", "-"):
        common = math.prod(bottom for _, bottom in parts)
        first, *rest = (top * common // bottom for top, bottom in parts)
        return (first + sum(rest) if head == "+" else first - sum(rest) if rest else -first), common
    if head in ("*", "/"):
        (a, b), (c, d) = parts
        return (a * c, b * d) if head == "*" else (a * d * c, b * c * c)
    if head == "=>":
        return not all(parts[:-1]) or parts[-1]
    return {"and": all(parts), "or": any(parts), "not": not any(parts)}[head]


def formula_holds(formula, sixths):
    def atom_holds(number):
        atom = formula.atoms[number]
        value = 6 * atom.constant + sum(c * sixths[i] for i, c in atom.inputs.items())
        value += sum(c * sixths[2 + j] for j, c in atom.outputs.items())
        return value < 0 if atom.strict else value <= 0

    return satisfied(formula, lambda case: within(case.lower.items(), case.upper.items(), sixths), atom_holds)


def within(lower, upper, sixths):
    return all(low.fma(6, -sixths[i]) <= 0 for i, low in lower) and all(up.fma(6, -sixths[i]) >= 0 for i, up in upper)


@seed(0)
@settings(max_examples=200, deadline=None, database=None)
@given(conditions)
def test_the_formula_means_what_the_text_says(tree):
    header = "".join(f"(declare-const {name} Real)" for name in NAMES)
    formula = parse_property(f"{header} (assert (and (<= -3 X_0 3) (<= -3 X_1 3))) (assert {spell(tree)})")
    lower, upper = hull(formula)
    for sixths in product([-9, -6, 0, 2, 3, 6], [-6, 0, 3, 18], [-6, 0, 6]):
        values = {name: (value, 6) for name, value in zip(NAMES, sixths, strict=True)}
        expected = evaluate(tree, values | NUMBERS | {"true": True, "false": False})
        assert formula_holds(formula, sixths) == expected
        if expected:
            assert within(enumerate(lower), enumerate(upper), sixths)
        if expected or "Y_0" not in spell(tree):
            assert inhabits(formula, Rational.of_ratios((value, 6) for value in sixths[:2])) == expected
