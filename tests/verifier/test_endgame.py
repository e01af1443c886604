from dataclasses import replace
from decimal import Decimal
from itertools import count
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings

from checker.arithmetic.rational import Rational
from checker.format.steps import Cases, Fold, Refute, Split
from checker.statement.graph import Activation
from checker.statement.problem import read_problem
from checker.statement.region import inhabits
from checker.tree.replay import Replay
from checker.tree.theory import Theory
from checker.witness import violates
from checker.workers import Workers
from tests.oracle import Instance, instances, near_maximum
from verifier.clock import Clock, GiveUp, Timeout
from verifier.proof.record import pack
from verifier.search.assistance import ON_CONJUNCTIONS, ON_NEURONS, applies
from verifier.search.endgame import Endgame
from verifier.search.region import find_input
from verifier.theory import simplex

PROOFS = Path(__file__).parents[2] / "proofs"

TENTH = Decimal("0.1")
# y = 1 - |3 x - 1|, whose peak is at no float.
PEAK = [([[3], [-3]], [-1, 1]), ([[-1, -1]], [1])]
# y = relu(|x| - 2), which is 0 all over [-1, 1].
PLATEAU = [([[1], [-1]], [0, 0]), ([[1, 1]], [-2]), ([[1]], [0])]
# y = x, through two ReLUs.
LINE = [([[1], [-1]], [0, 0]), ([[1, -1]], [0])]


class Found(Exception):
    pass


def solve(problem, *, inputs_only=False, floats=True, prelude=(), offer=None, clock=None, backend="auto"):
    """The steps of a proof that the checker has accepted, or an exact counterexample."""

    def replay_exactly(point):
        assert inhabits(problem.formula, point)
        if violates(problem, point)[0]:
            raise Found(point)

    replay = Replay(Theory(problem, inputs_only), Workers())
    replay.run(prelude)
    endgame = Endgame(replay.theory, count(1), clock or Clock(20), offer or replay_exactly, backend)
    if not floats:
        endgame.solver = lambda program: None
    try:
        steps = list(endgame.close(replay.open.peek([0])))
    except Found as found:
        return found.args[0]
    replay.run(steps)
    replay.finish()
    return steps


def read(folder, layers, box, formula):
    return read_problem(*Instance(layers, box, formula).write(folder))


def random_layers(seed, sizes):
    random = np.random.default_rng(seed)
    shapes = zip(sizes[1:], sizes, strict=False)
    draw = lambda *shape: random.normal(size=shape).astype(np.float32).tolist()  # noqa: E731
    return [(draw(outputs, inputs), draw(outputs)) for outputs, inputs in shapes]


def test_the_worked_example_is_one_short_vector():
    [step] = solve(read_problem(PROOFS / "two_relus.onnx", PROOFS / "two_relus.vnnlib"))
    assert (step.atoms, step.rows) == ({"0": "1"}, {"b": ["1", "-1"], "y": ["-1"]})


@pytest.mark.parametrize("floats", [True, False])
@pytest.mark.parametrize(
    ("layers", "box", "formula", "safe"),
    [
        (PEAK, (0, 1), (">", [0, 1], 1), True),
        (PEAK, (0, 1), (">=", [0, 1], 1), False),
        (PEAK, (0, 1), ("=", [0, 1], 1), False),
        (PEAK, (0, 1), ("and", [(">=", [0, 1], 1), ("<", [3, 0], 1)]), True),
        (PEAK, (0, 1), ("and", [(">=", [0, 1], 1), ("not", ("=", [3, 0], 1))]), True),
        (PEAK, (0, 1), ("and", [(">=", [0, 1], 1), ("<", [2, 0], 1)]), False),
        (PEAK, (0, 1), ("and", [("=", [3, 0], 1), ("<", [0, 1], 1)]), True),
        (LINE, (-1, TENTH), (">", [0, 1], TENTH), True),
        (LINE, (-1, TENTH), (">=", [0, 1], TENTH), False),
        (LINE, (-1, TENTH), (">=", [0, 1], Decimal("0.1" + "0" * 28 + "1")), True),
        (LINE, (-1, TENTH), (">", [0, 1], Decimal("0.0" + "9" * 29)), False),
        (LINE, (-1, 1), ("and", [("<", [1, 0], TENTH), (">=", [0, 1], TENTH)]), True),
        (LINE, (-1, 1), ("or", [(">", [-1, 1], 0), ("<", [-1, 1], 0)]), True),
        (LINE, (TENTH, TENTH), (">", [0, 1], TENTH), True),
        (LINE, (-(10**30), 10**30), (">", [0, 1], 10**30), True),
        (PLATEAU, (-1, 1), (">", [0, 1], 0), True),
        (PLATEAU, (-1, 1), (">=", [0, 1], 0), False),
        (PLATEAU, (-3, 3), ("<", [0, 1], 0), True),
        (PLATEAU, (-3, 3), ("and", [(">", [0, 1], 0), ("<=", [1, 0], 2), (">=", [1, 0], -2)]), True),
    ],
)
def test_ties_are_decided(tmp_path, layers, box, formula, safe, floats, backend):
    assert Instance(layers, [box], formula).satisfiable() != safe
    assert isinstance(solve(read(tmp_path, layers, [box], formula), floats=floats, backend=backend), list) == safe


@pytest.mark.parametrize(("comparison", "offset", "safe"), [(">", 0, True), (">=", 0, False), (">=", "1e-30", True)])
@pytest.mark.parametrize("seed", range(3))
def test_ties_with_float_weights(tmp_path, seed, comparison, offset, safe, backend):
    layers, box = random_layers(seed, [2, 4, 3, 1]), [(-2, 2), (-TENTH, 3)]
    formula = near_maximum(layers, box, [0, 0, 1], comparison, offset)
    assert isinstance(solve(read(tmp_path, layers, box, formula), backend=backend), list) == safe


@settings(max_examples=200, deadline=None, derandomize=True, database=None)
@given(instances())
def test_verdicts_match_the_oracle(tmp_path_factory, instance):
    problem = read_problem(*instance.write(tmp_path_factory.getbasetemp()))
    for options in {"backend": "auto"}, {"backend": "highs"}, {"floats": False}:
        assert isinstance(solve(problem, **options), Rational) == instance.satisfiable()
    point = find_input(problem, Clock())
    assert (point is not None) == instance.inhabited()
    if point is None:
        assert not any(isinstance(step, Split) for step in solve(problem, inputs_only=True))
    else:
        assert inhabits(problem.formula, point)


def test_the_witness_has_the_largest_margin(tmp_path):
    point = solve(read(tmp_path, LINE, [(0, 1)], ("and", [(">=", [0, 1], 0.25), ("<=", [0, 1], 0.75)])))
    assert point.nearest().tolist() == [0.5]


def test_disjunctions_are_not_multiplied_out(tmp_path):
    harmless = [("or", [("<=", [0, 1], Decimal(k) / 50), (">=", [0, 1], Decimal(k) / 50 + TENTH)]) for k in range(30)]
    impossible = ("or", [(">", [0, 1], 1), (">", [0, 1], 2), (">", [0, 1], 3)])
    steps = solve(read(tmp_path, PEAK, [(0, 1)], ("and", [*harmless, impossible])))
    assert sum(isinstance(step, Cases) for step in steps) < 100


def test_it_gives_up_on_a_counterexample_that_is_not_confirmed(tmp_path):
    problem, offered = read(tmp_path, PEAK, [(0, 1)], (">=", [0, 1], 1)), []
    with pytest.raises(GiveUp, match="over the reals"):
        solve(problem, offer=offered.append)
    assert [(1, 3)] in [point.ratios() for point in offered]


def test_it_looks_past_a_counterexample_that_is_not_confirmed(tmp_path, backend):
    def only_floats(point):
        if point.denominator % 3 and violates(problem, point)[0]:
            raise Found(point)

    problem = read(tmp_path, PEAK, [(0, 1)], ("or", [(">=", [0, 1], 1), ("<=", [0, 1], -0.5)]))
    assert solve(problem, offer=only_floats, backend=backend).ratios() == [(1, 1)]


def test_a_folded_relu_is_relaxed_and_never_split(tmp_path):
    fold = [Fold(rule="fold", node=0, keep=pack(np.array([0, 3]), "<i4"))]
    [step] = solve(read(tmp_path, LINE, [(-1, 1)], (">", [-1, 1], 0.5)), prelude=fold)
    assert isinstance(step, Refute)
    with pytest.raises(GiveUp, match="folded"):
        solve(read(tmp_path, LINE, [(-1, 1)], (">", [-1, 1], 0)), prelude=fold)


def test_irrational_weights_leave_only_ties_open(tmp_path):
    def blurred(limit):
        problem = read(tmp_path, PEAK, [(0, 1)], (">", [0, 1], limit))
        error = Rational(np.array(1), 2**100)
        blocks = [replace(b, terms=tuple(replace(t, error=error) for t in b.terms)) for b in problem.graph.blocks]
        return replace(problem, graph=replace(problem.graph, blocks=tuple(blocks)))

    assert isinstance(solve(blurred(Decimal("1." + "0" * 19 + "1"))), list)
    with pytest.raises(GiveUp, match="irrational"):
        solve(blurred(1))


def test_it_gives_up_on_another_activation(tmp_path):
    problem = read(tmp_path, PEAK, [(0, 1)], (">", [0, 1], 1))
    replay, (x, hidden, y) = Replay(Theory(problem, False), Workers()), problem.graph.blocks
    endgame = Endgame(replay.theory, count(1), Clock(20), lambda _: None)
    endgame.graph = replace(problem.graph, blocks=(x, replace(hidden, activation=Activation.SIGMOID), y))
    with pytest.raises(GiveUp, match="no activation but ReLU, and the model has sigmoid"):
        next(endgame.close(replay.open.peek([0])))
    assert not any(applies(technique, endgame.graph) for technique in ON_NEURONS + ON_CONJUNCTIONS)


def test_exact_pivoting_has_a_size_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(simplex, "MAX_BITS", 0)
    with pytest.raises(GiveUp, match="too large"):
        solve(read(tmp_path, PEAK, [(0, 1)], (">=", [0, 1], 1)))


def test_it_stops_on_time(tmp_path):
    with pytest.raises(Timeout):
        solve(read(tmp_path, PEAK, [(0, 1)], (">", [0, 1], 1)), clock=Clock(0))
