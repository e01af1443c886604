import shutil
from pathlib import Path

import pytest

from tests.commands.conftest import write_model
from tests.commands.running import call, snapshot
from tests.gate.manifests import check, manifest, statuses
from tests.test_docs import fenced, page
from verifier import Options, Status, run_gate
from verifier.gate.checks import read_checks
from verifier.gate.manifest import Entry, read_manifest

DATA = {"model": "m.onnx", "data": "d.npz", "radius": 0.1, "share": 1, "certificates": "s"}


def test_globs_give_a_check_for_each_pair(folder):
    for name, gain in ("a", 1), ("b.v2", 2):
        (folder / "models" / name).mkdir(parents=True)
        write_model(folder / "models" / name / "net.onnx", gain)
    entry = {"model": "models/**/*.onnx", "property": "*safe.vnnlib", "certificate": "c/{model}/{property}.json"}
    result = run_gate(manifest(entry | {"id": "R1", "name": "small"}))
    assert statuses(result) == [Status.PROVED, *[Status.VIOLATED] * 3]
    assert result.checks[2].name == "R1 small models/b.v2/net.onnx safe.vnnlib"
    assert [c.certificate.relative_to(folder).as_posix() for c in result.checks[::2]] == [
        "c/a/net/safe.json",
        "c/b.v2/net/safe.counterexample.json",
    ]


def test_brackets_in_a_real_name_are_no_glob(folder):
    (folder / "[x]").mkdir()
    shutil.copy("m.onnx", "[x]/m[1].onnx")
    shutil.copy("safe.vnnlib", "[x]")
    shutil.move(manifest(check("safe", model="m[1].onnx", property="*.vnnlib")), "[x]")
    assert run_gate("[x]/gate.toml").passed


def test_a_check_overrides_the_manifest_and_the_caller_both():
    own = check("unsafe", timeout=7, semantics="real", enable=[], seed=3)
    path = manifest(check("safe"), own, timeout=5, semantics="float32", enable=["cuts"])
    assert [each.options for each in read_checks(path, Options(), False)] == [
        Options(timeout=5, semantics="float32", enable=["cuts"]),
        Options(timeout=7, seed=3),
    ]
    given = Options(timeout=9, semantics="float32", disable=["cuts"], seed=1)
    assert [each.options for each in read_checks(path, given, False)] == [given] * 2
    assert statuses(run_gate(manifest(check("safe", timeout=1e-9)))) == [Status.UNDECIDED]


@pytest.mark.parametrize("encoding, end", [("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("utf-8", "\r")])
def test_a_manifest_as_other_editors_save_it(encoding, end):
    path = manifest(check("safe"), DATA)
    text = path.read_text() + 'text = """two\nlines, in µm"""\n'
    path.write_text(text, "utf-8")
    plain = read_manifest(path)
    path.write_bytes(text.replace(" = ", "\t=  ").replace("[[", "\n  [[ ").replace("\n", end).encode(encoding))
    assert read_manifest(path) == plain


def test_the_page_has_valid_examples_and_every_key():
    for example in fenced("gate.md", "toml"):
        Path("gate.toml").write_text(example)
        assert read_manifest(Path("gate.toml"))
    assert [key for key in Entry.model_fields if f"`{key}`" not in page("gate.md")] == []


@pytest.mark.parametrize(
    "content, said",
    [
        (b"", "no [[check]]"),
        (b"check = []", "no [[check]]"),
        (b"[[checks]]", "unknown key 'checks'"),
        (b"[check]", "two brackets"),
        (b"[[check", "not valid TOML"),
        (b"# \xb5", "not UTF-8"),
        ([check("safe", timeuot=3)], "check 1 has the unknown key 'timeuot'"),
        ([check("safe"), {"model": "m.onnx"}], "check 2 has no 'property'"),
        ([check("safe", model=3)], "'model' must be a string"),
        ([check("safe", certificate="")], "'certificate' must be a string"),
        ([check("safe"), check("unsafe", certificate="./certs/safe.json")], "both the certificate of check 1 and"),
        ([check("safe"), check("unsafe", certificate="certs/safe.counterexample.json")], "both the counterexample"),
        ([check("safe", certificate="unsafe.vnnlib"), check("unsafe")], "both the property of check 2 and"),
        ([check("safe", certificate="gate.toml")], "both the manifest and"),
        (b"timeout = 0\n[[check]]", "'timeout' must be a positive number"),
        ([check("safe", timeout=True)], "'timeout' must be a positive number"),
        ([check("safe", semantics="float16")], """'semantics' must be "real" or "float32\""""),
        ([check("safe", stated_errors={"Tanh": [0, 0]})], "check 1: the error of Tanh can be raised"),
        ([check("safe", stated_errors={"Tanh": 1e-4})], "'stated_errors' must be a table"),
        ([check("safe", expect="violated")], "'expect' must be"),
        ([check("safe", enable=["magic"])], "'enable' must be a list of techniques"),
        ([check("safe", enable=["cuts"], disable=["cuts"])], "check 1: cuts is both"),
        ([check("safe", model={})], "'model' must be"),
        ([check("safe", model={"f": "models/"})], "name of a file"),
        ([check("safe", radius=1)], "has 'radius', which is only for a check with 'data'"),
        ([check("safe", property="none/*.vnnlib")], "check 1: no file matches"),
        ([check("safe", property="*safe.vnnlib")], "put {model} or {property} in it"),
        ([check("safe", certificate="{id}.json")], "neither {model} nor {property}"),
        ([DATA | {"expect": "sat"}], "only for a check without 'data'"),
        ([DATA | {"share": 0}], "'share' above 0"),
        ([DATA | {"share": 90}], "0.9 for 90%"),
        ([DATA | {"radius": -1}], "negative 'radius'"),
        ([DATA | {"radius": "1/0"}], "'radius' is wrong"),
        ([DATA | {"range": [0]}], "'range' must be a list of two"),
        ([DATA | {"model": {"f": "m.onnx"}}], "takes one model"),
        ([{"model": "m.onnx", "data": "d.npz"}], "has no 'certificates'"),
        ([DATA, DATA], "both the folder of check 1 and"),
        ([DATA, check("safe", property="s/sample-0.vnnlib")], "both the property of check 2 and a sample's file"),
    ],
)
def test_a_bad_manifest(folder, content, said):
    Path("gate.toml").write_bytes(content) if isinstance(content, bytes) else manifest(*content)
    before = snapshot(folder)
    run = call("nnproof gate gate.toml")
    assert run.returncode == 2 and said in run.stderr
    assert snapshot(folder) == before


@pytest.mark.parametrize("certificate, flags", [("m.onnx.data", ""), ("c.json", "--junit m.onnx.data")])
def test_external_weights_are_never_overwritten(folder, certificate, flags):
    write_model(folder / "m.onnx", external=True)
    manifest(check("safe", certificate=certificate))
    before = snapshot(folder)
    assert call(f"nnproof gate gate.toml {flags}").returncode == 2
    assert snapshot(folder) == before


@pytest.mark.parametrize(
    "changes, flags, said",
    [
        ({"certificate": "certs/"}, "", "check 1: 'certificate' is 'certs/'"),
        ({"certificate": "certs\two.json"}, "", "backslash"),
        ({}, "--junit reports/", "name of a file"),
    ],
)
def test_a_path_that_would_give_an_unintended_file_is_refused(folder, changes, flags, said):
    manifest(check("safe", **changes))
    before = snapshot(folder)
    run = call(f"nnproof gate gate.toml {flags}")
    assert run.returncode == 2 and said in run.stderr
    assert snapshot(folder) == before
