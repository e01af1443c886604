"""docs/properties.md agrees with the code."""

from checker.readers.vnnlib import parse_property
from checker.statement.region import hull
from tests.test_docs import fenced


def test_the_example_property_is_read_and_bounded():
    assert hull(parse_property(fenced("properties.md", "smt2")[0])) == ([0, 0], [1, 1.5])
