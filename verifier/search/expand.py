"""One round for one batch of nodes: bound them, close what can be closed, and split the rest."""

from dataclasses import replace

from checker import records
from checker.arithmetic.arrays import host, positive
from checker.format.steps import Batch
from checker.statement.graph import Array
from verifier.attack.pgd import Leads
from verifier.proof import record
from verifier.search.bounding import Bounded, bound_nodes
from verifier.search.branching import Decisions, decide, relaxation_errors
from verifier.search.frontier import Domains
from verifier.search.goals import Goals
from verifier.search.strategy import Strategy
from verifier.theory.cuts import Cuts
from verifier.theory.network import Network

MAX_STALLS = 8  # rounds of ascent for a node that no split would help, before it is left to the LP
FEW_ALTERNATIVES = 4  # for each case in the formula: up to so many, disjunctions are opened before any split
FIRST_TILT = 0.05  # how far outside its range an envelope's parameter starts after a split
UNBOUNDED = 1e30  # the gap of a node that has no bound
LEADS = 16  # from one batch


@records.record
class Expansion:
    bounded: Bounded
    steps: list[Batch]
    children: Domains
    stalled: Domains  # to be bounded again
    undecided: Domains  # with a disjunction to open
    stuck: list[int]  # left to the LP
    leads: Leads
    closed_share: float
    gap: float  # how far the worst open node's bound is below 0


def expand(
    network: Network,
    goals: Goals,
    domains: Domains,
    first_id: int,
    strategy: Strategy,
    steps: int,
    cuts: Cuts | None = None,
) -> Expansion:
    """The children take ids from first_id up, at most two for each node."""
    device, xp = network.device, network.device.xp
    numbers = host(domains.goal)
    atoms, objective = goals.objective(network, numbers)
    bounded = bound_nodes(network, domains, objective, strategy, steps, cuts)
    bounded = replace(bounded, domains=replace(bounded.domains, gap=-bounded.bound.value))
    domains, alternatives = bounded.lasting(xp), device.array(goals.alternatives(numbers))
    hopeless = ~(relaxation_errors(bounded).sum(1) > xp.nan_to_num(bounded.margin))
    undecided = ~bounded.closed & (alternatives > 0)
    (many,) = xp.where(undecided & (alternatives > FEW_ALTERNATIVES) & ~hopeless)
    if len(many):  # splits may close these without opening anything, unless their atoms can be met
        undecided[many] = attained(network, bounded, many)[1] <= 0
    ready = ~bounded.closed & ~undecided
    stalled = ready & hopeless
    stuck = stalled & (domains.stalls >= MAX_STALLS)

    (nodes,) = xp.where(ready & ~stalled)
    nodes = nodes[xp.argsort(-bounded.bound.value[nodes])]  # the worst go on top of the stack
    decisions = decide(network, bounded, nodes)
    children = halves(network, bounded, nodes, decisions, first_id)
    splits = record.split(network, nodes, decisions.variable, decisions.point, children.ids) if len(nodes) else None
    return Expansion(
        bounded,
        record.round_steps(network, bounded, atoms, splits, xp.where(stalled | undecided)[0]),
        children,
        replace(domains, stalls=domains.stalls + 1)[stalled & ~stuck],
        domains[undecided],
        host(domains.ids[stuck]).tolist(),
        leads(network, bounded, xp.where(ready)[0]),
        float(domains.share[bounded.closed].sum()),
        float(xp.where(bounded.closed, 0, xp.nan_to_num(-bounded.bound.value, nan=UNBOUNDED)).max()),
    )


def halves(network: Network, bounded: Bounded, nodes: Array, decisions: Decisions, first_id: int) -> Domains:
    """Each node's two children, side by side: the lower half, then the upper."""
    device, xp = network.device, network.device.xp
    children = bounded.lasting(xp)[xp.stack([nodes, nodes], 1).reshape(-1)]
    lower, variable = 2 * device.arange(len(nodes)), decisions.variable
    children.high[lower, variable] = xp.minimum(children.high[lower, variable], decisions.point)
    children.low[lower + 1, variable] = xp.maximum(children.low[lower + 1, variable], decisions.point)
    # A split ReLU's multiplier starts where the child's bound is the parent's, or at 0 if the chord was in use.
    (on_relu,) = xp.where(variable >= network.inputs)
    parent, neuron = nodes[on_relu], variable[on_relu] - network.inputs
    met, slope = positive(bounded.bound.met[parent, neuron]), bounded.bound.slope[parent, neuron]
    children.neurons[2 * on_relu, neuron], children.neurons[2 * on_relu + 1, neuron] = met * slope, met * (1 - slope)
    if network.bent:  # any other neuron's parameter starts just outside its range, on the side of the split
        (other,) = xp.where(device.array(network.among(lambda layer: layer.bent))[neuron])
        for side, start in (0, 1 + FIRST_TILT), (1, -FIRST_TILT):
            children.neurons[2 * on_relu[other] + side, neuron[other]] = start
    ids = first_id + device.arange(2 * len(nodes))
    return replace(children, ids=ids, share=children.share / 2, stalls=children.stalls * 0)


def attained(network: Network, bounded: Bounded, nodes: Array) -> tuple[Array, Array]:
    """The input at which each node's bound is attained, and the excess of its worst atom in the network there."""
    xp, inputs = network.device.xp, network.inputs
    low, high = bounded.domains.low[nodes, :inputs], bounded.domains.high[nodes, :inputs]
    x = (low + high) / 2 - xp.sign(xp.nan_to_num(bounded.bound.planes.on_inputs[nodes])) * (high - low) / 2
    objective = bounded.objective.select(nodes)
    return x, xp.amax(objective.at_places(network.device, network.run(objective.functions, x), -1e30), 1)


def leads(network: Network, bounded: Bounded, nodes: Array) -> Leads:
    xp = network.device.xp
    if not bounded.strategy.retighten:  # among ReLU splits a corner is only ever a rough start, so a few will do
        nodes = nodes[xp.argsort(bounded.bound.value[nodes])[: 2 * LEADS]]
    x, excess = attained(network, bounded, nodes)
    best = xp.argsort(excess)[:LEADS]
    return Leads(*(host(part[best]) for part in (bounded.domains.goal[nodes], x, excess)))
