"""A step that the checker would refuse for its memory is written as several, and the proof still holds."""

import numpy as np
import pytest

from checker.format.steps import Batch
from checker.limits import MEMORY, Allowance
from checker.statement.problem import read_problem
from tests.models import Net
from tests.robustness import deep_files, faceted_files, few_inputs_files, layer, proved, shallow_files, write
from verifier.proof import cutter, pieces
from verifier.proof.record import pack
from verifier.search import solver
from verifier.search.strategy import Rooting, Strategy


def curved_files(folder, inputs, radius):
    rng, net = np.random.default_rng(0), Net()
    x = net.op("Sigmoid", net.op("Gemm", net.input(1, inputs), *layer(rng, 12, inputs), transB=1))
    net.op("Gemm", x, *layer(rng, 8, 12), transB=1)
    return write(folder, net, rng.normal(size=inputs), radius)


def fields(value):
    """The keys of a step, at any depth, with its rule."""
    if isinstance(value, list):
        return set().union(*map(fields, value))
    return {*value, value.get("rule"), *fields([*value.values()])} if isinstance(value, dict) else set()


@pytest.mark.parametrize(
    "files, enable, shave, limit, cut",
    [
        (few_inputs_files, (), 0, 60_000, {"tighten", "slopes", "split", "clip"}),
        (lambda folder: shallow_files(folder, 0.6), ("cuts",), 0, 150_000, {"cuts", "offsets"}),
        (lambda folder: shallow_files(folder, 0.6), ("learning",), 0, 40_000, {"clause"}),
        (lambda folder: deep_files(folder, 0.17), (), 6, 40_000, {"shave"}),
        (faceted_files, (), 0, 400_000, {"portions"}),
        (lambda folder: curved_files(folder, 3, 0.6), (), 0, 12_000, {"generators", "tangents"}),
    ],
)
def test_the_pieces_prove_what_the_steps_did(tmp_path, monkeypatch, files, enable, shave, limit, cut):
    if shave:
        monkeypatch.setattr(solver, "plan", lambda *_: [Strategy(Rooting.FOLD, root_steps=4, shave_splits=shave)])
    seen, cut_up = [], pieces.pieces
    monkeypatch.setattr(pieces, "pieces", lambda *given: seen.append(given[0]) or cut_up(*given))
    whole = proved(files(tmp_path), enable=enable, threads=1)[1].statistics
    assert not seen
    monkeypatch.setattr(cutter, "STEP_SHARE", MEMORY * 1e6 / limit)
    parts = proved(files(tmp_path), enable=enable, threads=1)[1].statistics
    assert cut <= fields([step.model_dump(exclude_defaults=True) for step in seen])
    assert (parts.certified_nodes, parts.leaves, parts.returned_leaves) == (whole.certified_nodes, whole.leaves, 0)


@pytest.mark.parametrize("field", ["nodes", "stay"])
def test_a_malformed_step_of_an_old_proof_is_left_for_the_checker(tmp_path, field):
    step = Batch(rule="batch", **{"nodes": pack(np.arange(4)), field: "not base64"})
    assert [*cutter.Cutter(read_problem(*shallow_files(tmp_path, 0.6)), Allowance(1e-3)).fitting(step)] == [step]
