import hashlib
import json
import re
from dataclasses import replace
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from checker.version import VERSION
from tests.commands.conftest import write_model
from tests.commands.running import call
from tests.gate.manifests import check, classifier, manifest
from tests.models import Net
from verifier import run_gate
from verifier.gate.github import MAX_SUMMARY, append_summary

# Each name, and how it reads in a report.
NAMES = {
    "=SUM(A1) '\"": None,
    '</pre></code><img src="x">&amp; ]]>': None,
    "**a** `b` [c](d) | ![e](f) $g$ %0A": None,
    "a\n\n# b\r\x1b[2J\x00\u202e\x85": r"a\n\n# b\r\x1b[2J\x00\u202e\x85",
    "::error::a\n::add-mask::b": r"\x3a:error::a\n::add-mask::b",
    "##[error]a ##vso[b] [[ATTACHMENT|c]]": r"\x23#[error]a \x23#vso[b] \x5b[ATTACHMENT|c]]",
}


class Page(HTMLParser):
    """Markdown, as it is rendered."""

    def __init__(self, markdown):
        super().__init__()
        self.tags, self.texts = set(), []
        self.feed(MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(markdown))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, text):
        self.texts.append(text)


def test_names_stay_text_in_every_report(monkeypatch):
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "summary.md")
    manifest(*(check("unsafe", name=name, text=name, certificate=f"::{k}\x1b.json") for k, name in enumerate(NAMES)))
    run = call("nnproof gate gate.toml --junit junit.xml --evidence evidence.json --bundle bundle")
    shown = [spelled or name for name, spelled in NAMES.items()]
    assert run.returncode == 1

    assert [case.get("name") for case in ElementTree.parse("junit.xml").iter("testcase")] == shown
    assert [(c["name"], c["text"]) for c in json.loads(Path("evidence.json").read_text())["checks"]] == [
        (name, name) for name in NAMES
    ]
    page = Page(Path("summary.md").read_text("utf-8"))
    assert page.tags == {"h2", "p", "code", "details", "summary", "b", "pre"} and set(shown) <= set(page.texts)
    for text in run.stdout, Path("bundle/README.txt").read_text("utf-8"), Path("junit.xml").read_text("utf-8"):
        assert text.replace("\n", "").isprintable() and not re.search(r"##\w*\[|\[\[ATT", text)
    assert all(f"  {name}  (" in run.stdout for name in shown)

    commands = [line.split("::", 2) for line in run.stdout.splitlines() if line.lstrip().startswith("::")]
    assert [command for _, command, _ in commands] == ["error title=nnproof gate violated"] * len(NAMES)
    assert [message.split("%0A")[0].replace("%25", "%") for _, _, message in commands] == shown


def test_a_complaint_about_the_manifest_stays_text():
    manifest(check("safe", certificate="##[error]\x1b"), check("unsafe", certificate="##[error]\x1b"))
    run = call("nnproof gate gate.toml")
    assert run.returncode == 2 and r"\x23#[error]\x1b cannot be both" in run.stderr


def test_junit():
    named = check("safe", name="a"), check("unsafe", name="a"), check("empty", name="a (2)")
    manifest(*named, check("broken"), check("unsafe", expect="sat", certificate="control.json"))
    assert call("nnproof gate gate.toml --junit gate.toml").returncode == 2
    assert call("nnproof gate gate.toml --junit reports/junit.xml").returncode == 1
    suite = ElementTree.parse("reports/junit.xml").find("testsuite")
    assert [suite.get(key) for key in ("tests", "failures", "errors")] == ["5", "1", "2"]
    assert [case[0].tag for case in suite] == ["system-out", "failure", "error", "error", "system-out"]
    assert len({case.get("name") for case in suite}) == 5
    assert "-1 <= X_0 <= 1\n  this holds:\n    Y_0 < 1.5" in suite[0][0].text
    assert "counterexample: X_0 = " in suite[1][0].text and "must be false" in suite[4][0].text


@pytest.mark.parametrize("earlier", [10, MAX_SUMMARY - 3000, MAX_SUMMARY - 10])
def test_the_summary_fits_and_has_violations_first(earlier):
    result = run_gate(manifest(check("safe", text="é" * 5000), check("empty"), check("unsafe")))
    path = Path("summary.md")
    path.write_text("x" * earlier)
    append_summary(path, replace(result, checks=result.checks[:1] * 300 + result.checks))
    text = path.read_text("utf-8")
    assert text.startswith("x" * earlier) and path.stat().st_size <= MAX_SUMMARY
    if earlier < MAX_SUMMARY - 10:
        shown = re.findall("<b>(.*?)</b>", text)
        assert shown[:2] == ["violated", "empty-region"] and text.endswith(f"room: {303 - len(shown)} checks.\n")


def test_at_most_ten_annotations_and_only_on_github(monkeypatch):
    manifest(*(check("missing", certificate=f"{k}.json") for k in range(12)), check("unsafe"))
    assert "::" not in call("nnproof gate gate.toml").stdout
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    titles = re.findall("^::error title=nnproof gate (.*?)::", call("nnproof gate gate.toml").stdout, re.MULTILINE)
    assert titles == ["violated", *["bad-input"] * 9]


def test_evidence(folder):
    write_model(folder / "m.onnx", external=True)
    path = manifest(check("safe", id="R1", text="Small.", timeout=50), check("unsafe"), classifier(), check("broken"))
    run_gate(path, evidence="out/evidence.json")
    evidence = json.loads(Path("out/evidence.json").read_text())
    safe, unsafe, data, broken = evidence["checks"]

    def digest(name):
        return hashlib.sha256(Path(name).read_bytes()).hexdigest()

    assert (evidence["passed"], evidence["exit_code"], evidence["versions"]["checker"]) == (False, 1, VERSION)
    assert evidence["manifest"] == {"path": "gate.toml", "sha256": digest("gate.toml")}
    assert safe["sha256"] == {
        name: digest(name) for name in ("m.onnx", "m.onnx.data", "safe.vnnlib", "certs/safe.json")
    }
    assert (safe["id"], safe["text"], safe["semantics"], safe["options"]["timeout"]) == ("R1", "Small.", "real", 50)
    assert 0 < safe["seconds"] <= evidence["seconds"]
    assert abs(float(unsafe["counterexample"]["inputs"][0])) == unsafe["counterexample"]["outputs"][0] >= 0.5
    assert data["data"]["counts"] == {"proved": 2, "violated": 1, "misclassified": 1, "undecided": 0}
    assert data["sha256"].keys() >= {"data.npz", "samples/sample-1.vnnlib", "samples/sample-1.json"}
    assert (broken["status"], broken["certificate"]) == ("bad-input", None)


def test_what_a_float32_proof_assumes_is_reported():
    net, entry = Net(), classifier(model="tanh.onnx")
    net.save("tanh.onnx", net.op("Tanh", net.input(1, 3)))
    net = Net()
    net.save("m.onnx", net.op("Tanh", net.input(1, 1)))
    run_gate(manifest(check("safe"), entry, semantics="float32"))
    run = call("nnproof gate gate.toml --evidence e.json --check-only")
    assert run.returncode == 0 and run.stdout.count("assumes that Tanh is within") == 2
    for each in json.loads(Path("e.json").read_text())["checks"]:
        assert (each["semantics"], each["errors"]) == ("float32", {"Tanh": {"absolute": 1e-6, "relative": 1e-6}})
