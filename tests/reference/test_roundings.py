"""Each rounding of the limbs is the reference's, also where the next one would nearly always hide it.

With ordinary numbers a last bit is lost in the coarser unit that follows. So these are round numbers beside tiny ones,
such as 1 and 2^-60, whose sum shows the direction of every rounding. What is compared is inside the real checker.
"""

from unittest.mock import ANY

import numpy as np
import pytest
from onnx import numpy_helper

from checker.arithmetic.limbs import Dyadic, Limbs
from checker.arithmetic.rational import Rational
from checker.check import Check
from checker.format.header import Header
from checker.maps.linear import Dense
from checker.rules.clip import clip
from checker.rules.packed import Summer
from checker.statement.graph import Activation, Term
from checker.sums.farkas import Visit
from checker.sums.frame import OUTWARD, frame
from checker.sums.system import Rows, System
from checker.workers import Workers
from tests.checker.test_enclosure import STEPS
from tests.models import Net
from tests.reference.documents import header, pack, replayed
from tests.reference.exact import Matrix, Q, Vector, power
from tests.reference.instances import Instance, chain, residual
from tests.reference.limbs import Frame, Weights, light
from tests.reference.packed import Bounds, clipped
from tests.reference.steps import CONDITION, RandomSteps, approximate
from tests.reference.sums import coefficients

LIMBS = Limbs()
CASES = 60


def awkward(random, *shape):
    digits = np.where(random.random(shape) < 0.7, random.integers(-3, 4, shape), random.normal(size=shape))
    return digits * 2.0 ** random.choice([0, 0, 0, 0, -10, -22, -35, -60], shape)


def exact(tensor):
    floats = tensor if isinstance(tensor, np.ndarray) else tensor.floor()
    return Vector.of(Q(*ratio) for ratio in Rational.of(floats).ratios())


def assert_same(tensors, vectors):
    assert [list(exact(tensor)) for tensor in tensors] == [list(vector) for vector in vectors]


@pytest.mark.parametrize("shape", [(2, 2), (1, 32), (16, 1)], ids=str)
def test_weights(shape):
    for random in map(np.random.default_rng, range(CASES)):
        floats = awkward(random, *shape)
        if random.random() < 0.3:  # a norm just below a power of two, which the coarse unit rounds up to it
            floats = np.full(shape, 1 - 2.0 ** -random.integers(23, 30))
        ours, theirs = (
            LIMBS.weights(Term(0, Dense(*shape[::-1]), floats)),
            Weights.of(0, Matrix(exact(floats), shape[1])),
        )
        limbs = ours.high, ours.low or floats * 0, ours.error or np.zeros(1)
        assert_same(limbs, [theirs.high.entries, theirs.low.entries, [theirs.error]])


@pytest.mark.parametrize("count", [1, 2, 5])
def test_multipliers(count):
    """The terms nearly cancel, so that the last bits of each are all that is left."""
    for random in map(np.random.default_rng, range(CASES)):
        ints = random.integers(-(2**50), 2**50, (count, 1, 4)) * 1.0
        ints[0] += random.integers(-(2**28), 2**28, 4) // 2 ** random.integers(20) - ints.sum(0)
        terms = [Dyadic(row, np.full((1, 1), -30)) for row in ints]
        offsets = awkward(random, 1, 4) / 1000 if random.random() < 0.5 else None
        ours = LIMBS.multipliers(terms, None if offsets is None else LIMBS.lift(offsets))
        vectors = [Vector([int(n) for n in row[0]], power(-30)) for row in ints]
        assert_same(
            filter(None, ours[:2]), filter(None, coefficients(vectors, None if offsets is None else exact(offsets)))
        )


def test_the_light_unit_comes_from_a_norm_that_is_rounded_up():
    ends = np.array([[[-1 + 2.0**-27]], [[1 - 2.0**-27]]])
    assert_same(LIMBS.light([*map(LIMBS.lift, ends)], OUTWARD), light([*map(exact, ends)]))


def both_frames(random, relu, wide, centred):
    box, centre = ([*np.sort(awkward(random, 2, 1, 3), 0)] for _ in range(2))
    rows = Rows([], None, None, Activation.RELU if relu else Activation.IDENTITY)
    system = System(LIMBS, [rows], [np.arange(3)], 0, curved=False, precise=wide)
    ours = frame(system, 0, [*map(LIMBS.lift, box)], [*map(LIMBS.lift, centre)] if centred else None)
    return ours, Frame(relu, [*map(exact, box)], [*map(exact, centre)] if centred else [], wide)


@pytest.mark.parametrize("relu", [False, True])
@pytest.mark.parametrize("wide", [False, True])
def test_frames(relu, wide):
    for random in map(np.random.default_rng, range(CASES)):
        ours, theirs = both_frames(random, relu, wide, centred=True)
        assert_same([ours.origin, ours.image, *ours.range], [theirs.origin, theirs.image, *theirs.range])
        assert_same([*ours.box, ours.reach, ours.mass], [theirs.lower, theirs.upper, theirs.reach, [theirs.mass]])
        (least, most), *rest = theirs.centres
        assert_same([ours.bias, ours.slack, *(ours.rest or ())], [least, most - least, *(rest[0] if rest else ())])


def test_clips():
    for random in map(np.random.default_rng, range(CASES)):
        ours, theirs = both_frames(random, relu=False, wide=False, centred=False)
        c = Dyadic(random.choice([-3.0, -1, 0, 1, 3, 2**23], (1, 3)), np.zeros((1, 1), int))
        (value,) = LIMBS.fine([LIMBS.lift(-abs(awkward(random, 1, 1)) / 4)], [np.floor])
        box = clip(ours, Visit(0, None, c, None, 1), value, np.zeros(1, int))
        assert_same(box, clipped(exact(value)[0], exact(c), theirs))


class AwkwardSteps(RandomSteps):
    def sparse(self, *shape):
        return abs(awkward(self.random, *shape))


@pytest.fixture
def least_values(monkeypatch):
    """Of every refuting sum: in the real checker, and in the reference. At an empty box any value is right."""
    ours, theirs, add_up, refute = [], [], Summer.map, Bounds.refute

    def spied_map(self, before, step, node, rule, add):
        chunks = add_up(self, before, step, node, rule, add)
        ours.extend(value for chunk in chunks if rule == "refute" for value in exact(chunk))
        return chunks

    def spied_refute(*arguments):
        for node, multipliers, least in refute(*arguments):
            theirs.append(ANY if node.empty() else least)
            yield node, multipliers, least

    monkeypatch.setattr(Summer, "map", spied_map)
    monkeypatch.setattr(Bounds, "refute", spied_refute)
    return ours, theirs


def awkward_network(random):
    net = residual(random, 2, 2) if random.random() < 0.25 else chain(random, 2, 3, 3, dtype=np.float64)
    for weights in net.initializers:
        old = numpy_helper.to_array(weights)
        weights.CopyFrom(numpy_helper.from_array(awkward(random, *old.shape).astype(old.dtype), weights.name))
    return net


def assert_in_step(instance, make_steps, least_values):
    theirs, about = replayed(instance.folder, []), Header(**header(instance.folder))
    ours = Check(about, instance.model, instance.property, Workers(), np.asarray).replay
    for step in make_steps(theirs, instance.random):
        theirs.apply(step)
        ours.run(STEPS.validate_python([step]))
        assert least_values[1] == least_values[0]
        for own, other in zip(ours.theory.packed.blocks[1:], theirs.system[1:], strict=True):
            assert_same([own.bias, own.slack], [other.bias, other.slack])
        for own, other in zip(ours.theory.packed.facets, theirs.families, strict=True):
            for block, (_, rows) in other.items():
                assert_same([own[block].rows.bias, own[block].rows.slack], [rows.bias, rows.slack])
        assert ours.open.places.keys() == theirs.open.keys()
        for number, node in theirs.open.items():
            own = ours.theory.unfolded(ours.open.peek([number]))
            assert own.empty().item() == node.empty()
            if not node.empty():
                assert_same([np.hstack(ends) for ends in zip(*own.boxes, strict=True)], [node.lower, node.upper])


@pytest.mark.parametrize("seed", range(40))
def test_rows_least_values_and_boxes(tmp_path, monkeypatch, least_values, seed):
    if seed % 2:
        monkeypatch.setattr("checker.rules.packed.CHUNK_ENTRIES", 1)
        monkeypatch.setattr("checker.rules.packed.CHUNK_SUMS", 2)
        monkeypatch.setattr("checker.sums.farkas.WIDE", 1)
    instance = Instance(tmp_path, seed, awkward_network, 1, CONDITION)
    instance.lower, instance.upper = np.array([[-1, -2], [1, 0.5]]) + seed % 3
    instance.ask(0)
    root = replayed(tmp_path, []).open[0]
    instance.ask(f"{approximate(root.lower[-2] + root.upper[-2]) / 2:.30f}")
    assert_in_step(instance, AwkwardSteps, least_values)


def test_a_folded_bias_whose_ends_differ_in_size(tmp_path, least_values):
    """The inputs become slack. One of each output's ends is near 0, and so has the finer unit."""
    net = Net()
    net.op("MatMul", net.input(1, 2), [[0.3, 0.7], [0.9, 0.1]])
    instance = Instance(tmp_path, 0, lambda _: net, 1)
    for low, high in (1e-4, 1), (-1, -1e-4):
        instance.lower, instance.upper = [low] * 2, [high] * 2
        instance.ask(0)
        assert_in_step(instance, lambda *_: [{"rule": "fold", "node": 0, "keep": pack([2, 3])}], least_values)
