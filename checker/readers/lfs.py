"""A checkout without Git LFS leaves a short text in place of each large file."""

from pathlib import Path

from checker.errors import InputError

POINTER = b"version https://git-lfs.github.com/spec/"
MAX_POINTER = 1024  # bytes


def refuse_pointer(path: Path) -> None:
    if path.is_file() and path.stat().st_size < MAX_POINTER and path.read_bytes().startswith(POINTER):
        raise InputError(f"{path} is a Git LFS pointer, and not the file itself; fetch that with 'git lfs pull'")
