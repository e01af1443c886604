from decimal import Decimal

import pytest

from tests.certificates import (
    DEEP_TWINS,
    RAMP,
    TWINS,
    WIRE,
    assert_proved,
    assert_rejected,
    cases,
    check,
    instance,
    refute,
    split,
    table,
    tighten,
    y,
)

CHORDS = {"z1": ["-1/2", "1/2"], "z2": [-1]}  # bounds the twins' output by 1/2
# y = 3 x and x = 1/3 tie, and no float multiplier shows it.
THIRD = instance([([[3]], [0])], y(">", 1), ("<=", [3, 0], 1))
EITHER = instance(TWINS, ("or", [y(">=", 2), y("<=", -2)]))
SATISFIABLE = instance(WIRE, y(">=", 0))
TOO_LOW = "not contradictory"

REFUTED = {
    "by the box alone": (instance(TWINS, y(">=", "1.5")), [refute(0, {0: 1})]),
    "by chords": (instance(TWINS, y(">=", "0.6")), [refute(0, {0: 1}, **CHORDS)]),
    "with nothing cancelling": (
        instance(TWINS, y(">=", "0.9")),
        [refute(0, {0: 1}, z1=["-0.45", "0.52"], z2=["-0.97"])],
    ),
    "by a hair": (instance(TWINS, y(">=", "0.5" + "0" * 60 + "1")), [refute(0, {0: 1}, **CHORDS)]),
    "a strict tie": (instance(TWINS, y(">", "0.5")), [refute(0, {0: 1}, **CHORDS)]),
    "a tie at a third": (THIRD, [refute(0, {0: "1/3", 1: "1/3"}, z1=["-1/3"])]),
    "a tiny multiplier": (instance(TWINS, y(">", 1)), [refute(0, {0: f"1/{2**1100}"})]),
    "a decimal bound, not its float": (
        instance(WIRE, y(">", "0.1"), box=[(0, Decimal("0.1"))]),
        [refute(0, {0: 1}, z1=[-1])],
    ),
    "two atoms": (instance(WIRE, y(">=", "0.5"), y("<=", "0.25")), [refute(0, {0: 1, 1: 1})]),
    "bounds that cross between two floats": (
        instance(WIRE, ("or", [("<=", [1, 0], Decimal("0.0" + "9" * 30)), y(">", 2)]), box=[(Decimal("0.1"), 1)]),
        [cases(0, 0, [1, 2]), refute(1), refute(2, {0: 1})],
    ),
    "zero on an atom of another case": (EITHER, [cases(0, 0, [1, 2]), refute(1, {0: 1, 1: 0}), refute(2, {1: 1})]),
}

NOT_REFUTED = {
    "no multipliers": (SATISFIABLE, [refute(0)], 0, TOO_LOW),
    "a point is not an empty box": (instance(WIRE, y(">=", 0), box=[(1, 1)]), [refute(0)], 0, TOO_LOW),
    "an input's upper end": (instance(WIRE, y(">=", 1)), [refute(0, {0: 1}, z1=[-1])], 0, "least value is 0"),
    "an input's lower end": (instance(WIRE, y("<=", -1)), [refute(0, {0: 1}, z1=[1])], 0, "least value is 0"),
    "rows left out": (instance(TWINS, y(">=", "0.6")), [refute(0, {0: 1})], 0, "least value is -0.4"),
    "a closed tie": (instance(TWINS, y(">=", "0.5")), [refute(0, {0: 1}, **CHORDS)], 0, "least value is 0"),
    "a strict miss": (instance(TWINS, y(">", "0.4" + "9" * 60)), [refute(0, {0: 1}, **CHORDS)], 0, TOO_LOW),
    "zero on the strict atom": (instance(WIRE, y(">=", 1), y(">", 0)), [refute(0, {0: 1, 1: 0})], 0, TOO_LOW),
    "zero on the only atom": (instance(WIRE, y(">", 0)), [refute(0, {0: 0})], 0, TOO_LOW),
    "a negated strict atom is closed": (instance(WIRE, ("not", y("<", 1))), [refute(0, {0: 1})], 0, TOO_LOW),
    "nearly a third": (THIRD, [refute(0, {0: "1/3", 1: "1/3"}, z1=["-0.3333333333333333"])], 0, TOO_LOW),
    "the corner of a ReLU": (instance(RAMP, y("<=", "0.25")), [refute(0, {0: 1}, z1=["1/2"], z2=[1])], 0, TOO_LOW),
    "a negative multiplier": (instance(WIRE, y(">=", -5)), [refute(0, {0: -1})], 0, "atom 0 has a negative multiplier"),
    "a case's atom at the root": (EITHER, [refute(0, {0: 1})], 0, "atom 0 may not be used here"),
    "a sibling's atom": (EITHER, [cases(0, 0, [1, 2]), refute(1, {0: 1}), refute(2, {0: 1})], 2, "atom 0 may not"),
    "an unknown atom": (SATISFIABLE, [refute(0, {1: 1})], 0, "does not exist"),
    "an unknown block": (SATISFIABLE, [refute(0, {0: 1}, z9=[1])], 0, "no block 'z9'"),
    "rows for the inputs": (SATISFIABLE, [refute(0, {0: 1}, X=[1])], 0, "no block 'X'"),
    "too few rows": (EITHER, [refute(0, z1=[1])], 0, "no block 'z1' with 1 rows"),
    "too many rows": (EITHER, [refute(0, z1=[1, 1, 1])], 0, "no block 'z1' with 3 rows"),
}


@pytest.mark.parametrize(("problem", "steps"), **table(REFUTED))
def test_refute_accepts(problem, steps):
    assert assert_proved(problem, steps).arithmetic == ("rationals",)


@pytest.mark.parametrize(("problem", "steps", "node", "reason"), **table(NOT_REFUTED))
def test_refute_rejects(problem, steps, node, reason):
    assert_rejected(check(problem, steps), node, "refute", reason)


@pytest.mark.parametrize("number", ["1e3", "1/0", "1/-2", "0x1", "NaN", "", " 1", "1\n", "+1", ".5"])
def test_a_multiplier_is_a_plain_number(number):
    assert_rejected(check(instance(TWINS, y(">=", 2)), [refute(0, {0: number})]), None, "format", "step 1")


UPPER = tighten(0, "z2", 0, "upper", z1=["-1/2", "1/2"])
LOWER = tighten(0, "z2", 0, "lower", z1=["1/2", "-1/2"])
BY_BOX = refute(0, {0: 1})

TIGHTENED = {
    "an upper bound": (instance(TWINS, y(">", "0.5")), [UPPER, BY_BOX]),
    "a lower bound": (instance(TWINS, y("<", "-0.5")), [LOWER, BY_BOX]),
    "a hidden bound": (instance(DEEP_TWINS, y(">", "0.5")), [UPPER, refute(0, {0: 1}, z3=[-1])]),
    "a worse bound is ignored": (
        instance(TWINS, y(">", "0.5")),
        [UPPER, tighten(0, "z2", 0, "upper", z1=[9, 9]), BY_BOX],
    ),
    "children inherit it": (
        instance(TWINS, y(">", "0.5")),
        [UPPER, split(0, "X", 0, 0, [1, 2]), refute(1, {0: 1}), refute(2, {0: 1})],
    ),
}

NOT_TIGHTENED = {
    "no further than the sum": (instance(TWINS, y(">=", "0.5")), [UPPER, BY_BOX], 0, "refute", TOO_LOW),
    "a bound that is no float": (
        instance(WIRE, y(">=", "0.1"), box=[(0, Decimal("0.1"))]),
        [tighten(0, "z1", 0, "upper"), BY_BOX],
        *(0, "refute", TOO_LOW),
    ),
    "the other side": (instance(TWINS, y(">", "0.5")), [LOWER, BY_BOX], 0, "refute", TOO_LOW),
    "its own row twice": (
        instance(WIRE, y(">=", 1)),
        [tighten(0, "z1", 0, "upper", z1=[1]), BY_BOX],
        0,
        "refute",
        TOO_LOW,
    ),
    "a sibling's bound": (
        instance(WIRE, y(">=", "0.5")),
        [split(0, "X", 0, 0, [1, 2]), tighten(1, "z1", 0, "upper"), refute(1, {0: 1}), refute(2, {0: 1})],
        2,
        "refute",
        TOO_LOW,
    ),
    "it closes nothing": (instance(TWINS, y(">", 2)), [UPPER], 0, "cover", "no step closes"),
    "an input": (SATISFIABLE, [tighten(0, "X", 0, "upper")], 0, "tighten", "an input has no row"),
    "an unknown block": (SATISFIABLE, [tighten(0, "z9", 0, "upper")], 0, "tighten", "no variable 'z9'[0]"),
    "an index past the block": (EITHER, [tighten(0, "z1", 2, "upper")], 0, "tighten", "no variable 'z1'[2]"),
    "too few rows": (EITHER, [tighten(0, "z2", 0, "upper", z1=[1])], 0, "tighten", "no block 'z1' with 1 rows"),
    "past the floats": (EITHER, [tighten(0, "z2", 0, "upper", z1=[10**400, 0])], 0, "tighten", "out of range"),
}


@pytest.mark.parametrize(("problem", "steps"), **table(TIGHTENED))
def test_tighten_accepts(problem, steps):
    assert_proved(problem, steps)


@pytest.mark.parametrize(("problem", "steps", "node", "rule", "reason"), **table(NOT_TIGHTENED))
def test_tighten_rejects(problem, steps, node, rule, reason):
    assert_rejected(check(problem, steps), node, rule, reason)
