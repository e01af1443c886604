"""No bit depends on how a step's sums are cut into chunks, which differs between devices."""

import numpy as np
import pytest

from checker.rules import packed
from checker.statement.graph import Activation
from checker.sums.view import View
from checker.tree.replay import Replay
from tests.certificates import batch, bounds, pack
from tests.checker import test_enclosure as relus
from tests.checker.curves import test_networks as curves

CURVES = [Activation.PRODUCT, Activation.RELU, Activation.SIGMOID]
TRIALS = {
    "residual": lambda seed: relus.exercise(relus.Trial(relus.residual, "rows of zeros", (1, 1), seed), seed % 2),
    "convolutional": lambda seed: relus.exercise(relus.Trial(relus.convolutional, "uneven", (1, 1), seed), seed % 2),
    "curves": lambda seed: curves.Trial(CURVES, 0.3, seed).exercise(seed % 2),
}


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("name", TRIALS)
def test_a_sum_alone_gives_the_same_bits(name, seed, monkeypatch):
    """A chunk leaves out the columns that are 0 in all its sums: here in blocks of any width, and then in none."""
    apply, refute, seen, runs = Replay.apply, packed.refute, [], []

    def noting_boxes(self, task):
        left = apply(self, task)
        seen.extend(end for box in task[1].boxes for end in box)
        return left

    def noting_values(*arguments):
        seen.append(refute(*arguments))
        return seen[-1]

    monkeypatch.setattr(Replay, "apply", noting_boxes)
    monkeypatch.setattr(packed, "refute", noting_values)
    monkeypatch.setattr(packed, "CHUNK_ENTRIES", 1)
    monkeypatch.setattr("checker.sums.frame.SECOND_LIMB", 4096 if seed < 2 else 1)
    for size, wide in (1, 1), (1000, 1), (1000, 1024):
        monkeypatch.setattr("checker.sums.farkas.WIDE", wide)
        monkeypatch.setattr(packed, "CHUNK_SUMS", size)
        TRIALS[name](seed)
        runs.append(np.concatenate(seen, axis=None))
        seen.clear()
    assert all(np.array_equal(runs[0], run) for run in runs[1:])


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("curved", [False, True])
def test_one_walk_for_both_bounds_gives_the_bits_of_two(curved, seed, monkeypatch):
    enclose, compared = View.enclose_variables, []

    def comparing(view, block, node, columns, advice, stop):
        both = enclose(view, block, node, columns, advice, stop=stop)
        for upper, found in enumerate(both):
            alone = view.bound_variables(block, node, columns, np.full(len(node), bool(upper)), advice, stop)
            compared.append(np.array_equal(found, alone))
        return both

    monkeypatch.setattr(View, "enclose_variables", comparing)
    monkeypatch.setattr("checker.sums.farkas.WIDE", 1 if seed % 2 else 1024)
    monkeypatch.setattr("checker.sums.frame.SECOND_LIMB", 4096 if seed < 2 else 1)
    trial = curves.Trial(CURVES, 0.3, seed) if curved else relus.Trial(relus.residual, "uneven", (1, 1), seed)
    for variables in np.split(np.arange(trial.graph.starts[-1]), trial.graph.starts[1:-1])[1:]:
        trial.apply(batch([0], tighten=[bounds(variables, [1, 1] * len(variables))], stay=pack([0])))
    assert compared and all(compared)
