"""Robustness problems large enough for the paths that tiny networks never take: tiles, receptive fields, batches."""

import numpy as np

from tests.models import Net, run_onnxruntime
from verifier import Options, Verdict, verify


def write(folder, net, centre, radius):
    """The property says that the centre's class is not the top one somewhere in the box."""
    model = net.save(folder / "model.onnx")
    (scores,) = run_onnxruntime(net.model(), centre[None])
    lines = [f"(declare-const {v}_{i} Real)" for v, n in (("X", len(centre)), ("Y", len(scores))) for i in range(n)]
    for i, x in enumerate(centre):
        lines.append(f"(assert (and (>= X_{i} {x - radius:.6f}) (<= X_{i} {x + radius:.6f})))")
    rivals = " ".join(f"(>= Y_{j} Y_{scores.argmax()})" for j in range(len(scores)) if j != scores.argmax())
    (folder / "property.vnnlib").write_text("\n".join([*lines, f"(assert (or {rivals}))"]))
    return model, folder / "property.vnnlib"


def layer(rng, *shape):
    weights = rng.normal(0, 1.4 / np.sqrt(np.prod(shape[1:])), shape)
    return weights.astype(np.float32), rng.normal(0, 0.1, shape[0]).astype(np.float32)


def convolutional_files(folder, radius=0.0142):
    rng, net = np.random.default_rng(0), Net()
    x = net.op("Relu", net.op("Conv", net.input(1, 3, 24, 24), *layer(rng, 8, 3, 4, 4), strides=[2, 2], pads=[1] * 4))
    x = net.op("Relu", net.op("Conv", x, *layer(rng, 8, 8, 4, 4), strides=[2, 2], pads=[1] * 4))
    x = net.op("Relu", net.op("Gemm", net.op("Flatten", x), *layer(rng, 24, 288), transB=1))
    net.op("Gemm", x, *layer(rng, 4, 24), transB=1)
    return write(folder, net, rng.normal(size=3 * 24 * 24), radius)


def residual_files(folder, radius=0.004):
    """A wide stream of residual sums with no ReLU on it, on which intervals blow up."""
    rng, net = np.random.default_rng(0), Net()
    x = net.op("Conv", net.input(1, 1, 8, 8), *layer(rng, 64, 1, 3, 3), pads=[1] * 4)
    for _ in range(3):
        inner = net.op("Relu", net.op("Conv", x, *layer(rng, 16, 64, 3, 3), pads=[1] * 4))
        x = net.op("Add", net.op("Conv", inner, *layer(rng, 64, 16, 3, 3), pads=[1] * 4), x)
    net.op("Gemm", net.op("Flatten", x), *layer(rng, 3, 4096), transB=1)
    return write(folder, net, rng.normal(size=64), radius)


def few_inputs_files(folder, radius=0.32):
    rng, net = np.random.default_rng(0), Net()
    x = net.input(1, 4)
    for shape in (30, 4), (30, 30), (30, 30):
        x = net.op("Relu", net.op("Gemm", x, *layer(rng, *shape), transB=1))
    net.op("Gemm", x, *layer(rng, 3, 30), transB=1)
    return write(folder, net, rng.normal(size=4), radius)


def deep_files(folder, radius=0.2, inputs=20, width=30):
    rng, net = np.random.default_rng(1), Net()
    x = net.input(1, inputs)
    for depth in inputs, width, width, width:
        x = net.op("Relu", net.op("Gemm", x, *layer(rng, width, depth), transB=1))
    net.op("Gemm", x, *layer(rng, 3, width), transB=1)
    return write(folder, net, rng.normal(size=inputs), radius)


def shallow_files(folder, radius):
    rng, net = np.random.default_rng(6), Net()
    x = net.op("Relu", net.op("Gemm", net.input(1, 16), *layer(rng, 96, 16), transB=1))
    net.op("Gemm", x, *layer(rng, 3, 96), transB=1)
    return write(folder, net, rng.normal(size=16), radius)


def faceted_files(folder, radius=0.17):
    """So many inputs that a ReLU's hull lies well below its chord."""
    rng, net = np.random.default_rng(1), Net()
    x = net.input(1, 100)
    for shape in (120, 100), (40, 120):
        x = net.op("Relu", net.op("Gemm", x, *layer(rng, *shape), transB=1))
    net.op("Gemm", x, layer(rng, 4, 40)[0], np.float32([7, 0, 0, 0]), transB=1)
    return write(folder, net, rng.normal(size=100), radius)


def proved(files, **options):
    """The certificate's path, and the result."""
    path = files[0].with_name("cert.json")
    result = verify(*files, proof=path, options=Options(timeout=60, **options))
    assert result.verdict is Verdict.UNSAT, result
    return path, result


def convolutional(folder):
    return proved(convolutional_files(folder))


def few_inputs(folder):
    return proved(few_inputs_files(folder))
