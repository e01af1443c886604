import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.certificates import assert_proved, assert_rejected, batch, bounds, check, instance, sums, y
from tests.checker.curves.functions import A, chain, problem, replayed
from tests.checker.dags import HIDDEN
from tests.checker.rules.test_forms import Trial
from tests.checker.test_enclosure import WEIGHTS


def beside_a_wide_neighbour(limit):
    """y = relu(x + 4/3) - relu(x + 2) + 2 is a constant. A dead ReLU with a wide box makes the light unit coarse."""
    layers = [([[1], [1], [2.0**20]], [np.float32(4 / 3).item(), 2, -(2.0**21)]), ([[1, -1, 1]], [2])]
    return instance(layers, y(">=", limit))


def at_root(precise):
    return [batch([0], precise=precise, refute=sums())]


def test_a_second_limb_keeps_a_bias_that_one_light_unit_loses():
    assert_proved(beside_a_wide_neighbour("1.334"), at_root(True))
    assert_rejected(check(beside_a_wide_neighbour("1.334"), at_root(False)), 0, "refute", "not contradictory")


def test_it_goes_no_further_than_the_true_value():
    assert_rejected(check(beside_a_wide_neighbour("1.3333333730697632"), at_root(True)), 0, "refute", "contradictory")


def test_it_has_to_be_a_boolean():
    assert_rejected(check(beside_a_wide_neighbour(9), at_root(1)), None, "format", "precise")


def test_a_sum_pays_only_for_the_curves_that_it_reaches():
    """y is the first of two squares, and is at most 1. The second reaches 2^20."""
    question = problem(chain((np.eye(2), [0, 0], A.SQUARE), ([[1, 0]], [0])), [(0, 1), (0, 1024)], ">=", "1.01")
    steps = ([batch([0], precise=precise, refute=sums())] for precise in (False, True))
    assert [replayed(question, step).leaves for step in steps] == [0, 1]


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    st.lists(st.sampled_from(HIDDEN), min_size=1, max_size=3),
    st.sampled_from(list(WEIGHTS)),
    st.sampled_from([1, 1e-30, 1e5]),
    st.integers(0, 2**32),
)
def test_precise_sums_lose_no_true_value(activations, weights, scale, seed):
    trial = Trial(activations, weights, scale, seed)
    blocks = np.split(trial.kept, trial.graph.starts[1:-1])[1:]
    every = [bounds(block, np.ones((len(trial.boxes), len(block), 2))) for block in blocks]
    trial.assert_holds(trial.narrowed([], precise=True, tighten=every))
