import csv
import fcntl
import gzip
import json
import sys

import pytest

from benchmarks.process import run_limited
from benchmarks.run import main

# The fake tools do what the property file tells them.
SCRIPTS = {
    "bin/verify": 'echo run >> "$(dirname "$0")/calls"; cp "$2" "$4"; head -n 1 "$2"',
    "bin/check-proof": 'exit "$(tail -n 1 "$1")"',
    "peers/marabou/bin/Marabou": "echo unsat",
}


@pytest.fixture
def bench(tmp_path, monkeypatch):
    for name, script in SCRIPTS.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setattr(sys, "executable", str(tmp_path / "bin/python"))
    monkeypatch.chdir(tmp_path)
    return tmp_path


def family(folder, label, verdict, recheck_exit, exact=True):
    statistics = {"search_seconds": 0.5, "check_seconds": 0.25, "nodes": 7, "certificate_bytes": 99}
    report = {"verdict": verdict, "empty_region": False, "reason": None, "witness": {"exact": exact}}
    answer = json.dumps(report | {"statistics": statistics}) if verdict else "crashed"
    folder.mkdir()
    (folder / "m.onnx").touch()
    (folder / "p.vnnlib.gz").write_bytes(gzip.compress(f"{answer}\n{recheck_exit}\n".encode()))
    (folder / "instances.csv").write_text("m.onnx,p.vnnlib.gz,20\n\n")
    (folder / "expected.csv").write_text(f"onnx,vnnlib,expected\nm.onnx,p.vnnlib.gz,{label}\n")


def rows(bench):
    return list(csv.DictReader((bench / "out.csv").read_text().splitlines()))


@pytest.mark.parametrize(
    ("answer", "exit_code", "recheck", "counts"),
    [
        (("unsat", "unsat", 0), 0, "accepted", "1/1 | 0 | 0"),
        (("sat", "sat", 1), 0, "accepted", "1/1 | 0 | 0"),
        (("sat", "sat", 3, False), 0, "unconfirmed", "1/1 | 0 | 0"),
        (("unknown", "unsat", 0), 0, "accepted", "1/1 | 0 | 0"),
        (("sat", "unknown", 0), 0, "", "0/1 | 0 | 0 | 20.0"),
        (("sat", None, 0), 0, "", "0/1 | 0 | 1 | 20.0"),
        (("sat", "unsat", 0), 1, "accepted", "0/1 | 1 | 0"),
        (("unsat", "unsat", 3), 1, "failed", "0/1 | 0 | 0"),
    ],
)
def test_verdicts_are_judged_also_when_resumed(bench, capsys, answer, exit_code, recheck, counts):
    family(bench / "a", *answer)
    for _ in range(2):
        assert main(["a", "--results", "out.csv"]) == exit_code
        assert f"| a | nnproof | {counts} |" in capsys.readouterr().out
    assert [row["recheck"] for row in rows(bench)] == [recheck]
    assert (bench / "bin/calls").read_text() == "run\n"


def test_resuming_goes_by_instance_and_limit_whatever_the_list(bench):
    family(bench / "a", "unsat", "unsat", 0)
    family(bench / "b", "sat", "sat", 1)
    (bench / "list.csv").write_text("a/m.onnx,a/p.vnnlib.gz,20\nb/m.onnx,b/p.vnnlib.gz,20\n")
    assert main(["list.csv", "--family", "b", "--results", "out.csv"]) == 0
    with (bench / "out.csv").open("a") as stream:
        stream.write("a,m.onnx,p.vnn")
    assert main(["a", "b", "--results", "out.csv"]) == 0
    assert main(["a", "--timeout", "9", "--results", "out.csv"]) == 0
    assert [(row["family"], row["expected"], row["limit"], row["nodes"]) for row in rows(bench)] == [
        ("b", "sat", "20.0", "7"),
        ("a", "unsat", "20.0", "7"),
        ("a", "unsat", "9.0", "7"),
    ]


def test_peers_are_compared_with_us(bench, capsys):
    family(bench / "a", "unknown", "sat", 1)
    assert main(["a", "--results", "out.csv", "--peers", "peers", "--tools", "nnproof", "marabou-proofs"]) == 0
    assert main(["a", "--results", "out.csv", "--peers", "peers", "--tools", "nnproof", "marabou"]) == 1
    assert [row["verdict"] for row in rows(bench)] == ["sat", "unknown", "unsat"]
    output = capsys.readouterr()
    assert "(marabou) |" in output.out
    assert "nnproof says sat, marabou says unsat" in output.err


@pytest.mark.parametrize(
    "arguments",
    [["absent"], ["a", "--family", "b"], ["a", "--tools", "marabou"], ["a", "--results", "a/expected.csv"]],
)
def test_bad_usage_runs_nothing(bench, arguments):
    family(bench / "a", "unsat", "unsat", 0)
    assert main(["--results", "out.csv", *arguments]) == 2
    assert not (bench / "bin/calls").exists()


def test_an_overrunning_process_is_killed_with_its_children(tmp_path):
    with (tmp_path / "lock").open("w") as lock:
        script = "trap '' TERM; flock lock sh -c 'echo held; sleep 5; touch survived' & wait"
        finished = run_limited(["sh", "-c", script], 0.5, tmp_path, {})
        fcntl.flock(lock, fcntl.LOCK_EX)  # returns once the last child is gone
    assert (finished.exit_code, finished.seconds, finished.stdout) == (None, 0.5, "held\n")
    assert not (tmp_path / "survived").exists()
