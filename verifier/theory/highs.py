"""HiGHS as the solver of linear programs."""

from functools import cached_property
from typing import Any

import numpy as np

from verifier.clock import Clock
from verifier.theory.lp import Basis, Floats, Program, Solution

OPTIONS: dict[str, bool | float | str] = {
    "output_flag": False,
    "presolve": "off",  # the programs are small and dense
    "solver": "simplex",
    "primal_feasibility_tolerance": 1e-9,
    "dual_feasibility_tolerance": 1e-9,
    "small_matrix_value": 1e-12,
}


class Highs:
    @cached_property
    def highs(self) -> Any:
        import highspy  # most runs never get here

        highs = highspy.Highs()
        for name, value in OPTIONS.items():
            highs.setOptionValue(name, value)
        return highs

    def __call__(self, program: Program[Floats], clock: Clock) -> Solution[Floats] | None:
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
        if feasible := self.minimise(rows, clock):
            values = np.array(self.highs.getSolution().col_value)
            feasible = not soft.any() or centre + unit * values[-1] <= 0
        else:  # the hard rows contradict each other, and the duals of their least violation say how
            rows[:, -2] = -1
            rows[soft] = 0
            if not self.minimise(rows, clock):
                return None
        multipliers = np.maximum(-np.array(self.highs.getSolution().row_dual), 0) / scale
        point = Floats(np.clip(middle + radius * values[:-1], low, high)) if feasible else None
        return Solution(point, Floats(multipliers), self.basis())

    def minimise(self, rows: np.ndarray, clock: Clock) -> bool:
        """Minimises t subject to rows @ (v, t, 1) <= 0 and |v| <= 1. Says whether it found the optimum."""
        highs, matrix = self.highs, rows[:, :-1]
        height, width = matrix.shape
        cost, low, high = np.zeros(width), np.full(width, -1.0), np.ones(width)
        cost[-1], low[-1], high[-1] = 1, -2, width + 2
        row, column = matrix.nonzero()
        starts = row.searchsorted(np.arange(height + 1)).astype(np.int32)
        by_rows, minimum, continuous = 2, 1, np.zeros(width, np.int32)
        sizes, sides = (width, height, len(row)), (np.full(height, -np.inf), -rows[:, -1])
        entries = starts, column.astype(np.int32), matrix[row, column]
        highs.passModel(*sizes, by_rows, minimum, 0.0, cost, low, high, *sides, *entries, continuous)
        highs.setOptionValue("time_limit", highs.getRunTime() + max(clock.left(), 0.0))  # its clock never restarts
        highs.run()
        clock.check()
        return bool(highs.getModelStatus().name == "kOptimal")

    def basis(self) -> Basis:
        from highspy import HighsBasisStatus

        basis = self.highs.getBasis()
        rows, columns = (np.array([*map(int, side)], int) for side in (basis.row_status, basis.col_status[:-1]))
        basic, upper = int(HighsBasisStatus.kBasic), int(HighsBasisStatus.kUpper)
        return Basis(*(np.flatnonzero(flags).tolist() for flags in (rows != basic, columns == basic, columns == upper)))
