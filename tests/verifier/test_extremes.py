"""Huge and tiny weights, each float type, and ties at decimals: the verdict is the oracle's, and never unknown."""

from decimal import Context, Decimal

import numpy as np
import pytest

from tests.models import mlp
from tests.oracle import Instance, maximum
from tests.searches import SEARCHES, decide, padded
from verifier import Verdict

TENTH = Decimal("0.1")
UNIT = [(-1, 1), (-1, 1)]

pytestmark = pytest.mark.parametrize("search", SEARCHES)


def network(first, second, third=1.0, bias=0.0):
    """third * (relu(first * x0 + second * x1 + bias) - relu(first * x0 - second * x1) / 2)"""
    return [([[first, second], [first, -second]], [bias, 0]), ([[third, -third / 2]], [0])]


NETWORKS = {
    "float32 huge": (np.float32, network(1e38, 1e38)),
    "float32 huge, then tiny": (np.float32, network(1e38, 5e37, 1e-38)),
    "float32 tiny": (np.float32, network(1e-38, 3e-38)),
    "float32 tiny, then huge": (np.float32, network(1e-38, 3e-38, 1e38)),
    "float32 subnormal": (np.float32, network(1e-45, 4e-45, bias=1e-45)),
    "float32 tiny twice": (np.float32, network(1e-38, 1e-45, 1e-38)),
    "float32 huge twice": (np.float32, network(1e38, 1e37, 1e38)),
    "float32 mixed in one row": (np.float32, network(1e38, 1e-45, bias=1.0)),
    "float64 ordinary": (np.float64, network(0.1, 0.7, 0.3, 0.2)),
    "float64 huge": (np.float64, network(1e300, 3e299)),
    "float64 huge, then tiny": (np.float64, network(1e300, 3e299, 1e-300)),
    "float64 tiny": (np.float64, network(1e-300, 3e-300)),
    "float64 subnormal": (np.float64, network(5e-324, 2e-323)),
    "float64 mixed in one row": (np.float64, network(1e300, 1e-300, bias=1.0)),
    "float16 ordinary": (np.float16, network(0.1, 0.7, 0.3, 0.2)),
    "float16 huge": (np.float16, network(6e4, 6e4, 6e4)),
    "float16 subnormal": (np.float16, network(6e-8, 2e-7)),
    "float16 mixed in one row": (np.float16, network(6e4, 6e-8, bias=1.0)),
}


def assert_right(folder, dtype, instance, search):
    """Where the reals hold no counterexample, onnxruntime's rounding may: then the witness has to say so."""
    wide = padded(instance, search)
    (folder / "property.vnnlib").write_text(wide.vnnlib())
    result, _ = decide(mlp(folder / "model.onnx", wide.layers, dtype), folder / "property.vnnlib")
    if result.verdict is Verdict.SAT:
        assert result.witness.exact == instance.satisfiable()
    else:
        assert (instance.satisfiable(), result.empty_region) == (False, not instance.inhabited())


def stored(layers, dtype):
    return [(np.array(weights, dtype).tolist(), np.array(bias, dtype).tolist()) for weights, bias in layers]


@pytest.mark.parametrize(("comparison", "share"), [(">=", "1.01"), (">", "1"), (">=", "1"), (">=", "0.99")])
@pytest.mark.parametrize("name", NETWORKS)
def test_thresholds_around_the_maximum(tmp_path, name, comparison, share, search):
    dtype, layers = NETWORKS[name]
    layers = stored(layers, dtype)
    top, bottom = maximum(layers, UNIT, [0, 0, 1])
    peak = Context(prec=1100).divide(top, bottom)
    threshold = peak if share == "1" else Context(prec=30).multiply(peak, Decimal(share))
    assert_right(tmp_path, dtype, Instance(layers, UNIT, (comparison, [0, 0, 1], threshold)), search)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("closed_output", ["", "="])
@pytest.mark.parametrize("closed_input", ["", "="])
@pytest.mark.parametrize("sign", [1, -1])
def test_ties_at_a_tenth(tmp_path, dtype, sign, closed_input, closed_output, search):
    """y = 3 x reaches 0.3 only at x = 0.1, which is no float."""
    layers, (toward, away) = [([[1], [-1]], [0, 0]), ([[3, -3]], [0])], "><"[::sign]
    conditions = [(away + closed_input, [1, 0], sign * TENTH), (toward + closed_output, [0, 1], sign * 3 * TENTH)]
    assert_right(tmp_path, dtype, Instance(layers, [(-1, 1)], ("and", conditions)), search)
