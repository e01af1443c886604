"""The complete end of the search: depth-first branch and bound over LPs, whose duals are written-out leaves.

Each node's triangle relaxation is solved in floats. Where that neither refutes the node nor shows a clear reason to
split it, the same program is solved exactly. With nothing left to split it is the network itself, so ties are decided.
"""

from collections.abc import Callable, Iterator
from functools import cached_property, partial

import numpy as np

from checker.arithmetic.rational import Rational
from checker.format.steps import Cases, Refute, Split, Step, Variable
from checker.rules import splits
from checker.rules.written import exact_inputs
from checker.statement.region import inhabits
from checker.tree.nodes import Nodes
from checker.tree.theory import Theory
from checker.witness import violates
from verifier.clock import ROUNDED, Clock, GiveUp
from verifier.milp.backends import Backends
from verifier.search.disjunctions import Disjunctions
from verifier.search.refutation import NEAR_TIE, FloatSum, accepted, exact_refutation
from verifier.search.region import clipped
from verifier.search.strategy import other_activations
from verifier.theory.lp import Basis, Floats, Program, Solution
from verifier.theory.scaled import solve_in_floats
from verifier.theory.simplex import decide
from verifier.theory.substitution import Network
from verifier.theory.triangle import Branch, Relaxation, atom_rows

PATIENCE = 64  # nodes in which to look for a better counterexample, once a proof is out of reach
CLEAR_GAP = 1e-7  # of a ReLU at a float point, as a share of its box
MAX_ENTRIES = 1 << 26  # of a program's rows over all the graph's variables

TOO_LARGE = "a branch needs an LP, and the network is too large for one"
NOT_RELU = "a branch needs an LP, which knows no activation but ReLU, and the model has {}"
ONLY_EXACT = "an input violates the property over the reals, but onnxruntime does not confirm it"
IRRATIONAL = "a branch is a tie within the precision of the model's irrational weights"
FOLDED = "a tie depends on a ReLU that was folded away as stable"


class Endgame:
    def __init__(
        self, theory: Theory, ids: Iterator[int], clock: Clock, offer: Callable[[Rational], None], solver: str = "auto"
    ) -> None:
        """`offer` is given inputs of the region that may be counterexamples. It raises to stop the search."""
        self.theory, self.ids, self.clock, self.offer = theory, ids, clock, offer
        self.graph, self.formula = theory.problem.graph, theory.problem.formula
        self.disjunctions = Disjunctions(self.formula)
        self.solver = partial(solve_in_floats, Backends(solver, clock))
        irrational = any(term.error is not None for block in self.graph.blocks for term in block.terms)
        self.rational = not irrational and not self.graph.rounded  # whether the rows hold with no slack
        self.tie = ROUNDED if self.graph.rounded else IRRATIONAL

    @cached_property
    def floats(self) -> Network[Floats]:
        return Network(self.graph, Floats, self.clock)

    @cached_property
    def exact(self) -> Network[Rational]:
        return Network(self.graph, Rational, self.clock)

    def close(self, node: Nodes) -> Iterator[Step]:
        """Steps that close one open node, in pre-order. Raises GiveUp if there are none."""
        stack: list[tuple[Nodes, int, int | None]] = [(node, 0, None)]  # siblings, a place, and the case just taken
        failure, patience = None, PATIENCE
        while stack and patience:
            self.clock.check()
            siblings, place, case = stack.pop()
            node = siblings.select(np.array([place]))
            patience -= failure is not None
            try:
                with np.errstate(all="ignore"):  # floats that overflow only send a node on to the exact solver
                    step = self.step(node)
            except Undecided as error:
                failure = failure or str(error)
                if not (pending := self.disjunctions.pending(node.cases[0])):
                    continue
                step = self.cases(node, pending[0])  # another case may hold a better counterexample
            if isinstance(step, Cases):
                children, taken = splits.cases(self.theory, step, node).children, self.formula.ors[step.disjunction]
                stack += [(children, k, taken[k]) for k in reversed(range(len(taken))) if children]
            elif isinstance(step, Split):
                children = splits.split(self.theory, step, node).children
                stack += [(children, k, None) for k in (1, 0) if children]
            elif case is not None:
                self.disjunctions.blame(case)
            if failure is None:
                yield step
        if failure is not None:
            raise GiveUp(failure)

    def step(self, node: Nodes) -> Refute | Split | Cases:
        low, high = (end[0] for end in exact_inputs(self.theory, node))
        if node.empty().all() or ((low - high).ints > 0).any():
            return Refute(rule="refute", node=int(node.ids[0]), rows={})
        if (others := other_activations(self.graph)) and not self.theory.inputs_only:
            raise GiveUp(NOT_RELU.format(", ".join(others)))
        relaxation = Relaxation(self.floats, self.branch(node, low, high))
        if (2 * len(relaxation.unstable) + len(relaxation.guards)) * len(relaxation.passing) > MAX_ENTRIES:
            raise GiveUp(TOO_LARGE)
        solution = relaxation.solve(self.solver)
        if solution is None:
            return self.exact_step(node, relaxation, None, np.ones(len(relaxation.passing)))
        farkas = FloatSum(relaxation, solution.multipliers.ints)
        if refutation := farkas.refutation(self.theory, node, self.rational):
            return refutation
        # A ReLU matters by how much the bound depends on its output, and failing that, any constraint.
        weights = sum(
            share * size / (size[relaxation.unstable].max(initial=0) or 1)
            for share, size in ((1, np.nan_to_num(abs(farkas.c))), (1e-3, relaxation.influence()))
        ) + np.full(len(farkas.c), 1e-9)
        if solution.point is not None:
            self.try_point(node, relaxation, solution.point.ints[: self.graph.inputs])
            if farkas.clearly_feasible() and (split := self.clear_split(node, relaxation, solution.point, weights)):
                return split
        return self.exact_step(node, relaxation, solution.basis, weights)

    def branch(self, node: Nodes, least: Rational, most: Rational) -> Branch:
        formula, inputs_only = self.formula, self.theory.inputs_only
        low, high = (np.concatenate(ends, 1)[0] for ends in zip(*self.theory.unfolded(node).boxes, strict=True))
        low[: self.graph.inputs], high[: self.graph.inputs] = least.nearest(), most.nearest()
        atoms = [atom for case in sorted(node.cases[0]) for atom in formula.cases[case].atoms]
        atoms = [atom for atom in atoms if not (inputs_only and formula.atoms[atom].outputs)]
        strict = np.array([formula.atoms[atom].strict for atom in atoms], bool)
        relu = self.floats.relu & (not inputs_only)
        return Branch((least, most), low, high, relu, atoms, atom_rows(formula, atoms), strict)

    def try_point(self, node: Nodes, relaxation: Relaxation[Floats], x: np.ndarray) -> None:
        """Offers an LP's input if the network itself seems to meet the node's formula there."""
        if self.theory.inputs_only:
            return
        network, sides = self.floats, relaxation.sides.ints
        z = network.forward(Floats(x), lambda span, z: Floats(np.where(network.relu[span], z.ints.clip(0), z.ints)))
        y = z.ints[network.spans[-1]]
        terms = np.concatenate([x, y, [1]])
        if np.isfinite(y).all() and (sides @ terms <= NEAR_TIE * (abs(sides) @ abs(terms))).all():
            point = clipped(x, *relaxation.branch.inputs)
            if self.disjunctions.violated(node.cases[0], point, Rational.of(y)) is None:
                self.try_exact(point)

    def try_exact(self, point: Rational) -> None:
        if not self.theory.inputs_only and inhabits(self.formula, point):
            self.offer(point)
            if violates(self.theory.problem, point)[0]:
                raise Undecided(ONLY_EXACT)

    def clear_split(
        self, node: Nodes, relaxation: Relaxation[Floats], point: Floats, weights: np.ndarray
    ) -> Split | Cases | None:
        values, unstable = relaxation.values(point), relaxation.unstable
        if not np.isfinite(values.ints).all():
            return None
        if self.disjunctions.pending(node.cases[0]):
            x = clipped(point.ints[: self.graph.inputs], *relaxation.branch.inputs)
            if cases := self.violated_cases(node, x, Rational.of(values.ints[self.floats.spans[-1]])):
                return cases
        gaps, widths = relaxation.gaps(point, values).ints, (relaxation.branch.high - relaxation.branch.low)[unstable]
        clear = gaps > CLEAR_GAP * widths
        return self.relu_split(node, unstable[clear], (gaps * weights[unstable])[clear])

    def exact_step(
        self, node: Nodes, floats: Relaxation[Floats], basis: Basis | None, weights: np.ndarray
    ) -> Refute | Split | Cases:
        relaxation, unstable = Relaxation(self.exact, floats.branch, floats.guards), floats.unstable
        solutions: list[Solution[Rational]] = []

        def solver(program: Program[Rational]) -> Solution[Rational]:
            solutions.append(decide(program, self.clock, solutions[-1].basis if solutions else basis))
            return solutions[-1]

        try:
            relaxation.solve(solver)
        except GiveUp as error:
            return self.any_split(node, unstable, weights, str(error))
        point = solutions[-1].point
        if point is None:
            step = exact_refutation(self.theory, node, relaxation, solutions[-1].multipliers)
            if self.rational or accepted(self.theory, step, node):
                return step
            return self.any_split(node, unstable, weights, self.tie)
        values, x = relaxation.values(point), point[: self.graph.inputs]
        self.try_exact(x)
        gaps = relaxation.gaps(point, values)
        wrong = gaps.ints > 0
        if cases := self.violated_cases(node, x, values[self.exact.spans[-1]]):
            return cases
        if split := self.relu_split(node, unstable[wrong], (gaps.nearest() * weights[unstable])[wrong]):
            return split
        # The point would survive every split that is left.
        raise Undecided(
            "the input region is not empty" if self.theory.inputs_only else FOLDED if wrong.any() else self.tie
        )

    def any_split(self, node: Nodes, unstable: np.ndarray, weights: np.ndarray, reason: str) -> Split | Cases:
        """For a node that could not be solved: its children may be clearer."""
        if pending := self.disjunctions.pending(node.cases[0]):
            return self.cases(node, pending[0])
        if split := self.relu_split(node, unstable, weights[unstable]):
            return split
        raise Undecided(reason)

    def violated_cases(self, node: Nodes, x: Rational, y: Rational) -> Cases | None:
        disjunction = self.disjunctions.violated(node.cases[0], x, None if self.theory.inputs_only else y)
        return None if disjunction is None else self.cases(node, disjunction)

    def cases(self, node: Nodes, disjunction: int) -> Cases:
        children = [next(self.ids) for _ in self.formula.ors[disjunction]]
        return Cases(rule="cases", node=int(node.ids[0]), disjunction=disjunction, children=children)

    def relu_split(self, node: Nodes, variables: np.ndarray, scores: np.ndarray) -> Split | None:
        """On the best of these that has not been folded away."""
        kept = np.isin(variables, np.concatenate(self.theory.packed.variables))
        if not kept.any():
            return None
        best = variables[kept][scores[kept].argmax()]
        block = int(self.graph.starts.searchsorted(best, "right")) - 1
        name = next(name for name, number in self.theory.names.items() if number == block)
        variable, children = (
            Variable(block=name, index=int(best - self.graph.starts[block])),
            [next(self.ids), next(self.ids)],
        )
        return Split(rule="split", node=int(node.ids[0]), variable=variable, at="0", children=children)


class Undecided(Exception):
    """One node cannot be closed. Unlike GiveUp it cannot come from `offer`, and others are still looked at."""
