import json
import math
from decimal import Decimal
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests import oracle
from tests.commands.running import call, snapshot
from tests.models import Net, mlp
from verifier import Exit, Options, Outcome, Result, Verdict, check_proof, find_bounds, find_radius
from verifier.optimum import claims, climb
from verifier.optimum.bracket import Answer, Bracket, narrow

SQUARE = "(declare-const X_0 Real)(declare-const X_1 Real)(assert (<= 0 X_0 1))(assert (<= 0 X_1 1))"


def region(text, encoding="utf-8"):
    Path("region.vnnlib").write_text(text, encoding)
    return "region.vnnlib"


def disable_the_attack(monkeypatch):
    monkeypatch.setattr(climb.Climber, "ascend", lambda _, __, x, *rest: (np.full(len(x), -np.inf), x))


def require_bracketed(end, sign, top, bottom, gap):
    assert sign * end.attained * bottom <= top <= sign * end.proved * bottom
    assert end.closed and abs(end.proved - end.attained) <= gap


@pytest.mark.parametrize("attack", [True, False])
def test_bounds_agree_with_the_oracle(folder, monkeypatch, attack):
    """Without the attack, the counterexamples of `verify` have to do all the climbing."""
    if not attack:
        disable_the_attack(monkeypatch)

    @settings(max_examples=25 if attack else 8, deadline=None, derandomize=True, database=None)
    @given(oracle.instances(), st.sampled_from([Decimal("0.3"), Decimal("0.001")]))
    def agree(instance, gap):
        on_outputs = [0] * len(instance.box) + [1] * len(instance.layers[-1][1])
        files = oracle.Instance(instance.layers, instance.box, ("<=", on_outputs, 0))
        result = find_bounds(*files.write(folder), gap=gap, proofs="b")
        assert result.exit_code() is Exit.PROVED and len(result.outputs) == len(instance.layers[-1][1])
        for bounds in result.outputs:
            for sign, end in (-1, bounds.lower), (1, bounds.upper):
                objective = [0] * len(instance.box) + [sign * (j == bounds.output) for j in range(len(result.outputs))]
                require_bracketed(end, sign, *oracle.maximum(instance.layers, instance.box, objective), gap)
                assert check_proof(end.evidence.certificate).outcome is Outcome.PROVED
                assert f"Y_{bounds.output} {end.proved:f}))" in end.evidence.property.read_text()

    agree()


@pytest.mark.parametrize(
    ("conditions", "low", "high"),
    [
        ("(assert (<= (+ (* 4 X_0) X_1) 3))", 0, 0.75),
        ("(assert (= (+ (* 2 X_0) X_1) 1.5))", 0.25, 0.75),
        ("(assert (or (<= 0.25 X_0 0.3) (and (< X_0 0.5) (> X_0 X_1 0.4))))(check-sat)", 0.25, 0.5),
        ("; (declare-const Y_0 Real)\r\n(assert (>= X_0 0.5))", 0.5, 1),
        ("(declare-const Y_0 Real)(assert (or (<= X_0 0.5) (>= Y_0 7)))", 0, 1),
    ],
)
def test_a_region_need_not_be_a_box(conditions, low, high):
    (bounds,) = find_bounds("larger.onnx", region(SQUARE + conditions, "utf-16"), gap=0.01, only=[0]).outputs
    require_bracketed(bounds.lower, -1, -low, 1, Decimal("0.01"))
    require_bracketed(bounds.upper, 1, high, 1, Decimal("0.01"))


def test_a_softmax_is_bounded_itself_and_not_its_logits():
    net = Net()
    net.op("Softmax", net.input(1, 2))
    (bounds,) = find_bounds(net.save("soft.onnx"), region(SQUARE), gap=0.05, only=[0]).outputs
    assert bounds.upper.closed and 0.7 < bounds.upper.attained <= 1 / (1 + math.exp(-1)) <= bounds.upper.proved
    result = find_radius("soft.onnx", [50, 0], maximum=100)
    assert result.closed and result.robust < 25 <= result.violated


def test_exit_codes_and_json():
    done = call(f"nnproof bounds larger.onnx {region(SQUARE)} --only Y_1 --json")
    (bounds,) = json.loads(done.stdout)["outputs"]
    assert (done.returncode, bounds["output"], bounds["upper"]["proved"], bounds["upper"]["input"][1]) == (
        0,
        1,
        "1.01",
        "1",
    )
    for flags in "--gap 0", "--gap x", "--only 2", "--proofs point.txt", "--float32":
        assert call(f"nnproof bounds larger.onnx region.vnnlib {flags}").returncode == 2
    assert call("nnproof bounds proofs/controller.onnx region.vnnlib").returncode == 2
    assert call(f"nnproof bounds larger.onnx {region(SQUARE + '(assert (> X_0 2))')}").returncode == 5


def test_failed_attempts_leave_earlier_files_alone(folder, monkeypatch):
    line = f"nnproof bounds larger.onnx {region(SQUARE)} --only 0 --proofs b"
    assert call(line).returncode == 0
    before = snapshot(folder)
    assert "overwrite" in call("nnproof bounds larger.onnx b/Y_0-upper.vnnlib --proofs b").stderr
    monkeypatch.setattr(claims, "verify", lambda *_, **__: Result(Verdict.UNKNOWN))
    done = call(line + " --gap 0.5")
    assert done.returncode == 3 and done.stdout.splitlines()[1].split()[:5] == ["Y_0", "none", "0", "1", "none"]
    assert snapshot(folder) == before


def test_no_time_gives_no_bound():
    result = find_bounds("larger.onnx", region(SQUARE), options=Options(timeout=1e-9))
    assert result.exit_code() is Exit.UNDECIDED and not result.outputs


class Simulation:
    """A clock, and maxima at 0 whose proofs take `cost / limit` seconds."""

    def __init__(self, costs, limit):
        self.costs, self.limit, self.now, self.attempts = costs, limit, 0.0, 0
        self.brackets = [Bracket(Decimal(0), Decimal("0.001"), easy=Decimal(1)) for _ in costs]
        narrow(self.brackets, self.attempt, self)

    def elapsed(self):
        return self.now

    def left(self):
        return self.limit - self.now

    def attempt(self, place, limit, seconds):
        needed = 0.1 + self.costs[place] / float(limit)
        self.now, self.attempts = self.now + min(needed, seconds), self.attempts + 1
        return Answer.PROVED if needed <= seconds else Answer.TIMEOUT


def test_without_a_limit_each_bracket_takes_one_proof():
    run = Simulation([1, 1000], math.inf)
    assert run.attempts == 2 and all(bracket.closed() for bracket in run.brackets)


def test_a_hard_bracket_does_not_starve_the_others():
    hard, other, easy = Simulation([1, 1, 0.001], 100).brackets
    assert easy.closed() and hard.proved < 0.3 and other.proved < 0.3
    assert 0.5 < hard.spent / other.spent < 2


@pytest.mark.parametrize("seed", range(6))
def test_radii_agree_with_the_oracle(seed):
    random = np.random.default_rng(seed)
    layers = [(random.integers(-3, 4, (3, n)).tolist(), random.integers(-2, 3, 3).tolist()) for n in (2, 3)]
    point, gap = [Decimal("0.3"), Decimal("-0.7")], Decimal("0.002")
    result = find_radius(mlp("m.onnx", layers), point, gap=gap, maximum=4, lowest=seed % 2 == 1, proofs="r")
    rivals = [[0, 0] + [(j == k) - (j == result.label) for j in range(3)] for k in range(3) if k != result.label]

    def loses(radius):
        box = [(x - radius, x + radius) for x in point]
        return oracle.satisfiable(layers, box, ("or", [("<=" if seed % 2 else ">=", row, 0) for row in rivals]))

    assert result.exit_code() is Exit.PROVED and not loses(result.robust)
    assert check_proof(result.proof.certificate).outcome is Outcome.PROVED
    if result.violated is None:
        assert result.robust == 4
    else:
        assert loses(result.violated) and result.violated - result.robust <= gap
        assert check_proof(result.counterexample.certificate).outcome is Outcome.VIOLATED


@pytest.mark.parametrize(("attack", "timeout"), [(True, None), (False, None), (True, 3600)])
def test_a_radius_is_found_where_the_gradient_is_flat(monkeypatch, attack, timeout):
    if not attack:
        disable_the_attack(monkeypatch)
    mlp("flat.onnx", [([[1, 1]], [-2]), ([[0], [1]], [1, 0])])  # the label is lost where the inputs add up to 3
    result = find_radius("flat.onnx", [0, 0], maximum=1000, options=Options(timeout=timeout))
    assert result.closed and Decimal("1.48") < result.robust < 1.5 <= result.violated


def test_the_ends_of_a_radius():
    def radius(flags):
        done = call(f"nnproof radius larger.onnx point.txt --json {flags}")
        return done.returncode, *(json.loads(done.stdout).get(key) for key in ("robust", "violated"))

    assert radius("--label 1") == (1, None, "0")
    assert radius("--max 0.2") == (0, "0.2", None)
    for flags in "--label 2", "--clip 0 0.5", "--max 0", "--scale 0", "--offset 1,2,3":
        assert radius(flags) == (2, None, None)


def test_a_point_may_be_an_image_with_channels():
    net = Net()
    net.op("Flatten", net.op("GlobalAveragePool", net.input(1, 2, 3, 3)))
    net.save("mean.onnx")
    np.save("image.npy", np.full((2, 3, 3), 200, np.uint8))
    np.save("last.npy", np.ones((3, 3, 2)))
    result = json.loads(call("nnproof radius mean.onnx image.npy --offset 100,120 --scale 50 --max 255 --json").stdout)
    assert 9.8 < float(result["robust"]) < 10 <= float(result["violated"]) < 10.2
    for name, message in ("last.npy", "has the shape"), ("point.txt", "2 entries"), ("mean.onnx", "neither"):
        assert message in call(f"nnproof radius mean.onnx {name}").stderr
