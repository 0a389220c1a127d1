"""COCO's average precision, as pycocotools gives it for boxes of any area and with no cap."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from widerperson.data import Annotations, Floats, Ints
from widerperson.evaluation.matching import DROPPED, FALSE_POSITIVE
from widerperson.evaluation.overlap import covered_fraction, iou

# As pycocotools makes them: a recall of exactly 0.07 lies on one side or the other by rounding.
IOU_THRESHOLDS = np.linspace(0.5, 0.95, 10)
_RECALLS = np.linspace(0, 1, 101)
MEASURES = ("mAP", *(f"AP{round(100 * threshold)}" for threshold in IOU_THRESHOLDS))


@dataclass(frozen=True, eq=False)
class Trial:
    """One image's detections, the best first, and what each found at each threshold."""

    detections: Floats  # (n, 5)
    found: Ints  # (thresholds, n): the position of a target, FALSE_POSITIVE or DROPPED
    targets: int

    @classmethod
    def of(
        cls, detections: Floats, targets_xyxy: Floats, crowds_xyxy: Floats, min_score: float = 0
    ) -> "Trial":
        """A detection takes the free target of highest IoU, the last on a tie. Failing that, it is
        dropped if a crowd covers as much of it as the threshold.
        """
        kept = detections[detections[:, 4] >= min_score]
        ranked = kept[np.argsort(-kept[:, 4], kind="stable")]
        covered = covered_fraction(ranked[:, :4], crowds_xyxy).max(axis=1, initial=0)
        found = np.where(covered >= IOU_THRESHOLDS[:, None], DROPPED, FALSE_POSITIVE)
        last_first = iou(ranked[:, :4], targets_xyxy[::-1])
        free = np.ones((len(IOU_THRESHOLDS), len(targets_xyxy)), dtype=bool)
        for at in np.flatnonzero(last_first.max(axis=1, initial=0) >= IOU_THRESHOLDS[0]):
            overlaps = last_first[at] * free
            best, hit = overlaps.argmax(axis=1), overlaps.max(axis=1) >= IOU_THRESHOLDS
            found[hit, at] = len(targets_xyxy) - 1 - best[hit]
            free[hit, best[hit]] = False
        return cls(ranked, found, len(targets_xyxy))


class AveragePrecision:
    """AP over trials, as a function of how often each group of them is drawn."""

    def __init__(self, trials: Iterable[Trial], groups: Ints | None = None) -> None:
        """`groups` has each trial's, from 0. Equal scores go in the order of the trials."""
        listed = list(trials)
        self._groups = np.arange(len(listed)) if groups is None else groups
        self._targets = np.array([trial.targets for trial in listed])
        scores = np.concatenate([trial.detections[:, 4] for trial in listed])
        ranking = np.argsort(-scores, kind="stable")
        self._found = np.hstack([trial.found for trial in listed])[:, ranking]
        self._group = np.repeat(self._groups, [len(t.detections) for t in listed])[ranking]

    def __call__(self, draws: Ints) -> Floats:
        """Fractions for each of MEASURES, (resamples, measures); NaN where no target is drawn."""
        targets = (draws[:, self._groups] @ self._targets)[:, None]
        columns = []
        for found in self._found:
            weights = draws[:, self._group[found != DROPPED]]
            is_true = found[found != DROPPED] >= 0
            true, seen = weights[:, is_true].cumsum(axis=1), weights.cumsum(axis=1)[:, is_true]
            best = np.maximum.accumulate((true / seen.clip(1))[:, ::-1], axis=1)[:, ::-1]
            reached = np.searchsorted(_RECALLS, true / targets.clip(1), side="right")
            columns.append((np.diff(reached, axis=1, prepend=0) * best).sum(axis=1) / len(_RECALLS))
        by_threshold = np.where(targets > 0, np.column_stack(columns), np.nan)
        return np.column_stack([by_threshold.mean(axis=1), by_threshold])

    def on_all(self) -> dict[str, float]:
        [values] = self(np.ones((1, self._groups.max() + 1), dtype=np.int64))
        return dict(zip(MEASURES, values.tolist(), strict=True))


def ap_by_class(truth: Annotations, found: Mapping[int, Mapping[int, Floats]]) -> dict[str, float]:
    """The mAP in percent of each class that has targets, by name.

    `found` has rows of `x1 y1 x2 y2 score` by class id, and then by the image's position. A crowd
    of one class is ignored for that class, and a box of a class not in `found` for all.
    """
    is_crowd = truth.is_ignored_in_any_class()
    is_region, scores = is_crowd & ~np.isin(truth.class_ids, list(found)), {}
    for number, tables in found.items():
        is_own = truth.class_ids == number
        is_target, is_ignored = is_own & ~is_crowd, is_region | (is_own & is_crowd)
        images = sorted({*tables, *truth.image_index[is_target].tolist()})
        targets, crowds = truth.boxes_by_image(is_target), truth.boxes_by_image(is_ignored)
        trials = (Trial.of(tables.get(i, np.empty((0, 5))), targets[i], crowds[i]) for i in images)
        if is_target.any():
            scores[truth.class_names[number]] = 100 * AveragePrecision(trials).on_all()["mAP"]
    return scores
