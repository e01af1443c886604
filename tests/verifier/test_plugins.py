import csv
import shlex
from pathlib import Path

import numpy as np
import pytest

from checker.errors import Exit, InputError
from tests.robustness import proved, shallow_files
from tests.test_docs import fenced
from verifier import Options, Verdict, verify
from verifier.cli.verify import run


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return shallow_files(tmp_path, 0.56)


def test_the_example_runs_and_leaves_a_trace(files):
    Path("mine.py").write_text(fenced("plugins.md", "python")[0])
    assert run(shlex.split(fenced("plugins.md", "sh")[0])[1:]) == Exit.PROVED
    rows = list(csv.DictReader(Path("trace.csv").read_text().splitlines()))
    search = [row for row in rows if row["phase"] == "search"]
    nodes, bounds = ([float(row[column]) for row in search] for column in ("nodes", "bound"))
    assert nodes == sorted(set(nodes))
    assert bounds[0] < bounds[-2] < bounds[-1] == 0
    assert bounds[1:].count(-np.inf) == 1  # the restart
    assert rows[-1]["phase"] == "check"


SEEN = []


def stable_first(choice):
    SEEN.append(len(choice.low))
    return np.where(choice.intercept > 0, choice.promise, np.inf)


def test_a_heuristic_is_asked_and_cannot_split_a_stable_relu(files):
    _, result = proved(files, decision=f"{__name__}:stable_first", disable=["tightening"])
    assert sum(SEEN) == result.statistics.certified_nodes - result.statistics.leaves - 1  # one is the disjunction


def centre(target):
    yield (target.lower + target.upper) / 2


def outside(target):
    yield target.random.normal(size=(2000, len(target.lower))) * 1e3


def test_an_attack_finds_the_counterexample_and_only_a_real_one(files, tmp_path):
    assert verify(*files, options=Options(attack=f"{__name__}:outside")).verdict is Verdict.UNSAT
    wide = shallow_files(tmp_path, 5)
    for name, found in (f"{__name__}:outside", True), ("sampling", True), (f"{__name__}:centre", False):
        result = verify(*wide, options=Options(attack=name))
        assert (result.verdict, result.statistics.nodes == 0) == (Verdict.SAT, found)


def wrong_shape(_):
    return [np.zeros(3)]


@pytest.mark.parametrize(
    ("pinned", "message"),
    [
        ({"decision": "gredy"}, "greedy"),
        ({"restart": "no_such_module:f"}, "cannot load the restart policy"),
        ({"attack": "missing.py:f"}, "cannot load the attack"),
        ({"decision": f"{__name__}:absent"}, "absent"),
        ({"decision": f"{__name__}:SEEN"}, "not a function"),
        ({"decision": f"{__name__}:wrong_shape"}, "shape"),
        ({"attack": f"{__name__}:wrong_shape"}, "16 finite numbers"),
    ],
)
def test_a_bad_plug_in_is_an_input_error(files, pinned, message):
    with pytest.raises(InputError, match=message):
        verify(*files, options=Options(**pinned))


@pytest.mark.parametrize("trace", ["property.vnnlib", "cert.json", "missing/trace.csv", "."])
def test_a_trace_overwrites_nothing_else(files, trace):
    before = files[1].read_bytes()
    with pytest.raises(InputError):
        verify(*files, proof="cert.json", trace=trace)
    assert files[1].read_bytes() == before


def test_the_flags_reach_the_options(files, monkeypatch):
    given = []
    monkeypatch.setattr("verifier.api.verify", lambda *a, options, **_: given.append(options) or verify(*a))
    flags = "--enable cuts,learning --enable restarts --disable shaving --solver highs --seed 7 --decision fsb"
    run([*map(str, files), *flags.split()])
    switches = {"enable": ["cuts", "learning", "restarts"], "disable": ["shaving"]}
    assert given == [Options(**switches, solver="highs", seed=7, decision="fsb")]
