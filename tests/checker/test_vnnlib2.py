"""The reader of VNN-LIB 2.0, against the standard's own parser."""

import math
import operator
import random

import numpy as np
import pytest

from checker.arithmetic.rational import Rational
from checker.errors import InputError
from checker.readers.networks import entry_name
from checker.readers.vnnlib import parse_query, read_property
from checker.statement.region import inhabits
from tests.queries import network, query

vnnlib = pytest.importorskip("vnnlib")

HIDDEN = '(declare-hidden H real [2] "relu 1")'
NETWORKS = [
    network("f", {"A": (2, 3), "B": ()}, {"Y": (1, 2), "X_0": ()}, hidden=HIDDEN),
    network("g", {"C": (2, 3), "Y_0": ()}, {"W": (1, 2), "Z": ()}, "(equal-to f)"),
    network("h", {"D": (2, 1, 2)}, {"V": (1,)}),
]
SHAPES = (
    {"A": (2, 3), "B": (), "C": (2, 3), "Y_0": (), "D": (2, 1, 2)},
    {
        "H": (2,),
        "Y": (1, 2),
        "X_0": (),
        "W": (1, 2),
        "Z": (),
        "V": (1,),
    },
)
ENTRIES = [
    [name + (f"[{','.join(map(str, i))}]" if i else "") for name, shape in side.items() for i in np.ndindex(shape)]
    for side in SHAPES
]
COMPARISONS = {
    "LessThan": operator.lt,
    "LessEqual": operator.le,
    "GreaterThan": operator.gt,
    "GreaterEqual": operator.ge,
    "Equal": operator.eq,
    "NotEqual": operator.ne,
}


def term(rng, depth):
    if not depth or rng.random() < 0.4:
        return rng.choice(ENTRIES[0] + ENTRIES[1])
    parts = [term(rng, depth - 1) for _ in range(3)]
    return rng.choice(["(- {})", "(- {} {} {})", "(+ {} 0.5 {})", "(* -2.0 {} 0.25)"]).format(*parts)


def condition(rng, depth):
    if depth and rng.random() < 0.7:
        return f"({rng.choice(['and', 'or'])} {' '.join(condition(rng, depth - 1) for _ in range(rng.randint(2, 3)))})"
    right = rng.choice([term(rng, 2), "0.0", "-0.5"])
    return f"({rng.choice(['<', '<=', '>', '>=', '==', '!='])} {term(rng, 2)} {right})"


def evaluate(node, values):
    """The official syntax tree. All the numbers are exact in floats."""
    match type(node).__name__:
        case "Var":
            return values[node.name][tuple(node.indices)]
        case "Negate":
            return -evaluate(node.expr, values)
        case "Minus":
            return evaluate(node.head, values) - sum(evaluate(part, values) for part in node.rest)
        case "Plus" | "Multiply" | "And" | "Or" as kind:
            combine = {"Plus": sum, "Multiply": math.prod, "And": all, "Or": any}[kind]
            return combine(evaluate(part, values) for part in node.args)
        case kind if kind in COMPARISONS:
            return COMPARISONS[kind](evaluate(node.lhs, values), evaluate(node.rhs, values))
    return node.value


def test_random_queries_mean_the_same():
    rng, seen = random.Random(0), []
    for _ in range(150):
        text = query(NETWORKS, [condition(rng, 2) for _ in range(rng.randint(1, 2))])
        theirs, (formula, _) = vnnlib.parse_query_string(text), parse_query(text)
        for _ in range(8):
            sides = [
                {n: np.reshape(rng.choices([-0.5, 0.0, 0.5], k=math.prod(s)), s) for n, s in side.items()}
                for side in SHAPES
            ]
            x, y = (Rational.of(np.concatenate([tensor.ravel() for tensor in side.values()])) for side in sides)
            seen.append(all(evaluate(assertion.expr, sides[0] | sides[1]) for assertion in theirs.assertions))
            assert inhabits(formula, x, (y, y)) == seen[-1], text
    assert 0.2 < np.mean(seen) < 0.8


def test_the_declarations_are_the_same():
    text = query(NETWORKS, ["(<= B 0.0)"])
    _, ours = parse_query(text)
    for mine, theirs in zip(ours, vnnlib.parse_query_string(text).networks, strict=True):
        assert (mine.name, mine.equal_to or "") == (theirs.name, theirs.equal_to)
        for part in "inputs", "hidden", "outputs":
            assert [(t.name, list(t.shape)) for t in getattr(mine, part)] == [
                (t.name, list(t.shape)) for t in getattr(theirs, part)
            ]
    assert ours[0].hidden[0].node_output == "relu 1"
    assert [
        [entry_name(ours, kind, i) for i in range(len(names))] for kind, names in zip("XY", ENTRIES, strict=True)
    ] == ENTRIES


F, G = network("f", {"P": (2,)}, {"U": ()}), lambda more, shape=(2,): network("g", {"Q": shape}, {"V": ()}, more)


@pytest.mark.parametrize(
    ("networks", "assertion", "said"),
    [
        ([F], "(<= P[2] 0.0)", "not an entry of P"),
        ([F], "(<= P[0,0] 0.0)", "not an entry of P"),
        ([F], "(<= P 0.0)", "not an entry of P"),
        ([F], "(<= U[0] 0.0)", "not an entry of U"),
        ([F], "(<= R[0] 0.0)", "nor a declared variable"),
        ([F], "(!= U 0.0 1.0)", "two arguments"),
        ([F, F.replace(" f ", " g ")], "(<= U 0.0)", "P is declared twice"),
        ([F, G("(equal-to e)")], "(<= U 0.0)", "declared before"),
        ([G("(equal-to f)"), F], "(<= U 0.0)", "declared before"),
        ([F, G("(equal-to f)", (3,))], "(<= U 0.0)", "differ in type or shape"),
        ([F, G("(equal-to f)"), network("h", {"R": (2,)}, {"W": ()}, "(equal-to g)")], "(<= U 0.0)", "name that one"),
        (["(declare-network f (declare-output U real []))"], "(<= U 0.0)", "one or more declare-input"),
        ([F.replace("[2]", "")], "(<= U 0.0)", r"expected \(declare-input"),
        ([F.replace("(declare-output", "(declare-hidden H real [1]) (declare-output")], "(<= U 0.0)", "NODE OUTPUT"),
        ([F, "(declare-const X_0 Real)"], "(<= U 0.0)", "inside declare-network"),
        ([F, "(assert (<= U 0.0))", G("")], "(<= U 0.0)", "before the asserts"),
    ],
)
def test_both_refuse(networks, assertion, said):
    text = query(networks, [assertion])
    with pytest.raises(InputError, match=rf"line \d: .*{said}"):
        parse_query(text)
    with pytest.raises(vnnlib.VNNLibException):
        vnnlib.parse_query_string(text)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (query([], []), "no network"),
        (query([F, G("(equal-to f) (isomorphic-to f)")], []), "at most one"),
        (F, "after the line"),
        (query([F], []).replace("2.0", "3.0"), "only <2.0>"),
        (query([F.replace("[2]", "[99999,99999]")], []), "limit"),
        (query([F.replace("[2]", "[0]")], []), "empty"),
        (query([F.replace("[2]", str([1] * 65))], []), "64 axes"),
        pytest.param(query([F], [f"(<= P[{' ' * 10**6},] 0.0)"]), "neither a number", id="a long blank in an index"),
        (query([F], ["(<= (* U U) 0.0)"]), "nonlinear"),
    ],
)
def test_other_refusals(text, said):
    with pytest.raises(InputError, match=said):
        parse_query(text)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be"])
@pytest.mark.parametrize("end", ["\r\n", "\r", " \n\n\t"])
def test_the_way_of_saving_makes_no_difference(tmp_path, encoding, end):
    text = "; a comment\n" + query(NETWORKS, ["(<= A[1,2] 0.5)", "(or (> Z B) (<= Y[0,1] -1.0))"])
    spaced = text.replace("A[1,2]", "A [ 1 , 2 ]").replace("(", "( ").replace("\n", end)
    (tmp_path / "q.vnnlib").write_bytes(("\ufeff" * encoding.endswith("be") + spaced).encode(encoding))
    read = read_property(tmp_path / "q.vnnlib")
    assert (read.formula, read.networks) == parse_query(text)
