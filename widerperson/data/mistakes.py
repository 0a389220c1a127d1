"""Refusing boxes that are well formed but cannot be what was meant: rows that were saved twice,
and numbers that only make sense when read in another way.
"""

import logging
from collections import Counter
from collections.abc import Iterator

import numpy as np

from widerperson.data import agreement, names
from widerperson.data.annotations import Annotations, Role
from widerperson.data.boxes import Bools, Floats, Ints, areas_px2, boxes_xyxy_to_xywh
from widerperson.data.detections import Detections
from widerperson.errors import InputError

log = logging.getLogger(__name__)

# Rounding and clipping make a real detector, or annotator, repeat the odd box. These are far past.
_MIN_REPEATED, _MIN_REPEATED_SHARE = 5, 0.25
_MIN_RESCORED, _MIN_RESCORED_SHARE = 20, 0.9  # for a box that comes again with another score
_MIN_CORNERS_WITHOUT_SIZES = 30

_AS_GIVEN = ""
_CORNERS = "the boxes are corners, x1 y1 x2 y2, where the format has x y width height"
_SIZES = "the boxes are x y width height, where the format has corners, x1 y1 x2 y2"
_CENTRES = "the boxes start with their centre, not their top left corner"
_SWAPPED = "x and y are swapped"
_FRACTIONS = "the boxes are fractions of the image's size, not pixels"
_RESIZED = "the boxes are in pixels of resized images, not of the originals"
_FILE_NUMBERS = 'the ids are the numbers in the files\' names, so each row needs a "file_name"'


def check_annotations(truth: Annotations) -> None:
    """Refuse people who are listed twice."""
    rows = np.flatnonzero(truth.roles == Role.PERSON)
    repeats = _Repeats(truth.image_index[rows], truth.boxes_xyxy[rows])
    if (row := repeats.suspect()) is not None:
        image = truth.images[truth.image_index[rows[row]]]
        raise InputError(
            f"{truth.source}: {repeats.count:,} of its {len(rows):,} people repeat another's box, "
            f"as in image {image.id}. Were the same annotations merged twice?"
        )


def check_against(truth: Annotations, found: Detections) -> None:
    """Refuse detections that are listed twice, or find the people only if read otherwise."""
    image_index = found.index_into(names.locate(found.image_ids, truth, found.source))
    _check_repeats(found, image_index)
    if len(found.scores) and 0 < found.boxes_xyxy.max() <= 2 < truth.boxes_xyxy.max(initial=0):
        raise InputError(f"{found.source}: it seems that {_FRACTIONS}. None reaches past 2.")
    if len(found.scores) >= _MIN_RESCORED and found.scores.min() == found.scores.max():
        log.warning(
            f"{found.source}: every score is {found.scores[0]:g}, as a tracker writes them. The MR "
            "needs scores that rank the detections, so it means little here."
        )
    hits, tried = _hits_by_reading(truth, found, image_index)
    reading, best = max(hits.items(), key=lambda item: item[1])
    # Chance can favour another reading for a poor detector, but not by this much.
    if best >= max(2 * hits[_AS_GIVEN] + np.clip(tried, 2, 5), tried / 5):
        # With no counts, which would let a leaderboard's entrant probe the held-out boxes.
        raise InputError(
            f"{found.source}: it seems that {reading}. Read so, over twice as many of the best "
            "detections lie on people."
        )


def check_corners(truth: Annotations) -> None:
    """Refuse `x2 y2` in place of a size: every box is then wider than its distance from x = 0."""
    xywh = boxes_xyxy_to_xywh(truth.boxes_xyxy)
    if len(xywh) < 2 or (xywh[:, 2:] < xywh[:, :2]).any(axis=1).mean() > 0.01:
        return
    if all(image.size_wh for image in truth.images):
        edges = 1 + np.array([image.size_wh for image in truth.images])[truth.image_index]
        leave, leave_as_corners = (
            int((ends > edges).any(axis=1).sum()) for ends in (truth.boxes_xyxy[:, 2:], xywh[:, 2:])
        )
        if leave >= max(2 * leave_as_corners + 2, len(xywh) / 4):
            raise InputError(
                f"{truth.source}: it seems that {_CORNERS}. {leave:,} of the {len(xywh):,} leave "
                f"their image, and {leave_as_corners:,} would as corners."
            )
    elif np.count_nonzero(np.unique(xywh, axis=0)[:, :2].all(axis=1)) >= _MIN_CORNERS_WITHOUT_SIZES:
        raise InputError(
            f"{truth.source}: it seems that {_CORNERS}. Each box's width is over its x, and its "
            "height over its y. If that is right, state every image's size, in a COCO file."
        )


class _Repeats:
    """The rows of an image that are equal. Boxes with no area, which are padding, do not count."""

    def __init__(self, image_index: Ints, boxes_xyxy: Floats, *others: Floats) -> None:
        # Rows are told apart by a 64-bit hash, which sorts far faster than they would.
        hashes = image_index.astype(np.uint64)
        for column in (*boxes_xyxy.T, *others):
            hashes ^= (column + 0.0).view(np.uint64)
            hashes *= np.uint64(0x9E3779B97F4A7C15)
            hashes ^= hashes >> np.uint64(29)
        rows = np.flatnonzero(areas_px2(boxes_xyxy) > 0)
        _, first, times = np.unique(hashes[rows], return_index=True, return_counts=True)
        self._rows, self._is_repeated = rows[first], times > 1
        self._images = image_index[self._rows]
        self.count = len(rows) - len(first)

    def widespread(self, least: int, least_share: float) -> int | None:
        """A repeated row, if this many of the distinct rows are repeated."""
        repeated = self._rows[self._is_repeated]
        is_widespread = len(repeated) >= max(least, least_share * len(self._rows))
        return int(repeated.min()) if is_widespread else None

    def suspect(self) -> int | None:
        """A repeated row, if there are many, or they are all that one image has."""
        distinct = np.bincount(self._images)
        is_doubled: Bools = (distinct >= _MIN_REPEATED) & (
            distinct == np.bincount(self._images, self._is_repeated)
        )
        if is_doubled.any():
            return int(self._rows[is_doubled[self._images]].min())
        if len(self._rows) > 1 and self._is_repeated.all():
            return int(self._rows.min())
        return self.widespread(_MIN_REPEATED, _MIN_REPEATED_SHARE)


def _check_repeats(found: Detections, image_index: Ints) -> None:
    repeats = _Repeats(image_index, found.boxes_xyxy)
    if not repeats.count:
        return
    exact = _Repeats(image_index, found.boxes_xyxy, found.scores)
    if (row := exact.suspect()) is not None:
        count, what = exact.count, "box and score"
        cause = "Were two runs joined, or some images given to two processes?"
    elif (row := repeats.widespread(_MIN_RESCORED, _MIN_RESCORED_SHARE)) is not None:
        count, what = repeats.count, "box"
        cause = "Were two runs joined, or several classes saved as one?"
    else:
        return
    raise InputError(
        f"{found.source}: {count:,} of its {len(found.scores):,} detections repeat another's "
        f"{what}, and would count as false. One that is there twice is {found.place_of(row)}. "
        f"{cause}"
    )


def _hits_by_reading(
    truth: Annotations, found: Detections, image_index: Ints
) -> tuple[Counter[str], int]:
    """How many people the confident detections lie on, and how many detections that was.

    An image's confident detections are its best, as many as it has people.
    """
    sampled = [
        (found.boxes_xyxy[rows[: len(people)]], people)
        for rows, people in agreement.sample(truth, image_index, found.scores)
    ]
    hits, everyone = Counter({_AS_GIVEN: 0}), sum(len(people) for _, people in sampled)
    for boxes, people in sampled:
        if 2 * hits[_AS_GIVEN] < everyone:  # past that, no other reading can find twice as many
            hits[_AS_GIVEN] += _hits(boxes, people)
    could_be_doubled = 2 * hits[_AS_GIVEN] < everyone
    for boxes, people in sampled if could_be_doubled else ():
        for reading, read in _readings(boxes):
            hits[reading] += _hits(read, people)
        hits[_RESIZED] += _hits_if_resized(boxes, people)
    if could_be_doubled and (by_file := _by_file_number(truth, found)) is not None:
        for rows, people in agreement.sample(truth, by_file, found.scores):
            hits[_FILE_NUMBERS] += _hits(found.boxes_xyxy[rows[: len(people)]], people)
    return hits, sum(len(boxes) for boxes, _ in sampled)


def _readings(boxes_xyxy: Floats) -> Iterator[tuple[str, Floats]]:
    start, end = boxes_xyxy[:, :2], boxes_xyxy[:, 2:]
    size = end - start
    yield _CORNERS, np.hstack([start, size])
    yield _SIZES, np.hstack([start, start + end])
    yield _CENTRES, np.hstack([start - size / 2, start + size / 2])
    yield _SWAPPED, boxes_xyxy[:, [1, 0, 3, 2]]


def _hits(boxes_xyxy: Floats, people_xyxy: Floats) -> int:
    return int(agreement.lies_on(boxes_xyxy, people_xyxy).any(axis=0).sum())


def _hits_if_resized(boxes_xyxy: Floats, people_xyxy: Floats) -> int:
    """At the best of the scales that put one of the first few boxes on somebody.

    That box is no evidence, so it is not counted.
    """
    first = boxes_xyxy[:3]
    scales = first @ people_xyxy.T / (first**2).sum(axis=1, keepdims=True).clip(1e-9)
    fitting = scales[agreement.lies_on(scales[..., None] * first[:, None], people_xyxy)]
    return max((_hits(scale * boxes_xyxy, people_xyxy) - 1 for scale in fitting[:9]), default=0)


def _by_file_number(truth: Annotations, found: Detections) -> Ints | None:
    """`image_index` if the ids are files' stems, as older Ultralytics has them; None if unfit."""
    stems = [names.key(image.file_name) for image in truth.images]
    positions = names.look_up([names.key(name) for name in found.image_ids], stems)
    return None if -1 in positions else found.index_into(positions)
