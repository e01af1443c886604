"""Which of the techniques that need an LP or MILP solver a run uses, and where. docs/solvers.md has the reasons."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from checker.maps.convolution import Convolution
from checker.statement.graph import Activation, Graph
from verifier.options import Technique
from verifier.search.run import Run
from verifier.search.strategy import Rooting, Strategy, other_activations
from verifier.search.tree import Tree

# Each list has the cheapest first.
ON_NEURONS = Technique.LP_STABILISING, Technique.MINIMIP, Technique.DEEPMIP, Technique.MILP_STABILISING
ON_CONJUNCTIONS = Technique.MINIMIP, Technique.DEEPMIP, Technique.DIRECT_MILP
DIRECT_LAYERS = 2  # of ReLUs


def applies(technique: Technique, graph: Graph) -> bool:
    layers = sum(block.activation is Activation.RELU for block in graph.blocks)
    if not layers or other_activations(graph):
        return False
    if technique is Technique.DIRECT_MILP:
        terms = (term for block in graph.blocks for term in block.terms)
        return layers <= DIRECT_LAYERS and not any(isinstance(term.linear, Convolution) for term in terms)
    return layers > 1 or technique in ON_CONJUNCTIONS  # intervals are exact on the first layer


def in_use(run: Run, techniques: Iterable[Technique] = ON_NEURONS + ON_CONJUNCTIONS) -> list[Technique]:
    """None is scheduled: on every family measured, the batched searches prove the same for less."""
    graph = run.subject.problem.graph
    return [each for each in techniques if run.options.uses(each, scheduled=False) and applies(each, graph)]


def assisted(run: Run, plan: Iterable[Strategy]) -> Iterator[Strategy]:
    """The plan, with more attempts if a solver is in use.

    One round without it comes first, since that proves many properties. And it works on a fold, so a network that would
    do without one gets one.
    """
    probed = not in_use(run)
    for strategy in plan:
        if not probed and strategy.patience:
            probed = True
            yield replace(strategy, patience=0)
            if strategy.rooting is Rooting.AT_EACH_NODE:
                yield replace(strategy, rooting=Rooting.FOLD)
        yield strategy


def in_attempt(run: Run, strategy: Strategy, techniques: Iterable[Technique]) -> list[Technique]:
    return in_use(run, techniques) if strategy.rooting is Rooting.FOLD and strategy.patience else []


def close_by_solver(run: Run, tree: Tree) -> None:
    """Takes what it can off the frontier of a tree that has just been planted."""
    if techniques := in_attempt(run, tree.strategy, ON_CONJUNCTIONS):
        from verifier.milp.direct import close_conjunctions  # few runs need it

        close_conjunctions(run, tree, techniques)
