from decimal import Decimal

import pytest

from tests.certificates import (
    TWINS,
    assert_proved,
    assert_rejected,
    batch,
    check,
    fold,
    instance,
    offsets,
    refute,
    shave,
    slopes,
    splits,
    sums,
    table,
    y,
)

# The twins' output, variable 3, is 0 everywhere, but the relaxation lets it reach 1/2 and intervals 1.
TIGHT = instance(TWINS, y(">=", "0.25"))
REACHED = instance(TWINS, y(">=", 0))
EITHER = instance(TWINS, ("or", [y(">=", "0.25"), y("<=", Decimal("-0.25"))]))
ON_ITS_BOX = refute(0, {0: 1})


def beyond(child, sign):
    """A tree that refutes the child in which the output is beyond a bound, with no atom."""
    own_rows = offsets((0, 3, sign), (1, 3, sign))
    closing = sums([0, 1], [], offsets=own_rows, slopes=slopes({1: [0, 128], 2: [0, 128]}))
    return [batch([child], split=splits((0, 0, 0, 10, 11))), batch([10, 11], intervals=True, refute=closing)]


SHAVED = {
    "an upper bound": (TIGHT, [shave(0, (3, "upper", 0.125, 1)), *beyond(1, -1), ON_ITS_BOX]),
    "the node first": (TIGHT, [shave(0, (3, "upper", 0.125, 1)), ON_ITS_BOX, *beyond(1, -1)]),
    "both bounds": (
        EITHER,
        [
            shave(0, (3, "upper", 0.125, 1), (3, "lower", -0.125, 2)),
            *beyond(1, -1),
            *beyond(2, 1),
            {"rule": "cases", "node": 0, "disjunction": 0, "children": [1, 2]},
            refute(1, {0: 1}),
            refute(2, {1: 1}),
        ],
    ),
    "a bound outside the box": (instance(TWINS, y(">=", 2)), [shave(0, (3, "upper", 5, 1)), refute(1), ON_ITS_BOX]),
}

NOT_SHAVED = {
    "the child is left open": (TIGHT, [shave(0, (3, "upper", 0.125, 1)), ON_ITS_BOX], 1, "cover", "no step closes"),
    "the node is left open": (TIGHT, [shave(0, (3, "upper", 0.125, 1)), *beyond(1, -1)], 0, "cover", "no step closes"),
    "a false bound": (
        REACHED,
        [shave(0, (3, "upper", -0.125, 1)), *beyond(1, -1), ON_ITS_BOX],
        10,
        "refute",
        "not contradictory",
    ),
    "the child holds the bound itself": (
        REACHED,
        [shave(0, (3, "upper", 0, 1)), *beyond(1, -1)],
        10,
        "refute",
        "not contradictory",
    ),
    "the other side": (
        TIGHT,
        [shave(0, (3, "lower", -0.125, 1)), *beyond(1, 1), ON_ITS_BOX],
        0,
        "refute",
        "not contradictory",
    ),
    "a child does not get the other bounds": (
        REACHED,
        [shave(0, (3, "upper", -0.5, 1), (3, "lower", 0.5, 2)), refute(0), refute(1), refute(2)],
        1,
        "refute",
        "not contradictory",
    ),
    "a child with the node's id": (TIGHT, [shave(0, (3, "upper", 0.125, 0))], 0, "shave", "still open"),
    "two children with one id": (TIGHT, [shave(0, (3, "upper", 1, 1), (3, "lower", -1, 1))], 1, "shave", "still open"),
    "one bound twice": (TIGHT, [shave(0, (3, "upper", 1, 1), (3, "upper", 0, 2))], 0, "shave", "none twice"),
    "no bounds": (TIGHT, [shave(0)], 0, "shave", "from 1 to"),
    "an unknown variable": (TIGHT, [shave(0, (4, "upper", 1, 1))], 0, "shave", "does not exist"),
    "a dropped variable": (TIGHT, [fold(0, [0, 3]), shave(0, (1, "upper", 1, 1))], 0, "shave", "folded away"),
    "not a number": (TIGHT, [shave(0, (3, "upper", float("nan"), 1))], 0, "format", "not finite"),
}


@pytest.mark.parametrize(("problem", "steps"), **table(SHAVED))
def test_shave_accepts(problem, steps):
    assert_proved(problem, steps)


@pytest.mark.parametrize(("problem", "steps", "node", "rule", "reason"), **table(NOT_SHAVED))
def test_shave_rejects(problem, steps, node, rule, reason):
    assert_rejected(check(problem, steps), node, rule, reason)
