"""The side conditions that the specification states, in both checkers. The property is easy, so only they decide."""

import numpy as np
import pytest

from tests.models import Net
from tests.reference.documents import pack, split, verdict, write
from tests.reference.exact import ZERO, Q
from tests.reference.instances import Instance, chain

# Variables 0 and 1 are inputs, 2 to 4 and 5 to 7 are ReLUs, and 8 and 9 are outputs. Atom 2 belongs to case 1.
CONDITION = "(and (>= Y_0 1000) (>= Y_1 0) (or (<= Y_0 1) (<= Y_0 2)))"


def refute(*nodes, **fields):
    sums = {"nodes": pack(range(len(nodes))), "atoms": pack([0]), "multipliers": pack([1] * len(nodes), "<f4")}
    return {"rule": "batch", "nodes": pack(nodes), "refute": sums | fields}


def slopes(variables, value=5):
    return {"variables": pack(variables), "values": pack([value] * len(variables), "u1")}


def offset(variable):
    return {"sums": pack([0]), "variables": pack([variable]), "values": pack([0.01], "<f4")}


def tighten(*entries, **advice):
    entries = [{"variables": pack(each), "sides": pack([1, 0] * len(each), "u1")} | advice for each in entries]
    return refute(0) | {"tighten": entries}


def halves(*children):
    return {"nodes": pack([0]), "variables": pack([0]), "points": pack([0], "<f4"), "children": pack(children)}


def bounds(variables, upper=1, point=0):
    count = len(variables)
    return {"variables": pack(variables), "upper": pack([upper] * count, "u1"), "points": pack([point] * count, "<f4")}


def lemma(ids, variables=(), **more):
    step = {"rule": "lemma", "node": 0, "lemmas": pack(ids), "lengths": pack([len(variables)] * len(ids))}
    return step | bounds(variables * len(ids), **more)


def shave(variables, **more):
    return {"rule": "shave", "node": 0, "children": pack(range(1, len(variables) + 1))} | bounds(variables, **more)


def clause(nodes, lemmas):
    return {"rule": "clause", "nodes": pack(nodes), "lemmas": pack(lemmas)}


def cut(number):
    return refute(0, cuts={"lemmas": pack([number]), "multipliers": pack([0], "<f4")})


def cases(node, *children):
    return {"rule": "cases", "node": node, "disjunction": 0, "children": children}


def fold(*keep):
    return {"rule": "fold", "node": 0, "keep": pack(keep)}


def faceted(*entries, keep=range(10)):
    """Each entry is some variables and their sources."""
    blocks = [
        {"variables": pack(own), "sources": pack(sources), "weights": pack([1] * len(own) * len(sources), "<f4")}
        for own, sources in entries
    ]
    return fold(*keep) | {"families": [{"blocks": blocks}]}


def leaning(*values, family=0):
    return refute(0, portions={"family": family, "values": pack(values, "u1")})


def written(node, **fields):
    return {"rule": "refute", "node": node} | fields


INPUT, HIDDEN = {"block": "X", "index": 0}, {"block": "t2", "index": 0}
HUGE, NO_SIDES = 10**400, pack([0, 0], "u1")
FOLDED_EMPTY = [split(0, HIDDEN, Q(1000), [1, 0]), refute(1), fold(0, 1, 8, 9)]
ACCEPTED = {
    "a slope for no ReLU": [refute(0, slopes=slopes([0, 8]))],
    "an offset on an input": [refute(0, offsets=offset(0))],
    "advice for a later block": [tighten([5], offsets=offset(8), slopes=slopes([6]))],
    "one block twice, and unsorted variables": [tighten([5], [7, 6])],
    "0 on an atom that does not hold": [refute(0, atoms=pack([0, 2]), multipliers=pack([1, 0], "<f4"))],
    "a flag above 1": [shave([0], upper=2), refute(0, 1)],
    "a child with its parent's id": [split(0, INPUT, ZERO, [0, 1]), refute(0, 1)],
    "a child with a proved lemma's id": [lemma([1]), refute(1), split(0, INPUT, ZERO, [1, 2]), refute(1, 2)],
    "a refuted node that is split": [refute(0) | {"split": halves(0, 1)}, refute(0, 1)],
    "one disjunction twice": [cases(0, 1, 2), cases(1, 3, 4), refute(2, 3, 4)],
    "a lemma that is left open": [lemma([1]), refute(0)],
    "a fold that drops the inputs": [fold(8, 9), refute(0)],
    "facets in any order, or without sources": [faceted(([3, 2], []), ([5], [4, 0])), leaning(0, 128, 7)],
    "an empty family": [faceted(), leaning()],
    "a tighten without sums": [tighten([5], sides=NO_SIDES)],
    "a failed sum past float64": [written(0, rows={"t2": [str(HUGE), str(-HUGE), "0"]}), refute(0)],
    "a written step at a dropped variable's empty box": [*FOLDED_EMPTY, written(0)],
}
REJECTED = {
    "a slope above 1": [refute(0, slopes=slopes([2], 129))],
    "two slopes for a variable": [refute(0, slopes=slopes([2, 2]))],
    "a tangent for a ReLU": [refute(0, tangents={"variables": pack([2]), "values": pack([1], "<f4")})],
    "an atom twice": [refute(0, atoms=pack([0, 0]), multipliers=pack([1, 1], "<f4"))],
    "an atom that does not hold": [refute(0, atoms=pack([0, 2]), multipliers=pack([1, 0.001], "<f4"))],
    "rows of the inputs": [{"rule": "refute", "node": 0, "atoms": {"0": "1"}, "rows": {"X": ["0", "0"]}}],
    "a variable tightened twice": [tighten([5, 5])],
    "a tighten without variables": [tighten([])],
    "an offset in a tighten without sums": [tighten([5], sides=NO_SIDES, offsets=offset(2))],
    "an empty string for an array": [refute(0) | {"stay": ""}],
    "a split past float64": [split(0, INPUT, Q(HUGE), [0, 1]), refute(0, 1)],
    "a bound past float64": [
        written(0, rule="tighten", variable=HIDDEN | {"block": "t6"}, side="lower", rows={"t2": [str(HUGE)] * 3}),
        refute(0),
    ],
    "a batch at a dropped variable's empty box": [*FOLDED_EMPTY, {"rule": "batch", "nodes": pack([0])}],
    "descending blocks": [tighten([5], [2])],
    "a refuted node that stays": [refute(0) | {"stay": pack([0])}],
    "a node that is split and stays": [refute(0) | {"split": halves(1, 2), "stay": pack([0])}, refute(1, 2)],
    "bad generators without intervals": [refute(0) | {"generators": pack([99])}],
    "a shave without bounds": [shave([]), refute(0)],
    "no lemmas": [lemma([]), refute(0)],
    "a clause of no lemma": [clause([0], [7]), refute(0)],
    "a node twice in a clause": [lemma([1]), clause([0, 0], [1, 1]), refute(0)],
    "a lemma that the same clause proves": [lemma([1, 2]), refute(1), clause([2, 0], [1, 2])],
    "a clause without nodes": [clause([], []), refute(0)],
    "a clause on a dropped variable": [lemma([1], [2]), fold(0, 1, 8, 9), clause([0], [1]), refute(0)],
    "a clause outside its node's cases": [
        *(lemma([5]), cases(0, 1, 2), refute(2)),
        *(lemma([6]) | {"node": 1}, refute(6), clause([5], [6]), clause([1], [5])),
    ],
    "a fold in a lemma's tree": [lemma([1]), refute(0), fold(0, 1, 8, 9) | {"node": 1}],
    "facets without keep": [faceted() | {"keep": None}, refute(0)],
    "facets without variables": [faceted(([], [0])), refute(0)],
    "a facet of no ReLU": [faceted(([8], [0])), refute(0)],
    "facets of one block twice": [faceted(([2], []), ([3], [])), refute(0)],
    "a source in the facet's block": [faceted(([3], [2])), refute(0)],
    "a dropped source": [faceted(([2], [0]), keep=range(1, 10)), refute(0)],
    "a portion above 1": [faceted(([2], [0])), leaning(129)],
    "portions of no family": [faceted(([2], [0])), leaning(1, family=1)],
    "portions after another fold": [faceted(([2], [0])), fold(*range(10)), leaning(1)],
    "a cut of no lemma": [cut(7)],
    "a cut that is no phase": [lemma([1], [2], point=0.5), cut(1)],
    "a lemma forgotten twice": [lemma([1]), {"rule": "forget", "lemmas": pack([1, 1])}, refute(0)],
    "a written step on a dropped variable": [fold(0, 1, 8, 9), split(0, HIDDEN, ZERO, [1, 2]), refute(1, 2)],
}


@pytest.mark.parametrize("name", ACCEPTED | REJECTED)
def test_condition(tmp_path, name):
    Instance(tmp_path, 0, lambda random: chain(random, 2, 3, 3), 1, CONDITION).ask()
    assert verdict(write(tmp_path, (ACCEPTED | REJECTED)[name])) == ("proved" if name in ACCEPTED else "rejected")


@pytest.mark.parametrize(("folded", "expected"), [(False, "proved"), (True, "rejected")])
def test_a_case_does_not_narrow_a_dropped_input(tmp_path, folded, expected):
    """Case 1 lies outside the box, so its node is empty if it gains the bound."""
    condition = "(and (>= Y_0 1000) (or (>= X_0 9) (<= Y_0 2)))"
    Instance(tmp_path, 0, lambda random: chain(random, 2, 3, 3), 1, condition).ask()
    steps = [cases(0, 0, 1), refute(1), {"rule": "fold", "node": 0}, {"rule": "batch", "nodes": pack([0])}]
    assert verdict(write(tmp_path, [fold(1, 8, 9)] * folded + steps)) == expected


@pytest.mark.parametrize(
    ("gain", "step", "expected"),
    [
        (1e100, written(0, atoms={"0": "1"}), "proved"),
        (1e100, written(0), "rejected"),
        (1e100, refute(0), "rejected"),
        (1e200, written(0, atoms={"0": "1"}), "rejected"),
    ],
)
def test_first_boxes_past_the_limbs(tmp_path, gain, step, expected):
    """The output is at most 0, and reaches about minus the square of the gain."""

    def build(random):
        net = Net(dtype=np.float64)
        net.op("MatMul", net.op("Relu", net.op("MatMul", net.input(1, 1), [[gain]])), [[-gain, 1.0]])
        return net

    Instance(tmp_path, 0, build, 2, "(>= Y_0 1)").ask()
    assert verdict(write(tmp_path, [step])) == expected
