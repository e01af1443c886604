"""Small files that ask for a great deal. Each is refused by name, or read, in a process that has 2 GB."""

import gzip
import hashlib
import os
import subprocess
import sys
from contextlib import nullcontext
from functools import reduce
from pathlib import Path

import numpy as np
import onnx
import pytest

from checker.errors import InputError
from checker.readers import vnnlib
from checker.readers.model import read_model
from checker.readers.vnnlib import parse_query
from checker.statement.problem import read_problem
from checker.statement.region import hull
from checker.statement.ties import tied
from tests.certificates import check_document, document
from tests.models import Net, mlp, run_graph
from tests.oracle import Instance
from tests.queries import network, query

CAPPED = """
import resource, sys
from pathlib import Path
resource.setrlimit(resource.RLIMIT_AS, (2 * 10**9, 2 * 10**9))
from checker.errors import InputError
from checker.readers.model import read_model
from checker.readers.vnnlib import read_property
from checker.statement.ties import tied
path = Path(sys.argv[1])
try:
    read_model(path) if ".onnx" in path.name else tied((read := read_property(path)).formula, read.networks)
except InputError as error:
    print(error)
"""
HEADER = "(declare-const X_0 Real)(declare-const Y_0 Real)"
WIDE = 2**22


def refusal(path):
    if sys.platform != "linux":
        pytest.skip("only Linux enforces the cap")
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1", "PYTHONPATH": str(Path(__file__).parents[2])}
    done = subprocess.run([sys.executable, "-c", CAPPED, path], capture_output=True, text=True, env=environment)
    assert not done.stderr and len(done.stdout) < 1100
    return done.stdout


def repeated(net, x, count, kind, *operands):
    return reduce(lambda y, _: net.op(kind, y, *operands), range(count), x)


MODELS = {
    "relus": ("entries in all", lambda net: repeated(net, net.input(WIDE), 40, "Relu")),
    "units": ("entries in all", lambda net: repeated(net, net.input(2**15), 3000, "Sigmoid")),
    "parts": ("entries in all", lambda net: net.op("Sum", *net.several(2**12, "Split", net.input(WIDE)))),
    "sums": ("entries in all", lambda net: repeated(net, net.input(WIDE), 200, "Add", [1.0])),
    "transposes": ("entries in all", lambda net: repeated(net, net.input(2**10, 2**12), 40, "Transpose")),
    "thirds": ("entries in all", lambda net: repeated(net, net.op("Expand", 1.0, [2**19]), 200, "Div", [3.0])),
    "rationals": ("exact constant", lambda net: net.op("Div", net.op("Expand", 2.0, [WIDE]), [3.0])),
    "tile": ("4,194,304 entries", lambda net: net.op("Tile", net.input(2, 2), [2**20, 2**20])),
    "products": ("4,194,304 entries", lambda net: net.op("MatMul", net.input(2**10, 2**10), net.input(2**10, 2**10))),
    "power": ("overflows", lambda net: net.op("Pow", net.op("Expand", [2**62], [WIDE]), [1024])),
    "powers": ("entries", lambda net: net.op("Pow", net.op("Expand", [1], [2**20, 1]), net.op("Expand", [1], [2**20]))),
    "axes": ("axes", lambda net: net.op("Reshape", net.input(1), [1] * 40)),
    "long shape": ("axes", lambda net: net.op("Expand", net.input(1), net.op("Expand", [1], [WIDE]))),
    "operands": ("inputs and outputs", lambda net: net.op("Sum", *[net.input(1)] * 2**17)),
}


@pytest.mark.parametrize("name", MODELS)
def test_a_model_past_a_limit(tmp_path, name):
    (message, make), net = MODELS[name], Net()
    make(net)
    if not net.inputs:
        net.input(1)
    assert message in refusal(net.save(tmp_path / "m.onnx"))


@pytest.mark.parametrize(("name", "limit"), [("m.onnx.gz", 2**30), ("p.vnnlib.gz", 2**27)])
def test_a_file_that_unpacks_to_4_gb(tmp_path, name, limit):
    (tmp_path / name).write_bytes(gzip.compress(b" " * 2**22) * 2**10)
    assert f"limit of {limit:,} bytes" in refusal(tmp_path / name)


@pytest.mark.parametrize(
    "text",
    [
        f"(assert (<= 0 (+ {'Y_0 ' * 5000})))",
        f"(assert (<= 0 {'(- ' * 200}(+ {' '.join(f'X_{i}' for i in range(400))}){')' * 200}))",
        "".join(f"(assert (<= X_0 {i}))" for i in range(5000)),
        f"(assert (and {' '.join(f'(<= Y_0 {i})' for i in range(1000))}))",
        f"(set-info {'a ' * 5000})",
    ],
    ids=["terms", "negations", "bounds", "comparisons", "ignored"],
)
def test_every_kind_of_work_counts_as_steps(monkeypatch, text):
    """At a thousandth of the limit, which would take some seconds to reach."""
    text = HEADER + "".join(f"(declare-const X_{i} Real)" for i in range(1, 400)) + text
    parse_query(text)
    monkeypatch.setattr(vnnlib, "MAX_STEPS", 2**12)
    with pytest.raises(InputError, match="4,096 steps"):
        parse_query(text)


def chain(length, width):
    networks = [network("a", {"P": (1,)}, {"U": (1,)}), network("b", {"Q": (length,)}, {"V": (1,)})]
    steps = [f"(<= 1 (- Q[{i + 1}] Q[{i}]) {1 + width})" for i in range(length - 1)]
    return query(networks, ["(<= 0 P[0] 1)", "(== Q[0] P[0])", *steps])


PROPERTIES = {
    "branches": ("branches", lambda: f"{HEADER}(assert (or {'(<= Y_0 1) ' * 2**22}))"),
    "ties": ("new terms", lambda: chain(5000, 1)),
    "networks": ("networks", lambda: query([network(f"n{k}", {f"P{k}": ()}, {f"U{k}": ()}) for k in range(2000)], [])),
}


@pytest.mark.parametrize("name", PROPERTIES)
def test_a_property_past_a_limit(tmp_path, name):
    message, make = PROPERTIES[name]
    (tmp_path / "p.vnnlib").write_text(make())
    assert message in refusal(tmp_path / "p.vnnlib")


def test_a_chain_of_equalities_stays_linear():
    formula, ties = tied(*parse_query(chain(2000, 0)))
    assert [len(value.coefficients) for value in ties.values.values()] == [2] * 2000
    assert (ties.values[2000].constant, formula.atoms) == (1999, [])
    assert hull(formula) == ([0] * 2001, [1] + [0] * 2000)


def test_ties_with_many_denominators_are_refused(tmp_path):
    """Their common multiple would be in every weight."""
    net, size = Net(), 1000
    net.op("Relu", net.input(size))
    networks = [
        network("a", {"P": (size,)}, {"U": (size,)}),
        network("b", {"Q": (size,)}, {"V": (size,)}, "(equal-to a)"),
    ]
    ties = [f"(== (* {10**300 + k} Q[{k}]) P[{k}])" for k in range(size)]
    (tmp_path / "q.vnnlib").write_text(query(networks, [*ties, *(f"(<= 0 P[{k}] 1)" for k in range(size))]))
    with pytest.raises(InputError, match="exact constant"):
        read_problem(net.save(tmp_path / "m.onnx"), tmp_path / "q.vnnlib")


@pytest.mark.parametrize("kind", ["Sum", "Concat"])
def test_many_operands_are_joined_in_short_sums(tmp_path, kind):
    net = Net()
    x = net.input(1)
    parts = [net.op("Relu", net.op("Sub", x, [float(k)])) for k in range(300)]
    net.op(kind, *parts, **({"axis": 0} if kind == "Concat" else {}))
    graph, expected = read_model(net.save(tmp_path / "m.onnx")).graph, np.maximum(200.5 - np.arange(300), 0)
    assert max(len(block.terms) for block in graph.blocks) <= 128
    assert run_graph(graph, [[200.5]])[0].tolist() == (expected.tolist() if kind == "Concat" else [expected.sum()])


def test_weights_are_never_unpacked(tmp_path):
    path = mlp(tmp_path / "m.onnx", [([[1.0]], [0])])
    onnx.save(onnx.load(path), path, save_as_external_data=True, location="w.gz", size_threshold=0)
    (tmp_path / "w.gz").write_bytes(gzip.compress((tmp_path / "w.gz").read_bytes()))
    with pytest.raises(InputError, match="compressed"):
        read_model(path)


@pytest.mark.parametrize(("location", "looked_at"), [("w.data", True), ("../w.data", False), ("w\0", False)])
def test_a_certificate_cannot_have_files_outside_the_folder_read(tmp_path, location, looked_at):
    """Or the message on line ends would tell its author something of them."""
    (folder := tmp_path / "model").mkdir()
    for parent in tmp_path, folder:
        (parent / "w.data").write_bytes(b"a\r\n")
    certificate = document(*Instance([([[1]], [0])], [(0, 1)], (">=", [0, 1], 2)).write(folder), [])
    certificate["header"]["models"][0]["external_data"] = {location: hashlib.sha256(b"a\n").hexdigest()}
    with pytest.raises(InputError, match="line ends") if looked_at else nullcontext():
        assert check_document(certificate).rule == "hash"
