"""Packed Farkas vectors at a batch of nodes, added up in limbs."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from threading import Lock
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from checker.arithmetic.tensors import Tensor, floor_sum
from checker.errors import Rejected
from checker.format.steps import ANY_INDEX, Batch, PackedRefute, PackedSums, PackedTighten, unpack, unpack_indices
from checker.rules.clip import clip
from checker.rules.splits import packed_split
from checker.rules.written import no_contradiction
from checker.statement.graph import Activation
from checker.sums.advice import Sloped, SlopeTable, chord, slope_table, tables, with_slopes
from checker.sums.view import View
from checker.tree.nodes import Nodes
from checker.tree.theory import Remainder, Theory
from checker.workers import Workers, slices

if TYPE_CHECKING:
    from checker.rules.forms import Forms

CHUNK_ENTRIES = 1 << 18  # of one block's coefficients, for a chunk of sums to stay in the cache
CHUNK_SUMS = 96  # the fewest that keep a matrix product efficient
GPU_CHUNKS = 64  # so many make one on a GPU

Answer = TypeVar("Answer")


class Summer:
    """Adds up a step's sums at a batch of nodes, a chunk at a time."""

    def __init__(self, view: View, workers: Workers, slopes: SlopeTable | None = None) -> None:
        self.view, self.workers, self.slopes = view, workers, slopes or {}
        self.chords: dict[int, np.ndarray] = {}
        self.node_slopes: dict[int, np.ndarray] = {}

    def map(
        self, before: int, step: PackedSums, node: np.ndarray, rule: str, add: Callable[[Sloped], Answer]
    ) -> list[Answer]:
        """Calls `add` with the advice for each chunk. The sums reach only the blocks before the given one."""
        system = self.view.system
        slopes, tangents, offsets = tables(system, step, len(node), rule)
        for block, frame in enumerate(self.view.before(before)):
            if frame.activation is Activation.RELU and block not in self.chords:
                self.chords[block] = chord(frame)
                if block in self.slopes:
                    self.node_slopes[block] = with_slopes(self.chords[block], None, *self.slopes[block])
            if frame.curve is not None and block < before and block not in tangents:
                _ = frame.curve.gaps  # before the threads need them
        size = max(CHUNK_SUMS, CHUNK_ENTRIES // max(1, *map(len, system.variables[: before + 1])))
        if not isinstance(system.arithmetic.place(np.zeros(0)), np.ndarray):
            size *= GPU_CHUNKS
        chunks = slices(len(node), size)
        return self.workers.map(
            add, [Sloped(system, self.chords, self.node_slopes, node[s], s, slopes, tangents, offsets) for s in chunks]
        )


def batch(theory: Theory, step: Batch, nodes: Nodes, workers: Workers) -> Remainder:
    system = theory.packed
    summer = Summer(
        View(replace(system, precise=step.precise), nodes),
        workers,
        slope_table(system, step.slopes, len(nodes.ids), "tighten"),
    )
    done, forms = 1, None
    if step.generators is not None:
        from checker.rules.forms import Forms

        forms = Forms(summer.view, step.generators, step.doubled, workers)

    def narrow_by_intervals(stop: int) -> int:
        for block in range(done, stop) if step.intervals else ():
            summer.view.narrow_by_intervals(block)
            if forms is not None:
                forms.narrow(block)
        return stop

    for sums in step.tighten:
        located = system.locate(unpack_indices(sums.variables, ANY_INDEX, distinct=True), "tighten")
        if len(located) != 1 or min(located) < max(done - 1, 1):
            raise Rejected("tighten", "the variables are not those of one hidden block, or the blocks do not ascend")
        ((block, (_, columns)),) = located.items()
        done = narrow_by_intervals(block + 1)
        tighten(summer, sums, block, columns, forms)
    narrow_by_intervals(len(system.blocks))
    best = refute(theory, summer, step.refute) if step.refute else np.full(len(nodes.ids), -np.inf)

    leaf, children = np.ones(len(nodes.ids), bool), None
    if step.split:
        places, children = packed_split(theory, step.split, nodes)
        leaf[places] = False
    stay = unpack_indices(step.stay, len(leaf), distinct=True) if step.stay is not None else np.zeros(0, int)
    if not leaf[stay].all():
        raise Rejected("split", "a node cannot both be split and stay")
    leaf[stay] = False
    (failed,) = (leaf & ~(best > 0) & ~nodes.empty()).nonzero()
    framed = summer.view.framed[failed].tolist()
    reasons = [unrefuted(theory, value, block) for value, block in zip(best[failed], framed, strict=True)]
    staying, left = (nodes.select(places) if len(places) else None for places in (stay, failed))
    return Remainder(children, staying, left, reasons, int(leaf.sum()) - len(failed))


def unrefuted(theory: Theory, value: float, framed: int) -> str:
    if framed < len(theory.packed.blocks):
        return theory.unframed(framed)
    return no_contradiction(value) if value > -np.inf else "it is neither split nor refuted"


def tighten(summer: Summer, step: PackedTighten, block: int, columns: np.ndarray, forms: "Forms | None") -> None:
    """A ReLU gets no sums at the default slopes if forms have shown it stable, or have left a sum little to gain."""
    view = summer.view
    sides = unpack(step.sides, "u1", (len(view.nodes.ids), len(columns), 2)) != 0
    advised = step.slopes or step.tangents or step.offsets or summer.slopes
    if forms is not None and not advised and view.system.blocks[block].activation is Activation.RELU:
        low, high = view.nodes.boxes[block]
        sides &= ((low < 0) & (high > 0) & forms.rough(low, high))[:, columns, None]
    node, place, side = sides.nonzero()
    column, upper = columns[place], side == 1
    if not len(node):
        tables(view.system, step, 0, "tighten")  # advice has to be well formed, even for no sums
        return
    view.centre(block)  # before the threads need it
    if advised:

        def add(advice: Sloped) -> np.ndarray:
            return view.bound_variables(block, advice.node, column[advice.sums], upper[advice.sums], advice, step.stop)

        bounds = np.concatenate(summer.map(block, step, node, "tighten", add))
    else:  # at the chords' slopes a variable's two sums are each other's negatives, so one walk serves both
        asked = sides.any(2)
        both_node, both_place = asked.nonzero()

        def add_both(advice: Sloped) -> np.ndarray:
            own = columns[both_place[advice.sums]]
            return np.stack(view.enclose_variables(block, advice.node, own, advice, stop=step.stop), 1)

        bounds = np.concatenate(summer.map(block, step, both_node, "tighten", add_both))[sides[asked]]
    good = view.reaches(block)[node]
    view.nodes.narrow_at(block, node[good], column[good], upper[good], bounds[good])


def refute(theory: Theory, summer: Summer, step: PackedRefute) -> np.ndarray:
    """For each node, the highest least value of its sums. The atoms say that none is above 0."""
    view, system = summer.view, summer.view.system
    node = unpack_indices(step.nodes, len(view.nodes.ids))
    atoms = unpack_indices(step.atoms, ANY_INDEX, distinct=True).tolist()
    floats = unpack(step.multipliers, "<f4", (len(node), len(atoms)))
    theory.require_atoms(view.nodes, node, atoms, floats)
    multipliers, _, _ = system.arithmetic.multipliers([system.arithmetic.lift(floats)], None)
    head = theory.atom_rows(theory.packed, tuple(atoms))
    constants = view.atom_constants(head)
    cuts = leaning = None
    if step.cuts:
        from checker.rules.cuts import CutCosts

        cuts = CutCosts(theory, view, step.cuts, node)
    if step.portions:
        from checker.rules.facets import Leaning

        leaning = Leaning(view, step.portions, len(node))
    width = len(system.variables[0]) if step.clip else 0
    clipped, lock = np.full((2, len(view.nodes.ids), width), np.inf), Lock()  # minus the lower ends, and the upper

    def add(advice: Sloped) -> np.ndarray:
        rows: Tensor = multipliers.take(np.arange(advice.sums.start, advice.sums.stop))
        lean = partial(leaning, advice) if leaning else None
        value, visits = view.bound_atoms(head, constants, rows, advice, advice.node, lean)
        if cuts is not None:
            value = floor_sum(system.arithmetic, [value, *cuts.terms(advice.sums, advice.node, visits)])
        if step.clip and visits and visits[-1].block == 0:
            low, high = clip(view.frames[0], visits[-1], value, advice.node)
            with lock:  # chunk by chunk, since a box for every sum could fill the memory
                np.minimum.at(clipped[0], advice.node, -low)
                np.minimum.at(clipped[1], advice.node, high)
        return value.floor()[:, 0]

    best = np.full(len(view.nodes.ids), -np.inf)
    if values := summer.map(len(system.blocks), step, node, "refute", add):
        np.maximum.at(best, node, np.concatenate(values))
    undefined = ~view.reaches(len(system.blocks))
    best[undefined], clipped[:, undefined] = -np.inf, np.inf
    if step.clip:
        view.nodes.narrow(0, -clipped[0], clipped[1])
    return best
