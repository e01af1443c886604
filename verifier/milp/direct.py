"""Puts whole conjunctions to a solver, before the batched search begins.

A solution is tried as a counterexample. Where the solver finds that there is none, a tree of LPs closes the node.
"""

import numpy as np

from verifier.milp.backends import Backends
from verifier.milp.deepmip import deepmip
from verifier.milp.encoding import Encoding, Functions, Relus
from verifier.milp.prover import Prover, forest_of
from verifier.options import Technique
from verifier.proof.shaved import Heads, level_steps
from verifier.search.frontier import Domains
from verifier.search.run import Run
from verifier.search.tree import Tree

CONJUNCTIONS = 128  # a formula that multiplies out to more keeps the rest for the batched search
NODES = 2000  # of the solver, for a conjunction
SPLITS = 1000  # of its proof
ROOM = 1e-3  # of the atoms' range: the MILP is cut off so far above 0


def close_conjunctions(run: Run, tree: Tree, techniques: list[Technique]) -> None:
    """Leaves the others on the frontier."""
    backends, kept = Backends(run.options.solver, run.clock), []
    for _ in range(CONJUNCTIONS):
        if not tree.frontier:
            break
        run.report("root")
        node = tree.frontier.pop(1)
        if tree.goals.table[int(node.goal[0])].ors:
            tree.open_disjunction(node)
        elif not close(run, tree, node, techniques, backends):
            kept.append(node)
    for node in reversed(kept):
        tree.frontier.push(node)


def close(run: Run, tree: Tree, node: Domains, techniques: list[Technique], backends: Backends) -> bool:
    network, number = tree.network, int(node.goal[0])
    goal, relus = tree.goals.table[number], Relus.of(network, node.low, node.high)
    if relus is None or not goal.atoms:
        return False
    atoms, objective = tree.goals.objective(network, np.array([number]))
    encoding = Encoding(relus, Functions.of(objective.functions, network.size))
    prover = Prover(encoding, backends, network.roughness, tree.strategy.caution)

    def refuted(technique: Technique) -> bool:
        """In the solver's opinion."""
        if technique is Technique.DIRECT_MILP:
            found = encoding.least(backends, ROOM * encoding.unit, NODES)
            if found.point is not None:
                x = tree.goals.box(goal)[0]
                x[network.variables[: network.inputs]] = found.point
                run.judge.replay(run.judge.snapped(x, goal.cases))
            return found.bound > 0
        slopes, mini = (relus.high > -relus.low)[relus.free :], technique is Technique.MINIMIP
        return any(deepmip(relus, encoding.functions[k : k + 1], slopes, backends, mini) > 0 for k in range(len(atoms)))

    root = prover.prove(0, 0)
    if root.value < 0 and (technique := next(filter(refuted, techniques), None)):
        root = prover.prove(0, SPLITS, technique is Technique.MINIMIP)
    forest, mixes = forest_of([root])
    run.statistics.nodes += len(mixes)
    if forest.best()[0] < 0:
        return False
    ids = np.append(int(node.ids[0]), tree.reserve(len(mixes) - 1) + np.arange(len(mixes) - 1))
    no_rows = np.zeros(len(mixes), int)
    for step in level_steps(network, forest, np.zeros(1), ids, Heads(atoms, mixes, no_rows, no_rows)):
        tree.proof.add(step)
    tree.closed_share += float(node.share[0])
    return True
