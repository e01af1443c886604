import os
import sys

from verifier import Progress
from verifier.cli.display import Display


def run_for(seconds):
    with Display() as display:
        for tick in range(seconds * 100):
            display(Progress("search", tick / 100, nodes=1000 * tick, open=7, closed=0.99999))


def test_a_short_run_is_silent(capsys):
    run_for(1)
    assert capsys.readouterr().err == ""


def test_a_log_gets_a_few_plain_lines(capsys):
    run_for(10)
    assert capsys.readouterr().err == (
        "   2.0 s  search: 99.9% closed, 200,000 nodes, 7 open\n   7.0 s  search: 99.9% closed, 700,000 nodes, 7 open\n"
    )


def test_a_terminal_gets_one_line_that_is_erased(monkeypatch):
    screen, device = os.openpty()
    with open(device, "w") as terminal, monkeypatch.context() as patch:
        patch.setattr(sys, "stderr", terminal)
        run_for(3)
        terminal.write("\n")
        terminal.flush()
        with open(screen, "rb") as shown:
            frames = shown.readline().decode().removesuffix("\r\n").split("\r")
    assert sum("closed" in frame for frame in frames) >= 5
    assert frames[-2:] == [" " * len(frames[-3]), ""]
