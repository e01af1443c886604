from benchmarks import ablation
from benchmarks.ablation import Outcome
from tests.robustness import shallow_files
from verifier.options import Technique
from verifier.search.heuristics import HEURISTICS


def test_there_is_a_row_for_each_technique_and_heuristic(tmp_path, capsys):
    shallow_files(tmp_path, 0.44)
    (tmp_path / "instances.csv").write_text("model.onnx,property.vnnlib,60\n")
    ablation.main([str(tmp_path), "--threads", "1"])
    rows = capsys.readouterr().out.splitlines()[2:]
    assert len(rows) == 2 + len(Technique) + len(HEURISTICS)
    assert all("| 1 of 1 |" in row for row in rows)


def test_ratios_leave_out_what_either_run_did_not_solve():
    default = [Outcome(True, 100, 2.0), Outcome(True, 7, 1.0), Outcome(False, 7, 5.0)]
    other = [Outcome(True, 50, 3.0), Outcome(False, 900, 5.0), Outcome(True, 50, 1.0)]
    assert ablation.row("x", other, default) == "| x | 2 of 3 | 1,000 | 9.0 | 0.50 | 1.50 |"
