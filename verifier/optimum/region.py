"""A region of inputs: read from a VNN-LIB file that need not mention outputs, and written out again."""

import re
from decimal import Decimal
from pathlib import Path

from checker.errors import InputError
from checker.readers.files import decoded, read_bytes
from checker.readers.vnnlib import parse_query
from checker.statement.formula import Atom, Formula


def read_region(path: Path) -> Formula:
    text = decoded(read_bytes(path), path)
    if not re.search(r"declare-(network|(const|fun)\s+Y_0\s)", re.sub(r";[^\r\n]*", " ", text)):
        text += "\n(declare-const Y_0 Real)"
    formula, networks = parse_query(text, str(path))
    if len(networks) > 1:
        raise InputError(f"{path} declares {len(networks)} networks, and a region is about one")
    return formula


def region_text(formula: Formula, outputs: int) -> str:
    """VNN-LIB for the formula with every comparison that mentions an output taken as true."""
    conditions: dict[int, list[str]] = {}
    for number, case in reversed([*enumerate(formula.cases)]):
        parts = [
            f"({sign} X_{index} {side[index]:f})"
            for index in sorted(case.lower.keys() | case.upper.keys())
            for sign, side in ((">=", case.lower), ("<=", case.upper))
            if index in side
        ]
        parts += [_comparison(formula.atoms[atom]) for atom in case.atoms if not formula.atoms[atom].outputs]
        for disjunction in case.ors:
            branches = [conditions.pop(branch) for branch in formula.ors[disjunction]]
            if all(branches):
                parts.append(_applied("or", [_applied("and", branch) for branch in branches]))
        conditions[number] = parts
    names = [f"X_{i}" for i in range(formula.inputs)] + [f"Y_{j}" for j in range(outputs)]
    lines = [f"(declare-const {name} Real)" for name in names] + ["", *(f"(assert {part})" for part in conditions[0])]
    return "\n".join(lines) + "\n"


def _comparison(atom: Atom) -> str:
    terms = [f"X_{i}" if c == 1 else f"(* {c:f} X_{i})" for i, c in atom.inputs.items()]
    limit = atom.constant.copy_negate() if atom.constant else Decimal(0)
    return f"({'<' if atom.strict else '<='} {_applied('+', terms or ['0'])} {limit:f})"


def _applied(operator: str, parts: list[str]) -> str:
    return parts[0] if len(parts) == 1 else f"({operator} {' '.join(parts)})"
