"""Each relaxation encloses its function, and closely, in both arithmetics."""

import numpy as np
import pytest
from hypothesis import given, reject, settings
from hypothesis import strategies as st

from checker.arithmetic.limbs import Limbs
from checker.arithmetic.rational import Rational
from checker.arithmetic.tensors import Rationals
from checker.curves.exact import Exact
from checker.curves.fast import Fast
from checker.curves.patch import SHAPES, Patch
from checker.curves.series import table
from checker.sums.frame import framable
from tests.checker.curves.functions import FUNCTIONS, A, mp, precise

SEEDED = settings(max_examples=25, derandomize=True, deadline=None)
SMOOTH = [activation for activation in FUNCTIONS if activation not in (A.SIGN, A.FLOOR)]
TABULATED = [activation for activation in SMOOTH if hasattr(SHAPES[activation], "function")]
POSITIVE = A.RECIPROCAL, A.SQRT, A.LOG

scales = st.sampled_from([0, 1e-310, 1e-70, 1e-9, 1e-5, 0.01, 1, 1, 1, 5, 5, 40, 300, 5000, 1e9, 1e40])
numbers = st.builds(lambda size, share: size * share, scales, st.floats(-1, 1) | st.sampled_from([-1, 0.5, 1]))
boxes = st.builds(lambda low, width: (low, low + abs(width)), numbers, numbers)


def stationary(activation, slope, low, high):
    """Where f(z) - slope * z may be least or greatest, besides the ends: from the textbook's derivatives."""
    s, found = mp.mpf(slope), [mp.zero]
    if activation is A.FLOOR:
        whole = [mp.floor(low) + 1, mp.floor(high)]
        found = [k + step for k in whole for step in (0, -mp.ldexp(1, -1100))]
    elif activation is A.SIGN:
        found += [mp.ldexp(side, -1100) for side in (-1, 1)]
    elif activation in (A.SIN, A.COS) and abs(s) <= 1:
        turns = [mp.floor(end / (2 * mp.pi)) + k for end in (low, high) for k in (-1, 0, 1, 2)]
        found = [side * mp.acos(s) + mp.pi * (2 * k - (activation is A.COS) / 2) for k in turns for side in (-1, 1)]
    elif s:
        z = {
            A.SIGMOID: lambda: 2 * mp.acosh(1 / mp.sqrt(4 * s)),
            A.SOFTPLUS: lambda: mp.log(s) - mp.log(1 - s),
            A.ERF: lambda: mp.sqrt(-mp.log(s * mp.sqrt(mp.pi) / 2)),
            A.EXP: lambda: mp.log(s),
            A.SQUARE: lambda: s / 2,
            A.CUBE: lambda: mp.sqrt(s / 3),
            A.RECIPROCAL: lambda: mp.sqrt(-1 / s),
            A.SQRT: lambda: 1 / (4 * s * s),
            A.LOG: lambda: 1 / s,
        }.get(activation, lambda: mp.zero)()
        found += [mp.re(z), -mp.re(z)]
    return [z for z in found if low <= z <= high]


def extremes(activation, box, slope):
    low, high = map(mp.mpf, box)
    points = [*mp.linspace(low, high, 4)[1:-1], low, high, *stationary(activation, slope, low, high)]
    values = [FUNCTIONS[activation](z) - slope * z for z in points]
    return min(values), max(values)


def patch_of(arithmetic, activation, *boxes):
    low, high = np.array(boxes, float).T[:, None]
    if not framable(activation, low, high).all():
        reject()
    return Patch(arithmetic, activation, (arithmetic.lift(low), arithmetic.lift(high)))


def gaps(patch, *slopes):
    slopes = patch.n.chosen(np.array(slopes)[:, None])
    low, high = (precise(patch.n.tensor(patch.least(None, slopes, sign)[None], np.floor))[0] for sign in (1, -1))
    return low, -high


def short(slope):
    return float(np.float32(np.clip(slope, -1e38, 1e38)))


def assert_encloses(found, true, within=mp.inf):
    blur = mp.ldexp(1, -1000)  # the oracle's own
    assert -blur <= true[0] - found[0] <= within and -blur <= found[1] - true[1] <= within


@pytest.mark.parametrize("activation", FUNCTIONS)
@SEEDED
@given(boxes, numbers, st.floats(0, 2))
def test_the_gaps_and_the_range_enclose_the_function(activation, box, slope, share):
    box = tuple(sorted(map(abs, box))) if activation in POSITIVE[1:] else box
    fast, exact = (patch_of(arithmetic, activation, box) for arithmetic in (Limbs(), Rationals()))
    for patch in fast, exact:
        assert_encloses([precise(end)[0] for end in patch.range()], extremes(activation, box, 0))
    for s in short(slope), short(fast.slopes.item() * share), short(fast.slopes.item()):
        true = extremes(activation, box, s)
        assert_encloses(gaps(fast, s), true)
        assert_encloses(gaps(exact, s), true, mp.ldexp(1 + abs(true[0]) + abs(true[1]) + box[1] - box[0], -100))


@pytest.mark.parametrize("activation", FUNCTIONS)
@SEEDED
@given(
    st.integers(-3000, 3000).map(lambda k: k / 1000),
    st.sampled_from([1e-5, 1e-3, 0.1, 1, 6, 50, 1e4, 1e9]),
    st.floats(-0.5, 2),
)
def test_the_limbs_are_within_a_few_millionths(activation, start, width, share):
    start = abs(start) + 1e-3 if activation in POSITIVE else start - (width > 1) * width * share / 2
    box = start, start + width
    if activation in (A.SIN, A.COS) and width > 1000:
        reject()
    patch = patch_of(Limbs(), activation, box)
    low, high = extremes(activation, box, 0)
    size = high - low + 1e-5  # a curve that is flat on its box is judged as one of slope 1 on the thinnest
    assert_encloses([precise(end)[0] for end in patch.range()], (low, high), 5e-6 * size)
    chord = (FUNCTIONS[activation](mp.mpf(box[1])) - FUNCTIONS[activation](mp.mpf(box[0]))) / (box[1] - box[0])
    assert abs(patch.slopes.item() - chord) * width <= 5e-6 * size
    for s in short(float(chord)), short(float(chord) * share):
        within = 5e-6 * (size + abs(s) * width) + 1e-13 * abs(s) * max(map(abs, box))
        assert_encloses(gaps(patch, s), extremes(activation, box, s), within)


@pytest.mark.parametrize("activation", SMOOTH)
@pytest.mark.parametrize("width", [0, 1e-14, 1e-8])
def test_the_default_slope_of_a_point_is_the_derivative(activation, width):
    slope = patch_of(Limbs(), activation, (0.7, 0.7 + width)).slopes.item()
    assert slope == pytest.approx(float(mp.diff(FUNCTIONS[activation], 0.7)), rel=1e-6)


@pytest.mark.parametrize("activation", TABULATED)
def test_a_table_encloses_values_and_derivatives_all_over_its_cells(activation):
    """Also at their ends, where the remainder is greatest. `mpmath.iv` misses exp(2^-33)."""
    rng, function = np.random.default_rng(0), FUNCTIONS[activation]
    spread = rng.normal(size=60) * rng.choice([0.1, 3, 20], 60)
    z = 2 + spread % 2 if activation is A.LOG else np.append(spread, 2.0**-33)
    z = np.concatenate([z, np.floor(z * 64) / 64, np.floor(z * 64 + 1) / 64 - 2.0**-45])
    (low, high), (flattest, steepest) = table(SHAPES[activation].function).enclose(z, slope=True)
    with mp.workprec(400):
        for k, point in enumerate(map(mp.mpf, z.tolist())):
            value = function(point)
            assert low[k] <= value <= high[k]
            assert flattest[k] <= mp.ldexp(function(point + mp.ldexp(1, -100)) - value, 100) <= steepest[k]


@SEEDED
@given(boxes, boxes, numbers, numbers)
def test_a_product_is_bounded_at_its_four_corners(a, b, slope_a, slope_b):
    slopes = short(slope_a), short(slope_b)
    values = [mp.mpf(x) * y - slopes[0] * mp.mpf(x) - slopes[1] * mp.mpf(y) for x in a for y in b]
    size = (1 + max(map(abs, (*a, *b, *slopes)))) ** 2
    assert_encloses(gaps(patch_of(Limbs(), A.PRODUCT, a, b), *slopes), (min(values), max(values)), 2.0**-23 * size)
    assert_encloses(gaps(patch_of(Rationals(), A.PRODUCT, a, b), *slopes), (min(values), max(values)), 1e-300)


@SEEDED
@given(boxes, boxes)
def test_a_products_range_holds_its_corners_though_their_ends_are_not_short(a, b):
    low, high = (end.floor()[0, 0] for end in patch_of(Limbs(), A.PRODUCT, a, b).range())
    values = [mp.mpf(x) * y for x in a for y in b]
    assert_encloses((low, high), (min(values), max(values)), 2.0**-23 * max(map(abs, values)) + 2.0**-180)


def test_a_products_default_slopes_are_the_middles():
    assert patch_of(Limbs(), A.PRODUCT, (1, 2), (0, 0), (-4, 10), (3, 3)).slopes.tolist() == [[3, 3, 1.5, 0]]


@pytest.mark.parametrize(
    ("activation", "box", "expected"),
    [
        (A.SIGN, (0, 0), (0, 0)),
        (A.SIGN, (0, 1), (0, 1)),
        (A.SIGN, (-1, 0), (-1, 0)),
        (A.SIGN, (1e-30, 1), (1, 1)),
        (A.FLOOR, (1, 1.5), (1, 1)),
        (A.FLOOR, (0.5, 1), (0, 1)),
        (A.SQUARE, (-1, 2), (0, 4)),
        (A.SIN, (-1e6, 0), (-1, 1)),
    ],
)
@pytest.mark.parametrize("arithmetic", [Limbs(), Rationals()])
def test_some_ranges_are_exact(arithmetic, activation, box, expected):
    assert tuple(precise(end)[0] for end in patch_of(arithmetic, activation, box).range()) == expected


@settings(SEEDED, max_examples=150)
@given(numbers, numbers)
def test_the_fast_operations_round_outward(a, b):
    n = Fast()
    x, y = n.chosen(np.array([a])), n.chosen(np.array([b]))
    a, b = mp.mpf(x.item()), mp.mpf(y.item())
    assert n.down(x, y, -x).item() <= b and n.excess(x, y).item() >= max(a - b, 0)
    results = [(n.times(x, y), a * b), (n.root(abs(x)), mp.sqrt(abs(a)))] + ([(n.inverse(x), 1 / a)] if a else [])
    for (low, high), true in results:
        assert low.item() <= true <= high.item() <= low.item() + 1e-11 * abs(true) + 1e-70


def test_a_huge_common_denominator_is_rounded_outward():
    n, z = Exact(), Rational(np.arange(10**30, 10**30 + 2000, dtype=object)[None])
    inverses = n.inverse(n.of(z))[0]
    low, high = (n.tensor(inverses, rounding) * z - Rational(np.array(1)) for rounding in (np.floor, np.ceil))
    assert low.denominator.bit_length() < 1000 and (low.ints < 0).all() and (high.ints > 0).all()
