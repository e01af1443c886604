"""Both solvers answer alike, and the choice between them falls back as it should."""

import subprocess
import sys
from itertools import product
from pathlib import Path

import numpy as np
import pytest

from checker.errors import InputError
from verifier.clock import Clock, Timeout
from verifier.milp.backends import Backends
from verifier.milp.deepmip import deepmip
from verifier.milp.encoding import Encoding, Functions, Relus
from verifier.milp.interface import Model
from verifier.milp.prover import Prover, forest_of

ROOT = Path(__file__).parents[2]


def model(integers=0, side=3.0):
    """The least -x - 2 y with x = y and 2 x + 2 y <= side."""
    cost, low, high = np.array([[-1.0, -2], [0, 0], [5, 5]])
    return Model(cost, low, high, np.array([[1.0, -1], [2, 2]]), np.array([0, side]), 1, integers)


def wide(columns):
    return Model(-np.ones(columns), np.zeros(columns), np.ones(columns), np.ones((1, columns)), np.array([7.0]))


def relus(inputs, *layers):
    """On inputs in [-1, 1]. A ReLU is its weights on the variables before it, its bias, and its two bounds."""
    neurons = [neuron for layer in layers for neuron in layer]
    weight = np.array([np.pad(w, (0, inputs + len(neurons) - len(w))) for w, *_ in neurons], float)
    bias, low, high = np.array([rest for _, *rest in neurons], float).T
    stops = inputs + np.cumsum([0, *map(len, layers)])
    box = np.append([-1] * inputs, low), np.append([1] * inputs, high)
    return Relus(Functions(weight, bias), *box, [*map(slice, stops[:-1], stops[1:])])


def negated(*weights):
    return Functions(-np.array([weights], float), np.zeros(1))


def test_an_lp_gives_its_point_and_multipliers_and_can_be_solved_again(backend, capfd):
    lp = Backends(backend, Clock()).load(model())
    optimum = lp.solve_lp()
    assert [*optimum.point, *optimum.multipliers] == pytest.approx([0.75, 0.75, -0.5, 0.75])
    lp.rebound(np.zeros(2), np.array([0.5, 5]))
    assert lp.solve_lp().point == pytest.approx([0.5, 0.5])
    assert (lp.basis().basic, lp.basis().upper) == ([1], [0])
    lp.rebound(np.ones(2), np.full(2, 5.0))
    assert lp.solve_lp() is None
    assert capfd.readouterr() == ("", "")


def test_a_milp_gives_its_bound_and_point(backend, capfd):
    load = Backends(backend, Clock()).load
    found = load(model(1, 7.0)).solve_milp(100)
    assert [found.bound, *found.point] == pytest.approx([-3, 1, 1])
    found = load(model(1, -1.0)).solve_milp(100)
    assert (found.bound, found.point) == (np.inf, None)
    assert capfd.readouterr() == ("", "")


def market_split():
    """Equations over binary columns that take a solver far longer than any test."""
    matrix = np.random.default_rng(0).integers(0, 100, (6, 50)).astype(float)
    return Model(np.ones(50), np.zeros(50), np.ones(50), matrix, matrix.sum(1) // 2, 6, 50)


def test_a_limit_on_nodes_gives_the_same_bound_each_time(backend):
    first, second = (Backends(backend, Clock()).load(market_split()).solve_milp(20) for _ in range(2))
    assert 0 < first.bound == second.bound < 50


def test_a_solver_stops_when_the_time_is_up(backend):
    with pytest.raises(Timeout):
        Backends(backend, Clock(0.1)).load(market_split()).solve_milp(10**9)


def test_a_model_beyond_the_licence_goes_to_highs():
    pytest.importorskip("gurobipy")
    backends = Backends("auto", Clock())
    for columns, name in (10, "GurobiModel"), (3000, "HighsModel"), (2000, "GurobiModel"), (2001, "HighsModel"):
        lp = backends.load(wide(columns))
        assert (type(lp).__name__, lp.solve_lp().point.sum()) == (name, pytest.approx(7))
    with pytest.raises(InputError, match="admits no model of 1 rows and 3000 columns"):
        Backends("gurobi", Clock()).load(wide(3000))


@pytest.mark.parametrize("fault", ["not installed", "[Ll]icen[sc]e"])
def test_without_gurobi_highs_takes_over_unless_gurobi_is_pinned(fault, monkeypatch, tmp_path, capfd):
    if fault == "not installed":
        monkeypatch.setitem(sys.modules, "gurobipy", None)
    else:
        pytest.importorskip("gurobipy")
        (tmp_path / "gurobi.lic").write_text("not a licence\n")
        monkeypatch.setenv("GRB_LICENSE_FILE", str(tmp_path / "gurobi.lic"))
    assert type(Backends("auto", Clock()).load(model())).__name__ == "HighsModel"
    with pytest.raises(InputError, match=f"cannot use Gurobi: .*{fault}"):
        Backends("gurobi", Clock()).load(model())
    assert capfd.readouterr() == ("", "")


def test_no_solver_is_imported_before_it_is_needed():
    code = "import sys, verifier.api, verifier.search.endgame; print({'gurobipy', 'highspy'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True) == "set()\n"


def test_deepmip_reaches_the_optimum_of_the_papers_example_and_no_relaxation_does(backend):
    first = [([1, 1], 0, -2, 2), ([1, -1], 0, -2, 2), ([0, 0, 1], 0, -1, 1)]
    second = [([0, 0, 0, 1, 1], 0, 0, 4), ([0, 0, 0, -1, 1, 1], 0, -2, 3), ([0, 0, 0, -1, 1, -1], 0, -3, 2)]
    network, output, backends = relus(3, first, second), negated(*[0] * 6, 1, 1, 1), Backends(backend, Clock())
    bounds = [deepmip(network, output, np.ones(6), backends, mini) for mini in (True, False)]
    prover = Prover(Encoding(network, output), backends, 0, 1)
    proved = [forest_of([prover.prove(0, splits)])[0].best()[0] for splits in (0, 50)]
    assert bounds == pytest.approx([-6.6, -6], abs=0.01)
    assert proved == pytest.approx([-6.6, -6], abs=0.01)


def test_an_error_term_gains_what_no_single_mip_does(backend):
    """The second layer's lines overshoot by 1 everywhere. So does the box of relu(x) and relu(-x)."""
    first = [([1], 0, -1, 1), ([-1], 0, -1, 1), ([0, 1], 0, -1, 1), ([0, 0, 1], 0, -1, 1)]
    second = [([*[0] * 5, 2, 2], -2, -2, 2), ([*[0] * 5, 2, -2], 0, -2, 2)]
    network, output = relus(3, first, second), negated(0, 0, 0, 1, 1, 0, 0, 1, 1)
    bounds = [deepmip(network, output, np.ones(6), Backends(backend, Clock()), mini) for mini in (True, False)]
    assert bounds == pytest.approx([-4, -3], abs=0.01)


@pytest.mark.parametrize("seed", range(5))
def test_every_bound_is_below_the_function_and_the_full_searches_reach_it(seed, backend):
    random, layers = np.random.default_rng(seed), []
    values = np.array([*product(np.linspace(-1, 1, 201), repeat=2)])
    for _ in range(3):
        weight, bias = random.normal(size=(3, values.shape[1])), random.normal(size=3) / 4
        z = values @ weight.T + bias
        layers.append([*zip(weight, bias, z.min(0).clip(max=0) - 0.5, z.max(0).clip(0) + 0.5, strict=True)])
        values = np.hstack([values, z.clip(0)])
    network, output, backends = relus(2, *layers), negated(*random.normal(size=11)), Backends(backend, Clock())
    least, encoding = (values @ output.weight[0]).min(), Encoding(network, output)
    mini, full = (deepmip(network, output, np.zeros(9), backends, mini) for mini in (True, False))
    proved = forest_of([Prover(encoding, backends, 0, 1).prove(np.inf, 500)])[0].best()[0]
    assert mini - 1e-6 <= full <= least + 1e-6
    for bound in proved, encoding.least(backends, np.inf, 500).bound:
        assert least - 0.1 < bound <= least + 1e-6
