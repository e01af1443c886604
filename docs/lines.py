"""Write the table of the checker's lines into audit.md: `python docs/lines.py`."""

import ast
import io
import tokenize
from pathlib import Path

PAGE = Path(__file__).with_name("audit.md")
CHECKER = Path(__file__).parents[1] / "checker"
HEAD = "| Part | In `checker/` | Lines | Code |\n|---|---|--:|--:|\n"

# A file belongs to the longest path that names it. Each group gets a total.
GROUPS = {
    "Arithmetic and rules for any ReLU proof": {
        "arithmetic": ["arithmetic/"],
        "Farkas sums": ["sums/"],
        "splits, written and packed steps": ["rules/"],
        "the tree and the claim": ["tree/", "check.py", "witness.py"],
    },
    "Only where a proof uses them": {
        "folds": ["rules/fold.py", "maps/tiled.py"],
        "facets": ["rules/facets.py"],
        "affine forms": ["rules/forms.py"],
        "lemmas and cuts": ["rules/lemma.py", "rules/cuts.py"],
        "curves and products": ["curves/"],
        "float32": ["float32/"],
    },
    "Reading the files": {
        "ONNX and VNN-LIB": ["readers/"],
        "the statement": ["statement/"],
        "linear maps": ["maps/"],
        "the certificate": ["format/"],
    },
    "Around the check": {
        "limits": ["limits.py", "budget.py"],
        "the self-test": ["selftest/"],
        "the command, its report and its threads": [""],
    },
}


def count(source: str) -> tuple[int, int]:
    """All lines, and those that are not blank, comments or docstrings."""
    code: set[int] = set()
    for token in tokenize.generate_tokens(io.StringIO(source).readline):
        if token.string.strip() and token.type != tokenize.COMMENT:
            code.update(range(token.start[0], token.end[0] + 1))
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ast.get_docstring(node):
            code.difference_update(range(node.body[0].lineno, (node.body[0].end_lineno or 0) + 1))
    return len(source.splitlines()), len(code)


def table() -> str:
    listed = [path for parts in GROUPS.values() for paths in parts.values() for path in paths]
    counts: dict[str, list[tuple[int, int]]] = {path: [] for path in listed}
    for file in CHECKER.rglob("*.py"):
        owner = max(filter(file.relative_to(CHECKER).as_posix().startswith, listed), key=len)
        counts[owner].append(count(file.read_text("utf-8")))

    def row(name: str, where: str, paths: list[str], mark: str = "") -> str:
        lines, code = (sum(pair[k] for path in paths for pair in counts[path]) for k in (0, 1))
        return f"| {mark}{name}{mark} | {where} | {mark}{lines:,}{mark} | {mark}{code:,}{mark} |\n"

    rows = []
    for group, parts in GROUPS.items():
        rows.append(row(group, "", [path for paths in parts.values() for path in paths], "**"))
        for name, paths in parts.items():
            rows.append(row(name, ", ".join(f"`{path}`" if path else "the rest" for path in paths), paths))
    return "".join(rows) + row("All", "", listed, "**")


def page() -> str:
    before, rest = PAGE.read_text(encoding="utf-8").split(HEAD)
    return before + HEAD + table() + rest[rest.index("\n\n") + 1 :]


if __name__ == "__main__":
    PAGE.write_bytes(page().encode())
