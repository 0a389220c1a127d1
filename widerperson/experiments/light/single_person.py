"""Scoring one person of an image, as the low-light paper does for those that it darkens."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from widerperson.data import Floats, Ints, Role
from widerperson.evaluation.coco_ap import Trial
from widerperson.evaluation.matching import DROPPED, FALSE_POSITIVE
from widerperson.evaluation.overlap import iou
from widerperson.experiments.journal import Shot
from widerperson.experiments.light.study import Study

_ON_A_PERSON = 0.5  # IoU


def single_person_trial(
    detections: Floats, box: Floats, others_xyxy: Floats, min_score: float
) -> Trial:
    """`box` is the one target, and the other people and the ignored regions are COCO's crowds.

    A detection that fits another person better is ignored at every threshold. Otherwise each
    neighbour's loose box would count against the target, and AP would fall with the crowd's size.
    """
    trial = Trial.of(detections, box[None], others_xyxy, min_score)
    own = iou(trial.detections[:, :4], box[None])[:, 0]
    other = iou(trial.detections[:, :4], others_xyxy).max(axis=1, initial=0)
    is_theirs = (trial.found == FALSE_POSITIVE) & (other >= _ON_A_PERSON) & (other > own)
    return replace(trial, found=np.where(is_theirs, DROPPED, trial.found))


class SinglePeople:
    """Some rows of the truth, each of which has shots of its own."""

    def __init__(self, study: Study, rows: Ints) -> None:
        truth, self._min_score = study.truth, study.min_score
        self._truth, self._rows, by_image = truth, rows, truth.rows_by_image()
        self._boxes = truth.boxes_xyxy[rows]
        self._others = [
            truth.boxes_xyxy[near[(near != row) & (truth.roles[near] != Role.BACKGROUND)]]
            for row, near in ((row, by_image[truth.image_index[row]]) for row in rows)
        ]

    def trials(self, shots: Sequence[Shot]) -> list[Trial]:
        return [
            single_person_trial(shot.detections, box, others, self._min_score)
            for shot, box, others in zip(shots, self._boxes, self._others, strict=True)
        ]

    def false_alarms(self, shots: Sequence[Shot]) -> Ints:
        """In each shot's whole image, with everyone as a target, at an IoU of 0.5.

        The trials' would be far too few in a crowd, where most lie on another person.
        """
        truth, by_image, counts = self._truth, self._truth.rows_by_image(), []
        for shot, image in zip(shots, truth.image_index[self._rows], strict=True):
            boxes, roles = truth.boxes_xyxy[by_image[image]], truth.roles[by_image[image]]
            people, ignored = boxes[roles == Role.PERSON], boxes[roles == Role.IGNORE]
            found = Trial.of(shot.detections, people, ignored, self._min_score).found[0]
            counts.append(np.count_nonzero(found == FALSE_POSITIVE))
        return np.array(counts)
