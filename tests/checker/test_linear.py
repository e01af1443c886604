"""Every linear map is one matrix, in every arithmetic and layout."""

import numpy as np
import pytest

from checker.maps import convolution
from checker.maps.convolution import Axis, Convolution
from checker.maps.linear import AxisProduct, Dense, Scale, Sparse, Transposed, repeats

GROUPED = Convolution(2, 4, 6, 2, (Axis(5, 3, 2, stride=2, dilation=2, before=1), Axis(4, 4, 3, before=1)))
MAPS = {
    "dense": (Dense(4, 3), (3, 4)),
    "axis": (AxisProduct(2, 3, 4, 2, 3), (2, 2, 4)),
    "scale": (Scale(5), (5,)),
    "sparse": (Sparse(5, 4, np.array([0, 0, 3, 3, 3, 1, 0]), np.array([1, 1, 0, 1, 3, 3, 1])), (7,)),
    "gather": (Sparse(5, 4, np.array([4, 0, 2]), np.array([0, 3, 3])), (3,)),
    "convolution": (GROUPED, (6, 2, 2, 3)),
    "line": (Convolution(1, 2, 3, 1, (Axis(8, 2, 2, stride=4),)), (3, 2, 2)),
    "transposed": (Transposed(GROUPED), (6, 2, 2, 3)),
}


@pytest.fixture(params=MAPS)
def case(request):
    """A map, integer weights and operands, and its matrix [inputs, outputs]."""
    linear, shape = MAPS[request.param]
    rng = np.random.default_rng(0)
    weights, x, y = (rng.integers(-9, 10, size) for size in (shape, (7, linear.inputs), (7, linear.outputs)))
    return linear, weights, x, y, linear.apply(weights, np.eye(linear.inputs, dtype=int))


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", [np.float32, np.float64, object])
@pytest.mark.parametrize("rows", [0, 1, 7])
def test_apply_and_transpose_are_adjoint(case, dtype, order, rows):
    linear, weights, x, y, matrix = case
    for method, operand, expected in (linear.apply, x, x @ matrix), (linear.transpose, y, y @ matrix.T):
        given = operand[:rows].astype(dtype, order)
        result = method(weights.astype(dtype), given)
        assert result.dtype == dtype
        assert np.array_equal(result, expected[:rows])
        assert np.array_equal(given, operand[:rows])


def test_integers_stay_unbounded(case):
    linear, weights, x, y, matrix = case
    big = 3**50
    weights = weights.astype(object) * big
    for method, operand, expected in (linear.apply, x, x @ matrix), (linear.transpose, y, y @ matrix.T):
        result = method(weights, operand.astype(object))
        assert {type(entry) for entry in result.flat} == {int}
        assert np.array_equal(result, expected.astype(object) * big)


def test_floats_are_exact_near_the_full_budget(case):
    """A convolution by FFT or Winograd would round."""
    linear, weights, x, y, matrix = case
    factor = 2**22 - 1
    for method, operand, expected in (linear.apply, x, x @ matrix), (linear.transpose, y, y @ matrix.T):
        assert np.array_equal(method(weights * float(factor), operand * float(factor)), expected * factor**2)


def test_wider_weights_are_not_rounded(case):
    linear, weights, x, _, matrix = case
    factor = 1 + 2.0**-30
    assert np.array_equal(linear.apply(weights * factor, x.astype(np.float32)), x @ matrix * factor)


@pytest.mark.parametrize("order", "CF")
def test_torch_agrees(case, order):
    torch = pytest.importorskip("torch")
    linear, weights, x, y, matrix = case
    tensors = [torch.from_numpy(array.astype(np.float32, order)) for array in (weights, x, y)]
    assert np.array_equal(linear.apply(tensors[0], tensors[1]).numpy(), x @ matrix)
    assert np.array_equal(linear.transpose(tensors[0], tensors[2]).numpy(), y @ matrix.T)


@pytest.mark.parametrize("tile", [(1, 1), (3, 1200)])
def test_tiles_do_not_change_the_result(case, tile, monkeypatch):
    linear, weights, x, y, matrix = case
    monkeypatch.setattr(convolution, "NUMPY_TILE", tile)
    assert np.array_equal(linear.apply(weights, x), x @ matrix)
    assert np.array_equal(linear.transpose(weights, y), y @ matrix.T)


def test_bands_of_zeros_hide_no_entry(case, monkeypatch):
    """Each operand has a single entry, and each band a single line."""
    linear, weights, _, _, matrix = case
    monkeypatch.setattr(convolution, "NUMPY_TILE", (1, 1))
    assert np.array_equal(linear.apply(weights, np.eye(linear.inputs)), matrix)
    assert np.array_equal(linear.transpose(weights, np.eye(linear.outputs)), matrix.T)


@pytest.mark.parametrize("blank", [0, 3], ids=["full", "rows of zeros"])
def test_a_convolution_is_torch_s(blank):
    """The other tests take the matrix from `apply` itself."""
    torch = pytest.importorskip("torch")
    rng = np.random.default_rng(0)
    weights, x = rng.integers(-9, 10, (6, 2, 2, 3)) * 1.0, rng.integers(-9, 10, GROUPED.input_shape) * 1.0
    x[:, :, :blank], x[0, 0] = 0, 0
    expected = torch.conv2d(torch.tensor(x), torch.tensor(weights), None, (2, 1), 1, (2, 1), 2)
    assert GROUPED.apply(weights, x.reshape(1, -1)).tolist() == [expected.ravel().tolist()]


def test_repeats_counts_each_pair_by_itself():
    sources, targets = np.indices((3, 3)).reshape(2, -1)
    assert repeats(Sparse(3, 3, sources, targets)) == 1
    assert repeats(MAPS["sparse"][0]) == 3
