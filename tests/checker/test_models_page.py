"""docs/models.md agrees with the code."""

from checker.readers.lowering import OPSETS
from docs import operators
from tests.test_docs import page


def test_the_operators_and_opsets_are_those_that_are_read():
    assert page("models.md") == operators.page(), "run `python docs/operators.py`"
    assert f"| opsets | {OPSETS[0]} to {OPSETS[-1]}," in page("models.md")
