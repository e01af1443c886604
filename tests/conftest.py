from importlib.util import find_spec
from pathlib import Path

import pytest

from verifier.attack import judge


@pytest.fixture(autouse=True)
def unhurried_judge(monkeypatch):
    """Which replays confirm a witness must not depend on how busy the machine is."""
    monkeypatch.setattr(judge, "GRACE", 60)


@pytest.fixture(autouse=True, scope="session")
def offline_gurobi():
    """The licence that comes with gurobipy, since a developer's own may be one that calls a server."""
    with pytest.MonkeyPatch.context() as patch:
        if gurobipy := find_spec("gurobipy"):
            folder = Path(gurobipy.origin).parent
            patch.setenv("GRB_LICENSE_FILE", str(next(folder.rglob("gurobi.lic"), folder / "gurobi.lic")))
        yield
