"""Arrays of boxes: their types, conversions and checks.

Boxes are float64 `xyxy` in pixels of the upright original image, exactly as the file gives them.
"""

from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from widerperson.data import limits
from widerperson.errors import InputError

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]
ImageId = int | str
Size = tuple[int, int]  # width and height, in pixels
# What a reader left out or had to decide: the count for each sentence, which goes in its `{}`.
Notes = Mapping[str, int]
Place = Callable[[int], str]  # names a row in a message, as in "a.txt, line 3"


def as_table(rows: ArrayLike, columns: str, place: str) -> Floats:
    """A user's rows, with a number for each word of `columns`. There may be none."""
    try:
        table, width = np.asarray(rows, dtype=np.float64), len(columns.split())
    except (TypeError, ValueError) as error:
        raise InputError(f"{place}: expected rows of {columns} ({error}).") from None
    if table.size and table.shape[1:] != (width,):
        raise InputError(f"{place}: expected rows of {columns}, found shape {table.shape}.")
    return table.reshape(-1, width)


def index_of_tables(tables: Sequence[Floats]) -> Ints:
    """For the rows of `tables` joined end to end, the table that each came from."""
    return np.repeat(np.arange(len(tables)), np.array([len(t) for t in tables], dtype=np.int64))


def group_rows(index: Ints, groups: int) -> list[Ints]:
    """For each value in `range(groups)`, the rows of `index` that hold it, ascending."""
    ends = np.cumsum(np.bincount(index, minlength=groups))[:groups].tolist()
    rows = np.argsort(index, kind="stable")
    return [rows[start:end] for start, end in pairwise([0, *ends])]


def check_count(boxes: int, limit: int, place: str) -> None:
    if boxes > limit:
        raise InputError(f"{place}: {boxes:,} boxes in one image; the limit is {limit:,}.")


def first_row(is_wrong: NDArray[Any]) -> int | None:
    """The first row with a true value, for a message."""
    return int(np.argwhere(is_wrong)[0, 0]) if is_wrong.any() else None


def refuse_rows(is_wrong: Bools, place_of: Place, fault: str, values: Any = None) -> None:
    """Raise for the first row with a true value. Its `values` go in the `{}` of `fault`."""
    if (row := first_row(is_wrong)) is not None:
        found = "" if values is None else " ".join(f"{n:g}" for n in np.ravel(values[row]))
        raise InputError(f"{place_of(row)}: {fault.replace('{}', found)}.")


def check_boxes(boxes_xyxy: Floats, place_of: Place) -> None:
    """Refuse NaN, absurd coordinates and swapped corners. A box of no width or height is fine."""
    absurd = f"the box {{}} holds NaN, infinity or a number past {limits.MAX_COORDINATE_PX:,.0f}"
    refuse_rows(~(np.abs(boxes_xyxy) <= limits.MAX_COORDINATE_PX), place_of, absurd, boxes_xyxy)
    x1, y1, x2, y2 = boxes_xyxy.T
    swapped = "the corners of {} are swapped. It looks like xywh; expected x1 y1 x2 y2"
    refuse_rows((x2 < x1) | (y2 < y1), place_of, swapped, boxes_xyxy)


def boxes_xywh_to_xyxy(boxes_xywh: Floats, place_of: Place) -> Floats:
    """Convert a file's boxes, refusing negative sizes and whatever `check_boxes` does."""
    negative = "the box {} has a negative size. Expected x y width height"
    refuse_rows(boxes_xywh[:, 2:] < 0, place_of, negative, boxes_xywh)
    check_boxes(boxes_xyxy := corners_of(boxes_xywh), place_of)
    return boxes_xyxy


def corners_of(boxes_xywh: Floats) -> Floats:
    """As `xyxy`, unchecked."""
    boxes_xyxy = boxes_xywh.copy()
    with np.errstate(invalid="ignore"):
        for axis in (0, 1):  # whole columns, as NumPy is slow on rows of two
            boxes_xyxy[:, 2 + axis] += boxes_xyxy[:, axis]
    return boxes_xyxy


def areas_px2(boxes_xyxy: Floats) -> Floats:
    return (boxes_xyxy[..., 2] - boxes_xyxy[..., 0]) * (boxes_xyxy[..., 3] - boxes_xyxy[..., 1])


def intersections_px2(a: Floats, b: Floats) -> Floats:
    """The area that each `xyxy` box shares with the one in its own row. The two broadcast."""
    widths = np.minimum(a[..., 2], b[..., 2]) - np.maximum(a[..., 0], b[..., 0])
    heights = np.minimum(a[..., 3], b[..., 3]) - np.maximum(a[..., 1], b[..., 1])
    return np.maximum(widths, 0) * np.maximum(heights, 0)


def boxes_xyxy_to_xywh(boxes_xyxy: Floats) -> Floats:
    """Sizes are rounded to 1e-9 px, so that 50 does not come back as 49.99999999999999."""
    return np.hstack([boxes_xyxy[:, :2], np.round(boxes_xyxy[:, 2:] - boxes_xyxy[:, :2], 9)])


def around_turned(boxes_xyxy: Floats, degrees: Floats) -> Floats:
    """The upright box round each, once that is turned about its centre.

    >>> around_turned(np.array([[0.0, 20, 60, 40]]), np.array([90.0]))
    array([[20.,  0., 40., 60.]])
    """
    turned = boxes_xyxy[is_turned := degrees % 180 != 0]
    centres, halves = (turned[:, 2:] + turned[:, :2]) / 2, (turned[:, 2:] - turned[:, :2]) / 2
    angles = np.radians(degrees[is_turned])[:, None]
    reach = np.abs(np.cos(angles)) * halves + np.abs(np.sin(angles)) * halves[:, ::-1]
    upright = boxes_xyxy.copy()
    upright[is_turned] = np.hstack([centres - reach, centres + reach]).round(6)
    return upright


def around_points(points_xy: ArrayLike) -> list[float]:
    """The `xyxy` box round a polygon, given as x, y, x, y and so on."""
    points = np.reshape(points_xy, (-1, 2))
    return [*points.min(axis=0).tolist(), *points.max(axis=0).tolist()]


def known_rows(boxes: Floats) -> dict[int, list[float]]:
    """By their row, the boxes that are not NaN."""
    rows = np.flatnonzero(~np.isnan(boxes[:, 0]))
    return dict(zip(rows.tolist(), boxes[rows].tolist(), strict=True))


def visible_fraction(visible_xywh: Floats, whole_xywh: Floats) -> Floats:
    """The ratio of the two boxes' areas, row by row; 0 where the whole has no area."""
    visible, whole = visible_xywh[:, 2:].prod(axis=1), whole_xywh[:, 2:].prod(axis=1)
    return np.divide(visible, whole, out=np.zeros(len(whole)), where=whole > 0)
