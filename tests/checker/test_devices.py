"""The sums give the same bits wherever they are added up."""

import io

import numpy as np
import pytest

from checker.arithmetic import devices
from checker.check import Check, check_proof
from checker.errors import InputError
from checker.format.stream import Reader
from checker.report import Outcome
from checker.tree.replay import Replay
from checker.workers import Workers
from tests.robustness import convolutional, few_inputs


def boxes_and_verdict(path, place, monkeypatch):
    """Every box that the replay computes."""
    seen, apply = [], Replay.apply

    def recording(self, task):
        left = apply(self, task)
        seen.extend(end for box in task[1].boxes for end in box)
        return left

    with monkeypatch.context() as patch:
        patch.setattr(Replay, "apply", recording)
        reader = Reader(io.StringIO(path.read_text()))
        check = Check(
            reader.header(), path.with_name("model.onnx"), path.with_name("property.vnnlib"), Workers(), place
        )
        check.run(reader.steps())
    return seen, check.finish().outcome


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize("problem", [convolutional, few_inputs])
def test_torch_gives_the_same_boxes_as_numpy(problem, device, tmp_path, monkeypatch):
    torch = pytest.importorskip("torch")
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("there is no GPU")
    certificate, _ = problem(tmp_path)
    expected, outcome = boxes_and_verdict(certificate, np.asarray, monkeypatch)
    found, other = boxes_and_verdict(certificate, devices.tested(devices.torch_placer(torch, device)), monkeypatch)
    assert outcome is other is Outcome.PROVED
    assert len(found) == len(expected) > 10
    assert all(np.array_equal(a, b) for a, b in zip(found, expected, strict=True))


def test_a_device_whose_products_are_not_exact_is_not_used():
    with pytest.raises(RuntimeError, match="not exact"):
        devices.tested(lambda array: array.astype(np.float32))


def test_an_unknown_device_is_bad_input(tmp_path):
    with pytest.raises(InputError, match="tpu"):
        check_proof(tmp_path / "cert.json", device="tpu")
