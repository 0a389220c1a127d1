"""Writing files so that a kill loses nothing.

Which files a command may replace is decided by `widerperson.outputs.Outputs`.
"""

import errno
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

StrPath = str | os.PathLike[str]
NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_PARTIAL = ".partial"


@contextmanager
def blamed_on_file(path: Path) -> Iterator[None]:
    """Name the file that a full disk stopped. A failed write names none."""
    try:
        yield
    except OSError as error:
        if error.errno in NO_ROOM and str(error.filename or _PARTIAL).endswith(_PARTIAL):
            error.filename = str(path)
        raise


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """A temporary name for a file or a new folder, renamed to `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    # One fixed name, so that what a kill leaves behind goes with the next attempt.
    temporary = path.with_name(f".{path.name}{_PARTIAL}")
    remove(temporary)
    try:
        with blamed_on_file(path):
            yield temporary
            if temporary.is_file():
                with temporary.open("r+b") as file:
                    os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        remove(temporary)


def remove(path: Path) -> None:
    """Delete a file or a folder, if it exists."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as temporary:
        temporary.write_text(text, encoding="utf-8")


def write_json(path: Path, value: object, indent: int | None = None) -> None:
    write_text(path, json_text(value, indent))


def json_text(value: object, indent: int | None = None) -> str:
    return json.dumps(value, indent=indent, allow_nan=False) + "\n"


def unused_name(path: Path) -> Path:
    """`path`, or else the first of `path_2`, `path_3`, ... that does not exist."""
    if not os.path.lexists(path):
        return path
    numbered = (path.with_name(f"{path.name}_{number}") for number in count(2))
    return next(candidate for candidate in numbered if not os.path.lexists(candidate))


def new_folder(path: Path) -> Path:
    """Make the folder of an `unused_name`. Two commands that start together get different ones."""
    while True:
        folder = unused_name(path)
        folder.parent.mkdir(parents=True, exist_ok=True)
        with suppress(FileExistsError):
            folder.mkdir()
            return folder
