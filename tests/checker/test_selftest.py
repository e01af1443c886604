"""check-proof --self-test passes, its cases are right, and it fails on a checker that is broken."""

import json
import operator
import re
import tomllib
from dataclasses import replace
from decimal import Decimal
from pathlib import Path
from typing import get_args

import numpy as np
import onnx.parser
import pytest
from onnx.reference import ReferenceEvaluator

from checker import selftest
from checker.format.steps import Forget, NodeStep
from checker.rules import cuts, facets, forms, lemma, packed, splits, written
from checker.tree.lemmas import Lemmas
from checker.tree.nodes import Nodes
from checker.tree.theory import Remainder, Theory
from tests.certificates import table
from tests.commands.running import call

TEXT = Path(selftest.__file__).with_name("cases.toml").read_text()
DATA = tomllib.loads(TEXT)
OPERATORS = {"and": min, "or": max, "+": operator.add, "<": operator.lt, "<=": operator.le}
OPERATORS |= {">": operator.gt, ">=": operator.ge}


def test_it_passes():
    run = call("check-proof --self-test --threads 2")
    assert run.returncode == 0 and run.stdout.splitlines()[-1].startswith("self-test passed: all ")


@pytest.mark.parametrize("line", ["--self-test cert.json", "--self-test --model m.onnx", ""])
def test_it_takes_the_place_of_a_certificate(line):
    assert call(f"check-proof {line}").returncode == 2


def test_every_rule_is_both_accepted_and_rejected():
    rules = {get_args(step.model_fields["rule"].annotation)[0] for step in (*get_args(NodeStep), Forget)}
    for outcome in "proved", "rejected":
        cases = [case for case in DATA["cases"].values() if outcome in " ".join(case["verdicts"].values())]
        assert {rule for case in cases for rule in re.findall(r'"rule": "(\w+)"', case.get("steps", ""))} == rules


def holds(condition, x, y):
    stack, names = [[]], OPERATORS | {"X_0": x, "Y_0": y}
    for token in re.findall(r"[()]|[^\s()]+", condition):
        if token == "(":
            stack.append([])
        elif token == ")":
            function, *operands = stack.pop()
            stack[-1].append(function(*operands))
        else:
            stack[-1].append(names[token] if token in names else Decimal(token))
    return stack[0][0]


def test_the_cases_say_what_is_true():
    """On a grid, ONNX's own evaluator violates each false claim, and none that is proved."""
    grid, points = np.float32([*np.linspace(-1, 1, 9), 0.5005])[:, None], {}
    for name, model in DATA["models"].items():
        with np.errstate(divide="ignore"):
            (outputs,) = ReferenceEvaluator(onnx.parser.parse_model(model)).run(None, {"x": grid})
        points[name] = [(Decimal(x), Decimal(y)) for x, y in np.hstack([grid, outputs]).tolist()]
    for text in TEXT.split("\n[cases.")[1:]:
        model = re.search(r'model = "(\w+)"', text)[1]
        for condition, verdict in re.findall(r'verdicts\."(.*?)" = (.*)', text):
            if "false claim" in verdict or "proved" in verdict:
                assert any(holds(condition, *point) for point in points[model]) == ("false claim" in verdict), text


def wrapped(owner, name, spoil):
    """The function with its result spoiled."""
    function = getattr(owner, name)
    return owner, name, lambda *arguments: spoil(function(*arguments))


def narrowing_too_far(self, block, places, columns, upper, to, narrow=Nodes.narrow_at):
    narrow(self, block, places, columns, upper, to + np.where(upper, -0.01, 0.01))


BROKEN = {
    "refute": (written, "refute", lambda *_: Remainder(leaves=1)),
    "tighten": (Nodes, "narrow_at", narrowing_too_far),
    "a multiplier": (Theory, "require_atoms", lambda *_: None),
    "split": wrapped(splits, "split", lambda left: Remainder(left.children.select(np.array([0])))),
    "shave": wrapped(splits, "shave", lambda left: replace(left, children=None)),
    "batch": wrapped(packed, "refute", lambda best: best + 1e-3),
    "clip": wrapped(packed, "clip", lambda box: (box[0] + 0.6, box[1])),
    "forms": (forms.Forms, "narrow", lambda *_: None),
    "lemma": (Lemmas, "covers_all", lambda *_: True),
    "clause": wrapped(lemma, "usable", lambda usable: usable | True),
    "cuts": wrapped(cuts.CutCosts, "terms", lambda terms: [*terms, *terms[1:]]),
    "facets": wrapped(facets, "planes", lambda own: replace(own, rows=replace(own.rows, bias=own.rows.bias.halved()))),
    "a matrix product": (selftest, "placer", lambda _: lambda array: np.float32(array) if len(array) > 256 else array),
}


@pytest.mark.parametrize(("owner", "name", "broken"), **table(BROKEN))
def test_it_fails_on_a_broken_checker(monkeypatch, owner, name, broken):
    monkeypatch.setattr(owner, name, broken)
    assert any(trial.found != trial.expected for trial in selftest.trials("cpu", 1))


def test_a_failure_is_named_and_changes_the_exit_code(monkeypatch):
    monkeypatch.setattr(*BROKEN["lemma"])
    run = call("check-proof --self-test --json")
    result = json.loads(run.stdout)
    assert (run.returncode, result["passed"]) == (4, False)
    forged = {"name": "a lemma in one branch, on (>= Y_0 0.5)", "expected": "rejected lemma", "found": "proved"}
    assert forged in result["trials"]


def test_it_runs_on_the_device_that_is_asked_for(monkeypatch):
    asked = []
    for module in "checker.selftest", "checker.check":
        monkeypatch.setattr(f"{module}.placer", lambda name: asked.append(name) or np.asarray)
    assert call("check-proof --self-test --device cuda").returncode == 0
    assert set(asked) == {"cuda"} and len(asked) > len(DATA["cases"])
