import random
from itertools import product
from pathlib import Path

import pytest

from checker.readers.vnnlib import read_property
from tests.commands.conftest import REGION
from tests.commands.running import call, raiser
from tests.gate.manifests import check, manifest, statuses, two_networks
from verifier import Status, run_gate
from verifier.clock import Clock, Timeout
from verifier.gate.vacuity import FreeOutputs, flaw

DECLARED = REGION.format(-1, 1) + "(declare-const Y_1 Real)\n(declare-const Y_2 Real)\n"


def parsed(violation):
    Path("p.vnnlib").write_text(f"{DECLARED}(assert {violation})")
    return read_property(Path("p.vnnlib"))


@pytest.mark.parametrize(
    "violation, said",
    [
        ("(and (<= Y_0 -3) (>= Y_0 3))", "every model passes"),
        ("(and (<= Y_0 3) (>= Y_0 3))", None),
        ("(and (< Y_0 3) (>= Y_0 3))", "every model passes"),
        ("(and (<= Y_0 3) (>= Y_0 3.00000000000000000000000000000000001))", "every model passes"),
        ("(and (>= Y_0 1e60) (<= Y_0 2e60) (>= Y_1 (* 1e60 Y_0)) (<= Y_1 (* 2e60 Y_0)))", None),
        ("(and (< Y_0 Y_1) (< Y_1 Y_2) (<= Y_2 Y_0))", "every model passes"),
        ("(and (<= Y_0 Y_1) (<= Y_1 Y_2) (<= Y_2 Y_0))", None),
        ("(and (<= Y_0 X_0) (>= Y_0 1))", None),
        ("(and (<= Y_0 X_0) (> Y_0 1))", "every model passes"),
        ("(and (< X_0 1) (<= Y_0 X_0) (>= Y_0 1))", "every model passes"),
        ("(and (or (<= Y_0 0) (<= Y_1 0)) (>= Y_0 1) (>= Y_1 1))", "every model passes"),
        ("(or (>= Y_1 5) (and (<= Y_0 -3) (>= Y_0 3)))", "branch Y_0 <= -3 and Y_0 >= 3,"),
        ("(or (>= Y_1 5) (and (>= X_0 2) (>= Y_0 3)))", "branch Y_0 >= 3 and X_0 >= 2,"),
        ("(or (>= Y_1 5) (> Y_0 Y_0))", "branch"),
        ("(and (>= Y_1 5) (or (<= X_0 0) (and (>= X_0 0.7) (<= X_0 0.5))))", "branch 0.7 <= X_0 <= 0.5,"),
        ("(and (or (<= Y_0 0) (>= Y_0 9)) (or (<= Y_0 1) (<= Y_0 2)))", "branch Y_0 >= 9,"),
        ("(and (or (<= Y_0 0) (>= Y_0 9)) (or (<= Y_0 1) (>= Y_0 2)))", None),
    ],
)
def test_what_no_output_could_satisfy(violation, said):
    found = flaw(parsed(violation), Clock())
    assert found is None if said is None else said in found


def feasible(rows):
    """Fourier-Motzkin elimination. A row is its coefficients, its constant, and whether it is strictly below 0."""
    for column in range(3):
        above, below = ([row for row in rows if sign * row[column] > 0] for sign in (1, -1))
        rows = [row for row in rows if not row[column]] + [
            (*(-b[column] * p + a[column] * q for p, q in zip(a[:4], b[:4], strict=True)), a[4] or b[4])
            for a, b in product(above, below)
        ]
    return all(row[3] < 0 if row[4] else row[3] <= 0 for row in rows)


def test_random_formulas_agree_with_elimination():
    choose, answers = random.Random(0), []

    def rows(count):
        made = [(*choose.choices([-2, -1, 0, 0, 1, 2], k=4), choose.random() < 0.5) for _ in range(count)]
        return [(x, y or (not z), z, c, strict) for x, y, z, c, strict in made]  # each is about an output

    def text(rows):
        atoms = (f"({'<' if s else '<='} (+ (* {x} X_0) (* {y:d} Y_0) (* {z} Y_1) {c}) 0)" for x, y, z, c, s in rows)
        return f"(and {' '.join(atoms)})"

    for _ in range(120):
        top, ors = rows(1), [[rows(2), rows(2)] for _ in range(2)]
        branches = " ".join(f"(or {' '.join(map(text, each))})" for each in ors)
        free = FreeOutputs(parsed(f"(and {text(top)} {branches})"), Clock())
        box = [(1, 0, 0, -1, False), (-1, 0, 0, -1, False)]
        good = [(i, j) for i, j in product(range(2), repeat=2) if feasible(box + top + ors[0][i] + ors[1][j])]
        expected = [bool(good), *(any(pair[k] == i for pair in good) for k in range(2) for i in range(2))]
        assert [free.reaches(case) for case in range(5)] == expected
        answers += expected
    assert 0.1 < sum(answers) / len(answers) < 0.9


def test_work_grows_with_the_number_of_branches():
    class Counting(Clock):
        checks = 0

        def check(self):
            self.checks += 1

    branches = " ".join(f"(and (>= X_0 {k / 2000}) (<= X_0 {(k + 1) / 2000}) (>= Y_0 {k}))" for k in range(2000))
    assert flaw(parsed(f"(or {branches})"), clock := Counting()) is None
    assert clock.checks <= 2 * 2000


@pytest.mark.parametrize(
    "violation, allowed",
    [("(and (<= Y_0 -3) (>= Y_0 3))", False), ("(or (>= Y_0 9) (and (<= Y_0 -3) (>= Y_0 3)))", True)],
)
def test_the_gate_fails_it_whether_searched_or_stored(violation, allowed):
    Path("typo.vnnlib").write_text(f"{REGION.format(-1, 1)}(assert {violation})")
    manifest(check("typo"))
    for flag in "", "--check-only":
        run = call(f"nnproof gate gate.toml {flag}")
        assert run.returncode == 5 and run.stdout.startswith("miswritten")
    assert run_gate(manifest(check("typo", allow_impossible_branches=True)), check_only=True).passed == allowed


def test_inputs_that_are_tied_between_networks():
    pair = two_networks()
    with Path("pair.vnnlib").open("a") as file:
        file.write("(assert (and (<= V[0,0] (+ U[0,0] B[0,0]))))")
    assert statuses(run_gate(manifest(pair))) == [Status.MISWRITTEN]


def test_a_proof_does_not_pass_while_this_is_open(monkeypatch):
    monkeypatch.setattr("verifier.gate.run.flaw", raiser(Timeout()))
    assert statuses(run_gate(manifest(check("safe")))) == [Status.UNDECIDED]
