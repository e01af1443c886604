import csv
import gzip
from pathlib import Path

import pytest

from tests.commands.conftest import write_model
from tests.commands.running import call, raiser, snapshot
from verifier import InputError, Options, run_batch, verify
from verifier.isolation import Isolated

BATCH = "nnproof batch list.csv --results out.csv"


@pytest.fixture(autouse=True)
def listing(folder):
    path = folder / "list.csv"
    path.write_text("m.onnx,safe.vnnlib,30\nm.onnx,unsafe.vnnlib,30\n")
    return path


@pytest.fixture(autouse=True)
def in_process(monkeypatch):
    """Which saves a child's start-up. test_deadlines.py has batches with a real one."""
    monkeypatch.setattr(Isolated, "verify", staticmethod(verify))


def column(name):
    with open("out.csv", newline="") as file:
        return [row[name] for row in csv.DictReader(file)]


def resumed(**keywords):
    return run_batch("list.csv", "out.csv", **keywords).resumed


def test_a_batch():
    run = call(BATCH)
    assert run.returncode == 0 and "1 unsat, 1 sat" in run.stdout
    assert Path("out.csv").read_text().startswith("onnx,vnnlib,result,seconds,")
    assert column("result") == ["unsat", "sat"]


@pytest.mark.parametrize(
    "content",
    [
        b"\xef\xbb\xbfm.onnx,safe.vnnlib,30\r\nm.onnx,unsafe.vnnlib,30\r\n",
        b'\n m.onnx , "safe.vnnlib", 30.0 \n\n,,\nm.onnx,unsafe.vnnlib,',
        b"onnx,vnnlib,timeout\nm.onnx,safe.vnnlib,30\nm.onnx,unsafe.vnnlib,30\n",
        b"Model,Property\nm.onnx,safe.vnnlib\nm.onnx,unsafe.vnnlib\n",
    ],
)
def test_lists_as_people_save_them(listing, content):
    listing.write_bytes(content)
    assert call(BATCH).returncode == 0 and column("result") == ["unsat", "sat"]


def test_paths_are_relative_to_the_list_and_may_be_stored_gzipped(folder, listing, monkeypatch):
    for path in folder / "m.onnx", folder / "safe.vnnlib":
        Path(f"{path}.gz").write_bytes(gzip.compress(path.read_bytes()))
        path.unlink()
    monkeypatch.chdir(folder.parent)
    rows = run_batch(listing, folder / "new/out.csv").rows
    assert [(row.onnx, row.result) for row in rows] == [("m.onnx", "unsat"), ("m.onnx", "sat")]


def test_a_bad_instance_costs_one_row(listing):
    bad = "gone.onnx,safe.vnnlib\nm.onnx,broken.vnnlib\nm.onnx;safe.vnnlib\nm.onnx,safe.vnnlib,soon\n"
    listing.write_text(bad + "m.onnx,empty.vnnlib\n")
    assert call(BATCH).returncode == 2
    assert column("result") == ["error"] * 4 + ["unsat"]
    for reason, said in zip(column("reason"), ["gone.onnx", "broken", "line 3", "'soon'", "empty"], strict=True):
        assert said in reason


def test_a_crash_costs_its_row_and_is_tried_again(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Isolated, "verify", raiser(MemoryError()))
        assert call(BATCH).returncode == 4 and column("reason") == ["out of memory"] * 2
    assert call(BATCH).returncode == 0 and column("result") == ["unsat", "sat"]


def test_the_flag_overrides_the_lists_timeout(listing):
    listing.write_text("m.onnx,safe.vnnlib,1e-9\n")
    assert call(BATCH).returncode == 0 and column("result") == ["timeout"]
    assert call(f"{BATCH} --timeout 60").returncode == 0 and column("result") == ["unsat"]


def test_it_resumes_where_it_stopped(folder):
    with pytest.raises(KeyboardInterrupt):
        resumed(on_row=raiser(KeyboardInterrupt()))
    assert column("result") == ["unsat"]
    assert resumed() == 1
    finished = snapshot(folder)
    assert resumed() == 2 and snapshot(folder) == finished


@pytest.mark.parametrize("lost", [5, 34, 60])
def test_a_half_written_line_is_run_again(lost):
    resumed()
    Path("out.csv").write_bytes(Path("out.csv").read_bytes()[:-lost])
    assert resumed() == 1 and column("result") == ["unsat", "sat"]


def test_a_changed_property_is_run_again_in_its_place(folder):
    resumed()
    earlier = Path("out.csv").read_bytes()
    (folder / "safe.vnnlib").write_text((folder / "unsafe.vnnlib").read_text())
    result = run_batch("list.csv", "out.csv")
    assert result.resumed == 1 and result.backup.read_bytes() == earlier
    assert column("vnnlib") == ["safe.vnnlib", "unsafe.vnnlib"] and column("result") == ["sat", "sat"]


@pytest.mark.parametrize("external", [False, True])
def test_changed_weights_are_run_again(folder, external):
    write_model(folder / "m.onnx", external=external)
    resumed()
    write_model(folder / "m.onnx", gain=2, external=external)
    assert resumed() == 0 and column("result") == ["sat", "sat"]


@pytest.mark.parametrize("change", [{"options": Options(timeout=5)}, {"options": Options(seed=1)}, {"proofs": "p"}])
def test_other_options_are_run_again(change):
    resumed()
    assert resumed(**change) == 0 and len(column("result")) == 2


def test_each_instance_gets_a_certificate_of_its_own(folder, listing):
    (folder / "other").mkdir()
    write_model(folder / "other/m.onnx", gain=2)
    listing.write_text("m.onnx,safe.vnnlib\nother/m.onnx,safe.vnnlib\nm.onnx,safe.vnnlib\n")
    call(f"{BATCH} --proofs new/proofs")
    assert len(set(column("certificate"))) == 3
    assert [call(f"check-proof {path}").returncode for path in column("certificate")] == [0, 1, 0]
    Path(column("certificate")[0]).unlink()
    assert resumed(proofs="new/proofs") == 2 and Path(column("certificate")[0]).exists()


@pytest.mark.parametrize(
    "arguments",
    [
        "list.csv --results list.csv",
        "list.csv --results m.onnx",
        "list.csv --results .",
        "list.csv --results m.onnx/out.csv",
        "list.csv --results out.csv --proofs m.onnx",
        "gone.csv --results out.csv",
        "blank.csv --results out.csv",
    ],
)
def test_bad_input_changes_nothing(folder, arguments):
    (folder / "blank.csv").write_text("\n")
    before = snapshot(folder)
    assert call(f"nnproof batch {arguments}").returncode == 2
    assert snapshot(folder) == before


def test_shards_share_out_the_list(listing):
    listing.write_text("m.onnx,safe.vnnlib\nm.onnx,unsafe.vnnlib\nm.onnx,safe.vnnlib\n")
    whole = run_batch("list.csv", "whole.csv", proofs="p").rows
    for shard, rows in ("1/2", whole[::2]), ("2/2", whole[1:2]), ("3/3", whole[2:]), ("4/4", []):
        assert call(f"{BATCH} --proofs p --shard {shard}").returncode == 0
        assert column("fingerprint") == [row.fingerprint for row in rows]


@pytest.mark.parametrize("shard", ["0/2", "3/2", "1/0", "1", "a/b"])
def test_a_shard_that_does_not_exist(shard):
    run = call(f"{BATCH} --shard {shard}")
    assert run.returncode == 2 and "shard" in run.stderr and not Path("out.csv").exists()


def test_formulas_stay_text(folder, listing):
    (folder / "m.onnx").rename("=1+1.onnx")
    listing.write_text("=1+1.onnx,safe.vnnlib\n@gone.onnx,-gone.vnnlib\n")
    first, again = (run_batch("list.csv", "out.csv") for _ in range(2))
    assert first.rows[0].onnx == again.rows[0].onnx == "=1+1.onnx" and again.resumed == 1
    assert column("onnx") == ["'=1+1.onnx", "'@gone.onnx"] and column("vnnlib")[1] == "'-gone.vnnlib"


@pytest.mark.parametrize("flags, said", [("--device cuda", "no GPU"), ("--results new/", "name of a file")])
def test_a_mistake_in_the_flags_leaves_the_results_alone(folder, monkeypatch, flags, said):
    monkeypatch.setattr("checker.arithmetic.devices.torch_with_cuda", raiser(InputError("no GPU")))
    call(BATCH)
    before = snapshot(folder)
    run = call(f"{BATCH} {flags}")
    assert run.returncode == 2 and said in run.stderr
    assert snapshot(folder) == before
