"""Moves shaved bounds to where their old trees prove them now.

Every other bound of a proof is computed again by the checker, but a shaved one is claimed at a fixed point. The sums
that refute what lies beyond it are linear in that point, so their values say how far it has to give way.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import cast

import numpy as np

from checker.format.steps import Batch, Shave, Step, indices, unpack
from checker.rules import splits
from checker.tree.nodes import Nodes, OpenNodes
from checker.tree.replay import Replay, node_ids
from checker.workers import Workers
from verifier.proof.record import pack
from verifier.reuse.rows import FloatRows
from verifier.search import shaving, tightening


def grouped(steps: Iterable[Step]) -> Iterator[list[Step]]:
    """Neighbouring shaves with the steps of their children's trees, and any other step by itself."""
    group: list[Step] = []
    pending: set[int] = set()
    for step in steps:
        if isinstance(step, Shave):
            pending.update(indices(step.children).tolist())
        elif group and isinstance(step, Batch) and pending.issuperset(ids := node_ids(step)) and not step.stay:
            pending.difference_update(ids)
            pending.update(indices(step.split.children).tolist() if step.split else ())
        else:
            yield from filter(None, [group, [step]])
            group, pending = [], set()
            continue
        group.append(step)
        if not pending:
            yield group
            group = []
    yield from filter(None, [group])


def moved(group: list[Step], replay: Replay, rows: FloatRows, workers: Workers) -> list[Step]:
    """The checker has to have seen all earlier steps."""
    shaves = [step for step in group if isinstance(step, Shave)]
    if rows.system.curved or not replay.open.holds(step.node for step in shaves):
        return group
    theory, trees, bounds = replay.theory, OpenNodes(), 0
    refutations, widths = [], []
    for step in group:
        if isinstance(step, Shave):
            node = replay.open.peek([step.node])
            widths.append(spans(node, rows, indices(step.variables)))
            children = cast(Nodes, splits.shave(theory, step, node).children)
            # In these trees the number of the bound takes the place of the lemma, which children inherit.
            trees.add(replace(children, lemmas=bounds + np.arange(len(widths[-1][0]))), "shave")
            bounds += len(widths[-1][0])
        elif isinstance(step, Batch):
            nodes = trees.pop(node_ids(step), "batch")
            trees.busy.clear()
            if step.split:
                trees.add(splits.packed_split(theory, step.split, nodes)[1], "batch")
            if step.refute:
                refutations.append((step.refute, nodes))
    variables = np.concatenate([indices(step.variables) for step in shaves])
    room, own_rows = np.full(bounds, np.inf), not any(len(indices(step.atoms)) for step, _ in refutations)
    found = workers.map(lambda task: rows.least(*task, variables[task[1].lemmas]), refutations)
    for (sums, nodes), (value, pace) in zip(refutations, found, strict=True):
        place = indices(sums.nodes)
        known = (pace > 0) & ~nodes.empty()[place]
        np.minimum.at(room, nodes.lemmas[place[known]], (value / pace)[known])
    width, padded = np.concatenate(widths, 1)
    if own_rows:
        room -= (shaving.SAFETY + 4 * rows.roughness) * padded
    else:  # a probe's bound serves only the old subtree, which did without a tighter one
        room = np.minimum(room - tightening.SAFETY * width, 0)
    rooms = iter(np.split(np.nan_to_num(room, posinf=0, neginf=0), np.cumsum([len(each[0]) for each in widths])))
    return [shifted(step, next(rooms)) if isinstance(step, Shave) else step for step in group]


def spans(node: Nodes, rows: FloatRows, variables: np.ndarray) -> np.ndarray:
    """The variables' widths, and the same with a share of their neighbours', since those are rounded in one unit."""
    found = np.zeros((2, len(variables)))
    for block, (places, columns) in rows.system.locate(variables, "shave").items():
        width = (node.boxes[block][1] - node.boxes[block][0])[0]
        found[:, places] = width[columns], width[columns] + width.mean() / 5
    return found


def shifted(step: Shave, room: np.ndarray) -> Shave:
    """No bound passes 0, where it has settled its ReLU's phase."""
    sign = np.where(unpack(step.upper, "u1", room.shape), 1, -1)
    reach = (sign * unpack(step.points, "<f4", room.shape) - room).clip(0, np.finfo(np.float32).max)
    return step.model_copy(update={"points": pack(sign * reach, "<f4")})
