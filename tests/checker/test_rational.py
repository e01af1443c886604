import math

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from checker.arithmetic.rational import Rational, rearranged

SEEDED = settings(max_examples=150, derandomize=True, deadline=None)

floats = st.floats(allow_nan=False, allow_infinity=False)
ratios = st.tuples(st.integers(-(10**40), 10**40), st.integers(1, 10**40))


def compare(number, ratio):
    """The sign of number - ratio, in Python's integers."""
    top, bottom = number.as_integer_ratio()
    difference = top * ratio[1] - ratio[0] * bottom
    return (difference > 0) - (difference < 0)


def lowest(top, bottom):
    divisor = math.gcd(top, bottom) * (1 if bottom > 0 else -1)
    return top // divisor, bottom // divisor


@pytest.mark.filterwarnings("ignore:overflow encountered in nextafter")
@SEEDED
@given(st.lists(floats, min_size=1, max_size=5))
@example([5e-324, -1.7976931348623157e308, -0.0, 2.2250738585072014e-308])
def test_floats_convert_exactly_and_back(values):
    exact = Rational.of(np.array(values))
    assert exact.ratios() == [value.as_integer_ratio() for value in values]
    assert exact.floor().tolist() == exact.ceil().tolist() == exact.nearest().tolist() == values


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_narrow_floats_convert_exactly(dtype):
    values = np.array([0.1, np.finfo(dtype).smallest_subnormal, np.finfo(dtype).min], dtype)
    assert Rational.of(values).ratios() == [float(value).as_integer_ratio() for value in values]


def test_integers_do_not_wrap():
    large = Rational.of(np.array([2**63 - 1, -(2**63)]))
    assert (large * large + large).ratios() == [(n * n + n, 1) for n in (2**63 - 1, -(2**63))]


def test_python_integers_stay_unbounded():
    assert Rational.of(np.array([3**50], object)).ratios() == [(3**50, 1)]


def test_entries_are_picked_exactly():
    column = Rational.of_ratios([(1, 3), (2, 3)])[:, None]
    assert column.take(np.array([1, 1, 0])).ratios() == [(2, 3), (2, 3), (1, 3)]
    assert column[:1].take(np.array([1, 2])).ratios() == [(1, 3)]
    assert rearranged(column, np.flip).ratios() == [(2, 3), (1, 3)]


@SEEDED
@given(ratios, st.sampled_from([0, 0, 800, -1000, -1070, -1200]))
@example((1, 3), -1074)
@example((-1, 3), -1074)
@example((2**53 + 1, 1), 0)
def test_floor_and_ceil_are_the_neighbouring_floats(ratio, exponent):
    ratio = ratio[0] << max(exponent, 0), ratio[1] << max(-exponent, 0)
    exact = Rational.of_ratios([ratio])
    low, high = exact.floor().item(), exact.ceil().item()
    assert compare(low, ratio) <= 0 < compare(math.nextafter(low, math.inf), ratio)
    assert compare(high, ratio) >= 0 > compare(math.nextafter(high, -math.inf), ratio)


@SEEDED
@given(ratios, ratios)
def test_the_operations_agree_with_integers(first, second):
    (a, b), (c, d) = first, second
    left, right = Rational.of_ratios([first]), Rational.of_ratios([second])
    assert (left + right).ratios() == [lowest(a * d + c * b, b * d)]
    assert (left - right).ratios() == [lowest(a * d - c * b, b * d)]
    assert (left * right).reduced().ratios() == [lowest(a * c, b * d)]
    assert left.halved().ratios() == [lowest(a, 2 * b)]
    if a and c:
        assert Rational.of_ratios([first, second]).reciprocal().ratios() == [lowest(b, a), lowest(d, c)]


@pytest.mark.parametrize("value", [math.inf, -math.inf, math.nan])
def test_no_number_stands_for_infinity(value):
    with pytest.raises(OverflowError):
        Rational.of(np.array([1.0, value]))


def test_a_number_past_the_floats_is_not_rounded_to_infinity():
    with pytest.raises(OverflowError):
        Rational.of_ratios([(2**1024, 1)]).ceil()
