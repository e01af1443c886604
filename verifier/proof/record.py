"""Turns what the search did into a certificate's packed steps."""

from __future__ import annotations

import base64
import zlib
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from checker.arithmetic.arrays import host, take
from checker.format.steps import (
    SLOPE_ONE,
    Batch,
    Cuts,
    Fold,
    Offsets,
    PackedRefute,
    PackedSplit,
    PackedTighten,
    Part,
    Portions,
    Shave,
    Slopes,
    Tangents,
    unpack,
)
from checker.statement.graph import Array, Graph
from verifier.search.bounding import Bounded
from verifier.theory.curves import LINEAR
from verifier.theory.dual import tangents
from verifier.theory.floats import places
from verifier.theory.network import Network
from verifier.theory.root import Claims

if TYPE_CHECKING:
    from verifier.theory.forward import Sweep


def pack(array: Array, dtype: str = "<i4") -> str:
    return base64.b64encode(zlib.compress(np.ascontiguousarray(host(array), dtype).tobytes(), 1)).decode()


def slopes(variables: np.ndarray, values: Array) -> Slopes:
    """From values [sums, variables]. A variable's lie side by side, because neighbouring sums mostly agree on them."""
    ascending = variables.argsort()
    return Slopes(
        variables=pack(variables[ascending]),
        values=pack(np.rint(host(values) * SLOPE_ONE).astype("u1").T[ascending], "u1"),
    )


def packed_tangents(found: tuple[np.ndarray, np.ndarray] | None) -> Tangents | None:
    """From variables, and values [sums, variables]."""
    return found and Tangents(variables=pack(found[0]), values=pack(found[1].T, "<f4"))


def offsets(sums: np.ndarray, variables: np.ndarray, values: np.ndarray) -> Offsets:
    order = np.lexsort((variables, sums))
    return Offsets(sums=pack(sums[order]), variables=pack(variables[order]), values=pack(values[order], "<f4"))


def root_steps(claims: list[Claims | list[Part]], generators: str | None = None, doubled: int = 0) -> Iterator[Part]:
    """Neighbouring claims share a step. A list is steps that are ready, and that need the claims before it."""
    tighten: list[PackedTighten] = []
    for part in [*claims, []]:
        if isinstance(part, Claims):
            sloped = part.slopes and slopes(*part.slopes)
            variables, sides = pack(part.variables), pack(part.sides, "u1")
            tighten.append(
                PackedTighten(
                    variables=variables,
                    sides=sides,
                    slopes=sloped,
                    tangents=packed_tangents(part.tangents),
                    stop=part.stop,
                )
            )
        else:
            yield Batch(
                rule="batch",
                nodes=pack(np.zeros(1)),
                intervals=True,
                generators=generators,
                doubled=doubled,
                tighten=tighten,
                stay=pack(np.zeros(1)),
            )
            yield from part
            tighten = []


def opened(step: Part) -> int:
    """How many nodes a step of the root adds."""
    part = step.split if isinstance(step, Batch) else step
    return len(unpack(part.children, "<i4")) if isinstance(part, PackedSplit | Shave) else 0


def root_sweep(swept: Sweep) -> Batch:
    return Batch(
        rule="batch",
        nodes=pack(np.zeros(1)),
        precise=True,
        intervals=True,
        generators=pack(swept.generators),
        stay=pack(np.zeros(1)),
    )


def fold_step(keep: np.ndarray, graph: Graph) -> Fold:
    return Fold(rule="fold", node=0, keep=pack(keep[np.argsort(places(graph)[keep], kind="stable")]))


def split(network: Network, nodes: Array, variables: Array, points: Array, children: Array) -> PackedSplit:
    named = network.variables[host(variables)]
    return PackedSplit(
        nodes=pack(nodes), variables=pack(named), points=pack(points, "<f4"), children=pack(children.reshape(-1, 2).T)
    )


def round_steps(
    network: Network, bounded: Bounded, atoms: tuple[int, ...], splits: PackedSplit | None, stay: Array
) -> list[Batch]:
    """Under forms, a node that is neither closed nor clipped is only split, or left as it is."""
    if bounded.swept is None:
        return [batch_step(network, bounded, atoms, splits, stay)]
    xp, ids, steps = network.device.xp, host(bounded.domains.ids), []
    (nodes,) = xp.where(bounded.closed | bounded.summed)
    if len(nodes):
        (places,), (clipped,) = xp.where(bounded.summed[nodes]), xp.where(~bounded.closed[nodes])
        generators = bounded.swept.generators[:, host(nodes)]
        steps.append(
            Batch(
                rule="batch",
                nodes=pack(ids[host(nodes)]),
                precise=bounded.strategy.precise,
                intervals=True,
                generators=pack(generators) if len(generators) else None,
                refute=sums(network, bounded, atoms, nodes[places], places) if len(places) else None,
                stay=pack(clipped) if len(clipped) else None,
            )
        )
    if splits is not None:
        parents = ids[unpack(splits.nodes, "<i4")]
        in_order = splits.model_copy(update={"nodes": pack(np.arange(len(parents)))})
        steps.append(Batch(rule="batch", nodes=pack(parents), split=in_order))
    return steps


def batch_step(
    network: Network, bounded: Bounded, atoms: tuple[int, ...], splits: PackedSplit | None, stay: Array
) -> Batch:
    variables = {k: network.variables[network.layers[k].span] for k in bounded.tightened}
    tighten = [
        PackedTighten(variables=pack(variables[k]), sides=pack(done.sides, "u1"))
        for k, done in bounded.tightened.items()
        if done.sides is not None and done.sides.any()
    ]
    passed = [*bounded.tightened][:-1] if tighten else []
    values = [host(bounded.tightened[k].relaxation.slope) for k in passed]
    return Batch(
        rule="batch",
        nodes=pack(bounded.domains.ids),
        precise=bounded.strategy.precise,
        intervals=bool(bounded.tightened) or bounded.strategy.clipping,
        slopes=slopes(np.concatenate([variables[k] for k in passed]), np.concatenate(values, 1)) if passed else None,
        tighten=tighten,
        refute=refutation(network, bounded, atoms),
        split=splits,
        stay=pack(stay) if len(stay) else None,
    )


def refutation(network: Network, bounded: Bounded, atoms: tuple[int, ...]) -> PackedRefute | None:
    (nodes,) = network.device.xp.where(bounded.summed)
    return sums(network, bounded, atoms, nodes, nodes) if len(nodes) else None


def sums(network: Network, bounded: Bounded, atoms: tuple[int, ...], nodes: Array, places: Array) -> PackedRefute:
    """The bounds of these nodes, which have these places in the step."""
    hidden, domains, bound = network.variables[network.inputs :], bounded.domains, bounded.bound
    values = host(domains.neurons[nodes] * -take(bounded.boxes.side, nodes))
    for k, span in network.bent.items():
        if network.layers[k].activation in LINEAR:
            lines = bound.planes.lines[k]
            values[:, span] = host(lines.c[nodes] * (lines.slope[nodes] - 1))
    relus = np.flatnonzero(host((bound.met[nodes] * bound.bend[nodes] != 0).any(0) if network.bent else network.relu))
    cuts = None
    if bound.priced is not None and (weights := host(bound.priced.weights[nodes])).any():
        used, values = weights.any(0), values + host(bound.shift[nodes])
        cuts = Cuts(lemmas=pack(bound.priced.cuts.ids[used]), multipliers=pack(weights[:, used], "<f4"))
    sums, columns = values.nonzero()
    portions = None
    if leaning := bound.leaning:  # one that met no negative coefficient is written as 0, which packs better
        used = host(leaning.portions[nodes] * (leaning.multipliers[nodes] > 0))
        portions = Portions(family=leaning.family.number, values=pack(np.rint(used.T * SLOPE_ONE), "u1"))
    return PackedRefute(
        nodes=pack(places),
        atoms=pack(np.array(atoms)),
        multipliers=pack(bounded.objective.multipliers(network.device, domains.logits)[nodes], "<f4"),
        cuts=cuts,
        portions=portions,
        clip=(bounded.strategy.retighten or bounded.strategy.clipping) and not bounded.closed[nodes].all(),
        slopes=slopes(hidden[relus], host(bound.slope[nodes])[:, relus]),
        tangents=packed_tangents(tangents(network, bounded.boxes, bound, nodes)),
        offsets=offsets(sums, hidden[columns], values[sums, columns]) if len(sums) else None,
    )
