"""The examples and lists in docs/ agree with the code."""

import json
import re
import shutil
from pathlib import Path

import pytest

from checker.check import check_proof
from checker.cli import as_text
from checker.report import Outcome
from verifier import verify

ROOT = Path(__file__).parents[1]


def page(name):
    return (ROOT / "docs" / name).read_text()


def fenced(name, language):
    return re.findall(rf"```{language}\n(.*?)```", page(name), re.DOTALL)


@pytest.fixture
def certificate(tmp_path):
    """A free path beside the worked example's files."""
    for name in "two_relus.onnx", "two_relus.vnnlib":
        shutil.copy(ROOT / "proofs" / name, tmp_path)
    return tmp_path / "cert.json"


def test_the_example_certificates_are_accepted(certificate):
    found = []
    for text in fenced("example.md", "json"):
        certificate.write_text(text)
        report = check_proof(certificate)
        found.append((report.outcome, report.nodes, report.leaves))
    assert found == [(Outcome.PROVED, 1, 1), (Outcome.PROVED, 3, 2)]


def test_the_first_is_what_verify_emits(certificate):
    verify(certificate.with_name("two_relus.onnx"), certificate.with_name("two_relus.vnnlib"), proof=certificate)
    shown = json.loads(fenced("example.md", "json")[0])
    assert shown == json.loads(certificate.read_text()) == json.loads((ROOT / "proofs/two_relus.cert.json").read_text())


def test_the_rejections_are_quoted_exactly(certificate):
    text = fenced("example.md", "json")[1]
    whole, printed = json.loads(text), []
    for spoiled in text.replace('"-2"', '"-9"'), json.dumps(whole | {"steps": whole["steps"][:-1]}):
        certificate.write_text(spoiled)
        printed.append(as_text(check_proof(certificate)).splitlines()[0])
    assert printed == re.findall(r"^    (rejected: .*)", page("example.md"), re.MULTILINE)


def test_the_listing_of_blocks_runs(monkeypatch, capsys):
    monkeypatch.chdir(ROOT)
    exec(fenced("certificate.md", "python")[0], {})
    assert capsys.readouterr().out.splitlines() == ["X 0 2 identity", "b 2 2 relu", "y 4 1 identity"]


@pytest.mark.parametrize("name", ["../README.md", *sorted(path.name for path in (ROOT / "docs").glob("*.md"))])
def test_links_lead_somewhere(name):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page(name)):
        here = ROOT / "docs" / name
        target = here.parent / path if path else here
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
