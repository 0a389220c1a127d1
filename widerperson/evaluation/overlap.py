"""Sizes and overlaps of `xyxy` boxes with continuous corners."""

import numpy as np

from widerperson.data import Floats, areas_px2

_TINY = np.finfo(np.float64).tiny  # a whole that is 0 has a part that is 0


def heights_px(boxes: Floats) -> Floats:
    """Rounded to 1e-6 px: `(y + 50) - y` can be a hair under 50, which is a subset's edge."""
    return np.round(boxes[:, 3] - boxes[:, 1], 6)


def iou(first: Floats, second: Floats) -> Floats:
    """Intersection over union, shape (n, m); 0 where neither box has an area."""
    shared = _intersections(first, second)
    return _ratio(shared, areas_px2(first)[:, None] + areas_px2(second) - shared)


def covered_fraction(first: Floats, second: Floats) -> Floats:
    """Intersection over the area of the first box, shape (n, m); 0 where that has no area."""
    return _ratio(_intersections(first, second), areas_px2(first)[:, None])


def _intersections(first: Floats, second: Floats) -> Floats:
    a, b = first.T[:, :, None], second.T.copy()[:, None]
    widths, heights = np.maximum(np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]), 0)
    return widths * heights


def _ratio(part: Floats, whole: Floats) -> Floats:
    return part / np.maximum(whole, _TINY)
