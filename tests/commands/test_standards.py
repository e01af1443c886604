"""The command lines of VNN-LIB and VNN-COMP, and the commands on queries with several networks."""

import csv
import os
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

from checker.version import VERSION
from tests.commands.conftest import REGION
from tests.commands.running import ROOT, call
from tests.models import Net, mlp
from tests.queries import network, query
from tests.test_docs import fenced, page
from tests.verifier.test_networks import CONTROLLER, PLANT

BOTH = "--network controller=controller.onnx --network plant=plant.onnx"


@pytest.fixture(autouse=True)
def loop(folder):
    mlp(folder / "controller.onnx", CONTROLLER)
    mlp(folder / "plant.onnx", PLANT)
    text = fenced("properties.md", "smt2")[1]
    (folder / "loop.vnnlib").write_text(text)
    (folder / "edge.vnnlib").write_text(text.replace("(> N[0,0] 1.0)", "(>= N[0,0] 0.5)"))


def lines(name, number):
    return fenced(name, "sh")[number].splitlines()


def script(line):
    """Runs one of the competition's scripts, with this tree's nnproof on the path."""
    Path("nnproof").write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -m verifier.cli.nnproof "$@"\n')
    Path("nnproof").chmod(0o755)
    name, *arguments = shlex.split(line)
    environment = os.environ | {"PATH": f"{Path.cwd()}:{os.environ['PATH']}", "PYTHONPATH": str(ROOT)}
    return subprocess.run([ROOT / name, *arguments], env=environment, capture_output=True, timeout=120).returncode


def test_the_example_of_two_networks():
    verified, checked = map(call, lines("properties.md", 0))
    assert (verified.returncode, verified.stdout, checked.returncode) == (0, "unsat\n", 0)
    assert "controller=" in checked.stdout and "plant=" in checked.stdout
    assert call(f"check-proof cert.json {BOTH}").returncode == 0
    assert call(f"check-proof cert.json {BOTH.replace('=plant.onnx', '=m.onnx')}").returncode == 3


def test_the_example_of_counterexamples():
    run = call(*lines("commands.md", 0))
    assert run.returncode == 1 and "20 counterexamples: counterexamples.npz" in run.stderr
    x = np.load("counterexamples.npz")["x0"]
    assert len(np.unique(x)) == 20 and (abs(x) >= 0.5).all() and (abs(x) <= 1).all()


def test_the_example_of_the_standard():
    runs = [call(line) for line in lines("standards.md", 0)]
    assert [run.stdout for run in runs] == ["nnproof\n", f"{VERSION}\n", "1.0\n2.0\n", "unsat\n"]
    assert {run.returncode for run in runs} == {0}


@pytest.mark.parametrize("command", ["verify", "nnproof verify"])
def test_a_witness_gives_each_tensor_in_order(command):
    run = call(f"{command} edge.vnnlib {BOTH}")
    expected = ["sat", "S real [1,1]", "1", "U real [1,1]", "-0.5", "I real [1,2]", "1", "-0.5", "N real [1,1]", "0.5"]
    assert (run.returncode, run.stdout.splitlines()) == (1, expected)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (f"edge.vnnlib {BOTH}", {"S": [[1]], "U": [[-0.5]], "I": [[1, -0.5]], "N": [[0.5]]}),
        ("one.vnnlib --network any=m.onnx", {"X": [1], "Y": [1]}),
    ],
)
def test_assignments_are_serialised(arguments, expected):
    Path("one.vnnlib").write_text(REGION.format(0, 1) + "(assert (>= Y_0 1))")
    assert call(f"nnproof verify {arguments} --serialise-assignments out/here").stdout == "sat\n"
    tensors = {file.stem: onnx.load_tensor(file) for file in Path("out/here").glob("*.pb")}
    assert {name: onnx.numpy_helper.to_array(t).tolist() for name, t in tensors.items() if t.name == name} == expected


def test_the_standards_word_for_a_timeout():
    run = call(f"nnproof verify loop.vnnlib {BOTH} --timeout 1e-9")
    assert (run.returncode, run.stdout) == (3, "timed-out\n")


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("nnproof verify loop.vnnlib", "needs a model for each of"),
        ("nnproof verify loop.vnnlib --network plant=plant.onnx", "needs a model for each of"),
        (f"nnproof verify loop.vnnlib {BOTH} --network spare=m.onnx", "spare"),
        (f"nnproof verify loop.vnnlib {BOTH} --network plant=m.onnx", "given twice"),
        ("nnproof verify loop.vnnlib --network plant.onnx", "not NAME=FILE"),
        (f"nnproof verify safe.vnnlib {BOTH}", "needs one model"),
        ("verify plant.onnx loop.vnnlib", "needs a model for each of"),
        (f"verify plant.onnx loop.vnnlib {BOTH}", "either one model"),
        ("verify m.onnx safe.vnnlib --output nowhere", "nowhere"),
        ("verify m.onnx unsafe.vnnlib --save-counterexamples c.npz", "number of counterexamples"),
        (f"check-proof cert.json --model m.onnx {BOTH}", "either --model or --network"),
        ("nnproof supports", "required"),
        ("nnproof vnncomp m.onnx result.txt safe.vnnlib", "comes third"),
    ],
)
def test_bad_usage(line, said):
    run = call(line)
    assert (run.returncode, run.stdout) == (2, "") and said in run.stderr


def test_supports_answers_as_the_page_says():
    rows = [
        line.split("|")[1:3]
        for line in page("standards.md").split("### nnproof supports")[1].split("## ")[0].splitlines()
        if line.startswith("| `")
    ]
    answers = {
        flag: call(f"nnproof supports {flag}").stdout.split() for flags, _ in rows for flag in flags.split("`")[1::2]
    }
    assert len(answers) == 11
    for flags, said in rows:
        assert all(answers[flag] == said.split("`")[1::2] for flag in flags.split("`")[1::2]) or "`" not in said
    assert {"Gemm", "Relu"} <= set(answers["--onnx-operators"]) and answers["--onnx-opset-versions"][0] == "8"


def test_the_example_of_the_competition():
    assert [script(line) for line in lines("standards.md", 1)] == [0, 0]
    word, x, y = Path("result.txt").read_text().splitlines()
    assert word == "sat" and abs(float(x.removeprefix("((X_0 ")[:-1])) == float(y.removeprefix(" (Y_0 ")[:-2]) >= 0.5


def test_the_scripts_take_a_list_of_networks_and_no_other_version():
    listed = next(csv.reader(fenced("commands.md", "csv")))[0]
    assert script(f'benchmarks/vnncomp/run_instance.sh v1 demo "{listed}" loop.vnnlib result.txt 60') == 0
    assert Path("result.txt").read_text() == "unsat\n"
    assert script("benchmarks/vnncomp/prepare_instance.sh v1 demo missing.onnx missing.vnnlib") == 0
    for name, more in ("install_tool", ""), ("prepare_instance", "a b c"), ("run_instance", "a b c d 1"):
        assert script(f"benchmarks/vnncomp/{name}.sh v2 {more}") == 2


@pytest.mark.parametrize(
    ("arguments", "code", "word"),
    [("empty.vnnlib r", 0, "unsat"), ("safe.vnnlib r --timeout 1e-9", 0, "timeout"), ("broken.vnnlib r", 2, "error")],
)
def test_the_result_file(arguments, code, word):
    assert (call(f"nnproof vnncomp m.onnx {arguments}").returncode, Path("r").read_text()) == (code, f"{word}\n")


@pytest.mark.parametrize(("condition", "word"), [("(> Y_0 1)", "unknown"), ("(<= Y_0 1)", "sat")])
def test_the_competition_gets_sat_only_where_onnxruntime_agrees(condition, word):
    """1 + 2^-30 is 1 in float32."""
    net = Net()
    net.op("Add", net.input(1), 2.0**-30)
    net.save("tiny.onnx")
    Path("p.vnnlib").write_text(REGION.format(1, 1) + f"(assert {condition})")
    assert call("verify tiny.onnx p.vnnlib").stdout.startswith("sat\n")
    assert call("nnproof vnncomp tiny.onnx p.vnnlib r").returncode == 0
    assert Path("r").read_text().split()[0] == word


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_batch_with_several_networks(encoding):
    twins = [network("f", {"P": (1,)}, {"U": (1,)}), network("g", {"Q": (1,)}, {"V": (1,)}, "(equal-to f)")]
    Path("twins.vnnlib").write_text(query(twins, ["(<= 0 P[0] 1)", "(== P[0] Q[0])", "(> U[0] V[0])"]))
    more = [f"\"[('f', 'm.onnx'){g}]\",twins.vnnlib" for g in ("", ", ('g', 'm.onnx')", ", ('g', 'plant.onnx')", ", 3")]
    Path("i.csv").write_text(fenced("commands.md", "csv")[0] + "\n".join(more), encoding, newline="\r\n")
    line = "nnproof batch i.csv --results r.csv --proofs proofs"
    assert call(line).returncode == 2
    rows = list(csv.DictReader(Path("r.csv").read_text().splitlines()))
    assert [row["result"] for row in rows] == ["unsat", "unsat", "unsat", "error", "error"]
    assert call(f"check-proof {rows[0]['certificate']}").returncode == 0
    assert "3 kept" in call(line).stdout
    mlp("plant.onnx", [([[3, 0]], [0])])
    assert "(2 kept" in call(line).stdout
