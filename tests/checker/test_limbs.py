"""The limbs round in the direction that they are told to, and their products are exact at the full budgets."""

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from checker.arithmetic.limbs import Limbs
from checker.arithmetic.rational import Rational
from checker.maps.linear import Dense, Sparse
from checker.statement.graph import Term

SEEDED = settings(max_examples=60, derandomize=True, deadline=None)
LIMBS = Limbs()
NEARLY_ONE = 1 - 2.0**-53

rows = st.lists(st.floats(-1e100, 1e100), min_size=4, max_size=4).map(lambda row: np.array([row]))
lengths = st.sampled_from([1, 2, 3, 255, 256, 4097])
seeds = st.integers(0, 2**32)


def integers(array):
    assert (array == np.rint(array)).all()
    return array.astype(np.int64).astype(object)


def exact(tensor):
    return Rational(integers(tensor.ints)) * Rational.of(np.ldexp(1.0, tensor.exponent))


def size(rational):
    return rational.like(abs(rational.ints))


def at_most(first, second):
    return ((first - second).ints <= 0).all()


def heavy(seed, *shape):
    """Entries of one sign, just below a power of two and with all their bits in use, so that nothing cancels."""
    rng = np.random.default_rng(seed)
    return (NEARLY_ONE - rng.random(shape) * 2.0 ** -rng.integers(4, 60)) * 2.0 ** rng.integers(-100, 100)


def assert_exact_product(left, right):
    product = integers(left) @ integers(right)
    assert abs(product).max() < 2**53
    assert (integers(left @ right) == product).all()


@SEEDED
@given(rows, rows, st.sampled_from(["fine", "short", "light"]))
def test_roundings_go_the_way_that_is_asked(first, second, method):
    low, high = getattr(LIMBS, method)([LIMBS.lift(first), LIMBS.lift(second)], [np.floor, np.ceil])
    assert (low.exponent == high.exponent).all()
    assert at_most(exact(low), Rational.of(first)) and at_most(Rational.of(first), exact(low.like(low.ints + 1)))
    assert at_most(Rational.of(second), exact(high)) and at_most(exact(high.like(high.ints - 1)), Rational.of(second))


@SEEDED
@given(st.integers(-(10**30), 10**30), st.sampled_from([1, 3, 10**25, 7**500]))
@example(2**80 + 1, 1)
@example(2**80 - 1, 1)
def test_an_interval_encloses_its_constant(top, bottom):
    constant = Rational.of_ratios([(top, bottom), (0, 1)])
    low, high = LIMBS.interval(constant)
    assert at_most(exact(low), constant) and at_most(constant, exact(high))
    assert (high.ints - low.ints <= 2).all()


@SEEDED
@given(st.lists(rows, min_size=1, max_size=9))
def test_multipliers_lose_no_more_than_they_report(terms):
    total, _, lost = LIMBS.multipliers([LIMBS.lift(term) for term in terms], None)
    true = sum(map(Rational.of, terms[1:]), Rational.of(terms[0]))
    assert at_most(size(exact(total) - true), exact(total.like(np.full((1, 1), lost))))


@SEEDED
@given(rows, st.sampled_from([1, 3, 10**40]), st.booleans())
@example(np.array([[1, 2.0**-100, 0, 0]]), 1, False)
def test_weights_are_within_their_error(row, divisor, irrational):
    true = Rational.of(row.reshape(2, 2)) * Rational.of_ratios([(1, divisor)])
    given_error = Rational(np.array(1), 10**12) if irrational else None
    weights = LIMBS.weights(Term(0, Dense(2, 2), row.reshape(2, 2) if divisor == 1 else true, given_error))
    zero = Rational(np.array(0))
    low, error = (zero if part is None else exact(part) for part in (weights.low, weights.error))
    assert at_most(size(true - exact(weights.high) - low) + (given_error or zero), error)


@SEEDED
@given(lengths, seeds, st.booleans())
def test_multipliers_times_weights_fit_the_budget(length, seed, offset):
    weights = LIMBS.weights(Term(0, Dense(2, length), heavy(seed, length, 2)))
    row = LIMBS.lift(heavy(seed + 1, 1, length))
    c, offsets, _ = LIMBS.multipliers([row], row if offset else None)
    assert_exact_product(c.ints + (offsets.ints if offset else 0), weights.high.ints)


@SEEDED
@given(lengths, seeds)
def test_weights_times_short_rows_fit_the_budget(length, seed):
    weights = LIMBS.weights(Term(0, Dense(length, 2), heavy(seed, 2, length)))
    low, high = LIMBS.short([LIMBS.lift(heavy(seed + 1, 1, length))] * 2, [np.floor, np.ceil])
    for limb in filter(None, [weights.high, weights.low]):
        assert_exact_product(low.ints + high.ints, abs(limb.ints).T)


@SEEDED
@given(lengths, seeds, st.integers(1, 4))
def test_multipliers_times_light_rows_fit_the_budget(length, seed, count):
    c, _, _ = LIMBS.multipliers([LIMBS.lift(heavy(seed, 1, length))], None)
    light = LIMBS.light([LIMBS.lift(heavy(seed + 1, 1, length))] * count, [np.ceil] * count)
    assert_exact_product(np.tile(c.ints, count), np.concatenate([row.ints for row in light], 1).T)


@pytest.mark.parametrize("count", [1, 255, 256, 1025])
def test_a_sum_of_fine_rows_fits_the_budget(count):
    parts = LIMBS.fine([LIMBS.lift(np.array([[NEARLY_ONE]]))] * count, [np.floor] * count)
    assert_exact_product(np.ones((1, count)), np.concatenate([part.ints for part in parts]))


def test_an_error_just_above_a_float_is_rounded_up():
    error = Rational(np.array(2**80 + 1), 2**90)
    assert at_most(error, exact(LIMBS.weights(Term(0, Dense(1, 1), np.ones((1, 1)), error)).error))


def test_a_number_past_the_exponents_is_refused():
    LIMBS.interval(np.array([NEARLY_ONE * 2.0**400]))
    with pytest.raises(OverflowError):
        LIMBS.interval(np.array([2.0**400]))


@pytest.mark.parametrize("sizes", [(1, 2**24), (2**24, 1)])
def test_a_map_past_the_length_is_refused(sizes):
    with pytest.raises(OverflowError, match="too long"):
        LIMBS.weights(Term(0, Sparse(*sizes, np.zeros(1, int), np.zeros(1, int)), np.ones(1)))
