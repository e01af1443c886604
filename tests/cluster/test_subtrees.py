"""One instance on a cluster: whatever a worker does, the verdict is right and the certificate checks."""

import json
import os
import signal
from dataclasses import replace

import numpy as np
import pytest

from checker.check import check_proof
from checker.format.steps import unpack
from checker.report import Outcome
from tests.cluster.conftest import joining, spoil, tasks, until, warnings
from tests.robustness import deep_files, faceted_files, few_inputs_files, shallow_files
from verifier import Options, Verdict, verify
from verifier.attack.pgd import Attack
from verifier.clock import Timeout
from verifier.cluster import sharing, stock
from verifier.proof.record import pack
from verifier.search import strategy

GROW = "verifier.cluster.subtrees.grow_subtrees"

pytestmark = pytest.mark.usefixtures("eager")


@pytest.fixture
def files(folder):
    return shallow_files(folder, 0.64)


def proves(files, options, **keywords):
    result = verify(*files, proof="cert.json", options=options, **keywords)
    assert result.verdict is Verdict.UNSAT, result
    assert check_proof("cert.json").outcome is Outcome.PROVED
    return result.statistics


@pytest.mark.parametrize("options", [{}, {"enable": ["tightening"]}, {"semantics": "float32"}])
def test_relu_splits(cluster, files, caplog, options):
    statistics = proves(files, joining(cluster, **options))
    assert tasks(caplog, "subtree") > 4 and not warnings(caplog) and statistics.returned_leaves == 0


def test_facets(cluster, folder, caplog):
    assert proves(faceted_files(folder, 0.19), joining(cluster)).returned_leaves == 0
    assert tasks(caplog, "subtree") > 1 and not warnings(caplog)


def test_small_lots_that_wait_in_a_file(cluster, folder, monkeypatch):
    fetched, fetch = [], stock.SharedFrontier.fetch
    monkeypatch.setattr(stock.SharedFrontier, "fetch", lambda frontier: fetched.append(fetch(frontier)))
    monkeypatch.setattr(stock, "RESIDENT_BYTES", 0)
    monkeypatch.setattr(sharing, "BATCHES", 1)
    spoil(cluster, "verifier.search.tree:Tree.fitting_batch", lambda *_: 64, count=2)
    assert proves(shallow_files(folder, 0.6), joining(cluster)).returned_leaves == 0 and fetched


def test_cases_that_wait_for_their_boxes(cluster, folder, caplog, monkeypatch):
    model, property = few_inputs_files(folder, 0.1)
    first, rest = property.read_text().rsplit("(assert (or ", 1)
    property.write_text(f"{first}(assert (or {rest[:-2] * 60}))")
    monkeypatch.setattr(sharing, "PROBE", -1)
    monkeypatch.setattr(sharing.SharedTree, "fitting_batch", lambda _: 4)
    assert proves((model, property), joining(cluster)).returned_leaves == 0
    assert tasks(caplog, "subtree") > 2 and not warnings(caplog)


def test_nodes_that_are_left_to_the_lp(cluster, folder, caplog, monkeypatch):
    def giving_up(grow, *arguments):
        harvest = grow(*arguments)
        if not 0 < len(harvest.left) < 6:
            return harvest
        return replace(harvest, stuck=harvest.left.ids().tolist(), left=replace(harvest.left, domains=None))

    spoil(cluster, GROW, giving_up, count=2)
    assert proves(shallow_files(folder, 0.56), joining(cluster)).returned_leaves == 0
    assert '"rule":"refute"' in (folder / "cert.json").read_text() and not warnings(caplog)


def test_input_splits(cluster, folder, caplog, monkeypatch):
    monkeypatch.setattr(sharing, "PROBE", 0)
    proves(few_inputs_files(folder), joining(cluster))
    assert tasks(caplog, "subtree") > 2 and not warnings(caplog)


def test_shaving_and_a_tree_that_is_checked_at_its_end(cluster, folder, caplog, monkeypatch):
    attempt = strategy.Strategy(strategy.Rooting.FOLD, patience=1e9, root_steps=10, shave_splits=6)
    monkeypatch.setattr("verifier.search.solver.plan", lambda *_: [attempt])
    monkeypatch.setattr("verifier.search.solver.giving_way", lambda *_: False)
    monkeypatch.setattr("verifier.search.shaving.SPLITS_IN_A_ROUND", 4)
    monkeypatch.setattr(sharing, "PROBE", 0)
    proves(deep_files(folder), joining(cluster))
    assert tasks(caplog, "chunk") > 2 and tasks(caplog, "subtree") > 2 and not warnings(caplog)


def test_a_workers_lead_is_a_counterexample(cluster, folder, caplog, monkeypatch):
    follow = Attack.follow
    monkeypatch.setattr(Attack, "open", lambda *_: None)
    monkeypatch.setattr(Attack, "follow", lambda *given: tasks(caplog, "subtree") and follow(*given))
    result = verify(*shallow_files(folder, 1.0), proof="cert.json", options=joining(cluster))
    assert result.verdict is Verdict.SAT and check_proof("cert.json").outcome is Outcome.VIOLATED
    until(lambda: not any(cluster.client.processing().values()))


def dying(grow, *arguments):
    os.kill(os.getpid(), signal.SIGKILL)


@pytest.mark.parametrize("count", [1, 2])
def test_workers_are_killed_in_mid_search(cluster, files, caplog, count):
    dead = []

    def kill(progress):
        if not dead and tasks(caplog, "subtree") > 2:
            dead.extend(spoil(cluster, GROW, dying, count))

    proves(files, joining(cluster), progress=kill)
    assert dead and all(any(worker in line for line in warnings(caplog)) for worker in dead)


def edited(harvest, field, change):
    """In each sum."""
    steps = [json.loads(line) for line in harvest.steps]
    for step in steps:
        if "refute" in step:
            step["refute"][field] = change(step["refute"][field])
    return replace(harvest, steps=[json.dumps(step).encode() for step in steps])


def scaled(factor):
    return lambda packed: pack(factor * unpack(packed, "<f4"), "<f4")


def foreign(harvest):
    step = json.loads(harvest.steps[0])
    step["nodes"] = pack(np.append(unpack(step["nodes"], "<i4")[1:], 0))
    return replace(harvest, steps=[json.dumps(step).encode()])


def misshapen(harvest):
    return replace(harvest, left=replace(harvest.left, common=np.zeros((2, 1))))


FAULTS = {
    "cut short": (lambda harvest: replace(harvest, steps=[line[:-9] for line in harvest.steps]), "JSON"),
    "no steps": (lambda harvest: replace(harvest, steps=[]), "do not lead"),
    "another's node": (foreign, "not its own"),
    "wrong shapes": (misshapen, "do not fit"),
    "nothing": (lambda harvest: None, "NoneType"),
    "negative multipliers": (lambda harvest: edited(harvest, "multipliers", scaled(-1)), "negative multiplier"),
    "broken array": (lambda harvest: edited(harvest, "atoms", lambda _: "AAAA"), "malformed"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_corrupt_subtree(cluster, files, caplog, fault):
    corrupt, said = FAULTS[fault]
    (worker,) = spoil(cluster, GROW, lambda grow, *arguments: corrupt(grow(*arguments)))
    proves(files, joining(cluster))
    (line,) = warnings(caplog)
    assert worker in line and said in line


def test_a_corrupt_subtree_that_others_have_grown_from(cluster, files, caplog, monkeypatch):
    monkeypatch.setattr(sharing.SharedTree, "overlapping", lambda _: False)
    corrupt, _ = FAULTS["negative multipliers"]
    (worker,) = spoil(cluster, GROW, lambda grow, *arguments: corrupt(grow(*arguments)))
    assert proves(files, joining(cluster)).returned_leaves > 0
    (line,) = warnings(caplog)
    assert worker in line


def test_sums_that_prove_nothing_are_searched_again(cluster, files):
    spoil(cluster, GROW, lambda grow, *arguments: edited(grow(*arguments), "multipliers", scaled(0)), count=2)
    assert proves(files, joining(cluster)).returned_leaves > 0


def test_a_partial_proof_holds_the_workers_subtrees(cluster, files, caplog, monkeypatch):
    def stop(progress):
        if tasks(caplog, "subtree") > 8:
            raise Timeout

    monkeypatch.setattr(sharing.SharedTree, "overlapping", lambda _: False)
    result = verify(*files, save_partial="partial.json", options=joining(cluster), progress=stop)
    assert result.verdict is Verdict.TIMEOUT
    with open("partial.json") as file:
        assert len(json.load(file)["proof"]["steps"]) > 8 + sharing.PROBE
    caplog.clear()
    monkeypatch.setattr(sharing, "PROBE", 0)
    proves(files, joining(cluster), reuse="partial.json")
    assert tasks(caplog, "subtree") and not warnings(caplog)


def test_a_search_that_learns_stays_with_the_coordinator(cluster, folder, caplog):
    proves(shallow_files(folder, 0.56), joining(cluster, enable=["learning"]))
    assert not tasks(caplog, "subtree")


def test_a_local_cluster_listens_on_loopback_and_leaves_nothing(files, caplog):
    psutil = pytest.importorskip("psutil")
    caplog.set_level("DEBUG", "nnproof.cluster")
    us, hosts, started = psutil.Process(), set(), set()
    earlier = set(us.children())

    def look(progress):
        if tasks(caplog, "subtree") and not started:
            started.update(set(us.children()) - earlier)
            hosts.update(each.laddr.ip for process in (us, *started) for each in process.net_connections())

    proves(files, Options(workers=2, threads=1), progress=look)
    assert len(started) == 2 and hosts == {"127.0.0.1"}
    assert not any(process.is_running() for process in started)
