"""Large inputs cost what their work does. These tests count nodes, calls and bytes, and never time."""

import json
import subprocess
import sys
import tracemalloc

import pytest

from benchmarks import sized
from checker.arithmetic.rational import Rational
from checker.format.steps import unpack
from checker.statement.problem import read_problem
from checker.sums.system import System
from verifier import Exit, Options, Verdict, find_bounds, verify
from verifier.attack.runtime import Runtime
from verifier.explain.counterexample import over_the_reals
from verifier.optimum.climb import Climber

SMALL = {"inputs": 16, "width": 16, "depth": 2, "outputs": 2, "disjuncts": 2, "pairs": 0, "instances": 1}


def files(folder, **sizes):
    sized.write(folder, **SMALL | sizes)
    return folder / "model.onnx", folder / "safe0.vnnlib"


@pytest.mark.parametrize("semantics", ["real", "float32"])
def test_the_checker_keeps_up_with_the_root_through_sixty_layers(tmp_path, semantics):
    result = verify(*files(tmp_path, width=48, depth=60), options=Options(30, threads=1, semantics=semantics))
    assert result.verdict is Verdict.UNSAT
    assert (result.statistics.leaves, result.statistics.returned_leaves) == (2, 0)


def test_bounds_close_on_a_network_too_deep_for_a_point_in_limbs(tmp_path):
    found = find_bounds(*files(tmp_path, width=48, depth=45), gap=0.01, only=[0], options=Options(30, threads=1))
    assert found.exit_code() is Exit.PROVED
    assert abs(float(found.outputs[0].upper.attained) - 1) < 0.001


def test_the_attack_of_bounds_shares_its_starts_among_the_boxes(tmp_path, monkeypatch):
    def rows(disjuncts):
        climbed = []
        monkeypatch.setattr(Climber, "ascend", lambda *given: climbed.append(len(given[2])) or ascend(*given))
        find_bounds(*files(tmp_path, width=400, disjuncts=disjuncts), gap=1, only=[0])
        return sum(climbed)

    ascend = Climber.ascend
    assert rows(16) <= rows(2)


def test_the_page_of_a_proof_does_not_load_onnxruntime(tmp_path):
    verify(*files(tmp_path), proof=tmp_path / "cert.json")
    script = "import sys, verifier; verifier.explain_proof(*sys.argv[1:]); sys.exit('onnxruntime' in sys.modules)"
    subprocess.run([sys.executable, "-c", script, tmp_path / "cert.json", tmp_path / "page.html"], check=True)


def test_a_page_has_the_true_outputs_of_such_a_network(tmp_path):
    problem = read_problem(*files(tmp_path, width=48, depth=60))
    shown = over_the_reals(problem, Runtime(problem), Rational.of_decimals(problem.lower))
    assert shown == pytest.approx([1, 0], abs=0.001)


def test_no_step_has_an_array_of_all_the_cases_by_all_the_atoms(tmp_path):
    verify(*files(tmp_path, disjuncts=2000), proof=tmp_path / "cert.json", options=Options(threads=1))
    steps = json.loads((tmp_path / "cert.json").read_text())["steps"]
    multipliers = [len(unpack(step["refute"]["multipliers"], "<f4")) for step in steps if "refute" in step]
    assert 2000 < sum(multipliers) < 2000 * 400


def test_the_generators_of_many_inputs_are_never_a_square_matrix(tmp_path):
    paths, inputs = files(tmp_path, inputs=6000), 6000
    tracemalloc.start()
    try:
        assert verify(*paths, options=Options(threads=1)).verdict is Verdict.UNSAT
        assert tracemalloc.get_traced_memory()[1] < 4 * inputs**2
    finally:
        tracemalloc.stop()


def test_more_counterexamples_do_not_split_the_weights_more_often(tmp_path, monkeypatch):
    model, calls, of = files(tmp_path)[0], [], System.of
    monkeypatch.setattr(System, "of", lambda *given, **named: calls.append(1) or of(*given, **named))
    found = verify(model, tmp_path / "unsafe.vnnlib", counterexamples=30).counterexamples
    assert len(found["x"]) == 30
    assert len(calls) <= 3
