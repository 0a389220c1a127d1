"""YOLO's rows: a class, and then a box's centre and size, or a polygon, as fractions.

A box may be followed by keypoints. Then come a detection's score, and a tracked object's number.
"""

from array import array
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from widerperson.data.boxes import Floats, Ints, Place, Size, corners_of, refuse_rows
from widerperson.data.parsing.text import format_rows, parse_rows, split_rows

_BOX = "class cx cy w h"
_MAX_FRACTION = 10  # a whole body may reach far out of its image, but a pixel count further
_NO_CLASS = "the class must be a whole number from 0"
_PIXELS = "the box must be fractions, not pixels"
_NO_SCORE = "ends in no score, so there is no curve. Save the detections with save_conf=True"
_NO_SHAPE = f"expected 5 numbers ({_BOX}), or those and keypoints, or a class and a polygon"
_A_SCORE = f"has a number after {_BOX}. If that is a score, these are detections, which come second"


class Rows(NamedTuple):
    file_index: Ints
    classes: Ints
    boxes_xyxy: Floats  # in pixels
    scores: Floats
    place_of: Place


def parse(
    texts: Iterable[tuple[str, str]],
    sizes_wh: Sequence[Size],
    has_scores: bool = False,
    has_keypoints: bool = False,
) -> Rows:
    """The rows of all files at once, from each one's name and text and the size of its image.

    Boxes are rounded to 0.01 px. Six digits would otherwise make a person of 50 px, which is a
    subset's edge, one of 49.9998.
    """
    files, numbers, (file_index, lines, widths) = _numbers(texts)

    def place_of(row: int) -> str:
        return f"{files[file_index[row]]}, line {lines[row]}"

    refuse_rows(widths < 5, place_of, _NO_SHAPE)
    starts = widths.cumsum() - widths
    last = numbers[starts + widths - 1]
    if has_scores:
        widths = widths - ((widths > 6) & (last == last.round()) & (last > 0))  # less a track's
    table, scores = numbers[starts[:, None] + np.arange(5)], numbers[starts + widths - 1]
    if has_scores:
        refuse_rows((widths == 5) | ~((scores >= 0) & (scores <= 1)), place_of, _NO_SCORE)
    else:
        refuse_rows((widths == 6) & (last != last.round()), place_of, _A_SCORE)
    for width in [] if has_keypoints else np.unique(widths[widths > 6]).tolist():
        is_own = widths == width
        shapes = numbers[starts[is_own, None] + np.arange(1, width - has_scores)]
        step = _numbers_per_keypoint(shapes, is_usual=2 * len(shapes) > np.sum(widths > 6))
        is_uneven = (shapes.shape[1] - 4) % (step or 2) > 0
        refuse_rows(is_own & is_uneven, place_of, _NO_SCORE if has_scores else _NO_SHAPE)
        if not step:
            points = shapes.reshape(len(shapes), -1, 2)
            low, high = points.min(axis=1), points.max(axis=1)
            table[is_own, 1:] = np.hstack([(low + high) / 2, high - low])
    classes, centres, sizes = np.hsplit(table, [1, 3])
    refuse_rows(classes != classes.round().clip(0, 2**53), place_of, _NO_CLASS)
    refuse_rows(~(np.abs(table[:, 1:]) < _MAX_FRACTION), place_of, _PIXELS)
    refuse_rows(sizes < 0, place_of, "the box has a negative size")
    scale = np.tile(sizes_wh, 2).reshape(-1, 4)[file_index]
    boxes_xyxy = corners_of((np.hstack([centres - sizes / 2, sizes]) * scale).round(2) + 0.0)
    return Rows(file_index, classes[:, 0].astype(np.int64), boxes_xyxy, scores, place_of)


def format_boxes(table: Floats, size_wh: Size, class_id: int = 0) -> str:
    """From rows of `x1 y1 x2 y2` in pixels, which may end in a score."""
    starts, ends = np.hsplit(table[:, :4] / np.tile(size_wh, 2), 2)
    fractions = np.hstack([(starts + ends) / 2, ends - starts]).round(9)
    return format_rows(np.column_stack([np.full(len(table), class_id), fractions, table[:, 4:]]))


def _numbers(texts: Iterable[tuple[str, str]]) -> tuple[list[str], Floats, Ints]:
    """The files' names, all their numbers, and each row's file, line and count of numbers."""
    files, numbers, rows = [], array("d"), array("q")
    for at, (file, text) in enumerate(texts):
        files.append(file)
        for line, fields in split_rows(text, file):
            try:
                numbers.extend(map(float, fields))
            except ValueError:
                parse_rows([(line, fields)], file, _BOX)  # names the fault
            rows.extend((at, line, len(fields)))
    return files, np.asarray(numbers), np.asarray(rows).reshape(-1, 3).T


def _numbers_per_keypoint(shapes: Floats, is_usual: bool) -> int | None:
    """3 or 2 if these rows, less their class, are boxes with keypoints; None for polygons.

    Keypoints come with flags of 0, 1 or 2. Or else a dataset's rows are usually of this length, and
    their points lie in the box, both above and below its centre.
    """
    centres, sizes, rest = shapes[:, None, :2], shapes[:, None, 2:4], shapes[:, 4:]
    if np.isin(rest[:, 2::3], (0, 1, 2)).all() and 2 in rest[:, 2::3]:
        return 3
    for step in (3, 2):
        if is_usual and (count := rest.shape[1] // step) >= 4:
            points = rest[:, : count * step].reshape(len(rest), count, step)[..., :2]
            is_stated = np.asarray(points.any(axis=2))  # one that is not labelled is 0 0
            offsets = (points - centres) / sizes.clip(1e-9) * is_stated[..., None]
            heights = offsets[is_stated.any(axis=1), :, 1]
            spans = (heights.min(axis=1) < -0.1) & (heights.max(axis=1) > 0.1)
            if 2 * spans.sum() >= len(spans) and (np.abs(offsets) < 0.6).all(axis=2).mean() > 0.9:
                return step
    return None
