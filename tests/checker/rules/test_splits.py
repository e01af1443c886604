from decimal import Decimal

import pytest

from tests.certificates import (
    TWINS,
    WIRE,
    assert_proved,
    assert_rejected,
    batch,
    cases,
    check,
    instance,
    refute,
    slopes,
    split,
    splits,
    sums,
    table,
    y,
)

POSITIVE = instance(TWINS, y(">", 0))
QUARTER = instance(TWINS, y(">=", "0.25"))
SATISFIABLE = instance(WIRE, y(">=", 0))
TOO_LOW = "not contradictory"


def inactive(node):
    return refute(node, {0: 1}, z2=[-1])


def active(node):
    return refute(node, {0: 1}, z1=[-1, 1], z2=[-1])


def through(node):
    return refute(node, {0: 1}, z1=[-1])


def x(comparison, constant):
    return comparison, [1, 0], Decimal(constant)


SPLIT = {
    "a ReLU": (POSITIVE, [split(0, "z1", 0, 0, [1, 2]), inactive(1), active(2)]),
    "children in any order": (POSITIVE, [split(0, "z1", 0, 0, [7, 3]), active(3), inactive(7)]),
    "an output": (
        instance(WIRE, y(">=", "0.5"), y("<=", "0.25")),
        [split(0, "z1", 0, "1/3", [1, 2]), refute(1, {0: 1}), refute(2, {1: 1})],
    ),
    "an input": (
        instance(WIRE, y(">=", "0.5"), y("<=", "0.25")),
        [split(0, "X", 0, "0.3", [1, 2]), through(1), refute(2, {1: 1}, z1=[1])],
    ),
    "outside the box": (instance(TWINS, y(">", 1)), [split(0, "X", 0, 5, [1, 2]), refute(1, {0: 1}), refute(2)]),
}

# The only violation is at the split's point, which is no float. Both children have to keep it.
AT_A_THIRD = instance(WIRE, ("=", [0, 3], 1))
NOT_SPLIT = {
    "children swapped": (POSITIVE, [split(0, "z1", 0, 0, [1, 2]), active(1), inactive(2)], 1, "refute", TOO_LOW),
    "the wrong neuron": (POSITIVE, [split(0, "z1", 1, 0, [1, 2]), inactive(1), active(2)], 1, "refute", TOO_LOW),
    "the lower child is closed": (SATISFIABLE, [split(0, "X", 0, 0, [1, 2]), through(1)], 1, "refute", TOO_LOW),
    "the upper child is closed": (SATISFIABLE, [split(0, "X", 0, 1, [1, 2]), refute(2)], 2, "refute", TOO_LOW),
    **{
        f"child {child} holds a point that is no float, atom {atom}": (
            AT_A_THIRD,
            [split(0, "z1", 0, "1/3", [1, 2]), refute(child, {atom: 1})],
            child,
            "refute",
            TOO_LOW,
        )
        for child in (1, 2)
        for atom in (0, 1)
    },
    "an unknown block": (POSITIVE, [split(0, "h1", 0, 0, [1, 2])], 0, "split", "no variable 'h1'[0]"),
    "an index past the block": (POSITIVE, [split(0, "X", 1, 0, [1, 2])], 0, "split", "no variable 'X'[1]"),
    "past the floats": (POSITIVE, [split(0, "X", 0, 10**400, [1, 2])], 0, "split", "out of range"),
    "one child": (POSITIVE, [split(0, "X", 0, 0, [1])], None, "format", "children"),
    "three children": (POSITIVE, [split(0, "X", 0, 0, [1, 2, 3])], None, "format", "children"),
}

EITHER = instance(WIRE, ("or", [y(">=", 2), y("<=", -2)]))
NESTED = instance(WIRE, ("or", [y(">=", 2), ("and", [y("<=", 0), ("or", [y(">=", "0.5"), y("<=", -2)])])]))
BOXES = instance(WIRE, y(">=", "0.5"), ("or", [x("<=", "0.25"), x("<=", "0.1")]))

CASES = {
    "atoms": (EITHER, [cases(0, 0, [1, 2]), refute(1, {0: 1}), refute(2, {1: 1})]),
    "bounds": (BOXES, [cases(0, 0, [1, 2]), through(1), through(2)]),
    "nested, with the parent's atom": (
        NESTED,
        [cases(0, 0, [1, 2]), refute(1, {0: 1}), cases(2, 1, [3, 4]), refute(3, {1: 1, 2: 1}), refute(4, {3: 1})],
    ),
    "below a split": (
        EITHER,
        [split(0, "X", 0, 5, [1, 2]), refute(2), cases(1, 0, [3, 4]), refute(3, {0: 1}), refute(4, {1: 1})],
    ),
}

NOT_CASES = {
    "a missing child": (EITHER, [cases(0, 0, [1]), refute(1, {0: 1})], 0, "cases", "has 2 cases, not 1"),
    "no children": (EITHER, [cases(0, 0, [])], 0, "cases", "has 2 cases, not 0"),
    "a surplus child": (EITHER, [cases(0, 0, [1, 2, 3])], 0, "cases", "has 2 cases, not 3"),
    "one child twice": (EITHER, [cases(0, 0, [1, 1]), refute(1, {1: 1})], 1, "cases", "still open"),
    "an unknown disjunction": (EITHER, [cases(0, 1, [1, 2])], 0, "cases", "disjunction 1 does not hold"),
    "an inner one at the root": (NESTED, [cases(0, 1, [1, 2])], 0, "cases", "disjunction 1 does not hold"),
    "a sibling's disjunction": (NESTED, [cases(0, 0, [1, 2]), cases(1, 1, [3, 4])], 1, "cases", "does not hold"),
    "a sibling's bound": (
        instance(WIRE, y(">=", "0.5"), ("or", [x("<=", "0.25"), x(">=", 0)])),
        [cases(0, 0, [1, 2]), through(1), through(2)],
        2,
        "refute",
        TOO_LOW,
    ),
}

PHASES = sums([0, 1], slopes=slopes({2: [0, 128]}))
PACKED = {
    "a ReLU": (QUARTER, [batch([0], split=splits((0, 1, 0, 1, 2))), batch([1, 2], refute=PHASES)]),
    "an input, with intervals": (
        QUARTER,
        [batch([0], split=splits((0, 0, 0, 1, 2))), batch([1, 2], intervals=True, refute=sums([0, 1]))],
    ),
    "written leaves": (POSITIVE, [batch([0], split=splits((0, 1, 0, 1, 2))), inactive(1), active(2)]),
    "one node split and one closed": (
        QUARTER,
        [split(0, "X", 0, 5, [1, 2]), batch([2, 1], split=splits((1, 1, 0, 3, 4))), batch([3, 4], refute=PHASES)],
    ),
    "two blocks at once": (
        QUARTER,
        [
            split(0, "X", 0, "0.5", [1, 2]),
            batch([1, 2], split=splits((1, 0, 0.75, 5, 6), (0, 1, 0, 3, 4))),
            batch([3, 4], refute=PHASES),
            batch([5, 6], intervals=True, refute=sums([0, 1])),
        ],
    ),
}

NOT_PACKED = {
    "children swapped": (
        QUARTER,
        [batch([0], split=splits((0, 1, 0, 1, 2))), batch([2, 1], refute=PHASES)],
        2,
        "refute",
        TOO_LOW,
    ),
    "the point is in the upper child": (
        SATISFIABLE,
        [batch([0], split=splits((0, 0, 1, 1, 2))), batch([2])],
        2,
        "refute",
        "neither split nor refuted",
    ),
    "the point is in the lower child": (
        SATISFIABLE,
        [batch([0], split=splits((0, 0, -1, 1, 2))), batch([1])],
        1,
        "refute",
        "neither split nor refuted",
    ),
    "an unknown variable": (QUARTER, [batch([0], split=splits((0, 4, 0, 1, 2)))], 0, "split", "does not exist"),
    "a negative variable": (QUARTER, [batch([0], split=splits((0, -1, 0, 1, 2)))], 0, "format", "out of range"),
    "a place past the batch": (QUARTER, [batch([0], split=splits((1, 1, 0, 1, 2)))], 0, "format", "out of range"),
    "a place twice": (QUARTER, [batch([0], split=splits((0, 1, 0, 1, 2), (0, 1, 0, 3, 4)))], 0, "format", "repeated"),
    "one child twice": (QUARTER, [batch([0], split=splits((0, 1, 0, 1, 1)))], 1, "batch", "still open"),
    "a missing child": (QUARTER, [batch([0], split=splits((0, 1, 0, 1)))], 0, "format", "malformed"),
    "at NaN": (QUARTER, [batch([0], split=splits((0, 1, float("nan"), 1, 2)))], 0, "format", "not finite"),
    "at infinity": (QUARTER, [batch([0], split=splits((0, 1, float("inf"), 1, 2)))], 0, "format", "not finite"),
}


@pytest.mark.parametrize(("problem", "steps"), **table(SPLIT))
def test_split_accepts(problem, steps):
    report = assert_proved(problem, steps)
    assert (report.nodes, report.leaves) == (3, 2)


@pytest.mark.parametrize(("problem", "steps", "node", "rule", "reason"), **table(NOT_SPLIT))
def test_split_rejects(problem, steps, node, rule, reason):
    assert_rejected(check(problem, steps), node, rule, reason)


@pytest.mark.parametrize(("problem", "steps"), **table(CASES))
def test_cases_accepts(problem, steps):
    assert_proved(problem, steps)


@pytest.mark.parametrize(("problem", "steps", "node", "rule", "reason"), **table(NOT_CASES))
def test_cases_rejects(problem, steps, node, rule, reason):
    assert_rejected(check(problem, steps), node, rule, reason)


@pytest.mark.parametrize(("problem", "steps"), **table(PACKED))
def test_packed_split_accepts(problem, steps):
    assert_proved(problem, steps)


@pytest.mark.parametrize(("problem", "steps", "node", "rule", "reason"), **table(NOT_PACKED))
def test_packed_split_rejects(problem, steps, node, rule, reason):
    assert_rejected(check(problem, steps), node, rule, reason)
