"""Writing text, JSON and a dataset's split in one piece, and finding names that are free.

Which files a command may replace is decided by `widerperson.outputs.Outputs`.
"""

import filecmp
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from rawlight.errors import InputError
from rawlight.writing import atomic, blamed_on_file, remove

StrPath = str | os.PathLike[str]


def write_text(path: Path, text: str) -> None:
    with atomic(path) as temporary:
        temporary.write_text(text, encoding="utf-8")


def write_json(path: Path, value: object, indent: int | None = None) -> None:
    write_text(path, json_text(value, indent))


def json_text(value: object, indent: int | None = None) -> str:
    return json.dumps(value, indent=indent, allow_nan=False) + "\n"


@contextmanager
def adding_split(root: Path, split: str) -> Iterator[Path]:
    """Give a stand-in for `root` to write a split in, and move its content there on success.

    Splits share the folders at the top, such as `labels`. What lies in those moves first, and then
    the files beside them. Nothing is replaced: a name that is taken is refused, unless it has the
    same content, as after a kill during the moves. A split that is all there is refused too.
    """
    staged = root / f".{split}.partial"
    try:
        with blamed_on_file(root):
            remove(staged)
            staged.mkdir(parents=True)
            yield staged
            written = [*sorted(staged.glob("*/*")), *filter(Path.is_file, staged.iterdir())]
            parts = [path.relative_to(staged) for path in written]
            new = [part for part in parts if not (root / part).exists()]
            for part in reversed(parts):
                if (root / part).exists() and not (new and _is_same(staged / part, root / part)):
                    raise InputError(f"{root}: already has {part}. Choose another folder.")
            for part in new:
                (root / part).parent.mkdir(exist_ok=True)
                (staged / part).replace(root / part)
    finally:
        shutil.rmtree(staged, ignore_errors=True)


def _is_same(first: Path, second: Path) -> bool:
    if not (first.is_dir() and second.is_dir()):
        return first.is_file() and second.is_file() and filecmp.cmp(first, second, shallow=False)
    names = {path.name for folder in (first, second) for path in folder.iterdir()}
    return all(_is_same(first / name, second / name) for name in names)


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
