"""Small certificates that ask for much are refused, by a process that has 2 GB."""

import gzip
import json
import math
import sys
import tracemalloc

import numpy as np
import pytest

from checker import limits
from checker.check import check_proof
from checker.report import Outcome
from tests.certificates import (
    assert_rejected,
    batch,
    bounds,
    check_document,
    clause,
    cuts,
    document,
    facets,
    fold,
    lemma,
    pack,
    portions,
    refute,
    shave,
    split,
    splits,
    sums,
    table,
)
from tests.commands.running import call, spawn
from tests.models import Net

WIDTH = 1 << 15
FIRST, SECOND = 1, 1 + WIDTH  # the first variables of the two hidden blocks
CAPPED = """import os, resource
os.environ["OPENBLAS_NUM_THREADS"] = "1"  # each thread of its own reserves address space
resource.setrlimit(resource.RLIMIT_AS, (2**31, 2**31))"""
PROPERTY = """(declare-const X_0 Real) (declare-const Y_0 Real)
(assert (>= X_0 -1)) (assert (<= X_0 1)) (assert (>= Y_0 1e9))"""
CLOSE = batch([0], refute=sums())


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """Two wide blocks with few weights."""
    folder, net = tmp_path_factory.mktemp("wide"), Net()
    ones = np.ones((1, WIDTH), np.float32)
    z = net.op("Relu", net.op("MatMul", net.input(1, 1), ones))
    net.op("MatMul", net.op("Relu", net.op("Sub", z, ones / 2)), ones.T)
    (folder / "p.vnnlib").write_text(PROPERTY)
    return net.save(folder / "m.onnx"), folder / "p.vnnlib"


def shaved(count, first_id=1):
    return shave(0, *((FIRST + k, "upper", 0.5, first_id + k) for k in range(count)))


def doubled(rounds):
    """Steps that split all the nodes at the input, and the ids of the last ones."""
    steps, ids = [], [0]
    for _ in range(rounds):
        steps.append(batch(ids, split=splits(*((k, 0, 0, 2 * n + 1, 2 * n + 2) for k, n in enumerate(ids)))))
        ids = [child for n in ids for child in (2 * n + 1, 2 * n + 2)]
    return steps, ids


def unsaid(count):
    return lemma(0, {1 + k: [] for k in range(count)})


def with_rows(numbers):
    return [refute(0, {0: 1}) | {"rows": {"z": [*numbers]}}]


GREEDY = {
    "a wide shave": (lambda: [shaved(4096)], "the step"),
    "many lemmas": (lambda: [lemma(0, {1 + k: [(FIRST + k, "upper", 0)] for k in range(4096)})], "the step"),
    "many generators": (lambda: [batch([0], intervals=True, generators=pack(FIRST + np.arange(8192)))], "the step"),
    "a fold that keeps all": (lambda: [fold(0, np.arange(SECOND + WIDTH))], "the step"),
    "many families with no weights": (
        lambda: [fold(0, range(FIRST, SECOND)) | {"families": [{"blocks": [facets([FIRST], [], [])]}] * 8192}],
        "the step",
    ),
    "many portions": (lambda: [batch([0], refute=sums([0] * (1 << 14), portions=portions([])))], "the step"),
    "a batch of many nodes": (lambda: doubled(11)[0], "the step"),
    "a clause at many nodes": (lambda: [unsaid(4096), clause(dict.fromkeys(range(1, 4097), 1))], "the step"),
    "many sums": (lambda: [batch([0], refute=sums() | {"nodes": pack(np.zeros(1 << 24))})], "the step"),
    "many cuts": (lambda: [unsaid(4096), batch([0], refute=sums(cuts=cuts(range(1, 4097), np.ones(4096))))], "step"),
    "many open nodes": (lambda: [shaved(256, 1 + 256 * k) for k in range(64)], "open nodes"),
    "long numbers": (lambda: with_rows(["9" * 100_000] * 32), "long numbers"),
    "one long number in a wide sum": (lambda: with_rows(["0." + "1" * 99_000]), "common denominator"),
    "many denominators": (lambda: with_rows(f"1/{10**9 + k}" for k in range(WIDTH)), "common denominator"),
}

# Each text is the start of a step, then a part that is repeated so many times.
ENDLESS = {
    "a string": ('{"rule": "\N{GRINNING FACE}', "A", 140 * 10**6, "characters"),
    "a list of objects": ('{"rule": "batch", "tighten": [', "{},", 40 * 10**6, "values"),
    "nested lists": ("[", "[" * 200 + "]" * 200 + ",", 300_000, "values"),
    "spaces": ("", " ", 4 * 10**9, "unpacks to over"),
    "steps that do nothing": ("", json.dumps(batch([0], stay=pack([0]))) + ",", 10**7, "unpacks to over"),
}


def assert_refused_under_the_cap(path, reason):
    run = spawn(f"check-proof {path} --threads 2", CAPPED)
    assert (run.returncode, run.stderr) == (3, "")
    assert "rule limit: " in run.stdout and reason in run.stdout and "--memory" in run.stdout


capped = pytest.mark.skipif(sys.platform != "linux", reason="it needs RLIMIT_AS")


@capped
@pytest.mark.parametrize(("steps", "reason"), **table(GREEDY))
def test_a_greedy_step_is_refused(files, tmp_path, steps, reason):
    (tmp_path / "cert.json").write_text(json.dumps(document(*files, steps())))
    assert_refused_under_the_cap(tmp_path / "cert.json", reason)


@capped
@pytest.mark.parametrize(("start", "part", "count", "reason"), **table(ENDLESS))
def test_endless_text_is_refused(files, tmp_path, start, part, count, reason):
    opening, in_a_member = json.dumps(document(*files, [])).removesuffix("]}") + start, 10**6 // len(part)
    members = gzip.compress(part.encode() * in_a_member) * (count // in_a_member)
    (tmp_path / "cert.json.gz").write_bytes(gzip.compress(opening.encode()) + members)
    assert_refused_under_the_cap(tmp_path / "cert.json.gz", reason)


def test_a_long_point_is_refused(files):
    report = check_document(document(*files, [], claim="sat", point=["0." + "3" * 99_000]))
    assert_rejected(report, None, "limit", "common denominator")


def test_an_array_is_refused_by_its_shape(files):
    slopes = {"variables": pack(FIRST + np.arange(WIDTH)), "values": pack([0], "u1")}
    count = limits.MAX_ARRAY_BYTES // WIDTH + 1
    report = check_document(document(*files, [batch([0], refute=sums([0] * count, slopes=slopes))]))
    assert_rejected(report, 0, "format", "an array has over")


def tightened(ids):
    return batch(ids, intervals=True, tighten=[bounds([SECOND], np.ones((len(ids), 1, 2)))], stay=pack(range(len(ids))))


MODEST = {
    "a shave": [shaved(64)],
    "lemmas": [lemma(0, {1 + k: [(FIRST + k, "upper", 0)] for k in range(64)})],
    "generators": [batch([0], intervals=True, generators=pack(FIRST + np.arange(256)), stay=pack([0]))],
    "a batch": [*doubled(4)[0], tightened(doubled(4)[1])],
}


def assert_limit_follows_the_peak(certificate):
    """A limit of half the peak refuses the steps, and one of three times the peak does not."""
    tracemalloc.start()
    try:
        assert check_document(certificate, memory=None).rule == "cover"
        peak = tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()
    assert [check_document(certificate, memory=peak * factor).rule for factor in (0.5, 3)] == ["limit", "cover"]


@pytest.mark.parametrize("steps", **table(MODEST))
def test_the_limit_follows_the_memory_that_is_taken(files, steps):
    assert_limit_follows_the_peak(document(*files, steps))


@pytest.mark.parametrize("last_doubled", [0, 99])
def test_generators_count_until_their_last_reader(files, last_doubled, tmp_path):
    """The output reads each of twelve layers."""
    net, ones = Net(), np.ones((1, 1024), np.float32)
    layer, total = net.op("MatMul", net.input(1, 1), ones), None
    for _ in range(12):
        layer = net.op("Relu", net.op("Sub", layer, ones / 64))
        total = layer if total is None else net.op("Add", total, layer)
    net.op("MatMul", total, ones.T)
    step = batch([0], intervals=True, generators=pack(np.zeros(512)), doubled=last_doubled, stay=pack([0]))
    assert_limit_follows_the_peak(document(net.save(tmp_path / "m.onnx"), files[1], [step]))


@pytest.mark.parametrize("threads", [1, 3])
def test_closed_nodes_give_their_memory_back(files, threads):
    """All the steps together need several times the limit."""
    steps = [step for _ in range(12) for step in (split(0, "X", 0, 1, [0, 1]), batch([1], refute=sums()))]
    assert check_document(document(*files, [*steps, CLOSE]), threads, memory=30).outcome is Outcome.PROVED


def test_the_flags_change_the_limits(files, tmp_path):
    path = tmp_path / "cert.json"
    path.write_text(json.dumps(document(*files, [CLOSE])))
    assert call(f"check-proof {path} --timeout 1000").returncode == 0
    assert "the memory limit is 2 MB" in call(f"check-proof {path} --memory 2").stdout
    assert_rejected(check_proof(path, timeout=-math.inf), None, "limit", "--timeout")
