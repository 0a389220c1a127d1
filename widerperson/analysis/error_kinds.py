"""Why a detection is false, and why a target was missed (Zhang et al., "WiderPerson", V-C)."""

from enum import IntEnum

import numpy as np

from widerperson.data import Bools, Floats, Ints, Role
from widerperson.evaluation.matches import Matches
from widerperson.evaluation.matching import FALSE_POSITIVE, best_overlaps
from widerperson.evaluation.overlap import covered_fraction, heights_px, iou

NO_ERROR = -1
MIN_NEAR_IOU = 0.1  # the usual bound between a loose box and one on nothing, since Hoiem et al.
NMS_IOU = 0.5  # the paper's; a box that overlaps a target this much would suppress the target's own
SMALL_UNDER_PX = 50  # where WiderPerson's medium and the others' reasonable begin
OCCLUDED_UNDER = 0.65  # where CityPersons' and Caltech's heavy occlusion begins


class FalsePositive(IntEnum):
    BACKGROUND = 0
    LOCALISATION = 1
    DUPLICATE = 2


class Miss(IntEnum):
    SMALL = 0
    OCCLUDED = 1
    LOST_TO_NMS = 2
    OTHER = 3


def nearest_boxes(matches: Matches, subset: str) -> tuple[Ints, Floats]:
    """For each detection, the annotated row that it overlaps most, and that IoU; else -1 and 0."""
    truth, rules = matches.truth, matches.rules
    is_target = matches.targets[subset].is_target[:, None]
    boxes = np.where(is_target, rules.shaped(truth.boxes_xyxy), rules.continuous(truth.boxes_xyxy))
    detections = rules.shaped(matches.boxes_xyxy)
    nearest, overlap = np.full(len(detections), -1), np.zeros(len(detections))
    for ranks, rows in matches.by_image():
        if len(ranks) and len(rows):
            best, overlap[ranks] = best_overlaps(detections[ranks], boxes[rows])
            nearest[ranks] = rows[best]
    return np.where(overlap > 0, nearest, -1), overlap


def false_positive_kinds(found: Ints, overlap: Floats, min_overlap: float) -> Ints:
    """A FalsePositive for each false detection, from its highest IoU; NO_ERROR for the rest.

    A false detection that reaches `min_overlap` can only be on a target that was already taken.
    """
    return np.select(
        [found != FALSE_POSITIVE, overlap >= min_overlap, overlap >= MIN_NEAR_IOU],
        [NO_ERROR, FalsePositive.DUPLICATE, FalsePositive.LOCALISATION],
        FalsePositive.BACKGROUND,
    )


def miss_kinds(matches: Matches, is_missed: Bools, owners: Ints) -> Ints:
    """A Miss for each missed row of the truth, and NO_ERROR for the rest.

    `owners` has the row that each accepted detection belongs to, from the best down. NMS is asked
    first, since nearly all its victims are occluded too.
    """
    truth, rules = matches.truth, matches.rules
    boxes = rules.shaped(truth.boxes_xyxy)
    accepted = rules.shaped(matches.boxes_xyxy[: len(owners)])
    suppressed, visibility = np.zeros(len(boxes), dtype=bool), truth.visibility.copy()
    estimates_visibility = not truth.states_visibility
    for all_ranks, rows in matches.by_image():
        if len(missed := rows[is_missed[rows]]) == 0:
            continue
        ranks = all_ranks[all_ranks < len(owners)]
        of_another = owners[ranks] != missed[:, None]
        suppressed[missed] = (of_another & (iou(boxes[missed], accepted[ranks]) >= NMS_IOU)).any(1)
        if estimates_visibility:
            people = boxes[rows[truth.roles[rows] == Role.PERSON]]
            visibility[missed] = estimated_visibility(boxes[missed], people)
    return np.select(
        [~is_missed, suppressed, heights_px(boxes) < SMALL_UNDER_PX, visibility < OCCLUDED_UNDER],
        [NO_ERROR, Miss.LOST_TO_NMS, Miss.SMALL, Miss.OCCLUDED],
        Miss.OTHER,
    )


def estimated_visibility(boxes: Floats, people: Floats) -> Floats:
    """For data that states none: what the worst occluder leaves of each box.

    A person whose feet are lower in the image stands in front. Objects are not annotated, so this
    sees only occlusion by the crowd.
    """
    in_front = people[:, 3] > boxes[:, 3, None]
    return 1 - (covered_fraction(boxes, people) * in_front).max(axis=1, initial=0)
