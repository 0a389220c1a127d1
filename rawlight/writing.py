"""Writing files so that a kill or a full disk loses nothing."""

import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from rawlight.errors import WriteError

_DISK_FULL = (errno.ENOSPC, errno.EDQUOT)
NO_ROOM = (*_DISK_FULL, errno.EFBIG)
_PARTIAL = ".partial"


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Give a temporary name for a file or a new folder, and rename it to `path` on success."""
    # One fixed name, so that what a kill leaves behind goes with the next attempt.
    temporary = path.with_name(f".{path.name}{_PARTIAL}")
    try:
        with blamed_on_file(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            remove(temporary)
            yield temporary
            if temporary.is_file():
                with temporary.open("r+b") as file:
                    os.fsync(file.fileno())  # a network's disk may say only now that it is full
            temporary.replace(path)
    finally:
        with suppress(OSError):
            remove(temporary)


@contextmanager
def blamed_on_file(path: Path) -> Iterator[None]:
    """Name the file whose writing failed, as the system's error does not."""
    try:
        yield
    except OSError as error:
        named = Path(str(error.filename or path))
        is_ours = named == path or named in path.parents or _PARTIAL in str(named)
        if isinstance(error, WriteError) or not is_ours or _PARTIAL in str(path):
            raise  # it is named already, is another file's, or is for an outer `atomic` to name
        # NumPy says only how much of an array it wrote, and gives no error number.
        is_full = error.errno in _DISK_FULL or (
            error.errno is None and shutil.disk_usage(path.parent).free < 2**20
        )
        cause = "the disk is full" if is_full else error.strerror or error
        raise WriteError(f"{path}: cannot be written ({cause}).") from error


def remove(path: Path) -> None:
    """Delete a file or a folder, if it exists."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
