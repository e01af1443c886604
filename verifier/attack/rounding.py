"""How far from a graph's values a runtime's may be, by stochastic arithmetic.

The graph is run a few more times, with errors larger than any runtime's added at each block, and the spread of the
results shows how it amplifies them: through Exp, a reciprocal, or the jump of Sign. Intervals would show that too,
but grow with every layer, until no misreading could be told from rounding.
"""

import numpy as np

from checker.arithmetic.rational import approximate
from checker.statement.graph import Activation, Graph
from verifier.device import Device
from verifier.theory.curves import activate
from verifier.theory.floats import FloatBlock

PAIRS = 3  # of runs with opposite errors, so that a jump nearby is crossed whichever side it is on
ROUNDINGS = 32  # in each error
MARGIN = 8  # times the spread

# Runtimes approximate these, with an error that does not shrink with the value. Tanh is read as a Sigmoid.
APPROXIMATED = Activation.SIGMOID, Activation.SOFTPLUS, Activation.ERF, Activation.SIN, Activation.COS, Activation.LOG


def expected(graph: Graph, x: np.ndarray, precision: np.finfo) -> tuple[np.ndarray, np.ndarray]:
    """The outputs at x, and a tolerance for each. It is infinite or NaN where nothing can be said."""
    random, unit = np.random.default_rng(0), ROUNDINGS * float(precision.eps)

    def noise(size: np.ndarray) -> np.ndarray:
        signs = random.choice([-1.0, 1.0], (PAIRS, size.size))
        return np.vstack([np.zeros(size.size), signs, -signs]) * unit * size

    values, overflow = {0: np.tile(x, (1 + 2 * PAIRS, 1))}, False  # row 0 has no errors
    last_reader = {source: k for k, block in enumerate(graph.blocks) for source in block.reads}
    with np.errstate(all="ignore"):
        for k, block in enumerate(graph.blocks[1:], 1):
            z = approximate(block.bias)[None]
            size, operands = abs(z), [z]
            for term in block.terms:
                weights, source = approximate(term.weights), values[term.source]
                z = z + term.linear.apply(weights, source)
                size = size + term.linear.apply(abs(weights), abs(source[:1]))
                operands += source[0], weights
            overflow |= not (size < precision.max).all()
            # Sums of small whole numbers are exact, and a binarised network has many that sit on a jump.
            exact = size.max() * precision.eps < 1 and all((part == np.rint(part)).all() for part in operands)
            if block.rounding:  # of the operators as they are written
                slack = FloatBlock.of(block, Device()).slack({source: abs(h[:1]) for source, h in values.items()})[0]
                exact = exact and slack.max() * precision.eps <= block.rounding.relative
                size = size + (slack.astype(float) + block.rounding.underflow) / unit
            h = activate(block.activation, z if exact else z + noise(size[0]))
            if block.activation in APPROXIMATED:
                h = h + noise(1 + abs(h[0]))
            values = {source: value for source, value in values.items() if last_reader.get(source, 0) > k} | {k: h}
        spread = abs(h - h[0]).max(0) + unit * size[0] + float(precision.tiny) / unit
    return h[0], np.where(overflow, np.inf, MARGIN * spread)
