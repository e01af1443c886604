"""The root's bounds on a curved network, and the shortcuts that large ones take."""

import json

import numpy as np
import pytest

from checker.maps.linear import Dense, Sparse
from checker.statement.graph import Block, Graph, Term
from checker.workers import Workers
from tests.checker.curves.functions import A, box_of, chain, problem, replayed
from tests.verifier.test_curved_search import FEW, U, V, averaged, run, sigmoid, verdicts_around
from verifier import Verdict
from verifier.device import Device
from verifier.proof import record
from verifier.search import strategy
from verifier.theory import backward, linearised, sketch
from verifier.theory.floats import FloatGraph
from verifier.theory.unfolded import fanned, operators

INPUTS, WIDTH, RADIUS = 6, 12, 0.2
KINDS = A.RELU, A.IDENTITY, A.SIGMOID, A.PRODUCT, A.RELU, A.IDENTITY, A.SIN, A.RELU


@pytest.fixture(params=["numpy", "torch"])
def device(request):
    return Device() if request.param == "numpy" else Device(pytest.importorskip("torch"), "cpu")


def rooted(device, steps):
    """The root's claims, and the total width of its boxes. Those hold sampled points, and the checker's boxes."""
    rng, sizes = np.random.default_rng(0), [INPUTS, *[WIDTH] * len(KINDS)]
    layers = [
        (rng.normal(size=(WIDTH, n)) / 2, rng.normal(size=WIDTH) / 8, a) for n, a in zip(sizes, KINDS, strict=False)
    ]
    graph, box = chain(*layers, (rng.normal(size=(1, WIDTH)), [0])), np.full((1, INPUTS), RADIUS)
    with np.errstate(all="ignore"):
        root = backward.bounded(FloatGraph(graph, device), device.array(-box), device.array(box), steps, Workers())
    low, high = (np.asarray(end[0]) for end in (root.low, root.high))
    points = RADIUS * np.sign(rng.normal(size=(500, INPUTS))) * rng.uniform(0.5, 1, (500, 1))
    values = np.hstack(FloatGraph(graph, Device()).forward(points.astype("f")))
    assert (low <= values + 1e-5).all() and (values <= high + 1e-5).all()
    written = [json.loads(step.model_dump_json(exclude_none=True)) for step in record.root_steps(root.claims)]
    least, most = box_of(replayed(problem(graph, [(-RADIUS, RADIUS)] * INPUTS, ">=", 0), written), 0)
    room = 1e-4 * (1 + high - low)
    assert (least >= low - room).all() and (most <= high + room).all()
    return root.claims, (high - low).sum()


def test_each_kind_of_root_is_tighter_than_the_last(device, monkeypatch):
    widths = [rooted(device, steps)[1] for steps in (3, 0)]
    monkeypatch.setattr(sketch, "MAX_RELUS", 0)
    claims, plain = rooted(device, 0)
    assert not any(part.slopes or part.tangents for part in claims)
    assert widths[0] < widths[1] < plain < rooted(device, None)[1]


@pytest.mark.parametrize(("worth", "stops"), [(1e9, True), (0, False)])
def test_costly_sums_stop_early_unless_the_whole_walk_pays(device, worth, stops, monkeypatch):
    monkeypatch.setattr(linearised, "BLOCK_ENTRIES", 2 * WIDTH**2)
    monkeypatch.setattr(linearised, "WORTH_A_WALK", worth)
    assert any(part.stop for part in rooted(device, 0)[0]) == stops


def test_sums_past_the_budget_for_advice_take_the_default_slopes(monkeypatch):
    monkeypatch.setattr(backward, "MAX_ADVICE", 0)
    claims, _ = rooted(Device(), 3)
    assert claims and not any(part.slopes for part in claims)


def test_sums_that_bypass_products_give_the_same_boxes(device, monkeypatch):
    """Block 3 adds up block 2's six products in pairs, in no order."""
    rng, box = np.random.default_rng(0), device.array(np.full((1, INPUTS), RADIUS))
    maps = [
        (Dense(INPUTS, 5), (5, INPUTS), A.IDENTITY),
        (Sparse(5, 12, rng.integers(5, size=12), rng.permutation(12)), 12, A.PRODUCT),
        (Sparse(12, 3, rng.permutation(6), np.arange(6) % 3), 6, A.IDENTITY),
        (Dense(3, 4), (4, 3), A.SIN),
        (Dense(4, 1), (1, 4), A.IDENTITY),
    ]
    blocks = [
        Block("", m.outputs, (Term(k, m, rng.normal(size=shape)),), rng.normal(size=m.outputs) / 8, kind)
        for k, (m, shape, kind) in enumerate(maps)
    ]
    floats = FloatGraph(Graph((Block("", INPUTS, (), np.zeros(INPUTS), A.IDENTITY), *blocks)), device)
    assert [k for k in range(1, 6) if linearised.adds_products(floats, k)] == [3]
    bypassing = backward.bounded(floats, -box, box, 0, Workers())
    monkeypatch.setattr(linearised, "adds_products", lambda *_: False)
    passing = backward.bounded(floats, -box, box, 0, Workers())
    assert np.allclose(bypassing.low, passing.low, atol=1e-5) and np.allclose(bypassing.high, passing.high, atol=1e-5)


def test_what_a_fan_of_relus_reads_can_be_split():
    def graph(sources):
        copies = Term(1, Sparse(2, 4, np.array(sources), np.arange(len(sources)) % 4), np.ones(len(sources)))
        terms = (), (Term(0, Dense(2, 2), np.eye(2)),), (copies,), (Term(2, Dense(4, 1), np.ones((1, 4))),)
        kinds = A.IDENTITY, A.IDENTITY, A.RELU, A.IDENTITY
        return Graph(tuple(Block("", n, t, np.zeros(n), a) for n, t, a in zip((2, 2, 4, 1), terms, kinds, strict=True)))

    fan, mixing = graph([0, 0, 1, 1]), graph([0, 0, 1, 1, 1, 1, 0, 0])
    assert fanned(fan.blocks[2]) and not fanned(mixing.blocks[2])
    assert [operators(FloatGraph(g, Device()), split_operands=True).fan_sources for g in (fan, mixing)] == [[0], []]


def test_a_piecewise_linear_function_is_split_at_its_operand(tmp_path):
    """A table of sigmoid(u) - u / 8, as 40 ReLUs that nearly cancel."""
    (net, mix), knots = averaged(16), np.linspace(-4, 4, 41)
    table = sigmoid(knots) - knots / 8
    bends = np.diff(np.diff(table) / np.diff(knots), prepend=0)
    ramps = net.op("Relu", net.op("Sub", net.op("Sigmoid", mix(1, 0)), 0.0))  # makes the network a curved one
    hinges = net.op("Relu", net.op("Sub", mix(3, 1), knots[None, :-1].astype("f")))
    net.op("Add", net.op("MatMul", hinges, bends[:, None].astype("f")), net.op("Mul", ramps, 1e-3))
    result = run(tmp_path, net.model(), 16, f"(>= Y_0 {table.max() - table[0] + 0.005:.6f})")
    assert result.verdict is Verdict.UNSAT
    assert result.statistics.nodes < 40


def test_a_huge_network_with_few_inputs_starts_from_forms_and_sums(tmp_path, monkeypatch):
    monkeypatch.setattr(strategy, "HUGE", 0)
    net, mix = averaged(FEW)
    inner = net.op("Relu", net.op("Sub", net.op("Sigmoid", mix(1, 1)), net.op("Sigmoid", mix(1, 0.75))))
    net.op("Tanh", inner)
    assert run(tmp_path, net.model(), FEW, "(>= Y_0 0.3)").verdict is Verdict.UNSAT
    forms, sums, *_ = json.loads((tmp_path / "cert.json").read_text())["steps"][1:]
    assert forms["generators"] and sums["tighten"]


def test_without_adam_only_inputs_are_split_and_only_sums_are_swept(tmp_path, monkeypatch):
    monkeypatch.setattr(strategy, "SMALL_DENSE", 0)
    monkeypatch.setattr("verifier.search.bounding.ascend", None)
    net, mix = averaged(FEW)
    net.op("Sub", net.op("Sin", mix(3, 1)), net.op("Relu", net.op("Mul", mix(1, -1), mix(1, 2))))
    values = np.sin(3 * U + V) - np.maximum((U - V) * (U + 2 * V), 0)
    assert verdicts_around(tmp_path, net, FEW, values) == [Verdict.UNSAT, Verdict.SAT]
    assert run(tmp_path, net.model(), FEW, "(>= Y_0 1.01)").verdict is Verdict.UNSAT
    net.op("Add", net.op("Sin", mix(3, 1)), net.op("Cos", mix(3, 1)))
    assert run(tmp_path, net.model(), FEW, "(>= Y_0 1.43)").verdict is Verdict.UNSAT
    steps = json.loads((tmp_path / "cert.json").read_text())["steps"]
    splits = [step for step in steps if "split" in step]
    assert splits and not any(step.get("intervals") or step.get("refute") for step in splits)
