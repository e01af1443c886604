"""A written Farkas sum, added up again for the reader. Coefficients are exact until they are printed."""

import numpy as np

from checker.arithmetic.rational import Rational
from checker.format.steps import Refute, Tighten, ratio
from checker.statement.graph import Activation, Block
from checker.tree.nodes import Nodes
from verifier.explain.markup import Content, code, rounded, span, table, tag
from verifier.explain.names import Names
from verifier.statement import comparison

MAX_VARIABLES = 64  # of a graph whose sums are added up on the page
NOISE = 1e-13  # of the terms' size: what float64 leaves of an exact 0


class Sums:
    """A form is a vector: the coefficient of each variable z, then of each activated value h, then a constant."""

    def __init__(self, names: Names) -> None:
        self.names, self.graph, self.count = names, names.graph, int(names.graph.starts[-1])
        self.activations = [block.activation for block in self.graph.blocks for _ in range(block.size)]
        self.words = [names.variable(variable) for variable in range(self.count)]
        self.words += [f"{activation}({word})" for activation, word in zip(self.activations, self.words, strict=True)]
        self.units = Rational(np.eye(2 * self.count + 1, dtype=int).astype(object))
        self.rows = {k: self.rows_of(k, block) for k, block in enumerate(self.graph.blocks) if k}

    def rows_of(self, number: int, block: Block) -> Rational:
        """[form, rows]"""
        starts = self.graph.starts
        total = self.units[:, -1:] * Rational.of(block.bias)[None] - self.units[:, starts[number] : starts[number + 1]]
        for term in block.terms:
            shift = 0 if self.graph.blocks[term.source].activation is Activation.IDENTITY else self.count
            read, weights = (
                self.units[:, starts[term.source] + shift : starts[term.source + 1] + shift],
                Rational.of(term.weights),
            )
            total += weights.like(term.linear.apply(weights.ints, read.ints))
        return total

    def atom(self, number: int) -> Rational:
        atom = self.names.problem.formula.atoms[number]
        places = [*atom.inputs, *(self.graph.starts[-2] + j for j in atom.outputs), -1]
        coefficients = Rational.of_decimals([*atom.inputs.values(), *atom.outputs.values(), atom.constant])
        return coefficients.like(self.units.ints[:, places] @ coefficients.ints)

    def text(self, form: np.ndarray) -> str:
        parts = [(c, word) for c, word in zip(form, [*self.words, ""], strict=True) if c]
        terms = [
            ("- " if c < 0 else "+ ") + (word if word and abs(c) == 1 else f"{rounded(abs(c))} {word}".strip())
            for c, word in parts
        ]
        text = " ".join(terms) or "0"
        return "-" + text[2:] if text.startswith("-") else text.removeprefix("+ ")

    def shown(self, step: Refute | Tighten, node: Nodes) -> Content:
        """`node` has the boxes in which the checker met the step."""
        parts: list[tuple[Content, str, Rational]] = []
        if isinstance(step, Refute):
            for key, multiplier in step.atoms.items():
                said = comparison(self.names.problem.formula.atoms[int(key)], self.names.tied)
                parts.append(([f"atom {key}, ", code(said)], multiplier, self.atom(int(key))))
        else:
            block, sign = self.names.blocks[step.variable.block], "1" if step.side == "lower" else "-1"
            variable = int(self.graph.starts[block]) + step.variable.index
            parts.append((code(self.words[variable]), sign, self.units[:, variable]))
            parts.append(("its row", sign, self.rows[block][:, step.variable.index]))
        for name, multipliers in reversed(step.rows.items()):
            block = self.names.blocks[name]
            if isinstance(step, Refute) or block < self.names.blocks[step.variable.block]:
                for index, multiplier in enumerate(multipliers):
                    word = self.words[self.graph.starts[block] + index]
                    parts.append((["row of ", code(word)], multiplier, self.rows[block][:, index]))
        total, lines = self.units.like(self.units.ints[0] * 0), []
        for label, multiplier, form in parts:
            if (factor := Rational.of_ratios([ratio(multiplier)])).ints[0]:
                total += form * factor
                short = multiplier if len(multiplier) <= 12 else f"≈ {rounded(factor.nearest()[0])}"
                lines.append([label, code(short), code(self.text((form * factor).nearest()))])
        lines.append([tag("strong", "sum"), "", tag("strong", code(self.text(total.nearest())))])
        return [table(["Of", "Times", "Product"], lines), self.least(step, total.nearest(), node)]

    def least(self, step: Refute | Tighten, form: np.ndarray, node: Nodes) -> Content:
        ends = np.concatenate([np.concatenate(box) for box in node.boxes], 1).T
        if (ends[:, 0] > ends[:, 1]).any():
            return tag("p", "A box is empty here, so no sum is needed.")
        lines, values = list[list[Content]](), [form[-1]]
        for variable, (low, high) in enumerate(ends):
            own, activated = form[variable], form[self.count + variable]
            if activated and self.activations[variable] is not Activation.RELU:
                return ""  # the least value on a curve is no matter of a few corners
            if own or activated:
                values.append(min(own * z + activated * max(z, 0) for z in (low, np.clip(0, low, high), high)))
                term = np.where(np.isin(np.arange(len(form)), [variable, self.count + variable]), form, 0)
                lines.append([code(self.text(term)), span(low, high), code(rounded(values[-1]))])
        least = sum(values) if abs(sum(values)) > NOISE * sum(map(abs, values)) else 0.0
        lines += [
            ["the constant", "", code(rounded(form[-1]))],
            [tag("strong", "in all"), "", tag("strong", code(rounded(least)))],
        ]
        if isinstance(step, Tighten):
            meaning = f"So the {step.side} bound is {rounded(least if step.side == 'lower' else -least)}."
        else:
            meaning = "At a violation the sum is at most 0, and below 0 if an atom is strict. "
            meaning += f"Here it is at least {rounded(least)}."
        return [table(["Term", "Variable's box", "Least"], lines), tag("p", meaning)]
