"""Which files may be read, and which may be replaced."""

import os
from contextlib import AbstractContextManager
from pathlib import Path, PurePath

from rawlight.errors import InputError
from rawlight.writing import atomic

StrPath = str | os.PathLike[str]

# Every file that a command writes has one of these in its metadata, near its start or its end.
NOTE_KEY, MARK = "rawlight_format", "Written by rawlight."
_END_BYTES = 2**16


def is_clutter(relative_path: PurePath) -> bool:
    """Whether a system or an editor left this file: `.DS_Store`, `._x.txt`, `__MACOSX/`."""
    return any(part.startswith((".", "__MACOSX")) for part in relative_path.parts)


def files_under(folder: Path) -> list[Path]:
    """Those at any depth, sorted, less the clutter."""
    files = filter(Path.is_file, sorted(folder.rglob("*")))
    return [file for file in files if not is_clutter(file.relative_to(folder))]


def folders_in(folder: Path) -> list[Path]:
    """Those directly in it, sorted, less the clutter."""
    _, names, _ = next(os.walk(folder), ("", [], []))
    return [folder / name for name in sorted(names) if not is_clutter(PurePath(name))]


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


def check_output(path: Path, overwrite: bool, *inputs: Path) -> None:
    """`check_free`, for a command: even if asked, it replaces only what rawlight wrote."""
    check_free(path, True, *inputs)
    if path.exists() and not _is_ours(path):
        raise InputError(
            f"{path}: already exists, and rawlight did not write it, so it is never replaced. "
            "Move it, or choose another name."
        )
    check_free(path, overwrite)


def _is_ours(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        start = file.read(_END_BYTES)
        file.seek(max(0, path.stat().st_size - _END_BYTES))
        ends = start + file.read()
    return any(mark.encode() in ends for mark in (NOTE_KEY, MARK))


def new_file(path: Path, overwrite: bool) -> AbstractContextManager[Path]:
    """`atomic`, for a name that is free or may be overwritten."""
    check_free(path, overwrite)
    return atomic(path)
