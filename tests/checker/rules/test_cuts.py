from itertools import combinations, product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from checker.report import Outcome
from tests.certificates import (
    RAMP,
    assert_proved,
    assert_rejected,
    batch,
    cases,
    check,
    clause,
    cuts,
    instance,
    lemma,
    offsets,
    slopes,
    splits,
    sums,
    table,
    y,
)
from tests.checker.rules.test_lemma import BOTH, OFF, ON, ONE_HOLDS, TIGHT, off, phase_split
from tests.oracle import Instance, near_maximum
from tests.searches import random_layers


def as_if_active(node, lemmas, multipliers, atom=0):
    """The first twin's term is -1 at its lower end, so the sum is 1/4 + min(0, the cost of z <= 0, less 1)."""
    advice = {"slopes": slopes({2: [128]}), "offsets": offsets((0, 1, -0.5))}
    return batch([node], refute=sums(atoms=[atom], cuts=cuts(lemmas, [multipliers]), **advice))


def alone(nodes, lemmas, multipliers):
    """Sums with no atom."""
    return batch(nodes, refute=sums(range(len(nodes)), [], cuts=cuts(lemmas, multipliers)))


PAIR = [lemma(0, {5: [OFF, (2, "upper", 0)]}), off(5)]
ACCEPTED = {
    "a cut lifts a sum": [*BOTH, as_if_active(0, [5], [0.76])],
    "two cuts contradict": [*BOTH, alone([0], [5, 6], [[1, 1]])],
    "a stable ReLU pays for its phase": [*BOTH, phase_split(0), alone([11, 12], [5, 6], [[1, 0], [0, 1]])],
    "an unproved cut beside a proved one": [lemma(0, {5: [OFF], 7: []}), off(5), as_if_active(0, [5, 7], [1, 9])],
    "a cut of two phases, with one of them met": [
        *(*PAIR, lemma(0, {6: [OFF, (2, "lower", 0)]}), off(6), batch([0], split=splits((0, 2, 0, 11, 12)))),
        batch([11], refute=sums(offsets=offsets((0, 1, -0.5), (0, 2, 1)), cuts=cuts([5], [[1]]))),
        as_if_active(12, [6], [1]),
    ],
}


@pytest.mark.parametrize("steps", **table(ACCEPTED))
def test_accepted(steps):
    assert_proved(TIGHT, steps)


# The violations have z from 1/4 to 1/2, so no lemma that assumes z <= 0 is false.
BAND = instance(RAMP, y(">=", "0.25"), y("<=", "0.5"))


def in_band(*bounds):
    return [lemma(0, {5: bounds}), batch([5], intervals=True, refute=sums())]


REJECTED = {
    "too small a multiplier": (TIGHT, [*BOTH, as_if_active(0, [5], [0.75])], 0, "refute", ""),
    "the other phase's cut": (TIGHT, [*BOTH, as_if_active(0, [6], [1])], 0, "refute", ""),
    "a cut of two phases costs its constant": (TIGHT, [*PAIR, as_if_active(0, [5], [1])], 0, "refute", ""),
    "a negative multiplier": (BAND, [*in_band(OFF), alone([0], [5], [[-1]])], 0, "cut", "negative"),
    "a negative multiplier beside another": (TIGHT, [*BOTH, alone([0], [5, 6], [[1, -1]])], 0, "cut", "negative"),
    "an unproved lemma": (BAND, [lemma(0, {5: []}), alone([0], [5], [[1]])], 0, "refute", ""),
    "its own proof": (BAND, [lemma(0, {5: []}), alone([5], [5], [[1]]), clause({0: 5})], 5, "refute", ""),
    "only the cheaper phase is paid at 0": (BAND, [*in_band(OFF), alone([0], [5], [[1]])], 0, "refute", ""),
    "both phases of one ReLU": (BAND, [*in_band(OFF, ON), alone([0], [5], [[1]])], 0, "refute", ""),
    "z >= 0 does not pay for z <= 0": (
        BAND,
        [*in_band(OFF), phase_split(0), alone([11, 12], [5], [[1], [1]])],
        *(12, "refute", ""),
    ),
    "a repeated literal": (BAND, in_band(OFF, OFF), 0, "lemma", "repeats"),
    "a repeated cut": (BAND, [*in_band(OFF), alone([0], [5, 5], [[1, 1]])], 0, "format", "repeated"),
    "a bound that is no phase": (BAND, [*in_band((1, "upper", -0.5)), alone([0], [5], [[1]])], 0, "cut", "phase"),
    "such a bound beside a phase": (BAND, [*in_band(OFF, (1, "lower", 1)), alone([0], [5], [[1]])], 0, "cut", "phase"),
    "a variable that is no ReLU": (BAND, [*in_band((0, "upper", 0)), alone([0], [5], [[1]])], 0, "cut", "phase"),
    "an unknown lemma": (BAND, [alone([0], [5], [[1]])], 0, "cut", "no lemma 5"),
    "no lemmas": (BAND, [alone([0], [], [[]])], 0, "cut", "from 1"),
    "another disjunct's cut": (
        ONE_HOLDS,
        [
            *(lemma(0, {5: [OFF], 6: [ON]}, [1]), *BOTH[1:]),
            *(cases(0, 0, [1, 2]), alone([1, 2], [5, 6], [[1, 1], [1, 1]])),
        ],
        *(2, "refute", ""),
    ),
}


@pytest.mark.parametrize(("problem", "steps", "node", "rule", "reason"), **table(REJECTED))
def test_rejected(problem, steps, node, rule, reason):
    assert_rejected(check(problem, steps), node, rule, reason)


RELUS, BOX, TRIES = range(2, 8), [(-1, 1), (-1, 1)], 200


@settings(max_examples=12, derandomize=True, deadline=None)
@given(st.integers(0, 9), st.integers(0, 2**32))
def test_no_clauses_or_cuts_close_a_satisfiable_problem(network, seed):
    """Every clause of one or two phases is claimed. The true ones may be proved, and the others are forged."""
    layers, rng = random_layers(network, 2, 3, 3, 1), np.random.default_rng(seed)
    problem = Instance(layers, BOX, near_maximum(layers, BOX, [0, 0, 1]))
    claims = [
        [(relu, side, 0) for relu, side in zip(relus, sides, strict=True)]
        for size in (1, 2)
        for relus in combinations(RELUS, size)
        for sides in product(["lower", "upper"], repeat=size)
    ]
    ids = list(range(1, len(claims) + 1))

    def attempts(places, **more):
        guessed = slopes({relu: rng.integers(0, 129, len(places)) for relu in RELUS})
        shifts = [(k, relu, rng.normal() * rng.choice([0, 0, 1, 10])) for k in range(len(places)) for relu in RELUS]
        return sums(places, slopes=guessed, offsets=offsets(*shifts), **more)

    multipliers = rng.exponential(30, (TRIES, len(ids))) * (rng.random((TRIES, len(ids))) < rng.random((TRIES, 1)) / 8)
    steps = [
        lemma(0, dict(zip(ids, claims, strict=True))),
        batch(ids, intervals=True, refute=attempts(np.repeat(range(len(ids)), 8))),
        *(clause({0: number}) for number in rng.choice(ids, rng.choice([0, 30]))),
        batch([0], refute=attempts([0] * TRIES, cuts=cuts(ids, multipliers))),
    ]
    report = check(problem, steps)
    assert (report.outcome, report.rule) == (Outcome.REJECTED, "refute")
