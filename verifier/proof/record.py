"""Turns what the search did into a certificate's packed steps."""

import base64
import zlib

import numpy as np

from checker.certificate import SLOPE_ONE, Batch, Fold, Offsets, PackedRefute, PackedSplit, PackedTighten, Slopes
from checker.graph import Graph
from verifier.search.bounding import Bounded
from verifier.theory.floats import places
from verifier.theory.network import Network
from verifier.theory.root import Root


def pack(array: np.ndarray, dtype: str = "<i4") -> str:
    return base64.b64encode(zlib.compress(np.ascontiguousarray(array, dtype).tobytes(), 1)).decode()


def slopes(variables: np.ndarray, values: np.ndarray) -> Slopes:
    """A variable's slopes lie side by side, because neighbouring sums mostly agree on them."""
    return Slopes(variables=pack(variables), values=pack(np.rint(values * SLOPE_ONE).astype(np.uint8).T, "u1"))


def root_steps(root: Root, graph: Graph) -> tuple[Batch, Fold]:
    tighten = [
        PackedTighten(
            variables=pack(claims.variables),
            sides=pack(claims.sides, "u1"),
            slopes=None if claims.sloped is None or claims.slopes is None else slopes(claims.sloped, claims.slopes),
        )
        for claims in root.claims
    ]
    keep = np.concatenate([root.network.variables, np.arange(*graph.starts[-2:])])
    keep = keep[np.argsort(places(graph)[keep], kind="stable")]
    return Batch(rule="batch", nodes=pack(np.zeros(1)), intervals=True, tighten=tighten), Fold(rule="fold", node=0, keep=pack(keep))


def split(places: np.ndarray, variables: np.ndarray, points: np.ndarray, children: np.ndarray) -> PackedSplit:
    return PackedSplit(nodes=pack(places), variables=pack(variables), points=pack(points, "<f4"), children=pack(children))


def batch_step(network: Network, bounded: Bounded, atoms: tuple[int, ...], splits: PackedSplit | None) -> Batch:
    host, hidden = network.device.host, network.variables[network.inputs :]
    relaxed = [step for step in bounded.tightened if step.relaxation is not None]
    tighten = [
        PackedTighten(variables=pack(network.variables[step.layer.span]), sides=pack(host(step.sides), "u1"))
        for step in relaxed
        if step.sides is not None and step.sides.any()
    ]
    node_slopes = None
    if tighten:
        variables = np.concatenate([network.variables[step.layer.span] for step in relaxed[:-1]] or [hidden[:0]])
        node_slopes = slopes(variables, np.concatenate([host(step.relaxation.slope) for step in relaxed], 1)[:, : len(variables)])
    node, multipliers, values, offsets = (
        np.concatenate([host(getattr(sums, name)) for sums in bounded.sums]) for name in ("node", "multipliers", "slopes", "offsets")
    )
    refute = None
    if len(node):
        ascending = hidden.argsort()
        hidden, values, offsets = hidden[ascending], values[:, ascending], offsets[:, ascending]
        sums, columns = offsets.nonzero()
        refute = PackedRefute(
            nodes=pack(node),
            atoms=pack(np.array(atoms)),
            multipliers=pack(multipliers, "<f4"),
            clip=bool(bounded.tightened),
            slopes=slopes(hidden, values),
            offsets=Offsets(sums=pack(sums), variables=pack(hidden[columns]), values=pack(offsets[sums, columns], "<f4")) if len(sums) else None,
        )
    return Batch(
        rule="batch",
        nodes=pack(host(bounded.domains.ids)),
        intervals=bool(bounded.tightened),
        slopes=node_slopes,
        tighten=tighten,
        refute=refute,
        split=splits,
    )
