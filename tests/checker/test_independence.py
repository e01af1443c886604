"""The checker's source, including the imports that only a rare path would run."""

import ast
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import checker

ROOT = Path(checker.__file__).parents[1]
LIBRARIES = {"google", "mpmath", "numpy", "onnx", "pydantic", "pydantic_core", "threadpoolctl"}
ALLOWED = {"checker", *LIBRARIES, *sys.stdlib_module_names}
NODES = [
    (path.name, node)
    for path in Path(checker.__file__).parent.rglob("*.py")
    for node in ast.walk(ast.parse(path.read_bytes()))
]


def test_it_imports_no_verifier_no_solver_no_torch_and_no_fractions():
    imports = [(name, node) for name, node in NODES if isinstance(node, ast.Import)]
    optional = {("devices.py", "torch", True)}  # inside a function, for --device cuda
    modules = [
        a.name for name, node in imports for a in node.names if (name, a.name, node.col_offset > 0) not in optional
    ]
    modules += [node.module for _, node in NODES if isinstance(node, ast.ImportFrom) and node.level == 0]
    assert {module.partition(".")[0] for module in modules} - (ALLOWED - {"fractions"}) == set()


def test_no_check_is_an_assert_that_python_could_skip():
    assert [(name, node.lineno) for name, node in NODES if isinstance(node, ast.Assert)] == []


def test_a_relu_proof_loads_only_the_rules_that_it_uses():
    script = "import sys; from checker.check import check_proof as c; print(c(sys.argv[1]).outcome, *sys.modules)"
    run = subprocess.run([sys.executable, "-c", script, "proofs/two_relus.cert.json"], cwd=ROOT, capture_output=True)
    outcome, *modules = run.stdout.decode().split()
    unused = ("mpmath", *(f"checker.{name}" for name in ("curves", "float32", "selftest")))
    unused += tuple(f"checker.rules.{name}" for name in ("fold", "forms", "lemma", "cuts"))
    assert outcome == "proved" and [module for module in modules if module.startswith(unused)] == []


def test_the_package_asks_for_no_more_than_it_imports():
    wanted = tomllib.loads((ROOT / "checker/pyproject.toml").read_text())["project"]["dependencies"]
    assert {re.match(r"\w+", line)[0] for line in wanted} - LIBRARIES == {"ml_dtypes", "protobuf"}  # onnx's own
