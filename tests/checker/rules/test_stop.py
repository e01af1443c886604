"""Sums that end at a block's box."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.certificates import assert_proved, assert_rejected, batch, bounds, check, instance, pack, refute, slopes, y
from tests.checker.curves.functions import A, box_of, chain, problem, replayed
from tests.checker.dags import HIDDEN
from tests.checker.rules.test_forms import Trial
from tests.checker.test_enclosure import WEIGHTS

# With a = b = relu(x + 2) and c = d = relu(a - b + 3), y = c - d. The variables are x, a, b, c, d, y.
TWO_TWINS = [([[1], [1]], [2, 2]), ([[1, -1], [1, -1]], [3, 3]), ([[1, -1]], [0])]


def tightened(variable, **advice):
    return batch([0], tighten=[bounds([variable], [1, 1], **advice)], stay=pack([0]))


@pytest.mark.parametrize("advice", [{}, {"slopes": slopes({1: [0.5, 0.5]})}])
def test_a_sum_keeps_what_cancels_after_its_stop_and_nothing_else(advice):
    question = instance(TWO_TWINS, y(">=", "0.01"))
    assert_proved(question, [tightened(5, stop=1, **advice), refute(0, {0: 1})])
    assert_rejected(check(question, [tightened(5, stop=2, **advice), refute(0, {0: 1})]), 0, "refute", "not contra")


def test_a_negative_stop_is_rejected():
    result = check(instance(TWO_TWINS, y(">=", "0.01")), [tightened(5, stop=-1)])
    assert_rejected(result, None, "format", "stop")


@pytest.mark.parametrize(("stop", "radius"), [(0, 0), (1, 2), (2, 2), (99, 2)])
def test_a_sum_passes_curves_up_to_its_stop(stop, radius):
    """y = 1 * a - 1 * b, where a = b = x."""
    layers = ([[1], [1]], [0, 0]), ([[0, 0], [0, 0], [1, 0], [0, 1]], [1, 1, 0, 0], A.PRODUCT), ([[1, -1, 0, 0]], [0])
    replay = replayed(problem(chain(*layers), [(-1, 1)], ">=", 0), [tightened(7, stop=stop)])
    assert [end[-1] for end in box_of(replay, 0)] == pytest.approx([-radius, radius], abs=1e-4)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    st.lists(st.sampled_from(HIDDEN), min_size=2, max_size=3),
    st.sampled_from(list(WEIGHTS)),
    st.integers(0, 2**32),
    st.booleans(),
)
def test_no_stop_loses_a_true_value(activations, weights, seed, offset):
    trial = Trial(activations, weights, 1, seed)
    starts, nodes, sums = trial.graph.starts, list(trial.boxes), []
    for block in range(1, len(starts) - 1):
        variables = np.arange(*starts[block : block + 2])
        advice = {"stop": int(trial.rng.integers(block + 1))}
        if offset and block > 1:
            advice["offsets"] = {"sums": pack([0]), "variables": pack([starts[1]]), "values": pack([0.5], "<f4")}
        sums.append(bounds(variables, np.ones((len(nodes), len(variables), 2)), **advice))
    step = batch(nodes, tighten=sums, stay=pack(range(len(nodes))))
    trial.assert_holds(replayed(trial.question, [*trial.steps, step]))
