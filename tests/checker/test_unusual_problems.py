"""Models and properties at the edges of what the readers rearrange, from their files to a verdict."""

import pytest

from tests.models import Net
from tests.searches import decide
from verifier import Verdict


@pytest.mark.parametrize(("violation", "verdict"), [("(>= Y_0 Y_1)", Verdict.SAT), ("(>= Y_2 Y_3)", Verdict.UNSAT)])
def test_a_ranking_of_the_softmax_of_a_weight(violation, verdict, tmp_path):
    net = Net()
    model = net.save(tmp_path / "model.onnx", net.op("Softmax", net.input(1, 2)), net.op("Softmax", [[1.0, 2.0]]))
    names = "X_0", "X_1", "Y_0", "Y_1", "Y_2", "Y_3"
    conditions = "(<= -1 X_0 1)", "(<= -1 X_1 1)", violation
    text = [*(f"(declare-const {name} Real)" for name in names), *(f"(assert {part})" for part in conditions)]
    (tmp_path / "property.vnnlib").write_text("\n".join(text))
    assert decide(model, tmp_path / "property.vnnlib")[0].verdict is verdict
