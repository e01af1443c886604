"""The fuzzer runs outside CI. These keep its targets working, and show that they notice a fault."""

import random

import pytest

from checker.readers import vnnlib
from checker.readers.smtlib.logic import Bound
from checker.tree.replay import Replay
from tests.fuzz.targets import TARGETS

FAULTS = {
    "properties": (vnnlib, "Bound", lambda upper, index, limit: Bound(not upper, index, limit)),
    "models": ("checker.readers.lowering.pruned", lambda blocks: blocks[None]),
    "certificates": (Replay, "finish", lambda self: None),
}


@pytest.mark.parametrize("name", TARGETS)
def test_a_target_passes_its_seeds_and_notices_a_fault(tmp_path, monkeypatch, name):
    target, rng = TARGETS[name](tmp_path), random.Random(0)
    seeds = [*target.seeds()][:40]
    changed = [data for seed in seeds if (data := target.mutated(seed, rng))]
    assert set(changed) - set(seeds)
    for data in seeds + changed:
        target.run(data)
    monkeypatch.setattr(*FAULTS[name])
    with pytest.raises((AssertionError, TypeError)):
        for data in seeds:
            target.run(data)
