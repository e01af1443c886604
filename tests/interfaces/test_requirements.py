import csv
import math
import operator
import tracemalloc
from decimal import Decimal
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings

from tests import oracle
from tests.models import SHARED, Net, mlp
from verifier import (
    Exit,
    InputError,
    Options,
    Outcome,
    Requirement,
    Verdict,
    all_of,
    any_of,
    check_proof,
    equivalence,
    monotonicity,
    robustness,
    verify,
)

SIGNS = {"<=": operator.le, "<": operator.lt, ">=": operator.ge, ">": operator.gt, "=": operator.eq}


def named(**units):
    r = Requirement("larger.onnx")
    return r, r.input("a", **units), r.input("b"), r.output("p"), r.output("q")


def asserts(requirement):
    return [line.split(" ;")[0] for line in requirement.vnnlib().splitlines() if line.startswith("(assert")]


def test_verdicts_agree_with_the_oracle_in_other_units(folder):
    @settings(max_examples=40, deadline=None, derandomize=True, database=None)
    @given(oracle.instances())
    def agree(instance):
        r = Requirement(instance.write(folder)[0])
        x = (r.inputs("x", offset="0.1", scale=-3) - "0.1") / -3
        y = (r.outputs("y", offset=7, scale="2/7") - 7) * "7/2"

        def condition(formula):
            if formula[0] in SIGNS:
                return SIGNS[formula[0]](sum(c * v for c, v in zip(formula[1], [*x, *y], strict=True)), formula[2])
            if formula[0] == "not":
                return ~condition(formula[1])
            return (all_of if formula[0] == "and" else any_of)(map(condition, formula[1]))

        r.assume(x.between(*zip(*instance.box, strict=True)))
        r.ensure(condition(instance.formula))
        violated = oracle.satisfiable(instance.layers, instance.box, ("not", instance.formula))
        result = r.verify("r.vnnlib")
        assert (result.verdict is Verdict.SAT and result.witness.exact) == violated
        assert result.verdict in (Verdict.SAT, Verdict.UNSAT)

    agree()


@pytest.mark.parametrize(("sign", "code"), [(operator.le, Exit.PROVED), (operator.lt, Exit.VIOLATED)])
def test_a_tie_is_decided_by_strictness(sign, code):
    r, a, b, p, _ = named(offset=10, scale=4)
    r.assume(a.between(10, 14), b == 0)
    r.ensure(sign(p, 1))
    result = r.verify("r.vnnlib", proof="c.json")
    assert result.exit_code() is check_proof("c.json").exit_code() is code
    assert code is Exit.PROVED or r.values(result.witness) == {"a": 14, "b": 0, "p": 1, "q": 0}


@pytest.mark.parametrize(
    "misuse",
    [
        lambda a, b: 0 < a < 1,
        lambda a, b: (a < 1) and (b < 1),
        lambda a, b: (a < 1) or (b < 1),
        lambda a, b: not a < 1,
        lambda a, b: a < 1 & b < 1,
        lambda a, b: a <= 1 if a == b else b <= 1,
        lambda a, b: a in [1, 2],
        lambda a, b: (a < 1) == (b < 1),
        lambda a, b: (a < 1) != (b < 1),
        lambda a, b: (a < 1) & True,
        lambda a, b: max(a, b) < 1,
        lambda a, b: abs(a) < 1,
        lambda a, b: all(v < 1 for v in (a, b)),
        lambda a, b: 0 < a + np.zeros(2) < 1,
        lambda a, b: np.array([a, b]) <= 1,
        lambda a, b: np.all(np.array([a < 1, b < 1])),
        lambda a, b: [a < 1, 1 < 2],
        lambda a, b: a,
        lambda a, b: a < True,
        lambda a, b: "a < 1",
    ],
)
def test_misuse_raises(misuse):
    r, a, b, *_ = named()
    for add in r.assume, r.ensure:
        with pytest.raises(TypeError):
            add(misuse(a, b))


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda r, a: a * a, "linear"),
        (lambda r, a: 1 / a, "linear"),
        (lambda r, a: a < math.inf, "finite"),
        (lambda r, a: a < "1e999999999", "limits"),
        (lambda r, a: r.assume(named()[1] < 1), "another requirement"),
        (lambda r, a: r.input("a"), "taken"),
        (lambda r, a: r.input("b", scale=0), "scale"),
        (lambda r, a: r.inputs("b", 2), "1 of them are left"),
        (lambda r, a: r.inputs("b", offset=[1, 2]), "shape"),
        (lambda r, a: r.input("b", network="g"), "network"),
        (lambda r, a: r.vnnlib(), "only 1 of the 2"),
        (lambda r, a: (r.input("b"), r.vnnlib()), "ensures nothing"),
        (lambda r, a: (r.ensure(r.input("b") < a), r.write("larger.onnx")), "overwrite"),
    ],
)
def test_mistakes_are_named(mistake, message):
    r = Requirement("larger.onnx")
    with pytest.raises(InputError, match=message):
        mistake(r, r.input("a"))


def test_numbers_stay_exact():
    r, a, b, p, q = named(offset=0.1, scale=3)
    r.assume(a >= 0.4, a <= 1.1, np.float32(0.1) <= b, b <= 2 * math.pi, b / 3 + a <= Decimal("1e-3"))
    r.ensure((p != q) | (p >= "2/255"))
    assert asserts(r) == [
        "(assert (>= X_0 0.1))",
        "(assert (<= X_0 (/ 1 3)))",
        "(assert (>= X_1 0.1))",
        "(assert (<= X_1 6.283185307179586))",
        "(assert (<= (+ X_1 (* 9 X_0)) -0.297))",
        "(assert (>= Y_0 Y_1))",
        "(assert (<= Y_0 Y_1))",
        "(assert (< Y_0 (/ 0.4 51)))",
    ]


@pytest.mark.parametrize("scale", [1, -3, "0.229", "-2/255", 2 * math.pi])
def test_a_plain_bound_is_written_as_any_other_comparison_is(scale):
    def written(compare):
        r, a, _, p, _ = named(offset="0.485", scale=scale)
        r.assume(compare(sign, a, limit) for sign in SIGNS.values() for limit in (0, "0.485", -7, "1/3", 1e-30))
        r.ensure(p < 0)
        return asserts(r)

    assert written(lambda sign, a, limit: sign(a, limit)) == written(lambda sign, a, limit: sign(2 * (a - limit), 0))


def test_a_long_divisor_is_multiplied_out():
    r, a, _, p, _ = named(scale=2 * math.pi)
    r.ensure(p < a / 7)
    r.assume(a <= 0.06)
    assert asserts(r)[0] == "(assert (<= (* 3.141592653589793 X_0) 0.03))"


@pytest.mark.parametrize(("more", "code"), [(operator.le, Exit.PROVED), (operator.gt, Exit.EMPTY_REGION)])
def test_a_bound_with_no_decimal_is_exact(more, code):
    mlp("larger.onnx", [([[1, 0], [0, 1]], [0, 0])], np.float64)  # float32 would round 1/3 up
    r, a, b, p, _ = named(scale=3)
    r.assume(a.between(0, 1), more(a, 1), b == 0)
    r.ensure(3 * p <= 1)
    assert r.verify("r.vnnlib", proof="c.json").exit_code() is check_proof("c.json").exit_code() is code


def test_a_name_cannot_leave_its_comment():
    r = Requirement("larger.onnx", "title\r(assert false)")
    r.assume(r.inputs("x\n(assert false)", unit="\r(assert false)").between(0, 1))
    r.ensure(r.output("y") < 0)
    assert r.verify("r.vnnlib.gz").exit_code() is Exit.VIOLATED


def test_an_image_is_normalised_by_channel():
    net = Net()
    net.op("Flatten", net.op("GlobalAveragePool", net.input(1, 3, 8, 8)))
    mean, image = np.array([0.1, 0.2, 0.3])[:, None, None], np.ones((3, 8, 8), np.float32)
    units = {"clip": (0, 1), "offset": mean, "scale": 0.3}
    r = robustness(net.save("mean.onnx"), image, "0.099", **units)
    assert asserts(r)[128:130] == ["(assert (>= X_64 (/ 7.01 3)))", "(assert (<= X_64 (/ 8 3)))"]
    assert r.verify("r.vnnlib").exit_code() is Exit.PROVED
    r = robustness("mean.onnx", image, "0.11", **units)
    found = r.values(r.verify("r.vnnlib").witness)
    assert found["x"].shape == (3, 8, 8) and 0.889 < found["x"].min() <= found["x"].max() < 1.001
    assert found["y"][0] <= found["y"][1]


def test_limits_with_no_decimal_make_no_matrix_of_atoms_by_inputs():
    """Half of the entries are pinned, and there are two disjunctions to choose from."""
    net, size = Net(), 3 * 32 * 32
    net.op("Flatten", net.op("GlobalAveragePool", net.input(1, 3, 32, 32)))
    r = Requirement(net.save("mean.onnx"))
    x, y = r.inputs("x", size, scale="0.229"), r.outputs("y")
    r.assume(x[::2] == 1, x[1::2].between(1, 2), (x[1] <= "1.1") | (x[1] >= "1.9"))
    r.ensure(y.between(4, 7))
    r.write("r.vnnlib")
    tracemalloc.start()
    try:
        assert verify("mean.onnx", "r.vnnlib", options=Options(attack="none")).exit_code() is Exit.PROVED
        assert tracemalloc.get_traced_memory()[1] < 4 * size**2
    finally:
        tracemalloc.stop()


def test_robustness_defends_the_given_label():
    def verdict(**settings):
        return robustness("larger.onnx", [0.75, 0.25], 0.1, **settings).verify("r.vnnlib").verdict

    assert [verdict(), verdict(label=1), verdict(label=1, lowest=True)] == ["unsat", "sat", "unsat"]


def test_monotonicity_respects_step_and_tolerance():
    mlp("dip.onnx", [([[1], [1], [1]], [0, -1, -2]), ([[1, -2, 2]], [0])])  # up to 1 at 1, down to 0 at 2, then up

    def verdict(**settings):
        return monotonicity("dip.onnx", 0, 4, cause=0, **settings).verify("r.vnnlib").verdict

    assert [verdict(), verdict(tolerance=0.9), verdict(step=1.9)] == ["sat"] * 3
    assert [verdict(tolerance=1), verdict(step=2)] == ["unsat"] * 2


def test_equivalence_compares_every_output():
    mlp("other.onnx", [([[1, 0], [0, 1]], [0, 0]), ([[1, 0], [0, 1.5]], [0, 0])])
    for tolerance, outcome in (0.5, Outcome.PROVED), (0.49, Outcome.VIOLATED):
        equivalence("larger.onnx", "other.onnx", 0, [2, 1], tolerance=tolerance).verify("r.vnnlib", proof="c.json")
        assert check_proof("c.json").outcome is outcome
    with pytest.raises(InputError, match="differ"):
        equivalence("larger.onnx", "proofs/two_relus.onnx", 0, 1, tolerance=1)


@pytest.mark.skipif(not (SHARED / "corpus/acasxu").exists(), reason="needs the corpus")
def test_acas_xu_property_3_in_feet_and_radians():
    corpus = SHARED / "corpus/acasxu"
    with (corpus / "expected.csv").open() as file:
        expected = {row[0]: row[2] for row in csv.reader(file) if Path(row[1]).name.startswith("prop_3.")}
    found = {}
    for model in expected:
        r = Requirement(corpus / model)
        distance = r.input("distance", offset=19791.091, scale=60261, unit="ft")
        bearing, heading = (r.input(name, scale=2 * math.pi, unit="rad") for name in ("bearing", "heading"))
        own = r.input("own speed", offset=650, scale=1100, unit="ft/s")
        intruder = r.input("intruder's speed", offset=600, scale=1200, unit="ft/s")
        clear, turns = r.output("clear of conflict"), r.outputs("turns")
        r.assume(distance.between(1500, 1800), bearing.near(0, 0.06), heading.between(3.1, math.pi))
        r.assume(own.between(980, 1200), intruder.between(960, 1200))
        r.ensure((turns < clear).any())
        found[model] = r.verify("r.vnnlib").verdict
    assert len(found) == 45 and found == expected
