"""Reading and writing files so that nothing is lost."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rawlight.errors import InputError

StrPath = str | os.PathLike[str]


def check_exists(path: Path) -> None:
    if not path.is_file():
        raise InputError(f"{path}: {'is a folder' if path.is_dir() else 'no such file'}.")


def read_limited(path: Path, limit_bytes: int) -> bytes:
    check_exists(path)
    if path.stat().st_size > limit_bytes:
        raise InputError(f"{path}: is past the limit of {limit_bytes:,} bytes for such a file.")
    return path.read_bytes()


def check_free(path: Path, overwrite: bool, *inputs: Path) -> None:
    """An input is never overwritten, by any of its names, and anything else only if asked."""
    if not path.exists():
        return
    if any(given.exists() and path.samefile(given) for given in inputs):
        raise InputError(f"{path}: is an input, which is never overwritten. Choose another name.")
    if path.is_dir() or not overwrite:
        what = "is a folder" if path.is_dir() else "already exists. Give --overwrite to replace it"
        raise InputError(f"{path}: {what}.")


@contextmanager
def new_file(path: Path, overwrite: bool) -> Iterator[Path]:
    """A temporary name, which becomes `path` if the block succeeds."""
    check_free(path, overwrite)
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{os.getpid()}.{path.name}")
    try:
        yield temporary
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)
