import pytest

from tests.commands.conftest import folder as folder


@pytest.fixture(autouse=True)
def outside_github(monkeypatch):
    """These tests' red gates must not show in the job that runs them."""
    for name in "GITHUB_ACTIONS", "GITHUB_STEP_SUMMARY":
        monkeypatch.delenv(name, raising=False)
