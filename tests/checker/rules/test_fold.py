from decimal import Decimal

import pytest

from tests.certificates import (
    RAMP,
    TWINS,
    assert_proved,
    assert_rejected,
    batch,
    bounds,
    cases,
    check,
    fold,
    instance,
    refute,
    slopes,
    split,
    splits,
    sums,
    table,
    y,
)

TOO_LOW, GONE = "not contradictory", "folded away"
CLOSE = batch([0], refute=sums())
# y = relu(x + 2) - relu(x + 3) + relu(x - 2) = -1, and all three are stable. The output is variable 4.
STABLE = [([[1], [1], [1]], [2, 3, -2]), ([[1, -1, 1]], [0])]
# The twins, plus relu(x + 2) - relu(x + 2) as variables 3 and 4. The output is variable 5.
MIXED = instance([([[1], [1], [1], [1]], [0, 0, 2, 2]), ([[1, -1, 1, -1]], [0])], y(">=", "0.25"))
FAR = instance(TWINS, y(">=", 2))
PHASES = sums([0, 1], slopes=slopes({2: [0, 128]}))


def added(*conditions):
    """y = x0 + x1 on the unit square. The output is variable 2."""
    return instance([([[1, 1]], [0])], *conditions, box=[(0, 1), (0, 1)])


def at_least(constant, coefficients=(0, 0, 1)):
    return ">=", list(coefficients), Decimal(constant)


def second_output(*coefficients):
    """The outputs, variables 4 and 5, are x + 5 and x. Some of them are at least 2."""
    return instance([([[1], [1], [1]], [2, 2, 2]), ([[1, 0, 0], [0, 0, 1]], [3, -2])], at_least(2, [0, *coefficients]))


FOLDED = {
    "nothing dropped": (instance(TWINS, y(">=", "0.501")), [fold(0, [0, 1, 2, 3]), CLOSE]),
    "in any order": (instance(TWINS, y(">=", "0.501")), [fold(0, [3, 1, 0, 2]), CLOSE]),
    "stable ReLUs, from above": (instance(STABLE, y(">=", "-0.999")), [fold(0, [0, 4]), CLOSE]),
    "stable ReLUs, from below": (instance(STABLE, y("<=", "-1.001")), [fold(0, [0, 4]), CLOSE]),
    "unstable ReLUs become slack": (instance(TWINS, y(">=", "0.501")), [fold(0, [0, 3]), CLOSE]),
    "an input becomes slack": (added(at_least("2.001")), [fold(0, [0, 2]), CLOSE]),
    "an output after a dropped one": (second_output(0, 1), [fold(0, [0, 5]), CLOSE]),
    "all inputs": (added(at_least("2.001")), [fold(0, [2]), CLOSE]),
    "kept variables keep their numbers": (
        MIXED,
        [fold(0, [0, 1, 2, 5]), batch([0], split=splits((0, 1, 0, 1, 2))), batch([1, 2], refute=PHASES)],
    ),
    "a packed tighten after it": (
        instance(STABLE, y(">=", "-0.999")),
        [fold(0, [0, 4]), batch([0], tighten=[bounds([4], [[[0, 1]]])]), refute(0, {0: 1})],
    ),
    "written steps see the whole network": (
        instance(STABLE, y(">", -1)),
        [fold(0, [0, 4]), refute(0, {0: 1}, z1=[-1, 1, 0], z2=[-1])],
    ),
    "a second fold starts from the model's rows": (
        MIXED,
        [fold(0, [0]), fold(0, [0, 1, 2, 5]), batch([0], split=splits((0, 1, 0, 1, 2))), batch([1, 2], refute=PHASES)],
    ),
    "unfolding keeps what was learnt": (
        instance(STABLE, y(">=", "-0.999")),
        [fold(0, [0, 4]), batch([0], tighten=[bounds([4], [[[0, 1]]])]), fold(0), refute(0, {0: 1})],
    ),
    "at the last open node": (
        FAR,
        [split(0, "X", 0, 0, [1, 2]), refute(1, {0: 1}), fold(2, [0, 3]), batch([2], refute=sums())],
    ),
}

NOT_FOLDED = {
    "a tie": (instance(STABLE, y(">=", -1)), [fold(0, [0, 4]), CLOSE], 0, "refute", TOO_LOW),
    "a dropped ReLU is unstable, above its chord's line": (
        instance(RAMP, y(">=", 1)),
        [fold(0, [0, 2]), CLOSE],
        0,
        "refute",
        TOO_LOW,
    ),
    "a dropped ReLU is unstable, below its chord": (
        instance(RAMP, y("<=", 0, x=Decimal("-0.5"))),
        [fold(0, [0, 2]), CLOSE],
        0,
        "refute",
        TOO_LOW,
    ),
    "a dropped input's upper end": (added(at_least(2)), [fold(0, [0, 2]), CLOSE], 0, "refute", TOO_LOW),
    "a dropped input's lower end": (added(at_least(0, [0, 0, -1])), [fold(0, [0, 2]), CLOSE], 0, "refute", TOO_LOW),
    "a dropped input's bound moves no other": (
        added(at_least(1), ("or", [("<=", [1, 0, 0], 0), ("<=", [1, 0, 0], Decimal("0.5"))])),
        [fold(0, [1, 2]), cases(0, 0, [1, 2]), batch([1, 2], refute=sums([0, 1]))],
        1,
        "refute",
        TOO_LOW,
    ),
    "an atom on a dropped input": (added(at_least(5, [0, 1, 1])), [fold(0, [0, 2]), CLOSE], 0, "refute", GONE),
    "a packed split of a dropped ReLU": (
        FAR,
        [fold(0, [0, 2, 3]), batch([0], split=splits((0, 1, 0, 1, 2)))],
        0,
        "split",
        GONE,
    ),
    "a written split of a dropped ReLU": (FAR, [fold(0, [0, 1, 3]), split(0, "z1", 1, 0, [1, 2])], 0, "split", GONE),
    "a slope for a dropped ReLU": (
        FAR,
        [fold(0, [0, 3]), batch([0], refute=sums(slopes=slopes({1: [0]})))],
        0,
        "refute",
        GONE,
    ),
    "another node is open": (FAR, [split(0, "X", 0, 0, [1, 2]), fold(1, [0, 3])], 1, "fold", "other nodes are open"),
    "another node was not refuted": (
        FAR,
        [split(0, "X", 0, 0, [1, 2]), refute(2), fold(1, [0, 3])],
        1,
        "fold",
        "other nodes are open",
    ),
    "another node has just been split": (
        FAR,
        [split(0, "X", 0, 0, [1, 2]), split(2, "X", 0, 0, [3, 4]), fold(1, [0, 3])],
        1,
        "fold",
        "other nodes",
    ),
    "an atom on a dropped output": (FAR, [fold(0, [0, 1, 2]), CLOSE], 0, "refute", GONE),
    "an atom on an output before a kept one": (second_output(1, 0), [fold(0, [0, 5]), CLOSE], 0, "refute", GONE),
    "a dropped ReLU between two kept ones": (
        second_output(0, 1),
        [fold(0, [0, 1, 3, 5]), batch([0], refute=sums(slopes=slopes({1: [0], 2: [0]})))],
        *(0, "refute", GONE),
    ),
    "unfolding with another node open": (
        FAR,
        [fold(0, [0, 3]), split(0, "X", 0, 0, [1, 2]), fold(1)],
        1,
        "fold",
        "other nodes are open",
    ),
    "an unknown variable": (FAR, [fold(0, [0, 3, 4])], 0, "fold", "does not exist"),
    "a variable twice": (FAR, [fold(0, [0, 3, 3])], 0, "format", "repeated"),
    "it closes nothing": (FAR, [fold(0, [0, 3])], 0, "cover", "no step closes"),
}


@pytest.mark.parametrize(("problem", "steps"), **table(FOLDED))
def test_fold_accepts(problem, steps):
    assert_proved(problem, steps)


@pytest.mark.parametrize(("output", "exponent"), [(1, -30), (2, -60)], ids=["low limb", "error"])
def test_what_the_high_weights_miss_becomes_slack(output, exponent):
    """The outputs, variables 7 to 9, are x0, 2^-30 x1 and 2^-60 x1. Only their folded weights need three parts."""
    small = 2.0**-20
    layers = [
        ([[1, 0], [0, small]], [0, 0]),
        ([[1, 0], [0, 1], [0, small]], [0, 0, 0]),
        ([[1, 0, 0], [0, 2.0**-10, 0], [0, 0, small]], [0, 0, 0]),
    ]

    def reaching(limit):
        return instance(
            layers, at_least(limit, [0, 0, *(int(k == output) for k in range(3))]), box=[(0, small), (0, 1)]
        )

    steps = [fold(0, [0, 1, 7, 8, 9]), batch([0], tighten=[bounds([7 + output], [[[0, 1]]])]), refute(0, {0: 1})]
    assert reaching(2.0**exponent).satisfiable()
    assert_rejected(check(reaching(2.0**exponent), steps), 0, "refute", TOO_LOW)
    assert_proved(reaching(2.0 ** (exponent + 2)), steps)


@pytest.mark.parametrize(("problem", "steps", "node", "rule", "reason"), **table(NOT_FOLDED))
def test_fold_rejects(problem, steps, node, rule, reason):
    assert_rejected(check(problem, steps), node, rule, reason)
