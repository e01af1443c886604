"""Out of memory, the search shrinks or gives up; and what it keeps in memory is bounded."""

import itertools

import pytest

from checker.check import check_proof
from checker.report import Outcome
from checker.rules import packed
from tests.commands.running import raiser
from tests.retraining import ONE_THREAD, proved_again, split_files
from tests.robustness import deep_files, proved, shallow_files
from verifier import Options, Verdict, verify
from verifier.device import Device
from verifier.memory import OUT_OF_MEMORY
from verifier.proof import writer
from verifier.search import frontier, solver, tightening, tree
from verifier.search.strategy import PROBE
from verifier.theory import root


def failing(monkeypatch, owner, name, when, error=MemoryError):
    """Returns the list of the failures so far. `when` gets the number of the call, and its arguments."""
    real, calls, failures = getattr(owner, name), itertools.count(), []

    def function(*arguments):
        if when(next(calls), *arguments):
            failures.append(name)
            raise error
        return real(*arguments)

    monkeypatch.setattr(owner, name, function)
    return failures


def accepted(files, **options):
    path, result = proved(files, **options)
    assert check_proof(path).outcome is Outcome.PROVED
    return result


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_the_batch_shrinks_until_it_fits(device, tmp_path, monkeypatch):
    error = MemoryError
    if device == "cuda":
        torch = pytest.importorskip("torch")
        monkeypatch.setattr(solver, "cuda", lambda: Device(torch, "cpu"))
        error = torch.OutOfMemoryError
    roots = failing(monkeypatch, solver, "bound_root", lambda call, *_: call > 0)
    failures = failing(monkeypatch, tree, "expand", lambda _, network, goals, nodes, *more: len(nodes) > 20, error)
    accepted(split_files(tmp_path), threads=2, device=device)
    assert failures and not roots


@pytest.mark.parametrize(("owner", "name"), [(tree, "expand"), (solver, "bound_root"), (packed, "batch")])
def test_memory_that_never_suffices_gives_unknown(owner, name, tmp_path, monkeypatch):
    monkeypatch.setattr(owner, name, raiser(MemoryError))
    result = verify(*deep_files(tmp_path, 0.1), options=Options(threads=2))
    assert (result.verdict, result.reason) == (Verdict.UNKNOWN, OUT_OF_MEMORY)


def test_the_checker_starts_again_on_one_thread_and_the_search_does_not(tmp_path, monkeypatch):
    roots = failing(monkeypatch, solver, "bound_root", lambda call, *_: call > 0)
    failures = failing(monkeypatch, packed, "batch", lambda call, *rest: call > 2 and rest[-1].count > 1)
    path, _ = proved(split_files(tmp_path), threads=2)
    assert failures and not roots
    assert check_proof(path, threads=1).outcome is Outcome.PROVED


def test_the_root_starts_again_on_one_thread(tmp_path, monkeypatch):
    failures = failing(monkeypatch, solver, "bound_root", lambda _, run, *rest: run.workers.count > 1)
    accepted(deep_files(tmp_path, 0.15), threads=2)
    assert len(failures) == 1


def test_a_fold_that_does_not_fit_gives_way_to_the_operators(tmp_path, monkeypatch):
    failures = failing(monkeypatch, root.Folder, "fold", lambda *_: True)
    accepted(deep_files(tmp_path, 0.12), threads=1)
    assert len(failures) == 1


def test_a_probe_that_does_not_fit_shrinks_the_batch_too(tmp_path, monkeypatch):
    roots = failing(monkeypatch, solver, "bound_root", lambda call, *_: call > 0)
    failures = failing(monkeypatch, tightening, "probe", lambda call, *_: call == 1)
    accepted(shallow_files(tmp_path, 0.6), threads=1, enable=["tightening"])
    assert failures and not roots


def test_what_was_closed_before_the_memory_ran_out_is_kept(tmp_path, monkeypatch):
    files = split_files(tmp_path)
    with monkeypatch.context() as patch:
        failing(patch, tree, "expand", lambda call, *_: call > 8)
        result = verify(*files, save_partial=tmp_path / "partial.json", options=ONE_THREAD)
        again = verify(*files, reuse=result.partial, save_partial=result.partial, options=ONE_THREAD)
    assert again.standing.closed == pytest.approx(result.standing.closed)
    assert result.reason == OUT_OF_MEMORY and result.standing.closed > 0
    assert "still closed" in proved_again(files, result.partial).reuse


def test_steps_and_a_deep_frontier_go_to_files(tmp_path, monkeypatch):
    monkeypatch.setattr(tree.Tree, "fitting_batch", lambda _: 16)
    files, sizes, grow = split_files(tmp_path), [], tree.Tree.grow
    usual = proved(files, threads=1)[0].read_bytes()

    def watched(self):
        held = sum(batch.nbytes() for batch in self.frontier.stack)
        sizes.append((held, len(self.frontier.shelved), len(self.gaps), self.proof.steps.name is not None))
        return grow(self)

    monkeypatch.setattr(tree.Tree, "grow", watched)
    monkeypatch.setattr(frontier, "RESIDENT_BYTES", 30_000)
    monkeypatch.setattr(writer, "IN_MEMORY", 1000)
    assert proved(files, threads=1)[0].read_bytes() == usual
    held, shelved, gaps, spooled = map(max, zip(*sizes, strict=True))
    assert held <= 30_000 and shelved > 1 and gaps == PROBE + 2 < len(sizes) and spooled
