"""The model as onnxruntime runs it."""

import math

import numpy as np
import onnxruntime

from checker.errors import InputError
from checker.graph import Activation
from checker.rational import approximate
from checker.readers.model import Model

TOLERANCE = 200  # roundings of the largest value that the two may differ by


class Runtime:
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

    def pieces(self, x: np.ndarray) -> list[np.ndarray]:
        ends = np.cumsum([math.prod(tensor.shape) for tensor in self.model.inputs])
        with np.errstate(over="ignore"):
            return [
                part.astype(tensor.dtype)
                for part, tensor in zip(np.split(x, ends[:-1]), self.model.inputs, strict=True)
            ]

    def rounded(self, x: np.ndarray, toward: float | None = None) -> np.ndarray:
        """In the inputs' types: the nearest values, or the nearest in one direction."""
        pieces = self.pieces(x)
        nearest = np.concatenate(pieces, dtype=np.float64)
        if toward is None:
            return nearest
        further = np.concatenate([np.nextafter(piece, piece.dtype.type(toward)) for piece in pieces], dtype=np.float64)
        return np.where(nearest < x if toward > 0 else nearest > x, further, nearest)

    def run(self, x: np.ndarray) -> np.ndarray:
        feed = {
            tensor.name: piece.reshape(tensor.shape)
            for piece, tensor in zip(self.pieces(x), self.model.inputs, strict=True)
        }
        return np.concatenate([np.ravel(output) for output in self.session.run(None, feed)], dtype=np.float64)

    def compare(self, x: np.ndarray) -> np.ndarray:
        """Returns onnxruntime's outputs. The verifier and the checker share a reader, so only this can catch it out."""
        theirs, values, largest = self.run(x), [self.rounded(x)[None]], 0.0
        for block in self.model.graph.blocks[1:]:
            z = approximate(block.bias)[None]
            size = abs(z)
            for term in block.terms:
                weights = approximate(term.weights)
                z = z + term.linear.apply(weights, values[term.source])
                size = size + term.linear.apply(abs(weights), abs(values[term.source]))
            values.append(np.maximum(z, 0) if block.activation is Activation.RELU else z)
            largest = max(largest, size.max(initial=0))
        coarsest = max(np.finfo(np.float32).eps, *(np.finfo(tensor.dtype).eps for tensor in self.model.inputs))
        difference = np.where(np.isfinite(theirs), abs(values[-1][0] - theirs), 0).max()
        if difference > TOLERANCE * float(coarsest) * largest + 1e-30:
            raise RuntimeError(f"our reading of the model differs from onnxruntime's by {difference:.3g} at some input")
        return theirs
