"""Batches and gates on a cluster."""

import os
import signal
import socket
from concurrent.futures import wait
from dataclasses import replace
from pathlib import Path

import pytest

from tests.cluster.conftest import joining, spoil, warnings
from tests.commands.conftest import write_model
from tests.commands.running import call
from verifier import InputError, Options, Status, Verdict, run_batch, run_gate
from verifier.cluster import connection, local
from verifier.cluster.connection import Cluster

UNPACK = "verifier.cluster.instances.require_version"


def results(batch):
    return [row.result for row in batch.rows]


@pytest.fixture(autouse=True)
def listing(folder):
    path = folder / "list.csv"
    path.write_text("m.onnx,safe.vnnlib\nm.onnx,unsafe.vnnlib\nm.onnx,broken.vnnlib\nm.onnx,empty.vnnlib\n")
    return path


def test_a_batch_on_local_workers(folder):
    pytest.importorskip("distributed")
    batch = run_batch("list.csv", "out.csv", proofs="proofs", options=Options(workers=2))
    assert results(batch) == ["unsat", "sat", "error", "unsat"] and batch.exit_code() == 2
    assert batch.rows[2].reason.startswith(str(folder.resolve() / "broken.vnnlib"))
    assert [call(f"check-proof {row.certificate}").returncode for row in batch.rows if row.certificate] == [0, 1, 5]
    assert run_batch("list.csv", "out.csv", proofs="proofs").resumed == 3


@pytest.mark.parametrize("proofs", [None, "deep/proofs"])
def test_a_worker_that_cannot_see_the_files(cluster, folder, listing, monkeypatch, proofs):
    (folder / "models").mkdir()
    write_model(folder / "models/m.onnx", external=True)
    (folder / "safe.vnnlib").rename("models/safe.vnnlib")
    listing.write_text("models/m.onnx,models/safe.vnnlib\n")
    lend = Cluster.lend

    def lend_in_secret(*arguments, **keywords):
        os.rename("models", "hidden")
        wait([(loan := lend(*arguments, **keywords)).future])
        os.rename("hidden", "models")
        return loan

    monkeypatch.setattr(Cluster, "lend", lend_in_secret)
    (row,) = run_batch("list.csv", "out.csv", proofs=proofs, options=joining(cluster)).rows
    assert row.result == "unsat" and bool(row.certificate) == bool(proofs)
    assert not proofs or call(f"check-proof {row.certificate}").returncode == 0


def lying(verify, *arguments, **keywords):
    result = verify(*arguments, **keywords)
    return replace(result, verdict=Verdict.UNSAT, witness=None)


def test_a_workers_unsat_is_not_believed(cluster, listing, caplog):
    listing.write_text("m.onnx,unsafe.vnnlib\n")
    spoil(cluster, "verifier.isolation:Isolated.verify", lying, count=2)
    batch = run_batch("list.csv", "out.csv", proofs="proofs", options=joining(cluster))
    assert results(batch) == ["error"] and not [*Path("proofs").iterdir()]
    assert ["it said unsat" in line for line in warnings(caplog)] == [True, True]


def over_the_reals(verify, *arguments, options, **keywords):
    return replace(verify(*arguments, options=replace(options, semantics="real"), **keywords), semantics="float32")


def test_a_proof_over_the_reals_does_not_pass_for_float32(cluster, listing, caplog):
    listing.write_text("m.onnx,safe.vnnlib\n")
    spoil(cluster, "verifier.isolation:Isolated.verify", over_the_reals)
    assert results(run_batch("list.csv", "out.csv", options=joining(cluster, semantics="float32"))) == ["unsat"]
    assert ["reals only" in line for line in warnings(caplog)] == [True]


def test_a_dead_workers_instance_is_run_again(cluster, caplog):
    (worker,) = spoil(cluster, UNPACK, lambda *_: os.kill(os.getpid(), signal.SIGKILL))
    assert results(run_batch("list.csv", "out.csv", options=joining(cluster))) == ["unsat", "sat", "error", "unsat"]
    assert [worker in line for line in warnings(caplog)] == [True]


def test_a_gate(cluster, folder):
    check = '[[check]]\nmodel = "m.onnx"\nproperty = "{0}.vnnlib"\ncertificate = "stored/{0}.json.gz"\n'
    (folder / "gate.toml").write_text(check.format("safe") + check.format("unsafe"))
    spoil(cluster, UNPACK, lambda *_: (folder / "asked").touch(), count=2)
    checks = run_gate("gate.toml", options=joining(cluster)).checks
    assert [(each.status, each.searched) for each in checks] == [(Status.PROVED, True), (Status.VIOLATED, True)]
    assert (folder / "asked").exists() and call("check-proof stored/safe.json.gz").returncode == 0
    assert run_gate("gate.toml", check_only=True).checks[0].status is Status.PROVED


def test_a_scheduler_that_is_not_there(monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr(connection, "CONNECTING", 0.2)
    with socket.socket() as ours:  # bound, so that nobody else listens there
        ours.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{ours.getsockname()[1]}"
        with pytest.raises(InputError, match=f"cannot use the scheduler at {address}"):
            run_batch("list.csv", "out.csv", options=Options(scheduler=address))


@pytest.mark.parametrize("line", ["verify m.onnx safe.vnnlib", "nnproof batch list.csv --results out.csv"])
def test_without_dask(monkeypatch, line):
    monkeypatch.setattr("verifier.cluster.find_spec", lambda _: None)
    run = call(f"{line} --workers 2")
    assert run.returncode == 2 and "nnproof[cluster]" in run.stderr and not Path("out.csv").exists()


def test_an_easy_instance_starts_no_cluster(monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr("verifier.cluster.pool.EASY", 1e9)
    monkeypatch.setattr(Cluster, "start", None)
    assert call("verify m.onnx safe.vnnlib --workers 2").returncode == 0


@pytest.mark.parametrize(
    "device, visible, expected",
    [
        ("auto", None, ["GPU-a", "GPU-b", ""]),
        ("cuda", None, ["GPU-a", "GPU-b", "GPU-a"]),
        ("cpu", None, ["", "", ""]),
        ("auto", "3, 1", ["3", "1", ""]),
        ("auto", "", ["", "", ""]),
    ],
)
def test_each_worker_gets_a_gpu_of_its_own(folder, monkeypatch, device, visible, expected):
    (folder / "nvidia-smi").write_text("#!/bin/sh\necho GPU-a\necho GPU-b\n")
    (folder / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(folder))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    if visible is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert [each["CUDA_VISIBLE_DEVICES"] for each in local.environments(3, device)] == expected
