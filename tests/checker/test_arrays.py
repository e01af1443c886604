"""Each fast spelling of an operation gives what the plain one does, in every library and layout."""

import numpy as np
import pytest

from checker.arithmetic import devices
from checker.arithmetic.arrays import dot, host, minimum, nearest, nonzero, only, peaks

torch = pytest.importorskip("torch")
LAYOUTS = {"rows": np.array, "columns": np.asfortranarray, "tensor": torch.tensor}


@pytest.fixture(params=LAYOUTS)
def placed(request):
    return LAYOUTS[request.param]


def integers(seed, rows):
    return np.random.default_rng(seed).integers(-3, 4, (rows, 3)) * 1.0


@pytest.mark.parametrize("rows", [20, 100])
def test_peaks(placed, rows):
    a = integers(0, rows)
    assert np.array_equal(peaks(placed(a)), abs(a).max(1, keepdims=True))


@pytest.mark.parametrize("rows", [1, 20])
def test_dot(placed, rows):
    a, b = integers(0, 20), integers(1, rows)
    assert np.array_equal(host(dot(placed(a), placed(b))), (a * b).sum(1))


def test_only(placed):
    a = integers(0, 20)
    assert np.array_equal(host(only(placed(a), np.array([2, 0]))), a[:, [2, 0]])


def test_nonzero(placed):
    a, b = np.meshgrid([-1.0, 0, 1], [-1.0, 0, 1])
    assert host(nonzero(placed(a), placed(b))).tolist() == [[1, 1, 1], [1, 0, 1], [1, 1, 1]]


def test_no_float_gets_among_unbounded_integers():
    a = np.array([[3**50, 0]], object)
    assert dot(nonzero(a), a + 1).tolist() == [3**50 + 1]


def test_minimum(placed):
    a, b = integers(0, 20), integers(1, 20)
    assert np.array_equal(host(minimum(placed(a), placed(b))), np.minimum(a, b))


def test_nearest(placed):
    assert host(nearest(placed(np.array([[-1.5, -0.75, -0.25, 0.5, 0.75, 1.5]])))).tolist() == [[-2, -1, 0, 0, 1, 2]]


@pytest.mark.parametrize("error", [-1, 1])
def test_a_device_that_misses_one_unit_in_one_entry_is_not_used(error):
    class Faulty(np.ndarray):
        def __matmul__(self, other):
            product = np.asarray(self) @ np.asarray(other)
            product[3, 5] += error * (product.dtype == float)
            return product

    with pytest.raises(RuntimeError, match="not exact"):
        devices.tested(lambda array: array.view(Faulty))


def test_the_trial_multiplies_unlike_odd_floats_at_the_full_budget():
    operands = []
    devices.tested(lambda array: operands.append(array) or array)
    left, right = operands
    assert all(each.dtype == float and (each % 2 == 1).all() and len(np.unique(each)) > 1000 for each in operands)
    assert (left @ right).min() > 2**52 and (left @ right).max() < 2**53
