import pytest

from benchmarks.scaling import Load, Recorder


def test_the_load_is_read_from_when_tasks_were_out():
    recorder = Recorder()
    recorder.changes = [(1, 10.0, 5.0), (2, 11.0, 5.5), (0, 14.0, 6.0), (1, 16.0, 9.0), (0, 17.0, 9.25)]
    recorder.tasks = [("subtree", 4.0), ("subtree", 3.0), ("chunk", 1.0)]
    assert recorder.load(8.0) == Load(alone=3.0, tasks=8.0, coordinator=1.25)


@pytest.mark.parametrize("load, enough", [(Load(0, 80, 10), 8), (Load(10, 80, 0), 32), (Load(5, 0, 0), 1)])
def test_where_more_workers_stop_helping(load, enough):
    assert load.enough() == enough
