"""Which files may be read, and which may be replaced."""

import os
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path, PurePath

from rawlight.errors import InputError
from rawlight.outputs import Outputs
from rawlight.writing import atomic

StrPath = str | os.PathLike[str]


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


@contextmanager
def claimed(command: str, paths: Sequence[Path], overwrite: bool, *inputs: Path) -> Iterator[None]:
    """For writing `paths`, each of which must be free or be that command's own, to `overwrite`."""
    for path in paths:
        check_free(path, True, *inputs)
        Outputs(path.parent, command).check([path], overwrite)
    yield
    for path in paths:
        Outputs(path.parent, command).adopt([path])


def new_file(path: Path, overwrite: bool, *inputs: Path) -> AbstractContextManager[Path]:
    """`atomic`, for a name that is free or may be overwritten, and is none of `inputs`."""
    check_free(path, overwrite, *inputs)
    return atomic(path)
