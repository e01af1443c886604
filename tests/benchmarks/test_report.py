from benchmarks import report, results, startup
from benchmarks.results import Row
from tests.robustness import shallow_files


def test_the_report_keeps_the_sample_apart_and_shows_where_we_lose(tmp_path, capsys):
    (tmp_path / "f").mkdir()
    for name in "m", "a", "b":
        (tmp_path / "f" / name).touch()
    (tmp_path / "f/sample.csv").write_text("m,a,30\nm,b,30\n")
    results.resume(path := tmp_path / "out.csv")
    for vnnlib, tool, verdict, seconds in [
        ("a", "nnproof", "unsat", 2),
        ("b", "nnproof", "unknown", 1),
        ("c", "nnproof", "unsat", 5),
        ("a", "peer", "unsat", 10),
        ("b", "peer", "unsat", 6),
        ("a", "unfinished", "unsat", 1),
    ]:
        results.append(path, Row("f", "m", vnnlib, 30.0, tool, "unsat", verdict, seconds, 99, 0.5, 0.25))
    report.main([str(path), str(tmp_path / "f/sample.csv"), "--plot", str(tmp_path / "plot.svg")])
    inside, outside = capsys.readouterr().out.split("Outside")
    assert "| f | 2 | 32.0 (1) | 16.0 (2) |  | 2.00 | 1 |" in inside
    assert "| f | 1/1 | 5.00 | 5.0 | 4.2 | 0.5 | 0.2 | 99 |" in outside
    plot = (tmp_path / "plot.svg").read_text()
    assert (">peer<" in plot, ">unfinished<" in plot) == (True, False)


def test_start_up_is_timed_alone_and_in_a_batch(tmp_path, capsys):
    model, property = shallow_files(tmp_path, 0.01)
    (tmp_path / "instances.csv").write_text(f"{model},{property},30\n")
    startup.main([str(tmp_path), "--rounds", "1"])
    assert "`nnproof batch` on all 1:" in capsys.readouterr().out
