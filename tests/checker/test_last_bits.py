"""Roundings in forms, curves and float32's slack, each by itself. End to end, a coarser rounding hides them."""

import numpy as np
import pytest

from checker.arithmetic.limbs import Dyadic, Limbs
from checker.arithmetic.rational import Rational
from checker.arithmetic.tensors import Rationals
from checker.curves import signs
from checker.curves.bends import Bent
from checker.curves.fast import Fast
from checker.curves.patch import SHAPES, Patch
from checker.curves.series import CELLS, Table
from checker.errors import Rejected
from checker.float32.slack import Slack, short_sum
from checker.maps.linear import Dense
from checker.rules.forms import Forms
from checker.statement.graph import Rounding, Term
from checker.sums.frame import at_origin, propagate
from checker.sums.system import System
from checker.sums.view import View
from checker.tree.theory import Theory
from checker.workers import Workers
from tests.certificates import pack
from tests.checker.curves.functions import FUNCTIONS, A, chain, mp, precise, problem

LIMBS = Limbs()
PAST_ONE = 1 + 2.0**-50


def lifted(value):
    return LIMBS.lift(np.array([[value]]))


def forms():
    theory = Theory(problem(chain(([[1]], [0])), [(-1, 1)], ">=", 0))
    return Forms(View(theory.packed, theory.root()), pack([0]), 0, Workers())


def test_a_form_s_intervals_and_spreads_are_aligned_outward():
    fine, ((low, high),), (spread,) = forms().aligned([(lifted(-PAST_ONE), lifted(PAST_ONE))], [lifted(PAST_ONE)])
    assert [fine.like(ints).floor().item() for ints in (-low, high, spread)] == [1 + 2.0**-43] * 3


def test_a_generator_takes_no_more_than_half_of_a_width():
    _, taken = forms().new_generators(0, Dyadic(np.array([[3.0]]), np.zeros((1, 1), int)))
    assert taken.item() == 1


def test_a_generator_is_no_shorter_than_what_it_takes():
    born, taken = forms().new_generators(0, Dyadic(np.array([[2.0**41 + 2]]), np.zeros((1, 1), int)))
    assert born[0, 0][0].floor().item() >= taken.item() == 2**40 + 1


def test_two_limbs_enclose_their_interval():
    doubling, (low, high) = forms(), np.array([[[2.0**43 + 2**22 + 1]], [[2.0**43 + 2**22 + 3]]])
    doubling.doubled = True
    limbs = doubling.short(Dyadic(low, np.zeros((1, 1), int)), low, high)
    least, most = (sum(end.floor().item() for end in ends) for ends in zip(*limbs, strict=True))
    assert low - 8 < least <= low and high <= most < high + 8


def test_the_factors_and_sizes_of_a_slack_are_rounded_up_until_they_are_short():
    slack = Slack.of("z", Rounding({}, PAST_ONE, PAST_ONE, PAST_ONE, frozenset()), LIMBS)
    tensors = slack.relative, slack.absolute, slack.underflow, short_sum(LIMBS, [lifted(PAST_ONE)])
    assert [tensor.floor().item() for tensor in tensors] == [1 + 2.0**-19] * 4


def test_a_bound_of_just_2_to_the_126_does_not_rule_out_an_overflow():
    with pytest.raises(Rejected, match="overflows"):
        Slack.of("z", Rounding({}, 0.0, 0.0, 1.0, frozenset()), LIMBS).spreads([])


def test_a_curve_s_range_is_short_and_its_gaps_are_light():
    curve = Bent(LIMBS, A.SQUARE, (lifted(0.0), lifted(1 + 2.0**-25)), lifted(0.0), wide=False)
    assert curve.range[1].floor().item() == 1 + 2.0**-19
    ((low, high),) = curve.in_limbs((lifted(-PAST_ONE), lifted(PAST_ONE)))
    assert -low.floor().item() == high.floor().item() == 1 + 2.0**-26


def exact_patch(activation, top, bottom=1):
    point = Rational.of_ratios([(top, bottom)])[None]
    return Patch(Rationals(), activation, (point, point))


def test_an_irrational_root_is_enclosed():
    low, high = exact_patch(A.SQRT, 2).range()
    assert (low * low).floor().item() < 2 < (high * high).ceil().item()


@pytest.mark.parametrize(("activation", "z"), [(A.SIN, -1), (A.COS, 1), (A.COS, 3), (A.ERF, -1)])
def test_a_value_is_widened_whatever_its_sign_and_its_slope_s(activation, z):
    (low,), (high,) = map(precise, exact_patch(activation, z).range())
    assert low + mp.ldexp(1, -170) < FUNCTIONS[activation](mp.mpf(z)) < high - mp.ldexp(1, -170)


def test_rationals_with_too_long_a_denominator_are_rounded_outward(monkeypatch):
    monkeypatch.setattr("checker.curves.exact.TENSOR_BITS", 0)
    patch, true = exact_patch(A.RECIPROCAL, 3**400, 3**400 + 1), Rational.of_ratios([(3**400 + 1, 3**400)])
    zero, first = Rational(np.zeros((1, 1), int)), np.zeros(1, int)
    (low, high), gap = patch.range(), patch.own_gaps(zero, zero, first, first, np.ones((1, 1), int), patch.n.of(zero))
    assert (low - true).ints < 0 and (gap - true).ints < 0 and (high - true).ints > 0


@pytest.mark.parametrize(("other", "most"), [(1, 2.0), (-1, 2.0**20)], ids=["in the second limb", "in the common unit"])
def test_the_bound_that_keeps_an_operand_above_0_is_rounded_down_in_short_limbs(other, most, monkeypatch):
    limbs = []
    monkeypatch.setattr(signs, "at_origin", lambda weights, limb: limbs.append(limb) or at_origin(weights, limb))
    least = 1 + 2.0**-21 + 2.0**-30 + 2.0**-42
    graph = chain(([[1], [other]], [0, 0], A.RECIPROCAL), ([[1, 1]], [0]))
    low, _ = propagate(System.of(graph, LIMBS), (lifted(least), lifted(most)))[1]
    assert 1 <= low.floor()[0, 0] <= least
    assert len(limbs) == 2 and all(abs(limb.ints).max() <= 2**20 for limb in limbs)


def test_a_weight_may_be_negative_if_its_error_is_larger():
    term = Term(0, Dense(1, 3), np.array([[2.0], [1], [0.5]]), Rational(np.array(1)))
    assert signs.Signs([term]).rising.tolist() == [[True, True, False]]


@pytest.mark.parametrize("activation", [A.SIGMOID, A.SOFTPLUS, A.ERF, A.EXP, A.SIN, A.COS])
def test_the_stated_bound_on_a_fifth_derivative(activation):
    with mp.workprec(80):
        for z in map(mp.mpf, np.arange(-5, 5, 0.47).tolist()):
            *_, bound = SHAPES[activation].function.derivatives(mp, z)
            assert all(abs(mp.diff(FUNCTIONS[activation], z + side / 128, 5)) <= bound for side in (-1, 1))


def test_a_table_s_terms_fit_the_budget_even_where_they_cancel():
    cosine = Table(SHAPES[A.COS].function)
    cosine.locate(np.arange(-4, 4, 1 / 64))
    assert (np.arange(1, 5) @ abs(cosine.columns[1:5])).max() < 2**32


def test_a_point_below_a_table_does_not_wrap_around():
    with pytest.raises(OverflowError):
        Table(SHAPES[A.COS].function).locate(np.array([0, -(CELLS + 1) / 64]))


def test_a_curve_has_levelled_out_only_beyond_its_edge():
    """A corner at the edge itself is still tight, so the corners' hull would miss the graph."""
    low, high = np.array([[-40.0, -40, 32, 33], [-33, -32, 40, 40]])
    assert SHAPES[A.SIGMOID].settled(Fast(), low, high).tolist() == [True, False, False, True]
