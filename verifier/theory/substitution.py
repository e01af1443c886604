"""Passes over the network that treat stable ReLUs as linear, in float64 or exactly.

Vectors run over all variables of the graph, by their numbers.
"""

from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import pairwise
from typing import Generic

import numpy as np

from checker.arithmetic.rational import Rational
from checker.statement.graph import Activation, Graph, Term
from verifier.clock import Clock
from verifier.device import Device
from verifier.theory.floats import FloatGraph
from verifier.theory.lp import Numbers, concatenate

EXACT_ROWS = 4  # between looks at the clock


class Network(Generic[Numbers]):
    def __init__(self, graph: Graph, kind: type[Numbers], clock: Clock) -> None:
        self.graph, self.clock = graph, clock
        self.kind: type[Numbers] = kind
        self.terms: list[list[tuple[Term, Numbers]]]
        self.terms = [[(term, kind.of(term.weights)) for term in block.terms] for block in graph.blocks]
        self.bias: Numbers = concatenate([kind.of(block.bias) for block in graph.blocks])
        self.spans = [slice(start, stop) for start, stop in pairwise(graph.starts.tolist())]
        self.relu = np.concatenate([np.full(b.size, b.activation is Activation.RELU) for b in graph.blocks])

    @cached_property
    def rounded(self) -> FloatGraph | None:
        return FloatGraph(self.graph, Device()) if self.graph.rounded else None

    def slack(self, low: np.ndarray, high: np.ndarray) -> np.ndarray | None:
        """Of each variable's row in float32, and a little more than the checker finds. None over the reals."""
        if self.rounded is None:
            return None
        return np.hstack([self.rounded.slack(k, low[None], high[None])[0] for k in range(len(self.spans))])

    def forward(self, inputs: Numbers, activate: Callable[[slice, Numbers], Numbers]) -> Numbers:
        """The value of each variable, before its activation."""
        z, h = [inputs], [inputs]
        for terms, span in zip(self.terms[1:], self.spans[1:], strict=True):
            total = self.bias[span]
            for term, weights in terms:
                source = h[term.source]
                total = total + source.product(weights, term.linear.apply(weights.ints, source.ints[None])[0])
            z.append(total)
            h.append(activate(span, total))
        return concatenate(z)

    def backward(self, sums: Numbers, passing: np.ndarray) -> tuple[Numbers, Numbers]:
        """Substitutes rows into sums [count, variables] of variables, taking h = z where `passing` is set.

        Returns the multipliers y of the rows, and the coefficients c that they put on the activated values.
        Each sum then equals y @ bias, plus c * h over the inputs and the variables that do not pass.
        """
        c = [sums[:, span].like(np.zeros_like(sums.ints[:, span])) for span in self.spans]
        y = list(c)
        c[0] = sums[:, self.spans[0]]
        for block in reversed(range(1, len(c))):
            span = self.spans[block]
            y[block] = c[block].like(np.where(passing[span], c[block].ints, 0)) + sums[:, span]
            for source, part in self.transposed(block, y[block]):
                c[source] = c[source] + part
        return concatenate(y), concatenate(c)

    def transposed(self, block: int, y: Numbers) -> Iterator[tuple[int, Numbers]]:
        """What multipliers of a block's rows put on each of its sources."""
        live = np.flatnonzero((y.ints != 0).any(1))
        if not len(live):
            return
        step = EXACT_ROWS if self.kind is Rational else len(live)
        for term, weights in self.terms[block]:
            ints = np.zeros((len(y.ints), term.linear.inputs), y.ints.dtype)
            for start in range(0, len(live), step):
                self.clock.check()
                rows = live[start : start + step]
                ints[rows] = term.linear.transpose(weights.ints, y.ints[rows])
            yield term.source, y.product(weights, ints)
