import tracemalloc
from decimal import Decimal

import pytest

from tests.certificates import (
    WIRE,
    assert_proved,
    assert_rejected,
    batch,
    check,
    fold,
    instance,
    pack,
    refute,
    split,
    splits,
    sums,
    table,
    y,
)

# Neither atom is contradictory alone. Each cuts the box, and nothing may be left between the cuts.
APART = sums([0, 0], [0, 1], [[1, 0], [0, 1]], clip=True)
SUM = [([[1, 1]], [0])]  # y = x0 + x1
SQUARE = [(0, 1), (0, 1)]


def between(low, high, **box):
    return instance(WIRE, y(">=", low), y("<=", high), **box)


def corner(limit):
    """y >= 3/2 needs x1 >= 1/2, and y - x0 is x1."""
    return instance(SUM, (">=", [0, 0, 1], Decimal("1.5")), ("<=", [-1, 0, 1], Decimal(limit)), box=SQUARE)


CLIPPED = {
    "from both sides": (between("0.5", "0.499"), [batch([0], refute=APART)]),
    "far from 0": (between("1000.5", "1000.499", box=[(1000, 1001)]), [batch([0], refute=APART)]),
    "the other input at its best": (corner("0.499"), [batch([0], refute=APART)]),
    "children inherit it": (
        between("0.5", "0.25"),
        [batch([0], refute=sums(clip=True), split=splits((0, 0, 0.4, 1, 2))), refute(1), refute(2, {1: 1}, z1=[1])],
    ),
}

NOT_CLIPPED = {
    "not asked for": (between("0.5", "0.25"), [batch([0], refute=APART | {"clip": False})], 0),
    "a point is left": (between("0.5", "0.5"), [batch([0], refute=APART)], 0),
    "a point that is no float": (between("0.1", "0.1"), [batch([0], refute=APART)], 0),
    "a point far from 0": (between("1000.1", "1000.1", box=[(1000, 1001)]), [batch([0], refute=APART)], 0),
    "a corner is left": (corner("0.5"), [batch([0], refute=APART)], 0),
    "a sum of zeros": (between(0, 1), [batch([0], refute=sums(multipliers=[[0]], clip=True))], 0),
    "room for the whole box, at the full budgets": (
        between(-5, "-0.9", box=[(Decimal("-0.99"), Decimal("0.99"))]),
        [batch([0], refute=sums([0, 0], [0, 1], [[0.99, 0], [0, 1]], clip=True))],
        0,
    ),
    "a sum of no atoms": (between(0, 1), [batch([0], refute=sums(atoms=[], clip=True))], 0),
    "a sum that a fold keeps from the inputs": (
        instance([([[0, 1]], [0])], (">=", [0, 0, 1], Decimal("0.9")), ("<=", [1, 0, 1], 1), box=SQUARE),
        [fold(0, [0, 2]), batch([0], refute=sums(clip=True), stay=pack([0])), refute(0, {0: 1, 1: 1})],
        0,
    ),
    "another node's sum": (
        between("0.5", "0.25"),
        [split(0, "z1", 0, 0, [1, 2]), batch([1, 2], refute=sums([0, 1], [0, 1], [[1, 0], [0, 1]], clip=True))],
        1,
    ),
}


@pytest.mark.parametrize(("problem", "steps"), **table(CLIPPED))
def test_clip_accepts(problem, steps):
    assert_proved(problem, steps)


@pytest.mark.parametrize(("problem", "steps", "node"), **table(NOT_CLIPPED))
def test_clip_rejects(problem, steps, node):
    assert_rejected(check(problem, steps), node, "refute", "not contradictory")


def test_no_box_is_kept_for_each_sum():
    """These sums pack into a kilobyte, and their boxes would take 100 megabytes."""
    problem = instance([([[1] * 64], [0])], (">=", [0] * 64 + [1], 60), box=[(0, 1)] * 64)
    steps = [batch([0], refute=sums([0] * 100_000, clip=True))]
    tracemalloc.start()
    try:
        report = check(problem, steps)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert_rejected(report, 0, "refute", "not contradictory")
    assert peak < 50 << 20
