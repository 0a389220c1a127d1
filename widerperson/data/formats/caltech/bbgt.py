"""The new annotations: a text file for each image, in the `bbGt` format of Dollár's toolbox."""

from pathlib import Path

import numpy as np

from widerperson.data.boxes import boxes_xywh_to_xyxy, refuse_rows, visible_fraction
from widerperson.data.formats.caltech import layout
from widerperson.data.formats.caltech.layout import Frame, Tables
from widerperson.data.parsing.text import parse_rows, read_text, split_lines
from widerperson.errors import InputError

_HEADER = "% bbGt version=3"
_NUMBERS = "x y w h occluded xv yv wv hv ignore angle"


def frame_of(path: Path) -> Frame | None:
    """From `set06_V000_I00029.txt` or `set06_V000_I00029.jpg.txt`."""
    return layout.parse_frame(path.stem) if path.suffix.lower() == ".txt" else None


def read_bbgt(path: Path) -> Tables:
    """The file's one frame, which has no tracks."""
    frame = frame_of(path)
    assert frame
    lines = list(split_lines(read_text(path)))
    if not lines or "".join(lines[0][1]) != _HEADER.replace(" ", ""):
        raise InputError(f"{path}: Caltech's text annotations begin with the line {_HEADER}.")
    table, place_of = parse_rows(((line, row[1:]) for line, row in lines[1:]), path, _NUMBERS)
    class_ids = layout.class_ids([row[0] for _, row in lines[1:]], place_of)
    refuse_rows(~np.isfinite(table), place_of, "holds NaN or infinity")
    # The official code reads integers, and MATLAB rounds a half away from zero.
    table = np.trunc(table + np.copysign(0.5, table)) + 0.0  # the sum turns -0 into 0
    whole, visible = table[:, :4], table[:, 5:9]
    occluded, flagged, angle = table[:, [4, 9, 10]].T
    refuse_rows(angle % 360 != 0, place_of, "the angle is {}; boxes must be upright", angle)
    # A visible box equal to the whole one is the toolbox's way to say barely visible.
    visibility = np.select(
        [(occluded == 0) | ~visible.any(axis=1), (visible == whole).all(axis=1)],
        [1.0, 0.0],
        visible_fraction(visible, whole),
    )
    boxes_xyxy, tracks = boxes_xywh_to_xyxy(whole, place_of), np.zeros(len(table))
    seen = layout.visible_boxes(whole, visible, occluded)
    return {frame: np.column_stack([boxes_xyxy, class_ids, visibility, flagged, tracks, seen])}
