from decimal import Decimal
from functools import partial

import numpy as np
import pytest

from checker.arithmetic import devices
from checker.arithmetic.rational import Rational
from checker.budget import fold_bytes, kept_bytes
from checker.maps.tiled import Tiled
from checker.report import Outcome
from checker.rules import packed
from checker.statement.graph import Activation
from checker.tree.theory import Theory
from checker.workers import workers
from tests.certificates import (
    assert_proved,
    assert_rejected,
    batch,
    check,
    clause,
    facets,
    fold,
    instance,
    lemma,
    portions,
    refute,
    split,
    sums,
    table,
)
from tests.checker import test_enclosure as relus
from tests.checker.curves import test_networks as curves
from tests.checker.curves.functions import activated, mp

# y = relu(a + b). The variables are a, b, z and y.
HINGE = [([[1, 1]], [0]), ([[1]], [0])]
# The same, with a twin of z as variable 3 and behind one more ReLU, which is variable 4. The output is variable 5.
DEEP = [([[1, 1], [1, 1]], [0, 0]), ([[1, 0]], [0]), ([[1]], [0])]
BY_A, BY_B = facets([2], [0], [-1]), facets([2], [1], [-1])  # h <= a + 1, and h <= b + 1
TOO_LOW, GONE = "not contradictory", "folded away"


def above(limit, layers=HINGE, a=-1):
    """y - a reaches 1, and the chord allows 2."""
    return instance(layers, (">=", [Decimal(a), 0, 1], Decimal(limit)), box=[(-1, 1), (-1, 1)])


def with_families(*families, keep=range(4), node=0):
    return fold(node, keep) | {"families": [{"blocks": blocks} for blocks in families]}


def leaning(*values, family=0, nodes=(0,)):
    return batch(nodes, refute=sums(range(len(nodes)), portions=portions(values, family)))


NEAR, FAR, DEEP_NEAR = above("1.001"), above(9), above("1.001", DEEP)
ONE, CLOSE = with_families([BY_A]), leaning(128)


def deep(*entries):
    return with_families(entries, keep=range(6))


ACCEPTED = {
    "a whole portion": (NEAR, [ONE, CLOSE]),
    "half a portion": (above("1.501"), [ONE, leaning(64)]),
    "the second family": (NEAR, [with_families([BY_B], [BY_A]), leaning(128, family=1)]),
    "unsorted sources": (NEAR, [with_families([facets([2], [1, 0], [0, -1])]), CLOSE]),
    "unsorted variables": (DEEP_NEAR, [deep(facets([3, 2], [0], [0, -1])), leaning(0, 128)]),
    "two blocks": (DEEP_NEAR, [deep(BY_A, facets([4], [], [])), leaning(128, 0)]),
    "no sources": (above("2.001", a=0), [with_families([facets([2], [], [])]), CLOSE]),
    "an empty family": (FAR, [with_families([]), leaning()]),
    "no sums": (FAR, [ONE, batch([0], refute=sums([], portions=portions([]))), CLOSE]),
    "a dropped input": (NEAR, [with_families([BY_A], keep=[0, 2, 3]), CLOSE]),
    "below the fold's node": (NEAR, [ONE, split(0, "X", 0, "0.5", [1, 2]), leaning(128, 128, nodes=[1, 2])]),
    "in a lemma's tree": (NEAR, [ONE, lemma(0, {1: []}), leaning(128, nodes=[1]), clause({0: 1})]),
    "at an empty box": (FAR, [split(0, "X", 0, 5, [1, 0]), refute(1, {0: 1}), ONE, CLOSE]),
}

REJECTED = {
    "a tie": (above(1), [ONE, CLOSE]),
    "the active phase is the higher": (above("1.5", a="-0.5"), [with_families([facets([2], [0], [-0.5])]), CLOSE]),
    "the inactive phase is the higher": (above(2, a=-2), [with_families([facets([2], [0], [-2])]), CLOSE]),
    "no portions": (NEAR, [ONE, batch([0], refute=sums())]),
    "too small a portion": (NEAR, [ONE, leaning(127)]),
    "another family": (NEAR, [with_families([BY_B], [BY_A]), CLOSE]),
    "a positive coefficient": (
        instance(HINGE, ("<=", [-1, 0, 1], Decimal(-1)), box=[(-1, 1), (-1, 1)]),
        [ONE, CLOSE],
    ),
    "a portion above 1": (FAR, [ONE, leaning(129)], "facets", "above 1"),
    "too many portions": (FAR, [ONE, leaning(128, 128)], "format", "malformed"),
    "too few portions": (FAR, [ONE, leaning()], "format", "malformed"),
    "no such family": (FAR, [ONE, leaning(128, family=1)], "facets", "no such family"),
    "no fold": (FAR, [CLOSE], "facets", "no such family"),
    "a later fold": (FAR, [ONE, fold(0, range(4)), CLOSE], "facets", "no such family"),
    "an undone fold": (FAR, [ONE, fold(0), CLOSE], "facets", "no such family"),
    "no keep": (FAR, [fold(0) | {"families": ONE["families"]}], "facets", "keeps no variables"),
    "another node is open": (FAR, [split(0, "X", 0, 0, [0, 1]), ONE], "fold", "other nodes"),
    "no variables": (FAR, [with_families([facets([], [0], [])])], "facets", "one block of ReLUs"),
    "an input": (FAR, [with_families([facets([1], [], [])])], "facets", "one block of ReLUs"),
    "an output": (FAR, [with_families([facets([3], [0], [1])])], "facets", "one block of ReLUs"),
    "two blocks in an entry": (DEEP_NEAR, [deep(facets([2, 4], [], []))], "facets", "one block of ReLUs"),
    "a block twice": (DEEP_NEAR, [deep(BY_A, facets([3], [], []))], "facets", "ascend"),
    "descending blocks": (DEEP_NEAR, [deep(facets([4], [], []), BY_A)], "facets", "ascend"),
    "its own source": (FAR, [with_families([facets([2], [2], [-1])])], "facets", "earlier block"),
    "a source beside it": (DEEP_NEAR, [deep(facets([2], [3], [-1]))], "facets", "earlier block"),
    "a later source": (FAR, [with_families([facets([2], [3], [0])])], "facets", "earlier block"),
    "a dropped source": (FAR, [with_families([BY_A], keep=[1, 2, 3])], "facets", GONE),
    "a dropped ReLU": (FAR, [with_families([BY_A], keep=[0, 1, 3])], "facets", GONE),
    "sources come before weights": (FAR, [with_families([facets([2], [9], [])])], "facets", "does not exist"),
    "a variable twice": (FAR, [with_families([facets([2, 2], [0], [1, 1])])], "format", "repeated"),
    "a source twice": (FAR, [with_families([facets([2], [0, 0], [1, 1])])], "format", "repeated"),
    "too few weights": (FAR, [with_families([facets([2], [0, 1], [1])])], "format", "malformed"),
    "an infinite weight": (FAR, [with_families([facets([2], [0], [np.inf])])], "format", "not finite"),
}


@pytest.mark.parametrize(("problem", "steps"), **table(ACCEPTED))
def test_accepted(problem, steps):
    assert_proved(problem, steps)


@pytest.mark.parametrize("row", **table(REJECTED))
def test_rejected(row):
    problem, steps, *why = row
    assert_rejected(check(problem, steps), 0, *(why or ("refute", TOO_LOW)))


def test_no_sum_without_facets_closes_the_example():
    """Such a sum is at most 0 at each mixture of the ReLU's corners that meets the rows, the boxes and the atom."""
    z, h = np.mean([(-2, 0), (2, 2)], 0)
    a, b, y = -1, 1, h
    assert z == a + b and y - a > 1.001


def test_in_float32_a_height_covers_the_rounding():
    """With b = 2^-24 + 2^-47 and a = 1, the sum rounds up to 1 + 2^-23."""

    def outcome(limit):
        problem = instance(HINGE, (">=", [-1, 0, 1], Decimal(limit)), box=[(0, 1), (0, 2.0**-24 + 2.0**-47)])
        return check(problem, [ONE, CLOSE], semantics="float32").outcome

    assert outcome(2.0**-23) is Outcome.REJECTED
    assert outcome(2.0**-16) is Outcome.PROVED


class Faceted:
    """Makes a trial's fold derive random facets, and its sums give them random portions."""

    def apply(self, step):
        if step["rule"] == "fold":
            super().apply(step)
            step = step | {"families": [{"blocks": [*self.entries()]} for _ in range(2)]}
        elif "refute" in step:
            family = int(self.rng.integers(2))
            count = sum(len(planes.columns) for planes in self.replay.theory.packed.facets[family].values())
            values = self.rng.choice([0, 1, 77, 128, 128], (count, self.sums))
            step = step | {"refute": step["refute"] | {"portions": portions(values, family)}}
            step["precise"] = bool(self.rng.integers(2))
        super().apply(step)

    def entries(self):
        """Often minus a share of the ReLU's own weights, with which a facet is tight in one phase."""
        rng, system = self.rng, self.replay.theory.packed
        for block, (rows, own) in enumerate(zip(system.blocks, system.variables, strict=True)):
            if rows.activation is Activation.RELU and len(own):
                parts = [np.zeros((len(own), len(earlier))) for earlier in system.variables[:block]]
                for w in rows.weights:
                    parts[w.source] -= w.linear.transpose(w.high.floor(), np.eye(len(own)))
                weights = np.hstack(parts) * rng.choice([0, 0.5, 1, 1], (len(own), 1))
                noise = rng.normal(size=weights.shape) * (rng.random(weights.shape) < 0.3)
                weights += noise * rng.choice([0, 1e-40, 1e-7, 1, 1e9])
                named = rng.permutation(len(own))[: 1 + rng.integers(len(own))]
                yield facets(own[named], np.concatenate(system.variables[:block]), weights[named].clip(-1e30, 1e30))

    def assert_planes_hold(self, heights):
        """`heights` has every variable's exact h, at some points."""
        system = self.replay.theory.packed
        for block, planes in (item for family in system.facets for item in family.items()):
            own, rows = system.variables[block], planes.rows
            total = heights[:, own] + Rational.of(rows.bias.floor()) - Rational.of(rows.slack.floor())
            for w in rows.weights:
                matrix = Rational.of(w.linear.transpose(w.high.floor(), np.eye(len(own))))
                h = heights[:, system.variables[w.source]]
                total += matrix.product(h, h.ints @ matrix.ints.T)
            assert (total.ints[:, planes.columns] <= 0).all()


class ReluTrial(Faceted, relus.Trial):
    sums = 5

    def exercise(self):
        relus.exercise(self, folded=True)
        relu = np.repeat([b.activation is Activation.RELU for b in self.graph.blocks], np.diff(self.graph.starts))
        self.assert_planes_hold(self.values.like(np.where(relu, np.maximum(self.values.ints, 0), self.values.ints)))


class CurvedTrial(Faceted, curves.Trial):
    sums = 3

    def heights(self):
        blocks, starts = self.graph.blocks, self.graph.starts
        rows = [
            [h for b, start in zip(blocks, starts, strict=False) for h in activated(b.activation, z[start:][: b.size])]
            for z in self.points
        ]
        ints = np.array([[int(mp.ldexp(h, 200)) for h in row] for row in rows], object)
        return Rational.of(np.full((1, 1), 2.0**-200)).like(ints)


BUILDS = relus.dense, relus.residual, relus.convolutional


@pytest.mark.parametrize("weights", relus.WEIGHTS)
def test_no_weights_or_portions_lose_an_exact_value(weights):
    for seed, box in enumerate([*relus.BOXES, (1, 1), (0, 1)]):
        ReluTrial(BUILDS[seed % 3], weights, box, seed).exercise()


@pytest.mark.parametrize("curve", [Activation.PRODUCT, Activation.SIGMOID, Activation.SQRT, Activation.FLOOR])
def test_nor_do_they_beside_curves(curve):
    for seed, radius in enumerate(curves.RADII):
        trial = CurvedTrial([Activation.RELU, curve, Activation.RELU], radius, seed)
        trial.exercise(folded=True)
        trial.assert_planes_hold(trial.heights())


def test_no_bit_depends_on_tiles_chunks_threads_or_the_device(monkeypatch):
    refute, seen, tiled = packed.refute, [], []
    monkeypatch.setattr(packed, "refute", lambda *arguments: seen.append(refute(*arguments)) or seen[-1])

    def bits(threads=1, placer=np.asarray):
        seen.clear()
        monkeypatch.setattr(relus, "Theory", partial(Theory, placer=placer))
        for seed in range(6):
            trial = ReluTrial(BUILDS[seed % 3], "rows of zeros", (1, 1), seed)
            with workers(threads) as trial.replay.workers:
                relus.exercise(trial, folded=True)
            rows = [planes.rows for family in trial.replay.theory.packed.facets for planes in family.values()]
            seen.extend(each.bias.floor() for each in rows)
            tiled.extend(isinstance(w.linear, Tiled) for each in rows for w in each.weights)
        return np.concatenate(seen, axis=None).tolist()

    plain = bits()
    monkeypatch.setattr("checker.maps.tiled.TILE_COLUMNS", 1)
    monkeypatch.setattr("checker.sums.farkas.WIDE", 1)
    monkeypatch.setattr(packed, "CHUNK_ENTRIES", 1)
    monkeypatch.setattr(packed, "CHUNK_SUMS", 1)
    assert bits(threads=2) == plain and any(tiled)
    assert bits(placer=devices.torch_placer(pytest.importorskip("torch"), "cpu")) == plain


def test_the_budget_counts_families_that_have_no_weights():
    trial = relus.Trial(relus.wide, "plain", (1, 1), seed=0)
    trial.apply(with_families(*[[facets([2], [], [])]] * 10, keep=range(2, 2502)))
    kept = np.array([*map(len, trial.replay.theory.packed.variables)])
    held = 10 * 2500 * 2 * 8  # a bias and a slack for each row
    assert held < kept_bytes(trial.replay.theory, trial.replay.open) and held < fold_bytes(kept, 10)
