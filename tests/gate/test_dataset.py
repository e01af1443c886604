import io
import shutil
import zipfile
from decimal import Decimal
from pathlib import Path

import numpy as np
import pytest

from tests.commands.running import snapshot
from tests.gate.manifests import SAMPLES, classifier, manifest, statuses
from tests.models import Net
from verifier import Status, check_proof, run_gate


def samples(result):
    return [sample.status for sample in result.checks[0].samples]


def test_each_sample_is_counted_and_has_an_ordinary_certificate(folder):
    result = run_gate(manifest(classifier()))
    assert result.passed and samples(result) == ["proved", "proved", "violated", "misclassified"]
    assert "2 must be proved: 2 proved, 1 violated, 1 misclassified, 0 undecided" in result.checks[0].detail
    assert [check_proof(s.certificate).outcome for s in result.checks[0].samples[:3]] == samples(result)[:3]
    text = Path("samples/sample-1.vnnlib").read_text()
    assert "(>= X_0 0)" in text and "(<= X_1 1)" in text  # clipped to the range

    before = snapshot(folder)
    for check_only in False, True:
        again = run_gate("gate.toml", check_only=check_only)
        assert samples(again) == samples(result) and not again.checks[0].searched
    assert snapshot(folder) == before
    assert statuses(run_gate(manifest(classifier(share=0.500001)))) == [Status.VIOLATED]


def test_the_centre_is_the_sample_to_the_last_bit():
    run_gate(manifest(classifier(radius=0)))
    assert f"(>= X_0 {Decimal(float(SAMPLES[0, 0]))})" in Path("samples/sample-0.vnnlib").read_text()


def test_undecided_never_counts_as_proved(folder):
    result = run_gate(manifest(classifier(share=0.01, timeout=1e-9)))
    assert result.exit_code() == 3 and samples(result) == ["undecided"] * 3 + ["misclassified"]
    assert run_gate(manifest(classifier(share=1, timeout=1e-9))).exit_code() == 1


def test_a_tie_is_a_misclassification():
    entry = classifier()
    np.savez("data.npz", x=[[0.5, 0.5, 0]], y=[0])
    assert samples(run_gate(manifest(entry))) == ["misclassified"]


@pytest.mark.parametrize("change", ["copy", "radius", "range", "data", "line ends"])
def test_stored_files_are_tied_to_the_data(folder, change):
    run_gate(manifest(classifier(share=0.25)))
    manifest(classifier(**{"radius": {"radius": 0.1}, "range": {"range": [-1, 2]}}.get(change, {})))
    if change == "copy":  # a true proof, of another sample
        for suffix in "json", "vnnlib":
            shutil.copy(f"samples/sample-0.{suffix}", f"samples/sample-1.{suffix}")
    elif change == "data":
        np.savez("data.npz", x=SAMPLES[[1, 0]], y=[1, 0])
    elif change == "line ends":
        path = Path("samples/sample-1.vnnlib")
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    before = snapshot(folder)
    result = run_gate("gate.toml", check_only=True)
    assert result.exit_code() == 3 and samples(result)[1] == "undecided" and snapshot(folder) == before
    assert ("line ends" in result.checks[0].detail) == (change == "line ends")
    assert run_gate("gate.toml").passed


def test_two_classes_named_arrays_and_an_output():
    net = Net()
    logits = net.op("Relu", net.op("Reshape", net.input(1, 1, 2), [1, 2]))
    net.save("two.onnx", net.op("Neg", logits))
    entry = classifier(model="two.onnx", output=logits, inputs="images", labels="digits", range=[0, 255], radius=2)
    np.savez_compressed("data.npz", images=np.uint8([[255, 0], [7, 9]]), digits=np.float32([[0], [1]]))
    assert samples(run_gate(manifest(entry))) == ["proved", "violated"]


class Trap:
    def __reduce__(self):
        return open, ("unpickled", "w")


@pytest.mark.parametrize(
    "arrays, said",
    [
        ({"x": np.array([Trap()]), "y": [0]}, "plain arrays"),
        ({"images": SAMPLES, "y": [0] * 4}, "set 'inputs' to one of ['images', 'y']"),
        ({"x": SAMPLES[:0], "y": []}, "one or more samples of 3 numbers"),
        ({"x": SAMPLES[:, :2], "y": [0] * 4}, "one or more samples of 3 numbers"),
        ({"x": SAMPLES.astype(str), "y": [0] * 4}, "one or more samples"),
        ({"x": SAMPLES, "y": [0] * 3}, "a class from 0 to 2 for each sample"),
        ({"x": SAMPLES, "y": [0, 1, 2, 3]}, "a class from 0 to 2"),
        ({"x": SAMPLES, "y": [0, 1, 2, -1]}, "a class from 0 to 2"),
        ({"x": SAMPLES, "y": [0, 1, 2, 0.5]}, "a class from 0 to 2"),
        ({"x": [[0, 0, 1], [0, np.nan, 1]], "y": [0, 0]}, "sample 1 holds a number that is not finite"),
        ({"x": SAMPLES * 255, "y": [0] * 4}, "from 0.0 to 255.0, but 'range' is 0 to 1"),
    ],
)
def test_bad_data(arrays, said):
    path = manifest(classifier())
    np.savez("data.npz", **arrays)
    [result] = run_gate(path).checks
    assert result.status is Status.BAD_INPUT and said in result.detail
    assert not Path("unpickled").exists() and not Path("samples").exists()


def test_damaged_data():
    path, header = manifest(classifier()), io.BytesIO()
    whole = Path("data.npz").read_bytes()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f4", "fortran_order": False, "shape": (10**15, 3)})
    with zipfile.ZipFile("data.npz", "w") as archive:
        for name in "x.npy", "y.npy":
            archive.writestr(name, header.getvalue())
    for content in Path("data.npz").read_bytes(), b"", whole[:-30], whole[:200] + b"?" + whole[201:]:
        Path("data.npz").write_bytes(content)
        assert statuses(run_gate(path)) == [Status.BAD_INPUT]


def test_images_in_another_layout_are_refused():
    net = Net()
    net.save("image.onnx", net.op("Flatten", net.input(1, 3, 2, 2)))
    path = manifest(classifier(model="image.onnx"))
    np.savez("data.npz", x=np.zeros((5, 2, 2, 3)), y=[0] * 5)
    assert "has the shape [2, 2, 3], but the model reads [3, 2, 2]" in run_gate(path).checks[0].detail
