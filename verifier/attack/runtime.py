"""The models as onnxruntime runs them."""

import math
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import onnxruntime

from checker.arithmetic.rational import Rational
from checker.errors import InputError
from checker.readers.model import Model, Port
from checker.readers.smtlib.terms import Term
from checker.statement.problem import Problem
from verifier.attack.rounding import expected


def pieces(x: np.ndarray, ports: Sequence[Port]) -> list[np.ndarray]:
    """A flat vector as tensors of these shapes and types."""
    ends = np.cumsum([math.prod(port.shape) for port in ports])
    with np.errstate(over="ignore"):
        return [x.astype(port.dtype).reshape(port.shape) for x, port in zip(np.split(x, ends[:-1]), ports, strict=True)]


def flat(tensors: Sequence[np.ndarray]) -> np.ndarray:
    return np.concatenate([np.ravel(tensor) for tensor in tensors], dtype=np.float64)


class Session:
    """One model."""

    def __init__(self, model: Model) -> None:
        self.model = model
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4
        options.intra_op_num_threads = 1
        try:
            self.session = onnxruntime.InferenceSession(
                model.proto.SerializeToString(), options, ["CPUExecutionProvider"]
            )
        except Exception as error:  # its errors have no common base class
            raise InputError(f"onnxruntime, which every run is compared with, cannot load the model: {error}") from None

    def run(self, x: np.ndarray) -> np.ndarray:
        inputs = self.model.inputs
        feed = {port.name: piece for port, piece in zip(inputs, pieces(x, inputs), strict=True)}
        return flat(self.session.run([port.name for port in self.model.outputs], feed))

    def compare(self, x: np.ndarray, theirs: np.ndarray) -> None:
        """The verifier and the checker share a reader, so only this can catch it out."""
        types = [np.dtype(np.float32), *(port.dtype for port in (*self.model.inputs, *self.model.outputs))]
        coarsest = np.finfo(min(types, key=lambda dtype: dtype.itemsize))
        cast = flat(pieces(x, self.model.inputs))
        ours, tolerance = expected(self.model.graph, cast, coarsest)
        difference = np.where(np.isfinite(theirs), abs(ours - theirs), 0)
        if (difference > tolerance).any():  # our graph may have cancelled what the runtime rounds: (x + 1e8) - 1e8
            from checker.float32.lowering import in_float32

            with suppress(InputError):
                tolerance = np.maximum(tolerance, expected(in_float32(self.model), cast, coarsest)[1])
        if (wrong := difference > tolerance).any():
            worst = difference[wrong].max()
            raise RuntimeError(f"our reading of the model differs from onnxruntime's by {worst:.3g} at some input")


class Runtime:
    """All the networks of a problem. A tied input gets its value from the outputs that onnxruntime computed."""

    def __init__(self, problem: Problem) -> None:
        self.ties = problem.ties
        sessions = {model: Session(model) for model in set(problem.models)}
        self.sessions = [sessions[model] for model in problem.models]
        self.ports = [port for model in problem.models for port in model.inputs]
        self.outputs = problem.formula.outputs
        whole = range(problem.formula.inputs), range(self.outputs)
        self.spans = [(network.x, network.y) for network in problem.property.networks] or [whole]

    def rounded(self, x: np.ndarray, toward: float | None = None) -> np.ndarray:
        """In the inputs' types: the nearest values, or the nearest in one direction."""
        tensors = pieces(x, self.ports)
        nearest = flat(tensors)
        if toward is None:
            return nearest
        further = flat([np.nextafter(tensor, tensor.dtype.type(toward)) for tensor in tensors])
        return np.where(nearest < x if toward > 0 else nearest > x, further, nearest)

    def run(self, point: Rational, compare: bool = False) -> np.ndarray:
        """Y at a point of the problem's X."""
        y = np.full(self.outputs, np.nan)
        for network in self.ties.order:
            session, (inputs, outputs) = self.sessions[network], self.spans[network]
            x = self.assignment(point, y, inputs).nearest()
            y[outputs.start : outputs.stop] = theirs = session.run(x)
            if compare:
                session.compare(x, theirs)
        return y

    def assignment(self, point: Rational, y: np.ndarray, inputs: range | None = None) -> Rational:
        """These inputs, or all, as the property declares them. Their ties take an output that is not finite as 0."""
        inputs = inputs or range(len(point.ints))
        if not self.ties.values:
            return point[inputs.start : inputs.stop]
        x = point.ratios()
        known = {"X": x, "Y": Rational.of(np.nan_to_num(y, posinf=0, neginf=0)).ratios()}

        def value(term: Term) -> tuple[int, int]:
            factors = Rational.of_ratios([(1, 1), *(known[kind][i] for kind, i in term.coefficients)])
            products = Rational.of_decimals([term.constant, *term.coefficients.values()]) * factors
            return products.ints.sum(), products.denominator * term.denominator

        return Rational.of_ratios(value(self.ties.values[i]) if i in self.ties.values else x[i] for i in inputs)
