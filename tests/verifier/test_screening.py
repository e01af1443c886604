"""The folded root of a large network with few inputs, and the forms that its certificate asks for."""

import json

import numpy as np
import pytest

from tests.verifier.test_curved_search import FEW, U, V, averaged, run
from verifier import Verdict
from verifier.proof import screening
from verifier.search import rooting, strategy

WIDTH = 24


@pytest.mark.parametrize(("margin", "folds"), [(100, False), (1e-3, True)])
def test_a_huge_network_is_folded_only_if_its_root_will_not_do(margin, folds, tmp_path, monkeypatch):
    """Either way the root is bounded once, and its first blocks are doubled."""
    monkeypatch.setattr(strategy, "HUGE", 0)
    monkeypatch.setattr(strategy, "SMALL_DENSE", 0)
    monkeypatch.setattr(screening, "SUMS_FOR_A_GENERATOR", 0)
    monkeypatch.setattr(screening, "DOUBLED_SHARE", 0.5)
    roots, fold = [], rooting.Folder.fold
    monkeypatch.setattr(rooting.Folder, "fold", lambda *arguments: roots.append(1) or fold(*arguments))
    (net, mix), rng = averaged(FEW), np.random.default_rng(0)
    layer, values = net.op("Concat", mix(1, 0), mix(0, 1), axis=1), np.stack([U.ravel(), V.ravel()], 1)
    for width in WIDTH, WIDTH, WIDTH:
        weights = (rng.normal(size=(values.shape[1], width)) / 3).astype("f")
        layer, values = net.op("Relu", net.op("MatMul", layer, weights)), (values @ weights).clip(0)
    weights = rng.normal(size=(WIDTH, 1)).astype("f")
    net.op("MatMul", layer, weights)
    result = run(tmp_path, net.model(), FEW, f"(>= Y_0 {(values @ weights).max() + margin:.6f})")
    assert result.verdict is Verdict.UNSAT
    steps = json.loads((tmp_path / "cert.json").read_text())["steps"]
    assert len(roots) == 1 and any(step["rule"] == "fold" for step in steps) == folds
    assert any(step.get("generators") and step.get("doubled") for step in steps)
