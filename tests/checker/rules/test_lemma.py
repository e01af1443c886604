from decimal import Decimal

import pytest

from tests.certificates import (
    RAMP,
    TWINS,
    assert_proved,
    assert_rejected,
    batch,
    cases,
    check,
    clause,
    fold,
    forget,
    instance,
    lemma,
    refute,
    slopes,
    splits,
    sums,
    table,
    y,
)

# The twins' output is 0 everywhere. Once the first twin, variable 1, has a phase, one sum shows it.
TIGHT = instance(TWINS, y(">=", "0.25"))
EITHER = instance(TWINS, ("or", [y(">=", "0.25"), y(">=", "0.375")]))
ONE_HOLDS = instance(TWINS, ("or", [y(">=", "0.25"), y(">=", 0)]))
OFF, ON = (1, "upper", 0), (1, "lower", 0)
OPEN = "no step closes or splits it"


def off(node, atom=0):
    return batch([node], refute=sums(atoms=[atom], slopes=slopes({2: [0]})))


def on(node, atom=0):
    return batch([node], refute=sums(atoms=[atom], slopes=slopes({2: [128]})))


def phase_split(node, at=0):
    return batch([node], split=splits((0, 1, at, 11, 12)))


def tree(node, atom=0):
    return [phase_split(node), off(11, atom), on(12, atom)]


BOTH = [lemma(0, {5: [OFF], 6: [ON]}), off(5), on(6)]
ACCEPTED = {
    "clauses close both children": (TIGHT, [*BOTH, phase_split(0), clause({11: 5, 12: 6})]),
    "a unit clause, then a conflict": (TIGHT, [*BOTH, clause({0: 5}), clause({0: 6})]),
    "a unit clause, then a sum": (TIGHT, [*BOTH, clause({0: 5}), on(0)]),
    "a tree as a lemma": (TIGHT, [lemma(0, {5: []}), *tree(5), clause({0: 5})]),
    "a lemma in another's tree": (
        TIGHT,
        [lemma(0, {7: []}), lemma(0, {5: [OFF]}), off(5), clause({7: 5}), on(7), clause({0: 7})],
    ),
    "a restart": (
        TIGHT,
        [lemma(0, {7: []}), phase_split(7), *BOTH, forget(7), lemma(0, {7: []}), *tree(7), clause({0: 7})],
    ),
    "a lemma that is left unproved": (TIGHT, [lemma(0, {5: [], 6: []}), off(5), *tree(0)]),
    "a clause that is tried too early": (
        TIGHT,
        [lemma(0, {5: []}), clause({0: 5}), *tree(5), clause({0: 5})],
    ),
    "or straight after its lemma, in another's tree": (
        TIGHT,
        [lemma(0, {7: []}), lemma(0, {5: [OFF]}), clause({7: 5}), *tree(7), clause({0: 7})],
    ),
    "a tighter bound entails the assumption": (
        TIGHT,
        [*BOTH, phase_split(0, -0.5), clause({11: 5, 12: 5}), clause({12: 6})],
    ),
    "a lemma for each case": (
        EITHER,
        [
            *(lemma(0, {5: []}, [1]), *tree(5), lemma(0, {6: []}, [2]), *tree(6, 1)),
            *(cases(0, 0, [1, 2]), clause({1: 5, 2: 6})),
        ],
    ),
    "a lemma outlasts a fold": (TIGHT, [*BOTH, fold(0, [0, 1, 2, 3]), clause({0: 5}), clause({0: 6})]),
}


@pytest.mark.parametrize(("problem", "steps"), **table(ACCEPTED))
def test_accepted(problem, steps):
    assert_proved(problem, steps)


def test_the_report_counts_the_nodes_of_lemmas():
    report = assert_proved(*ACCEPTED["clauses close both children"])
    assert (report.nodes, report.leaves) == (5, 4)


POSITIVE, TOUCHED = instance(RAMP, y(">", 0)), instance(RAMP, y("<=", 0), y(">=", 0, x=1))
# Each is a problem, steps, and the node, the rule and the reason of the rejection.
REJECTED = {
    "no proof": (TIGHT, [lemma(0, {5: []}), clause({0: 5})], 0, "cover", OPEN),
    "half a proof": (TIGHT, [lemma(0, {5: []}), *tree(5)[:2], clause({0: 5})], 0, "cover", OPEN),
    "a leaf that fails": (TIGHT, [lemma(0, {5: []}), off(5), clause({0: 5})], 5, "refute", ""),
    "its own proof": (TIGHT, [lemma(0, {5: []}), clause({5: 5}), clause({0: 5})], 0, "cover", OPEN),
    "two that prove each other": (
        TIGHT,
        [lemma(0, {5: [], 6: []}), clause({5: 6, 6: 5}), clause({0: 5})],
        *(0, "cover", OPEN),
    ),
    "a proof that comes too late": (TIGHT, [lemma(0, {5: []}), clause({0: 5}), *tree(5)], 0, "cover", OPEN),
    "proving a lemma does not close its node": (TIGHT, [lemma(0, {5: []}), *tree(5)], 0, "cover", OPEN),
    "declared beside an open node": (TIGHT, [phase_split(0), lemma(11, {5: []})], 11, "lemma", "only open one"),
    "declared in a lemma's tree": (TIGHT, [lemma(0, {5: [OFF]}), lemma(5, {6: []})], 5, "lemma", "only open one"),
    "assumptions do not leak to the node": (TIGHT, [*BOTH, off(0)], 0, "refute", ""),
    "nor to another lemma": (
        TIGHT,
        [lemma(0, {5: [OFF], 6: []}), off(5), off(6), clause({0: 6})],
        *(6, "refute", ""),
    ),
    "another disjunct's clause": (
        ONE_HOLDS,
        [lemma(0, {5: []}, [1]), *tree(5), cases(0, 0, [1, 2]), clause({1: 5, 2: 5})],
        *(2, "cover", OPEN),
    ),
    "a disjunct's clause at the root": (
        ONE_HOLDS,
        [lemma(0, {5: []}, [1]), *tree(5), clause({0: 5})],
        *(0, "cover", OPEN),
    ),
    "an atom of a case that is not assumed": (ONE_HOLDS, [lemma(0, {5: [OFF]}), off(5)], 5, "refute", "may not"),
    "a case that does not exist": (TIGHT, [lemma(0, {5: []}, [1])], 0, "lemma", "does not exist"),
    "the wrong phase": (TIGHT, [*BOTH, phase_split(0), clause({11: 6, 12: 6})], 11, "cover", OPEN),
    "a bound that is nearly entailed": (
        TIGHT,
        [*BOTH, phase_split(0, 2.0**-140), clause({11: 5, 12: 6})],
        *(11, "cover", OPEN),
    ),
    "two open assumptions imply nothing": (
        TIGHT,
        [lemma(0, {5: [OFF, (2, "upper", 0)]}), off(5), clause({0: 5}), on(0)],
        *(0, "refute", ""),
    ),
    "z >= 0 is not z <= 0, though both hold at 0": (
        POSITIVE,
        [lemma(0, {5: [OFF]}), refute(5, {0: 1}, z2=[-1]), clause({0: 5}), clause({0: 5})],
        *(0, "cover", OPEN),
    ),
    "a tie refutes no lemma without a strict atom": (
        instance(RAMP, y(">=", 0)),
        [lemma(0, {5: [OFF]}), refute(5, {0: 1}, z2=[-1]), clause({0: 5})],
        *(5, "refute", ""),
    ),
    "an assumption is closed, and keeps a violation at z = 0": (
        TOUCHED,
        [lemma(0, {5: [OFF], 6: [ON]}), refute(5, {1: 1}, z1=[1], z2=[-1]), clause({0: 5})],
        *(5, "refute", ""),
    ),
    "a repeated bound": (TIGHT, [lemma(0, {5: [OFF, (1, "upper", 0.5)]})], 0, "lemma", "repeats"),
    "an id that a lemma has": (TIGHT, [*BOTH, lemma(0, {5: []})], 0, "lemma", "no other lemma"),
    "an id that a node has": (TIGHT, [lemma(0, {0: []})], 0, "lemma", "still open"),
    "a lemma with the id 0 is not the claim": (
        TIGHT,
        [phase_split(0), off(11), lemma(12, {0: []}), forget(0)],
        *(12, "cover", OPEN),
    ),
    "no lemmas": (TIGHT, [lemma(0, {})], 0, "lemma", "from 1"),
    "a variable that does not exist": (TIGHT, [lemma(0, {5: [(4, "upper", 0)]})], 0, "lemma", "does not exist"),
    "an unknown lemma": (TIGHT, [clause({0: 5})], 0, "clause", "no lemma 5"),
    "a forgotten lemma": (TIGHT, [*BOTH, forget(5), clause({0: 5})], 0, "clause", "no lemma 5"),
    "forgetting an unknown lemma": (TIGHT, [forget(0)], None, "forget", "no lemma 0"),
    "a forgotten tree": (TIGHT, [lemma(0, {5: [OFF]}), forget(5), off(5)], 5, "batch", "not open"),
    "a new lemma does not inherit the old one's proof": (
        TIGHT,
        [*BOTH, forget(5), lemma(0, {5: []}), clause({0: 5})],
        *(0, "cover", OPEN),
    ),
    "a fold beside a lemma's tree": (TIGHT, [lemma(0, {5: []}), fold(0, [0, 3])], 0, "fold", "other nodes"),
    "a fold in a lemma's tree": (TIGHT, [lemma(0, {5: [OFF]}), *tree(0), fold(5, [0, 3])], 5, "fold", "lemma"),
    "a variable that was folded away": (TIGHT, [*BOTH, fold(0, [0, 3]), clause({0: 5})], 0, "clause", "folded"),
    "a case's box does not leak": (
        instance(RAMP, y(">=", "0.5"), ("or", [("<=", [1, 0], Decimal("-0.5")), (">=", [1, 0], 0)])),
        [lemma(0, {5: []}, [1]), batch([5], intervals=True, refute=sums()), batch([0], intervals=True, refute=sums())],
        *(0, "refute", ""),
    ),
}


@pytest.mark.parametrize(("problem", "steps", "node", "rule", "reason"), **table(REJECTED))
def test_rejected(problem, steps, node, rule, reason):
    assert_rejected(check(problem, steps), node, rule, reason)
