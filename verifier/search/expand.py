"""One round for one batch of nodes: bound them, close what can be closed, and split the rest."""

from dataclasses import dataclass, replace

import numpy as np

from checker.certificate import Batch
from checker.graph import Array
from verifier.proof import record
from verifier.search.bounding import Bounded, bound_nodes
from verifier.search.branching import Decisions, decide
from verifier.search.frontier import Domains
from verifier.search.goals import Goals
from verifier.search.strategy import Strategy
from verifier.theory.network import Network

MAX_STALLS = 4


@dataclass(frozen=True)
class Leads:
    """Where the open nodes' bounds are attained: places for the attack to start."""

    goal: np.ndarray
    x: np.ndarray
    excess: np.ndarray  # of the goal's worst atom there


@dataclass(frozen=True)
class Expansion:
    step: Batch
    children: Domains
    undecided: Domains  # open, with disjunctions to open
    stuck: list[int]  # open, with nothing worth splitting
    leads: Leads
    closed_share: float


def expand(network: Network, goals: Goals, domains: Domains, first_id: int, strategy: Strategy, steps: int) -> Expansion:
    """The children take ids from first_id up, at most two for each node."""
    device, xp, host = network.device, network.device.xp, network.device.host
    numbers = host(domains.goal)
    atoms, objective = goals.objective(network, numbers)
    bounded = bound_nodes(network, domains, objective, strategy, steps)
    domains = bounded.domains
    distinct, inverse = np.unique(numbers, return_inverse=True)
    has_ors = device.array(np.array([bool(goals.table[number].ors) for number in distinct])[inverse])

    (nodes,) = xp.where(~bounded.closed & ~has_ors)
    nodes = nodes[xp.argsort(-bounded.bound.value[nodes])]  # the worst go on top of the stack
    decisions = decide(network, bounded, nodes)
    stalls = (domains.stalls[nodes] + 1) * ~(decisions.promise > bounded.margin[nodes])
    splittable = (stalls <= MAX_STALLS) & (decisions.variable < network.size)
    stuck, nodes = nodes[~splittable], nodes[splittable]
    decisions = Decisions(decisions.variable[splittable], decisions.point[splittable], decisions.promise[splittable])
    children = replace(halves(network, bounded, nodes, decisions, first_id), stalls=xp.stack([stalls[splittable]] * 2, 1).reshape(-1))
    splits = record.split(host(nodes), network.variables[host(decisions.variable)], host(decisions.point), host(children.ids).reshape(-1, 2).T)
    return Expansion(
        record.batch_step(network, bounded, atoms, splits if len(nodes) else None),
        children,
        domains[~bounded.closed & has_ors],
        host(domains.ids[stuck]).tolist(),
        leads(network, bounded, objective, xp.concatenate([nodes, stuck])),
        float(domains.share[bounded.closed].sum()),
    )


def halves(network: Network, bounded: Bounded, nodes: Array, decisions: Decisions, first_id: int) -> Domains:
    """Each node's two children, side by side: the lower half, then the upper."""
    device, xp = network.device, network.device.xp
    children = bounded.domains[xp.stack([nodes, nodes], 1).reshape(-1)]
    lower, variable = 2 * device.arange(len(nodes)), decisions.variable
    children.high[lower, variable] = xp.minimum(children.high[lower, variable], decisions.point)
    children.low[lower + 1, variable] = xp.maximum(children.low[lower + 1, variable], decisions.point)
    # A split ReLU's multiplier starts where the child's bound is the parent's, if there is such a place.
    (on_relu,) = xp.where(variable >= network.inputs)
    parent, neuron = nodes[on_relu], variable[on_relu] - network.inputs
    met, slope = bounded.bound.met[parent, neuron].clip(min=0), bounded.bound.slope[parent, neuron]
    children.neurons[2 * on_relu, neuron], children.neurons[2 * on_relu + 1, neuron] = met * slope, met * (1 - slope)
    return replace(children, ids=first_id + device.arange(2 * len(nodes)), share=children.share / 2)


def leads(network: Network, bounded: Bounded, objective, nodes: Array) -> Leads:
    device, xp, inputs = network.device, network.device.xp, network.inputs
    low, high = bounded.domains.low[nodes, :inputs], bounded.domains.high[nodes, :inputs]
    x = (low + high) / 2 - xp.sign(bounded.bound.planes.on_inputs[nodes]) * (high - low) / 2
    excess = network.run(objective.functions, x)
    excess = xp.concatenate([excess, device.full((len(x), 1), -1e30)], 1)
    worst = xp.amax(excess[device.arange(len(x))[:, None], objective.columns[nodes]], 1)
    best = xp.argsort(worst)[:16]
    return Leads(*(device.host(part[best]) for part in (bounded.domains.goal[nodes], x, worst)))
