"""Times `verify --reuse` against a fresh run, after the weights have changed in two ways.

python -m benchmarks.reuse CORPUS
"""

import argparse
import csv
import gzip
import sys
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper

from checker.statement.problem import read_problem
from verifier import Options, Result, verify

INSTANCES = [
    ("acasxu", "ACASXU_run2a_1_1_batch_2000", "prop_6"),
    ("mnistfc", "mnist-net_256x4", "prop_6_0.03"),
    ("eran", "mnist_relu_9_200", "mnist_spec_idx_2441_eps_0.01500"),
    ("oval21", "cifar_base_kw", "cifar_base_kw-img3568-eps0.030457516339869282"),
    ("cifar10_resnet", "resnet_2b", "resnet2b_prop_38_eps_0.008"),
    ("safenlp", "ruarobot_perturbations_0", "ruarobot_hyperrectangle_5239"),
]
NOISE = 1e-4
SGD_STEPS, SAMPLES, MOMENTUM = 5, 64, 0.9
CLIP = 1e-3  # of the gradient's norm: so low that the steps are of one length on every model
STEP_LENGTH = 2e-4  # before momentum, relative to the weights' norm

Weights = dict[str, np.ndarray]


def jittered(model: onnx.ModelProto, weights: Weights, box: np.ndarray) -> Weights:
    """Every weight moves by a relative 1e-4, up or down."""
    random = np.random.default_rng(0)
    return {name: w * (1 + NOISE * random.choice([-1, 1], w.shape)) for name, w in weights.items()}


def fine_tuned(model: onnx.ModelProto, weights: Weights, box: np.ndarray) -> Weights:
    """SGD on all the weights. The training sets are not at hand, so the data are noisy inputs from around the
    property's region, and the labels are the model's own outputs there, with noise."""
    import torch

    torch.manual_seed(0)
    parameters = {name: torch.tensor(w, requires_grad=True) for name, w in weights.items()}
    low, high = torch.tensor(box, dtype=torch.float32)
    spread = (high - low) / 2 + (low + high).std() / 4
    batches = [(low + high) / 2 + spread * torch.randn(SAMPLES, len(low)) for _ in range(SGD_STEPS)]
    with torch.no_grad():
        labels = [y + y.std() / 2 * torch.randn_like(y) for y in (forward(model, parameters, x) for x in batches)]
        size = float(torch.nn.utils.get_total_norm(parameters.values()))
    optimiser = torch.optim.SGD(parameters.values(), lr=STEP_LENGTH * size / CLIP, momentum=MOMENTUM)
    for x, y in zip(batches, labels, strict=True):
        optimiser.zero_grad()
        torch.nn.functional.mse_loss(forward(model, parameters, x), y).backward()
        torch.nn.utils.clip_grad_norm_(parameters.values(), CLIP)
        optimiser.step()
    return {name: p.detach().numpy() for name, p in parameters.items()}


def forward(model: onnx.ModelProto, parameters: dict[str, Any], x: Any) -> Any:
    """Runs the few operators that these models use, in torch."""
    import torch

    values: dict[str, Any] = {
        t.name: torch.tensor(numpy_helper.to_array(t)) for t in model.graph.initializer
    } | parameters
    given = next(i for i in model.graph.input if i.name not in values)
    values[given.name] = x.reshape(len(x), *[max(d.dim_value, 1) for d in given.type.tensor_type.shape.dim[1:]] or [-1])
    plain: dict[str, Any] = {
        "Add": torch.add,
        "Sub": torch.sub,
        "Div": torch.div,
        "MatMul": torch.matmul,
        "Relu": torch.relu,
    }
    for node in model.graph.node:
        a = {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}
        match node.op_type, *(values[name] for name in node.input):
            case ("Constant",):
                y = torch.tensor(numpy_helper.to_array(a["value"]))
            case "Flatten" | "Reshape", first, *_:
                y = first.flatten(1)
            case "Gemm", first, weight, bias:
                y = first @ (weight.T if a.get("transB") else weight) + bias
            case "Conv", first, weight, bias:
                y = torch.conv2d(first, weight, bias, stride=a["strides"], padding=a["pads"][:2])
            case name, *operands:
                y = plain[name](*operands)
        values[node.output[0]] = y
    return values[model.graph.output[0].name]


def changed(source: Path, property: Path, change: Callable[..., Weights], target: Path) -> float:
    """Writes the changed model. Returns how far its weights moved, relative to their norm."""
    model, problem = onnx.load_from_string(gzip.decompress(source.read_bytes())), read_problem(source, property)
    fixed = {name for node in model.graph.node if node.op_type in ("Sub", "Div") for name in node.input}
    tensors = [t for t in model.graph.initializer if t.data_type == onnx.TensorProto.FLOAT and t.name not in fixed]
    before = {t.name: numpy_helper.to_array(t) for t in tensors}
    after = change(model, before, np.array([problem.lower, problem.upper], float))
    for tensor in tensors:
        tensor.CopyFrom(numpy_helper.from_array(after[tensor.name].astype(np.float32), tensor.name))
    onnx.save(model, target)
    old, new = (np.concatenate([w.ravel() for w in weights.values()]) for weights in (before, after))
    return float(np.linalg.norm(new - old) / np.linalg.norm(old))


def timed(model: Path, property: Path, options: Options, **files: Path) -> tuple[Result, float, float]:
    wall, cpu = time.perf_counter(), time.process_time()
    result = verify(model, property, options=options, **files)  # type: ignore[arg-type]
    return result, time.perf_counter() - wall, time.process_time() - cpu


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="a folder with a folder for each family")
    parser.add_argument("--family", action="append", help="only these (default: all)")
    parser.add_argument("--threads", type=int)
    args = parser.parse_args()
    options, table = (
        Options(timeout=60, threads=args.threads, solver="highs"),
        csv.writer(sys.stdout, lineterminator="\n"),
    )
    columns = ["verdict", "seconds", "cpu_seconds", "check_seconds", "nodes"]
    table.writerow(["family", "change", "moved", *(f"{r}_{c}" for r in ("fresh", "reuse") for c in columns), "speedup"])
    for family, name, property_name in (i for i in INSTANCES if not args.family or i[0] in args.family):
        source = args.corpus / family / "onnx" / f"{name}.onnx.gz"
        property = args.corpus / family / "vnnlib" / f"{property_name}.vnnlib.gz"
        with TemporaryDirectory() as folder:
            old, model = Path(folder, "old.json"), Path(folder, "model.onnx")
            verify(source, property, proof=old, options=options)
            for change in jittered, fine_tuned:
                row = [family, change.__name__, f"{changed(source, property, change, model):.1e}"]
                runs = timed(model, property, options), timed(model, property, options, reuse=old)
                for result, wall, cpu in runs:
                    seconds = (f"{each:.2f}" for each in (wall, cpu, result.statistics.check_seconds))
                    row += [result.verdict, *seconds, str(result.statistics.nodes)]
                table.writerow([*row, f"{runs[0][1] / runs[1][1]:.2f}"])
                sys.stdout.flush()


if __name__ == "__main__":
    main()
