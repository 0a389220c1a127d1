"""Text files of numbers, as people save them."""

from pathlib import Path

import numpy as np

from widerperson.data import limits
from widerperson.data.model import Floats, check_count
from widerperson.errors import InputError

_SEPARATORS = str.maketrans(',;"', "   ")


def check_size(size_bytes: int, limit_bytes: int, name: object) -> None:
    if size_bytes > limit_bytes:
        raise InputError(
            f"{name}: {size_bytes / 2**20:,.0f} MiB is past the limit of "
            f"{limit_bytes // 2**20:,} MiB."
        )


def read_text(path: Path, limit_bytes: int = limits.MAX_TEXT_BYTES) -> str:
    if not path.is_file():
        raise InputError(f"{path}: no such file.")
    check_size(path.stat().st_size, limit_bytes, path)
    return decode(path.read_bytes(), path)


def decode(content: bytes, name: object) -> str:
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError(f"{name}, line {line}: not UTF-8 text. Save it as UTF-8.") from None


def parse_counted_rows(
    text: str, name: object, columns: str, max_rows: int
) -> tuple[Floats, list[int]]:
    """A count line, then that many rows with a number for each word of `columns`.

    Returns the table and the line number of each row. Blank lines are skipped.
    """
    lines = [
        (number, fields)
        for number, line in enumerate(text.translate(_SEPARATORS).splitlines(), start=1)
        if (fields := line.split())
    ]
    if not lines:
        raise InputError(f"{name}: the file is empty. An image with no boxes has the one line 0.")
    (count_line, count), *rows = lines
    if len(count) != 1 or not _is_number(count[0]):
        raise InputError(
            f"{name}, line {count_line}: expected the number of boxes, found {_quote(count)}."
        )
    check_count(len(rows), max_rows, str(name))

    width = len(columns.split())
    table = np.empty((len(rows), width))
    for row, (number, fields) in enumerate(rows):
        try:
            if len(fields) != width:
                raise ValueError
            table[row] = [float(field) for field in fields]
        except ValueError:
            hint = " Decimals take a point, not a comma." if len(fields) > width else ""
            raise InputError(
                f"{name}, line {number}: expected {width} numbers ({columns}), "
                f"found {_quote(fields)}.{hint if ',' in text else ''}"
            ) from None
    if float(count[0]) != len(rows):
        raise InputError(
            f"{name}, line {count_line}: the count line says {count[0]} boxes, "
            f"but {len(rows)} rows follow."
        )
    return table, [number for number, _ in rows]


def format_counted_rows(table: Floats) -> str:
    """The inverse of `parse_counted_rows`, with no digit lost."""
    rows = (" ".join(repr(value).removesuffix(".0") for value in row) for row in table.tolist())
    return "\n".join([str(len(table)), *rows, ""])


def _is_number(field: str) -> bool:
    return field.replace(".", "", 1).isdecimal()


def _quote(fields: list[str]) -> str:
    return repr(" ".join(fields)[:80])
