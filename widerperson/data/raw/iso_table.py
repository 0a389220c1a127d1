"""A side table of each frame's ISO, for files that state none."""

import csv
import logging
import re
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from widerperson.data import names
from widerperson.data.formats import aodraw
from widerperson.data.parsing.text import read_text
from widerperson.errors import InputError, some_of

log = logging.getLogger(__name__)

_WHOLE = re.compile(r"([1-9]\d*)(\.00?)?")  # 12.800 may be 12,800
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
    """From a CSV of a name and an ISO on each line; or with a heading `ISO`, of any columns.

    The name is then the first of the others.
    """
    text = read_text(path)
    rows = csv.reader(text.splitlines(), delimiter=max(",;\t", key=text.count))
    lines = [
        (at, list(map(str.strip, row))) for at, row in enumerate(rows, 1) if "".join(row).strip()
    ]
    headings = [cell.lower() for cell in lines[0][1]] if lines else []
    column, width = (headings.index("iso"), len(headings)) if "iso" in headings else (1, 2)
    table: dict[Key, float] = {}
    for at, row in lines[1:] if "iso" in headings else lines:
        cells = row + [""] * width
        name, whole = cells[0 if column else 1], _WHOLE.fullmatch(cells[column])
        if not (name and whole) or any(cells[width:]):
            raise InputError(
                f"{path}, line {at}: expected a frame's name and its ISO in plain digits, as in "
                f"00000041.ARW,12800; found {', '.join(row)[:80]}."
            )
        iso = float(whole[1])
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
    path = PurePosixPath(names.composed(name).replace("\\", "/").lower())
    folder = aodraw.FRAMES if path.parent.name == aodraw.SLICES else path.parent.name
    return folder, names.unpadded(aodraw.frame_stem(path.name))
