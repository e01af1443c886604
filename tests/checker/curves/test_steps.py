"""What the steps accept and reject on curves, at jumps, and at the edges of domains."""

from decimal import Decimal

import numpy as np
import pytest

from checker.arithmetic.rational import Rational
from checker.errors import Rejected
from checker.maps.linear import Dense, Scale, Sparse
from checker.report import Outcome
from checker.statement.graph import Block, Graph, Term
from checker.witness import violates
from tests.certificates import (
    WIRE,
    batch,
    bounds,
    check_document,
    document,
    fold,
    instance,
    offsets,
    pack,
    refute,
    shave,
    split,
    splits,
    sums,
    table,
    tighten,
    y,
)
from tests.checker.curves.functions import FUNCTIONS, A, box_of, chain, mp, problem, replayed, tangents
from tests.models import Net

ONE = [[1]], [0]


def less_line(activation, slope):
    """y = f(x) - slope * x. The variables are x, z and y."""
    blocks = chain((*ONE, activation), ONE).blocks
    line = Term(0, Dense(1, 1), np.array([[-slope]], float))
    return Graph((*blocks[:2], Block("z2", 1, (*blocks[2].terms, line), np.zeros(1))))


def failure(question, steps):
    """None if the steps prove it."""
    try:
        replayed(question, steps).finish()
    except Rejected as error:
        return f"{error.rule}: {error.reason}"
    return None


def assert_least(graph, box, steps, least, margin):
    """The steps prove that the output is above least - margin, and not that it is above the least."""
    assert failure(problem(graph, box, "<=", mp.nstr(least - margin, 70)), steps) is None
    assert "not contradictory" in failure(problem(graph, box, "<=", mp.nstr(least + mp.ldexp(1, -200), 70)), steps)


# A box, a slope, and the point at which f(x) - slope * x is least.
LEAST = {
    A.SIGN: ((0, 1), -1, 0),
    A.FLOOR: ((1, 2.5), 0.25, 2 - mp.ldexp(1, -300)),
    A.SIGMOID: ((-4, 1), 0.1875, -mp.log(3)),
    A.SOFTPLUS: ((-4, 3), 0.25, -mp.log(3)),
    A.ERF: ((-3, 0.5), 0.5, -mp.sqrt(mp.log(4 / mp.sqrt(mp.pi)))),
    A.EXP: ((-2, 3), 2, mp.log(2)),
    A.SIN: ((-3, 1.5), 0.5, -mp.pi / 3),
    A.COS: ((0, 6), 0.5, 7 * mp.pi / 6),
    A.SQUARE: ((-1, 2), 1, 0.5),
    A.CUBE: ((-1, 2), 3, 1),
    A.RECIPROCAL: ((0.125, 2), -4, 0.5),
    A.SQRT: ((0, 9), 0.5, 9),
    A.LOG: ((0.5, 4), 0.5, 0.5),
}


@pytest.mark.parametrize("activation", FUNCTIONS)
def test_a_sum_reaches_the_least_value_and_no_further(activation):
    box, slope, point = LEAST[activation]
    graph, least = less_line(activation, slope), FUNCTIONS[activation](mp.mpf(point)) - slope * point
    assert_least(graph, [box], [batch([0], refute=sums(tangents=tangents({1: [slope]})))], least, 1e-5)
    assert_least(graph, [box], [refute(0, {0: 1}, z1=[slope], z2=[1])], least, 1e-35)


def test_the_default_slope_is_the_chords():
    """x^2 - x on [-1, 2], whose chord has a slope of 1. An offset moves the multiplier, and is paid on the box."""
    assert_least(less_line(A.SQUARE, 1), [(-1, 2)], [batch([0], refute=sums())], mp.mpf(-0.25), 1e-5)
    step = batch([0], refute=sums(offsets=offsets((0, 1, 0.5))))
    assert_least(less_line(A.SQUARE, 1), [(-1, 2)], [step], mp.mpf(-1.75), 1e-5)


def test_a_product_takes_a_slope_for_each_operand():
    """a * b on [1, 2] x [3, 5]. The middles lose a quarter of the box's area, and the lower ends nothing."""
    graph, box = chain((np.eye(2), [0, 0], A.PRODUCT), ([[1, 7]], [0])), [(1, 2), (3, 5)]
    assert_least(graph, box, [batch([0], refute=sums())], mp.mpf(2), 1e-5)
    assert_least(graph, box, [batch([0], refute=sums(tangents=tangents({2: [3], 3: [1]})))], mp.mpf(3), 1e-5)
    assert_least(graph, box, [refute(0, {0: 1}, z1=[3, 1], z2=[1])], mp.mpf(3), 1e-50)
    assert "one operand" in failure(problem(graph, box, "<=", 0), [fold(0, [0, 1, 2, 4])])
    assert failure(problem(graph, box, "<=", 0), [fold(0, [0, 1, 2, 3, 4]), batch([0], refute=sums())]) is None


@pytest.mark.parametrize(
    ("activation", "box", "slope", "least"),
    [
        (A.SQUARE, (-1, 2), 1, "-0.25"),
        (A.CUBE, (0, 2), 3, -2),
        (A.RECIPROCAL, (0.125, 2), -9, 6),
        (A.EXP, (-1, 1), 1, 1),
    ],
)
def test_a_written_sum_decides_a_rational_tie(activation, box, slope, least):
    graph, steps = less_line(activation, slope), [refute(0, {0: 1}, z1=[slope], z2=[1])]
    assert failure(problem(graph, [box], "<", least), steps) is None
    assert "not contradictory" in failure(problem(graph, [box], "<=", least), steps)


def test_a_coefficient_that_rounds_to_zero_is_paid_for():
    """The second square adds up to 2^-6."""
    graph = chain((np.eye(2), [0, 0], A.SQUARE), ([[1, 2.0**-26]], [0]))
    question = problem(graph, [(0, 0), (0, 1024)], ">=", 2.0**-6)
    assert "not contradictory" in failure(question, [batch([0], refute=sums())])


BAD_TANGENTS = {
    "for an input": (tangents({0: [1]}), "neither a curve's"),
    "for no variable": (tangents({3: [1]}), "does not exist"),
    "infinite": (tangents({1: [np.inf]}), "not finite"),
    "for two sums": (tangents({1: [1, 1]}), "malformed"),
}


@pytest.mark.parametrize(("given", "reason"), **table(BAD_TANGENTS))
def test_bad_tangents_are_rejected(given, reason):
    assert reason in failure(
        problem(less_line(A.EXP, 1), [(0, 1)], "<=", -9), [batch([0], refute=sums(tangents=given))]
    )


@pytest.mark.parametrize("activation", [A.SIGN, A.FLOOR])
def test_a_closed_split_does_not_separate_a_jump(activation):
    """The step is 0 at 0, so neither child may take it for 1 or for -1."""
    graph = chain((*ONE, activation), (*ONE, A.SQUARE), ONE)
    steps = [split(0, "z1", 0, 0, [1, 2]), batch([1, 2], intervals=True, stay=pack([0, 1]))]
    replay = replayed(problem(graph, [(-1, 1)], "<=", 0), steps)
    assert [box_of(replay, node)[0][-1] for node in (1, 2)] == [0, 0]


def test_whole_numbers_round_inward():
    """floor(x) is never strictly between 1 and 2. The variables are x, z, k, k - 3/2 and y."""
    graph = chain((*ONE, A.FLOOR), (*ONE, A.INTEGER), ([[1]], [-1.5], A.SQUARE), ONE)
    question, leaves = problem(graph, [(0, 3.5)], "<=", "0.2"), batch([1, 2], intervals=True, refute=sums([0, 1]))
    for step in split(0, "z2", 0, "1.5", [1, 2]), batch([0], split=splits((0, 2, 1.5, 1, 2))):
        replay = replayed(question, [step])
        assert [[end[2] for end in box_of(replay, node)] for node in (1, 2)] == [[0, 1], [2, 3]]
    assert box_of(replayed(question, [shave(0, (2, "upper", 2.5, 1))]), 0)[1][2] == 2
    leaves["refute"]["tangents"] = tangents({3: [0, 0]})
    assert failure(question, [split(0, "z2", 0, "1.5", [1, 2]), leaves]) is None
    assert "not contradictory" in failure(question, [split(0, "z2", 0, 1, [1, 2]), leaves])


def harmless(activation):
    """y = 0 * f(x), so that only the domain stands in the way of any proof."""
    return chain((*ONE, activation), ([[0]], [0]))


ATTEMPTS = {
    "packed": [batch([0], intervals=True, refute=sums())],
    "written": [refute(0, {0: 1}, z2=[1])],
    "tightened": [tighten(0, "z2", 0, "upper"), batch([0], tighten=[bounds([2], [1, 1])], refute=sums())],
    "clipped": [batch([0], refute=sums(clip=True), stay=pack([0])), batch([0], intervals=True, refute=sums())],
    "folded": [batch([0], intervals=True, stay=pack([0])), fold(0, [0, 2]), batch([0], refute=sums())],
    "split at 0": [split(0, "z1", 0, 0, [1, 2]), batch([1, 2], intervals=True, refute=sums([0, 1]))],
    "with a bounded output": [
        shave(0, (2, "upper", 0, 1), (2, "lower", 0, 2)),
        batch([0, 1, 2], refute=sums([0, 1, 2])),
    ],
}


@pytest.mark.parametrize("steps", **table(ATTEMPTS))
@pytest.mark.parametrize(
    ("activation", "box"),
    [(A.RECIPROCAL, (-1, 1)), (A.RECIPROCAL, (0, 1)), (A.LOG, (0, 1)), (A.SQRT, (-1e-300, 1)), (A.EXP, (0, 1e6))],
)
def test_nothing_is_proved_of_a_model_that_is_undefined_or_overflows(activation, box, steps):
    assert f"domain of {activation}" in failure(problem(harmless(activation), [box], ">=", 1), steps)


@pytest.mark.parametrize("name", ["packed", "written", "tightened", "clipped", "folded"])
@pytest.mark.parametrize("activation", [A.RECIPROCAL, A.LOG, A.SQRT, A.EXP])
def test_the_same_steps_prove_it_inside_the_domain(activation, name):
    assert failure(problem(harmless(activation), [(0.5, 1)], ">=", 1), ATTEMPTS[name]) is None


def test_a_file_that_divides_by_zero_in_the_region_is_not_proved(tmp_path):
    """sigmoid(1 / x) is below 2 wherever it is defined."""
    net = Net()
    net.op("Sigmoid", net.op("Div", [1.0], net.input(1, 1)))
    model, steps, outcomes = net.save(tmp_path / "quotient.onnx"), [batch([0], intervals=True, refute=sums())], []
    for box in (1, 2), (0, 2):
        _, property = instance(WIRE, y(">=", 2), box=[box]).write(tmp_path)
        report = check_document(document(model, property, steps))
        outcomes.append((report.outcome, "domain of reciprocal" in (report.reason or "")))
    assert outcomes == [(Outcome.PROVED, False), (Outcome.REJECTED, True)]


# y = 1 / (x - x + 1/2), whose divisor the intervals on [-1, 1] put in [-3/2, 5/2]. It is variable 3.
HIDDEN = problem(chain(([[1], [1]], [0, 0]), ([[1, -1]], [0.5], A.RECIPROCAL), ONE), [(-1, 1)], ">=", 3)


def test_later_boxes_are_unbounded_until_a_node_shows_the_domain():
    assert [end[-1] for end in box_of(replayed(HIDDEN, []), 0)] == [-np.inf, np.inf]
    assert failure(HIDDEN, [batch([0], intervals=True, tighten=[bounds([3], [1, 1])], refute=sums())]) is None
    assert "unbounded" in failure(HIDDEN, [batch([0], tighten=[bounds([3], [1, 1])], refute=sums())])


def test_a_node_outside_the_domain_does_not_spoil_its_batch():
    cut = split(0, "X", 0, "0.9", [1, 2])
    replay = replayed(HIDDEN, [cut, batch([1, 2], intervals=True, refute=sums([0, 1], clip=True), stay=pack([0]))])
    low, high = box_of(replay, 1)
    assert (replay.leaves, len(replay.open), low[0], low[-1], high[-1]) == (1, 1, -1, -np.inf, np.inf)


@pytest.mark.parametrize("weight", [1, 1 / 3, 1e-9])
def test_a_sum_of_squares_stays_at_zero(weight):
    """Beside a square that is far from 0, and through one more linear block."""
    squares = np.eye(3), [0, 0.1, 1e5], A.SQUARE
    graph = chain(
        squares, ([[weight, 0.7, 0], [0, 0.3, 0.9]], [0, 0]), (np.eye(2) / 7, [0, 0], A.SQRT), ([[1, 0]], [0])
    )
    question = problem(graph, [(-1, 1)] * 3, "<=", -1)
    assert box_of(replayed(question, []), 0)[0][8] == 0
    assert failure(question, [batch([0], refute=sums(tangents=tangents({8: [0]})))]) is None


def test_a_sum_of_exponentials_stays_above_zero():
    graph = chain((np.eye(2), [0, 0], A.EXP), ([[1, 0.3]], [0], A.RECIPROCAL), ONE)
    low, high = box_of(replayed(problem(graph, [(-5, 60), (-80, 80)], ">=", 0), []), 0)
    assert low[4] == pytest.approx(np.exp(-5)) and high[5] == pytest.approx(np.exp(5), rel=1e-5)


def test_a_row_that_subtracts_or_reads_a_negative_value_is_not_raised():
    graph = chain((np.eye(2), [0, 0]), ([[1, 0], [0, -1], [0, 1]], [0, 0, 0], A.SQRT), ([[1, 1, 1]], [0]))
    assert box_of(replayed(problem(graph, [(-1, 1), (2, 3)], ">=", 0), []), 0)[0][4:7].tolist() == [-1, -3, 2]


def test_a_sparse_sum_does_not_pay_for_the_rest_of_a_wide_block():
    width, first = 20_000, np.zeros(1, int)
    spread = Term(0, Sparse(1, width, np.zeros(width, int), np.arange(width)), np.ones(width))
    blocks = [Block("X", 1, (), np.zeros(1)), Block("z1", width, (spread,), np.zeros(width), A.SQUARE)]
    blocks.append(Block("z2", width, (Term(1, Scale(width), np.ones(width)),), np.zeros(width)))
    blocks.append(Block("z3", 1, (Term(2, Sparse(width, 1, first, first), np.ones(1)),), np.zeros(1)))
    step = batch([0], refute=sums(tangents=tangents({1: [0.3]})))
    assert_least(Graph(tuple(blocks)), [(-1, 2)], [step], -0.3 - mp.mpf(np.float32(0.3).item()) ** 2 / 4, 1e-5)


WITNESSES = {
    "a division by 0": (harmless(A.RECIPROCAL), 0, ">=", 0, False),
    "a root of a negative number": (harmless(A.SQRT), "-1e-400", ">=", 0, False),
    "the logarithm of 0": (harmless(A.LOG), 0, ">=", 0, False),
    "past all floats": (harmless(A.SIN), "1e400", ">=", 0, False),
    "the root of 0": (harmless(A.SQRT), 0, ">=", 0, True),
    "a tie at a rational root": (less_line(A.SQRT, 0), "0.09", ">=", "0.3", True),
    "a strict one": (less_line(A.SQRT, 0), "0.09", ">", "0.3", False),
    "a tie at a half": (less_line(A.SIGMOID, 0), 0, ">=", "0.5", True),
    "a sign of exactly 0": (chain(([[10]], [-1], A.SIGN), (*ONE, A.SQUARE), ONE), "0.1", "<=", 0, True),
    "a floor at its jump": (chain(([[10]], [0], A.FLOOR), (*ONE, A.INTEGER), ONE), "0.3", ">=", 3, True),
    "not below its jump": (chain(([[10]], [0], A.FLOOR), (*ONE, A.INTEGER), ONE), "0.3", "<", 3, False),
    "a tie at an irrational value": (chain((*ONE, A.EXP), (*ONE, A.LOG), ONE), 1, ">=", 1, False),
    "a far sine": (less_line(A.SIN, 0), 10**22, "<", "-0.85", True),
}


@pytest.mark.parametrize(("graph", "x", "comparison", "limit", "confirmed"), **table(WITNESSES))
def test_witnesses(graph, x, comparison, limit, confirmed):
    point = Rational.of_decimals([Decimal(x)])
    assert violates(problem(graph, [(x, x)], comparison, limit), point)[0] is confirmed
