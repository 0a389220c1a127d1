"""CrowdHuman's Jaccard index: how well the set of detections agrees with the set of people."""

import numpy as np

from widerperson.data import Floats
from widerperson.evaluation.matches import Matches
from widerperson.evaluation.matching import best_overlaps
from widerperson.evaluation.overlap import covered_fraction, iou

SCORE_THRESHOLDS = np.arange(10) / 10  # a detection is kept if its score is above one


def jaccard_index(matches: Matches, subset: str) -> float:
    """Pairs over pairs and leftovers, averaged over the images, at the best score threshold.

    An image with no target and no detection is left out of the average.
    """
    rules, is_target = matches.rules, matches.targets[subset].is_target
    boxes, detections = rules.shaped(matches.truth.boxes_xyxy), rules.shaped(matches.boxes_xyxy)
    indices = []
    for ranks, rows in matches.by_image():
        targets, ignored = boxes[rows[is_target[rows]]], boxes[rows[~is_target[rows]]]
        scores = matches.scores[ranks]
        indices.append(_in_image(detections[ranks], scores, targets, ignored, rules.least_overlap))
    images = np.count_nonzero(~np.isnan(indices), axis=0)
    totals = np.nansum(np.sort(indices, axis=0), axis=0)  # the same in any order of the images
    return float((totals / images.clip(1)).max())


def _in_image(
    detections: Floats, scores: Floats, targets: Floats, ignored: Floats, least_overlap: float
) -> Floats:
    """The index at each threshold, or NaN. Detections are in descending score."""
    from scipy.optimize import linear_sum_assignment  # slow to import

    # A leftover under an ignored box does not count.
    counts_if_false, counts_if_missed = (
        covered_fraction(boxes, ignored).max(axis=1, initial=0) < least_overlap
        for boxes in (detections, targets)
    )
    hopeful = np.flatnonzero(best_overlaps(detections, targets)[1] >= least_overlap)
    overlaps = iou(detections[hopeful], targets)
    overlaps[overlaps < least_overlap] = 0
    indices = np.full(len(SCORE_THRESHOLDS), np.nan)
    for at, threshold in enumerate(SCORE_THRESHOLDS):
        is_kept = scores > threshold
        rows, columns = linear_sum_assignment(overlaps[is_kept[hopeful]], maximize=True)
        is_pair = overlaps[rows, columns] > 0
        false = np.delete(counts_if_false & is_kept, hopeful[rows[is_pair]]).sum()
        missed = np.delete(counts_if_missed, columns[is_pair]).sum()
        if union := is_pair.sum() + false + missed:
            indices[at] = is_pair.sum() / union
    return indices
