"""A folded root's steps, for when few variables are kept and many would need sums to be shown stable.

The checker then pushes affine forms forward, with a generator for each kept variable, and adds up sums only for the
ReLUs that those leave in doubt.
"""

from collections.abc import Iterator

import numpy as np

from checker.format.steps import Part
from checker.statement.graph import Activation, Graph
from verifier.proof.record import pack, root_steps
from verifier.theory.floats import places
from verifier.theory.root import Claims, Root

SUMS_FOR_A_GENERATOR = 8  # about as costly
DOUBLED_SHARE = 0.15  # of all the generators' entries: the first blocks have few, and their roundings grow the most


def steps_for(root: Root, graph: Graph) -> Iterator[Part]:
    if root.claims is None:
        return iter(())
    claims = [part for part in root.claims if isinstance(part, Claims)]
    plain = sum(len(part.variables) for part in claims if part.slopes is None)
    if len(claims) < len(root.claims) or plain <= SUMS_FOR_A_GENERATOR * root.network.size:
        return root_steps(root.claims)
    order, screened = places(graph), []
    for block, start in zip(graph.blocks[2:], graph.starts[2:].tolist(), strict=False):
        if block.activation is Activation.RELU:
            variables = start + np.argsort(order[start : start + block.size], kind="stable")
            screened.append(Claims(variables, np.ones((block.size, 2), bool)))
            screened += [part for part in claims if part.slopes and 0 <= part.variables[0] - start < block.size]
    return root_steps([*screened], pack(root.network.variables), last_doubled(root.network.variables, graph))


def last_doubled(generators: np.ndarray, graph: Graph) -> int:
    entries = (np.sort(generators).searchsorted(graph.starts[:-1]) * np.diff(graph.starts)).cumsum()
    return int((entries <= DOUBLED_SHARE * entries[-1]).sum()) - 1
