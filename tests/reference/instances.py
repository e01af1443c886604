"""Seeded small ReLU networks, and properties of them."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from onnx import numpy_helper

from tests.models import Net
from verifier import Options, verify

ABOVE = "(>= Y_0 {t})"
EITHER = "(or (>= Y_0 {t}) (and (<= X_0 X_1) (>= (- Y_0 (* 0.01 Y_1)) (+ {t} 0.02))))"
LEARNING = {"enable": ["multi-tree"], "disable": ["tightening", "shaving"]}


def dense(net, x, random, inputs, outputs):
    weights, bias = random.normal(size=(inputs, outputs)) / inputs**0.5, random.normal(size=outputs) / 4
    return net.op("Gemm", x, weights.tolist(), bias.tolist())


def convolution(net, x, random, *shape, **attributes):
    weights = random.normal(size=shape) / np.prod(shape[1:]) ** 0.5
    return net.op("Conv", x, weights.tolist(), (random.normal(size=shape[0]) / 4).tolist(), **attributes)


def chain(random, inputs, *widths, dtype=np.float32):
    net = Net(dtype=dtype)
    x = net.input(1, inputs)
    for width in widths:
        x, inputs = net.op("Relu", dense(net, x, random, inputs, width)), width
    dense(net, x, random, inputs, 2)
    return net


def residual(random, inputs, width):
    """The first sum is read twice, and so becomes a block without a ReLU."""
    net = Net()
    first = net.op("Relu", dense(net, net.input(1, inputs), random, inputs, width))
    stream = net.op("Add", dense(net, first, random, width, width), first)
    second = net.op("Relu", dense(net, stream, random, width, width))
    last = net.op("Relu", net.op("Add", dense(net, second, random, width, width), stream))
    dense(net, last, random, width, 2)
    return net


def convolutional(random, side):
    net = Net()
    first = net.op(
        "Relu", convolution(net, net.input(1, 1, side, side), random, 2, 1, 3, 3, pads=[1] * 4, strides=[2, 2])
    )
    second = net.op("Relu", net.op("Add", convolution(net, first, random, 2, 2, 3, 3, pads=[1] * 4), first))
    dense(net, net.op("Flatten", second), random, 2 * ((side + 1) // 2) ** 2, 2)
    return net


def tangle(random, inputs):
    """Any operator on any earlier tensors, for the choice of blocks."""
    net = Net()
    tensors = [dense(net, net.input(1, inputs), random, inputs, 3)]
    for kind in random.choice(["Gemm", "Relu", "Add", "bias"], 7, p=[0.25, 0.35, 0.3, 0.1]):
        if kind == "Gemm":
            tensors.append(dense(net, tensors[-1], random, 3, 3))
        elif kind == "Relu":
            tensors.append(net.op("Relu", tensors[-1]))
        elif kind == "Add" and len(tensors) > 1:
            tensors.append(net.op("Add", tensors[-1], str(random.choice(tensors[:-1]))))
        else:
            product = net.op("MatMul", tensors[-1], random.normal(size=(3, 3)).tolist())
            tensors.append(net.op("Add", product, random.normal(size=3).tolist()))
    dense(net, tensors[-1], random, 3, 2)
    return net


def coarse(net):
    """With weights in quarters, which keeps the integers in z3's simplex short."""
    for weights in net.initializers:
        weights.CopyFrom(numpy_helper.from_array((numpy_helper.to_array(weights) * 4).round() / 4, weights.name))
    return net


class Instance:
    """A network on a box, in a folder. `condition` describes the violation, with {t} for a threshold."""

    def __init__(self, folder, seed, build, radius, condition=ABOVE):
        self.folder, self.random, self.condition = folder, np.random.default_rng(seed), condition
        self.net = build(self.random)
        self.model, self.property = self.net.save(folder / "model.onnx"), folder / "property.vnnlib"
        size = np.prod([axis.dim_value for axis in self.net.inputs[0].type.tensor_type.shape.dim])
        middle = self.random.uniform(-1, 1, size)
        self.lower, self.upper = (middle - radius).round(3), (middle + radius).round(3)

    def ask(self, threshold=None):
        lines = [f"(declare-const X_{i} Real)" for i in range(len(self.lower))]
        lines += [f"(declare-const Y_{i} Real)" for i in range(2)]
        lines += [f"(assert (<= {a} X_{i} {b}))" for i, (a, b) in enumerate(zip(self.lower, self.upper, strict=True))]
        self.property.write_text("\n".join([*lines, f"(assert {self.condition.format(t=threshold)})"]))

    def certificate(self, **options):
        path = self.folder / "cert.json"
        verify(self.model, self.property, proof=path, options=Options(threads=1, solver="highs", **options))
        return json.loads(path.read_text())


@dataclass
class Search:
    seed: int
    build: Callable
    radius: float
    threshold: float  # just out of reach
    options: dict = field(default_factory=dict)
    condition: str = ABOVE


SEARCHES = {
    "written": Search(0, lambda random: chain(random, 2, 3, 3), 1, -0.1991, condition=EITHER),
    "narrow": Search(1, lambda random: chain(random, 2, 5, 5), 1.5, -0.114, condition=EITHER),
    "dense": Search(1, lambda random: chain(random, 2, 10, 10), 1, 0.2703, condition=EITHER),
    "residual": Search(2, lambda random: residual(random, 3, 6), 1, 0.401),
    "convolutional": Search(7, lambda random: convolutional(random, 4), 0.4, 0.4636),
    "coarse": Search(5, lambda random: coarse(chain(random, 13, 9)), 1, 2.192),
    "probing": Search(4, lambda random: chain(random, 13, 12), 0.8, 2.2654, {"enable": ["tightening"]}),
    "shaving": Search(9, lambda random: chain(random, 13, 8, 8), 0.5, 0.0638, {"enable": ["milp-stabilising"]}),
    "clauses": Search(
        2, lambda random: chain(random, 13, 20), 0.6, 0.7407, {"enable": ["multi-tree", "strengthening"]}
    ),
    "facets": Search(1, lambda random: chain(random, 13, 24), 0.6, 0.921, {"enable": ["facets"]}),
    "cuts": Search(2, lambda random: chain(random, 13, 40), 0.5, 1.9692, LEARNING),
    "more cuts": Search(8, lambda random: chain(random, 13, 40), 0.5, 0.5033, LEARNING),
}


def posed(folder, name):
    search = SEARCHES[name]
    instance = Instance(folder, search.seed, search.build, search.radius, search.condition)
    instance.ask(search.threshold)
    return instance, search.threshold


@cache
def proof(name):
    """The steps that `verify` finds. They are shared, and so not to be changed."""
    with TemporaryDirectory() as folder:
        document = posed(Path(folder), name)[0].certificate(**SEARCHES[name].options)
    assert document["header"]["claim"] == "unsat"
    return document["steps"]
