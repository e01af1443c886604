from decimal import Decimal as D

import pytest

from checker.arithmetic.rational import Rational
from checker.errors import InputError
from checker.readers.vnnlib import parse_property
from checker.statement.region import hull, inhabits

HEADER = "(declare-const X_0 Real) (declare-const X_1 Real) (declare-const Y_0 Real)"


def parse(condition):
    return parse_property(f"{HEADER} (assert (and {condition}))")


@pytest.mark.parametrize(
    ("condition", "lower", "upper"),
    [
        ("(<= 0 X_0 1) (< -1 X_1 2)", [0, -1], [1, 2]),
        ("(= X_1 0) (or (<= 0 X_0 1) (<= 2 X_0 3))", [0, 0], [3, 0]),
        ("(= X_1 0) (<= X_0 2) (or (<= 0 X_0 1) (>= X_0 1))", [0, 0], [2, 0]),
        ("(= X_1 0) (or (<= 0 X_0 1) (<= 9 X_0 -9) (<= 1 X_1 0) false)", [0, 0], [1, 0]),
        ("(<= 0 X_0 1) (<= 0 X_1 1) (or (<= X_0 0.5) (<= Y_0 0))", [0, 0], [1, 1]),
        ("(>= X_0 0) (>= X_1 0) (<= (+ X_0 (* 2 X_1)) 1)", [0, 0], [1, D("0.5")]),
        ("(= X_1 (* -2 X_0)) (<= 1 X_0 2)", [1, -4], [2, -2]),
        ("(<= (- X_0 X_1) 0) (<= (+ X_0 X_1) 4) (>= X_0 1)", [1, 1], [3, 3]),
    ],
)
def test_hull(condition, lower, upper):
    formula = parse(condition)
    assert hull(formula) == (lower, upper)
    assert formula == parse(condition)


def test_derived_bounds_round_outward():
    lower, upper = hull(parse("(= X_0 1) (= (* 3 X_1) X_0)"))
    assert (lower[1], upper[1]) == (D("0." + "3" * 40), D("0." + "3" * 39 + "4"))


@pytest.mark.parametrize(
    "condition", ["(<= 1 X_0 0) (<= 0 X_1 1)", "(<= 1 X_1 0)", "(<= 0 X_0 1) (or (<= 1 X_1 0) (<= 3 X_1 2))"]
)
def test_an_empty_region_has_crossed_bounds(condition):
    assert any(low > high for low, high in zip(*hull(parse(condition)), strict=True))


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ("(<= 0 X_0 1) (>= X_1 0)", "X_1 has no upper bound"),
        ("(<= X_0 1) (<= 0 X_1 1)", "X_0 has no lower bound"),
        ("(<= 0 X_0 1) (or (<= 0 X_1 1) (>= X_1 2))", "X_1 has no upper bound"),
        ("(<= 0 X_0 1) (<= 0 X_1 Y_0 1)", "X_1 has no upper bound"),
        ("(<= 0 X_0 X_1) (<= X_1 X_0)", "X_0 has no upper bound"),
        ("(<= 0 X_0 1e300) (<= 0 X_1 (* 1e300 X_0))", "out of range"),
    ],
)
def test_an_unbounded_input_is_named(condition, message):
    with pytest.raises(InputError, match=message):
        hull(parse(condition))


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ("(= (* 3 X_0) 1) (= X_1 0.1)", True),
        ("(< (* 3 X_0) 1)", False),
        ("(> X_1 0.1)", False),
        ("(<= (+ (* 3 X_0) X_1) 1.1)", True),
        ("(< (+ (* 3 X_0) X_1) 1.1)", False),
        ("(< Y_0 0) (> Y_0 X_0)", True),
        ("(or (<= X_0 0) (>= X_0 1))", False),
        ("(or (<= X_0 0) (<= Y_0 0))", True),
    ],
)
def test_inhabits(condition, expected):
    assert inhabits(parse(condition), Rational.of_ratios([(1, 3), (1, 10)])) is expected
