"""Cuts a step into smaller ones that together do the same."""

import base64
import zlib
from functools import cache
from typing import TypeVar

import numpy as np

from checker.format.steps import Batch, Clause, Cuts, PackedRefute, PackedSplit, PackedSums, Part, Shave
from checker.workers import slices
from verifier.proof.record import pack

Some = TypeVar("Some", bound=Part)
Sums = TypeVar("Sums", bound=PackedSums)


def pieces(step: Batch | Clause | Shave, count: int, most: int) -> list[Part]:
    """Of a step with `count` nodes, or new bounds. Each piece has at most `most` of them."""
    whole = Divisible(count)
    try:
        return [whole.piece(step, part) for part in slices(count, most)]
    except (ValueError, IndexError, zlib.error):  # a malformed step of an old proof, which the checker will reject
        return []


def changed(part: Some, **fields: object) -> Some:
    return part.model_copy(update=fields)


class Divisible:
    """One step's arrays, each unpacked once. They may be longer than the format allows."""

    def __init__(self, count: int) -> None:
        self.count = count
        self.bytes = cache(lambda packed: zlib.decompress(base64.b64decode(packed)))

    def array(self, packed: str, dtype: str = "<i4") -> np.ndarray:
        return np.frombuffer(self.bytes(packed), dtype)

    def taken(self, packed: str, chosen: slice | np.ndarray, dtype: str = "<i4") -> str:
        return pack(self.array(packed, dtype)[chosen], dtype)

    def columns(self, packed: str, count: int, chosen: slice | np.ndarray, dtype: str = "<i4") -> str:
        return pack(self.array(packed, dtype).reshape(-1, count)[:, chosen], dtype)

    def places(self, packed: str, part: slice) -> tuple[np.ndarray, str]:
        """Which of these places are in the part, and their places there."""
        places = self.array(packed)
        inside = (part.start <= places) & (places < part.stop)
        return inside, pack(places[inside] - part.start)

    def piece(self, step: Batch | Clause | Shave, part: slice) -> Part:
        """For these nodes. The children of a shave's later pieces get the earlier bounds too, which only helps."""
        if isinstance(step, Batch):
            return self.batch(step, part)
        if isinstance(step, Clause):
            return changed(step, nodes=self.taken(step.nodes, part), lemmas=self.taken(step.lemmas, part))
        types = {"variables": "<i4", "upper": "u1", "points": "<f4", "children": "<i4"}
        return changed(step, **{name: self.taken(getattr(step, name), part, dtype) for name, dtype in types.items()})

    def batch(self, step: Batch, part: slice) -> Batch:
        tighten = []
        for sums in step.tighten:
            sides = self.array(sums.sides, "u1").reshape(self.count, -1)
            if sides[part].any():
                node = np.arange(self.count).repeat(np.count_nonzero(sides, 1))
                advised = self.advice(sums, (part.start <= node) & (node < part.stop))
                tighten.append(changed(advised, sides=pack(sides[part], "u1")))
        slopes = step.slopes and changed(step.slopes, values=self.columns(step.slopes.values, self.count, part, "u1"))
        return changed(
            step,
            nodes=self.taken(step.nodes, part),
            generators=step.generators and self.columns(step.generators, self.count, part),
            slopes=slopes,
            tighten=tighten,
            refute=step.refute and self.refute(step.refute, part),
            split=step.split and self.split(step.split, part),
            stay=step.stay and self.places(step.stay, part)[1],
        )

    def advice(self, sums: Sums, chosen: np.ndarray) -> Sums:
        """Only that of the chosen sums."""
        slopes, tangents = (
            table and changed(table, values=self.columns(table.values, len(chosen), chosen, dtype))
            for table, dtype in ((sums.slopes, "u1"), (sums.tangents, "<f4"))
        )
        if (offsets := sums.offsets) is not None:
            owner = self.array(offsets.sums)
            kept = chosen[owner]
            offsets = changed(
                offsets,
                sums=pack((chosen.cumsum() - 1)[owner[kept]]),
                variables=self.taken(offsets.variables, kept),
                values=self.taken(offsets.values, kept, "<f4"),
            )
        return changed(sums, slopes=slopes, tangents=tangents, offsets=offsets)

    def refute(self, step: PackedRefute, part: slice) -> PackedRefute | None:
        chosen, nodes = self.places(step.nodes, part)
        if not chosen.any():
            return None

        def used(names: str, multipliers: str) -> tuple[str, str]:
            """Many cases share a batch, and each has atoms of its own."""
            values = self.array(multipliers, "<f4").reshape(len(chosen), len(self.array(names)))[chosen]
            return self.taken(names, values.any(0)), pack(values[:, values.any(0)], "<f4")

        atoms, multipliers = used(step.atoms, step.multipliers)
        cuts = None
        if step.cuts is not None:
            lemmas, weights = used(step.cuts.lemmas, step.cuts.multipliers)
            cuts = Cuts(lemmas=lemmas, multipliers=weights) if len(self.array(lemmas)) else None
        portions = step.portions and changed(
            step.portions, values=self.columns(step.portions.values, len(chosen), chosen, "u1")
        )
        advised = self.advice(step, chosen)
        return changed(advised, nodes=nodes, atoms=atoms, multipliers=multipliers, cuts=cuts, portions=portions)

    def split(self, step: PackedSplit, part: slice) -> PackedSplit | None:
        chosen, nodes = self.places(step.nodes, part)
        if not chosen.any():
            return None
        return PackedSplit(
            nodes=nodes,
            variables=self.taken(step.variables, chosen),
            points=self.taken(step.points, chosen, "<f4"),
            children=self.columns(step.children, len(chosen), chosen),
        )
