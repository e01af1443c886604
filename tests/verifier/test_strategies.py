"""Each way of bounding the root gives a proof that the checker accepts, and the plan falls back as it should."""

import gzip
import json

import numpy as np
import pytest

from checker.check import check_proof
from checker.report import Outcome
from checker.rules import splits
from tests.certificates import TWINS, instance, y
from tests.robustness import convolutional_files, deep_files, faceted_files, few_inputs_files, proved, residual_files
from tests.searches import rules
from verifier import Options, Verdict, verify
from verifier.device import Device
from verifier.search import bounding, effort, shaving, solver
from verifier.search.strategy import Rooting, Strategy, giving_way
from verifier.theory import root


def accepted(path):
    assert check_proof(path).outcome is Outcome.PROVED
    return rules(json.loads(path.read_text()))


def only(monkeypatch, strategy):
    monkeypatch.setattr(solver, "plan", lambda *_: iter([strategy]))


@pytest.mark.parametrize(
    ("strategy", "radius", "folded"),
    [
        (Strategy(Rooting.INTERVALS), 0.007, False),
        (Strategy(Rooting.BACKWARD), 0.0135, False),
        (Strategy(Rooting.FOLD), 0.0142, True),
        (Strategy(Rooting.FOLD, root_steps=10), 0.0142, True),
    ],
)
def test_a_convolutional_network_is_proved_by_splitting(strategy, radius, folded, tmp_path, monkeypatch):
    only(monkeypatch, strategy)
    path, result = proved(convolutional_files(tmp_path, radius))
    used = accepted(path)
    assert "packed split" in used
    assert ("fold" in used) == folded
    assert result.statistics.returned_leaves <= result.statistics.leaves // 10


def test_shaving_tightens_hidden_bounds_and_shrinks_the_main_search(tmp_path, monkeypatch):
    files, gaps, search = deep_files(tmp_path), [], solver.Solver.search

    def watched(self, tree, root_seconds):
        self.advance(tree)
        gaps.append(tree.gaps[0])
        return search(self, tree, root_seconds)

    monkeypatch.setattr(solver.Solver, "search", watched)
    for count in 0, 24:
        only(monkeypatch, Strategy(Rooting.FOLD, root_steps=10, shave_splits=count))
        assert ("shave" in accepted(proved(files, disable=["tightening"])[0])) == bool(count)
    assert gaps[1] < gaps[0] / 2


def test_shaving_runs_on_torch(tmp_path, monkeypatch):
    torch = pytest.importorskip("torch")
    monkeypatch.setattr(solver, "cuda", lambda: Device(torch, "cpu"))
    only(monkeypatch, Strategy(Rooting.FOLD, root_steps=10, shave_splits=6))
    assert "shave" in accepted(proved(convolutional_files(tmp_path, 0.0135), device="cuda")[0])


def test_a_shaved_bound_that_is_false_costs_only_the_attempt(tmp_path, monkeypatch):
    monkeypatch.setattr(shaving, "SAFETY", -0.05)
    strategies = [Strategy(Rooting.FOLD, root_steps=10, shave_splits=count) for count in (6, 0)]
    monkeypatch.setattr(solver, "plan", lambda *_: iter(strategies))
    assert "shave" not in accepted(proved(deep_files(tmp_path), disable=["tightening"])[0])


@pytest.mark.parametrize(
    ("gaps", "searched", "forecast", "left", "expected"),
    [
        ([1.0] * 9, 0.2, 0, 100, True),
        ([1.0] * 8 + [0.6], 1.5, 0, 100, True),
        ([1.0] * 8 + [0.6], 0.2, 0, 100, False),
        ([1.0] * 8 + [0.3], 5, 0.1, 100, False),
        ([1.0] * 8 + [0.3], 13, 0, 100, True),
        ([1.0] * 8 + [0.3], 13, 0, 5, False),
        ([1.0] * 3, 0.1, 2, 100, True),
        ([1.0] * 3, 0.1, 2, 5, False),
    ],
)
def test_an_attempt_gives_way_when_it_stagnates_or_the_next_is_affordable(gaps, searched, forecast, left, expected):
    assert giving_way(Strategy(Rooting.FOLD, patience=12, root_steps=10), gaps, searched, forecast, left) is expected
    assert not giving_way(Strategy(Rooting.FOLD, root_steps=10), gaps, searched, forecast, left)


def test_the_forecast_grows_with_the_splits_that_a_gap_still_needs():
    before = np.full(4, 11.0)
    assert effort.forecast(before, before - 1) == 4 * 2**5
    assert effort.forecast(before, np.array([10, 10, -1, -1])) == 2
    assert effort.forecast(before, -before) == 0


def test_shaving_gains_more_where_the_last_attempt_says_that_it_matters(tmp_path, monkeypatch):
    files, gaps = deep_files(tmp_path, 0.21), []

    def one_round(self, tree, root_seconds):
        self.advance(tree)
        gaps.append(tree.gaps[0])
        return False

    monkeypatch.setattr(solver.Solver, "search", one_round)
    strategies = [Strategy(Rooting.FOLD, patience=1, root_steps=10, shave_splits=count) for count in (0, 6)]
    monkeypatch.setattr(solver, "plan", lambda *_: iter(strategies))
    for trust in 0, shaving.TRUST:
        monkeypatch.setattr(shaving, "TRUST", trust)
        verify(*files, options=Options(threads=1))
    assert gaps[3] < 0.95 * gaps[1] < gaps[0] == gaps[2]


def test_a_second_run_writes_the_same_certificate(tmp_path):
    files = deep_files(tmp_path, 0.21)
    first = proved(files, threads=2)[0].read_bytes()
    assert b'"shave"' in first
    assert proved(files, threads=2)[0].read_bytes() == first


def test_the_checker_keeps_up_with_the_search_on_a_wide_residual_stream(tmp_path, monkeypatch):
    """Its bounds on the unstable ReLUs are the search's, to a small share of their widths."""
    only(monkeypatch, Strategy(Rooting.FOLD))
    roots, losses, bound = [], [], solver.bound_root
    monkeypatch.setattr(solver, "bound_root", lambda *arguments: roots.append(bound(*arguments)) or roots[-1])

    def record(theory, step, node):
        low, high = (np.concatenate(ends, 1)[0] for ends in zip(*theory.unfolded(node).boxes, strict=True))
        variables, ours = roots[0].network.variables, roots[0].high[0] - roots[0].low[0]
        losses.append(((high - low)[variables] / ours).max())
        return cases(theory, step, node)

    cases = splits.cases
    monkeypatch.setattr(splits, "cases", record)
    proved(residual_files(tmp_path))
    assert 0.99 < losses[0] < 1.01


def test_a_network_too_large_for_the_lp_is_unknown(tmp_path, monkeypatch):
    monkeypatch.setattr("verifier.search.endgame.MAX_ENTRIES", 0)
    result = verify(*instance(TWINS, y(">", 0)).write(tmp_path), options=Options(timeout=60))
    assert (result.verdict, "too large" in result.reason) == (Verdict.UNKNOWN, True)


def test_inputs_are_split_on_a_folded_network(tmp_path, monkeypatch):
    only(monkeypatch, Strategy(Rooting.FOLD, retighten=True))
    assert {"fold", "packed tighten", "packed split"} <= accepted(proved(few_inputs_files(tmp_path))[0])


def test_a_small_tree_does_without_the_fold(tmp_path):
    assert "fold" not in accepted(proved(convolutional_files(tmp_path, 0.012))[0])


def test_a_network_too_large_to_fold_is_still_proved(tmp_path, monkeypatch):
    monkeypatch.setattr(root, "MAX_ENTRIES", 1000)
    assert {"packed tighten", "packed split"} == accepted(proved(convolutional_files(tmp_path, 0.0135))[0]) - {
        "batch",
        "cases",
        "packed refute",
    }


@pytest.mark.parametrize("files, disable, gap", [(convolutional_files, ["facets"], 0.005), (faceted_files, [], 0.05)])
def test_leaves_that_the_checker_rejects_are_searched_again(files, disable, gap, tmp_path, monkeypatch):
    """A search that closes leaves too early costs time, and nothing else."""
    real = bounding.bound_nodes

    def careless(network, domains, objective, strategy, *more):
        bounded = real(network, domains, objective, strategy, *more)
        if strategy.caution == 1:
            bounded.closed[:] = bounded.summed[:] = bounded.bound.value > -gap
        return bounded

    monkeypatch.setattr("verifier.search.expand.bound_nodes", careless)
    path, result = proved(files(tmp_path), disable=disable)
    assert result.statistics.returned_leaves > 0
    accepted(path)


def test_a_search_that_closes_everything_never_gives_a_wrong_unsat(tmp_path, monkeypatch):
    real = bounding.bound_nodes

    def reckless(*arguments):
        bounded = real(*arguments)
        bounded.closed[:] = bounded.summed[:] = True
        return bounded

    monkeypatch.setattr("verifier.search.expand.bound_nodes", reckless)
    monkeypatch.setattr("verifier.attack.pgd.Attack.open", lambda *_: None)
    result = verify(*few_inputs_files(tmp_path, 0.5), options=Options(timeout=20))
    assert result.verdict is Verdict.SAT
    assert result.statistics.returned_leaves > 0


@pytest.mark.parametrize("files", [convolutional_files, faceted_files, deep_files, few_inputs_files])
def test_the_frontier_moves_to_torch_in_mid_search(files, tmp_path, monkeypatch):
    torch, moved = pytest.importorskip("torch"), []
    monkeypatch.setattr(solver, "GPU_AFTER", 0)
    monkeypatch.setattr(solver, "cuda_if_present", lambda: moved.append(True) or Device(torch, "cpu"))
    accepted(proved(files(tmp_path), disable=["facets"] * (files is convolutional_files))[0])
    assert moved == [True]


def test_packed_leaves_are_small(tmp_path):
    path, result = proved(convolutional_files(tmp_path, 0.0144), disable=["facets"])
    assert result.statistics.leaves > 500
    assert len(gzip.compress(path.read_bytes())) < 200 * result.statistics.leaves
