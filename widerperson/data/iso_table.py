"""A side table of each frame's ISO, for files that state none."""

import csv
import math
from pathlib import Path

from widerperson.data import aodraw, names
from widerperson.data.text import read_text
from widerperson.errors import InputError


def iso_key(name: str) -> str:
    """What a frame's file, its JPEG, its slices and a spreadsheet's copy of its name share.

    >>> iso_key("images/00000041.ARW"), iso_key("00000041__1280__0___980.npy"), iso_key("41")
    ('41', '41', '41')
    """
    return names.unpadded(aodraw.frame_stem(name.strip().replace("\\", "/"))).lower()


def read_iso_table(path: Path) -> dict[str, float]:
    """By `iso_key`, from a CSV of a name and an ISO on each line. The first may be a heading."""
    text = read_text(path)
    rows = csv.reader(text.splitlines(), delimiter=max(",;\t", key=text.count))
    lines = [(at, row) for at, row in enumerate(rows, start=1) if "".join(row).strip()]
    table: dict[str, float] = {}
    for at, row in lines:
        name, value, *rest = (cell.strip() for cell in [*row, ""])
        if at == lines[0][0] and "iso" in value.lower():
            continue
        iso = float(value) if value.replace(".", "", 1).isdecimal() else math.nan
        if not (name and iso > 0) or any(rest):
            raise InputError(
                f"{path}, line {at}: expected a frame's name and its ISO, as in 00000041.ARW,800; "
                f"found {', '.join(row)[:80]}."
            )
        if table.setdefault(iso_key(name), iso) != iso:
            raise InputError(f"{path}, line {at}: {name} already has another ISO.")
    if not table:
        raise InputError(f"{path}: lists no frames.")
    return table
