"""docs/audit.md agrees with the code."""

from checker import budget, limits
from docs import lines
from tests.test_docs import page

SOURCE = '''"""A module.

More of it."""

# A comment.
def f():
    """A function."""
    return """a string

    in code"""  # and a comment
'''


def test_code_leaves_out_blanks_comments_and_docstrings():
    assert lines.count(SOURCE) == (10, 4)


def test_the_line_counts_are_current():
    assert page("audit.md") == lines.page(), "run `make schemas`"


def test_the_limits_are_those_of_the_code():
    shares = limits.OPEN_SHARE, limits.TEXT_SHARE, limits.CHARACTER_SHARE, limits.VALUE_SHARE
    cells = [
        f"| {limits.MEMORY:,} MB |",
        *(f"| 1/{share} of it" for share in shares),
        f"{limits.PACKING} times the file",
    ]
    cells += [f"| {size} |" for size in (budget.FRAMED, budget.COPIED, budget.GENERATED, budget.FOLDED, budget.DIGIT)]
    cells += [f"| {size} |" for size in (budget.FACETED, budget.PORTION)]
    assert [cell for cell in cells if cell not in page("audit.md")] == []
