"""Lowering rounds nothing, and makes few blocks."""

from decimal import Decimal, localcontext

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from checker.arithmetic.rational import Rational
from checker.errors import InputError
from checker.readers import constants
from checker.readers.lowering import lower
from tests.models import Net, run_exactly, run_graph, run_onnxruntime


def ones(*shape):
    return np.ones(shape, np.float32)


def lowered(net, *outputs):
    return lower(net.model(*outputs), 0)[0]


def outline(net, *outputs):
    """Each block after the inputs, as its activation and its maps."""
    blocks = lowered(net, *outputs).blocks[1:]
    return [" ".join([b.activation, *(type(term.linear).__name__ for term in b.terms)]) for b in blocks]


def exact(value):
    return Rational.of(np.array([value], np.float64))


FLOATS = st.floats(allow_nan=False, allow_infinity=False) | st.floats(-4, 4, width=32)
FLOATS |= st.integers(-1074, 1023).map(lambda exponent: 2.0**exponent)


@given(FLOATS, FLOATS)
def test_sums_and_products_of_constants_are_exact(a, b):
    for operation, expected in (constants.add, exact(a) + exact(b)), (constants.multiply, exact(a) * exact(b)):
        try:
            assert Rational.of(operation(np.array([a]), np.array([b]))).ratios() == expected.ratios()
        except InputError:
            assert abs(expected.ints[0]) > expected.denominator << 1023


def test_a_quotient_is_exact():
    net = Net()
    net.op("Div", net.op("Sub", net.input(2), [1.0, 2.0]), [3.0, -7.0])
    assert run_exactly(lowered(net), [2, 4]) == [(1, 3), (-2, 7)]


def test_a_small_addend_is_not_lost():
    net = Net()
    net.op("Add", net.op("Add", net.input(1), [2.0**100]), [2.0**-100])
    assert run_exactly(lowered(net), [0]) == [(2**200 + 1, 2**100)]


@pytest.mark.parametrize("width", [1, 5000])
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_gemm_scales_exactly(dtype, width):
    net, alpha = Net(dtype=dtype), np.float32(0.3)
    weights = np.full((1, width), 0.1, dtype)
    net.op("Gemm", net.input(1, 1), weights, weights, alpha=float(alpha), beta=float(alpha))
    assert run_exactly(lowered(net), [2]) == (exact(dtype(0.1)) * exact(alpha) * exact(3)).ratios() * width


def test_subnormal_weights_survive():
    net = Net(dtype=np.float64)
    net.op("Mul", net.op("MatMul", net.input(1), [[2.0**-1074]]), [0.75])
    assert run_exactly(lowered(net), [1]) == [(3, 2**1076)]


def test_an_average_is_exact():
    net = Net()
    net.op("AveragePool", net.input(1, 1, 3), kernel_shape=[3], pads=[1, 0])
    assert run_exactly(lowered(net), [1, 0, 0]) == [(1, 2), (1, 3)]


def test_a_rational_root_is_exact():
    net = Net()
    net.op("BatchNormalization", net.input(1, 1), [2.0], [1.0], [0.5], [8.75], epsilon=0.25)
    graph = lowered(net)
    assert run_exactly(graph, [1]) == [(4, 3)]
    assert graph.blocks[1].terms[0].error is None


def test_an_irrational_root_is_enclosed_and_the_bias_stays_exact():
    net = Net()
    net.op("Neg", net.op("BatchNormalization", net.input(1, 1), [-3.0], [1.0], [0.5], [2.0], epsilon=0.0))
    _, centred, scaled, negated = lowered(net).blocks
    (term,) = scaled.terms
    low, high = -term.weights - term.error, -term.weights + term.error
    assert (low * low - exact(4.5)).ints[0] < 0 < (high * high - exact(4.5)).ints[0]
    assert term.error.ratios() == [(1, 2**128)]
    assert (centred.bias[0], scaled.bias[0], negated.terms[0].error) == (-0.5, 1, None)


def test_a_layer_is_one_block_of_stored_floats():
    net = Net()
    x = net.op("Flatten", net.op("Identity", net.op("Sub", net.input(1, 1, 3), np.zeros(3, np.float32))))
    x = net.op("Relu", net.op("Add", net.op("MatMul", x, ones(3, 4)), ones(4)))
    net.op("Gemm", net.op("Dropout", x), ones(2, 4), ones(2), transB=1)
    assert outline(net) == ["relu Dense", "identity Dense"]
    assert {block.terms[0].weights.dtype for block in lowered(net).blocks[1:]} == {np.dtype(np.float32)}


def test_a_residual_sum_is_one_block():
    net = Net()
    x = net.input(1, 2, 4, 4)
    net.op("Relu", net.op("Add", *(net.op("Conv", x, ones(2, 2, 3, 3), ones(2)) for _ in range(2))))
    assert outline(net) == ["relu Convolution Convolution", "identity Scale"]


def test_a_kernel_that_covers_its_input_is_dense():
    net = Net()
    net.op("Conv", net.input(1, 2, 3, 3), ones(4, 2, 3, 3))
    assert outline(net) == ["identity Dense"]


def test_moves_fold_into_a_matrix():
    net = Net()
    x = net.op("Flatten", net.op("Transpose", net.input(1, 2, 3), perm=[0, 2, 1]))
    net.op("Slice", net.op("MatMul", net.op("Div", x, [3.0]), ones(6, 4)), [1], [3], [1])
    assert outline(net) == ["identity Dense"]


def test_a_pool_takes_one_relu_for_each_comparison():
    net = Net()
    net.op("MaxPool", net.input(1, 1, 3, 3), kernel_shape=[3, 3])
    assert [block.size for block in lowered(net).blocks] == [9, 4, 2, 1, 1, 1]


def test_sharing_does_not_blow_up():
    net = Net()
    x = net.op("MatMul", net.input(1, 2), ones(2, 2))
    for _ in range(60):
        x = net.op("Add", x, x)
    graph = lowered(net)
    assert sum(constants.size(term.weights) for block in graph.blocks for term in block.terms) < 400
    assert run_exactly(graph, [1, 0]) == [(2**60, 1)] * 2


def test_what_the_outputs_do_not_need_is_dropped():
    net = Net()
    x = net.input(2)
    net.op("Sin", x)
    net.op("Reshape", x, net.op("Shape", net.op("Relu", x)))
    assert outline(net) == ["identity Scale"]


def test_inputs_and_outputs_are_numbered_in_graph_order():
    net = Net()
    a, b = net.input(2, 2), net.input("batch", 1)
    first, second = net.op("Transpose", a), net.op("Neg", b)
    point = [[1, 2, 3, 4, 5]]
    assert run_graph(lowered(net, second, first), point).tolist() == [[-5, 1, 3, 2, 4]]
    assert run_onnxruntime(net.model(second, first), point).tolist() == [[-5, 1, 3, 2, 4]]


def widths(net):
    """The nonlinear blocks."""
    return [f"{block.activation} {block.size}" for block in lowered(net).blocks if block.activation != "identity"]


def test_equal_factors_are_a_square():
    net = Net()
    x = net.input(3)
    net.op("Mul", net.op("Add", x, 1.0), net.op("Gather", net.op("Add", 1.0, x), [0, 2, 1]))
    assert widths(net) == ["square 1", "product 2"]


def test_equal_and_constant_entries_get_no_units_of_their_own():
    net = Net()
    x = net.input(2)
    net.op("Add", net.op("Sin", net.op("Concat", x, [0.0], x, axis=0)), net.op("Sin", net.op("Gather", x, [1])))
    assert widths(net) == ["sin 2"]


@pytest.mark.parametrize("kind", ["Abs", "LeakyRelu"])
def test_one_kink_takes_one_relu(kind):
    net = Net()
    net.op(kind, net.input(3))
    assert widths(net) == ["relu 3"]


def test_a_maximum_written_with_four_relus_takes_one():
    net, pairs = Net(), np.eye(8, dtype=np.float32)
    spread = np.kron(pairs, np.float32([[1, -1, 1, -1], [1, -1, -1, 1]]))
    join = np.kron(pairs, np.float32([[0.5], [-0.5], [0.5], [0.5]]))
    net.op("MatMul", net.op("Relu", net.op("MatMul", net.input(16), spread)), join)
    assert outline(net) == ["relu Sparse", "identity Scale Sparse"]
    assert widths(net) == ["relu 8"]
    assert run_graph(lowered(net), [[1, -2, -4, -3] * 4]).tolist() == [[1, -3] * 4]


def test_entries_that_nothing_reads_are_dropped():
    net = Net()
    x = net.input(4)
    net.op("Gather", net.op("Mul", net.op("Sigmoid", net.op("MatMul", x, ones(4, 4))), x), [1])
    assert widths(net) == ["sigmoid 1", "product 2"]


def test_a_division_stays_although_its_result_is_multiplied_by_zero():
    net = Net()
    net.op("Div", 0.0, net.input(2))
    assert widths(net) == ["reciprocal 2"]


def test_transposes_around_a_function_cancel():
    net = Net()
    x = net.op("Transpose", net.op("Conv", net.input(1, 2, 3, 3), ones(2, 2, 2, 2)), perm=[0, 2, 3, 1])
    net.op("Conv", net.op("Transpose", net.op("Sign", x), perm=[0, 3, 1, 2]), ones(1, 2, 1, 1))
    assert outline(net) == ["sign Convolution", "integer Scale", "identity Convolution"]


@pytest.mark.parametrize("base", [2.0, 0.3, 1e30])
def test_the_logarithm_of_a_constant_base_is_enclosed(base):
    net = Net(dtype=np.float64)
    net.op("Pow", [base], net.input(1))
    (term,) = lowered(net).blocks[1].terms
    with localcontext(prec=100):
        ((top, bottom),) = (term.weights - Rational.of_decimals([Decimal(base).ln()])).ratios()
    ((most, unit),) = term.error.ratios()
    assert abs(top) * unit <= most * bottom
    assert most << 120 < unit
