import os

import pytest

from verifier.atomic import atomic_write


@pytest.mark.parametrize("error", [OSError, KeyboardInterrupt])
def test_a_failure_leaves_the_earlier_file_whole(tmp_path, error):
    path = tmp_path / "file"
    path.write_bytes(b"old")
    with pytest.raises(error), atomic_write(path) as file:
        file.write(b"half")
        raise error
    assert path.read_bytes() == b"old" and list(tmp_path.iterdir()) == [path]


def test_the_file_appears_at_the_end_with_ordinary_permissions(tmp_path):
    path, ordinary = tmp_path / "file", tmp_path / "ordinary"
    ordinary.touch()
    with atomic_write(path) as file:
        file.write(b"new")
        assert not path.exists()
    assert path.read_bytes() == b"new" and path.stat().st_mode == ordinary.stat().st_mode


def test_links_and_pipes_are_written_through_and_not_replaced(tmp_path):
    (tmp_path / "link").symlink_to("target")
    os.mkfifo(tmp_path / "pipe")
    with open(os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        for name in "link", "pipe":
            with atomic_write(tmp_path / name) as file:
                file.write(b"new")
        assert reader.read() == (tmp_path / "target").read_bytes() == b"new"
