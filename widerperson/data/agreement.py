"""Whether detections lie on the annotated people, roughly and on a sample of the images.

This tells one reading of a file from another. It is no part of any score.
"""

from collections.abc import Iterator

import numpy as np

from widerperson.data.annotations import Annotations, Role
from widerperson.data.boxes import Bools, Floats, Ints, group_rows

_IMAGES, _DETECTIONS, _PEOPLE = 200, 300, 300  # the most that are looked at; boxes in each image


def sample(truth: Annotations, image_index: Ints, scores: Floats) -> Iterator[tuple[Ints, Floats]]:
    """For images from all over the split: the best detections' rows, and the people's boxes."""
    is_person = truth.roles == Role.PERSON
    people, detections = (
        np.bincount(index, minlength=len(truth.images))
        for index in (truth.image_index[is_person], image_index)
    )
    chosen = np.flatnonzero(people * detections)
    found, annotated = group_rows(image_index, len(truth.images)), truth.rows_by_image()
    for at in chosen[:: 1 + len(chosen) // _IMAGES]:
        best = found[at][np.argsort(-scores[found[at]], kind="stable")[:_DETECTIONS]]
        yield best, truth.boxes_xyxy[annotated[at][is_person[annotated[at]]][:_PEOPLE]]


def lies_on(boxes_xyxy: Floats, people_xyxy: Floats, tolerance: float = 0.25) -> Bools:
    return offsets(boxes_xyxy, people_xyxy) <= tolerance


def offsets(boxes_xyxy: Floats, people_xyxy: Floats) -> Floats:
    """How far each box's worst edge is from each person's, in that person's widths or heights.

    Shape (n, m). The boxes are (n, 4), or (n, m, 4) for another box against each person.
    """
    boxes = boxes_xyxy if boxes_xyxy.ndim == 3 else boxes_xyxy[:, None]
    sizes = np.tile(people_xyxy[:, 2:] - people_xyxy[:, :2], 2).clip(1e-6)
    return (np.abs(boxes - people_xyxy) / sizes).max(axis=2)
