from decimal import Decimal

import numpy as np
import pytest

from checker.statement.region import inhabits
from tests.verifier.test_endgame import read, solve
from verifier.clock import Clock
from verifier.search.region import find_input

LAYERS = [([[1, -1]], [0]), ([[1]], [0])]
SQUARE = [(0, 1), (0, 1)]
TINY = Decimal("1e-40")


def x(comparison, first, second, constant):
    return comparison, [first, second, 0], constant


def settle(problem):
    """Whether the region is inhabited, shown either way."""
    point = find_input(problem, Clock(10))
    assert isinstance(solve(problem, inputs_only=True), list) if point is None else inhabits(problem.formula, point)
    return point is not None


@pytest.mark.parametrize(
    ("parts", "inhabited"),
    [
        ([(">", [0, 0, 1], 100)], True),
        ([x(">", 1, 0, 0), x("<", 1, 0, TINY)], True),
        ([x(">", 1, 0, 1)], False),
        ([x(">=", 1, 0, 2)], False),
        ([x(">=", 1, 1, 2)], True),
        ([x(">", 1, 1, 2)], False),
        ([x("=", 3, 0, 1), x("=", 1, 7, 1)], True),
        ([x("=", 1, -1, 0), x(">", 1, 1, 0), x("<", 1, 2, TINY)], True),
        ([x("=", 1, -1, 0), x("<", 3, 0, 1), x(">=", 0, 3, 1)], False),
        ([("or", [x("<", 1, 1, 0), x(">", 1, 1, 2)])], False),
        ([("or", [x("<", 1, 1, 0), (">", [0, 0, 1], 100)])], True),
        ([("or", [])], False),
    ],
)
def test_constraints_on_inputs_are_exact(tmp_path, parts, inhabited):
    assert settle(read(tmp_path, LAYERS, SQUARE, ("and", parts))) == inhabited


def test_only_the_last_of_many_boxes_is_inhabited(tmp_path):
    boxes = [("and", [x(">=", 1, 0, k), x("<=", 1, 0, k), x("<=", 0, 1, k)]) for k in range(3000)]
    problem = read(tmp_path, LAYERS, [(0, 3000), (2999, 3000)], ("or", boxes))
    assert find_input(problem, Clock(10)).ratios() == [(2999, 1), (2999, 1)]


def test_disjunctions_are_not_multiplied_out(tmp_path):
    size = 24
    units = np.eye(size, size + 1, dtype=int).tolist()
    free = [("or", [(">=", unit, 0.75), ("=", unit, 0.25)]) for unit in units]
    impossible = ("or", [(">", [1] * size + [0], size + k) for k in range(3)])
    assert not settle(read(tmp_path, [([[1] * size], [0])], [(0, 1)] * size, ("and", [*free, impossible])))


@pytest.mark.parametrize("comparison", ["<", "="])
def test_many_dense_constraints(tmp_path, comparison):
    random = np.random.default_rng(0)
    matrix, inside = random.integers(-9, 10, (20, 30)), random.integers(1, 10, 30)
    atoms = [(comparison, [*row.tolist(), 0], int(row @ inside)) for row in matrix]
    assert settle(read(tmp_path, [([[1] * 30], [0])], [(0, 10)] * 30, ("and", atoms)))
