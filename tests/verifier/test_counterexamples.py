"""Gathering many counterexamples."""

import numpy as np
import onnx
import pytest

from checker.errors import InputError
from tests.models import Net, mlp, run_onnxruntime
from tests.queries import box, network, query
from verifier import Options, verify

ABSOLUTE = [([[1, 0], [-1, 0]], [0, 0]), ([[1, 1]], [0])]  # |x0|
ONE = [network("n", {"P": (1, 2)}, {"U": (1, 1)})]


@pytest.fixture
def gathered(tmp_path):
    def gathered(count, *conditions, networks=ONE, model=None, **more):
        (tmp_path / "q.vnnlib").write_text(query(networks, [*box("P", 2, -1.0, 1.0), *conditions]))
        settings = {"counterexamples": count, "save_counterexamples": tmp_path / "c.npz"} | more
        model = model or mlp(tmp_path / "m.onnx", ABSOLUTE)
        found = verify(model, tmp_path / "q.vnnlib", options=Options(threads=1), **settings).counterexamples
        if found:
            assert {name: array.tolist() for name, array in np.load(tmp_path / "c.npz").items()} == {
                name: array.tolist() for name, array in found.items()
            }
        return found

    return gathered


def test_they_are_replayed_and_spread_over_both_parts(gathered, tmp_path):
    x = gathered(20, "(>= U[0,0] 0.6)")["x0"]
    assert (x.shape, x.dtype) == ((20, 1, 2), np.float32)
    x = x[:, 0]
    assert (abs(x) <= 1).all() and (run_onnxruntime(onnx.load(tmp_path / "m.onnx"), x) >= 0.6).all()
    assert 6 <= (x[:, 0] > 0).sum() <= 14 and np.ptp(x[:, 1]) > 1.5
    distances = np.linalg.norm(x[:, None] - x, axis=2) + np.eye(20)
    assert distances.min() > 0.1


def test_each_branch_of_a_disjunction_contributes(gathered):
    branches = "(or (and (== P[0,1] -0.5) (> U[0,0] 0.5)) (and (== P[0,1] 0.25) (< U[0,0] 0.001)))"
    x = gathered(10, branches)["x0"][:, 0]
    assert set(x[:, 1]) == {-0.5, 0.25} and len(np.unique(x, axis=0)) == 10


def test_there_may_be_fewer(gathered):
    assert sorted(gathered(5, "(>= U[0,0] 1.0)", "(== P[0,1] 0.0)")["x0"].tolist()) == [[[-1, 0]], [[1, 0]]]


def test_tied_inputs_keep_their_tie_in_the_models_type(gathered):
    networks = [*ONE, network("m", {"Q": (1, 2)}, {"V": (1, 1)}, "(equal-to n)")]
    ties = "(<= -0.1 (- P[0,0] Q[0,0]) 0.1)", "(== P[0,1] Q[0,1])"
    found = gathered(20, *ties, "(> (- U[0,0] V[0,0]) 0.09)", networks=networks)
    p, q = (found[name][:, 0].astype(np.float64) for name in ("n/x0", "m/x0"))
    assert len(p) == 20 and (p[:, 1] == q[:, 1]).all()
    assert (abs(p[:, 0] - q[:, 0]) <= 0.1).all() and (abs(p[:, 0]) - abs(q[:, 0]) > 0.09).all()


def test_any_name_and_type_of_input(gathered, tmp_path):
    net = Net(dtype=np.float64)
    net.input(1, 2)
    net.inputs[0].name = "file"
    net.op("MatMul", "file", [[1.0], [1.0]])
    assert gathered(3, "(> U[0,0] 0.0)", model=net.save(tmp_path / "d.onnx"))["file"].dtype == np.float64


def test_a_proof_writes_none(gathered, tmp_path):
    assert gathered(3, "(> U[0,0] 2.0)") == {} and not (tmp_path / "c.npz").exists()


@pytest.mark.parametrize("count", [0, -1, 10_001, 2.5])
def test_a_bad_number_is_refused(gathered, count):
    with pytest.raises(InputError, match="from 1 to 10,000"):
        gathered(count, "(> U[0,0] 0.0)")


@pytest.mark.parametrize("name", ["m.onnx", "q.vnnlib", "cert.json"])
def test_no_other_file_is_overwritten(gathered, tmp_path, name):
    with pytest.raises(InputError, match="would overwrite"):
        gathered(1, "(> U[0,0] 0.0)", save_counterexamples=tmp_path / name, proof=tmp_path / "cert.json")
