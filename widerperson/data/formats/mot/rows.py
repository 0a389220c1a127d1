"""MOTChallenge's rows: `frame id x y w h`, and then one to four more numbers."""

from typing import NamedTuple

import numpy as np

from widerperson.data.boxes import Floats, Ints, boxes_xywh_to_xyxy, first_row
from widerperson.data.parsing.text import parse_rows, split_rows
from widerperson.errors import InputError

LEAST_COLUMNS, _MOST_COLUMNS = 7, 10
MAX_FRAME = 10**6


class Rows(NamedTuple):
    frames: Ints  # from 1
    track_ids: Ints
    boxes_xyxy: Floats  # from 0, where the file counts from 1
    further: Floats  # the columns after the box


def format_frame(frame: int, detections: Floats) -> str:
    """From rows of `x1 y1 x2 y2 score`. A detection belongs to no track, which is -1."""
    return "".join(
        f"{frame},-1,{x1 + 1:.2f},{y1 + 1:.2f},{x2 - x1:.2f},{y2 - y1:.2f},{score:.6f},-1,-1,-1\n"
        for x1, y1, x2, y2, score in detections.tolist()
    )


def parse(text: str, name: object, further_columns: str) -> Rows:
    """All rows are as wide as the first. `further_columns` names four, for messages."""
    lines = split_rows(text, name)
    width = int(np.clip(len(lines[0][1]) if lines else 0, LEAST_COLUMNS, _MOST_COLUMNS))
    columns = f"frame id x y w h {further_columns}".split()[:width]
    table = parse_rows(lines, name, " ".join(columns), has_commas=False)

    def place_of(row: int) -> str:
        return f"{name}, line {lines[row][0]}"

    if (row := first_row(~np.isfinite(table))) is not None:
        raise InputError(f"{place_of(row)}: holds NaN or infinity.")
    frames = table[:, 0]
    if (row := first_row(frames != frames.round().clip(1, MAX_FRAME))) is not None:
        raise InputError(
            f"{place_of(row)}: the frame is {frames[row]:g}; frames count from 1 to {MAX_FRAME:,}."
        )
    boxes_xyxy = boxes_xywh_to_xyxy(table[:, 2:6] - [1, 1, 0, 0], place_of).round(9)
    return Rows(frames.astype(np.int64), table[:, 1].astype(np.int64), boxes_xyxy, table[:, 6:])
