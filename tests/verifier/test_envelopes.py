"""The search's lines enclose each curve and product, whatever their parameter is.

They are in float32 and are not trusted, but a line that cuts its function makes leaves that the checker rejects.
"""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from checker.statement.graph import Activation
from tests.models import FUNCTIONS
from verifier.theory.curves import CURVES
from verifier.theory.envelope import band, envelope

SEEDED = settings(max_examples=25, derandomize=True, deadline=None)
ROUNDING = 1e-5  # relative to the terms of a line and to the function's values
POSITIVE = Activation.SQRT, Activation.LOG, Activation.RECIPROCAL
PARAMETERS = np.array([-2, -0.05, 0, 0.3, 0.5, 1, 1.05, 3])

ends = st.floats(-12, 12, width=32, allow_subnormal=False) | st.integers(-3, 3)
boxes = st.tuples(ends, ends).map(sorted) | st.tuples(ends, st.floats(0, 0.3)).map(lambda b: [b[0], b[0] + b[1]])
parameters = st.floats(-3, 4).map(lambda drawn: np.append(PARAMETERS, drawn))


@pytest.fixture(scope="module", params=["numpy", "torch"])
def xp(request):
    with np.errstate(all="ignore"):
        yield pytest.importorskip(request.param)


def rows(xp, count, *columns):
    return xp.asarray(np.stack([np.broadcast_to(column, count) for column in columns], 1).astype(np.float32))


def exact(array):
    return np.asarray(array, np.float64)


def points(low, high):
    """A grid, with both sides of each jump."""
    whole = np.arange(np.ceil(low), high + 1)
    return np.concatenate([np.linspace(low, high, 500), whole, whole - 1e-9, whole + 1e-9]).clip(low, high)


def assert_below(sign, summands, values):
    room = sign * (values - sum(summands))
    assert (room >= -ROUNDING * (1 + abs(values) + sum(map(abs, summands)))).all()


@pytest.mark.parametrize("activation", [curve for curve in CURVES if curve is not Activation.RELU])
@SEEDED
@given(boxes, parameters, st.booleans())
def test_the_lines_of_a_curve_enclose_it(xp, activation, box, parameter, mirrored):
    if activation in POSITIVE:
        box = np.abs(box) + (0 if activation is Activation.SQRT else 0.01)
        box = -box if mirrored and activation is Activation.RECIPROCAL else box
    low, high = np.sort(np.array(box, np.float32)).tolist()
    z, count = points(low, high), len(parameter)
    values, box = FUNCTIONS[activation](z), (rows(xp, count, low), rows(xp, count, high))
    parallel = band(xp, activation, *box)
    for sign, end in (1, parallel.low), (-1, parallel.high):
        lines = envelope(xp, activation, *box).lines(xp, rows(xp, count, sign), rows(xp, count, parameter))
        assert_below(sign, [exact(lines.slope) * z, exact(lines.lift)], values)
        assert_below(sign, [exact(parallel.slope) * z, exact(parallel.middle), -sign * exact(parallel.radius)], values)
        assert_below(sign, [exact(end)], values)


@SEEDED
@given(boxes, boxes, parameters)
def test_the_planes_of_a_product_enclose_it(xp, first, second, parameter):
    """A plane's distance from a product is least at a corner."""
    (a, b), count = np.array([first, second], np.float32).tolist(), len(parameter)
    product = envelope(xp, Activation.PRODUCT, rows(xp, count, a[0], b[0]), rows(xp, count, a[1], b[1]))
    a, b = np.repeat(a, 2), np.tile(b, 2)
    for sign in 1, -1:
        lines = product.lines(xp, rows(xp, count, sign, 0), rows(xp, count, parameter, parameter[::-1]))
        slope, lift = exact(lines.slope), exact(lines.lift)
        assert_below(sign, [slope[:, :1] * a, slope[:, 1:] * b, lift[:, :1], lift[:, 1:]], a * b)


@pytest.mark.parametrize("activation", [Activation.IDENTITY, Activation.INTEGER])
@SEEDED
@given(boxes, parameters)
def test_the_lines_that_weigh_a_split_enclose_the_identity(xp, activation, box, parameter):
    z, count = np.array(box, np.float32).astype(float), len(parameter)
    identity = envelope(xp, activation, rows(xp, count, z[0]), rows(xp, count, z[1]))
    for sign in 1, -1:
        lines = identity.lines(xp, rows(xp, count, sign), rows(xp, count, parameter))
        assert_below(sign, [exact(lines.slope) * z, exact(lines.lift)], z)
