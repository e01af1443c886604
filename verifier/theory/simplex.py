"""The dual simplex method in integers, for the ties that floats cannot decide.

Pivots are fraction-free (Bareiss) and follow Bland's rule. Every variable has two finite bounds, so any basis is
dual feasible once each nonbasic variable sits at the right one: a float solver's basis needs no repair.
"""

import math
from dataclasses import replace

import numpy as np

from checker.arithmetic.rational import Rational
from verifier.clock import Clock, GiveUp
from verifier.theory.lp import Basis, Program, Solution

MAX_BITS = 1 << 17  # of the determinant, so that the multipliers fit in a certificate
MAX_TABLEAU_BITS = 1 << 30


def decide(program: Program[Rational], clock: Clock, start: Basis | None = None) -> Solution[Rational]:
    """The exact answer, strict rows included. Raises GiveUp if the numbers grow too large."""
    solution, tie = Simplex(program, clock).solve(start)
    if tie and program.strict.any() and not solution.multipliers.ints[program.strict].any():
        # The other rows leave no room, but the strict ones may have some.
        solution, tie = Simplex(replace(program, soft=program.strict), clock).solve(solution.basis)
    return replace(solution, point=None) if tie and program.strict.any() else solution


class Simplex:
    """Minimises the largest soft row, t. The variables are the columns, then t, then the rows' linear parts.

    Each place of the tableau holds a nonbasic variable. Only basic columns have their rows of it stored.
    """

    def __init__(self, program: Program[Rational], clock: Clock) -> None:
        low, high = Rational.common([program.low, program.high])
        matrix, constants = Rational.common([program.matrix, program.constants])
        rows, soft = np.column_stack([matrix.ints, constants.ints * low.denominator]), program.soft
        self.divisors = np.array([math.gcd(*row) or 1 for row in rows], object)
        self.divisors[soft] = math.gcd(*rows[soft].flat) or 1  # they share t, and so their unit
        rows //= self.divisors[:, None]
        # The bounds on t, and the rows' lower bounds, are out of reach inside the box.
        reach = abs(rows) @ np.append(np.maximum(abs(low.ints), abs(high.ints)), 1) + 1
        limit = max(reach[soft], default=1)
        self.matrix = np.column_stack([rows[:, :-1], (-1 * soft).astype(object)])
        self.low = np.array([*low.ints, -limit, *(-reach - limit)], object)
        self.high = np.array([*high.ints, limit, *-rows[:, -1]], object)
        self.clock, self.unit, self.width = clock, low.denominator, self.matrix.shape[1]
        self.nonbasic, self.upper = np.arange(self.width), np.zeros(self.width, bool)
        self.tableau: dict[int, np.ndarray] = {}  # column = its row @ the nonbasic variables / determinant
        self.determinant = 1

    def solve(self, start: Basis | None) -> tuple[Solution[Rational], bool]:
        """Also says whether the least t is exactly 0."""
        if start is not None:
            self.install(start)
        t = self.width - 1
        costs = self.row(t)
        self.upper = np.where(costs == 0, self.upper, costs < 0)
        while True:
            self.clock.check()
            values, costs = self.values(), self.row(t)
            if values[t] > 0:  # it never falls again
                return self.solution(None, -costs), False
            above = values > self.high * self.determinant
            violated = np.flatnonzero(above | (values < self.low * self.determinant))
            if not len(violated):
                return self.solution(Rational(values[:t], self.determinant * self.unit), -costs), values[t] == 0
            leaving = int(violated[0])
            row = self.row(leaving)
            excess = row if above[leaving] else -row
            place = self.ratio_test(excess, costs)
            if place is None:
                return self.solution(None, -excess, leaving if above[leaving] else None), False
            self.pivot(leaving, row, place)
            self.upper[place] = above[leaving]

    def install(self, start: Basis) -> None:
        self.upper[start.upper] = True
        wanted = [column for column in [self.width - 1, *start.basic] if self.low[column] < self.high[column]]
        for variable in (self.width + tight for tight in start.tight):
            row = self.row(variable)
            column = next((column for column in wanted if row[column]), None)  # it is still in its first place
            if column is not None:
                wanted.remove(column)
                self.pivot(variable, row, column)
                self.upper[column] = True

    def row(self, variable: int) -> np.ndarray:
        """The variable in terms of the nonbasic ones, times the determinant."""
        if variable < self.width:
            unit = (self.nonbasic == variable).astype(int).astype(object)
            return self.tableau.get(variable, unit * self.determinant)
        weights = self.matrix[variable - self.width]
        row = np.where(self.nonbasic < self.width, weights[self.nonbasic % self.width], 0) * self.determinant
        for column, stored in self.tableau.items():
            if weights[column]:
                row += stored * weights[column]
        return row

    def values(self) -> np.ndarray:
        """Of all variables, times the determinant."""
        bounds = np.where(self.upper, self.high[self.nonbasic], self.low[self.nonbasic])
        columns, own = np.zeros(self.width, object), self.nonbasic < self.width
        columns[self.nonbasic[own]] = bounds[own] * self.determinant
        for column, row in self.tableau.items():
            columns[column] = row @ bounds
        return np.concatenate([columns, self.matrix @ columns])

    def ratio_test(self, excess: np.ndarray, costs: np.ndarray) -> int | None:
        """The place whose variable lowers the excess at the least cost. The first variable wins a tie."""
        movable = self.low[self.nonbasic] < self.high[self.nonbasic]
        places = np.flatnonzero(np.where(self.upper, excess > 0, excess < 0) & movable)
        best = None
        for place in places[self.nonbasic[places].argsort()].tolist():
            if best is None or abs(costs[place] * excess[best]) < abs(costs[best] * excess[place]):
                best = place
        return best

    def pivot(self, leaving: int, row: np.ndarray, place: int) -> None:
        sign, bits = (1 if row[place] > 0 else -1), row[place].bit_length()
        if bits > MAX_BITS or bits * self.width * (len(self.tableau) + 1) > MAX_TABLEAU_BITS:
            raise GiveUp("a branch is too close to call in floats, and too large to solve exactly")
        row, entering = row * sign, int(self.nonbasic[place])
        self.tableau.pop(leaving, None)
        for column, old in self.tableau.items():
            self.clock.check()
            self.tableau[column] = (old * row[place] - row * old[place]) // self.determinant
            self.tableau[column][place] = old[place] * sign
        if entering < self.width:
            self.tableau[entering] = -row
            self.tableau[entering][place] = self.determinant * sign
        self.nonbasic[place], self.determinant = leaving, row[place]

    def solution(self, point: Rational | None, duals: np.ndarray, violated: int | None = None) -> Solution[Rational]:
        """The duals are by place. Those of the rows' lower bounds can be dropped, since the box implies them."""
        multipliers = np.zeros(len(self.low), object)
        multipliers[self.nonbasic[self.upper]] = duals[self.upper]
        if violated is not None:
            multipliers[violated] = self.determinant
        at_upper, t = self.nonbasic[self.upper], self.width - 1
        tight, upper = (at_upper[at_upper > t] - self.width).tolist(), at_upper[at_upper < t].tolist()
        basis = Basis(tight, [column for column in self.tableau if column < t], upper)
        scaled = Rational(multipliers[self.width :]) * Rational(self.divisors).reciprocal()
        return Solution(None if point is None else point.reduced(), scaled.reduced(), basis)
