"""Whatever the advice, no step loses a true value of a random curved network."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from checker.arithmetic import devices
from checker.arithmetic.rational import Rational
from checker.curves.patch import SHAPES
from checker.errors import Rejected
from checker.witness import violates
from tests.certificates import batch, bounds, fold, offsets, pack, refute, splits, sums, tighten
from tests.checker.curves.functions import STEPS, A, box_of, chain, mp, problem, replayed, run, tangents

POSITIVE = A.RECIPROCAL, A.SQRT, A.LOG
RADII = [0, 1e-9, 1e-5, 0.01, 0.3, 1]


def network(rng, activations, width):
    """An operand that has to be positive comes from a sigmoid."""
    layers, size = [], 2
    for activation in activations:
        matrix, bias = rng.normal(size=(width, size)) / size**0.5, rng.normal(size=width)
        if activation in POSITIVE:
            layers.append((matrix, bias, A.SIGMOID))
            matrix, bias = abs(rng.normal(size=(width, width))) / width, rng.random(width)
        layers.append((matrix, bias, activation))
        size = width
    return chain(*layers, (rng.normal(size=(1, size)), rng.normal(size=1)))


class Trial:
    """The atom holds at the best of a few points, with next to nothing to spare."""

    def __init__(self, activations, radius, seed, width=4, placer=np.asarray):
        self.rng = rng = np.random.default_rng(seed)
        self.graph = graph = network(rng, activations, width)
        box = [(centre - radius, centre + radius) for centre in rng.normal(size=2).tolist()]
        self.points = [run(graph, point) for point in (*product(*box), np.mean(box, 1).tolist())]
        self.witness = max(self.points, key=lambda values: values[-1])
        limit = mp.nstr(self.witness[-1] - mp.ldexp(1, -200), 90)
        self.problem = problem(graph, box, ">=", limit)
        self.replay, self.kept = replayed(self.problem, [], placer), np.arange(graph.starts[-1])

    def apply(self, step):
        self.replay.run(STEPS.validate_python([step]))

    def blocks(self):
        return np.split(self.kept, self.kept.searchsorted(self.graph.starts[1:-1]))

    def assert_holds(self, node, points):
        low, high = box_of(self.replay, node)
        for values in points:
            assert all(low[k] <= values[variable] <= high[k] for k, variable in enumerate(self.kept))

    def advice(self, count):
        rng, advice = self.rng, {}
        pairs = zip(self.graph.blocks, self.blocks(), strict=True)
        curved = [v for block, kept in pairs if block.activation in SHAPES for v in kept.tolist() if rng.random() < 0.6]
        if rng.random() < 0.5:
            scale = rng.choice([1, 1, 0.2, 1e-30, 1e9])
            advice["tangents"] = tangents({variable: scale * rng.normal(size=count) for variable in curved})
        places = [place for place in product(range(count), self.kept[2:].tolist()) if rng.random() < 0.1]
        if places and rng.random() < 0.3:
            scale = rng.choice([1, 1e-7, 2.0**-140, 1e9])
            advice["offsets"] = offsets(*((*place, scale * rng.normal()) for place in places))
        return advice

    def tighten(self, node):
        chosen = [block[:4] for block in self.blocks()[1:] if len(block)]
        steps = [bounds(block, np.ones((len(block), 2)), **self.advice(2 * len(block))) for block in chosen]
        self.apply(batch([node], intervals=bool(self.rng.integers(2)), tighten=steps, stay=pack([0])))

    def written(self):
        rows = {block.name: self.rng.integers(-9, 10, block.size) / 8 for block in self.graph.blocks[1:]}
        self.apply(tighten(0, self.graph.blocks[-1].name, 0, self.rng.choice(["lower", "upper"]).item(), **rows))
        self.apply(refute(0, {0: 1}, **rows))

    def fold(self):
        keep = [self.blocks()[0], self.blocks()[-1]]
        for block, variables in zip(self.graph.blocks[1:-1], self.blocks()[1:-1], strict=True):
            chosen = self.rng.random(block.size) < 0.5
            keep.append(variables[np.tile(chosen[::2], 2) if block.activation is A.PRODUCT else chosen])
        try:
            self.apply(fold(0, np.concatenate(keep)))
        except Rejected as error:
            assert "domain" in error.reason
            return False
        self.kept = np.sort(np.concatenate(keep))
        return True

    def exercise(self, folded):
        self.assert_holds(0, self.points)
        if len(self.kept) < 100:
            self.written()
        if folded and not self.fold():
            return
        self.tighten(0)
        self.assert_holds(0, self.points)
        node = 0
        for _ in range(2):
            advice = sums([0] * 3, [0], [[1], [2.0**-140], [0]], clip=True, **self.advice(3))
            variable = self.rng.choice(self.kept)
            point = np.float32(min(max(self.witness[variable], -1e38), 1e38)).item()
            self.apply(batch([node], refute=advice))
            self.apply(batch([node], split=splits((0, variable, point, 2 * node + 1, 2 * node + 2))))
            node = 2 * node + 1 + (self.witness[variable] > point)
            self.tighten(node)
            self.assert_holds(node, [self.witness])


@pytest.mark.parametrize("activation", SHAPES)
@settings(max_examples=6, derandomize=True, deadline=None)
@given(st.sampled_from([*SHAPES, A.RELU]), st.sampled_from(RADII), st.booleans(), st.integers(0, 2**32))
def test_no_advice_loses_a_true_value(activation, other, radius, folded, seed):
    Trial([activation, other][:: 1 if seed % 2 else -1], radius, seed).exercise(folded)


@pytest.mark.parametrize("folded", [False, True])
@pytest.mark.parametrize("radius", [1e-6, 0.3])
def test_wide_blocks_lose_no_true_value(radius, folded, monkeypatch):
    """They have second limbs, leave out columns, and charge only the neurons that a sum touches."""
    monkeypatch.setattr("checker.sums.frame.SECOND_LIMB", 1)
    monkeypatch.setattr("checker.sums.farkas.WIDE", 1)
    for seed in range(3):
        Trial([A.SIN, A.PRODUCT, A.RELU, A.SIGMOID], radius, seed).exercise(folded)


@pytest.mark.parametrize("activation", [activation for activation in SHAPES if activation not in (A.SIGN, A.FLOOR)])
@pytest.mark.parametrize("folded", [False, True])
def test_the_bounds_are_tight_on_a_thin_box(activation, folded):
    """So the tests above cannot pass by boxes that are merely wide."""
    trial = Trial([A.SIGMOID, activation], 1e-4, seed=3)
    assert not folded or trial.fold()
    trial.apply(batch([0], tighten=[bounds(trial.kept[-1:], [1, 1])]))
    low, high = (end[-1] for end in box_of(trial.replay, 0))
    outputs = [values[-1] for values in trial.points]
    assert high - low <= 1.02 * (max(outputs) - min(outputs))


@pytest.mark.parametrize("activation", SHAPES)
def test_a_witness_is_confirmed_only_on_the_right_side(activation):
    trial = Trial([activation, A.SOFTPLUS], 0, seed=0)
    point, box = Rational.of(np.array([float(x) for x in trial.witness[:2]])), [(-9, 9)] * 2
    for margin, arithmetic in (1e-7, "limbs"), (1e-40, "rationals"):
        for side in -1, 1:
            question = problem(trial.graph, box, ">=", mp.nstr(trial.witness[-1] + side * margin, 60))
            assert violates(question, point) == (side < 0, arithmetic)


def test_torch_gives_the_same_boxes_as_numpy(monkeypatch):
    placer, found = devices.torch_placer(pytest.importorskip("torch"), "cpu"), []
    for second_limb, seed in product([1, 4096], range(3)):
        monkeypatch.setattr("checker.sums.frame.SECOND_LIMB", second_limb)
        for place in np.asarray, placer:
            trial = Trial([A.SIGMOID, A.PRODUCT, A.COS], 0.3, seed, placer=place)
            trial.exercise(folded=seed == 0)
            found.append([box_of(trial.replay, node) for node in trial.replay.open.places])
        assert np.array_equal(*found[-2:])
