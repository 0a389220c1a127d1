"""Deciding which detections are right, for all the images of a split at once.

A matcher gives, for each subset and detection (subsets, n), the row of the target that it found,
or else FALSE_POSITIVE or DROPPED.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from widerperson.data import Bools, Floats, Ints
from widerperson.evaluation.overlap import iou, near_pairs, paired_cover, paired_iou

FALSE_POSITIVE, DROPPED = -1, -2
_BLOCK = 512  # detections compared at once, which bounds memory


@dataclass(frozen=True, eq=False)
class SplitBoxes:
    """What a matcher is given. Boxes are `xyxy`."""

    detections: Floats  # (n, 4), in descending score
    detection_images: Ints  # (n,)
    counts: Bools  # (subsets, n); False for those that a subset leaves out beforehand
    images: Ints  # (m,), of the annotated boxes
    is_target: Bools  # (subsets, m); the other boxes are ignored
    as_targets: Floats  # (m, 4), each box's shape in a subset where it is a target
    as_ignored: Floats  # (m, 4), and where it is not; only Caltech has the two differ
    min_overlap: float  # above 0; reaching it is enough
    first_on_a_tie: bool = False  # for `match_free_target`

    def close_pairs(self, first_on_a_tie: bool) -> Iterator[tuple[Ints, Ints]]:
        """Blocks of detections and the boxes that they overlap enough, each one's best first."""
        for ranks, rows in self._near(self.as_targets):
            overlaps = paired_iou(self.detections.take(ranks, 0), self.as_targets.take(rows, 0))
            is_close = overlaps >= self.min_overlap
            ranks, rows, overlaps = ranks[is_close], rows[is_close], overlaps[is_close]
            order = np.lexsort((rows if first_on_a_tie else -rows, -overlaps, ranks))
            yield ranks[order], rows[order]

    def covered_pairs(self) -> Iterator[tuple[Ints, Ints]]:
        """Blocks of detections and the boxes that would cover enough of them, if ignored."""
        for ranks, rows in self._near(self.as_ignored):
            shares = paired_cover(self.detections.take(ranks, 0), self.as_ignored.take(rows, 0))
            yield ranks[shares >= self.min_overlap], rows[shares >= self.min_overlap]

    def _near(self, boxes: Floats) -> Iterator[tuple[Ints, Ints]]:
        return near_pairs(self.detections, self.detection_images, boxes, self.images)


def match_best_box(split: SplitBoxes) -> Ints:
    """WiderPerson's rule: a detection belongs to the box of highest IoU, the first on a tie.

    That box may be ignored, which drops the detection, or already found, which makes it a false
    positive even if a free target also overlaps it.
    """
    best = np.full(len(split.detections), -1)
    for ranks, rows in split.close_pairs(first_on_a_tie=True):
        is_best = np.diff(ranks, prepend=-1) > 0
        best[ranks[is_best]] = rows[is_best]
    found = np.where(split.counts, FALSE_POSITIVE, DROPPED)
    for outcomes, counts, is_target in zip(found, split.counts, split.is_target, strict=True):
        close = np.flatnonzero(counts & (best >= 0))
        boxes, first = best[close], np.full(len(is_target), len(best))
        np.minimum.at(first, boxes, close)
        on_target = np.where(first[boxes] == close, boxes, FALSE_POSITIVE)
        outcomes[close] = np.where(is_target[boxes], on_target, DROPPED)
    return found


def match_free_target(split: SplitBoxes) -> Ints:
    """CityPersons' rule: a detection takes the free target of highest IoU, the last on a tie.

    Failing that, it is dropped if one ignored box covers half of it. CrowdHuman's rule is the
    same, with the first on a tie.
    """
    found = np.where(split.counts, FALSE_POSITIVE, DROPPED)
    for ranks, rows in split.covered_pairs():
        for outcomes, is_target in zip(found, split.is_target, strict=True):
            outcomes[ranks[~is_target[rows]]] = DROPPED
    free = split.is_target.copy()
    for ranks, rows in split.close_pairs(split.first_on_a_tie):
        for outcomes, counts, is_free in zip(found, split.counts, free, strict=True):
            is_open = counts[ranks] & is_free[rows]
            finders = _taken_in_turn(ranks[is_open], rows[is_open])
            outcomes[list(finders.values())], is_free[list(finders)] = list(finders), False
    return found


def _taken_in_turn(ranks: Ints, rows: Ints) -> dict[int, int]:
    """For each row that is taken, its detection. Each takes the first of its rows that is left."""
    finders: dict[int, int] = {}
    satisfied = -1
    for rank, row in zip(ranks.tolist(), rows.tolist(), strict=True):
        if rank != satisfied and row not in finders:
            finders[row] = satisfied = rank
    return finders


def best_overlaps(boxes: Floats, others: Floats) -> tuple[Ints, Floats]:
    """For each box, the first of `others` with the highest IoU, and that IoU; 0 with no others."""
    best, overlap = np.zeros(len(boxes), dtype=np.int64), np.zeros(len(boxes))
    for start in range(0, len(boxes) if len(others) else 0, _BLOCK):
        block = slice(start, start + _BLOCK)
        overlaps = iou(boxes[block], others)
        best[block], overlap[block] = overlaps.argmax(axis=1), overlaps.max(axis=1)
    return best, overlap
