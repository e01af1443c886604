import html
import json
import os
import re
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest

from tests.certificates import pack
from tests.commands.running import call
from tests.models import Net
from tests.test_docs import fenced
from verifier import Outcome, equivalence, explain_proof, robustness, verify

HOSTILE = "<img src=x onerror=alert(1)>\"'&amp;"


def text_of(certificate):
    explain_proof(certificate, "page.html")
    body = Path("page.html").read_text("utf-8").split("<body>")[1]
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", body)).split())


def example(number, old="", new=""):
    Path("proofs/c.json").write_text(fenced("example.md", "json")[number].replace(old, new))
    return "proofs/c.json"


def hostile_proof():
    model = onnx.load("proofs/two_relus.onnx")
    for names in (names for node in model.graph.node for names in (node.input, node.output)):
        names[:] = [HOSTILE if name == "b" else name for name in names]
    onnx.save(model, "<b>model.onnx")
    Path("<i>.vnnlib").write_text(
        f"; </p>{HOSTILE}\n" + Path("proofs/two_relus.vnnlib").read_text().replace("; x1", f"; {HOSTILE}")
    )
    verify("<b>model.onnx", "<i>.vnnlib", proof="<u>.json")
    return "<u>.json"


def image_counterexample():
    net = Net()
    net.op("Flatten", net.op("GlobalAveragePool", net.input(1, 3, 8, 10)))
    image = np.zeros((3, 8, 10))
    image[0, :, :2] = 1  # a red stripe on the left
    robustness(net.save("mean.onnx"), image, 0, label=1).verify("image.vnnlib", proof="image.json")
    return "image.json"


def test_each_leaf_has_the_sum_of_the_worked_example():
    text = text_of(example(1))
    assert text.startswith("Proved") and "0 <= X_1 <= 1 at least one of these holds: Y_0 < 4 Y_0 > 5" in text
    first, second = text.split("Node 1 , where b[1] <= 0")[1].split("Node 2 , where b[1] >= 0")
    assert "sum 2 X_0 + X_1 - b[0] + relu(b[0]) - 2 relu(b[1]) + 4" in first and "at least 4." in first
    assert "sum 4 X_0 - X_1 - b[0] + 2 b[1] + relu(b[0]) - 2 relu(b[1]) + 4" in second and "at least 3." in second


def test_a_rejected_proof_shows_the_sum_that_fails():
    done = call("nnproof explain " + example(1, '"-2"', '"-9"'))
    text = text_of("proofs/c.json")
    assert done.returncode == 3 and Path("proofs/c.html").exists()
    assert text.startswith("Rejected Node 2") and "Here it is at least -4." in text


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"node":2', '"node":7'),
        ('"index":1', '"index":99'),
        ('"0":"1"', '"5":"1"'),
        ('"y":', '"z":'),
        ("}}\n]}", ""),
        ("[1,2]", "[0,0]"),
        ('"unsat"', '"sat"'),
    ],
)
def test_a_damaged_proof_still_gives_a_page(old, new):
    assert text_of(example(1, old, new)).startswith("Rejected")


def test_other_files_give_no_claim_and_inputs_are_not_overwritten():
    for page in "proofs/two_relus.cert.json", "proofs/two_relus.onnx", "proofs/two_relus.vnnlib":
        assert call(f"nnproof explain proofs/two_relus.cert.json --page {page}").returncode == 2
    Path("proofs/two_relus.vnnlib").write_text(Path("proofs/two_relus.vnnlib").read_text().replace("4", "0"))
    text = text_of("proofs/two_relus.cert.json")
    assert "SHA-256 differs" in text and "For every input" not in text


def test_the_regions_tile_the_box_and_the_counts_are_the_checkers():
    report = explain_proof("proofs/brakes_in_time.cert.json", "page.html")
    page = Path("page.html").read_text("utf-8")
    sides = np.array(re.findall(r'width="([\d.]+)" height="([\d.]+)" class="region"', page), float)
    assert len(sides) > 4 and sides.prod(1).sum() == pytest.approx(312 * 234, rel=1e-3)
    assert f"{report.nodes} nodes, {report.leaves} leaves" in page
    assert page.count("A leaf.") + page.count("Refutation by") == report.leaves


def halving_proof(depth):
    """A valid proof that cuts the square of the worked example into 2^depth strips."""

    def steps(ids, level):
        if len(ids) > 4096:
            return [step for half in np.split(ids, 2) for step in steps(half, level)]
        step, places = {"rule": "batch", "nodes": pack(ids - 1)}, pack(range(len(ids)))
        if level == depth:
            return [
                step | {"refute": {"nodes": places, "atoms": pack([0]), "multipliers": pack([1] * len(ids), "<f4")}}
            ]
        points, children = pack((ids + 0.5) / 2**level - 1, "<f4"), np.array([2 * ids, 2 * ids + 1])
        split = {"nodes": places, "variables": pack(ids * 0), "points": points, "children": pack(children - 1)}
        return [step | {"split": split}, *steps(children.T.ravel(), level + 1)]

    header = json.loads(Path("proofs/two_relus.cert.json").read_text())["header"]
    Path("proofs/large.json").write_text(json.dumps({"header": header, "steps": steps(np.array([1]), 0)}))
    return "proofs/large.json"


def test_a_large_proof_gives_a_small_page():
    text = text_of(halving_proof(15))
    assert "65,535 nodes, 32,768 leaves, depth 15" in text and "The whole proof" not in text
    assert "[0, 0.125] 8,191" in text and Path("page.html").stat().st_size < 150_000


def test_a_counterexample_of_tied_networks_shows_the_declared_inputs():
    Path("copy.onnx").write_bytes(Path("larger.onnx").read_bytes())
    same = equivalence("larger.onnx", "copy.onnx", 3, 3, tolerance=0)
    Path("r.vnnlib").write_text(same.vnnlib().replace("(< g_Y[0,1] f_Y[0,1])", "(<= g_Y[0,1] f_Y[0,1])"))
    verify({"f": "larger.onnx", "g": "copy.onnx"}, "r.vnnlib", proof="c.json")
    assert explain_proof("c.json", "page.html").outcome is Outcome.VIOLATED
    text = text_of("c.json")
    assert "Needed Found g_Y[0,1] > f_Y[0,1]" in text and "g_X[0,1] 3 tied" in text


def test_a_counterexample_shows_the_outputs_of_a_softmax_and_not_its_logits():
    net = Net()
    net.op("Softmax", net.input(1, 2))
    robustness(net.save("soft.onnx"), [3, 3], 0).verify("r.vnnlib", proof="c.json")
    assert "Y_0 0.5 0.5 Y_1 y[1] 0.5 0.5" in text_of("c.json").replace(" y[0]", "")


def test_a_proof_that_restarted_is_followed_into_its_lemma():
    proof, none = json.loads(Path(example(1)).read_text()), pack([])
    split, leaf, _ = proof["steps"]
    bounds = {"lengths": pack([0]), "variables": none, "upper": none, "points": none}
    proof["steps"] = [
        {"rule": "lemma", "node": 0, "lemmas": pack([9]), **bounds},
        split | {"node": 9, "variable": {"block": "X", "index": 0}, "at": "1/4"},
        leaf,
        leaf | {"node": 2},
        {"rule": "clause", "nodes": pack([0]), "lemmas": pack([9])},
    ]
    Path("proofs/c.json").write_text(json.dumps(proof))
    text = text_of("proofs/c.json")
    assert text.startswith("Proved") and "[0, 0.25] 1 [0.25, 1] 1" in text and "Uses lemma 9. Node 9 , a lemma" in text


def test_names_stay_text():
    assert text_of(hostile_proof()).count(HOSTILE) > 4
    assert not re.search(r"<(img|b|i|u)[ >]", Path("page.html").read_text("utf-8"))


@pytest.fixture(scope="module")
def browser():
    webdriver = pytest.importorskip("selenium.webdriver")
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (chromium and driver):
        pytest.skip("needs chromium and chromedriver")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"
    for flag in flags.split() + ["disable-sync"] + ["no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0):
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as session:
        phone = {"width": 360, "height": 700, "deviceScaleFactor": 1, "mobile": True}
        session.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", phone)
        yield session


def visit(browser, certificate):
    explain_proof(certificate, "page.html")
    browser.get(Path("page.html").resolve().as_uri())
    assert browser.execute_script("return document.documentElement.scrollWidth") <= 360
    assert browser.execute_script("return performance.getEntriesByType('resource').length") == 0
    return lambda expression: browser.execute_script(f"return {expression}")


def test_in_a_browser_names_are_text(browser):
    value = visit(browser, hostile_proof())
    assert value("document.querySelectorAll('img, b, i, u, script').length") == 0
    assert value("document.title") == "Proved: <u>.json" and f"relu({HOSTILE}[1])" in value("document.body.innerText")


def test_in_a_browser_the_page_is_light_or_dark(browser):
    value, brightness = visit(browser, "proofs/brakes_in_time.cert.json"), {}
    for scheme in "light", "dark":
        media = {"features": [{"name": "prefers-color-scheme", "value": scheme}]}
        browser.execute_cdp_cmd("Emulation.setEmulatedMedia", media)
        colours = (value(f"getComputedStyle(document.body).{name}") for name in ("backgroundColor", "color"))
        brightness[scheme] = [int(re.findall(r"\d+", colour)[1]) > 128 for colour in colours]
    assert brightness == {"light": [True, False], "dark": [False, True]}
    assert value("document.querySelector('.region').getBoundingClientRect().height") > 0


def test_in_a_browser_a_counterexample_is_a_picture(browser):
    value = visit(browser, image_counterexample())
    pixels = browser.execute_script("""
        const image = document.querySelector("img"), canvas = new OffscreenCanvas(10, 8).getContext("2d");
        canvas.drawImage(image, 0, 0);
        return [image.naturalWidth, image.naturalHeight, ...canvas.getImageData(1, 7, 2, 1).data];""")
    assert pixels == [10, 8, 255, 0, 0, 255, 0, 0, 0, 255]
    assert "Y_1 > Y_0" in value("document.querySelector('td').innerText")
