"""A side table of each frame's ISO, for files that state none."""

import csv
import logging
import math
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from widerperson.data import aodraw, names
from widerperson.data.text import read_text
from widerperson.errors import InputError, some_of

log = logging.getLogger(__name__)

Key = tuple[str, str]  # a folder's name, which may be empty, and a frame's


def listed_isos(table: Path, files: Sequence[Path]) -> list[float | None]:
    """Each file's ISO, if the table has it. A name with a folder is for that folder's file only."""
    isos, keys = read_iso_table(table), [_key(file.as_posix()) for file in files]
    folder_of: dict[str, str] = {}
    for folder, name in (key for key in keys if key not in isos and ("", key[1]) in isos):
        if folder_of.setdefault(name, folder) != folder:
            raise InputError(
                f"{table}: {name} is in both {folder_of[name]} and {folder}. Give its folder too."
            )
    found = [isos.get((folder, name)) or isos.get(("", name)) for folder, name in keys]
    absent = [file.name for file, iso in zip(files, found, strict=True) if iso is None]
    if len(absent) == len(files):
        raise InputError(f"{table}: names none of the frames, which are such as {files[0]}.")
    if absent:
        log.warning("%s: has no ISO for %s.", table, some_of(absent))
    return found


def read_iso_table(path: Path) -> dict[Key, float]:
    """From a CSV of a name and an ISO on each line. The first may be a heading."""
    text = read_text(path)
    rows = csv.reader(text.splitlines(), delimiter=max(",;\t", key=text.count))
    lines = [(at, row) for at, row in enumerate(rows, start=1) if "".join(row).strip()]
    table: dict[Key, float] = {}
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
        if table.setdefault(_key(name), iso) != iso:
            raise InputError(f"{path}, line {at}: {name} already has another ISO.")
    if not table:
        raise InputError(f"{path}: lists no frames.")
    return table


def _key(name: str) -> Key:
    """What a frame's file, its JPEG, its slices and a spreadsheet's copy of its name share.

    >>> _key("images/00000041.ARW"), _key("images_slice_raw/00000041__1280__0___980.npy")
    (('images', '41'), ('images', '41'))
    """
    path = PurePosixPath(name.replace("\\", "/").lower())
    folder = aodraw.FRAMES if path.parent.name == aodraw.SLICES else path.parent.name
    return folder, names.unpadded(aodraw.frame_stem(path.name))
