"""Results as aligned text, and as JSON."""

import json
from collections.abc import Sequence
from typing import Any

from checker.command import printable


def table(rows: Sequence[Sequence[str]]) -> str:
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def as_json(result: Any) -> str:
    """Of a dataclass. An exact number is a string, and a float that JSON cannot hold is null."""
    from dataclasses import asdict
    from decimal import Decimal

    text = json.dumps(asdict(result), default=lambda value: f"{value:f}" if isinstance(value, Decimal) else str(value))
    return json.dumps(json.loads(text, parse_constant=lambda _: None))
