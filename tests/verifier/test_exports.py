import ast
from pathlib import Path

import verifier


def test_type_checkers_and_programs_see_the_same_names():
    tree = ast.parse(Path(verifier.__file__).read_text())
    declared = [alias.asname for alias in ast.walk(tree) if isinstance(alias, ast.alias) and alias.asname]
    assert sorted(declared) == sorted(verifier.__all__)
    assert [getattr(verifier, name).__name__ for name in declared] == declared
    assert not hasattr(verifier, "missing")
