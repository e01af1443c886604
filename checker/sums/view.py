"""A batch of nodes as the Farkas sums see it: a frame for each block, made when it is first needed."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import numpy as np

from checker.arithmetic.arrays import dot, zeros
from checker.arithmetic.tensors import Interval, Tensor, floor_sum
from checker.sums.farkas import Advice, Lean, Visit, least, walk
from checker.sums.frame import Frame, centre, framable, frame, interval
from checker.sums.system import Rows, System
from checker.tree.nodes import Box, Nodes


class View:
    def __init__(self, system: System, nodes: Nodes, inputs: Interval | None = None) -> None:
        """`inputs` is a box for the inputs to use in place of the nodes' own."""
        self.system, self.nodes, self.inputs = system, nodes, inputs
        self.frames: list[Frame] = []
        self.centres: dict[int, Interval] = {}
        self.framed = np.full(len(nodes.ids), len(system.blocks))  # at each node, the first block with no true frame

    def before(self, block: int) -> list[Frame]:
        """The frames of the earlier blocks. Narrowing their boxes afterward does not change them."""
        arithmetic = self.system.arithmetic
        for k in range(len(self.frames), block):
            low, high = (arithmetic.lift(end) for end in self.framable_box(k))
            box = (low, high) if k or self.inputs is None else self.inputs
            self.frames.append(frame(self.system, k, box, self.centre(k) if k else None))
        return self.frames

    def framable_box(self, block: int) -> Box:
        """A node whose box has no frame gets a stand-in, so that the others can go on. Its results are dropped."""
        low, high = self.nodes.boxes[block]
        if not self.system.curved or (good := framable(self.system.blocks[block].activation, low, high)).all():
            return low, high
        self.framed = np.where(good, self.framed, np.minimum(self.framed, block))
        return np.where(good[:, None], low, 1), np.where(good[:, None], high, 1)

    def reaches(self, block: int) -> np.ndarray:
        """For each node, whether all the earlier blocks have frames, without which no sum holds."""
        self.before(block)
        return self.framed >= block

    def centre(self, block: int) -> Interval:
        if block not in self.centres:
            self.centres[block] = centre(self.system.arithmetic, self.system.blocks[block], self.before(block))
        return self.centres[block]

    def narrow_by_intervals(self, block: int) -> None:
        self.narrow(
            block, interval(self.system.arithmetic, self.system.blocks[block], self.before(block), self.centre(block))
        )

    def narrow(self, block: int, box: Interval) -> None:
        """To a box that follows from the earlier frames, at the nodes that have them."""
        least, most, good = box[0].floor(), box[1].ceil(), self.reaches(block)[:, None]
        if not good.all():
            least, most = np.where(good, least, -np.inf), np.where(good, most, np.inf)
        self.nodes.narrow(block, least, most)

    def walk(
        self, block: int, head: Rows, y: Tensor, advice: Advice, stop: int = 0, lean: Lean | None = None
    ) -> Iterator[Visit]:
        """Through the blocks before the given one."""
        placed = y.like(self.system.arithmetic.place(y.ints))
        return walk(self.system, self.before(block)[:block], head, placed, advice, stop, lean)

    def bound(self, constant: Tensor, visits: Iterable[Visit], node: np.ndarray) -> Tensor:
        """A lower bound on constant + the sums that make these visits."""
        terms = [part for visit in visits for part in least(visit, self.frames, node)[0]]
        return floor_sum(self.system.arithmetic, [constant, *terms])

    def own_rows(self, block: int, node: np.ndarray, columns: np.ndarray, upper: np.ndarray) -> tuple[Tensor, Tensor]:
        """For each variable, the multipliers that pick its row, and the constant in it. Upper ones are negated."""
        one, _, _ = self.system.arithmetic.multipliers([self.system.arithmetic.lift(np.ones((1, 1)))], None)
        y = zeros((len(self.system.variables[block]), len(node)), one.ints).T
        y[np.arange(len(node)), columns] = np.where(upper, -one.ints[0], one.ints[0])
        low, high = self.centre(block)
        row = node if len(low.ints) > 1 else 0
        constant = np.where(upper, -high.ints[row, columns], low.ints[row, columns])
        return one.like(y), low.like(low.ints[:, :1]).take(node).like(constant[:, None])

    def bound_variables(
        self, block: int, node: np.ndarray, columns: np.ndarray, upper: np.ndarray, advice: Advice, stop: int = 0
    ) -> np.ndarray:
        """A lower or an upper bound on each of some variables of a block."""
        y, constant = self.own_rows(block, node, columns, upper)
        value = self.bound(constant, self.walk(block, self.system.blocks[block], y, advice, stop), node)
        return np.where(upper, -1, 1) * value.floor()[:, 0]

    def enclose_variables(
        self,
        block: int,
        node: np.ndarray,
        columns: np.ndarray,
        advice: Advice,
        rest: Callable[[Visit], Visit] = replace,
        stop: int = 0,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Both bounds from one walk, for advice that treats c and -c alike. Only the `rest` of each visit counts."""
        lower = np.zeros(len(node), bool)
        y, constant = self.own_rows(block, node, columns, lower)
        below, above = [constant], [self.own_rows(block, node, columns, ~lower)[1]]
        for visit in map(rest, self.walk(block, self.system.blocks[block], y, advice, stop)):
            own, negated = least(visit, self.frames, node, both=True)
            below += own
            above += negated
        low, high = (floor_sum(self.system.arithmetic, terms).floor()[:, 0] for terms in (below, above))
        return low, -high

    def atom_constants(self, head: Rows) -> Tensor:
        """A light lower bound on the atoms' left-hand sides, less their high weights * dh."""
        arithmetic = self.system.arithmetic
        low, _ = centre(arithmetic, head, self.before(len(self.system.blocks)))
        return arithmetic.light([low], [np.floor])[0]

    def bound_atoms(
        self,
        head: Rows,
        constants: Tensor,
        multipliers: Tensor,
        advice: Advice,
        node: np.ndarray,
        lean: Lean | None = None,
    ) -> tuple[Tensor, list[Visit]]:
        """A lower bound on sums of atoms' left-hand sides, and their visits. The multipliers are not negative."""
        constants = constants.take(node)
        constant = multipliers.product(constants, dot(multipliers.ints, constants.ints)[:, None])
        visits = [*self.walk(len(self.system.blocks), head, multipliers, advice, lean=lean)]
        return self.bound(constant, visits, node), visits
