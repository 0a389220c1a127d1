"""Deciding, within one image, which detections are right.

A matcher gives, for each subset and detection (subsets, n), the row of the target that it found,
or else FALSE_POSITIVE or DROPPED.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from widerperson.data import Bools, Floats, Ints
from widerperson.evaluation.overlap import covered_fraction, iou

FALSE_POSITIVE, DROPPED = -1, -2
_BLOCK = 512  # detections compared at once, which bounds memory


@dataclass(frozen=True, eq=False)
class ImageBoxes:
    """What a matcher is given of one image. Boxes are `xyxy`."""

    detections: Floats  # (n, 4), in descending score
    counts: Bools  # (subsets, n); False for those that a subset leaves out beforehand
    is_target: Bools  # (subsets, m); the other boxes are ignored
    as_targets: Floats  # (m, 4), each box's shape in a subset where it is a target
    as_ignored: Floats  # (m, 4), and where it is not; only Caltech has the two differ
    min_overlap: float  # reaching it is enough
    first_on_a_tie: bool = False  # for `match_free_target`


def match_best_box(scene: ImageBoxes) -> Ints:
    """WiderPerson's rule: a detection belongs to the box of highest IoU, the first on a tie.

    That box may be ignored, which drops the detection, or already found, which makes it a false
    positive even if a free target also overlaps it.
    """
    found = np.where(scene.counts, FALSE_POSITIVE, DROPPED)
    best, overlap = best_overlaps(scene.detections, scene.as_targets)
    subsets, close = np.nonzero(scene.counts & (overlap >= scene.min_overlap))
    boxes = best[close]
    first = np.full(scene.is_target.shape, len(best))
    np.minimum.at(first, (subsets, boxes), close)
    on_target = np.where(first[subsets, boxes] == close, boxes, FALSE_POSITIVE)
    found[subsets, close] = np.where(scene.is_target[subsets, boxes], on_target, DROPPED)
    return found


def match_free_target(scene: ImageBoxes) -> Ints:
    """CityPersons' rule: a detection takes the free target of highest IoU, the last on a tie.

    Failing that, it is dropped if one ignored box covers half of it. CrowdHuman's rule is the
    same, with the first on a tie.
    """
    found = np.where(scene.counts, FALSE_POSITIVE, DROPPED)
    free, step = scene.is_target.copy(), 1 if scene.first_on_a_tie else -1
    for block in _blocks(len(scene.detections)):
        overlaps = iou(scene.detections[block], scene.as_targets)
        close = overlaps >= scene.min_overlap
        covered = covered_fraction(scene.detections[block], scene.as_ignored) >= scene.min_overlap
        for subset, rows in enumerate(found[:, block]):
            rows[covered[:, ~scene.is_target[subset]].any(axis=1)] = DROPPED
            hopeful = scene.counts[subset, block] & (close & free[subset]).any(axis=1)
            for at in np.flatnonzero(hopeful):
                choices = np.flatnonzero(close[at] & free[subset])[::step]
                if len(choices):
                    rows[at] = choices[overlaps[at, choices].argmax()]
                    free[subset, rows[at]] = False
    return found


def best_overlaps(boxes: Floats, others: Floats) -> tuple[Ints, Floats]:
    """For each box, the first of `others` with the highest IoU, and that IoU; 0 with no others."""
    best, overlap = np.zeros(len(boxes), dtype=np.int64), np.zeros(len(boxes))
    for block in _blocks(len(boxes) if len(others) else 0):
        overlaps = iou(boxes[block], others)
        best[block], overlap[block] = overlaps.argmax(axis=1), overlaps.max(axis=1)
    return best, overlap


def _blocks(count: int) -> Iterator[slice]:
    return (slice(start, start + _BLOCK) for start in range(0, count, _BLOCK))
