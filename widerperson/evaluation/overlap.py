"""Sizes and overlaps of `xyxy` boxes with continuous corners."""

from collections.abc import Iterator

import numpy as np

from widerperson.data import Floats, Ints, areas_px2
from widerperson.data.boxes import intersections_px2

_PAIRS_AT_ONCE = 2**14  # which bounds memory, and stays in the cache
_TINY = np.finfo(np.float64).tiny  # a whole that is 0 has a part that is 0


def heights_px(boxes: Floats) -> Floats:
    """Rounded to 1e-6 px: `(y + 50) - y` can be a hair under 50, which is a subset's edge."""
    return np.round(boxes[:, 3] - boxes[:, 1], 6)


def iou(first: Floats, second: Floats) -> Floats:
    """Intersection over union, shape (n, m); 0 where neither box has an area."""
    return paired_iou(first[:, None], second)


def covered_fraction(first: Floats, second: Floats) -> Floats:
    """Intersection over the area of the first box, shape (n, m); 0 where that has no area."""
    return paired_cover(first[:, None], second)


def paired_iou(first: Floats, second: Floats) -> Floats:
    """`iou` of each box with the one in its own row."""
    shared = intersections_px2(first, second)
    return shared / np.maximum(areas_px2(first) + areas_px2(second) - shared, _TINY)


def paired_cover(first: Floats, second: Floats) -> Floats:
    """`covered_fraction` of each box by the one in its own row."""
    return intersections_px2(first, second) / np.maximum(areas_px2(first), _TINY)


def near_pairs(
    first: Floats, first_images: Ints, second: Floats, second_images: Ints
) -> Iterator[tuple[Ints, Ints]]:
    """Blocks of rows of `first` and of `second`, among which is every pair that overlaps.

    Within an image the rows of `first` ascend, and one's pairs are all in one block. The images are
    laid side by side on one axis, on which a box can only meet a short run of the others.
    """
    spacing = 4 + 2 * max(np.abs(each[:, ::2]).max(initial=0) for each in (first, second))
    by_image = np.argsort(first_images, kind="stable")  # so that a block stays in the cache
    own = (first[:, ::2] + spacing * first_images[:, None]).take(by_image, axis=0)
    others = second[:, ::2] + spacing * second_images[:, None]
    order = np.argsort(others[:, 0])
    starts = np.searchsorted(np.maximum.accumulate(others[order, 1]), own[:, 0] - 1)  # for rounding
    counts = np.searchsorted(others[order, 0], own[:, 1] + 1) - starts
    blocks = np.cumsum(counts) // _PAIRS_AT_ONCE
    for rows in np.split(np.arange(len(first)), np.flatnonzero(np.diff(blocks)) + 1):
        shifts = starts[rows] - (np.cumsum(counts[rows]) - counts[rows])
        places = np.repeat(shifts, counts[rows])
        yield np.repeat(by_image[rows], counts[rows]), order[places + np.arange(len(places))]
