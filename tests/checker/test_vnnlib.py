import decimal
import gzip
import hashlib
import time
from decimal import Decimal as D
from pathlib import Path

import pytest

from checker.errors import InputError
from checker.readers.vnnlib import MAX_DEPTH, parse_property, read_property
from checker.statement.formula import Atom, Case
from checker.statement.region import hull

CORPUS = Path(__file__).parents[3] / "shared" / "corpus"
HEADER = "(declare-const X_0 Real) (declare-const X_1 Real) (declare-const Y_0 Real) (declare-const Y_1 Real)\n"
LONG = "0." + "123456789" * 10


def parse(body):
    return parse_property(HEADER + body)


@pytest.mark.parametrize("spacing", ["(assert (<= X_0 {}))", "( assert\t(<=  X_0 {} ) )", "(assert (>= {} X_0))"])
@pytest.mark.parametrize(
    ("spelling", "value"),
    [
        ("2", "2"),
        ("-0.5", "-0.5"),
        ("+.5", "0.5"),
        ("5.", "5"),
        ("0.1", "0.1"),
        ("2.5e-1", "0.25"),
        ("1E+2", "100"),
        ("(- 0.5)", "-0.5"),
        ("(- (- 0.5))", "0.5"),
        ("(-0.5)", "-0.5"),
        ("(/ 1 8)", "0.125"),
        ("(/ 6 3)", "2"),
        ("(/ 1 (/ 1 3))", "3"),
        ("(+ (/ 1 3) (/ 1 6))", "0.5"),
        ("(- 10 1 2)", "7"),
        ("(/ 12 2 -3)", "-2"),
        ("0e999999999", "0"),
        (str(D.from_float(5e-324)), str(D.from_float(5e-324))),
        (LONG, LONG),
        (f"(- {LONG})", "-" + LONG),
    ],
)
def test_numbers_are_exact(spacing, spelling, value):
    formula = parse(spacing.format(spelling))
    assert formula.cases == [Case(upper={0: D(value)})]


def test_the_callers_decimal_context_does_not_matter():
    body = f"(assert (not (<= (* 3 X_0) (- Y_0 {LONG})))) (assert (not (<= X_1 {LONG})))"
    with decimal.localcontext(prec=2):
        formula = parse(body)
    assert formula == parse(body)
    assert formula.atoms[0].constant == D("-" + LONG)
    assert formula.cases[0].lower == {1: D(LONG)}


@pytest.mark.parametrize(
    ("condition", "atoms"),
    [
        ("(<= Y_0 Y_1)", [({}, {0: 1, 1: -1}, 0, False)]),
        ("(> Y_0 1)", [({}, {0: -1}, 1, True)]),
        ("(not (< Y_0 1))", [({}, {0: -1}, 1, False)]),
        ("(>= (- Y_0 X_0 (* Y_1 2.0)) 1.5)", [({0: 1}, {0: -1, 1: 2}, D("1.5"), False)]),
        ("(<= (* 2 (+ X_0 X_1) 3) 4)", [({0: 6, 1: 6}, {}, -4, False)]),
        ("(<= (/ Y_0 4) 1)", [({}, {0: D("0.25")}, -1, False)]),
        ("(<= (/ Y_0 -3) 1)", [({}, {0: -1}, -3, False)]),
        ("(<= (+ Y_0 X_0 (- X_0) (* 0 Y_1)) 0)", [({}, {0: 1}, 0, False)]),
        ("((<= ((+ (Y_0) 1)) (0)))", [({}, {0: 1}, 1, False)]),
        ("(= Y_0 1)", [({}, {0: 1}, -1, False), ({}, {0: -1}, 1, False)]),
        ("(< 0 Y_0 1)", [({}, {0: -1}, 0, True), ({}, {0: 1}, -1, True)]),
        ("(and true (<= 1 2) (<= Y_0 Y_0) (and))", []),
        ("false", [({}, {}, 0, True)]),
    ],
)
def test_atoms_keep_their_scale(condition, atoms):
    assert parse(f"(assert {condition})").atoms == [Atom(*atom) for atom in atoms]


def test_a_strict_bound_is_also_an_atom():
    formula = parse("(assert (< X_0 1))")
    assert formula.cases == [Case(upper={0: 1}, atoms=[0])]
    assert formula.atoms == [Atom({0: 1}, {}, -1, True)]


def test_a_bound_with_no_decimal_is_rounded_outward_and_kept_as_an_atom():
    [case] = parse("(assert (= (* 3 X_0) 1))").cases
    assert case.atoms == [0, 1]
    assert (case.lower[0], case.upper[0]) == (D("0." + "3" * 40), D("0." + "3" * 39 + "4"))


def test_the_tightest_of_repeated_bounds_counts():
    formula = parse("(assert (and (<= X_0 2) (<= X_0 1) (<= X_0 3) (>= X_0 -2) (>= X_0 -1) (>= X_0 -3)))")
    assert formula.cases == [Case(lower={0: -1}, upper={0: 1})]


def test_like_junctions_merge_and_everything_is_numbered_in_order():
    formula = parse("""
        (assert (or (and (or (<= Y_0 0) (and (<= Y_0 1) (or (<= Y_0 2) (<= X_0 0))))) (<= Y_0 3)))
        (assert (or (and (<= Y_0 4) (and (>= X_1 0)))))""")
    assert [-atom.constant for atom in formula.atoms] == [0, 1, 2, 3, 4]
    assert formula.ors == [[1, 2, 5], [3, 4]]
    assert formula.cases[0] == Case(lower={1: 0}, atoms=[4], ors=[0])


def test_a_conjunction_of_disjunctions_is_not_multiplied_out():
    assert len(parse("(assert (or (<= Y_0 0) (>= Y_1 1)))" * 200).cases) == 401


def test_deep_nesting_needs_no_recursion():
    pairs = MAX_DEPTH // 2 - 1
    formula = parse("(assert " + "(and (<= Y_0 0) (or (<= Y_1 0) " * pairs + "(<= Y_0 1)" + "))" * pairs + ")")
    assert len(formula.ors) == pairs


def test_harmless_commands_are_ignored():
    text = """(set-logic QF_LRA) (set-info :source |a ) ; (assert false)|) (set-info :note "a "" ( b")
        (declare-fun X_0 () Real) (declare-fun Y_0 () Real) (assert (<= X_0 1)) (check-sat) (get-model) (exit) ; end"""
    assert parse_property(text).cases == [Case(upper={0: 1})]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("(assert (<= X_2 1))", "'X_2' is not declared"),
        ("(assert (or (<= X_00 1) true))", "'X_00' is not declared"),
        ("(assert (<= Y_2 1))", "'Y_2' is not declared"),
        ("(declare-const X_0 Real)", "declared twice"),
        ("(declare-const X_2 Int)", "must be declared Real"),
        ("(declare-const speed Real)", "'speed'"),
        ("(declare-const X_02 Real)", "'X_02'"),
        ("(declare-fun X_2 (Real) Real)", "expected"),
        ("(assert (<= (* X_0 Y_0) 1))", "nonlinear"),
        ("(assert (<= (/ 1 X_0) 1))", "nonlinear"),
        ("(assert (<= (/ X_0 (- 1 1)) 1))", "division by zero"),
        ("(assert (<= (abs X_0) 1))", "operator 'abs'"),
        ("(assert (let ((a 1)) true))", "operator 'let'"),
        ("(assert (X_0 <= 1))", "must come first"),
        ("(assert ((<= X_0 1) (<= X_1 1)))", "begin with an operator"),
        ("(assert ())", "begin with an operator"),
        ("(assert (<= X_0))", "too few"),
        ("(assert (not true true))", "one argument"),
        ("(assert)", "one condition"),
        ("(assert (<= X_0 1) (<= X_1 1))", "one condition"),
        ("(assert X_0)", "needs a condition"),
        ("(assert (and 1 true))", "needs a condition"),
        ("(assert (= true (<= X_0 1)))", "needs numbers"),
        ("(assert (<= X_0 1)", "never closed"),
        ("(assert (<= X_0 1)\n(assert (<= X_1 1))", "never closed"),
        ("(assert (<= X_0 1)))", "closes nothing"),
        ("(", "never closed"),
        ("(set-logic QF_LRA (assert false))", "missing"),
        ("(set-info :source |open)", "never closed"),
        ("assert", "expected a command"),
        ("(push 1)", "command 'push'"),
        ("(check-sat) (assert (<= X_0 1))", "ambiguous"),
        ("(exit) (assert true)", "ambiguous"),
        ("(vnnlib-version <2.0>)", "must come first"),
        *[
            (f"(assert (<= X_0 {word}))", "neither a number")
            for word in ["NaN", "inf", "-Infinity", "1_000", "\u0661", "0x1", "1e", "1.2.3", "1/2", "1,5", "--1", "."]
        ],
        *[
            pytest.param(f"(assert (<= X_0 {number}))", "out of range", id=number[:20])
            for number in [
                "1e308",
                "1e-401",
                "1e" + "9" * 5000,
                "0." + "1" * 1_000_000,
                "(* 1e200 1e200)",
                "(* 1e-300 1e-300)",
                "(* " + "1.1 " * 2000 + ")",
                "(/ 1 " + "3 " * 2000 + ")",
            ]
        ],
        ("(assert (<= (* 1e-300 X_0) 1e300))", "out of range"),
        pytest.param("(assert " + "(" * 1_000_000, "nested more than", id="deep"),
    ],
)
def test_refusals_name_the_line_and_the_cause(body, cause):
    started = time.process_time()
    with pytest.raises(InputError, match=r"^property, line 2: ") as refusal:
        parse(body)
    assert cause in str(refusal.value)
    assert len(str(refusal.value)) < 300
    assert time.process_time() - started < 1


@pytest.mark.parametrize(
    ("names", "missing"), [("", "X_0"), ("X_0", "Y_0"), ("X_1 Y_0", "X_0"), ("X_0 Y_0 Y_999999999", "Y_1")]
)
def test_variables_are_numbered_without_gaps(names, missing):
    with pytest.raises(InputError, match=f"{missing} is not declared"):
        parse_property("".join(f"(declare-const {name} Real)" for name in names.split()))


@pytest.mark.parametrize("mark", ["", "\ufeff"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("name", ["p.vnnlib", "p.vnnlib.gz"])
def test_marks_line_ends_and_compression_change_nothing(tmp_path, mark, newline, name):
    def save(body):
        data = (mark + (HEADER + body).replace("\n", newline)).encode()
        (tmp_path / name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
        return data

    data = save("; (assert false) \u00b5\n\n(assert\n(<= X_0 ; )\n\t1))(assert(>= Y_0 2))")
    read = read_property(tmp_path / name)
    assert read.formula == parse("(assert (<= X_0 1)) (assert (>= Y_0 2))")
    assert read.sha256 == hashlib.sha256(data).hexdigest()
    save("\n(assert (and true\n(<= X_7 1)))")
    with pytest.raises(InputError, match=f"{name}, line 4: "):
        read_property(tmp_path / name)


def test_undecodable_text_is_refused(tmp_path):
    (tmp_path / "p.vnnlib").write_bytes(f"; \xb5\n{HEADER}".encode("latin-1"))
    with pytest.raises(InputError, match=r"p\.vnnlib: not UTF-8"):
        read_property(tmp_path / "p.vnnlib")


@pytest.mark.skipif(not CORPUS.is_dir(), reason="the corpus is not beside the repository")
def test_a_sample_of_the_corpus_parses():
    for folder in CORPUS.glob("*/vnnlib"):
        if folder.parent.name != "vnnlib2":
            paths = sorted(path for path in folder.iterdir() if path.stat().st_size < 100_000)
            for path in paths[:: len(paths) // 3 + 1]:
                lower, upper = hull(read_property(path).formula)
                assert all(low <= high for low, high in zip(lower, upper, strict=True)), path
