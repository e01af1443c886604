"""The reference checker and the real one give the same verdicts, and the same boxes to the last bit."""

import ast
import copy
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from onnx import numpy_helper

from checker.check import check_proof
from checker.report import Outcome
from tests.reference.documents import ends_of, pack, replayed, same_ends, same_nodes, unpack, verdict, write
from tests.reference.exact import power
from tests.reference.instances import SEARCHES, Instance, chain, convolutional, posed, proof, residual, tangle
from tests.reference.steps import CONDITION, RandomSteps, approximate

HERE = Path(__file__).parent
PROOFS = HERE.parents[1] / "proofs"
NETWORKS = [
    lambda random: chain(random, 2, 4, 4),
    lambda random: chain(random, 3, 5, 4, dtype=np.float64),
    lambda random: residual(random, 2, 3),
    lambda random: convolutional(random, 3),
]


def features(steps):
    """The rules that occur, and the fields that batches fill."""
    found = {step["rule"] for step in steps}
    for step in (step for step in steps if step["rule"] == "batch"):
        found |= {f"batch.{key}" for key, value in step.items() if value}
        found |= {f"refute.{key}" for key, value in step.get("refute", {}).items() if value}
        found |= {f"tighten.{key}" for entry in step.get("tighten", []) for key in entry}
    return found


def test_the_reference_stands_alone_on_integers():
    modules, seen = ["replay"], set()
    for module in modules:
        for node in ast.walk(ast.parse((HERE / f"{module}.py").read_text())):
            assert not isinstance(getattr(node, "value", None), float)
            if isinstance(node, ast.Import | ast.ImportFrom):
                new = {getattr(node, "module", alias.name) for alias in node.names} - seen
                modules += [name.split(".")[-1] for name in new if name.startswith("tests.reference.")]
                seen |= new
    standard = {"base64", "collections", "dataclasses", "functools", "hashlib", "itertools", "json", "math", "operator"}
    assert {name for name in seen if not name.startswith("tests.reference.")} <= standard | {"re", "zlib", "onnx"}


@pytest.mark.parametrize("name", ["two_relus", "brakes_in_time", "no_phantom_braking"])
def test_golden_certificates(name):
    assert verdict(PROOFS / f"{name}.cert.json") == "proved"


def test_the_first_steps_of_the_largest_golden_certificate(tmp_path):
    shutil.copy(PROOFS / "controller.onnx", tmp_path / "model.onnx")
    shutil.copy(PROOFS / "actuator_limits.vnnlib", tmp_path / "property.vnnlib")
    steps = json.loads((PROOFS / "actuator_limits.cert.json").read_text())["steps"][:5]
    replay = replayed(tmp_path, steps)
    assert same_ends(tmp_path, steps, replay, list(ends_of(replay))[::17])


@pytest.mark.parametrize("name", SEARCHES)
def test_certificates_of_the_search(tmp_path, name):
    posed(tmp_path, name)
    assert verdict(write(tmp_path, proof(name))) == "proved"


def test_those_hold_every_rule_that_the_search_writes_for_small_networks():
    rules = {"cases", "split", "refute", "batch", "fold", "shave", "lemma", "clause", "forget"}
    rules |= {f"batch.{key}" for key in ("intervals", "slopes", "tighten", "refute", "split", "stay")}
    rules |= {f"refute.{key}" for key in ("slopes", "offsets", "clip", "cuts", "portions")} | {"tighten.slopes"}
    assert rules - features([step for name in SEARCHES for step in proof(name)]) == set()


def agree_at_the_flip(folder, steps, pose, accepted, rejected):
    """Bisects between two integers, down to the neighbours at which the real checker changes its verdict."""
    while abs(accepted - rejected) > 1:
        pose(middle := (accepted + rejected) // 2)
        if check_proof(write(folder, steps), threads=1).outcome is Outcome.PROVED:
            accepted = middle
        else:
            rejected = middle
    for number, word in (accepted, "proved"), (rejected, "rejected"):
        pose(number)
        assert verdict(write(folder, steps)) == word


@pytest.mark.parametrize("name", ["written", "dense", "convolutional", "probing", "facets"])
def test_both_flip_at_the_same_threshold(tmp_path, name):
    (instance, threshold), scale = posed(tmp_path, name), 10**11
    ends = round(threshold * scale), round((threshold - 0.25) * scale)
    agree_at_the_flip(tmp_path, proof(name), lambda n: instance.ask(f"(/ {n} {scale})"), *ends)


@pytest.mark.parametrize("name", ["residual", "clauses"])
def test_both_flip_at_the_same_weight(tmp_path, name):
    instance, _ = posed(tmp_path, name)
    weights = instance.net.initializers[0]
    values = numpy_helper.to_array(weights).copy()
    bits, place = values.view(np.int32).ravel(), abs(values).argmax()

    def pose(number):
        bits[place] = number
        weights.CopyFrom(numpy_helper.from_array(values, weights.name))
        instance.net.save(instance.model)

    agree_at_the_flip(tmp_path, proof(name), pose, int(bits[place]), int(bits[place]) + 2**26)


def spoiled(steps, random):
    """With one packed array changed, or without one step."""
    steps = copy.deepcopy(steps)
    holder = steps[(index := random.integers(len(steps)))]
    while not isinstance(value := holder[(key := random.choice(list(holder)))], str | int):
        value = value[random.integers(len(value))] if value and isinstance(value, list) else value
        if not isinstance(value, dict):
            break
        holder = value
    if key == "rule" or not isinstance(value, str):
        return steps[:index] + steps[index + 1 :]
    floats = key in ("multipliers", "points") or (key == "values" and "sums" in holder)
    dtype = "<f4" if floats else "u1" if key in ("values", "sides", "upper") else "<i4"
    array = unpack(value, dtype)
    chosen = random.random(len(array)) < 0.3
    if floats:
        changed = array * (1 + random.normal(size=len(array)) * 10 ** random.uniform(-3, 0))
    else:
        changed = array + random.choice([-1, 1], len(array))
    holder[key] = pack(np.where(chosen, changed, array).astype(dtype), dtype)
    return steps


@pytest.mark.parametrize("name", ["residual", "probing", "clauses"])
def test_spoiled_certificates(tmp_path, name):
    instance, _ = posed(tmp_path, name)
    verdicts = {verdict(write(tmp_path, spoiled(proof(name), instance.random))) for _ in range(25)}
    assert verdicts == {"proved", "rejected"}


def random_walk(folder, seed):
    """Compares each end that a step has moved."""
    instance = Instance(folder, seed, NETWORKS[seed % len(NETWORKS)], 0.7, CONDITION)
    instance.ask(0)
    replay = replayed(folder, [])
    root, output = replay.open[0], replay.blocks[-1].variables[0]
    instance.ask(round(0.35 * approximate(root.lower[output]) + 0.65 * approximate(root.upper[output]), 5))
    replay, steps, known = replayed(folder, []), [], set()
    for step in RandomSteps(replay, instance.random):
        replay.apply(step)
        steps.append(step)
        new = {(end[1:], repr(value)): end for end, value in ends_of(replay).items()}
        moved = [end for key, end in new.items() if key not in known]
        assert not moved or same_ends(folder, steps, replay, moved), (seed, step)
        known.update(new)
    assert same_nodes(folder, steps, replay)
    return steps


def test_random_advice_gives_the_same_boxes(tmp_path):
    found = features([step for seed in range(16) for step in random_walk(tmp_path, seed)])
    assert {"tighten", "batch.generators", "batch.precise", "refute.cuts", "fold"} <= found
    assert {"tighten.offsets", "tighten.stop", "refute.portions", "batch.doubled"} <= found


def test_the_comparisons_notice_one_bit_and_one_node(tmp_path):
    posed(tmp_path, "dense")
    steps = proof("dense")[:-1]
    replay = replayed(tmp_path, steps)
    end = number, variable, _ = next(end for end in ends_of(replay) if end[1:] == (5, True))
    assert same_ends(tmp_path, steps, replay, [end])
    assert same_nodes(tmp_path, steps, replay)
    assert not same_nodes(tmp_path, steps[:-1], replay)
    true = replay.open[number].upper[variable]
    for sign in -1, 1:
        replay.open[number].upper[variable] = true + power(true.log2() - 52) * sign
        assert not same_ends(tmp_path, steps, replay, [end])


@pytest.mark.parametrize("seed", range(12))
def test_both_find_the_same_blocks_and_first_boxes(tmp_path, seed):
    Instance(tmp_path, seed, lambda random: tangle(random, 2), 0.5).ask(0)
    replay = replayed(tmp_path, [])
    assert same_ends(tmp_path, [], replay, ends_of(replay))


def random_condition(random, depth):
    if depth:
        connective = random.choice(["and", "or", "not", "=>"], p=[0.5, 0.3, 0.1, 0.1])
        operands = [random_condition(random, random.integers(depth)) for _ in range(1 if connective == "not" else 2)]
        return f"({connective} {' '.join(operands)})"
    number = f"{random.uniform(-1.5, 1.5):.1f}"
    terms = ["X_0", "(* 3 X_1)", "(/ X_0 0.3)", "(- X_0 X_1)", "Y_0", "(+ Y_0 (/ Y_1 7))", "(- Y_1 X_1)", "1"]
    return f"({random.choice(['<=', '<', '>=', '>', '='])} {random.choice(terms)} {number})"


def test_random_properties_with_witnesses_and_empty_regions(tmp_path):
    verdicts = set()
    for seed in range(40):
        instance = Instance(tmp_path, seed, lambda random: chain(random, 2, 3), 1)
        instance.condition = f"(and {random_condition(instance.random, 3)} {random_condition(instance.random, 3)})"
        instance.ask()
        document = instance.certificate()
        verdicts.add(verdict(tmp_path / "cert.json"))
        point = [f"{x:.3f}" for x in instance.random.uniform(instance.lower, instance.upper)]
        for claim in "sat", "unsat", "empty-region":
            verdicts.add(verdict(write(tmp_path, document["steps"], claim=claim, point=point)))
    assert verdicts == {"proved", "violated", "unconfirmed", "empty-region", "rejected"}


@pytest.mark.parametrize(("relation", "word"), [(">", "empty-region"), (">=", "rejected")])
def test_a_tie_at_a_decimal(tmp_path, relation, word):
    instance = Instance(tmp_path, 0, NETWORKS[0], 1, f"({relation} (+ X_0 X_1) {{t}})")
    instance.ask(f"(+ {instance.upper[0]} {instance.upper[1]})")
    steps = [{"rule": "refute", "node": 0, "atoms": {"0": "1/3"}}]
    assert verdict(write(tmp_path, steps, claim="empty-region")) == word
