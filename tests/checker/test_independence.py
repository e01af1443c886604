"""The checker's source, including the imports that only a rare path would run."""

import ast
import sys
from pathlib import Path

import checker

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
