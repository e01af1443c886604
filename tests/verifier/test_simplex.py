import numpy as np
import pytest

from checker.arithmetic.rational import Rational
from tests.oracle import feasible
from verifier.clock import Clock, Timeout
from verifier.milp.backends import Backends
from verifier.theory.lp import Basis, Floats, Program, times
from verifier.theory.scaled import solve_in_floats
from verifier.theory.simplex import decide


def random_program(random):
    """Small integers make ties and degenerate vertices common."""
    height, width = random.integers(0, 7), random.integers(1, 4)
    soft, low = random.random(height) < 0.6, random.integers(-3, 1, width)
    return Program(
        Rational(random.integers(-2, 3, (height, width)).astype(object), 3),
        Rational(random.integers(-2, 2, height).astype(object), 3),
        soft,
        soft & (random.random(height) < 0.4),
        Rational.of(low),
        Rational.of(low + random.integers(0, 5, width)),
    )


def has_point(program):
    rows = np.column_stack([program.matrix.ints, program.constants.ints]).tolist()
    units = np.eye(len(program.low.ints), dtype=int).astype(object)
    walls = [(*unit, -high) for unit, high in zip(units, program.high.ints, strict=True)]
    walls += [(*-unit, low) for unit, low in zip(units, program.low.ints, strict=True)]
    return feasible([*((wall, False) for wall in walls), *zip(map(tuple, rows), program.strict.tolist(), strict=True)])


def start(kind, program, random):
    if kind == "cold":
        return None
    if kind == "nonsense":
        height, width = program.matrix.shape
        return Basis(*(np.flatnonzero(random.random(size) < 0.6).tolist() for size in (height, width, width)))
    matrix, constants, low, high = map(Floats.of, (program.matrix, program.constants, program.low, program.high))
    return solve_in_floats(
        Backends(kind, Clock()), Program(matrix, constants, program.soft, program.strict, low, high)
    ).basis


@pytest.mark.parametrize("kind", ["cold", "nonsense", "highs", "gurobi"])
def test_each_answer_carries_its_proof(kind):
    if kind == "gurobi":
        pytest.importorskip("gurobipy")
    random = np.random.default_rng(0)
    for _ in range(500):
        program = random_program(random)
        solution = decide(program, Clock(5), start(kind, program, random))
        point, multipliers = solution.point, solution.multipliers
        assert (point is not None) == has_point(program)
        if point is not None:
            values = (times(program.matrix, point) + program.constants).ints
            assert np.where(program.strict, values < 0, values <= 0).all()
            assert min(*(point - program.low).ints, *(program.high - point).ints) >= 0
        else:
            left = times(multipliers, program.matrix)
            corner = Rational(np.where(left.ints > 0, program.low.ints, program.high.ints))
            least = (times(left, corner) + times(multipliers, program.constants)).ints
            assert (multipliers.ints >= 0).all()
            assert least > 0 or (least == 0 and multipliers.ints[program.strict].any())


def test_it_stops_on_time():
    with pytest.raises(Timeout):
        decide(random_program(np.random.default_rng(0)), Clock(0))
