"""Each technique of the DPLL(T) search fires, leaves its steps in the certificate, and has them accepted."""

import json
from dataclasses import asdict, replace
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pytest
from hypothesis import given, settings

from checker.check import check_proof
from checker.errors import InputError
from checker.format.steps import unpack
from checker.report import Outcome
from tests.oracle import instances
from tests.robustness import proved, shallow_files
from tests.searches import padded
from verifier import Options, Verdict, verify
from verifier.device import Device
from verifier.options import Technique
from verifier.search import analysis, learning, multitree, restarts, solver, tree
from verifier.search.effort import Account
from verifier.search.heuristics import HEURISTICS

ALL = "learning", "restarts", "cuts", "strengthening", "multi-tree", "tightening"
SMALL, USUAL, VIOLATED = 0.56, 0.64, 1.0  # radii


class Run:
    """With only these techniques, and small batches, so that most nodes can use what others have learned."""

    def __init__(self, *enable, radius=USUAL, **options):
        disable = [name for name in ALL if name not in enable]
        with TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
            patch.setattr(tree.Tree, "fitting_batch", lambda _: 64)
            files = shallow_files(Path(folder), radius)
            path, result = proved(files, **{"enable": enable, "disable": disable, "threads": 1} | options)
            self.report, self.steps = check_proof(path), json.loads(path.read_text())["steps"]
        assert self.report.outcome is Outcome.PROVED
        self.statistics = result.statistics

    def of(self, rule):
        return [step for step in self.steps if step["rule"] == rule]

    def joined(self, rule, field):
        return np.concatenate([unpack(step[field], "<i4") for step in self.of(rule)])

    def cuts(self):
        found = [step["refute"]["cuts"] for step in self.of("batch") if "cuts" in step.get("refute", {})]
        return {lemma for cuts in found for lemma in unpack(cuts["lemmas"], "<i4").tolist()}


usual = cache(Run)


@pytest.fixture
def restarted(monkeypatch):
    """The number of clauses that were kept, at each restart."""
    kept, restart = [], tree.Tree.restart
    monkeypatch.setattr(tree.Tree, "restart", lambda t: kept.append(len(t.scheduler.learner.clauses)) or restart(t))
    return kept


def test_with_none_the_certificate_is_a_plain_tree():
    assert {step["rule"] for step in usual().steps} == {"batch", "cases", "fold"}
    assert usual().statistics.certified_nodes == usual().report.nodes > 1000


def test_learned_clauses_close_and_narrow_nodes_and_only_those_are_written():
    run = usual("learning")
    assert len(run.joined("clause", "nodes")) > 10
    assert set(run.joined("clause", "lemmas")) == set(run.joined("lemma", "lemmas"))
    assert run.statistics.nodes > run.statistics.certified_nodes
    assert not run.statistics.returned_leaves
    assert not run.cuts()


def test_idle_clauses_are_forgotten(monkeypatch):
    monkeypatch.setattr(learning, "CAPACITY", 8)
    assert len(Run("learning").of("forget")) > len(usual("learning").of("forget"))


def test_cuts_close_leaves_without_propagation():
    run = usual("cuts")
    assert len(run.cuts()) > 3
    assert len(run.of("clause")) == 1  # for node 0
    assert not run.statistics.returned_leaves


def test_strengthening_shortens_the_clauses():
    plain, strong = (usual("learning", *more).joined("lemma", "lengths")[1:] for more in ([], ["strengthening"]))
    assert strong.mean() < plain.mean()


def test_a_restart_changes_the_heuristic_and_keeps_the_clauses(monkeypatch, restarted):
    monkeypatch.setattr(restarts, "FIRST", 400)
    monkeypatch.setattr(restarts, "GROWTH", 100)
    calls, second = [], HEURISTICS["fsb"]
    monkeypatch.setitem(HEURISTICS, "fsb", lambda choice: calls.append(len(restarted)) or second(choice))
    run = Run("learning", "restarts", restart="geometric")
    assert len(restarted) == 1
    assert restarted[0] > 0
    assert set(calls) == {1}
    trunk, *clauses = run.joined("lemma", "lemmas")
    assert min(clauses) < trunk  # learned before this tree was planted
    assert run.statistics.nodes > run.report.nodes + 300


def test_only_a_tree_that_closes_little_has_stalled():
    standing = restarts.Standing(restarts=0, nodes=restarts.FIRST, open=100, closed=0.01, gap=1.0)
    assert restarts.stalling(standing)
    assert not any(restarts.stalling(replace(standing, **change)) for change in ({"closed": 0.5}, {"restarts": 1}))


def test_the_last_tree_uses_cuts_from_the_trial_trees(restarted):
    run = Run("multi-tree", "cuts")
    assert len(restarted) == multitree.TREES
    assert min(run.cuts()) < run.joined("lemma", "lemmas")[0]


def test_tightening_shrinks_the_search():
    run = usual("tightening")
    assert run.of("shave")
    assert any(step.get("intervals") and step.get("refute", {}).get("clip") for step in run.of("batch"))
    assert run.statistics.nodes < usual().statistics.nodes
    assert run.statistics.returned_leaves < run.statistics.leaves / 100


@pytest.mark.parametrize("name", HEURISTICS)
def test_each_heuristic_grows_a_tree_of_its_own(name):
    steps = Run(radius=SMALL, decision=name, disable=["tightening"]).steps
    assert (steps == usual(radius=SMALL).steps) == (name == "look-ahead")


def test_all_together_repeat_on_two_threads():
    first, second = (Run(*ALL, threads=2, radius=0.6) for _ in range(2))
    assert first.steps == second.steps


def test_they_run_on_torch(monkeypatch):
    torch = pytest.importorskip("torch")
    monkeypatch.setattr(solver, "cuda", lambda: Device(torch, "cpu"))
    assert Run("learning", "cuts", "strengthening", device="cuda", decision="fsb", radius=0.6).cuts()
    assert Run("tightening", device="cuda", radius=0.6).of("shave")


def test_what_relied_on_a_false_lemma_is_searched_again(monkeypatch):
    prove = analysis.Analyser.prove_shorter

    def careless(*arguments):
        bounded = prove(*arguments)
        bounded.closed[:] = bounded.summed[:] = True
        return bounded

    monkeypatch.setattr(analysis.Analyser, "prove_shorter", careless)
    assert Run("learning", "cuts").statistics.returned_leaves > 0


def test_a_forged_clause_never_gives_a_wrong_unsat(tmp_path, monkeypatch):
    def forge(self, bounded, whole):
        """The empty clause, for each goal."""
        self.add(bounded.domains, np.zeros_like(bounded.domains.neurons))

    monkeypatch.setattr(learning.Learner, "learn", forge)
    result = verify(*shallow_files(tmp_path, VIOLATED), options=Options(timeout=60, enable=["cuts"], attack="none"))
    assert result.verdict is Verdict.SAT
    assert result.statistics.returned_leaves > 0


@settings(max_examples=25, derandomize=True, deadline=None)
@given(instances())
def test_all_together_agree_with_the_oracle(instance):
    """With ties, nested disjunctions and conditions on inputs, so that the LP works inside a lemma's tree."""
    with TemporaryDirectory() as folder:
        files = padded(instance, "many inputs").write(Path(folder))
        result = verify(*files, options=Options(timeout=60, threads=1, enable=ALL, attack="none"))
    exact = result.verdict is Verdict.SAT and result.witness.exact
    assert result.verdict in (Verdict.SAT, Verdict.UNSAT)
    assert exact == instance.satisfiable() or (result.witness and not result.witness.exact)


def test_a_technique_that_saves_nothing_keeps_only_its_share():
    account = Account(allowance=100, share=0.02, spent=200)
    assert [account.balance(nodes) for nodes in (1000, 10_000)] == [0, 100]
    assert replace(account, saved=500).balance(1000) == 420


def test_options_survive_json():
    options = Options(enable=(Technique.CUTS, Technique.LEARNING), disable=("shaving",), decision="a.b:c")
    assert Options(**json.loads(json.dumps(asdict(options)))) == options


@pytest.mark.parametrize("switches", [{"enable": ["cut"]}, {"enable": ["cuts"], "disable": ["cuts"]}])
def test_bad_switches_are_refused(switches):
    with pytest.raises(InputError, match="cuts"):
        Options(**switches)
