"""Large inputs cost what their work does. These tests count nodes, calls and bytes, and never time."""

import pytest

from benchmarks import sized
from verifier import Options, Verdict, verify

SMALL = {"inputs": 16, "width": 16, "depth": 2, "outputs": 2, "disjuncts": 2, "pairs": 0, "instances": 1}


def files(folder, **sizes):
    sized.write(folder, **SMALL | sizes)
    return folder / "model.onnx", folder / "safe0.vnnlib"


@pytest.mark.parametrize("semantics", ["real", "float32"])
def test_the_checker_keeps_up_with_the_root_through_sixty_layers(tmp_path, semantics):
    result = verify(*files(tmp_path, width=48, depth=60), options=Options(30, threads=1, semantics=semantics))
    assert result.verdict is Verdict.UNSAT
    assert (result.statistics.leaves, result.statistics.returned_leaves) == (2, 0)
