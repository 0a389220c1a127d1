"""The new annotations: a text file for each image, in the `bbGt` format of Dollár's toolbox."""

from pathlib import Path

import numpy as np

from widerperson.data.annotations import Role
from widerperson.data.boxes import boxes_xywh_to_xyxy, first_row, visible_fraction
from widerperson.data.formats.caltech import layout
from widerperson.data.formats.caltech.layout import AnnotatedFrame, Video
from widerperson.data.parsing.text import parse_rows, read_text, split_lines
from widerperson.errors import InputError

_HEADER = "% bbGt version=3"
_NUMBERS = "x y w h occluded xv yv wv hv ignore angle"


def frame_of(path: Path) -> tuple[Video, int] | None:
    """From `set06_V000_I00029.txt` or `set06_V000_I00029.jpg.txt`."""
    return layout.parse_frame(path.stem) if path.suffix.lower() == ".txt" else None


def begins_with_a_number(path: Path) -> bool:
    return read_text(path).lstrip()[:1].isdecimal()


def read_bbgt(path: Path) -> list[AnnotatedFrame]:
    """The file's one frame."""
    name = frame_of(path)
    assert name
    text = read_text(path)
    lines = split_lines(text)
    if not lines or "".join(lines[0][1]) != _HEADER.replace(" ", ""):
        raise InputError(f"{path}: Caltech's text annotations begin with the line {_HEADER}.")
    rows = lines[1:]

    def place(row: int) -> str:
        return f"{path}, line {rows[row][0]}"

    class_ids = layout.class_ids([fields[0] for _, fields in rows], place)
    after_label = [(number, fields[1:]) for number, fields in rows]
    table = parse_rows(after_label, path, _NUMBERS, has_commas="," in text)
    if (row := first_row(~np.isfinite(table))) is not None:
        raise InputError(f"{place(row)}: holds NaN or infinity.")
    # The official code reads integers, and MATLAB rounds a half away from zero.
    table = np.trunc(table + np.copysign(0.5, table)) + 0.0  # the sum turns -0 into 0
    whole, visible = table[:, :4], table[:, 5:9]
    occluded, flagged, angle = table[:, [4, 9, 10]].T
    if (row := first_row(angle % 360)) is not None:
        raise InputError(f"{place(row)}: the angle is {angle[row]:g}; boxes must be upright.")

    roles = layout.roles(class_ids)
    # A visible box equal to the whole one is the toolbox's way to say barely visible.
    visibility = np.select(
        [(occluded == 0) | ~visible.any(axis=1), (visible == whole).all(axis=1)],
        [1.0, 0.0],
        visible_fraction(visible, whole),
    )
    frame = AnnotatedFrame(
        *name,
        boxes_xyxy=boxes_xywh_to_xyxy(whole, place),
        class_ids=class_ids,
        roles=np.where((roles == Role.PERSON) & (flagged != 0), Role.IGNORE, roles),
        visibility=visibility,
    )
    return [frame]
