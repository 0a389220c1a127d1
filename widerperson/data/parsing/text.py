"""Text files of numbers, as people save them."""

import os
import re
from array import array
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from operator import itemgetter
from pathlib import Path
from typing import TypeVar

import numpy as np

from widerperson.data import limits, names
from widerperson.data.boxes import Floats, Notes, Place
from widerperson.errors import InputError, some_of

T = TypeVar("T")
Line = tuple[int, list[str]]
START_BYTES = 2**16  # of a file, by which its format is recognised
_SEPARATORS = str.maketrans(',;"', "   ")


def check_size(size_bytes: int, limit_bytes: int, name: object) -> None:
    if size_bytes > limit_bytes:
        raise InputError(
            f"{name}: {size_bytes / 2**20:,.0f} MiB is past the limit of "
            f"{limit_bytes // 2**20:,} MiB."
        )


def read_text(path: Path, limit_bytes: int = limits.MAX_TEXT_BYTES) -> str:
    return decode(read_bytes(path, limit_bytes), path)


def read_utf8(path: Path, limit_bytes: int) -> bytes:
    """`read_text`, for a parser that takes bytes."""
    content = read_bytes(path, limit_bytes)
    return content if content.isascii() else decode(content, path).encode()


def read_bytes(path: Path, limit_bytes: int) -> bytes:
    try:
        with path.open("rb", buffering=0) as file:
            check_size(os.fstat(file.fileno()).st_size, limit_bytes, path)
            return file.read()
    except (FileNotFoundError, IsADirectoryError):
        raise InputError(f"{path}: no such file.") from None


def read_once(read: Callable[[Path], T], files: int = 1) -> Callable[[Path], T]:
    """Keep the results for the last `files` files, each until its file changes."""
    kept = lru_cache(files)(lambda path, *_: read(path))
    return lambda path: kept(path, (now := path.stat()).st_ino, now.st_size, now.st_ctime_ns)


def start_of(path: Path) -> bytes:
    """Enough of a file to recognise its format by, less any byte-order mark and space."""
    with path.open("rb") as file:
        return file.read(START_BYTES).lstrip(b"\xef\xbb\xbf \t\r\n")


def read_names(path: Path) -> list[str]:
    """The lines of a list of names that are not blank, less a spreadsheet's quotes and commas.

    PaddleDetection has an image and then its XML file on each line, of which this is the image.
    """
    lines = (line.strip(' \t,;"') for line in read_text(path).splitlines())
    return [line.rsplit(maxsplit=1)[0] if line.endswith(".xml") else line for line in lines if line]


def unlisted(label_stems: Iterable[str], lists: Iterable[Path]) -> Notes:
    """A note on the label files whose image is in none of a dataset's lists."""
    listed = {names.key(name) for file in lists for name in read_names(file)}
    left = sorted(stem for stem in label_stems if names.key(stem) not in listed)
    return {f"left out {{}} label files that no split lists ({some_of(left)}).": len(left)}


def decode(content: bytes, name: object) -> str:
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError(f"{name}, line {line}: not UTF-8 text. Save it as UTF-8.") from None


def split_lines(text: str) -> Iterator[Line]:
    """The number and the fields of each line that is not blank."""
    fields = map(str.split, text.translate(_SEPARATORS).splitlines())
    return filter(itemgetter(1), enumerate(fields, start=1))


def first_fields(start: bytes) -> list[str]:
    """Those of a file's first line that is not blank, by which a format is recognised."""
    return next(split_lines(start.decode("utf-8-sig", errors="replace")), (0, []))[1]


def split_rows(text: str, name: object) -> Iterator[Line]:
    """`split_lines`, for rows of no fixed width, in which a decimal comma would go unnoticed."""
    if (comma := re.search(r"\d,\d", text)) and re.search(r'\d"?[; \t]+"?-?\d', text):
        line = text.count("\n", 0, comma.start()) + 1
        raise InputError(f"{name}, line {line}: decimals take a point, not a comma.")
    return split_lines(text)


def parse_rows(lines: Iterable[Line], name: object, columns: str) -> tuple[Floats, Place]:
    """A table with a number for each word of `columns`, and its rows' lines. There may be none."""
    width, numbers, line_of = len(columns.split()), array("d"), array("q")
    for line, fields in lines:
        try:
            row = list(map(float, fields))
        except ValueError:
            row = []
        if len(row) != width:
            found = " ".join(fields)[:80]
            hint = " Decimals take a point, not a comma." if len(row) > width else ""
            raise InputError(
                f"{name}, line {line}: expected {width} numbers ({columns}), found {found!r}.{hint}"
            )
        numbers.fromlist(row)
        line_of.append(line)
    return np.asarray(numbers).reshape(-1, width), lambda row: f"{name}, line {line_of[row]}"


def format_rows(table: Floats) -> str:
    """A line for each row, with no digit lost."""
    rows = (" ".join(repr(value).removesuffix(".0") for value in row) for row in table.tolist())
    return "".join(f"{row}\n" for row in rows)
