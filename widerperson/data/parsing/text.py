"""Text files of numbers, as people save them."""

import os
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import TypeVar

import numpy as np

from widerperson.data import limits, names
from widerperson.data.boxes import Floats, Notes, check_count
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


def read_once(read: Callable[[Path], T]) -> Callable[[Path], T]:
    """Keep the last result until its file changes, for a file that holds several splits."""
    kept = lru_cache(1)(lambda path, *_: read(path))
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


def split_lines(text: str, first_line: int = 1) -> list[Line]:
    """The number and the fields of each line that is not blank."""
    numbered = enumerate(map(str.split, text.translate(_SEPARATORS).splitlines()), first_line)
    return [line for line in numbered if line[1]]


def split_rows(text: str, name: object) -> list[Line]:
    """`split_lines`, for rows of no fixed width, in which a decimal comma would go unnoticed."""
    if (comma := re.search(r"\d,\d", text)) and re.search(r'\d"?[; \t]+"?-?\d', text):
        line = text.count("\n", 0, comma.start()) + 1
        raise InputError(f"{name}, line {line}: decimals take a point, not a comma.")
    return split_lines(text)


def parse_rows(lines: list[Line], name: object, columns: str, has_commas: bool) -> Floats:
    """A table with a number for each word of `columns`. There may be no lines."""
    width = len(columns.split())
    if (table := _numbers([fields for _, fields in lines], width)) is not None:
        return table
    number, fields = next(line for line in lines if _numbers([line[1]], width) is None)
    hint = " Decimals take a point, not a comma." if has_commas and len(fields) > width else ""
    raise InputError(
        f"{name}, line {number}: expected {width} numbers ({columns}), "
        f"found {_quote(fields)}.{hint}"
    )


def _numbers(rows: list[list[str]], width: int) -> Floats | None:
    if set(map(len, rows)) <= {width}:
        with suppress(ValueError):
            return np.fromiter(map(float, chain(*rows)), np.float64).reshape(-1, width)
    return None


def parse_counted_rows(
    text: str, name: object, columns: str, max_rows: int
) -> tuple[Floats, list[int]]:
    """A count line, then that many rows with a number for each word of `columns`.

    Returns the table and the line number of each row. Blank lines are skipped.
    """
    lines = split_lines(text)
    if not lines:
        raise InputError(f"{name}: the file is empty. An image with no boxes has the one line 0.")
    (count_line, count), *rows = lines
    if len(count) != 1 or not _is_number(count[0]):
        raise InputError(
            f"{name}, line {count_line}: expected the number of boxes, found {_quote(count)}."
        )
    check_count(len(rows), max_rows, str(name))
    table = parse_rows(rows, name, columns, has_commas="," in text)
    if float(count[0]) != len(rows):
        raise InputError(
            f"{name}, line {count_line}: the count line says {count[0]} boxes, "
            f"but {len(rows)} rows follow."
        )
    return table, [number for number, _ in rows]


def format_counted_rows(table: Floats) -> str:
    """The inverse of `parse_counted_rows`."""
    return f"{len(table)}\n{format_rows(table)}"


def format_rows(table: Floats) -> str:
    """A line for each row, with no digit lost."""
    rows = (" ".join(repr(value).removesuffix(".0") for value in row) for row in table.tolist())
    return "".join(f"{row}\n" for row in rows)


def _is_number(field: str) -> bool:
    return field.replace(".", "", 1).isdecimal()


def _quote(fields: list[str]) -> str:
    return repr(" ".join(fields)[:80])
