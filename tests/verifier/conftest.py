import pytest


@pytest.fixture(params=["highs", "gurobi"])
def backend(request):
    if request.param == "gurobi":
        pytest.importorskip("gurobipy")
    return request.param
