"""HiGHS as a back end."""

import highspy
import numpy as np

from verifier.clock import Clock
from verifier.milp.interface import GAP, ITERATIONS, LP_TOLERANCE, Estimate, Model, Optimum
from verifier.theory.lp import Basis

Status = highspy.HighsModelStatus

# On these models strong branching, sub-MIPs and cuts below the root cost many times what they save.
PLAIN_BRANCHING: dict[str, bool | float] = {
    "mip_pscost_minreliable": 0,
    "mip_allow_cut_separation_at_nodes": False,
    "mip_allow_restart": False,
    "mip_detect_symmetry": False,
    "mip_heuristic_effort": 0.0,
    **{f"mip_heuristic_run_{name}": False for name in ("feasibility_jump", "rins", "rens", "root_reduced_cost")},
}


class HighsModel:
    def __init__(self, model: Model, clock: Clock) -> None:
        self.highs, self.clock = highspy.Highs(), clock
        self.set(
            output_flag=False, threads=1, presolve="off", small_matrix_value=1e-12
        )  # the models are small and dense
        (height, width), (row, column) = model.matrix.shape, model.matrix.nonzero()
        self.columns, self.iterations = np.arange(width, dtype=np.int32), ITERATIONS * (height + width)
        starts = row.searchsorted(np.arange(height + 1)).astype(np.int32)
        sides = np.where(np.arange(height) < model.equations, model.sides, -np.inf), model.sides
        entries = starts, column.astype(np.int32), model.matrix[row, column]
        by_rows, minimum, whole = 2, 1, (self.columns >= width - model.integers).astype(np.int32)
        arrays: list[np.ndarray] = [model.cost, model.low, model.high, *sides, *entries, whole]
        self.highs.passModel(width, height, len(row), by_rows, minimum, 0.0, *arrays)

    def set(self, **options: bool | float | str) -> None:
        for name, value in options.items():
            self.highs.setOptionValue(name, value)

    def run(self, **options: bool | float | str) -> highspy.HighsModelStatus:
        self.set(
            time_limit=self.highs.getRunTime() + max(self.clock.left(), 0.0), **options
        )  # its clock never restarts
        self.highs.run()
        self.clock.check()
        return self.highs.getModelStatus()

    def rebound(self, low: np.ndarray, high: np.ndarray) -> None:
        self.highs.changeColsBounds(len(self.columns), self.columns, low, high)

    def solve_lp(self) -> Optimum | None:
        status = self.run(
            solver="simplex",
            simplex_iteration_limit=self.iterations,
            primal_feasibility_tolerance=LP_TOLERANCE,
            dual_feasibility_tolerance=LP_TOLERANCE,
        )
        if status != Status.kOptimal:
            return None
        solution = self.highs.getSolution()
        return Optimum(np.array(solution.col_value), -np.array(solution.row_dual))

    def basis(self) -> Basis:
        basis = self.highs.getBasis()
        rows, columns = (np.array([*map(int, side)], int) for side in (basis.row_status, basis.col_status))
        basic, upper = int(highspy.HighsBasisStatus.kBasic), int(highspy.HighsBasisStatus.kUpper)
        return Basis.of(rows != basic, columns == basic, columns == upper)

    def solve_milp(self, nodes: int) -> Estimate:
        status = self.run(mip_max_nodes=nodes, mip_abs_gap=GAP, mip_rel_gap=0.0, **PLAIN_BRANCHING)
        if status == Status.kInfeasible:
            return Estimate(np.inf)
        if status not in (Status.kOptimal, Status.kSolutionLimit):  # which is how it reports the limit on nodes
            return Estimate()
        solution = self.highs.getSolution()
        point = np.array(solution.col_value) if solution.value_valid else None
        return Estimate(self.highs.getInfo().mip_dual_bound, point)
