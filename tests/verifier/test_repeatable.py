"""With one seed, one thread and no time limit, the machine's speed does not show in the answer."""

import itertools

import pytest

from tests.retraining import split_files
from tests.robustness import deep_files, shallow_files
from verifier import Options, Verdict, verify
from verifier.clock import Clock


@pytest.mark.parametrize(
    ("make", "radius", "verdict"),
    [
        (split_files, 0.2, Verdict.UNSAT),
        (deep_files, 0.17, Verdict.UNSAT),
        (shallow_files, 0.6, Verdict.UNSAT),
        (deep_files, 0.6, Verdict.SAT),
    ],
)
def test_a_slow_and_a_fast_machine_write_one_certificate(make, radius, verdict, tmp_path, monkeypatch):
    files, path, written = make(tmp_path, radius), tmp_path / "cert.json", set()
    for tick in 1e-9, 0.01:
        monkeypatch.setattr(Clock, "elapsed", lambda _, seconds=itertools.count(tick, tick): next(seconds))  # noqa: B008
        assert verify(*files, proof=path, options=Options(threads=1, device="cpu", seed=7)).verdict is verdict
        written.add(path.read_bytes())
    assert len(written) == 1
