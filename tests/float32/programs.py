"""Float32 evaluations that share no code with the checker, and the checker's boxes to hold them against."""

from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnxruntime

from checker.statement.problem import read_problem

TINY = float(np.finfo(np.float32).tiny)


@dataclass
class Machine:
    """One way to run linear layers. Its floats are float32 values, whose products float64 holds exactly."""

    order: str
    fma: bool
    flush: bool
    rng: np.random.Generator

    def held(self, x):
        x = np.asarray(x, np.float64).astype(np.float32).astype(np.float64)
        return np.where(self.flush & (abs(x) < TINY), 0, x)

    def dot(self, weights, x, bias):
        products = np.append(self.held(weights) * self.held(x), self.held(bias))
        products = products if self.fma and self.order != "pairs" else self.held(products)
        if self.order == "pairs":
            while len(products) > 1:
                products = self.held(np.add.reduceat(products, np.arange(0, len(products), 2)))
            return products[0]
        keys = {"random": self.rng.random(len(products)), "largest": -abs(products), "signs": products}
        total = 0.0
        for product in products[keys[self.order].argsort()] if self.order in keys else products:
            total = self.held(total + product)
        return total

    def layer(self, weights, x, bias):
        return np.array([self.dot(row, x, b) for row, b in zip(weights, bias, strict=True)])

    def fused(self, first, second):
        """Two layers of weights and biases as one."""
        weights = [self.layer(second[0], column, second[1] * 0) for column in first[0].T]
        return np.transpose(weights), self.layer(second[0], first[1], second[1])


def machines(rng):
    orders = "written", "random", "largest", "signs", "pairs"
    return [Machine(order, fma, flush, rng) for order in orders for fma in (False, True) for flush in (False, True)]


def in_onnxruntime(net, points, fusing=True):
    """With or without its fusions. The points are [rows, inputs], for a model of one input."""
    options, levels = onnxruntime.SessionOptions(), onnxruntime.GraphOptimizationLevel
    options.graph_optimization_level = levels.ORT_ENABLE_ALL if fusing else levels.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session = onnxruntime.InferenceSession(net.model().SerializeToString(), options, ["CPUExecutionProvider"])
    (port,) = session.get_inputs()
    feeds = ({port.name: point.reshape(port.shape)} for point in np.asarray(points, np.float32))
    return np.array([session.run(None, feed)[0].ravel() for feed in feeds], np.float64)


def write(folder, net, box, outputs, violation):
    """The model, and a property with these ends for its inputs."""
    lines = [f"(declare-const {kind}_{i} Real)" for kind, n in (("X", len(box)), ("Y", outputs)) for i in range(n)]
    for i, (low, high) in enumerate(box):
        lines.append(f"(assert (and (>= X_{i} {Decimal(low):f}) (<= X_{i} {Decimal(high):f})))")
    Path(folder, "p.vnnlib").write_text("\n".join([*lines, f"(assert {violation})"]))
    return net.save(Path(folder, "m.onnx")), Path(folder, "p.vnnlib")


def problem_of(net, low, high, outputs):
    with TemporaryDirectory() as folder:
        box = [*zip(map(float, low), map(float, high), strict=True)]
        return read_problem(*write(folder, net, box, outputs, "(>= Y_0 0)"), semantics="float32")
