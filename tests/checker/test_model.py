"""Reading models from files: real ones agree with onnxruntime, and bad ones are refused by name."""

import gzip
import hashlib
import re

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from checker.errors import InputError
from checker.readers import builder, files
from checker.readers.model import Port, read_model
from tests.models import SHARED, Net, mlp, run_graph, run_onnxruntime

PATTERNS = [
    *(f"corpus/{family.name}/onnx/*" for family in sorted(SHARED.glob("corpus/*/"))),
    "cases/*sat/model.onnx",
]
LAYERS = [([[1, 2], [3, 4]], [0, 1]), ([[1, -1]], [0.5])]


def ones(*shape):
    return np.ones(shape, np.float32)


@pytest.mark.skipif(not SHARED.is_dir(), reason="the corpus is absent")
@pytest.mark.parametrize("pattern", PATTERNS)
def test_real_models_agree_with_onnxruntime(pattern):
    # The smallest of those whose names differ only in numbers.
    paths = sorted(SHARED.glob(pattern), key=lambda path: -path.stat().st_size)
    kinds = {re.sub(r"[\d.]+", "", str(path)): path for path in paths}
    assert kinds
    for path in kinds.values():
        model = read_model(path)
        points = np.random.default_rng(0).uniform(0.1, 1, (2, model.graph.inputs)).astype(np.float32)
        expected = run_onnxruntime(model.proto, points)
        assert np.abs(run_graph(model.graph, points) - expected).max() < 1e-4 * (1 + np.abs(expected).max()), path


def test_the_hash_is_of_the_unpacked_bytes(tmp_path):
    data = mlp(tmp_path / "m.onnx", LAYERS).read_bytes()
    (tmp_path / "m.onnx.gz").write_bytes(gzip.compress(data))
    model = read_model(tmp_path / "m.onnx.gz")
    assert (model.sha256, model.external) == (hashlib.sha256(data).hexdigest(), {})
    assert model.inputs == (Port("x0", (1, 2), np.dtype(np.float32)),)


PACKED = gzip.compress(bytes(range(256)))


@pytest.mark.parametrize("content", [None, b"plain", PACKED[:-9], PACKED[:10] + b"\xff" + PACKED[11:]])
def test_an_unreadable_file_is_named(tmp_path, content):
    if content:
        (tmp_path / "bad.gz").write_bytes(content)
    with pytest.raises(InputError, match=r"bad\.gz"):
        files.read_bytes(tmp_path / "bad.gz")


def test_unpacking_is_limited(tmp_path):
    (tmp_path / "big.gz").write_bytes(PACKED)
    with pytest.raises(InputError, match="limit"):
        files.read_bytes(tmp_path / "big.gz", 255)


@pytest.fixture
def external(tmp_path):
    """A model whose weights lie beside it."""
    path = tmp_path / "model" / "m.onnx"
    path.parent.mkdir()
    onnx.save(onnx.load(mlp(path, LAYERS)), path, save_as_external_data=True, location="w.data", size_threshold=0)
    return path


def test_external_weights_are_loaded_and_hashed(external):
    model = read_model(external)
    weights = external.with_name("w.data")
    assert model.external == {"w.data": hashlib.sha256(weights.read_bytes()).hexdigest()}
    weights.unlink()
    assert run_graph(model.graph, [[1, 1]]) == run_onnxruntime(model.proto, [[1, 1]]) == -4.5


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("location", "../outside.data", "outside the model's folder"),
        ("location", "link.data", "outside the model's folder"),
        ("location", "{folder}/w.data", "not a relative path"),
        ("location", "absent.data", "absent.data is missing"),
        ("location", "", "missing"),
        ("offset", "-4", "do not include"),
        ("offset", "x", "external data of"),
        ("length", "9999", "do not include"),
        ("length", "4", "initializer"),
    ],
)
def test_bad_external_data_is_refused(external, key, value, message):
    outside = external.parents[1] / "outside.data"
    outside.write_bytes(external.with_name("w.data").read_bytes())
    external.with_name("link.data").symlink_to(outside)
    proto = onnx.load(external, load_external_data=False)
    (entry,) = (entry for entry in proto.graph.initializer[0].external_data if entry.key == key)
    entry.value = value.format(folder=external.parent)
    external.write_bytes(proto.SerializeToString())
    with pytest.raises(InputError, match=message):
        read_model(external)


def chain(net, x, kind, count):
    for _ in range(count):
        x = net.op(kind, x, x)
    return x


SAME = {"auto_pad": "SAME_UPPER", "kernel_shape": [2, 2]}
BAD_NODES = [
    ("operator Asin is", lambda net, x: net.op("Asin", x)),
    ("operator com.example.Relu", lambda net, x: net.op("Relu", x, domain="com.example")),
    ("attribute alpha", lambda net, x: net.op("Relu", x, alpha=0.1)),
    ("attribute axes", lambda net, x: net.op("Squeeze", x, axes=[0])),
    ("axis must be of type INT", lambda net, x: net.op("Flatten", x, axis=1.0)),
    ("axis=9", lambda net, x: net.op("Flatten", x, axis=9)),
    ("input 1 is not supported", lambda net, x: net.op("Relu", x, x)),
    ("input 1 is missing", lambda net, x: net.op("Add", x)),
    ("must be a constant", lambda net, x: net.op("Conv", x, x)),
    ("must be a constant", lambda net, x: net.op("Reshape", x, x)),
    ("divides by zero", lambda net, x: net.op("Div", x, [1.0, 0.0])),
    ("divides by zero", lambda net, x: net.op("Reshape", x, net.op("Div", [4], [0]))),
    ("overflows int64", lambda net, x: net.op("Reshape", x, net.op("Mul", [2**62], [4]))),
    ("NaN or an infinity", lambda net, x: net.op("Add", x, [np.nan])),
    ("NaN or an infinity", lambda net, x: net.op("Gemm", net.op("Flatten", x), ones(4, 1), alpha=np.inf)),
    ("float32 and float64", lambda net, x: net.op("Add", x, np.ones(1))),
    ("COMPLEX64", lambda net, x: net.op("Add", x, np.ones(1, np.complex64))),
    ("value_string", lambda net, x: net.op("Constant", value_string="a")),
    ("cast from float32 to float16", lambda net, x: net.op("Cast", x, to=TensorProto.FLOAT16)),
    ("cast from float64 to float32", lambda net, x: net.op("Cast", np.array([0.1]), to=TensorProto.FLOAT)),
    ("cast from int64 to float64", lambda net, x: net.op("Cast", [2**53 + 1], to=TensorProto.DOUBLE)),
    ("must hold floats", lambda net, x: net.op("Shape", x)),
    ("training_mode", lambda net, x: net.op("Dropout", x, 0.5, True)),
    ("training_mode", lambda net, x: net.op("BatchNormalization", x, *ones(4, 1), training_mode=1)),
    ("not positive", lambda net, x: net.op("BatchNormalization", x, *-ones(4, 1))),
    ("mode=mirror", lambda net, x: net.op("Pad", x, [0] * 8, mode="mirror")),
    ("scalar", lambda net, x: net.op("Pad", 1.0, np.zeros(0, np.int64))),
    ("dilations", lambda net, x: net.op("ConvTranspose", x, ones(1, 1, 1, 1), dilations=[2**63 - 1, 1])),
    ("runtimes differ", lambda net, x: net.op("MaxPool", x, **SAME, dilations=[2, 2])),
    ("3 entries", lambda net, x: net.op("Conv", ones(1, 1, 4), ones(1, 1, 1), strides=[4], auto_pad="SAME_UPPER")),
    ("removes more", lambda net, x: net.op("Pad", x, [0, 0, 0, -3, 0, 0, 0, 0])),
    ("ceil_mode=2", lambda net, x: net.op("MaxPool", x, kernel_shape=[1, 1], ceil_mode=2)),
    ("only padding", lambda net, x: net.op("MaxPool", x, kernel_shape=[1, 1], pads=[1, 0, 0, 0])),
    ("strides", lambda net, x: net.op("Conv", x, ones(1, 1, 1, 1), strides=[0, 1])),
    ("group=2", lambda net, x: net.op("Conv", x, ones(2, 1, 1, 1), group=2)),
    ("kernel_shape", lambda net, x: net.op("Conv", x, ones(1, 1, 1, 1), kernel_shape=[2, 2])),
    ("does not fit", lambda net, x: net.op("Conv", x, ones(1, 1, 3, 3))),
    ("cannot be multiplied", lambda net, x: net.op("MatMul", x, ones(3, 1))),
    ("Add node", lambda net, x: net.op("Add", x, ones(3))),
    ("Reshape node", lambda net, x: net.op("Reshape", x, [3])),
    ("negative length", lambda net, x: net.op("Reshape", x, [-2])),
    ("Gather node", lambda net, x: net.op("Gather", x, [1])),
    ("Concat node", lambda net, x: net.op("Concat", x, ones(1, 1, 3, 2), axis=0)),
    ("repeated axis", lambda net, x: net.op("ReduceSum", x, [3, -1])),
    ("out of bounds", lambda net, x: net.op("ReduceMean", x, axes=[4])),
    ("axes is not supported in opset 17", lambda net, x: net.op("ReduceSum", x, axes=[1])),
    ("input 1 is not supported in opset 17", lambda net, x: net.op("ReduceMean", x, [1])),
    ("is empty", lambda net, x: net.op("ReduceMean", ones(0))),
    ("int64", lambda net, x: net.op("ReduceMean", [1, 2])),
    ("permutation", lambda net, x: net.op("Transpose", x, perm=[0, 1, 2, -1])),
    ("limit", lambda net, x: net.op("ConstantOfShape", [2**20, 2**20])),
    ("limit", lambda net, x: net.op("Expand", x, [2**40, 1, 1, 1])),
    ("limit", lambda net, x: net.op("Pad", x, [2**40] * 8)),
    ("limit", lambda net, x: net.op("Conv", x, ones(1, 1, 1, 1), pads=[2**20] * 4, strides=[2**21] * 2)),
    ("limit", lambda net, x: net.op("Add", x, chain(net, net.constant([0.3]), "Mul", 40))),
    ("range of float64", lambda net, x: net.op("Add", x, chain(net, net.constant([2.0]), "Mul", 11))),
]


@pytest.mark.parametrize(("message", "make"), BAD_NODES)
def test_a_bad_node_is_refused(tmp_path, message, make):
    net = Net()
    make(net, net.input(1, 1, 2, 2))
    with pytest.raises(InputError, match=message):
        read_model(net.save(tmp_path / "m.onnx"))


@pytest.mark.filterwarnings("error")
def test_a_range_whose_count_overflows_float32_is_empty(tmp_path):
    """Found by the fuzzer, as a warning."""
    net = Net()
    net.op("Concat", net.input(1), net.op("Range", 0.0, -3e38, 1e-20), axis=0)
    assert read_model(net.save(tmp_path / "m.onnx")).graph.outputs == 1


def test_the_sum_of_all_tensors_is_limited(tmp_path, monkeypatch):
    monkeypatch.setattr(builder, "MAX_TOTAL_ENTRIES", 10_000)
    net = Net()
    x = net.input(1000)
    for _ in range(20):
        x = net.op("Relu", x)
    with pytest.raises(InputError, match="in all"):
        read_model(net.save(tmp_path / "m.onnx"))


def second_output(model):
    model.graph.node[1].output.append("mask")
    model.graph.output[0].name = "mask"


BAD_GRAPHS = [
    ("no graph", lambda m: m.Clear()),
    ("opset 7", lambda m: setattr(m.opset_import[0], "version", 7)),
    ("opset 99", lambda m: setattr(m.opset_import[0], "version", 99)),
    ("exactly one version", lambda m: m.opset_import.add(domain="ai.onnx", version=9)),
    ("local function Relu", lambda m: m.functions.add(name="Relu")),
    ("sparse initializers", lambda m: m.graph.sparse_initializer.add()),
    ("defined twice", lambda m: m.graph.initializer.append(m.graph.initializer[0])),
    ("defined twice", lambda m: m.graph.input.append(m.graph.input[0])),
    ("defined twice", lambda m: m.graph.node.append(helper.make_node("Relu", ["x0"], ["x0"]))),
    ("undefined", lambda m: m.graph.initializer.pop()),
    ("undefined", lambda m: m.graph.node[0].input.append(m.graph.output[0].name)),
    ("given twice", lambda m: m.graph.node[0].attribute.append(m.graph.node[0].attribute[0])),
    ("one output", lambda m: m.graph.output.pop()),
    ("first output", second_output),
    ("declared shape", lambda m: m.graph.input[0].type.tensor_type.ClearField("shape")),
    ("int64", lambda m: setattr(m.graph.input[0].type.tensor_type, "elem_type", TensorProto.INT64)),
    ("empty", lambda m: m.graph.input[0].type.tensor_type.shape.dim.add(dim_value=0)),
    ("limit", lambda m: m.graph.input[0].type.tensor_type.shape.dim.add(dim_value=2**40)),
    ("negative length", lambda m: m.graph.initializer[0].dims.append(-1)),
    ("initializer", lambda m: m.graph.initializer[0].dims.append(2**40)),
]


@pytest.mark.parametrize(("message", "spoil"), BAD_GRAPHS)
def test_a_bad_graph_is_refused(tmp_path, message, spoil):
    path = mlp(tmp_path / "m.onnx", LAYERS)
    model = onnx.load(path)
    spoil(model)
    path.write_bytes(model.SerializeToString())
    with pytest.raises(InputError, match=message):
        read_model(path)


def test_damaged_bytes_never_give_a_traceback(tmp_path):
    net = Net(19)
    x = net.op("Conv", net.op("Pad", net.input(1, 1, 3, 3), [0, 0, 1, 1] * 2), ones(2, 1, 2, 2), strides=[1, 2])
    x = net.op("MaxPool", net.op("BatchNormalization", x, *ones(4, 2)), kernel_shape=[2, 2], auto_pad="VALID")
    net.op("Gemm", net.op("Reshape", net.op("Slice", x, [0], [2], [2]), [1, -1]), ones(4, 1), alpha=0.5)
    data, rng, refused = net.model().SerializeToString(), np.random.default_rng(0), 0
    for position in range(len(data)):
        (tmp_path / "m.onnx").write_bytes(data[:position] + rng.bytes(1) + data[position + 1 :])
        try:
            read_model(tmp_path / "m.onnx")
        except InputError:
            refused += 1
    assert 0 < refused < len(data)


def test_any_tensor_can_be_an_output(tmp_path):
    net = Net()
    hidden = net.op("Relu", net.input(1, 2))
    last = net.op("Neg", hidden)
    path = net.save(tmp_path / "model.onnx", net.op("NoSuchOperator", last))
    model = read_model(path, [last, hidden, last])
    assert model.outputs == tuple(Port(name, (1, 2), np.dtype(np.float32)) for name in (last, hidden, last))
    for y in run_graph(model.graph, [[1, -2]]), run_onnxruntime(model.proto, [[1, -2]]):
        assert y.tolist() == [[-1, 0, 1, 0, -1, 0]]
    with pytest.raises(InputError, match=f"is named 'logits'.*{last} .from Neg"):
        read_model(path, ["logits"])
