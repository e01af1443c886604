"""Which attempts at a proof are made, and in what order. All of it follows from the problem's sizes."""

import math
import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from checker.maps.convolution import Convolution
from checker.maps.linear import AxisProduct, Dense
from checker.statement.graph import Activation, Array, Graph
from checker.statement.problem import Problem
from verifier.options import Options, Technique
from verifier.theory.root import Claims, Root
from verifier.theory.unfolded import fanned

READABLE_RELUS = 8  # a network with no more, and with few variables, gets a proof that is written out
READABLE_VARIABLES = 40
FEW_INPUTS = 12  # that can vary, for splitting them to pay
FEWEST_INPUTS = 3  # likewise, for splitting nothing else
FACETED_INPUTS = 64  # up to which splits and clipping gain more than facets
SMALL_DENSE = 4096  # variables of a dense network that is searched as it is
GROWTH = 4  # roughly, of the root's cost from one attempt to the next
ROOT_STEPS = 4  # six more gain only 3% of the gap
SHAVE_SPLITS = 0, 6, 24, 96, 384, 1536, 6144
PROBE = 8  # rounds, in which a search that is going to end has halved its gap
STUCK = 0.75  # the share of the gap that is left after them, in a search that is not
HOPELESS = 0.6  # roots: a tree has about 30 times the nodes that are forecast for one round
SAMPLED_CASES = 32
SMALL_SPARSE = 400  # variables, up to which dense rows cost little
THIN = 8  # weights for each variable
HUGE = 50_000  # variables, from which no curved root can afford Adam, and a fold is worth trying to avoid
COSTLY_FORMS = 1 << 25  # entries of all the generators of a forward pass
COSTLY_ZONOTOPE = 1 << 23  # entries of its generators, from which intervals are worth a try first


class Rooting(Enum):
    """How the hidden neurons are bounded at the root, and so which network the search works on."""

    AT_EACH_NODE = auto()  # not at all; a dense layer for each block
    INTERVALS = auto()  # the graph's own operators
    BACKWARD = auto()  # likewise, but by back-substitution: slow, in little memory
    FORWARD = auto()  # likewise, but by affine forms, which each node can afford too
    FOLD = auto()  # by a zonotope and optimised slopes; dense rows over the unstable ReLUs


@dataclass(frozen=True)
class Strategy:
    rooting: Rooting
    patience: float = math.inf  # how many times the root's cost the search may take, before the next attempt
    retighten: bool = False  # bound the hidden neurons again at each node, clip the inputs, and split them too
    clipping: bool = False  # clip the inputs, and bound the one hidden layer again by intervals
    choose: Callable[..., Array] | None = None  # the ReLU to split, in place of the tuned heuristic
    generators: tuple[int, int] = (0, 0)  # of a node's affine forms: for inputs, and for the errors of each block
    root_errors: int = 0  # likewise, at the root, where every input has one
    root_steps: int = 0  # of Adam, for each hidden bound at the root
    shave_splits: int = 0  # for each hidden bound at the root, on average
    facets: bool = False  # whether hard goals may get planes above the ReLUs that are tighter than the chords
    look_ahead: bool = True
    first_steps: int = 40  # for nodes that have no parent to start from
    steps: int = 6  # for the others
    caution: float = 1.0  # scales the margin by which a leaf has to be closed

    @property
    def precise(self) -> bool:
        """Whether the checker is asked for more limbs: after it has refused a leaf, and where the nodes are few."""
        return self.caution > 1 or (self.rooting in (Rooting.FORWARD, Rooting.BACKWARD) and not self.retighten)


def root_cost(strategy: Strategy, root: Root) -> float:
    """Roughly, in nodes. Counting work in place of seconds lets a run repeat itself."""
    variables, neurons, passes = root.network.size, root.network.size - root.network.inputs, 1 + 2 * strategy.root_steps
    if root.network.bent:
        return 20 + passes * sum(int(part.sides.sum()) for part in root.claims or () if isinstance(part, Claims)) / 40
    return 40 + (variables + neurons * passes) / 12 + 0.8 * neurons * strategy.shave_splits


def giving_way(strategy: Strategy, gaps: list[float], effort: float, forecast: float, roots_left: float) -> bool:
    """Whether an attempt should make way for the next. Its effort, the forecast and the time left are in roots."""
    if strategy.patience == math.inf:
        return False
    left = gaps[PROBE] / gaps[0] if len(gaps) > PROBE and gaps[0] else 0
    if (left > STUCK and effort > 0.1) or (left > 1 / 2 and effort > 1):
        return True
    affordable = not strategy.root_steps or roots_left > 2 * GROWTH  # the next root has to be checked too
    return affordable and (effort >= strategy.patience or forecast > HOPELESS)


def likely_last(strategy: Strategy, gaps: list[float]) -> bool:
    """Whether an attempt is likely to be searched to its end."""
    return strategy.patience == math.inf or (strategy.patience > 1 and len(gaps) > PROBE and gaps[PROBE] <= gaps[0] / 2)


def readable(graph: Graph) -> bool:
    relus = sum(block.size for block in graph.blocks if block.activation is Activation.RELU)
    return relus <= READABLE_RELUS and graph.starts[-1] <= READABLE_VARIABLES and not other_activations(graph)


def other_activations(graph: Graph) -> list[str]:
    """Those that are no ReLU, and so are beyond shaving, the LPs and the MILPs."""
    return sorted({block.activation for block in graph.blocks} - {Activation.IDENTITY, Activation.RELU})


def free_inputs(problem: Problem) -> np.ndarray:
    """Those that can vary or that an atom mentions; at least one."""
    free = {index for index, (low, high) in enumerate(zip(problem.lower, problem.upper, strict=True)) if low < high}
    return np.array(sorted(free.union(*(atom.inputs for atom in problem.formula.atoms))) or [0])


def varying_together(problem: Problem) -> int:
    """How many inputs vary within one case, going by a sample of the cases that bound inputs."""
    cases = [k for k, case in enumerate(problem.formula.cases) if k and (case.lower or case.upper)] or [0]
    boxes = (problem.limits(frozenset([case])) for case in cases[:: 1 + len(cases) // SAMPLED_CASES])
    return max(sum(map(operator.lt, *box)) for box in boxes)


def thin(graph: Graph) -> bool:
    """Whether it is large, but each neuron reads only a few others, so that dense rows would be a waste."""
    weights = sum(math.prod(term.weights.shape) for block in graph.blocks for term in block.terms)
    shared = any(isinstance(term.linear, Convolution | AxisProduct) for block in graph.blocks for term in block.terms)
    return not shared and graph.starts[-1] > SMALL_SPARSE and weights < THIN * graph.starts[-1]


def with_few_inputs(problem: Problem, varying: int) -> Strategy:
    graph, cases = problem.graph, problem.formula.cases
    generators = max(varying, 1), 4 if graph.starts[-1] <= SMALL_SPARSE else 0
    # With so few inputs to split, Adam costs more than it saves, unless there are atoms to mix or jumps to weigh.
    plain = graph.starts[-1] > SMALL_DENSE and varying <= FEWEST_INPUTS
    plain &= all(len(case.atoms) + len(case.ors) <= 1 for case in cases) and "integer" not in other_activations(graph)
    first_steps, steps = (0, 0) if plain else (8, 4)
    return Strategy(Rooting.FORWARD, retighten=True, generators=generators, first_steps=first_steps, steps=steps)


def plan_on_operators(problem: Problem) -> Iterator[Strategy]:
    variables, varying = int(problem.graph.starts[-1]), varying_together(problem)
    if variables > HUGE and other_activations(problem.graph) and len(free_inputs(problem)) <= FEW_INPUTS:
        # Errors grow along so deep a form, whatever is split. So sums settle the ReLUs that it leaves in doubt.
        yield Strategy(Rooting.BACKWARD, GROWTH, root_errors=256, first_steps=20)
    if varying <= FEW_INPUTS:
        yield with_few_inputs(problem, varying)
        return
    fans = any(map(fanned, problem.graph.blocks))  # their errors call for splits, and no root would mend them
    if varying * variables <= COSTLY_FORMS:
        yield Strategy(Rooting.FORWARD, patience=1, root_errors=64, first_steps=20)
    for patience, steps in [(math.inf, 0)] if fans or variables > HUGE else [(1, 0), (GROWTH, 3), (math.inf, 15)]:
        yield Strategy(Rooting.BACKWARD, patience, root_steps=steps, first_steps=30)


def plan(problem: Problem, options: Options) -> Iterator[Strategy]:
    """An attempt with unlimited patience is the last, unless it does not fit in memory or cannot decide a tie."""
    graph, free = problem.graph, len(free_inputs(problem))
    shavings = SHAVE_SPLITS if options.uses(Technique.SHAVING, True) else (0,)
    if other_activations(graph) or (free <= FEW_INPUTS and thin(graph)):
        yield from plan_on_operators(problem)
        return
    if free <= FEW_INPUTS:
        dense = all(
            isinstance(term.linear, Dense) or block.size <= FEW_INPUTS for block in graph.blocks for term in block.terms
        )
        small = dense and graph.starts[-1] <= SMALL_DENSE
        if graph.starts[-1] > HUGE:  # if the root alone will do, the checker is spared the fold
            yield Strategy(Rooting.FOLD, patience=0)
        yield Strategy(Rooting.AT_EACH_NODE if small else Rooting.FOLD, retighten=True, first_steps=10, steps=5)
        if small:
            return
    else:
        facets = options.uses(Technique.FACETS, free > FACETED_INPUTS)
        if free * max(block.size for block in graph.blocks) >= COSTLY_ZONOTOPE:
            yield Strategy(Rooting.INTERVALS, patience=0, first_steps=4)
        if sum(block.activation is Activation.RELU for block in graph.blocks) > 1:
            yield Strategy(Rooting.FOLD, patience=0.4, facets=facets)
            for splits in shavings[:-1]:
                yield Strategy(
                    Rooting.FOLD, patience=3 * GROWTH, root_steps=ROOT_STEPS, shave_splits=splits, facets=facets
                )
        yield Strategy(Rooting.FOLD, root_steps=ROOT_STEPS, shave_splits=shavings[-1], facets=facets)
    yield Strategy(Rooting.BACKWARD)
