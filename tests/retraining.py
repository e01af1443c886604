"""Changed models, and runs that stop at a chosen point rather than a chosen time."""

import numpy as np
import onnx
from onnx import numpy_helper

from checker.check import check_proof
from checker.report import Outcome
from tests.robustness import deep_files
from verifier import Options, Verdict, verify
from verifier.clock import Timeout

ONE_THREAD = Options(threads=1)


def split_files(folder, radius=0.2):
    """Few inputs, and a tree of some hundred nodes."""
    return deep_files(folder, radius, inputs=12, width=20)


def move_weights(model, noise, seed=0):
    """In place, each by about this share of itself."""
    proto, random = onnx.load(model), np.random.default_rng(seed)
    for tensor in proto.graph.initializer:
        weights = numpy_helper.to_array(tensor)
        if weights.dtype.kind == "f":
            moved = weights * (1 + noise * random.normal(size=weights.shape))
            tensor.CopyFrom(numpy_helper.from_array(moved.astype(weights.dtype), tensor.name))
    onnx.save(proto, model)


def proved_again(files, old, options=ONE_THREAD):
    """The result of reusing a proof. The new one is cert.json, and a check of its own accepts it."""
    path = files[0].with_name("cert.json")
    result = verify(*files, proof=path, reuse=old, options=options)
    assert result.verdict is Verdict.UNSAT, result
    assert check_proof(path, threads=1).outcome is Outcome.PROVED
    return result


def stopping(phase, count=1, error=Timeout):
    """A `progress` that ends the run at this report of the phase."""
    seen = []

    def progress(report):
        seen.append(report.phase)
        if seen.count(phase) == count:
            raise error

    return progress
