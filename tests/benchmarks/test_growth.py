import csv
from dataclasses import astuple, replace

import pytest

from benchmarks import growth, sized
from benchmarks.growth import TINY, Axis, Cost
from verifier import verify


def test_start_up_is_subtracted_and_noise_makes_no_ratio():
    start = Cost(1.0, 9.0, 50)
    assert growth.growth(start, Cost(1.5, 1.0, 70), Cost(6.0, 1.0, 110)) == (10, 3)
    assert growth.growth(start, Cost(1.001, 1.0, 49), Cost(1.04, 1.0, 52)) == (1, 1)


def test_a_row_runs_what_it_needs_and_records_every_run(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(growth, "USUAL", TINY)
    monkeypatch.setitem(growth.AXES, "width", Axis(TINY, replace(TINY, width=32), "x4"))
    growth.main(["--interfaces", "check-proof", "--axes", "width", "--record", str(tmp_path / "runs.csv")])
    head, _, work, row, *_ = capsys.readouterr().out.splitlines()
    assert head.count("|") == work.count("|") == row.count("|") == 5
    assert row.startswith("| check-proof |")
    runs = [*csv.DictReader((tmp_path / "runs.csv").read_text().splitlines())]
    assert [(run["interface"], run["width"]) for run in runs] == [
        (name, width) for width in ("16", "32") for name in ("emit-proof", "check-proof")
    ]
    assert all(float(run[cost]) > 0 for run in runs for cost in Cost.__annotations__)


def test_a_wrong_answer_ends_the_benchmark(tmp_path):
    with pytest.raises(SystemExit, match="exit code 3"):
        growth.measure("python -c 'raise SystemExit(3)'", tmp_path)


def test_the_instances_need_the_work_that_they_are_said_to(tmp_path):
    def leaves(**sizes):
        sized.write(tmp_path, *astuple(replace(TINY, **sizes)))
        return verify(tmp_path / "model.onnx", tmp_path / "safe0.vnnlib").statistics.leaves

    assert leaves(disjuncts=30, outputs=7, width=64) == 30
    assert verify(tmp_path / "model.onnx", tmp_path / "unsafe.vnnlib").verdict == "sat"
    assert 8 < leaves(pairs=7) / leaves(pairs=5) < 32
