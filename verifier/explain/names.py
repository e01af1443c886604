"""What the page calls variables."""

import re
from pathlib import Path

import numpy as np

from checker.readers.files import decoded, read_bytes
from checker.readers.networks import entry_name
from checker.statement.problem import Problem
from checker.tree.theory import block_names

_COMMENTED = re.compile(r"^[ \t]*(?:\(declare-const ([XY]_\d+) Real\))?[ \t]*;+[ \t]*([^\r\n]*)", re.MULTILINE)


class Names:
    def __init__(self, problem: Problem) -> None:
        self.problem, self.graph = problem, problem.graph
        self.blocks = block_names(problem.graph)

    def declared(self, kind: str, index: int) -> str:
        """As the property has it."""
        return entry_name(self.problem.property.networks, kind, index)

    def tied(self, kind: str, index: int) -> str:
        """As the proof has it: an input that is tied to other variables stands for its distance from them."""
        return "Δ" * (kind == "X" and index in self.problem.ties.values) + self.declared(kind, index)

    def block_of(self, variable: int) -> int:
        return int(np.searchsorted(self.graph.starts, variable, "right")) - 1

    def variable(self, variable: int) -> str:
        block = self.block_of(variable)
        if not 0 <= block < len(self.blocks):
            return f"variable {variable}"
        index = variable - int(self.graph.starts[block])
        if block in (0, len(self.blocks) - 1):
            return self.tied("Y" if block else "X", index)
        return f"{[*self.blocks][block]}[{index}]"


def comments(property: Path) -> tuple[list[str], dict[str, str]]:
    """Those that open the file, and those that follow a variable's declaration."""
    text = decoded(read_bytes(property), property)
    start = re.search(r"^[ \t]*\(", text, re.MULTILINE)
    found = [match for match in _COMMENTED.finditer(text) if match[2].strip()]
    opening = [match[2] for match in found if start and match.start() < start.start()]
    return opening, {match[1]: match[2].strip() for match in found if match[1]}
