"""The triangle relaxation of one node as a linear program, in float64 or exactly.

Its columns are the inputs and the outputs h of the unstable ReLUs. Its rows are the atoms, then z <= h and the chord
for each unstable ReLU, then guards: z >= 0 or z <= 0 for stable ones. Most guards follow from the other rows, so one
is added only when a split has made it or a solution breaks it. In float32 each row is relaxed by all the slack
that went into it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic

import numpy as np

from checker.arithmetic.rational import Rational
from checker.statement.formula import Formula
from verifier.theory.lp import Numbers, Program, Solution, concatenate, times
from verifier.theory.substitution import Network


def atom_rows(formula: Formula, atoms: list[int]) -> Rational:
    """The atoms' left-hand sides: [atoms, inputs + outputs + 1], with the constant last."""
    width = formula.inputs + formula.outputs + 1
    entries = {}
    for row, atom in enumerate(formula.atoms[number] for number in atoms):
        outputs = ((formula.inputs + index, value) for index, value in atom.outputs.items())
        for column, value in (*atom.inputs.items(), *outputs, (width - 1, atom.constant)):
            entries[row * width + column] = value
    values, ints = Rational.of_decimals(entries.values()), np.zeros(len(atoms) * width, object)
    ints[list(entries)] = values.ints
    return values.like(ints.reshape(-1, width))


@dataclass(frozen=True)
class Branch:
    """What holds at a node."""

    inputs: tuple[Rational, Rational]
    low: np.ndarray  # of every variable
    high: np.ndarray
    relu: np.ndarray  # a flag for each variable: whether the program is to know of its ReLU
    atoms: list[int]
    sides: Rational  # of the atoms, as atom_rows gives them
    strict: np.ndarray


class Relaxation(Generic[Numbers]):
    def __init__(self, network: Network[Numbers], branch: Branch, guards: np.ndarray | None = None) -> None:
        self.network: Network[Numbers] = network
        self.branch, low, high = branch, branch.low, branch.high
        self.passing = ~branch.relu | (low >= 0)
        self.unstable = np.flatnonzero(~self.passing & (high > 0))
        self.signs = np.where(self.passing, -1, high <= 0) * branch.relu  # a stable ReLU has sign * z <= 0
        self.guards = np.flatnonzero(branch.relu & ((low == 0) | (high == 0))) if guards is None else guards
        self.sides: Numbers = network.kind.of(branch.sides)

    def solve(self, solver: Callable[[Program[Numbers]], Solution[Numbers] | None]) -> Solution[Numbers] | None:
        """A solution whose point, if it has one, breaks no guard."""
        while (solution := solver(self.program())) and solution.point is not None:
            broken = self.values(solution.point).ints * self.signs > 0
            broken[self.guards] = False
            if not broken.any():
                break
            self.guards = np.concatenate([self.guards, np.flatnonzero(broken)])
        return solution

    def program(self) -> Program[Numbers]:
        of, inputs, count = self.network.kind.of, self.network.graph.inputs, len(self.unstable)
        low, high, zeros = of(self.branch.low[self.unstable]), of(self.branch.high[self.unstable]), np.zeros(count)
        before, after = of(np.zeros(len(self.branch.atoms))), of(np.zeros(len(self.guards)))
        y, c = self.network.backward(self.on_variables(), self.passing)
        on_h = concatenate([before, of(zeros - 1), high - low, after])
        own = np.zeros((len(on_h.ints), count), on_h.ints.dtype)
        rows = len(self.branch.atoms) + np.arange(2 * count)
        own[rows, np.tile(np.arange(count), 2)] = on_h.ints[rows]
        matrix = concatenate([c[:, :inputs], c[:, self.unstable] + on_h.like(own)])
        constants = concatenate([self.sides[:, -1], of(zeros), high * low, after]) + times(y, self.network.bias)
        if (slack := self.network.slack(self.branch.low, self.branch.high)) is not None:
            constants = constants - times(y.like(abs(y.ints)), of(slack.astype(np.float64)))
        soft = np.arange(len(own)) < len(self.branch.atoms)
        strict = np.concatenate([self.branch.strict, soft[len(self.branch.atoms) :]])
        least, most = (of(end) for end in self.branch.inputs)
        return Program(matrix, constants, soft, strict, concatenate([least, of(zeros)]), concatenate([most, high]))

    def on_variables(self) -> Numbers:
        """The rows' coefficients on the graph's variables. The chord is (u - l) h - u z + u l <= 0."""
        of, graph = self.network.kind.of, self.network.graph
        variables = np.concatenate([self.unstable, self.unstable, self.guards])
        on_z = np.concatenate([np.ones(len(self.unstable)), -self.branch.high[self.unstable], self.signs[self.guards]])
        sides, neurons = self.sides.common([self.sides, of(on_z)])
        atoms = len(sides.ints)
        ints = np.zeros((atoms + len(variables), len(self.passing)), sides.ints.dtype)
        ints[:atoms, : graph.inputs] = sides.ints[:, : graph.inputs]
        ints[:atoms, self.network.spans[-1]] += sides.ints[:, graph.inputs : -1]
        ints[atoms + np.arange(len(variables)), variables] = neurons.ints
        return sides.like(ints)

    def influence(self) -> np.ndarray:
        """How strongly the atoms and the guards depend on each variable, were every unstable ReLU active."""
        passing, atoms = self.passing.copy(), len(self.branch.atoms)
        rows = np.r_[:atoms, atoms + 2 * len(self.unstable) + np.arange(len(self.guards))]
        passing[self.unstable] = True
        _, c = self.network.backward(self.on_variables()[rows], passing)
        return np.nan_to_num(abs(c.ints).sum(0))

    def values(self, point: Numbers) -> Numbers:
        """Of the graph's variables at a point of the program."""
        inputs = self.network.graph.inputs
        ints = np.zeros(len(self.passing), point.ints.dtype)
        ints[self.unstable] = point.ints[inputs:]

        def activate(span: slice, z: Numbers) -> Numbers:
            return z.like(np.where(self.passing[span], z.ints, 0)) + point.like(ints[span])

        return self.network.forward(point[:inputs], activate)

    def gaps(self, point: Numbers, values: Numbers) -> Numbers:
        """How far each unstable ReLU's output is above the true one."""
        return point[self.network.graph.inputs :] - values.like(np.maximum(values.ints[self.unstable], 0))

    def farkas(self, multipliers: Numbers) -> tuple[Numbers, Numbers]:
        """The same sum as the checker takes it: multipliers of the graph's rows, and what they put on each h.

        What the triangles and guards added is left out. The checker finds at least as much on each ReLU's graph.
        """
        used = np.flatnonzero(multipliers.ints)
        y, c = self.network.backward(times(multipliers[None, used], self.on_variables()[used]), self.passing)
        return y[0], c[0]
