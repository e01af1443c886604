import pytest

from verifier.attack import judge


@pytest.fixture(autouse=True)
def unhurried_judge(monkeypatch):
    """Which replays confirm a witness must not depend on how busy the machine is."""
    monkeypatch.setattr(judge, "GRACE", 60)
