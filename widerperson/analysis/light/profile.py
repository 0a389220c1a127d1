"""Accuracy on real data, in intervals of light and of area (the low-light paper's Tables 1, 4)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from widerperson.analysis.light.balance import BalancedLevels
from widerperson.analysis.light.study import Resampler, Scores, Shot, Study, as_dicts, estimates
from widerperson.data.annotations import Role
from widerperson.data.boxes import Floats, Ints, areas_px2
from widerperson.errors import InputError
from widerperson.evaluation.coco_ap import MEASURES, AveragePrecision, Trial
from widerperson.evaluation.matching import DROPPED

INTERVALS = 10
_CUT_AT = MEASURES.index("AP75") - 1  # the threshold whose AP the paper found nearest to mAP


@dataclass(frozen=True)
class Interval:
    low: float
    high: float
    targets: int
    true_positives: int  # at an IoU of 0.75
    scores: Scores


@dataclass(frozen=True, eq=False)
class Profile:
    study: Study
    people: Mapping[str, Floats]  # each person's `electrons` and `area_px2`
    intervals: Mapping[str, Sequence[Interval]]  # by the same two
    overall: Scores
    notes: Sequence[str]

    @classmethod
    def of(cls, study: Study, electrons: Floats, shots: Sequence[Shot], count: int) -> "Profile":
        """`electrons` has those of each row of the truth, and each shot those of its detections."""
        truth, trials, targets, own_e = study.truth, [], [], []
        for shot, rows in zip(shots, truth.rows_by_image(), strict=True):
            people, crowds = (rows[truth.roles[rows] == r] for r in (Role.PERSON, Role.IGNORE))
            lit = np.column_stack([shot.detections, shot.figures["electrons"]])
            boxes = truth.boxes_xyxy
            trials.append(Trial.of(lit, boxes[people], boxes[crowds], study.min_score))
            targets.append(people)
            own_e.append(trials[-1].detections[:, 5])
        own_areas = [areas_px2(trial.detections) for trial in trials]
        values = {"electrons": (electrons, own_e), "area_px2": (areas_px2(boxes), own_areas)}
        resample = study.resampler(np.arange(len(shots)))
        intervals = {
            name: _intervals(trials, [by_row[rows] for rows in targets], own, count, resample)
            for name, (by_row, own) in values.items()
        }
        notes = resample.warnings()
        if (cut := min(map(len, intervals.values()))) < count:
            notes.append(f"There are true positives for only {cut} intervals, not {count}.")
        return cls(
            study,
            {name: by_row[truth.roles == Role.PERSON] for name, (by_row, _) in values.items()},
            intervals,
            estimates(MEASURES, resample(AveragePrecision(trials, resample.groups))),
            notes,
        )

    @property
    def balance(self) -> BalancedLevels:
        return BalancedLevels.of(self.people["electrons"])

    def to_dict(self) -> dict[str, Any]:
        """The object that `--json` prints and `profile.json` holds."""
        intervals = {
            f"by_{name}": [
                {key: value for key, value in vars(each).items() if key != "scores"}
                | {"ap_percent": as_dicts(each.scores)}
                for each in listed
            ]
            for name, listed in self.intervals.items()
        }
        balance = self.balance
        histogram = dict(edges_e=balance.edges_e, real=balance.real, lacking=balance.lacking)
        return self.study.to_dict() | {
            "notes": list(self.notes),
            "ap_percent": as_dicts(self.overall),
            **intervals,
            "histogram": {key: column.tolist() for key, column in histogram.items()},
            "people": {name: column.tolist() for name, column in self.people.items()},
        }


def equal_cuts(values: Floats, count: int) -> Floats:
    """The inner edges of up to `count` intervals with as many of `values` each, give or take one.

    Each lies halfway between two values. Equal values are never parted, which can leave fewer.

    >>> equal_cuts(np.array([8, 1, 2, 3, 5, 7.0]), 3).tolist()
    [2.5, 6.0]
    """
    ordered = np.sort(values)
    ends = [part[-1] for part in np.array_split(ordered, min(count, len(ordered)))[:-1]]
    lasts = np.unique(np.searchsorted(ordered, ends, side="right"))
    lasts = lasts[lasts < len(ordered)]
    return (ordered[lasts - 1] + ordered[lasts]) / 2


def in_interval(trial: Trial, of_targets: Ints, of_detections: Ints, interval: int) -> Trial:
    """A true positive is in the interval of its target, and a false one in that of its own box."""
    of_found = np.append(of_targets, 0)[trial.found.clip(-1)]
    is_in = np.where(trial.found >= 0, of_found, of_detections) == interval
    found = np.where(is_in, trial.found, DROPPED)
    return Trial(trial.detections, found, int(np.count_nonzero(of_targets == interval)))


def _intervals(
    trials: Sequence[Trial],
    targets: Sequence[Floats],
    detections: Sequence[Floats],
    count: int,
    resample: Resampler,
) -> list[Interval]:
    """`targets` and `detections` have each image's values."""
    found = (trial.found[_CUT_AT] for trial in trials)
    true = np.concatenate([values[at[at >= 0]] for values, at in zip(targets, found, strict=True)])
    if not len(true):
        raise InputError(
            "No detection fits a person at an IoU of 0.75, so there is nothing to cut intervals "
            "by. Is the detector trained for these images, and does it score high enough?"
        )
    cuts, everyone = equal_cuts(true, count), np.concatenate(targets)
    places = [[np.searchsorted(cuts, values) for values in each] for each in (targets, detections)]
    edges, intervals = [float(everyone.min()), *cuts.tolist(), float(everyone.max())], []
    for at in range(len(cuts) + 1):
        own = [in_interval(t, a, b, at) for t, a, b in zip(trials, *places, strict=True)]
        counts = (int(np.count_nonzero(np.searchsorted(cuts, v) == at)) for v in (everyone, true))
        scores = estimates(MEASURES, resample(AveragePrecision(own, resample.groups)))
        intervals.append(Interval(edges[at], edges[at + 1], next(counts), next(counts), scores))
    return intervals
