"""Writing text and JSON in one piece, and finding names that are free.

Which files a command may replace is decided by `widerperson.outputs.Outputs`.
"""

import json
import os
from contextlib import suppress
from itertools import count
from pathlib import Path

from rawlight.writing import atomic

StrPath = str | os.PathLike[str]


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
