"""The one check of what was read, in whatever format. It refuses boxes that are well formed but
cannot be what was meant: rows that were saved twice, and numbers in another convention.
"""

from collections import Counter

import numpy as np

from widerperson.data import agreement, limits, names
from widerperson.data.annotations import Annotations, Role
from widerperson.data.boxes import (
    Floats,
    Ints,
    areas_px2,
    check_count,
    first_row,
    intersections_px2,
)
from widerperson.data.detections import Detections
from widerperson.errors import InputError

_MIN_REPEATED = 5  # rounding and clipping make a real detector, or annotator, repeat the odd box
_MIN_CORNERS_WITHOUT_SIZES = 30
_CORNERS = "the boxes are corners, x1 y1 x2 y2, where the format has x y width height"


def check_annotations(truth: Annotations) -> None:
    names.check_distinct([image.id for image in truth.images], truth.source)
    counts = np.bincount(truth.image_index, minlength=1)
    place = f"{truth.source}, image {truth.images[counts.argmax()].id}"
    check_count(int(counts.max()), limits.MAX_ANNOTATIONS_PER_IMAGE, place)
    people = np.flatnonzero(truth.roles == Role.PERSON)
    boxes_xyxy = truth.boxes_xyxy.take(people, 0)
    count, row = _repeats(truth.image_index[people], boxes_xyxy, least_share=0.25)
    if row is not None:
        raise InputError(
            f"{truth.source}: {count:,} of its {len(people):,} people repeat another's box, "
            f"as in image {truth.images[truth.image_index[people[row]]].id}. Were the same "
            "annotations merged twice?"
        )
    if truth.format in ("coco", "crowdhuman", "mot") and _are_corners(truth):
        raise InputError(
            f"{truth.source}: it seems that {_CORNERS}. Each box's width is over its x, and its "
            "height over its y. If that is right, state sizes for the images that hold the boxes."
        )
    if truth.visible_xyxy is not None and _lie_apart(truth.visible_xyxy[people], boxes_xyxy):
        raise InputError(
            f"{truth.source}: most of its visible boxes lie outside their person's whole box. "
            "Each must be x y width height, in pixels of the image."
        )


def check_against(truth: Annotations, found: Detections) -> None:
    """Refuse detections that are listed twice, or find the people only if read otherwise."""
    image_index = found.index_into(names.locate(found.image_ids, truth, found.source))
    count, row = _repeats(image_index, found.boxes_xyxy, least_share=0.5)
    if row is not None:
        raise InputError(
            f"{found.source}: {count:,} of its {len(found.scores):,} detections repeat "
            f"another's box, and would count as false. One is {found.place_of(row)}. Were two "
            "runs joined, some images given to two processes, or several classes saved as one?"
        )
    if cause := _other_convention(truth, found, image_index):
        # With no counts, which would let a leaderboard's entrant probe the held-out boxes.
        raise InputError(f"{found.source}: it seems that {cause}. Read so, far more lie on people.")


def _repeats(image_index: Ints, boxes_xyxy: Floats, least_share: float) -> tuple[int, int | None]:
    """How many rows repeat a box; and one, if all of an image's do, or `least_share` of the boxes.

    Boxes with no area, which are padding, do not count.
    """
    hashes = image_index.astype(np.uint64)  # which sort far faster than rows would
    for column in boxes_xyxy.T:
        hashes = (hashes ^ (column + 0.0).view(np.uint64)) * np.uint64(0x9E3779B97F4A7C15)
        hashes ^= hashes >> np.uint64(29)
    has_area = areas_px2(boxes_xyxy) > 0
    ordered = np.sort(hashes[has_area])
    if not len(again := ordered[1:][ordered[1:] == ordered[:-1]]):
        return 0, None
    is_repeated = again.take(np.searchsorted(again, hashes), mode="clip") == hashes
    distinct = len(ordered) - len(again)
    if len(np.unique(again)) < max(2, min(_MIN_REPEATED, distinct), least_share * distinct):
        boxes, repeated = (np.bincount(image_index, each) for each in (has_area, is_repeated))
        rows = np.flatnonzero(is_repeated & (boxes == repeated)[image_index])
        distinct_rows = rows[np.unique(hashes[rows], return_index=True)[1]]
        counts = np.bincount(image_index[distinct_rows], minlength=len(boxes))
        is_repeated &= (counts >= _MIN_REPEATED)[image_index]
    return len(again), first_row(is_repeated)


def _are_corners(truth: Annotations) -> bool:
    """With `x2 y2` in place of a size, every box is wider than its distance from x = 0."""
    starts, ends = np.hsplit(truth.boxes_xyxy, 2)
    x1, y1, x2, y2 = truth.boxes_xyxy.T
    if len(starts) < 2 or ((x2 - x1 < x1) | (y2 - y1 < y1)).mean() > 0.01:
        return False
    if not all(image.size_wh for image in truth.images):
        distinct = np.unique(truth.boxes_xyxy[starts.all(axis=1)], axis=0)
        return len(distinct) >= _MIN_CORNERS_WITHOUT_SIZES
    as_corners = truth.leave_their_image(np.hstack([starts, ends - starts])).sum()
    leave = truth.leave_their_image(truth.boxes_xyxy).sum()
    return bool(leave >= max(2 * as_corners + 2, len(starts) / 4))


def _lie_apart(visible_xyxy: Floats, whole_xyxy: Floats) -> bool:
    """Whether most of the visible boxes that have an area are under half inside the whole ones."""
    inside, areas = intersections_px2(visible_xyxy, whole_xyxy), areas_px2(visible_xyxy)
    return bool(np.sum(2 * inside < areas) > np.sum(areas > 0) / 2)


def _other_convention(truth: Annotations, found: Detections, image_index: Ints) -> str | None:
    """One in which over twice as many of the confident detections lie on people."""
    if len(found.scores) and 0 < found.boxes_xyxy.max() <= 2 < truth.boxes_xyxy.max(initial=0):
        return "the boxes are fractions of the image's size, not pixels"
    sampled = _confident(truth, found, image_index)
    as_given, everyone = 0, sum(len(people) for _, people in sampled)
    for each in sampled:
        if 2 * (as_given := as_given + _hits(*each)) >= everyone:  # which nothing can double
            return None
    hits: Counter[str] = Counter()
    for boxes, people in sampled:
        hits.update(_hits_by_convention(boxes, people))
    stems = [names.key(image.file_name) for image in truth.images]  # older Ultralytics' ids
    if -1 not in (positions := names.look_up(list(map(names.key, found.image_ids)), stems)):
        cause = 'the ids are the numbers in the files\' names, so each row needs a "file_name"'
        hits[cause] = sum(_hits(*e) for e in _confident(truth, found, found.index_into(positions)))
    # Chance can favour another convention for a poor detector, but not by this much.
    tried = sum(len(boxes) for boxes, _ in sampled)
    least = max(2 * as_given + np.clip(tried, 2, 5), tried / 5)
    return next((cause for cause, count in hits.most_common(1) if count >= least), None)


def _confident(truth: Annotations, found: Detections, index: Ints) -> list[tuple[Floats, Floats]]:
    """For a sample of the images: as many of the best detections as there are people, and those."""
    sampled = agreement.sample(truth, index, found.scores)
    return [(found.boxes_xyxy[rows[: len(people)]], people) for rows, people in sampled]


def _hits_by_convention(boxes_xyxy: Floats, people_xyxy: Floats) -> dict[str, int]:
    start, end = np.hsplit(boxes_xyxy, 2)
    size, first = end - start, boxes_xyxy[:3]
    conventions = {
        _CORNERS: [start, size],
        "the boxes are x y width height, where the format has x1 y1 x2 y2": [start, start + end],
        "the boxes start with their centre, not their corner": [start - size / 2, end - size / 2],
        "x and y are swapped": [start[:, ::-1], end[:, ::-1]],
    }
    hits = {cause: _hits(np.hstack(read), people_xyxy) for cause, read in conventions.items()}
    # The scales that put one of the first boxes on somebody. That box is then no evidence.
    scales = first @ people_xyxy.T / (first**2).sum(axis=1, keepdims=True).clip(1e-9)
    fitting = scales[agreement.lies_on(scales[..., None] * first[:, None], people_xyxy)]
    resized = max((_hits(scale * boxes_xyxy, people_xyxy) - 1 for scale in fitting[:9]), default=0)
    return hits | {"the boxes are in pixels of resized images, not of the originals": resized}


def _hits(boxes_xyxy: Floats, people_xyxy: Floats) -> int:
    return int(agreement.lies_on(boxes_xyxy, people_xyxy).any(axis=0).sum())
