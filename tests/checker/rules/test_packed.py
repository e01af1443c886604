import tracemalloc

import numpy as np
import pytest

from tests.certificates import (
    DEEP_TWINS,
    RAMP,
    TWINS,
    WIRE,
    assert_proved,
    assert_rejected,
    batch,
    bounds,
    cases,
    check,
    instance,
    offsets,
    pack,
    refute,
    slopes,
    split,
    splits,
    sums,
    table,
    y,
)
from tests.checker.curves.functions import A, chain, problem, replayed

TOO_LOW = "not contradictory"
NEGATIVE = instance(RAMP, y("<=", "-0.25"))  # needs a slope below 1/4
BELOW_X = instance(RAMP, y("<=", "-0.25", x=-1))  # needs one above 3/4
EITHER = instance(TWINS, ("or", [y(">=", 2), y("<=", -2)]))
FAR = instance(TWINS, y(">=", 2))
PHASES = split(0, "z1", 0, 0, [1, 2])


def at_root(**parts):
    return [batch([0], **parts)]


REFUTED = {
    "chords by default": (instance(TWINS, y(">=", "0.501")), at_root(refute=sums())),
    "slope 0": (NEGATIVE, at_root(refute=sums(slopes=slopes({1: [0]})))),
    "slope 31/128": (NEGATIVE, at_root(refute=sums(slopes=slopes({1: [31]})))),
    "slope 1": (BELOW_X, at_root(refute=sums(slopes=slopes({1: [128]})))),
    "the node's slopes": (NEGATIVE, at_root(slopes=slopes({1: [0]}), refute=sums())),
    "the sum's slopes come first": (NEGATIVE, at_root(slopes=slopes({1: [128]}), refute=sums(slopes=slopes({1: [0]})))),
    "one good sum of three": (NEGATIVE, at_root(refute=sums([0, 0, 0], slopes=slopes({1: [128, 0, 64]})))),
    "an offset for a slope": (NEGATIVE, at_root(refute=sums(offsets=offsets((0, 1, -0.5))))),
    "an offset for a split": (BELOW_X, [PHASES, batch([2, 1], refute=sums([0, 1], offsets=offsets((1, 1, 1))))]),
    "a subnormal multiplier": (FAR, at_root(refute=sums(multipliers=[[2.0**-140]]))),
    "a huge multiplier": (FAR, at_root(refute=sums(multipliers=[[2.0**127]]))),
    "two atoms": (instance(WIRE, y(">=", "0.5"), y("<=", "0.25")), at_root(refute=sums(atoms=[1, 0]))),
    "each case's atom": (EITHER, [cases(0, 0, [1, 2]), batch([1, 2], refute=sums([0, 1], [0, 1], [[1, 0], [0, 1]]))]),
    "an empty node needs no sum": (FAR, [split(0, "X", 0, 5, [1, 2]), batch([1, 2], refute=sums())]),
}

NOT_REFUTED = {
    "no sums": (FAR, at_root(), 0, "refute", "neither split nor refuted"),
    "an empty list of sums": (FAR, at_root(refute=sums([], clip=True)), 0, "refute", "neither split nor refuted"),
    "a node without a sum": (FAR, [PHASES, batch([1, 2], refute=sums([0]))], 2, "refute", "neither split nor"),
    "a tie": (instance(WIRE, y(">=", 1)), at_root(refute=sums()), 0, "refute", TOO_LOW),
    "zeros": (instance(WIRE, y(">", 0)), at_root(refute=sums(multipliers=[[0]])), 0, "refute", TOO_LOW),
    "a subnormal multiplier": (
        instance(WIRE, y(">=", 1)),
        at_root(refute=sums(multipliers=[[2.0**-149]])),
        0,
        "refute",
        TOO_LOW,
    ),
    "an offset where no atom reaches": (
        instance([([[1]], [10])], y(">=", 0)),
        [split(0, "X", 0, "0.5", [1, 2]), batch([2], refute=sums(atoms=[], offsets=offsets((0, 1, 1))))],
        *(2, "refute", TOO_LOW),
    ),
    "a node that is split and stays": (FAR, at_root(split=splits((0, 0, 0, 1, 2)), stay=pack([0])), 0, "split", "both"),
    "the chord": (NEGATIVE, at_root(refute=sums()), 0, "refute", "least value is -0.25"),
    "slope 32/128": (NEGATIVE, at_root(refute=sums(slopes=slopes({1: [32]}))), 0, "refute", TOO_LOW),
    "a slope does not move the upper side": (
        instance(RAMP, y(">=", 1)),
        at_root(refute=sums(slopes=slopes({1: [0]}))),
        0,
        "refute",
        TOO_LOW,
    ),
    "a slope above 1": (NEGATIVE, at_root(refute=sums(slopes=slopes({1: [129]}))), 0, "refute", "above 1"),
    "a slope for no variable": (FAR, at_root(refute=sums(slopes=slopes({4: [0]}))), 0, "refute", "does not exist"),
    "too many slopes": (FAR, at_root(refute=sums(slopes=slopes({1: [0, 0]}))), 0, "format", "malformed"),
    "no offset for a split": (BELOW_X, [PHASES, batch([2, 1], refute=sums([0, 1]))], 1, "refute", TOO_LOW),
    "an offset of the wrong sign": (
        BELOW_X,
        [PHASES, batch([2, 1], refute=sums([0, 1], offsets=offsets((1, 1, -1))))],
        1,
        "refute",
        TOO_LOW,
    ),
    "an offset on the wrong sum": (
        BELOW_X,
        [PHASES, batch([1, 2], refute=sums([0, 1], offsets=offsets((1, 1, 1))))],
        1,
        "refute",
        TOO_LOW,
    ),
    "an offset twice": (FAR, at_root(refute=sums(offsets=offsets((0, 1, 0), (0, 1, 0)))), 0, "refute", "ascending"),
    "an offset for no sum": (FAR, at_root(refute=sums(offsets=offsets((1, 1, 0)))), 0, "format", "out of range"),
    "an offset for no variable": (FAR, at_root(refute=sums(offsets=offsets((0, 4, 0)))), 0, "refute", "does not exist"),
    "a NaN offset": (FAR, at_root(refute=sums(offsets=offsets((0, 1, float("nan"))))), 0, "format", "not finite"),
    "an infinite multiplier": (FAR, at_root(refute=sums(multipliers=[[float("inf")]])), 0, "format", "not finite"),
    "a negative multiplier": (
        instance(WIRE, y(">=", -5)),
        at_root(refute=sums(multipliers=[[-1]])),
        0,
        "refute",
        "negative multiplier",
    ),
    "a sibling's atom": (EITHER, [cases(0, 0, [1, 2]), batch([1, 2], refute=sums([0, 1]))], 2, "refute", "may not"),
    "an unknown atom": (FAR, at_root(refute=sums(atoms=[1])), 0, "refute", "does not exist"),
    "an atom twice": (FAR, at_root(refute=sums(atoms=[0, 0])), 0, "format", "repeated"),
    "a place past the batch": (FAR, at_root(refute=sums([1])), 0, "format", "out of range"),
    "a negative place": (FAR, at_root(refute=sums([-1])), 0, "format", "out of range"),
}


@pytest.mark.parametrize(("problem", "steps"), **table(REFUTED))
def test_refute_accepts(problem, steps):
    assert assert_proved(problem, steps).arithmetic == ("limbs",)


@pytest.mark.parametrize(("problem", "steps", "node", "rule", "reason"), **table(NOT_REFUTED))
def test_refute_rejects(problem, steps, node, rule, reason):
    assert_rejected(check(problem, steps), node, rule, reason)


LOWER, UPPER, BOTH = [[[1, 0]]], [[[0, 1]]], [[[1, 1]]]
BY_BOX = refute(0, {0: 1})  # reads only the output's box, and so shows what a batch has left there
HIGH, LOW, DEEP = (
    instance(TWINS, y(">=", "0.501")),
    instance(TWINS, y("<=", "-0.501")),
    instance(DEEP_TWINS, y(">=", "0.6")),
)
# y = relu(x) - relu(x + 2) + 2 = relu(-x). Intervals put it above -1, the chord above -1/2, and slope 1 above 0.
SHIFTED = instance([([[1], [1]], [0, 2]), ([[1, -1]], [2])], y("<=", "-0.25"))


def tightened(*steps, **parts):
    return [batch([0], tighten=list(steps), **parts), BY_BOX]


TIGHTENED = {
    "an upper bound": (HIGH, tightened(bounds([3], UPPER))),
    "a lower bound": (LOW, tightened(bounds([3], LOWER))),
    "both": (LOW, tightened(bounds([3], BOTH))),
    "the sum's slopes": (SHIFTED, tightened(bounds([3], LOWER, slopes=slopes({1: [128]})))),
    "slopes in the order of the sides": (SHIFTED, tightened(bounds([3], BOTH, slopes=slopes({1: [128, 0]})))),
    "the node's slopes": (SHIFTED, tightened(bounds([3], LOWER), slopes=slopes({1: [128]}))),
    "an offset": (SHIFTED, tightened(bounds([3], LOWER, offsets=offsets((0, 1, 0.5))))),
    "intervals pass it on": (DEEP, tightened(bounds([3], UPPER), intervals=True)),
    "a later block uses it": (instance(DEEP_TWINS, y(">=", "0.501")), tightened(bounds([3], BOTH), bounds([4], UPPER))),
    "the refute uses it": (DEEP, at_root(tighten=[bounds([3], UPPER)], refute=sums())),
    "intervals see a split": (
        instance(WIRE, y(">=", "0.5"), y("<=", "-0.5")),
        [split(0, "X", 0, 0, [1, 2]), batch([1, 2], intervals=True), refute(1, {0: 1}), refute(2, {1: 1})],
    ),
}

NOT_TIGHTENED = {
    "no further than the sum": (instance(TWINS, y(">=", "0.499")), tightened(bounds([3], BOTH)), 0, "refute", TOO_LOW),
    "the other side": (HIGH, tightened(bounds([3], LOWER)), 0, "refute", TOO_LOW),
    "no side": (HIGH, tightened(bounds([3], [[[0, 0]]])), 0, "refute", TOO_LOW),
    "the chord": (SHIFTED, tightened(bounds([3], LOWER)), 0, "refute", TOO_LOW),
    "the other sum's slope": (
        SHIFTED,
        tightened(bounds([3], BOTH, slopes=slopes({1: [0, 128]}))),
        0,
        "refute",
        TOO_LOW,
    ),
    "no intervals": (DEEP, tightened(bounds([3], UPPER)), 0, "refute", TOO_LOW),
    "intervals alone": (DEEP, tightened(intervals=True), 0, "refute", TOO_LOW),
    "another node's side": (
        instance(TWINS, y(">=", "0.501")),
        [split(0, "z2", 0, -5, [1, 2]), batch([1, 2], tighten=[bounds([3], [[[0, 1]], [[0, 0]]])]), refute(2, {0: 1})],
        2,
        "refute",
        TOO_LOW,
    ),
    "an input": (HIGH, tightened(bounds([0], UPPER)), 0, "tighten", "one hidden block"),
    "two blocks": (HIGH, tightened(bounds([2, 3], [[[0, 1], [0, 1]]])), 0, "tighten", "one hidden block"),
    "descending blocks": (DEEP, tightened(bounds([4], UPPER), bounds([3], UPPER)), 0, "tighten", "do not ascend"),
    "an unknown variable": (HIGH, tightened(bounds([4], UPPER)), 0, "tighten", "does not exist"),
    "a variable twice": (HIGH, tightened(bounds([1, 1], [[[0, 1], [0, 1]]])), 0, "format", "repeated"),
    "too few sides": (HIGH, tightened(bounds([1, 2], UPPER)), 0, "format", "malformed"),
    "a slope above 1": (HIGH, tightened(bounds([3], UPPER, slopes=slopes({1: [200]}))), 0, "tighten", "above 1"),
}


@pytest.mark.parametrize(("problem", "steps"), **table(TIGHTENED))
def test_tighten_accepts(problem, steps):
    assert_proved(problem, steps)


@pytest.mark.parametrize(("problem", "steps", "node", "rule", "reason"), **table(NOT_TIGHTENED))
def test_tighten_rejects(problem, steps, node, rule, reason):
    assert_rejected(check(problem, steps), node, rule, reason)


def test_bounding_a_wide_block_after_narrow_ones_takes_no_square_of_memory():
    width = 4000
    graph = chain((np.ones((width, 2)), np.zeros(width), A.RELU), (np.ones((1, width)), [0]))
    step = batch([0], tighten=[bounds(2 + np.arange(width), np.ones((width, 2)))])
    tracemalloc.start()
    try:
        replayed(problem(graph, [(-1, 1)] * 2, ">=", 0), [step])
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 2 * width**2  # a quarter of a square matrix of floats
