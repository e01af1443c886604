"""An unfinished proof can be saved, is no certificate, and is gone on from."""

import json
from dataclasses import replace

import pytest

from checker.check import check_proof
from checker.errors import InputError
from checker.report import Outcome
from tests.retraining import ONE_THREAD, move_weights, proved_again, split_files, stopping
from tests.robustness import deep_files, proved, shallow_files
from verifier import Verdict, verify
from verifier.result import Standing
from verifier.search.tree import Tree


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(Tree, "fitting_batch", lambda _: 32)


def stopped(files, phase, count=1, options=ONE_THREAD, name="partial.json"):
    """Goes on from the partial proof, if there is one, and replaces it."""
    path = files[0].with_name(name)
    result = verify(*files, reuse=path, save_partial=path, progress=stopping(phase, count), options=options)
    assert (result.verdict, result.partial) == (Verdict.TIMEOUT, path)
    report = check_proof(path)
    assert report.outcome is Outcome.REJECTED and "partial proof" in report.reason
    return result


@pytest.mark.parametrize(
    ("make", "enable"),
    [(split_files, []), (lambda f: shallow_files(f, 0.6), []), (lambda f: shallow_files(f, 0.6), ["learning"])],
)
def test_a_search_goes_on_where_it_stopped(make, enable, tmp_path):
    files, options = make(tmp_path), replace(ONE_THREAD, enable=enable)
    rounds = []
    whole = verify(*files, options=options, progress=lambda report: rounds.append(report.phase))
    first, second = (stopped(files, "search", rounds.count("search") // 3, options, "p.json.gz") for _ in range(2))
    assert 0 <= first.standing.closed < second.standing.closed < 1
    assert min(first.standing.gap, second.standing.gap) > 0
    last = proved_again(files, second.partial, options)
    assert last.statistics.nodes < 0.7 * whole.statistics.nodes
    assert sum(run.statistics.nodes for run in (first, second, last)) < 1.3 * whole.statistics.nodes


def test_a_partial_proof_serves_for_other_weights_too(tmp_path):
    files = split_files(tmp_path)
    partial = stopped(files, "search", 12).partial
    move_weights(files[0], 1e-3)
    assert "still closed" in proved_again(files, partial).reuse


def test_a_proof_that_lacked_only_its_check(tmp_path):
    files = split_files(tmp_path)
    result = stopped(files, "check")
    assert result.standing == Standing(1.0)
    assert proved_again(files, result.partial).statistics.nodes == 0


def test_attempts_that_gave_way_are_not_made_again(tmp_path):
    files, phases = deep_files(tmp_path, 0.17), []
    verify(*files, options=ONE_THREAD, progress=lambda report: phases.append(report.phase))
    result = stopped(files, "root", roots := phases.count("root"))
    assert roots > 1 and result.standing.closed == 0 < result.standing.gap
    phases.clear()
    again = verify(
        *files, reuse=result.partial, options=ONE_THREAD, progress=lambda report: phases.append(report.phase)
    )
    assert (again.verdict, phases.count("root")) == (Verdict.UNSAT, 1)


@pytest.mark.parametrize("phase", ["attack", "check"])
def test_a_run_that_ends_before_its_replay_does_loses_nothing(phase, tmp_path):
    files = split_files(tmp_path)
    first = stopped(files, "search", 12)
    saved = first.partial.read_bytes()
    assert stopped(files, phase).standing == first.standing
    assert first.partial.read_bytes() == saved


def test_the_steps_alone_are_no_certificate_either(tmp_path):
    files = split_files(tmp_path)
    path = stopped(files, "search", 12).partial
    path.write_text(json.dumps(json.loads(path.read_text())["proof"]))
    assert check_proof(path, model=files[0], property=files[1]).rule == "cover"


def test_a_partial_proof_never_replaces_a_certificate(tmp_path):
    files = split_files(tmp_path, 0.1)
    path, _ = proved(files)
    before, new = path.read_bytes(), tmp_path / "new.json"
    for paths in {"save_partial": path}, {"save_partial": new, "proof": new}, {"save_partial": files[0]}:
        with pytest.raises(InputError, match="would overwrite"):
            verify(*files, **paths)
    assert verify(*files, proof=path, reuse=path, progress=stopping("check")).verdict is Verdict.TIMEOUT
    assert path.read_bytes() == before
