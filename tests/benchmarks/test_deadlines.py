import subprocess
import sys

import pytest

from benchmarks.deadlines import main, session_members
from tests.commands.running import ROOT

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def test_a_process_that_is_left_behind_is_seen():
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, start_new_session=True) as child:
        assert session_members(child.pid) == [child.pid]
    assert session_members(child.pid) == []


@pytest.mark.parametrize("within, code", [("1000", 0), ("0", 1)])
def test_a_late_end_fails(tmp_path, monkeypatch, within, code):
    monkeypatch.chdir(ROOT)
    (tmp_path / "list.csv").write_text(f"{ROOT}/proofs/two_relus.onnx,{ROOT}/proofs/two_relus.vnnlib,30\n")
    assert main([str(tmp_path / "list.csv"), "--within", within]) == code
