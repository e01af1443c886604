"""z3 confirms that the leaves which the real checker closes hold no violation.

Under a property that holds, that is true of any node. So each proof is moved to a threshold that can be reached, where
some of its leaves still close and others must not.
"""

import pytest
import z3

from tests.reference.documents import replayed, same_nodes
from tests.reference.instances import posed, proof


def real(x):
    return z3.RealVal(repr(x))


class Encoding:
    """The network, exactly."""

    def __init__(self, replay):
        self.formula, self.network = replay.formula, []
        self.z, activated = z3.RealVector("z", replay.blocks[-1].variables.stop), []
        for block in replay.blocks:
            z = [self.z[v] for v in block.variables]
            for row, variable in enumerate(z if block.terms else []):
                products = [
                    real(matrix.entries.unit * weight) * h
                    for source, matrix in block.terms
                    for weight, h in zip(matrix.rows[row], activated[source], strict=True)
                    if weight
                ]
                self.network.append(variable == z3.Sum(real(block.bias[row]), *products))
            activated.append([z3.If(x >= 0, x, 0) for x in z] if block.relu else z)

    def bound(self, variable, upper, point):
        return self.z[variable] <= real(point) if upper else self.z[variable] >= real(point)

    def atom(self, atom):
        left = z3.Sum(real(atom.constant), *(real(a) * self.z[v] for v, a in atom.coefficients.items()))
        return left < 0 if atom.strict else left <= 0

    def case(self, number):
        case = self.formula.cases[number]
        return z3.And(
            *(self.bound(*bound) for bound in case.bounds),
            *(self.atom(self.formula.atoms[a]) for a in case.atoms),
            *(z3.Or(*map(self.case, self.formula.disjunctions[d])) for d in case.disjunctions),
        )

    def decide(self, node):
        """From the node's splits and cases alone: none of the bounds that a checker derived is assumed."""
        solver = z3.Solver()
        solver.add(*self.network, *map(self.case, node.cases), *(self.bound(*bound) for bound in node.path))
        return solver.check()


@pytest.mark.parametrize(("name", "nearer"), [("written", 0.012), ("narrow", 0.019), ("coarse", 0.02)])
def test_closed_leaves_are_unsat_and_a_failed_one_is_sat(tmp_path, name, nearer):
    instance, threshold = posed(tmp_path, name)
    instance.ask(round(threshold - nearer, 4))
    replay = replayed(tmp_path, proof(name))
    assert same_nodes(tmp_path, proof(name), replay)
    encoding = Encoding(replay)
    assert {str(encoding.decide(leaf)) for _, leaf in replay.leaves} == {"unsat"}
    assert any(encoding.decide(node) == z3.sat for node in replay.open.values())
