"""Facets shrink the tree, and every path of the search that meets them still gives a proof that checks."""

import json

import numpy as np
import pytest

from checker.check import check_proof
from checker.report import Outcome
from tests.retraining import move_weights, proved_again, stopping
from tests.robustness import convolutional_files, faceted_files, proved, shallow_files
from verifier import Options, Verdict, verify
from verifier.device import Device
from verifier.search import faceting, solver
from verifier.search.tree import Tree
from verifier.theory.dual import Boxes, evaluate, minimiser
from verifier.theory.network import Affine


def steps_of(path):
    return json.loads(path.read_text())["steps"]


def families(path):
    return [family for step in steps_of(path) for family in step.get("families", [])]


def leaning(steps):
    return [step for step in steps if step.get("refute", {}).get("portions")]


def faceted(files, **options):
    """The statistics of a proof that uses facets, and of which no leaf came back."""
    path, result = proved(files, **{"threads": 1} | options)
    assert families(path) and leaning(steps_of(path)) and result.statistics.returned_leaves == 0
    assert check_proof(path, threads=1).outcome is Outcome.PROVED
    return result.statistics


@pytest.fixture
def planted(tmp_path, monkeypatch):
    """The network with its facets, and the root's box."""
    seen, start = [], Tree.start
    monkeypatch.setattr(Tree, "start", lambda tree, *root: seen.append((tree.network, *root[1:])) or start(tree, *root))
    proved(faceted_files(tmp_path, 0.14), threads=1)
    return seen[-1]


@pytest.mark.parametrize("make", [faceted_files, convolutional_files])
def test_the_tree_is_smaller_than_with_chords(tmp_path, make):
    files = make(tmp_path)
    nodes = faceted(files).nodes
    path, plain = proved(files, threads=1, disable=["facets"])
    assert not families(path) and 3 * nodes < plain.statistics.nodes


def test_an_easy_property_gets_none(tmp_path):
    assert not families(proved(faceted_files(tmp_path, 0.1))[0])


def test_few_inputs_get_them_only_on_request(tmp_path):
    files = shallow_files(tmp_path, 0.6)
    assert not families(proved(files)[0])
    faceted(files, enable=["facets"])


def test_each_lies_above_its_relu(planted):
    network, low, high = planted
    corners = np.random.default_rng(0).random((500, network.inputs)) < 0.5
    for family in network.facets:
        against = family.weight[:, : network.inputs] > 0
        x = np.where(np.vstack([corners, against, ~against]), high[:, : network.inputs], low[:, : network.inputs])
        values = np.hstack([x, network.sweep(x, lambda _, z: z.clip(0))[1]])
        excess = values[:, family.variables] + values @ family.weight.T + family.bias
        assert -1e-2 < excess.max() <= 0


def test_the_gradient_by_the_portions_is_that_of_the_bound(planted):
    network, low, high = planted
    family, random, outputs = network.facets[0], np.random.default_rng(0), network.outputs
    boxes = Boxes(**vars(Boxes.of(network, low, high)) | {"family": family})
    goal = Affine(outputs.sources, outputs.weight[:1] - outputs.weight[1:2], outputs.bias[:1])
    portions, change = random.uniform(0.2, 0.8, (1, len(family.bias))), random.uniform(0, 1e-3, len(family.bias))
    here, there = (evaluate(network, boxes, goal, boxes.chord, portions=p) for p in (portions, portions + change))
    gradient = minimiser(network, boxes, here)[3].gradient()
    assert there.value - here.value == pytest.approx(gradient @ change, rel=0.05)


@pytest.mark.parametrize(
    "options",
    [
        {"threads": 2},
        {"semantics": "float32"},
        {"enable": ["tightening"]},
        {"enable": ["learning", "strengthening"]},
        {"enable": ["cuts"]},
        {"enable": ["multi-tree"]},
        {"decision": "fsb"},
    ],
)
def test_beside_other_options(tmp_path, options):
    faceted(faceted_files(tmp_path, 0.16), **options)


def test_on_torch(tmp_path, monkeypatch):
    torch = pytest.importorskip("torch")
    monkeypatch.setattr(solver, "cuda", lambda: Device(torch, "cpu"))
    faceted(faceted_files(tmp_path, 0.16), device="cuda")


def test_only_as_many_families_as_the_checker_has_room_for(tmp_path, monkeypatch):
    files = faceted_files(tmp_path)
    assert len(families(proved(files)[0])) == 3
    monkeypatch.setattr(faceting, "MEMORY", 1.7)
    assert 0 < len(families(proved(files)[0])) < 3


def test_a_partial_proof_goes_on_with_its_facets(tmp_path):
    files, partial = faceted_files(tmp_path), tmp_path / "partial.json"
    whole, rounds = faceted(files), []
    verify(*files, options=Options(threads=1), progress=lambda report: rounds.append(report.phase))
    stop = stopping("search", rounds.count("search") - 6)
    assert verify(*files, save_partial=partial, progress=stop, options=Options(threads=1)).verdict is Verdict.TIMEOUT
    assert 0 < proved_again(files, partial).statistics.nodes < whole.nodes
    assert len(leaning(steps_of(tmp_path / "cert.json"))) > partial.read_text().count('"portions"') > 0


def test_they_serve_for_other_weights(tmp_path):
    files = faceted_files(tmp_path)
    whole, old = faceted(files), (tmp_path / "cert.json").rename(tmp_path / "old.json")
    move_weights(files[0], 2e-3)
    assert proved_again(files, old).statistics.nodes < whole.nodes / 2
    assert families(tmp_path / "cert.json") == families(old)
