"""Gurobi as a back end."""

import math

import gurobipy
import numpy as np
from gurobipy import GRB

from verifier.clock import Clock
from verifier.milp.interface import GAP, ITERATIONS, LP_TOLERANCE, Estimate, Model, Optimum
from verifier.theory.lp import Basis


class Licence:
    def __init__(self) -> None:
        """Raises GurobiError if there is none."""
        self.environment = gurobipy.Env(params={"OutputFlag": 0, "Threads": 1})
        self.admitted, self.refused = 0, math.inf

    def admits(self, size: int) -> bool:
        """A model with so many rows and columns. Gurobi only tells when it solves one, so it is given an empty one."""
        if self.admitted < size < self.refused:
            with gurobipy.Model(env=self.environment) as probe:
                for _ in range(size):
                    probe.addLConstr(probe.addVar(), GRB.LESS_EQUAL, 0)
                try:
                    probe.optimize()
                    self.admitted = size
                except gurobipy.GurobiError:
                    self.refused = size
        return size <= self.admitted


class GurobiModel:
    def __init__(self, model: Model, clock: Clock, licence: Licence) -> None:
        self.model, self.clock = gurobipy.Model(env=licence.environment), clock
        width = len(model.cost)
        kinds = [GRB.CONTINUOUS] * (width - model.integers) + [GRB.INTEGER] * model.integers
        low, high, cost = (part.tolist() for part in (model.low, model.high, model.cost))
        self.columns = [*self.model.addVars(range(width), lb=low, ub=high, obj=cost, vtype=kinds).values()]
        self.rows = []
        for k, (row, side) in enumerate(zip(model.matrix, model.sides.tolist(), strict=True)):  # matrices need SciPy
            (used,) = row.nonzero()
            terms = gurobipy.LinExpr(row[used].tolist(), [self.columns[column] for column in used])
            self.rows.append(self.model.addLConstr(terms, GRB.EQUAL if k < model.equations else GRB.LESS_EQUAL, side))

    def run(self, **parameters: float) -> int:
        for name, value in {"TimeLimit": max(self.clock.left(), 0.0), **parameters}.items():
            self.model.setParam(name, value)
        self.model.optimize()
        if self.model.Status == GRB.INTERRUPTED:  # it takes the signal for itself
            raise KeyboardInterrupt
        self.clock.check()
        return self.model.Status

    def read(self, attribute: str, parts: list) -> np.ndarray:
        return np.array(self.model.getAttr(attribute, parts))

    def rebound(self, low: np.ndarray, high: np.ndarray) -> None:
        self.model.setAttr("LB", self.columns, low.tolist())
        self.model.setAttr("UB", self.columns, high.tolist())

    def solve_lp(self) -> Optimum | None:
        status = self.run(
            Method=GRB.METHOD_DUAL,
            Presolve=0,
            IterationLimit=ITERATIONS * (len(self.rows) + len(self.columns)),
            FeasibilityTol=LP_TOLERANCE,
            OptimalityTol=LP_TOLERANCE,
        )
        return Optimum(self.read("X", self.columns), -self.read("Pi", self.rows)) if status == GRB.OPTIMAL else None

    def basis(self) -> Basis:
        rows, columns = self.read("CBasis", self.rows), self.read("VBasis", self.columns)
        return Basis.of(rows != GRB.BASIC, columns == GRB.BASIC, columns == GRB.NONBASIC_UPPER)

    def solve_milp(self, nodes: int) -> Estimate:
        status = self.run(NodeLimit=nodes, MIPGapAbs=GAP, MIPGap=0)
        if status in (GRB.INFEASIBLE, GRB.INF_OR_UNBD):
            return Estimate(math.inf)
        if status not in (GRB.OPTIMAL, GRB.NODE_LIMIT):
            return Estimate()
        return Estimate(self.model.ObjBound, self.read("X", self.columns) if self.model.SolCount else None)
