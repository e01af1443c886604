import onnx
import pytest

from tests.models import Net

REGION = "(declare-const X_0 Real)\n(declare-const Y_0 Real)\n(assert (>= X_0 {}))\n(assert (<= X_0 {}))\n"


def write_model(path, gain=1.0, external=False):
    """y = gain * |x|."""
    net = Net()
    net.op("MatMul", net.op("Relu", net.op("MatMul", net.input(1, 1), [[1.0, -1.0]])), [[float(gain)]] * 2)
    data = path.with_name(path.name + ".data")
    data.unlink(missing_ok=True)  # onnx would append to it
    onnx.save(net.model(), path, save_as_external_data=external, location=data.name, size_threshold=0)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """The working folder, with a model and a property for each answer."""
    monkeypatch.chdir(tmp_path)
    write_model(tmp_path / "m.onnx")
    (tmp_path / "safe.vnnlib").write_text(REGION.format(-1, 1) + "(assert (>= Y_0 1.5))\n")
    (tmp_path / "unsafe.vnnlib").write_text(REGION.format(-1, 1) + "(assert (>= Y_0 0.5))\n")
    (tmp_path / "empty.vnnlib").write_text(REGION.format(1, -1) + "(assert (>= Y_0 0.5))\n")
    (tmp_path / "broken.vnnlib").write_text("(assert (")
    return tmp_path
