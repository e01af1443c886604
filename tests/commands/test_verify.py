import gzip
import json
import math
import os
import re
from pathlib import Path

import pytest

from checker.errors import InputError
from tests.commands.running import call, raiser, snapshot
from verifier import Result, Verdict, Witness, api
from verifier.cli import output


@pytest.mark.parametrize(
    "arguments, word, code, said",
    [
        ("safe.vnnlib --threads 1 --device cpu", "unsat", 0, "over the reals"),
        ("unsafe.vnnlib", "sat", 1, "both by exact replay over the reals and in onnxruntime"),
        ("empty.vnnlib", "unsat", 5, "input region is empty"),
        ("safe.vnnlib --timeout 1e-9 --emit-proof", "timeout", 3, "no certificate"),
    ],
)
def test_verdicts(folder, arguments, word, code, said):
    run = call(f"verify m.onnx {arguments}")
    assert (run.stdout.splitlines()[0], run.returncode) == (word, code)
    assert said in run.stderr
    assert not (folder / "cert.json").exists()


def test_the_witness_is_in_the_competitions_form():
    x, y = re.fullmatch(
        r"sat\n\(\(X_0 (\S+)\)\n \(Y_0 (\S+)\)\)\n", call("verify m.onnx unsafe.vnnlib").stdout
    ).groups()
    assert 0.5 <= abs(float(x)) == pytest.approx(float(y))


def test_numbers_are_plain():
    witness = Witness(("-1/3", "0.1", "1/30000000000"), (1e-7, -1e21), exact=True, onnxruntime=False)
    assert output.as_text(Result(Verdict.SAT, witness)).splitlines()[1:] == [
        "((X_0 -0.33333333333333333)",
        " (X_1 0.1)",
        " (X_2 0.000000000033333333333333333)",
        " (Y_0 0.0000001)",
        " (Y_1 -1000000000000000000000))",
    ]


@pytest.mark.parametrize("exact, said", [(True, "onnxruntime does not confirm"), (False, "in onnxruntime only")])
def test_the_summary_names_a_replay_that_failed(exact, said):
    assert said in output.summary(Result(Verdict.SAT, Witness(("0",), (0.0,), exact, not exact)), proof_wanted=False)


def test_json():
    answer = json.loads(call("verify m.onnx unsafe.vnnlib --json --emit-proof").stdout)
    assert list(answer) == [
        "verdict",
        "semantics",
        "errors",
        "empty_region",
        "reason",
        "certificate",
        "witness",
        "counterexamples",
        "reuse",
        "standing",
        "partial",
        "statistics",
    ]
    assert list(answer["witness"]) == ["inputs", "outputs", "exact", "onnxruntime"]
    assert (answer["verdict"], answer["certificate"]) == ("sat", "cert.json")
    assert json.loads(call("verify m.onnx safe.vnnlib --json").stdout)["witness"] is None


def test_json_has_no_infinity():
    result = Result(Verdict.SAT, Witness(("1",), (math.inf, 2.0), True, True))
    assert json.loads(output.as_json(result))["witness"]["outputs"] == [None, 2.0]


@pytest.mark.parametrize(
    "arguments",
    ["m.onnx safe.vnnlib --emit-proof", "--emit-proof m.onnx safe.vnnlib", "m.onnx --emit-proof safe.vnnlib"],
)
def test_a_bare_emit_proof_goes_anywhere(folder, arguments):
    before = snapshot(folder)
    assert call(f"verify {arguments}").returncode == 0
    assert call("check-proof cert.json").returncode == 0
    assert before.items() <= snapshot(folder).items()


def test_a_compressed_certificate(folder):
    assert call("verify m.onnx safe.vnnlib --emit-proof c.json.gz").returncode == 0
    json.loads(gzip.decompress((folder / "c.json.gz").read_bytes()))
    assert call("check-proof c.json.gz").returncode == 0


@pytest.mark.parametrize(
    "arguments, said",
    [
        ("m.onnx", "required"),
        ("m.onnx safe.vnnlib --time 3", "unrecognized"),
        ("missing.onnx safe.vnnlib", "missing.onnx"),
        ("safe.vnnlib m.onnx", "swap safe.vnnlib and m.onnx"),
        ("m.onnx safe.vnnlib --emit-proof new/", "name of a file"),
        ("m.onnx broken.vnnlib", "broken.vnnlib"),
        ("m.onnx safe.vnnlib --emit-proof m.onnx", "m.onnx"),
        ("m.onnx safe.vnnlib --emit-proof=./safe.vnnlib", "safe.vnnlib"),
        ("m.onnx safe.vnnlib --emit-proof m.onnx/c.json", "c.json"),
        ("m.onnx safe.vnnlib --threads 0", "positive"),
        *((f"m.onnx safe.vnnlib --timeout={bad}", "positive") for bad in ["0", "-1", "nan", "inf", "soon"]),
    ],
)
def test_bad_input(folder, arguments, said):
    before = snapshot(folder)
    plain, machine = call(f"verify {arguments}"), call(f"verify {arguments} --json")
    assert (plain.returncode, plain.stdout, machine.returncode) == (2, "", 2)
    assert said in plain.stderr.splitlines()[-1]
    assert json.loads(machine.stdout)["error"] == "bad-input"
    assert snapshot(folder) == before


@pytest.mark.parametrize("error", [ValueError("two\nlines"), MemoryError(), SystemExit(0), SystemExit(1)])
def test_an_internal_error_is_never_a_verdict(monkeypatch, error):
    monkeypatch.setattr("verifier.api.verify", raiser(error))
    run = call("verify m.onnx safe.vnnlib")
    assert (run.returncode, run.stdout, len(run.stderr.splitlines())) == (4, "", 1)


@pytest.mark.parametrize("proof", ["locked/old.json", "locked/new.json", "link.json", "locked.json"])
def test_a_certificate_that_cannot_be_written_is_refused_before_the_search(folder, monkeypatch, proof):
    (folder / "locked").mkdir()
    for name in "locked/old.json", "locked.json":
        (folder / name).touch()
    (folder / "link.json").symlink_to("locked/old.json")
    monkeypatch.setattr(os, "access", lambda path, mode: Path(path).stem != "locked")  # root ignores permissions
    monkeypatch.setattr(api, "decide", lambda run: pytest.fail("the search began"))
    with pytest.raises(InputError, match="not permitted"):
        api.verify("m.onnx", "safe.vnnlib", proof=proof)


def test_a_pipe_needs_no_writable_folder(folder, monkeypatch):
    os.mkfifo(folder / "pipe")
    monkeypatch.setattr(os, "access", lambda path, mode: not os.path.isdir(path))
    monkeypatch.setattr(api, "decide", lambda run: (Result(Verdict.UNKNOWN), None))
    assert api.verify("m.onnx", "safe.vnnlib", proof="pipe").verdict is Verdict.UNKNOWN


@pytest.mark.parametrize("proof", ["new/", "new/.", ""])
def test_the_api_takes_no_folder_for_a_file(folder, proof):
    with pytest.raises(InputError, match="name of a file"):
        api.verify("m.onnx", "safe.vnnlib", proof=proof)
    assert not (folder / "new").exists()
