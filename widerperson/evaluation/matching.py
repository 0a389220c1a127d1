"""Deciding, within one image, which detections are right.

A matcher takes detections in descending score (n, 4), annotated boxes (m, 4), and for each subset
which of those are targets (subsets, m); the rest are ignored. It gives each detection's Outcome in
each subset (subsets, n).
"""

from collections.abc import Iterator
from enum import IntEnum

import numpy as np

from widerperson.data.model import Bools, Floats, Ints
from widerperson.evaluation.overlap import covered_fraction, iou

MIN_OVERLAP = 0.5  # reaching it is enough
_BLOCK = 512  # detections compared at once, which bounds memory


class Outcome(IntEnum):
    FALSE_POSITIVE = 0
    TRUE_POSITIVE = 1
    DROPPED = 2


def match_best_box(detections: Floats, boxes: Floats, is_target: Bools, counts: Bools) -> Ints:
    """WiderPerson's rule: a detection belongs to the box of highest IoU, the first on a tie.

    That box may be ignored, which drops the detection, or already found, which makes it a false
    positive even if a free target also overlaps it. `counts` (subsets, n) is False for detections
    that a subset leaves out beforehand.
    """
    outcomes = np.where(counts, Outcome.FALSE_POSITIVE, Outcome.DROPPED)
    if len(boxes) == 0:
        return outcomes
    best = np.full(len(detections), -1)
    for block in _blocks(len(detections)):
        overlaps = iou(detections[block], boxes)
        best[block] = np.where(overlaps.max(axis=1) >= MIN_OVERLAP, overlaps.argmax(axis=1), -1)
    for outcome, targets, counted in zip(outcomes, is_target, counts, strict=True):
        matched = np.flatnonzero(counted & (best >= 0))
        outcome[matched[np.unique(best[matched], return_index=True)[1]]] = Outcome.TRUE_POSITIVE
        outcome[matched[~targets[best[matched]]]] = Outcome.DROPPED
    return outcomes


def match_free_target(detections: Floats, boxes: Floats, is_target: Bools, counts: Bools) -> Ints:
    """CityPersons' rule: a detection takes the free target of highest IoU, the last on a tie.

    Failing that, it is dropped if one ignored box covers half of it. `counts` is as above.
    """
    outcomes = np.where(counts, Outcome.FALSE_POSITIVE, Outcome.DROPPED)
    free = is_target.copy()
    for block in _blocks(len(detections)):
        overlaps = iou(detections[block], boxes)
        close = overlaps >= MIN_OVERLAP
        covered = covered_fraction(detections[block], boxes) >= MIN_OVERLAP
        for subset, outcome in enumerate(outcomes[:, block]):
            outcome[covered[:, ~is_target[subset]].any(axis=1)] = Outcome.DROPPED
            for row in np.flatnonzero(counts[subset, block] & (close & free[subset]).any(axis=1)):
                last_first = np.flatnonzero(close[row] & free[subset])[::-1]
                if len(last_first):
                    free[subset, last_first[overlaps[row, last_first].argmax()]] = False
                    outcome[row] = Outcome.TRUE_POSITIVE
    return outcomes


def _blocks(count: int) -> Iterator[slice]:
    return (slice(start, start + _BLOCK) for start in range(0, count, _BLOCK))
