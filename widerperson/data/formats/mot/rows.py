"""MOTChallenge's rows: `frame id x y w h`, and then one to four more numbers."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from widerperson.data import names
from widerperson.data.boxes import Floats, Ints, boxes_xywh_to_xyxy, refuse_rows
from widerperson.data.parsing.text import parse_rows, split_rows

LEAST_COLUMNS, _MOST_COLUMNS = 7, 10
MAX_FRAME = 10**6


class Rows(NamedTuple):
    frames: Ints
    track_ids: Ints
    boxes_xyxy: Floats  # from 0
    further: Floats  # the columns after the box


def video_of(sequence: str) -> str:
    """MOT17 has each video three times, named for a detector whose output lies with it."""
    return re.sub("-(DPM|FRCNN|SDP)$", "", sequence)


def frame_numbers(pictures: Sequence[str], counts_from_0: bool) -> list[int]:
    """The numbers that name the pictures, or else their positions from 1.

    >>> frame_numbers(["5.jpg", "9.jpg"], False), frame_numbers(["0.jpg", "1.jpg"], False)
    ([5, 9], [1, 2])
    """
    numbers = [int(stem) for stem in map(names.stem, pictures) if stem.isdecimal()]
    is_named = len(set(numbers)) == len(pictures) and (counts_from_0 or 0 not in numbers)
    return numbers if is_named else list(range(1, len(pictures) + 1))


def format_frame(frame: int, detections: Floats) -> str:
    """From rows of `x1 y1 x2 y2 score`. A detection belongs to no track, which is -1."""
    return "".join(
        f"{frame},-1,{x1 + 1:.2f},{y1 + 1:.2f},{x2 - x1:.2f},{y2 - y1:.2f},{score:.6f},-1,-1,-1\n"
        for x1, y1, x2, y2, score in detections.tolist()
    )


def parse(text: str, name: object, further_columns: str, first_px: int = 1) -> Rows:
    """All rows are as wide as the first. `further_columns` names four, for messages."""
    lines = list(split_rows(text, name))
    width = int(np.clip(len(lines[0][1]) if lines else 0, LEAST_COLUMNS, _MOST_COLUMNS))
    columns = f"frame id x y w h {further_columns}".split()[:width]
    table, place_of = parse_rows(lines, name, " ".join(columns))
    refuse_rows(~np.isfinite(table), place_of, "holds NaN or infinity")
    frames, fault = table[:, 0], f"the frame is {{}}; frames count from 1 to {MAX_FRAME:,}"
    refuse_rows(frames != frames.round().clip(0, MAX_FRAME), place_of, fault, frames)
    boxes_xyxy = boxes_xywh_to_xyxy(table[:, 2:6] - [first_px, first_px, 0, 0], place_of).round(9)
    return Rows(frames.astype(np.int64), table[:, 1].astype(np.int64), boxes_xyxy, table[:, 6:])
