"""A small proof, whole."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from checker.check import Check
from checker.command import counted
from checker.errors import Rejected
from checker.format.steps import Batch, Clause, Refute, Step, Tighten, indices, unpack
from verifier.explain.markup import Content, Html, aside, code, rounded, tag
from verifier.explain.names import Names
from verifier.explain.shape import Node, Shape
from verifier.explain.sums import MAX_VARIABLES, Sums
from verifier.statement import case_text, comparison

MAX_SUMS, MAX_OPEN = 64, 8  # that are added up, and that are unfolded from the start
MAX_ATOMS = 6  # that are shown of a sum that is not added up


class Tree:
    def __init__(self, shape: Shape, names: Names, check: Check) -> None:
        self.shape, self.names, self.formula = shape, names, names.problem.formula
        self.sums: dict[int, Content] = {}  # by the step's number
        steps = {number: step for node in shape.kept for number, step, _ in node.steps}
        if names.graph.starts[-1] <= MAX_VARIABLES and any(isinstance(s, Refute | Tighten) for s in steps.values()):
            with suppress(Rejected, LookupError, OverflowError):  # the checker's report says what is wrong
                self.add_up(sorted(steps.items()), check)

    def add_up(self, steps: list[tuple[int, Step]], check: Check) -> None:
        """Replays the steps, since a sum's least value depends on the checker's boxes."""
        sums, replay = Sums(self.names), check.replay
        for number, step in steps:
            if isinstance(step, Refute | Tighten) and len(self.sums) < MAX_SUMS:
                self.sums[number] = sums.shown(step, replay.theory.unfolded(replay.open.peek([step.node])))
            replay.run([step])

    def shown(self) -> Content:
        return [
            tag("div", tag("ul", self.item(self.shape.root), class_="tree"), class_="scrolls"),
            aside(
                "A Farkas sum adds up multiples of the network's equations (rows) and of the violation's comparisons "
                "(atoms). A packed sum lists only its atoms' multipliers: the checker derives those of the rows. "
                "Numbers are rounded for this page. If the property only ranks the outputs of a softmax, the proof's "
                "outputs are the logits."
            ),
        ]

    def item(self, node: Node) -> Html:
        done = [tag("div", note) for number, step, place in node.steps for note in self.notes(number, step, place)]
        below = node.lemmas + node.children
        return tag(
            "li",
            tag("strong", f"Node {node.id}"),
            self.assumed(node),
            done,
            tag("ul", map(self.item, below)) if below else "",
        )

    def assumed(self, node: Node) -> Content:
        if isinstance(node.assumes, tuple):
            variable, below, point = node.assumes
            return [", where ", code(f"{self.names.variable(variable)} {'<=' if below else '>='} {rounded(point)}")]
        if node.assumes is not None:
            return [f", case {node.assumes}: ", code(case_text(self.formula, node.assumes, self.names.tied))]
        return ", a lemma" if node.depth else ", the whole region"

    def notes(self, number: int, step: Step, place: int) -> Iterator[Content]:
        with suppress(Rejected, LookupError):
            if isinstance(step, Refute | Tighten):
                yield self.written(number, step)
            elif isinstance(step, Batch):
                yield from self.packed(step, place)
            elif isinstance(step, Clause):
                yield f"Uses lemma {indices(step.lemmas)[place]}."
            elif step.rule == "fold":
                yield "Substitutes variables away."

    def written(self, number: int, step: Refute | Tighten) -> Content:
        if isinstance(step, Refute):
            title: Content = "Refutation by a Farkas sum"
        else:
            title = [f"A new {step.side} bound on ", code(self.names.variable(self.shape.number(step.variable)))]
        if number in self.sums:
            unfolded = {"open": ""} if isinstance(step, Refute) and self.shape.steps["refute"] <= MAX_OPEN else {}
            return tag("details", tag("summary", title), self.sums[number], **unfolded)
        rows = counted(sum(multiplier != "0" for row in step.rows.values() for multiplier in row), "row")
        atoms = [(int(key), value[:24]) for key, value in step.atoms.items()] if isinstance(step, Refute) else []
        return [title, f": {rows}", " and " * bool(atoms), self.atoms(atoms)]

    def packed(self, step: Batch, place: int) -> Iterator[Content]:
        count = len(indices(step.nodes))
        bounds = sum(
            np.count_nonzero(unpack(part.sides, "u1", (count, len(indices(part.variables)), 2))[place])
            for part in step.tighten
        )
        said: list[Content] = [f"Tightens {counted(int(bounds), 'bound')}. "] if bounds else []
        if step.refute is not None:
            places, atoms = indices(step.refute.nodes), indices(step.refute.atoms).tolist()
            for row in unpack(step.refute.multipliers, "<f4", (len(places), len(atoms)))[places == place][:MAX_ATOMS]:
                used = [(atom, f"{value:.3g}") for atom, value in zip(atoms, row, strict=True) if value]
                said.append(["Packed sum of ", self.atoms(used) if used else "rows alone", ". "])
        going_on = np.append(indices(step.stay), indices(step.split.nodes if step.split else None))
        yield [said, "" if place in going_on else "A leaf."]

    def atoms(self, used: list[tuple[int, str]]) -> Content:
        said = [
            f"{multiplier} \u00d7 ({comparison(self.formula.atoms[atom], self.names.tied)})"
            for atom, multiplier in used[:MAX_ATOMS]
        ]
        return code(", ".join(said + ["…"] * (len(used) > MAX_ATOMS)))
