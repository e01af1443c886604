"""From files to a checked certificate, on each device."""

from decimal import Context, Decimal
from functools import cache

import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, given, settings

from tests.certificates import TWINS, instance, y
from tests.models import Net, run_onnxruntime
from tests.oracle import Instance, instances, near_maximum
from tests.searches import SEARCHES, decide, decide_instance, padded, random_layers, rules
from verifier import Options, Verdict, verify
from verifier.device import Device
from verifier.search import solver

BATCHED = ["few inputs", "many inputs"]
SQUARE = [(-1, 1), (-1, 1)]


@pytest.fixture(params=["numpy", "torch", "cuda"])
def device(request, monkeypatch):
    """The option to pass. Torch on the CPU runs the GPU's code on any machine."""
    if request.param == "numpy":
        yield "cpu"
        return
    torch = pytest.importorskip("torch")
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("there is no GPU")
    asked, real = [], solver.cuda

    def cuda():
        asked.append(True)
        return real() if request.param == "cuda" else Device(torch, "cpu")

    monkeypatch.setattr(solver, "cuda", cuda)
    yield "cuda"
    assert asked


def assert_agrees(problem, search, device="cpu"):
    result, certificate = decide_instance(padded(problem, search), device)
    if result.verdict is Verdict.UNSAT:
        assert not problem.satisfiable()
        assert result.empty_region == (not problem.inhabited())
    else:  # float32's rounding can break a property that holds over the reals
        assert result.witness.exact == problem.satisfiable()
    return result, certificate


def seeded(examples):
    """Without shrinking, since each failure may cost a whole timeout."""
    suppressed = [HealthCheck.function_scoped_fixture, HealthCheck.too_slow]
    return settings(
        max_examples=examples,
        derandomize=True,
        deadline=None,
        suppress_health_check=suppressed,
        phases=[Phase.generate],
    )


@seeded(60)
@given(instances())
def test_written_proofs_agree_with_the_oracle(problem):
    assert_agrees(problem, "written")


@pytest.mark.parametrize("search", BATCHED)
@seeded(40)
@given(problem=instances())
def test_the_batched_search_agrees_with_the_oracle(device, search, problem):
    assert_agrees(problem, search, device)


@pytest.mark.parametrize("search", BATCHED)
def test_a_tie_is_decided_without_splitting_relus_that_feed_nothing(search):
    """Splitting the nine that pad the network would multiply the tree by 512."""
    layers = [
        ([[2], [-1], [-3]], [-3, 0, -1]),
        ([[1, -3, -3], [1, -2, -3], [2, -3, 0]], [2, 1, 3]),
        ([[0, -3, 1]], [-3]),
    ]
    result, _ = assert_agrees(Instance(layers, [(-1, 1)], (">", [0, 22], -24)), search)
    assert result.statistics.nodes < 500


@cache
def peak():
    """A network on which both searches have to branch, and the comparison of its output with its maximum."""
    layers = random_layers(1, 2, 6, 5, 1)
    return layers, near_maximum(layers, SQUARE, [0, 0, 1])


@pytest.mark.parametrize("search", BATCHED)
@pytest.mark.parametrize(
    ("comparison", "offset"), [(">=", "0.01"), (">=", "1e-20"), (">", 0), (">=", 0), (">", "-1e-20")]
)
def test_thresholds_around_the_maximum(device, search, comparison, offset):
    layers, (_, coefficients, top) = peak()
    threshold = Context(prec=100).fma(Decimal(offset), coefficients[-1], top)
    result, certificate = assert_agrees(Instance(layers, SQUARE, (comparison, coefficients, threshold)), search, device)
    if offset == "0.01":
        assert result.verdict is Verdict.UNSAT
        assert rules(certificate) >= ({"packed split", "fold"} if search == "many inputs" else {"packed split"})


def convolutional(net, x, draw):
    x = net.op("Relu", net.op("Conv", x, draw(2, 1, 2, 2), draw(2), pads=[1, 0, 0, 1]))
    return net.op("Relu", net.op("Conv", x, draw(2, 2, 2, 2), draw(2), strides=[2, 2])), 8


def residual(net, x, draw):
    first = net.op("Relu", net.op("Conv", x, draw(1, 1, 3, 3), draw(1), pads=[1] * 4))
    return net.op("Relu", net.op("Add", net.op("Conv", first, draw(1, 1, 3, 3), pads=[1] * 4), x)), 16


def pooling(net, x, draw):
    x = net.op("MaxPool", net.op("Relu", net.op("Conv", x, draw(2, 1, 2, 2), draw(2))), kernel_shape=[2, 2])
    return net.op("AveragePool", x, kernel_shape=[2, 1]), 4


def normalised(net, x, draw):
    x = net.op("Conv", x, draw(2, 1, 3, 3), draw(2))
    return net.op("Relu", net.op("BatchNormalization", x, draw(2), draw(2) / 8, draw(2) / 8, abs(draw(2)) + 0.5)), 8


@pytest.mark.parametrize("free", [3, 13])
@pytest.mark.parametrize("build", [convolutional, residual, pooling, normalised])
def test_thresholds_around_a_sampled_maximum(tmp_path, device, build, free):
    """Of an image's 16 pixels, some are free. The samples hold their box's corners, or a thousand of them."""
    rng, net = np.random.default_rng(3), Net()

    def draw(*shape):
        return rng.normal(size=shape).astype(np.float32)

    features, size = build(net, net.input(1, 1, 4, 4), draw)
    net.op("MatMul", net.op("Flatten", features), draw(size, 1))
    centre, radius = rng.integers(-4, 5, 16) / 8, (rng.permutation(16) < free) / 4
    samples = centre + radius * np.concatenate([rng.choice([-1, 1], (1000, 16)), rng.uniform(-1, 1, (200, 16))])
    outputs = run_onnxruntime(net.model(), samples)
    model, property = net.save(tmp_path / "model.onnx"), tmp_path / "property.vnnlib"
    box = list(zip(centre - radius, centre + radius, strict=True))
    for margin, verdict in (-0.01, Verdict.SAT), (0.3, Verdict.UNSAT):
        threshold = float(outputs.max() + margin * np.ptp(outputs))
        property.write_text(Instance([([[0] * 16], [0])], box, (">=", [0] * 16 + [1], threshold)).vnnlib())
        result, _ = decide(model, property, device)
        assert result.verdict is verdict
        if verdict is Verdict.SAT:
            point = np.array([[float(number) for number in result.witness.inputs]])
            assert (abs(point - centre) <= radius).all()
            assert run_onnxruntime(net.model(), point).item() >= threshold


@pytest.mark.parametrize("search", SEARCHES)
@pytest.mark.parametrize(("comparison", "empty"), [(">", True), (">=", False)])
def test_an_empty_region_is_told_from_a_single_point(search, comparison, empty):
    problem = instance(random_layers(0, 2, 3, 1), (comparison, [1, 1, 0], 2), (">=", [0, 0, 1], 100), box=SQUARE)
    result, _ = assert_agrees(problem, search)
    assert (result.verdict, result.empty_region) == (Verdict.UNSAT, empty)


@pytest.mark.parametrize("search", SEARCHES)
@pytest.mark.parametrize("last", ["a contradiction", "a contradictory or", "nothing"])
def test_forty_disjunctions_are_not_multiplied_out(search, last):
    """The output is 0, so that one case of each holds. A normal form would have 2^40 conjunctions."""
    ors = [("or", [y(">=", Decimal(k + 1) / 100), y("<=", Decimal(k) / 100)][:: (-1) ** k]) for k in range(40)]
    ending = {"a contradiction": [y(">=", "0.25")], "a contradictory or": [("or", [y(">=", 2), y("<=", -2)])]}
    result, _ = decide_instance(padded(instance(TWINS, *ors, *ending.get(last, [])), search))
    assert result.verdict is (Verdict.SAT if last == "nothing" else Verdict.UNSAT)
    assert result.statistics.nodes < 2000


@pytest.mark.parametrize("timeout", [1e-9, 0.3])
def test_a_timeout_leaves_no_certificate(tmp_path, timeout):
    """Two copies of a network cancel, which only a split of every ReLU can show."""
    (first, bias), (second, _) = random_layers(0, 30, 100, 1)
    layers = [(first * 2, bias * 2), ([second[0] + [-weight for weight in second[0]]], [0])]
    files = Instance(layers, [(-1, 1)] * 30, (">=", [0] * 30 + [1], Decimal("0.5"))).write(tmp_path)
    result = verify(*files, proof=tmp_path / "cert.json", options=Options(timeout=timeout, device="cpu", threads=1))
    assert (result.verdict, result.certificate) == (Verdict.TIMEOUT, None)
    assert not (tmp_path / "cert.json").exists()


@pytest.mark.parametrize("search", SEARCHES)
@pytest.mark.parametrize(("bias", "threshold", "exact"), [(2**24 + 2, 2**24 + 4, False), (2**24, 2**24 + 1, True)])
def test_a_witness_of_one_replay_is_still_sat(search, bias, threshold, exact):
    """At x = 1 the sum is odd, and float32 rounds it to a multiple of 4."""
    problem = instance([([[1]], [0]), ([[1]], [bias])], y(">=", threshold), box=[(0, 1)])
    result, certificate = decide_instance(padded(problem, search))
    assert (result.verdict, result.witness.exact, result.witness.onnxruntime) == (Verdict.SAT, exact, not exact)
    assert certificate["header"]["replayed"] == ["exact" if exact else "onnxruntime"]
