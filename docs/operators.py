"""Write the table of operators into models.md, from the code: `python docs/operators.py`."""

import inspect
from collections import defaultdict
from pathlib import Path

from checker.readers.operators import OPERATORS

PAGE = Path(__file__).with_name("models.md")
HEAD = "| Operator | How it is read |\n|---|---|\n"


def page() -> str:
    """Operators whose functions' docstrings begin alike share a row."""
    rows = defaultdict(list)
    for name, operator in OPERATORS.items():
        rows[(inspect.getdoc(operator) or "").split("\n\n")[0].replace("\n", " ")].append(f"`{name}`")
    table = "".join(f"| {', '.join(names)} | {note or 'No conditions.'} |\n" for note, names in rows.items())
    before, rest = PAGE.read_text(encoding="utf-8").split(HEAD)
    return before + HEAD + table + rest[rest.index("\n\n") + 1 :]


if __name__ == "__main__":
    PAGE.write_bytes(page().encode())
