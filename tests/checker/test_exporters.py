"""Models as the real exporters write them, against the frameworks that they came from."""

import warnings

import numpy as np
import onnx
import pytest
import torch
from skl2onnx import to_onnx
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from torch import nn

from checker.errors import InputError
from checker.readers.model import read_model
from checker.statement.formula import Case, Formula
from checker.statement.logits import by_logits
from tests.checker.test_logits import atom
from tests.models import Net, run_graph, run_onnxruntime


class Vision(nn.Module):
    shape = (1, 2, 6, 6)

    def __init__(self):
        super().__init__()
        self.features = nn.Sequential(
            *(nn.Conv2d(2, 4, 3, padding=1), nn.BatchNorm2d(4), nn.LeakyReLU(), nn.MaxPool2d(2)),
            *(nn.Upsample(scale_factor=2), nn.Conv2d(4, 4, 3), nn.PReLU(4), nn.Upsample(size=6, mode="bilinear")),
            *(nn.Conv2d(4, 4, 3), nn.ReLU6(), nn.InstanceNorm2d(4), nn.Hardswish(), nn.AvgPool2d(2)),
        )
        self.head = nn.Sequential(nn.Linear(16, 32), nn.ELU(), nn.Dropout(), nn.Linear(32, 3), nn.Softmax(1))

    def forward(self, x):
        y = self.features((x - 0.5) / 0.25)
        return self.head(y.view(y.size(0), -1))


class Transformer(nn.Module):
    shape = (1, 3, 8)

    def __init__(self):
        super().__init__()
        self.layer = nn.TransformerEncoderLayer(8, 2, 64, activation="gelu", batch_first=True)

    def forward(self, x):
        return self.layer(x).mean(1).log_softmax(-1)


class Dynamics(nn.Module):
    shape = (1, 4)

    def __init__(self):
        super().__init__()
        self.controller = nn.Sequential(nn.Linear(4, 128), nn.Tanh(), nn.Linear(128, 2), nn.SiLU(), nn.Softplus())

    def forward(self, x):
        angle, speed = x.chunk(2, 1)
        force = self.controller(x).clamp(0.6, 0.7) - angle.sin() * speed.abs() / (1 + speed**2).sqrt()
        energy = torch.maximum(angle.cos(), speed.exp()).sum(1, keepdim=True)
        return torch.cat([angle + 0.1 * speed, force.repeat(1, 2), energy, x.amax(1, keepdim=True)], 1)


@pytest.mark.parametrize("dynamo", [True, False])
@pytest.mark.parametrize("kind", [Vision, Transformer, Dynamics])
def test_pytorch(tmp_path, kind, dynamo):
    torch.manual_seed(0)
    module, points, path = kind().eval(), torch.randn(3, *kind.shape), tmp_path / "model.onnx"
    batch = {} if dynamo else {"input_names": ["x"], "dynamic_axes": {"x": {0: "batch"}}}
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(module, (points[0],), path, dynamo=dynamo, verbose=False, **batch)
    model = read_model(path)
    assert list(model.external) == ["model.onnx.data"] * dynamo
    expected = torch.cat([module(point) for point in points]).detach()
    np.testing.assert_allclose(run_graph(model.graph, points.flatten(1).numpy()), expected, 1e-4, 1e-4)


def fitted(tmp_path, scaler, network, classes, **options):
    samples = np.random.default_rng(0).normal(3, 2, (30, 4)).astype(np.float32)
    with warnings.catch_warnings(action="ignore"):
        pipeline = make_pipeline(scaler, network).fit(samples, np.arange(30) % classes)
        onnx.save(to_onnx(pipeline, samples[:1], options=options or None), tmp_path / "model.onnx")
    return pipeline, samples, tmp_path / "model.onnx"


@pytest.mark.parametrize("scaler", [StandardScaler, MinMaxScaler])
@pytest.mark.parametrize("activation", ["relu", "tanh", "logistic"])
def test_a_scikit_learn_regressor(tmp_path, scaler, activation):
    network = MLPRegressor(hidden_layer_sizes=[5], activation=activation, max_iter=3, random_state=0)
    pipeline, samples, path = fitted(tmp_path, scaler(), network, 7)
    np.testing.assert_allclose(run_graph(read_model(path).graph, samples)[:, 0], pipeline.predict(samples), 1e-4, 1e-4)


@pytest.mark.parametrize("zipmap", [True, False])
@pytest.mark.parametrize("classes", [2, 3])
def test_a_scikit_learn_classifier_is_read_at_the_tensor_that_the_refusal_names(tmp_path, classes, zipmap):
    network = MLPClassifier([5], max_iter=3, random_state=0)
    pipeline, samples, path = fitted(tmp_path, StandardScaler(), network, classes, zipmap=zipmap)
    with pytest.raises(InputError, match=r"label must hold floats.*--output") as refusal:
        read_model(path)
    name = str(refusal.value).split("such as: ")[1].split()[0]
    model = read_model(path, [name])
    assert [(port.name, port.shape, port.dtype) for port in model.outputs] == [(name, (1, classes), np.float32)]
    for probabilities in run_graph(model.graph, samples), run_onnxruntime(model.proto, samples):
        np.testing.assert_allclose(probabilities, pipeline.predict_proba(samples), 1e-4, 1e-4)
    logits = by_logits(model, Formula(4, classes, [atom({0: 1, 1: -1})], [Case(atoms=[0])], []))
    assert {block.activation for block in logits.blocks} == {"identity", "relu"}
    assert np.array_equal(run_graph(logits, samples).argmax(1), pipeline.predict(samples))


def test_channels_last(tmp_path):
    """The graph that tf2onnx writes for a Keras model, against the same layers in PyTorch."""
    rng, net = np.random.default_rng(0), Net(15)
    kernel, dense, points = (rng.normal(size=s).astype(np.float32) for s in ((3, 2, 3, 3), (12, 2), (3, 6, 6, 2)))
    x = net.op("Conv", net.op("Transpose", net.input("unk__6", 6, 6, 2), perm=[0, 3, 1, 2]), kernel)
    x = net.op("MaxPool", net.op("Relu", x), kernel_shape=[2, 2], strides=[2, 2])
    x = net.op("Reshape", net.op("Transpose", x, perm=[0, 2, 3, 1]), [-1, 12])
    net.op("Add", net.op("MatMul", x, dense), [0.5, -0.5])
    proto = net.model()
    proto.opset_import.append(onnx.helper.make_opsetid("ai.onnx.ml", 2))
    onnx.save(proto, tmp_path / "model.onnx")
    image = torch.conv2d(torch.tensor(points).permute(0, 3, 1, 2), torch.tensor(kernel)).relu()
    expected = torch.max_pool2d(image, 2).permute(0, 2, 3, 1).flatten(1).numpy() @ dense + [0.5, -0.5]
    graph = read_model(tmp_path / "model.onnx").graph
    np.testing.assert_allclose(run_graph(graph, points.reshape(3, -1)), expected, 1e-4, 1e-4)
