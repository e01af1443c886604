"""The API on PyTorch modules."""

import numpy as np
import onnx
import pytest

from tests.models import run_onnxruntime
from tests.queries import box, network, query, same
from verifier import Exit, InputError, Outcome, check_proof, verify

torch = pytest.importorskip("torch")


def summing(*front):
    """The sum of relu(x), if the dropout is off."""
    last = torch.nn.Linear(4, 1, bias=False)
    torch.nn.init.ones_(last.weight)
    return torch.nn.Sequential(*front, torch.nn.Dropout(), torch.nn.ReLU(), last)


@pytest.fixture
def flat(tmp_path):
    names = "".join(f"(declare-const X_{i} Real) (assert (<= -1 X_{i} 1))" for i in range(4))
    (tmp_path / "p.vnnlib").write_text(f"{names} (declare-const Y_0 Real) (assert (> Y_0 4.5))")
    return tmp_path / "p.vnnlib"


def test_the_file_is_saved_beside_the_certificate(flat, tmp_path):
    module = summing()
    assert verify(module, flat, proof=tmp_path / "c.json.gz").exit_code() is Exit.PROVED
    report = check_proof(tmp_path / "c.json.gz")
    assert (report.outcome, report.models[0].path) == (Outcome.PROVED, tmp_path / "c.model.onnx")
    assert run_onnxruntime(onnx.load(report.models[0].path), [[1, -1, 0.5, 2]]) == 3.5
    assert module.training


def test_an_example_gives_the_shape(flat, tmp_path):
    module = summing(torch.nn.MaxPool2d(1), torch.nn.Flatten())
    with pytest.raises(InputError, match=r"shape \[1, 4\]; give one as example="):
        verify(module, flat)
    assert verify(module, flat, example=np.zeros((1, 1, 2, 2))).exit_code() is Exit.PROVED
    assert list(tmp_path.iterdir()) == [flat]


def test_a_module_and_a_file_together(flat, tmp_path):
    verify(summing(), flat, save_model=tmp_path / "m.b.onnx")
    networks = [network("a", {"P": (1, 4)}, {"U": (1, 1)}), network("b", {"Q": (1, 4)}, {"V": (1, 1)})]
    flat.write_text(query(networks, [*box("P", 4, -1.0, 1.0), *same("P", "Q", range(4)), "(!= U[0,0] V[0,0])"]))
    result = verify({"a": summing(), "b": tmp_path / "m.b.onnx"}, flat, save_model=tmp_path / "m.onnx")
    assert result.exit_code() is Exit.PROVED and (tmp_path / "m.a.onnx").exists()
    with pytest.raises(InputError, match="would overwrite"):
        verify({"a": tmp_path / "m.b.onnx", "b": summing()}, flat, save_model=tmp_path / "m.onnx")


def test_what_is_neither_a_path_nor_a_module(flat):
    with pytest.raises(InputError, match="not ndarray"):
        verify(np.zeros(3), flat)
    with pytest.raises(InputError, match=r"must end in \.onnx"):
        verify(summing(), flat, save_model=flat)
