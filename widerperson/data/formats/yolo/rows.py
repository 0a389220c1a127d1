"""YOLO's rows: a class, and then a box's centre and size, or a polygon, as fractions."""

import numpy as np

from widerperson.data.boxes import Floats, Ints, Size, around_points, first_row
from widerperson.data.parsing.text import Line, format_rows, parse_rows
from widerperson.errors import InputError

BOX = "class cx cy w h"
_MAX_FRACTION = 10  # a whole body may reach far out of its image, but a pixel count further


def parse_boxes(lines: list[Line], name: object, size_wh: Size) -> tuple[Ints, Floats]:
    """Each line's class and its box, as `x y width height` in pixels.

    Boxes are rounded to 0.01 px. Six digits would otherwise make a person of 50 px, which is a
    subset's edge, one of 49.9998.
    """
    table = parse_rows([_as_box(line, name) for line in lines], name, BOX, has_commas=False)
    classes, centres, sizes = np.hsplit(table, [1, 3])
    faults = {
        "the class must be a whole number from 0": (classes < 0) | (classes.round() != classes),
        "the box must be fractions of the image's size, not pixels": ~(
            np.abs(table[:, 1:]) < _MAX_FRACTION
        ),
        "the box has a negative size": sizes < 0,
    }
    for fault, is_wrong in faults.items():
        if (row := first_row(is_wrong)) is not None:
            raise InputError(f"{name}, line {lines[row][0]}: {fault}.")
    boxes_xywh = np.hstack([centres - sizes / 2, sizes]) * np.tile(size_wh, 2)
    return classes[:, 0].clip(max=2**53).astype(np.int64), boxes_xywh.round(2) + 0.0


def format_boxes(table: Floats, size_wh: Size, class_id: int = 0) -> str:
    """From rows of `x1 y1 x2 y2` in pixels, which may end in a score."""
    starts, ends = np.hsplit(table[:, :4] / np.tile(size_wh, 2), 2)
    fractions = np.hstack([(starts + ends) / 2, ends - starts]).round(9)
    return format_rows(np.column_stack([np.full(len(table), class_id), fractions, table[:, 4:]]))


def is_polygon(fields: list[str]) -> bool:
    return len(fields) >= 7 and len(fields) % 2 == 1


def _as_box(line: Line, name: object) -> Line:
    number, fields = line
    if not is_polygon(fields):
        return line
    columns = "class" + " x y" * (len(fields) // 2)
    x1, y1, x2, y2 = around_points(parse_rows([line], name, columns, has_commas=False)[0, 1:])
    return number, [fields[0], *map(repr, [(x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, y2 - y1])]
