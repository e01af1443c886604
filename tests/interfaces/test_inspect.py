import json
from pathlib import Path

import numpy as np
import onnx

from tests.commands.running import call
from tests.models import Net
from verifier import inspect_model


def test_every_unsupported_part_is_listed():
    net = Net()
    x = net.op("Hardmax", net.op("Relu", net.op("Hardmax", net.input("batch", 1, 4, 4))))
    x = net.op("MaxPool", x, kernel_shape=[2, 2], colour=3)
    x = net.op("Add", net.op("Relu", net.op("NonZero", x)), np.array([np.nan], np.float32))
    net.op("Erf", x, domain="com.example")
    model = net.model()
    model.opset_import.add(domain="com.example", version=1)
    onnx.save(model, "odd.onnx")
    done = call("nnproof inspect odd.onnx --json")
    found = json.loads(done.stdout)
    reasons = {refusal["reason"]: refusal["places"] for refusal in found["unsupported"]}
    assert done.returncode == 2 and reasons["the operator Hardmax is not supported"] == ["t0", "t2"]
    for word in "colour", "NonZero", "NaN", "com.example.Erf":
        assert sum(word in reason for reason in reasons) == 1
    assert len(reasons) == 5 and found["unexamined"] == 2
    assert found["inputs"][0]["shape"] == ["batch", 1, 4, 4] and found["operators"]["Hardmax"] == 2
    assert call("nnproof inspect odd.onnx").stdout.count("not supported") == 4


def test_faults_of_the_whole_model_are_listed_together():
    net = Net(opset=5, dtype=np.int64)
    net.op("Hardmax", net.op("Add", net.input(1, 2), np.ones(2, np.int64)))
    onnx.save(net.model(), "old.onnx", save_as_external_data=True, location="weights", size_threshold=0)
    Path("weights").unlink()
    reasons = " ".join(refusal.reason for refusal in inspect_model("old.onnx").unsupported)
    assert all(word in reasons for word in ("opset 5", "weights is missing", "int64", "Hardmax"))


def test_tensors_are_numbered_and_an_output_can_be_chosen():
    net = Net()
    hidden = net.op("Relu", net.op("Concat", net.input(1, 2), net.input(1, 1), axis=1))
    net.op("Hardmax", hidden)
    assert inspect_model(net.save("two.onnx")).unsupported
    found = inspect_model("two.onnx", output=hidden)
    assert [tensor.variables for tensor in found.inputs + found.outputs] == ["X_0 to X_1", "X_2", "Y_0 to Y_2"]
    assert (found.unsupported, found.nonlinear_units) == ((), {"relu": 3})


def test_names_cannot_steer_the_terminal():
    net = Net()
    net.op("Odd\x1b[2J\n", net.input(1, 2))
    assert "Odd\\x1b[2J\\n" in call(f"nnproof inspect {net.save('odd.onnx')}").stdout


def test_what_is_no_model_is_refused():
    done = call("nnproof inspect point.txt")
    assert done.returncode == 2 and "not an ONNX model" in done.stderr
