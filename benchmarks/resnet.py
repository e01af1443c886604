"""Writes a seeded, untrained ResNet the size of the competition's largest, and a robustness property of it."""

import argparse
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

IMAGE = 1, 3, 32, 32
CLASSES = 100
RADIUS = 0.003  # at seed 0, the root's bounds fall short and a few thousand nodes prove it


class Builder:
    def __init__(self, random: np.random.Generator) -> None:
        self.random = random
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[onnx.TensorProto] = []

    def node(self, operator: str, *inputs: str, **attributes: object) -> str:
        name = f"{operator.lower()}{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [name], None, None, None, None, **attributes))
        return name

    def parameters(self, *shape: int, gain: float) -> tuple[str, str]:
        """Weights that keep the signal's size, and biases that leave most ReLUs off, as training does."""
        weights = self.random.normal(0, gain / np.sqrt(np.prod(shape[1:])), shape)
        for values in weights, self.random.normal(-0.2, 0.3, shape[0]):
            self.weights.append(numpy_helper.from_array(values.astype(np.float32), f"w{len(self.weights)}"))
        return self.weights[-2].name, self.weights[-1].name

    def conv(self, x: str, channels: int, filters: int, size: int, stride: int, pad: int) -> str:
        parameters = self.parameters(filters, channels, size, size, gain=1.0)
        return self.node("Conv", x, *parameters, strides=[stride] * 2, pads=[pad] * 4)

    def block(self, x: str, channels: int, stride: int) -> str:
        """Two convolutions with a ReLU between, beside a shortcut."""
        inner = self.node("Relu", self.conv(x, channels, 128, 3, stride, 1))
        shortcut = x if stride == 1 else self.conv(x, channels, 128, 1, stride, 0)
        return self.node("Add", self.conv(inner, 128, 128, 3, 1, 1), shortcut)


def resnet(random: np.random.Generator) -> onnx.ModelProto:
    build = Builder(random)
    x = build.block(build.node("Relu", build.conv("image", 3, 64, 3, 2, 0)), 64, 2)
    for stride in 1, 1, 1, 2, 1, 1, 1:
        x = build.block(x, 128, stride)
    x = build.node(
        "Relu", build.node("Gemm", build.node("Flatten", x), *build.parameters(100, 2048, gain=1.0), transB=1)
    )
    x = build.node("Gemm", x, *build.parameters(CLASSES, 100, gain=2.0), transB=1)
    image = helper.make_tensor_value_info("image", onnx.TensorProto.FLOAT, IMAGE)
    scores = helper.make_tensor_value_info(x, onnx.TensorProto.FLOAT, (1, CLASSES))
    graph = helper.make_graph(build.nodes, "resnet", [image], [scores], build.weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def robustness(image: np.ndarray, radius: float, label: int) -> str:
    lines = [
        f"(declare-const {name}_{i} Real)" for name, count in (("X", image.size), ("Y", CLASSES)) for i in range(count)
    ]
    for i, value in enumerate(image.ravel().tolist()):
        lines += [f"(assert (>= X_{i} {value - radius:.9f}))", f"(assert (<= X_{i} {value + radius:.9f}))"]
    rivals = " ".join(f"(>= Y_{j} Y_{label})" for j in range(CLASSES) if j != label)
    return "\n".join([*lines, f"(assert (or {rivals}))", ""])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="gets resnet.onnx and robustness.vnnlib")
    parser.add_argument("--radius", type=float, default=RADIUS)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    random = np.random.default_rng(args.seed)
    model, image = resnet(random), random.normal(size=IMAGE).astype(np.float32)
    (scores,) = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"image": image})
    args.folder.mkdir(parents=True, exist_ok=True)
    onnx.save(model, args.folder / "resnet.onnx")
    (args.folder / "robustness.vnnlib").write_text(robustness(image, args.radius, int(scores.argmax())))


if __name__ == "__main__":
    main()
