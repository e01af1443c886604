"""Solves a Program in floats, on either back end."""

import numpy as np

from verifier.milp.backends import Backends
from verifier.milp.interface import Loaded, Model
from verifier.theory.lp import Basis, Floats, Program, Solution


def solve_in_floats(backends: Backends, program: Program[Floats]) -> Solution[Floats] | None:
    """An answer up to tolerances, which cannot tell strict rows from others. None if the solver fails."""
    # Tolerances are absolute and boxes can be tiny, so each column is mapped to [-1, 1] and each row scaled to 1.
    low, high, soft = program.low.ints, program.high.ints, program.soft
    middle, radius = low / 2 + high / 2, high / 2 - low / 2
    matrix, constants = program.matrix.ints * radius, program.constants.ints + program.matrix.ints @ middle
    reach = abs(matrix[soft]).sum(1)
    least, most = ((constants[soft] + side * reach).max() if soft.any() else -1.0 for side in (-1, 1))
    centre, unit = (least + most) / 2, (most - least) / 2 or abs(most) or 1.0
    rows = np.column_stack([matrix, -unit * soft, constants - centre * soft])
    if not np.isfinite(rows).all():
        return None
    scale = abs(rows).max(1)
    scale[scale == 0] = 1
    rows /= scale[:, None]
    lp, point = least_t(backends, rows), None
    if optimum := lp.solve_lp():
        if not soft.any() or centre + unit * optimum.point[-1] <= 0:
            point = Floats(np.clip(middle + radius * optimum.point[:-1], low, high))
    else:  # the hard rows contradict each other, and the duals of their least violation say how
        rows[:, -2] = -1
        rows[soft] = 0
        lp = least_t(backends, rows)
        if not (optimum := lp.solve_lp()):
            return None
    basis = lp.basis()
    basic, upper = ([column for column in columns if column < len(low)] for columns in (basis.basic, basis.upper))
    return Solution(point, Floats(np.maximum(optimum.multipliers, 0) / scale), Basis(basis.tight, basic, upper))


def least_t(backends: Backends, rows: np.ndarray) -> Loaded:
    """The LP that minimises t subject to rows @ (v, t, 1) <= 0 and |v| <= 1."""
    width = rows.shape[1] - 1
    cost, low, high = np.zeros(width), np.full(width, -1.0), np.ones(width)
    cost[-1], low[-1], high[-1] = 1, -2, width + 2
    return backends.load(Model(cost, low, high, rows[:, :-1], -rows[:, -1]))
