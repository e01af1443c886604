import itertools
import re

from hypothesis import given, settings

from checker.readers.vnnlib import parse_property
from tests import oracle
from verifier.statement import restate

DECLARED = "".join(f"(declare-const {name} Real)" for name in ("X_0", "X_1", "Y_0", "Y_1"))


def test_the_plain_text():
    text = """(assert (<= 0 X_0 (/ 1 3))) (assert (= X_1 2)) (assert (< X_0 (* 2 X_1)))
    (assert (or (>= Y_1 (+ Y_0 0.5)) (and (>= X_0 0.1) (> Y_0 1) (< Y_0 2))))"""
    assert str(restate(parse_property(DECLARED + text))).splitlines() == [
        "for every input with:",
        "  0 <= X_0 <= 0.33333333333333333...",
        "  X_1 = 2",
        "  X_0 < 2 X_1",
        "all of these hold:",
        "  Y_0 > Y_1 - 0.5",
        "  this rule:",
        "    if:",
        "      X_0 >= 0.1",
        "    then at least one of:",
        "      Y_0 <= 1",
        "      Y_0 >= 2",
    ]


def holds(phrase, values):
    if not phrase.parts:
        python = re.sub(r"(\d) ([XY])", r"\1 * \2", phrase.text).replace(" = ", " == ").replace("...", "")
        return not phrase.text.startswith("nothing") and eval(python, {"true": True, "false": False}, values)
    parts = [holds(part, values) for part in phrase.parts]
    if phrase.text == "this rule":
        return not parts[0] or parts[1]
    return any(parts) if "at least one" in phrase.text else all(parts) != phrase.text.startswith("not")


def meets(formula, values):
    if formula[0] == "not":
        return not meets(formula[1], values)
    if formula[0] in ("and", "or"):
        return (all if formula[0] == "and" else any)(meets(part, values) for part in formula[1])
    total = sum(c * value for c, value in zip(formula[1], values, strict=True))
    return eval(f"{total} {'==' if formula[0] == '=' else formula[0]} {float(formula[2])}")


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(
    oracle.instances().filter(lambda instance: "0" * 20 not in instance.vnnlib() and "9" * 20 not in instance.vnnlib())
)
def test_the_statement_fails_exactly_at_violations(instance):
    statement = restate(parse_property(instance.vnnlib()))
    names = re.findall(r"declare-const (\S+)", instance.vnnlib())
    for values in itertools.product([-1, 0, 1], repeat=len(names)):
        inside = all(low <= x <= high for x, (low, high) in zip(values, instance.box, strict=False))
        named = dict(zip(names, values, strict=True))
        fails = holds(statement.region, named) and not holds(statement.guarantee, named)
        assert fails == (inside and meets(instance.formula, values))


def test_a_large_formula_gives_a_short_statement():
    wide = "(assert (or" + "".join(f"(and (<= X_0 {k}) (>= X_1 {k}) (>= Y_0 {k}))" for k in range(3000)) + "))"
    deep = "(assert " + "(or (> Y_0 1) (and (> Y_1 1) " * 2000 + "(> Y_0 0)" + ")" * 4001
    for text in wide, deep:
        lines = str(restate(parse_property(DECLARED + text))).splitlines()
        assert len(lines) < 200 and any("more, not shown" in line for line in lines)
