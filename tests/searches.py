"""Runs the verifier and then the checker, and steers an oracle's instance to each of the verifier's searches."""

import json
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from checker.check import check_proof
from checker.report import Outcome
from tests.oracle import COMPARISONS, Instance
from verifier import Options, Verdict, verify

# How many inputs and ReLUs to add. The first takes the LP, the second input splits, the third a fold and ReLU splits.
SEARCHES = {"written": (0, 0), "few inputs": (0, 9), "many inputs": (13, 9)}


def padded(instance, search):
    """With the same answer: the new inputs feed only the new ReLUs, and those feed nothing."""
    inputs, relus = SEARCHES[search]
    size = len(instance.box)
    (first, bias), (second, later_bias), *rest = instance.layers
    extra = [[(i + k) % 3 - 1 for i in range(size + inputs)] for k in range(relus)]
    first = [[*row, *[0] * inputs] for row in first] + extra
    second = [[*row, *[0] * relus] for row in second]

    def widened(formula):
        if formula[0] in COMPARISONS:
            return formula[0], [*formula[1][:size], *[0] * inputs, *formula[1][size:]], formula[2]
        return formula[0], widened(formula[1]) if formula[0] == "not" else [widened(part) for part in formula[1]]

    layers = [(first, [*bias, *[0] * relus]), (second, later_bias), *rest]
    return Instance(layers, instance.box + [(-1, 1)] * inputs, widened(instance.formula))


def random_layers(seed, *sizes):
    """In quarters, so that the oracle's integers stay short."""
    rng = np.random.default_rng(seed)
    return [
        ((rng.integers(-8, 9, (m, n)) / 4).tolist(), (rng.integers(-3, 4, m) / 4).tolist()) for n, m in pairwise(sizes)
    ]


def decide(model, property, device="cpu"):
    """The verifier's result and its certificate, on which a separate check has to agree."""
    with TemporaryDirectory() as folder:
        path = Path(folder, "cert.json")
        result = verify(model, property, proof=path, options=Options(timeout=60, device=device, threads=1))
        assert result.verdict in (Verdict.SAT, Verdict.UNSAT), result
        report = check_proof(path, threads=1)
        if result.verdict is Verdict.SAT:
            assert result.witness.exact or result.witness.onnxruntime
            assert report.outcome is (Outcome.VIOLATED if result.witness.exact else Outcome.UNCONFIRMED), report
        else:
            assert report.outcome is (Outcome.EMPTY_REGION if result.empty_region else Outcome.PROVED), report
        return result, json.loads(path.read_text())


def decide_instance(instance, device="cpu"):
    with TemporaryDirectory() as folder:
        return decide(*instance.write(Path(folder)), device)


def rules(certificate):
    """Those that it uses, with the parts of a batch as "packed split" and so on."""
    steps = certificate["steps"]
    parts = {f"packed {part}" for step in steps for part in ("tighten", "refute", "split") if step.get(part)}
    return {step["rule"] for step in steps} | parts
