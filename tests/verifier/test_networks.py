"""Queries about several networks, tensors and hidden nodes, from the files to the verdict and its check."""

import json
from itertools import pairwise

import numpy as np
import onnx
import pytest

from checker.errors import InputError
from checker.report import Outcome
from checker.statement.graph import Activation
from checker.statement.problem import read_problem
from tests.models import SHARED, Net, mlp, run_onnxruntime
from tests.queries import box, network, query, same
from verifier import Exit, Options, Verdict, check_proof, verify

OPTIONS = Options(timeout=120, threads=1)
CONTROLLER = [([[1], [-1]], [0, 0]), ([[-0.5, 0.5]], [0])]  # u = -s / 2
PLANT = [([[1, 1], [-1, -1]], [0, 0]), ([[1, -1]], [0])]  # s + u


@pytest.fixture
def decide(tmp_path):
    """Verifies a query, and holds the verdict to what the checker makes of the saved certificate."""

    def decide(models, networks, conditions, **more):
        (tmp_path / "q.vnnlib").write_text(query(networks, conditions))
        result = verify(models, tmp_path / "q.vnnlib", proof=tmp_path / "cert.json", options=OPTIONS, **more)
        assert check_proof(tmp_path / "cert.json", threads=1).exit_code() is result.exit_code()
        return result

    return decide


def tensors(result):
    assert result.witness.exact and result.witness.onnxruntime
    return {tensor.name: np.array(values, float) for tensor, values in result.witness.tensors()}


def run(path, x):
    return run_onnxruntime(onnx.load(path), [x])[0]


def random_layers(sizes, seed=0):
    rng = np.random.default_rng(seed)
    return [(rng.normal(size=(m, n)) / n**0.5, rng.normal(size=m) / 4) for n, m in pairwise(sizes)]


@pytest.mark.parametrize("sign", [1, -1])
def test_monotonicity(decide, tmp_path, sign):
    (w, b), (v, c) = random_layers([3, 6, 1])
    w[:, 0] = sign * abs(w[:, 0])
    model = mlp(tmp_path / "m.onnx", [(w, b), (abs(v), c)])
    networks = [network("a", {"P": (1, 3)}, {"U": (1, 1)}), network("b", {"Q": (1, 3)}, {"V": (1, 1)}, "(equal-to a)")]
    raised = ["(<= P[0,0] Q[0,0])", "(<= Q[0,0] 1.0)", *same("P", "Q", [1, 2])]  # Q has no lower bound of its own
    result = decide({"a": model}, networks, [*box("P", 3, -1.0, 1.0), *raised, "(> U[0,0] (+ V[0,0] 0.05))"])
    assert result.exit_code() is (Exit.PROVED if sign > 0 else Exit.VIOLATED)
    if sign < 0:
        p, q = tensors(result)["P"], tensors(result)["Q"]
        assert p[0] <= q[0] and (p[1:] == q[1:]).all() and run(model, p) > run(model, q) + 0.001


@pytest.mark.parametrize(("gap", "code"), [("0.1", Exit.PROVED), ("0.001", Exit.VIOLATED)])
def test_a_model_and_its_pruned_copy(decide, tmp_path, gap, code):
    (w, b), (v, c) = random_layers([4, 16, 1])
    v[:, :4] = 0.005
    pruned = [(w, b), (np.where(abs(v) > 0.006, v, 0), c)]
    models = {"full": mlp(tmp_path / "f.onnx", [(w, b), (v, c)]), "pruned": mlp(tmp_path / "p.onnx", pruned)}
    networks = [
        network("full", {"P": (1, 4)}, {"U": (1, 1)}),
        network("pruned", {"Q": (1, 4)}, {"V": (1, 1)}, "(isomorphic-to full)"),
    ]
    apart = f"(or (> (- U[0,0] V[0,0]) {gap}) (> (- V[0,0] U[0,0]) {gap}))"
    result = decide(models, networks, [*box("P", 4, -1.0, 1.0), *same("P", "Q", range(4)), apart])
    assert result.exit_code() is code
    if code is Exit.VIOLATED:
        p = tensors(result)["P"]
        assert (p == tensors(result)["Q"]).all() and abs(run(models["full"], p) - run(models["pruned"], p)) > 0.001


@pytest.fixture
def loop(decide, tmp_path):
    """One step of a controller and a plant, which is declared first."""
    models = {"controller": mlp(tmp_path / "c.onnx", CONTROLLER), "plant": mlp(tmp_path / "p.onnx", PLANT)}
    networks = [network("plant", {"I": (1, 2)}, {"N": (1, 1)}), network("controller", {"S": (1, 1)}, {"U": (1, 1)})]
    return lambda *conditions: decide(models, networks, [*box("S", 1, -1.0, 1.0), "(== I[0,0] S[0,0])", *conditions])


@pytest.mark.parametrize(
    ("tie", "reach"),
    [
        (["(== I[0,1] U[0,0])"], 0.5),
        (["(== U[0,0] I[0,1])", "(<= -9.0 I[0,1] 9.0)"], 0.5),
        (["(== I[0,1] U[0,0])", "(<= -0.25 I[0,1] 0.25)"], 0.25),  # the bounds now limit the state
        (["(== (* 3.0 I[0,1]) (+ (* 1.5 U[0,0]) 0.3))"], 0.85),
        (["(<= -0.125 (- I[0,1] U[0,0]) 0.125)"], 0.625),  # a disturbance
        (["(== I[0,1] (- U[0,0] I[0,0] -1.0))"], 1.5),
    ],
)
def test_a_one_step_invariant(loop, tmp_path, tie, reach):
    assert loop(*tie, f"(> N[0,0] {reach + 0.001})").exit_code() is Exit.PROVED
    found = tensors(loop(*tie, f"(> N[0,0] {reach - 0.01})"))
    assert found["I"][0] == found["S"][0]
    assert found["U"] == run(tmp_path / "c.onnx", found["S"])
    assert found["N"] == run(tmp_path / "p.onnx", found["I"]) > reach - 0.01


def test_a_tied_input_is_the_output_that_onnxruntime_computed(loop):
    found = tensors(loop("(== I[0,1] U[0,0])", "(> N[0,0] 0.3)", "(< S[0,0] 0.7)"))
    assert found["I"][1] == found["U"][0]


def test_a_tie_back_to_the_first_network_stays_a_condition(loop):
    """The only fixed point is 0."""
    fixed = ["(== I[0,1] U[0,0])", "(== S[0,0] N[0,0])"]
    assert loop(*fixed, "(>= S[0,0] 0.01)").exit_code() is Exit.PROVED
    assert tensors(loop(*fixed))["S"] == 0


@pytest.mark.parametrize(
    "contradiction",
    [
        "(<= 1.0 I[0,1] -1.0)",
        "(>= I[0,0] 2.0)",
        "(== I[0,0] (+ S[0,0] 0.5))",
        "(< I[0,0] S[0,0])",
        "(and (<= I[0,1] 0.0) (or (>= I[0,1] 0.5) (>= I[0,1] 0.25)))",
        "(or (<= 1.0 I[0,1] 0.0) (<= 3.0 I[0,1] 2.0))",
    ],
)
def test_ties_do_not_hide_an_empty_region(loop, contradiction):
    assert loop("(== I[0,1] U[0,0])", contradiction, "(> N[0,0] 0.0)").exit_code() is Exit.EMPTY_REGION


def test_a_tie_inside_a_disjunction_bounds_nothing(loop):
    with pytest.raises(InputError, match=r"I\[0,1\] has no lower bound"):
        loop("(or (== I[0,1] U[0,0]) (> N[0,0] 0.0))")


def test_a_certificate_names_each_model(loop, tmp_path):
    loop("(== I[0,1] U[0,0])", "(> N[0,0] 0.6)")
    certificate, files = tmp_path / "cert.json", {"plant": tmp_path / "p.onnx", "controller": tmp_path / "c.onnx"}
    assert {model.network: model.path for model in check_proof(certificate).models} == files
    other = check_proof(certificate, model=files | {"plant": mlp(tmp_path / "o.onnx", random_layers([2, 2, 1]))})
    assert (other.outcome, other.rule) == (Outcome.REJECTED, "hash")
    for wrong in {"plant": files["plant"]}, files | {"spare": files["plant"]}, files["plant"]:
        with pytest.raises(InputError, match="needs a model for each of"):
            check_proof(certificate, model=wrong)
    document = json.loads(certificate.read_text())
    del document["header"]["models"][0]
    certificate.write_text(json.dumps(document))
    assert "other networks" in check_proof(certificate).reason


@pytest.mark.parametrize(
    ("conditions", "softmaxes"),
    [
        (["(== P[0,1] Q[0,1])", "(> U[0,0] U[0,1])", "(< V[0,0] V[0,1])"], set()),
        (["(== P[0,1] Q[0,1])", "(> U[0,0] U[0,1])", "(< V[0,0] 0.4)"], {"b"}),
        (["(== P[0,1] Q[0,1])", "(> U[0,0] V[0,0])"], {"a", "b"}),
        (["(== U[0,1] Q[0,1])", "(< V[0,0] V[0,1])"], {"a"}),
    ],
)
def test_logits_stand_in_only_for_outputs_that_are_ranked_among_themselves(tmp_path, conditions, softmaxes):
    net = Net()
    net.op("Softmax", net.input(1, 2))
    networks = [network("a", {"P": (1, 2)}, {"U": (1, 2)}), network("b", {"Q": (1, 2)}, {"V": (1, 2)}, "(equal-to a)")]
    (tmp_path / "q.vnnlib").write_text(query(networks, [*box("P", 2, 0.0, 1.0), *same("P", "Q", [0]), *conditions]))
    blocks = read_problem(net.save(tmp_path / "m.onnx"), tmp_path / "q.vnnlib").graph.blocks
    assert {block.name[0] for block in blocks if block.activation is not Activation.IDENTITY} == softmaxes


@pytest.fixture
def branching(tmp_path):
    """From a [1,2] and b [1], through h = relu(a - b), to 2 h and -b."""
    net = Net()
    a, b = net.input("batch", 2), net.input(1)
    hidden = net.op("Relu", net.op("Sub", a, b))
    return net.save(tmp_path / "m.onnx", net.op("Mul", hidden, 2.0), net.op("Mul", b, -1.0)), hidden


def test_several_tensors_and_a_hidden_one(decide, branching):
    model, hidden = branching
    declared = network(
        "n", {"A": (2,), "B": ()}, {"D": (1, 2), "M": (1,)}, hidden=f'(declare-hidden H real [2] "{hidden}")'
    )
    region = ["(<= 0.0 A[0] 1.0)", "(<= 2.0 A[1] 3.0)", "(<= 1.0 B 1.5)"]
    assert decide(model, [declared], [*region, "(!= H[0] 0.0)"]).exit_code() is Exit.PROVED
    found = tensors(decide(model, [declared], [*region, "(> H[1] 1.9)"]))
    assert list(found) == ["A", "B", "H", "D", "M"]
    assert (2 * found["H"] == found["D"]).all() and found["M"] == -found["B"] and found["H"][1] > 1.9


def test_the_chosen_output_is_part_of_the_claim(decide, branching, tmp_path):
    model, hidden = branching
    conditions = [*box("A", 2, 0.0, 1.0), "(== B[0] 0.0)", "(> H[0,0] 1.5)"]
    result = decide(model, [network("n", {"A": (1, 2), "B": (1,)}, {"H": (1, 2)})], conditions, output=hidden)
    assert result.exit_code() is Exit.PROVED
    certificate = tmp_path / "cert.json"
    assert check_proof(certificate).outputs == (hidden,)
    assert check_proof(certificate, model=model, output=[hidden]).outcome is Outcome.PROVED
    assert check_proof(certificate, model=model).rule == check_proof(certificate, output="other").rule == "hash"


@pytest.mark.parametrize(
    ("inputs", "outputs", "element", "said"),
    [
        ({"A": (2,), "B": (), "C": ()}, {"D": (2,), "M": ()}, "real", "declares 3 input tensors, but the model has 2"),
        ({"A": (2,), "B": ()}, {"D": (3,)}, "real", "declares 1 output tensor, but the model has 2"),
        ({"B": (), "A": (2,)}, {"D": (2,), "M": ()}, "real", r"B as real \[\], but the model's x0 is float32 \[1, 2\]"),
        ({"A": (2,), "B": ()}, {"D": (2, 1), "M": ()}, "real", r"D as real \[2, 1\]"),
        ({"A": (2,), "B": ()}, {"D": (2,), "M": ()}, "float64", "A as float64"),
    ],
)
def test_declarations_are_held_to_the_model(decide, branching, inputs, outputs, element, said):
    with pytest.raises(InputError, match=said):
        decide(branching[0], [network("n", inputs, outputs, element=element)], ["(<= 0 B 1)", "(<= 0 A[0] A[1] 1)"])


@pytest.mark.parametrize("sizes", [[1, 3, 1], [1, 2, 2, 1]])
def test_isomorphism_is_checked(decide, tmp_path, sizes):
    models = {"a": mlp(tmp_path / "a.onnx", CONTROLLER), "b": mlp(tmp_path / "b.onnx", random_layers(sizes))}
    networks = [network("a", {"P": (1,)}, {"U": (1,)}), network("b", {"Q": (1,)}, {"V": (1,)}, "(isomorphic-to a)")]
    with pytest.raises(InputError, match="more than their weights differ"):
        decide(models, networks, [])


@pytest.mark.skipif(not SHARED.exists(), reason="the corpus is absent")
@pytest.mark.parametrize(
    ("name", "verdict"), [("cartpole", "sat"), ("lunarlander", "unsat"), ("dubinsrejoin", "unsat")]
)
def test_published_queries(name, verdict):
    folder = SHARED / "corpus/vnnlib2"
    result = verify(folder / f"onnx/{name}.onnx.gz", folder / f"vnnlib/{name}.vnnlib.gz", options=OPTIONS)
    assert result.verdict is Verdict(verdict)
