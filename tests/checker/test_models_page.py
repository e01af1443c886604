"""docs/models.md agrees with the code."""

import re

from checker.readers.lowering import OPSETS
from checker.readers.operators import OPERATORS
from tests.test_docs import page


def test_the_operators_and_opsets_are_those_that_are_read():
    table = page("models.md").split("| Operator | How it is read |\n")[1].split("\n\n")[0]
    listed = [name for row in table.splitlines() for name in re.findall("`(.+?)`", row.split("|")[1])]
    assert sorted(listed) == sorted(OPERATORS)
    assert f"| opsets | {OPSETS[0]} to {OPSETS[-1]}," in page("models.md")
