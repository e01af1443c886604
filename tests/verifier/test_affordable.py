"""What `verify` certifies, `check-proof` accepts under the same limit on memory."""

import gzip
import inspect
import tracemalloc

import numpy as np
import pytest

from checker import limits
from checker.check import check_proof
from checker.format.stream import require_no_bomb
from checker.report import Outcome
from tests.commands.running import call
from tests.models import Net
from tests.robustness import deep_files, few_inputs_files, proved, shallow_files
from verifier import Options, Verdict, verify
from verifier.proof import writer
from verifier.search import solver, tree


def boxes_files(folder, inputs, boxes):
    """The sum of the inputs stays small in each of many boxes."""
    net = Net()
    net.op("Relu", net.op("MatMul", net.input(1, inputs), np.ones((inputs, 1), np.float32)))
    lines = [f"(declare-const X_{i} Real) (assert (>= X_{i} 0)) (assert (<= X_{i} 1))" for i in range(inputs)]
    branches = (f"(and (<= X_{k % inputs} 0.25) (>= Y_0 {inputs - 0.5}))" for k in range(boxes))
    (folder / "p.vnnlib").write_text(
        "\n".join([*lines, f"(declare-const Y_0 Real) (assert (or {' '.join(branches)}))"])
    )
    return net.save(folder / "m.onnx"), folder / "p.vnnlib"


def test_the_defaults_agree():
    assert Options().memory == inspect.signature(check_proof).parameters["memory"].default == limits.MEMORY


def test_very_many_boxes_do_not_take_memory_in_boxes_times_inputs(tmp_path):
    inputs, boxes = 2000, 1500
    path, _ = proved(boxes_files(tmp_path, inputs, boxes), threads=1, memory=20)
    tracemalloc.start()
    try:
        assert check_proof(path, threads=1, memory=20).leaves == boxes
        assert tracemalloc.get_traced_memory()[1] < 8 * inputs * boxes
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("files", "megabytes"), [(lambda folder: shallow_files(folder, 0.6), 1), (few_inputs_files, 0.1)]
)
@pytest.mark.parametrize("threads", [1, 3])
def test_a_proof_is_made_to_fit(tmp_path, files, megabytes, threads):
    report = check_proof(proved(files(tmp_path), threads=threads)[0], memory=megabytes)
    assert (report.outcome, report.rule) == (Outcome.REJECTED, "limit")
    path, _ = proved(files(tmp_path), threads=threads, memory=megabytes)
    assert check_proof(path, threads=2, memory=megabytes).outcome is Outcome.PROVED


@pytest.mark.parametrize(("device", "again"), [("cpu", True), ("cuda", False)])
def test_large_batches_leave_no_more_nodes_open_than_fit(tmp_path, monkeypatch, device, again):
    """A CPU's rounds shrink once the checker has refused them, and those of another device from the start."""
    trees, plant, fitting = [], solver.Solver.plant, tree.Tree.fitting_round

    def elsewhere(self, allowance):
        with monkeypatch.context() as patch:
            patch.setitem(vars(self.network.device), "name", device)
            return fitting(self, allowance)

    monkeypatch.setattr(tree.Tree, "fitting_batch", lambda _: 1 << 16)
    monkeypatch.setattr(tree.Tree, "fitting_round", elsewhere)
    monkeypatch.setattr(solver.Solver, "plant", lambda *given: trees.append(1) or plant(*given))
    path, _ = proved(shallow_files(tmp_path, 0.65), threads=1, memory=1)
    assert check_proof(path, memory=1).outcome is Outcome.PROVED
    assert (len(trees) > 1) == again


def test_a_proof_that_cannot_fit_is_not_written_and_the_reason_names_the_flag(tmp_path):
    files, path = deep_files(tmp_path, 0.1), tmp_path / "cert.json"
    result = verify(*files, proof=path, options=Options(memory=0.02))
    assert result.verdict is Verdict.UNKNOWN and "--memory" in result.reason and not path.exists()
    assert verify(*files, options=Options(memory=0.02)).verdict is Verdict.UNSAT


def test_a_step_with_too_much_text_is_not_written(tmp_path, monkeypatch):
    monkeypatch.setattr("checker.format.stream.CHARACTER_SHARE", 2000)
    line = f"verify {' '.join(map(str, shallow_files(tmp_path, 0.6)))} --emit-proof {tmp_path}/cert.json"
    run = call(f"{line} --memory 2")
    assert run.returncode == 3 and "characters" in run.stderr
    assert call(line).returncode == 0


def test_a_file_that_packs_very_well_is_not_taken_for_a_bomb(tmp_path):
    path, text = tmp_path / "cert.json.gz", b'"0",' * 10**6
    with writer.document(path) as stream:
        stream.write(text)
    require_no_bomb(path, limits.Allowance(0))
    assert gzip.decompress(path.read_bytes()) == text and path.read_bytes().endswith(bytes(100))
