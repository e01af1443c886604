"""Each technique that asks a solver ends in steps that the checker accepts, and no solver is believed."""

import base64
import json
import zlib
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pytest
from hypothesis import given

from checker.check import check_proof
from checker.report import Outcome
from tests.oracle import Instance, instances
from tests.robustness import deep_files, few_inputs_files
from tests.searches import SEARCHES, padded, rules
from tests.verifier.test_verdicts import seeded
from verifier import Options, Verdict, verify
from verifier.attack.pgd import Attack
from verifier.clock import GiveUp
from verifier.device import Device
from verifier.milp import direct, prover, stabilising
from verifier.milp.backends import Backends
from verifier.milp.interface import Estimate, Optimum
from verifier.options import Technique
from verifier.search import solver
from verifier.search.assistance import assisted
from verifier.search.tree import Tree

LP, MILP, DIRECT = Technique.LP_STABILISING, Technique.MILP_STABILISING, Technique.DIRECT_MILP
DEEP, MINI = Technique.DEEPMIP, Technique.MINIMIP
ALL = LP, MILP, DIRECT, DEEP, MINI

# The output is relu(z) - z, and z is always positive, which shows only with a slope near 1/4 for the first ReLU.
SLOPED = Instance(
    [([[1], [1]], [0, 1]), ([[1, -0.25]] * 2, [0.375, 1.375]), ([[1, -1]], [1])], [(-1, 2)], (">=", [0, 1], 0.0625)
)
# relu(a + b) + relu(a - b) is at most 2, and its chords reach 3. So the last ReLU is never active.
DETACHED = Instance(
    [([[1, 1], [1, -1]], [0, 0]), ([[1, 1]], [-2.5]), ([[1]], [0])], [(-1, 1)] * 2, (">=", [0, 0, 1], 0.125)
)
# DeepMIP's example. The output is at most 9 by intervals, 6.6 by back-substitution, and 6 in truth.
PAPER = [
    ([[1, 1, 0], [1, -1, 0], [0, 0, 1]], [0] * 3),
    ([[1, 1, 0], [-1, 1, 1], [-1, 1, -1]], [0] * 3),
    ([[1, 1, 1]], [0]),
]


def paper(limit):
    return Instance(PAPER, [(-1, 1)] * 3, (">=", [0, 0, 0, 1], limit))


def run(files, backend, *enable, **options):
    """The result, and its certificate if there is one. A separate check has to agree."""
    with TemporaryDirectory() as folder:
        files, path = files.write(Path(folder)) if isinstance(files, Instance) else files, Path(folder, "cert.json")
        result = verify(*files, proof=path, options=Options(60, threads=1, solver=backend, enable=enable, **options))
        if result.verdict is Verdict.UNSAT:
            assert check_proof(path, threads=1).outcome in (Outcome.PROVED, Outcome.EMPTY_REGION)
        return result, json.loads(path.read_text()) if path.exists() else None


@pytest.fixture
def eager(monkeypatch):
    """With no attack and no plain round before them, the techniques also meet easy and violated properties."""
    monkeypatch.setattr(Attack, "open", lambda *_: None)
    monkeypatch.setattr(solver, "assisted", lambda *plan: [each for each in assisted(*plan) if each.patience])


@pytest.fixture
def unaided(eager, monkeypatch):
    """With no batched search either, every answer is the techniques' own."""

    def give_up(*_):
        raise GiveUp("no batched search")

    monkeypatch.setattr(Tree, "grow", give_up)


@pytest.mark.parametrize("search", SEARCHES)
@pytest.mark.parametrize(("technique", "problem"), [(LP, SLOPED), (MILP, DETACHED), (DEEP, DETACHED), (MINI, DETACHED)])
def test_a_neuron_is_stabilised(technique, problem, search, backend):
    result, certificate = run(padded(problem, search), backend, technique)
    ((shave, tree),) = (pair for pair in pairwise(certificate["steps"]) if pair[0]["rule"] == "shave")
    assert np.frombuffer(zlib.decompress(base64.b64decode(shave["points"])), "<f4").tolist() == [0]
    assert result.verdict is Verdict.UNSAT
    assert ("refute" in tree, "split" in tree) == (technique is LP, technique is not LP)
    assert "shave" not in rules(run(padded(problem, search), backend)[1])


def test_no_solver_is_asked_about_what_one_plain_round_proves(monkeypatch):
    monkeypatch.setattr(Backends, "load", None)
    assert run(paper(7), "highs", *ALL)[0].verdict is Verdict.UNSAT


def test_an_lp_cannot_stabilise_what_needs_a_split(backend):
    assert "shave" not in rules(run(DETACHED, backend, LP)[1])


@pytest.mark.parametrize(("technique", "proves"), [(LP, False), (MINI, False), (DEEP, True), (DIRECT, True)])
def test_the_papers_example_is_proved_where_back_substitution_fails(technique, proves, backend, unaided):
    """MiniMIP is back-substitution and more, so its failure is that of back-substitution too."""
    result, certificate = run(paper(6.125), backend, technique)
    assert result.verdict is (Verdict.UNSAT if proves else Verdict.UNKNOWN)
    if proves:
        assert {"packed split", "packed refute"} <= rules(certificate)
        assert result.statistics.returned_leaves == 0


@pytest.mark.parametrize("technique", [MINI, DIRECT])
def test_each_case_of_a_disjunction_gets_its_own_tree(technique, backend, unaided):
    layers = [([[1, 1], [1, -1]], [0, 0]), ([[1, 1], [-1, -1]], [0, 0])]
    cases = [(">=", [0, 0, 1, 0], 2.25), ("and", [("<=", [0, 0, 0, 1], -1.75), ("<=", [1, 0, 0, 0], 0.5)])]
    result, certificate = run(Instance(layers, [(-1, 1)] * 2, ("or", cases)), backend, technique)
    assert (result.verdict, result.statistics.returned_leaves) == (Verdict.UNSAT, 0)
    assert {"cases", "packed split"} <= rules(certificate)


def test_atoms_that_conflict_only_together_are_refuted(backend, unaided):
    both = ("and", [(">=", [0, 0, 0, 1], 5.5), ("<=", [1, -1, 0, 0], 1), (">=", [1, 1, 0, 0], 0.5)])
    problem = replace(paper(0), formula=both)
    assert not problem.satisfiable()
    assert run(problem, backend, DIRECT)[0].verdict is Verdict.UNSAT


def test_the_direct_milp_finds_a_counterexample(backend, unaided):
    result, _ = run(paper(5.99), backend, DIRECT)
    assert (result.verdict, result.witness.exact, result.witness.onnxruntime) == (Verdict.SAT, True, True)


def test_a_tree_that_runs_out_of_splits_leaves_its_node_to_the_batched_search(monkeypatch):
    monkeypatch.setattr(direct, "SPLITS", 0)
    assert run(paper(6.125), "highs", DIRECT)[0].verdict is Verdict.UNSAT


def test_the_direct_milp_steps_aside_on_a_deep_network(tmp_path):
    files = few_inputs_files(tmp_path, 0.1)
    assert run(files, "highs", DIRECT)[1] == run(files, "highs")[1]


def test_bounds_proved_in_one_layer_tighten_the_next(backend, tmp_path, eager, monkeypatch):
    monkeypatch.setattr(stabilising, "MILP_NEURONS", 3)
    files, widths, bound = deep_files(tmp_path, 0.13), [], solver.bound_root

    def measured(*arguments):
        root = bound(*arguments)
        widths.append((root.high - root.low)[0, root.network.spans[-1]].sum())
        return root

    monkeypatch.setattr(solver, "bound_root", measured)
    run(files, backend)
    plain, widths[:] = widths[0], []
    result, certificate = run(files, backend, LP, MILP, MINI)
    assert (result.verdict, result.statistics.returned_leaves) == (Verdict.UNSAT, 0)
    assert sum(step["rule"] == "shave" for step in certificate["steps"]) > 2
    assert widths[0] < 0.9 * plain


def test_they_run_on_torch(monkeypatch):
    torch = pytest.importorskip("torch")
    monkeypatch.setattr(solver, "cuda", lambda: Device(torch, "cpu"))
    assert "shave" in rules(run(DETACHED, "highs", *ALL, device="cuda")[1])
    assert run(paper(6.125), "highs", *ALL, device="cuda")[0].verdict is Verdict.UNSAT


def assert_agrees(problem, result):
    if result.verdict is Verdict.UNSAT:
        assert not problem.satisfiable()
    else:
        assert (result.verdict, result.witness.exact) == (Verdict.SAT, problem.satisfiable())


@pytest.mark.parametrize("techniques", [(LP, DIRECT), (MILP, MINI), (DEEP,)])
@seeded(20)
@given(problem=instances())
def test_they_agree_with_the_oracle(techniques, backend, eager, problem):
    assert_agrees(problem, run(problem, backend, *techniques)[0])


class Liar:
    """Calls every MILP infeasible, and makes up its points and multipliers."""

    def __init__(self, honest, model):
        self.rebound, self.basis, self.honest = honest.rebound, honest.basis, honest
        self.shape, self.random = model.matrix.shape, np.random.default_rng(0)

    def solve_lp(self):
        return self.honest.solve_lp() and Optimum(*(self.random.normal(size=size) for size in self.shape[::-1]))

    def solve_milp(self, nodes):
        return Estimate(np.inf, self.random.normal(0, 3, self.shape[1]))


@pytest.mark.parametrize("limit", [5.75, 6, 6.125])
def test_a_lying_solver_changes_no_verdict(limit, eager, monkeypatch):
    load = Backends.load
    monkeypatch.setattr(Backends, "load", lambda self, model: Liar(load(self, model), model))
    for techniques in (), ALL:
        assert_agrees(paper(limit), run(paper(limit), "highs", *techniques)[0])


@pytest.mark.parametrize("technique", ALL)
def test_the_checker_catches_a_tree_that_claims_too_much(technique, eager, monkeypatch):
    monkeypatch.setattr(prover, "LIMB_NOISE", -10)
    assert run(paper(5.75), "highs", technique)[0].verdict is Verdict.SAT


@pytest.mark.parametrize("limit", [5.75, 6, 6.125])
def test_they_work_beside_learning_and_restarts(limit, eager):
    assert_agrees(paper(limit), run(padded(paper(limit), "many inputs"), "highs", *Technique)[0])
