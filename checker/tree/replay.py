"""Replays a certificate's steps. Node 0 starts open, and the claim is proved when no node is."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import numpy as np

from checker.budget import Budget
from checker.errors import Rejected
from checker.format.steps import (
    ANY_INDEX,
    Batch,
    Cases,
    Clause,
    Fold,
    Forget,
    Lemma,
    NodeStep,
    Refute,
    Shave,
    Split,
    Step,
    Tighten,
    unpack_indices,
)
from checker.limits import MAX_UNREFUTED, UNLIMITED, Allowance
from checker.rules import packed, splits, written
from checker.tree.nodes import NO_LEMMA, Nodes, OpenNodes
from checker.tree.theory import Remainder, Theory
from checker.workers import Workers

Task = tuple[NodeStep, Nodes]


class Replay:
    def __init__(self, theory: Theory, workers: Workers, allowance: Allowance = UNLIMITED) -> None:
        self.theory, self.workers = theory, workers
        self.open = OpenNodes()
        self.open.add(root := theory.root(), "root")
        theory.lemmas.count(root, 1)
        self.budget = Budget(allowance, theory, self.open)
        self.unrefuted: dict[int, str] = {}
        self.nodes, self.leaves = 1, 0
        self.arithmetic: set[str] = set()
        self.unfinished = 0  # runs that an exception cut short, which may have taken nodes with it

    def run(self, steps: Iterable[Step]) -> None:
        """Neighbouring steps whose nodes are all open are independent, and run side by side."""
        wave: list[Task] = []
        self.unfinished += 1
        for step in steps:
            if isinstance(step, Forget):
                self.flush(wave)
                self.forget(step)
                continue
            ids = node_ids(step)
            alone = isinstance(step, Fold | Lemma)
            if alone or not self.open.holds(ids) or self.waiting(step) or len(wave) >= 4 * self.workers.count:
                self.flush(wave)
            self.afford(step, ids, wave)
            wave.append((step, self.open.pop(ids, step.rule)))
            if isinstance(step, Fold) and (self.open or not self.theory.lemmas.covers_all(wave[-1][1])):
                raise Rejected("fold", "other nodes are open, or the node is in a lemma's tree", step.node)
        self.flush(wave)
        self.unfinished -= 1

    def afford(self, step: NodeStep, ids: list[int], wave: list[Task]) -> None:
        with located(step.rule, ids[0]):
            if not self.budget.fits(step, len(ids)):
                self.flush(wave)
                self.budget.recount()

    def waiting(self, step: Step) -> bool:
        """Whether the step names a lemma that the steps before it may yet prove."""
        using = step if isinstance(step, Clause) else isinstance(step, Batch) and step.refute and step.refute.cuts
        named = np.unique(unpack_indices(using.lemmas, ANY_INDEX)).tolist() if using else []
        return not all(map(self.theory.lemmas.proved, named))

    def forget(self, step: Forget) -> None:
        lemmas, forgotten = self.theory.lemmas, unpack_indices(step.lemmas, ANY_INDEX, distinct=True)
        lemmas.named(forgotten, "forget")
        unproved = {number for number in forgotten.tolist() if lemmas.open.pop(number, 0)}
        for node in self.open.of_lemmas(unproved) if unproved else ():
            del self.open.places[node]
            self.unrefuted.pop(node, None)
        for number in forgotten.tolist():
            del lemmas.assumptions[number]

    def finish(self) -> None:
        if self.unfinished:
            raise Rejected("cover", "an instalment of steps did not run to its end")
        if self.theory.lemmas.open[NO_LEMMA]:  # a lemma may be left unproved, since nothing can have used it
            self.require_refuted(0)
            raise Rejected("cover", "no step closes or splits it", self.open.of_lemmas({NO_LEMMA})[0])

    def flush(self, wave: list[Task]) -> None:
        lemmas = self.theory.lemmas
        for (step, nodes), left in zip(wave, self.workers.map(self.apply, wave), strict=True):
            self.open.busy.difference_update(nodes.ids.tolist())
            lemmas.count(nodes, -1)
            lemmas.assumptions.update(left.declared)
            for node in nodes.ids.tolist() if self.unrefuted else ():
                self.unrefuted.pop(node, None)
            for opened in filter(None, (left.staying, left.unrefuted, left.children)):
                self.open.add(opened, step.rule)
                lemmas.count(opened, 1)
            if left.children is not None:
                self.nodes += len(left.children.ids)
            if left.unrefuted is not None:
                self.unrefuted.update(zip(left.unrefuted.ids.tolist(), left.reasons, strict=True))
                self.require_refuted(MAX_UNREFUTED)
            self.leaves += left.leaves
            if isinstance(step, Batch | Fold | Refute | Tighten):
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
                case Fold() | Batch() if not self.theory.in_limbs:
                    raise OverflowError("the first boxes are too large for the limbs")
                case Fold():
                    from checker.rules.fold import fold

                    return fold(self.theory, step, nodes, self.workers)
                case Batch():
                    return packed.batch(self.theory, step, nodes, self.workers)
                case Lemma():
                    from checker.rules.lemma import lemma

                    return lemma(self.theory, step, nodes)
                case Clause():
                    from checker.rules.lemma import clause

                    return clause(self.theory, step, nodes)


def node_ids(step: NodeStep) -> list[int]:
    if not isinstance(step, Batch | Clause):
        return [step.node]
    if ids := unpack_indices(step.nodes, ANY_INDEX, distinct=True).tolist():
        return ids
    raise Rejected(step.rule, "it has no nodes")


@contextmanager
def located(rule: str, node: int) -> Iterator[None]:
    """Gives a rejection this node, unless it names one."""
    try:
        yield
    except Rejected as error:
        raise Rejected(error.rule, error.reason, node if error.node is None else error.node) from None
    except OverflowError as error:
        raise Rejected(rule, f"a number is out of range: {error}", node) from None
