"""Replays a certificate's steps. Node 0 starts open, and the claim is proved when no node is."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from checker.certificate import ANY_INDEX, Batch, Cases, Fold, Refute, Shave, Split, Step, Tighten, unpack_indices
from checker.errors import Rejected
from checker.nodes import Nodes, OpenNodes
from checker.rules import fold, packed, splits, written
from checker.theory import Remainder, Theory
from checker.workers import Workers

MAX_UNREFUTED = 1 << 16  # at one time; a later step may still close such a node

Task = tuple[Step, Nodes]


class Replay:
    def __init__(self, theory: Theory, workers: Workers) -> None:
        self.theory, self.workers = theory, workers
        self.open = OpenNodes()
        self.open.add(theory.root(), "root")
        self.unrefuted: dict[int, str] = {}
        self.nodes, self.leaves = 1, 0
        self.arithmetic: set[str] = set()
        self.unfinished = 0  # runs that an exception cut short, which may have taken nodes with it

    def run(self, steps: Iterable[Step]) -> None:
        """Neighbouring steps whose nodes are all open are independent, and run side by side."""
        wave: list[Task] = []
        self.unfinished += 1
        for step in steps:
            ids = (
                unpack_indices(step.nodes, ANY_INDEX, distinct=True).tolist()
                if isinstance(step, Batch)
                else [step.node]
            )
            if not ids:
                raise Rejected(step.rule, "it has no nodes")
            if isinstance(step, Fold) or not self.open.holds(ids) or len(wave) >= 4 * self.workers.count:
                self.flush(wave)
            wave.append((step, self.open.pop(ids, step.rule)))
            if isinstance(step, Fold):
                if self.open:
                    raise Rejected("fold", "other nodes are open", step.node)
                self.flush(wave)
        self.flush(wave)
        self.unfinished -= 1

    def finish(self) -> None:
        if self.unfinished:
            raise Rejected("cover", "an instalment of steps did not run to its end")
        self.require_refuted(0)
        for node in self.open.places:
            raise Rejected("cover", "no step closes or splits it", node)

    def flush(self, wave: list[Task]) -> None:
        for (step, nodes), left in zip(wave, self.workers.map(self.apply, wave), strict=True):
            self.open.busy.difference_update(nodes.ids.tolist())
            for node in nodes.ids.tolist() if self.unrefuted else ():
                self.unrefuted.pop(node, None)
            for opened in filter(None, (left.staying, left.unrefuted, left.children)):
                self.open.add(opened, step.rule)
            if left.children is not None:
                self.nodes += len(left.children.ids)
            if left.unrefuted is not None:
                self.unrefuted.update(zip(left.unrefuted.ids.tolist(), left.reasons, strict=True))
                self.require_refuted(MAX_UNREFUTED)
            self.leaves += left.leaves
            if not isinstance(step, Cases | Split | Shave):
                self.arithmetic.add("limbs" if isinstance(step, Batch | Fold) else "rationals")
        wave.clear()

    def require_refuted(self, allowed: int) -> None:
        if len(self.unrefuted) > allowed:
            node, reason = next(iter(self.unrefuted.items()))
            raise Rejected("refute", reason, node)

    def apply(self, task: Task) -> Remainder:
        step, nodes = task
        with located(step.rule, int(nodes.ids[0])):
            match step:
                case Cases():
                    return splits.cases(self.theory, step, nodes)
                case Split():
                    return splits.split(self.theory, step, nodes)
                case Shave():
                    return splits.shave(self.theory, step, nodes)
                case Refute():
                    return written.refute(self.theory, step, nodes)
                case Tighten():
                    return written.tighten(self.theory, step, nodes)
                case Fold():
                    return fold.fold(self.theory, step, nodes, self.workers)
                case Batch():
                    return packed.batch(self.theory, step, nodes, self.workers)


@contextmanager
def located(rule: str, node: int) -> Iterator[None]:
    """Gives a rejection this node, unless it names one."""
    try:
        yield
    except Rejected as error:
        raise Rejected(error.rule, error.reason, node if error.node is None else error.node) from None
    except OverflowError as error:
        raise Rejected(rule, f"a number is out of range: {error}", node) from None
