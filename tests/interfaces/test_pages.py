"""The worked examples in the docs."""

from pathlib import Path

import pytest

from tests.commands.running import call
from tests.test_docs import fenced


@pytest.mark.parametrize("page", ["requirements.md", "bounds.md"])
def test_the_python_runs(page):
    assert fenced(page, "python")
    for example in fenced(page, "python"):
        exec(example, {})
    for shown in fenced(page, "smt2"):
        assert Path("brakes.vnnlib").read_text().endswith(shown)


@pytest.mark.parametrize("session", fenced("bounds.md", "console") + fenced("explain.md", "console"))
def test_the_commands_print_what_is_shown(session):
    line, printed = session.split("\n", 1)
    done = call(line.removeprefix("$ "))
    assert (done.stdout, done.returncode) == (printed, 0)


@pytest.mark.parametrize("name", ["bounds", "radius", "explain", "inspect"])
def test_help_gives_the_exit_codes(name):
    assert "exit codes:" in call(f"nnproof {name} --help").stdout
