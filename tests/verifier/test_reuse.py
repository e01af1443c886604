"""An earlier proof saves work where it fits, and never changes an answer."""

import gzip
import json
from dataclasses import replace

import numpy as np
import pytest

from checker.errors import InputError
from checker.format.steps import unpack
from tests.models import Net
from tests.retraining import ONE_THREAD, move_weights, proved_again, split_files
from tests.robustness import (
    convolutional_files,
    deep_files,
    faceted_files,
    few_inputs_files,
    layer,
    proved,
    shallow_files,
    write,
)
from verifier import Options, Verdict, verify
from verifier.attack.pgd import Attack
from verifier.device import Device
from verifier.proof.record import pack
from verifier.reuse import attempt, mending, root
from verifier.search import solver
from verifier.search.strategy import Rooting, Strategy


def curved_files(folder, radius):
    rng, net = np.random.default_rng(0), Net()
    x = net.op("Tanh", net.op("Gemm", net.input(1, 4), *layer(rng, 20, 4), transB=1))
    x = net.op("Tanh", net.op("Gemm", x, *layer(rng, 20, 20), transB=1))
    net.op("Gemm", x, *layer(rng, 3, 20), transB=1)
    return write(folder, net, rng.normal(size=4), radius)


SEARCHES = {
    "input splits": (split_files, 0.2, "real"),
    "shaving": (deep_files, 0.2, "real"),
    "probes": (shallow_files, 0.64, "real"),
    "tiles": (convolutional_files, 0.0142, "real"),
    "no fold": (convolutional_files, 0.0134, "real"),
    "facets": (faceted_files, 0.17, "real"),
    "curves": (curved_files, 0.38, "real"),
    "input splits in float32": (split_files, 0.19, "float32"),
    "shaving in float32": (deep_files, 0.2, "float32"),
}


def counts(result):
    """Of the old leaves that still closed, and of those that did not."""
    words = result.reuse.replace(",", "").split()
    return int(words[0]), int(words[5])


@pytest.mark.parametrize("search", SEARCHES)
def test_a_proof_follows_the_weights(search, tmp_path):
    """Each run reuses the last one's certificate in its place, with the leaves that failed in it."""
    make, radius, semantics = SEARCHES[search]
    settings = {"semantics": semantics, "disable": [] if search == "facets" else ["facets"]}
    files, options = make(tmp_path, radius), replace(ONE_THREAD, **settings)
    path, fresh = proved(files, threads=1, **settings)
    move_weights(files[0], 1e-5)
    assert proved_again(files, path, options).statistics.nodes <= fresh.statistics.nodes / 10
    for seed in 1, 2:
        move_weights(make(tmp_path, radius * (1 + 0.006 * seed))[0], 2e-4, seed)
        again = proved_again(files, path, options)
        assert min(counts(again)) > 0 and "gave way" not in again.reuse


def test_the_same_files_need_no_search(tmp_path):
    files = deep_files(tmp_path)
    path, _ = proved(files, threads=1)
    before = path.read_bytes()
    assert proved_again(files, path).statistics.nodes == 0
    assert path.read_bytes() == before


def test_shaved_bounds_have_to_give_way(tmp_path, monkeypatch):
    files = deep_files(tmp_path)
    path, _ = proved(files, threads=1)
    old = path.rename(tmp_path / "old.json")
    move_weights(files[0], 2e-3)
    assert "still closed" in proved_again(files, old).reuse
    monkeypatch.setattr(root, "moved", lambda group, *_: group)
    assert "does not fit" in proved_again(files, old).reuse


def test_relus_that_have_come_loose_are_shaved_again(tmp_path, monkeypatch):
    monkeypatch.setattr(solver, "plan", lambda *_: iter([Strategy(Rooting.FOLD, root_steps=10, shave_splits=6)]))
    path, _ = proved(deep_files(tmp_path), threads=1)
    old, kept = path.rename(tmp_path / "old.json"), []
    monkeypatch.setattr(attempt, "TRIAL", 0)
    for negligible in 1, 0:
        monkeypatch.setattr(root, "NEGLIGIBLE", negligible)
        proved_again(deep_files(tmp_path, 0.204), old)
        folds = [step for step in json.loads(path.read_text())["steps"] if "keep" in step]
        kept.append(len(unpack(folds[-1]["keep"], "<i4")))
    assert kept[1] < kept[0]


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_a_wider_region_is_mended_in_mid_replay(device, tmp_path, monkeypatch):
    path, _ = proved(shallow_files(tmp_path, 0.62), threads=1)
    if device == "cuda":
        monkeypatch.setattr(solver, "cuda", lambda: Device(pytest.importorskip("torch"), "cpu"))
    monkeypatch.setattr(mending, "BACKLOG", 0)
    monkeypatch.setattr(mending, "INSTALMENT", 1)
    assert min(counts(proved_again(shallow_files(tmp_path, 0.63), path, Options(threads=2, device=device)))) > 0


def test_a_proof_with_lemmas(tmp_path):
    options = replace(ONE_THREAD, enable=["learning", "cuts"], disable=["tightening"])
    path, _ = proved(shallow_files(tmp_path, 0.6), threads=1, enable=options.enable, disable=options.disable)
    assert b'"lemma"' in path.read_bytes()
    for radius in 0.605, 0.61:
        assert min(counts(proved_again(shallow_files(tmp_path, radius), path, options))) > 0


def test_a_property_that_has_become_easy_is_proved_afresh(tmp_path, monkeypatch):
    monkeypatch.setattr(attempt, "TRIAL", 0.2)
    path, hard = proved(split_files(tmp_path), threads=1)
    easy = proved_again(split_files(tmp_path, 0.1), path)
    assert "fresh search" in easy.reuse and easy.statistics.leaves < hard.statistics.leaves / 10


def test_one_that_has_not_is_only_tried_afresh(tmp_path, monkeypatch):
    monkeypatch.setattr(attempt, "TRIAL", 0.3)
    path, fresh = proved(files := shallow_files(tmp_path, 0.64), threads=1)
    move_weights(files[0], 1e-5)
    again = proved_again(files, path)
    assert "still closed" in again.reuse and 0 < again.statistics.nodes < fresh.statistics.nodes / 2


def test_a_tree_that_closes_with_much_to_spare_is_cut_short(tmp_path, monkeypatch):
    monkeypatch.setattr(mending, "LARGE", 0)
    path, hard = proved(files := shallow_files(tmp_path, 0.64), threads=1)
    move_weights(files[0], 1e-5)
    assert "to spare" not in proved_again(files, path).reuse
    easy = proved_again(shallow_files(tmp_path, 0.5), path)
    assert "to spare" in easy.reuse and easy.statistics.leaves < hard.statistics.leaves


def test_a_proof_that_no_longer_closes_gives_way_to_the_next_attempt(tmp_path, monkeypatch):
    plan = [Strategy(Rooting.FOLD, root_steps=10)]
    monkeypatch.setattr(solver, "plan", lambda *_: iter(plan))
    path, _ = proved(deep_files(tmp_path, 0.16), threads=1)
    plan[:] = replace(plan[0], patience=0), replace(plan[0], shave_splits=24)
    assert "gave way to attempt 2" in proved_again(deep_files(tmp_path, 0.18), path).reuse


def test_a_tree_without_a_fold_is_not_mended_for_long(tmp_path):
    path, _ = proved(shallow_files(tmp_path, 0.45), threads=1)
    assert b'"fold"' not in path.read_bytes()
    assert "gave way to attempt 1" in proved_again(shallow_files(tmp_path, 0.6), path).reuse


def test_an_old_proof_never_hides_a_violation(tmp_path, monkeypatch):
    path, _ = proved(few_inputs_files(tmp_path), threads=1)
    monkeypatch.setattr(Attack, "open", lambda *_: None)
    monkeypatch.setattr(attempt, "TRIAL", 0)
    assert verify(*few_inputs_files(tmp_path, 0.5), reuse=path, options=ONE_THREAD).verdict is Verdict.SAT


def test_an_old_witness_is_tried_first(tmp_path, monkeypatch):
    files, path = deep_files(tmp_path, 0.6), tmp_path / "sat.json"
    first = verify(*files, proof=path, options=ONE_THREAD)
    with monkeypatch.context() as patch:
        patch.delattr(Attack, "open")
        move_weights(files[0], 1e-5)
        again = verify(*files, reuse=path, options=Options(seed=1))
        assert again.witness.inputs == first.witness.inputs and "still holds" in again.reuse
        nearby = verify(*deep_files(tmp_path, 0.5), reuse=path)
        assert nearby.verdict is Verdict.SAT and "led to" in nearby.reuse
    assert "no longer holds" in proved_again(deep_files(tmp_path, 0.1), path).reuse
    assert "does not have 4 inputs" in proved_again(few_inputs_files(tmp_path, 0.1), path).reuse


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    files = deep_files(tmp_path_factory.mktemp("small"), 0.14)
    return files, proved(files, threads=1)[0].read_text()


def with_step(text, step):
    document = json.loads(text)
    return json.dumps(document | {"steps": [step, *document["steps"]]})


@pytest.mark.parametrize(
    ("spoil", "said"),
    [
        (lambda text: "", "not a certificate"),
        (lambda text: text[: len(text) // 2], "cut short"),
        (lambda text: text.replace('"real"', '"float32"'), "other semantics"),
        (lambda text: text.replace('"unsat"', '"empty-region"'), "another claim"),
        (lambda text: with_step(text, {"rule": "batch", "nodes": "?"}), "does not fit"),
        (lambda text: with_step(text, {"rule": "cases", "node": 0, "disjunction": 0, "children": []}), "does not fit"),
        (lambda text: with_step(text, {"rule": "fold", "node": 0, "keep": pack(np.array([10**6]))}), "does not fit"),
        (lambda text: with_step(text, {"rule": "fold", "node": 2**31 - 1}), "does not fit"),
    ],
)
def test_a_faulty_proof_is_left_aside(spoil, said, small, tmp_path):
    (old := tmp_path / "old.json").write_text(spoil(small[1]))
    assert said in proved_again(small[0], old).reuse


def test_a_file_that_cannot_be_read_is_left_aside(small, tmp_path):
    (tmp_path / "cut.json.gz").write_bytes(gzip.compress(small[1].encode())[:-200])
    for name, said in ("missing.json", "does not exist"), ("", "not a regular file"), ("cut.json.gz", "cannot read"):
        assert said in proved_again(small[0], tmp_path / name).reuse


@pytest.mark.parametrize("files", [lambda folder: few_inputs_files(folder, 0.2), lambda f: shallow_files(f, 0.4)])
def test_a_proof_of_another_network_is_left_aside(files, small, tmp_path):
    (old := tmp_path / "old.json").write_text(small[1])
    assert "nothing was reused" in proved_again(files(tmp_path), old).reuse


def test_only_a_proof_may_replace_the_old_one(small, tmp_path):
    (old := tmp_path / "old.json").write_text(small[1])
    with pytest.raises(InputError, match="would overwrite"):
        verify(*small[0], reuse=old, trace=old)
