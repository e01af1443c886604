"""Writes a seeded dense network of any size, with properties whose needed work is known, and the lists that name them.

python -m benchmarks.sized FOLDER INPUTS WIDTH DEPTH OUTPUTS DISJUNCTS PAIRS INSTANCES
"""

import argparse
from itertools import pairwise
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

RADIUS = 1e-4  # so small that only the ReLUs which are put at 0 are unstable, and the root's bounds prove the property
UNSTABLE = 16  # one ReLU in so many

Layers = list[tuple[np.ndarray, np.ndarray]]


def classifier(random: np.random.Generator, point: np.ndarray, sizes: list[int]) -> Layers:
    """At the point, output 0 leads by 1, and each hidden neuron is at 0 or at least 1/2 from it."""
    layers, x = [], point
    for depth, size in enumerate(sizes, 1):
        z = random.uniform(0.5, 1, size) * random.choice([-1, 1], size) * (np.arange(1, size + 1) % UNSTABLE > 0)
        if depth == len(sizes):
            z = np.eye(1, size)[0]
        weights = random.normal(0, len(x) ** -0.5, (size, len(x))).astype(np.float32)
        layers.append((weights, z - weights @ x))
        x = z.clip(0)
    return layers


def cancelling(inputs: int, pairs: int) -> Layers:
    """The sum of relu(2x) / 2 - relu(x) over some inputs. That is 0, but on [-1, 1] each term relaxes to 1/2."""
    first = np.vstack([2 * np.eye(pairs, inputs), np.eye(pairs, inputs)])
    return [(first, np.zeros(2 * pairs)), (np.repeat([[0.5, -1]], pairs, 1), np.zeros(1))]


def save(layers: Layers, path: Path) -> None:
    nodes, weights, x = [], [], "x"
    for k, layer in enumerate(layers):
        weights += [numpy_helper.from_array(a.astype(np.float32), f"{n}{k}") for n, a in zip("wb", layer, strict=True)]
        nodes.append(helper.make_node("Gemm", [x, f"w{k}", f"b{k}"], [f"z{k}"], transB=1))
        nodes.append(helper.make_node("Relu", [f"z{k}"], [x := f"h{k}"]))
    ends = ("x", layers[0][0].shape[1]), (nodes[-2].output[0], len(layers[-1][1]))
    inputs, outputs = ([helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, (1, n))] for name, n in ends)
    graph = helper.make_graph(nodes[:-1], "dense", inputs, outputs, weights)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), path)


def vnnlib(point: np.ndarray, radius: float, outputs: int, violation: str) -> str:
    counts = ("X", len(point)), ("Y", outputs)
    lines = [f"(declare-const {name}_{i} Real)" for name, count in counts for i in range(count)]
    for i, value in enumerate(point.tolist()):
        lines += [f"(assert (>= X_{i} {value - radius:.9f}))", f"(assert (<= X_{i} {value + radius:.9f}))"]
    return "\n".join([*lines, f"(assert {violation})", ""])


def rivals(centre: float, outputs: int, disjuncts: int, relation: str) -> str:
    """Each disjunct has a slab of the first input, and compares one rival with output 0."""
    slabs = pairwise(np.linspace(centre - RADIUS, centre + RADIUS, disjuncts + 1))
    cases = (
        f"(and (>= X_0 {low:.12f}) (<= X_0 {high:.12f}) ({relation} Y_{1 + k % (outputs - 1)} Y_0))"
        for k, (low, high) in enumerate(slabs)
    )
    return "(or " + "\n".join(cases) + ")"


def write(
    folder: Path, inputs: int, width: int, depth: int, outputs: int, disjuncts: int, pairs: int, instances: int
) -> None:
    """With `pairs`, the model is the cancelling one. Its proof has about a leaf for each of 4^pairs sets of phases."""
    folder.mkdir(parents=True, exist_ok=True)
    if pairs:
        save(cancelling(inputs, pairs), folder / "model.onnx")
        safe = vnnlib(np.zeros(inputs), 1, 1, "(>= Y_0 0.25)")
    else:
        random = np.random.default_rng(0)
        point = random.uniform(0, 1, inputs).round(4)
        save(classifier(random, point, [width] * depth + [outputs]), folder / "model.onnx")
        np.save(folder / "point.npy", point)
        safe, unsafe = (vnnlib(point, RADIUS, outputs, rivals(point[0], outputs, disjuncts, r)) for r in (">=", "<="))
        (folder / "unsafe.vnnlib").write_text(unsafe)
    for k in range(instances):
        (folder / f"safe{k}.vnnlib").write_text(f"; copy {k}\n{safe}")
    (folder / "instances.csv").write_text("".join(f"model.onnx,safe{k}.vnnlib\n" for k in range(instances)))
    check = 'model = "model.onnx"\nproperty = "safe*.vnnlib"\ncertificate = "stored/{property}.json"\n'
    (folder / "gate.toml").write_text(f"[[check]]\n{check}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.sized", description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    for name in "inputs", "width", "depth", "outputs", "disjuncts", "pairs", "instances":
        parser.add_argument(name, type=int)
    write(**vars(parser.parse_args()))


if __name__ == "__main__":
    main()
