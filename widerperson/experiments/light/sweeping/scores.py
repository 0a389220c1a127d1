"""Accuracy as the same people, or the same images, are darkened from level to level."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, astuple, dataclass, field
from typing import Any, Literal

import numpy as np

from widerperson.data import Detections, Floats, ImageId, Ints
from widerperson.errors import InputError
from widerperson.evaluation.bootstrap import ResampledMissRate
from widerperson.evaluation.coco_ap import MEASURES
from widerperson.evaluation.matches import match
from widerperson.evaluation.protocols import Protocol
from widerperson.experiments.journal import Shot
from widerperson.experiments.light.single_person import SinglePeople
from widerperson.experiments.light.study import (
    Estimate,
    Resampler,
    Scores,
    Study,
    as_dicts,
    estimates,
)

PAPER_LEVELS_E = tuple(np.geomspace(1.93, 6969, 30).tolist())
MUCH_SATURATED = 0.01  # of a box's pixels
Scorer = Callable[[Sequence[Shot]], Floats]  # a `Resampler`'s rows, with a column for each measure


@dataclass(frozen=True)
class Subject:
    """A person, or a whole image, in its original exposure."""

    image: int  # into the truth's images
    row: int | None  # of the truth; None for a whole image
    electrons: float
    saturated_share: float


@dataclass(frozen=True)
class Level:
    electrons: float
    scores: Scores  # empty if everyone is too dark
    too_dark: Sequence[int]  # the subjects with less light than this, who are scored in their own
    clipped_share: float  # of the subjects' pixels, at 0 or at the white level
    shots: Sequence[Shot] = field(repr=False)


@dataclass(frozen=True)
class HalfLevel(Estimate):
    """In electrons. Whatever lies outside the levels that were swept is None."""

    lies: Literal["within", "under", "above", "nowhere"]  # the last, if nobody is ever found

    @classmethod
    def among(cls, halves: Floats, darkest_e: float, brightest_e: float) -> "HalfLevel":
        """From a `Resampler`'s rows."""
        ends = astuple(Estimate.of(halves))
        value, low, high = (e if e and darkest_e <= e <= brightest_e else None for e in ends)
        if ends[0] is None:
            return cls(None, None, None, "nowhere")
        return cls(
            value, low, high, "within" if value else "under" if ends[0] < darkest_e else "above"
        )


@dataclass(frozen=True)
class GainCurve:
    levels: Sequence[Level]  # from dark to bright
    half_levels_e: Mapping[str, HalfLevel]  # by measure


@dataclass(frozen=True, eq=False)
class Sweep:
    study: Study
    rules: Protocol | None  # by which whole images are scored; None for COCO's AP on people
    subjects: Sequence[Subject]
    own_light: Level  # at the subjects' median
    curves: Mapping[str, GainCurve]  # by gain mode
    notes: Sequence[str]

    @classmethod
    def of(
        cls,
        study: Study,
        rules: Protocol | None,
        subjects: Sequence[Subject],
        own_shots: Sequence[Shot],
        darkened: Mapping[str, Mapping[float, Sequence[Shot | None]]],
    ) -> "Sweep":
        """`darkened` has each subject's shot by gain mode and level; None if it is too dark."""
        resample = study.resampler(np.array([subject.image for subject in subjects]))
        measures, score = _scorer(study, rules, subjects, resample)

        def level(electrons: float, given: Sequence[Shot | None]) -> tuple[Level, Floats | None]:
            shots = [shot or own for shot, own in zip(given, own_shots, strict=True)]
            rates = score(shots) if any(given) else None
            scores = {} if rates is None else estimates(measures, rates)
            too_dark = [at for at, shot in enumerate(given) if shot is None]
            clipped = float(np.mean([shot.figures["clipped"] for shot in shots]))
            return Level(electrons, scores, too_dark, clipped, shots), rates

        own_light, own_rates = level(float(np.median([s.electrons for s in subjects])), own_shots)
        curves = {}
        for mode, by_level in darkened.items():
            levels = [level(electrons, by_level[electrons]) for electrons in sorted(by_level)]
            falling = [(each.electrons, rates) for each, rates in levels[::-1] if rates is not None]
            # The original exposure stands anywhere above: no half level is given from there.
            electrons = [2 * falling[0][0], *(e for e, _ in falling)]
            rates = np.array([own_rates, *(each for _, each in falling)])
            halves = half_level(np.array(electrons), 1 - rates if rules else rates)
            curves[mode] = GainCurve(
                [each for each, _ in levels],
                {
                    m: HalfLevel.among(halves[:, at], electrons[-1], electrons[1])
                    for at, m in enumerate(measures)
                },
            )
        notes = [*_notes(subjects, curves), *resample.warnings()]
        return cls(study, rules, subjects, own_light, curves, notes)

    @property
    def measures(self) -> list[str]:
        """The headline first: mAP, or the protocol's first subset that has targets."""
        return list(self.own_light.scores)

    def detections(self, level: Level) -> Detections:
        """Those of a level of a whole-image sweep, for `evaluate` or `compare`."""
        if not self.rules:
            raise InputError("Only a whole-image sweep has one set of detections for each image.")
        return _joined(self.study, self.subjects, level.shots)

    def to_dict(self) -> dict[str, Any]:
        """The object that `--json` prints and `sweep.json` holds."""
        truth = self.study.truth

        def level(each: Level) -> dict[str, Any]:
            return {
                "electrons": each.electrons,
                "mr_percent" if self.rules else "ap_percent": as_dicts(each.scores) or None,
                "clipped_share": each.clipped_share,
                "too_dark": len(each.too_dark),
                "too_dark_subjects": list(each.too_dark),
            }

        def subject(each: Subject) -> dict[str, Any]:
            box = None if each.row is None else truth.boxes_xyxy[each.row].tolist()
            light = {key: asdict(each)[key] for key in ("electrons", "saturated_share")}
            return dict(image_id=truth.images[each.image].id, box_xyxy=box, **light)

        return self.study.to_dict() | {
            "protocol": self.rules and self.rules.name,
            "notes": list(self.notes),
            "own_light": level(self.own_light),
            "curves": {
                mode: {
                    "half_level_e": as_dicts(curve.half_levels_e),
                    "levels": list(map(level, curve.levels)),
                }
                for mode, curve in self.curves.items()
            },
            "subjects": list(map(subject, self.subjects)),
        }


def half_level(electrons: Floats, accuracy: Floats) -> Floats:
    """Where accuracy first falls under half of its first value, between levels on a log axis.

    `accuracy` is (levels, ...), from bright to dark. The result is 0 where it never does, and NaN
    where it starts at 0.

    >>> half_level(np.array([1000, 100, 1.0]), np.array([0.8, 0.6, 0.2])).round(6).item()
    10.0
    """
    half = accuracy[0] / 2
    after = (accuracy < half).argmax(axis=0)
    high, low = (np.take_along_axis(accuracy, at[None], 0)[0] for at in (after - 1, after))
    share = (high - half) / np.where(after > 0, high - low, np.inf)
    found = electrons[after - 1] * (electrons[after] / electrons[after - 1]) ** share
    return np.where(half > 0, np.where(after > 0, found, 0), np.nan)


def _scorer(
    study: Study, rules: Protocol | None, subjects: Sequence[Subject], resample: Resampler
) -> tuple[Sequence[str], Scorer]:
    if rules is None:
        people = SinglePeople(study, np.array([each.row for each in subjects]), resample.groups)
        return MEASURES, lambda shots: resample(people.ap(shots))
    scored = rules.subsets_with_targets(study.truth)

    def miss_rates(shots: Sequence[Shot]) -> Floats:
        matches = match(study.truth, _joined(study, subjects, shots), rules)
        rates = [ResampledMissRate(matches, subset) for subset in scored]

        def of_frames(draws: Ints) -> Floats:
            return np.column_stack([rate(draws[:, resample.groups]) for rate in rates])

        return resample(of_frames)

    return scored, miss_rates


def _joined(study: Study, subjects: Sequence[Subject], shots: Sequence[Shot]) -> Detections:
    found: dict[ImageId, Floats] = {
        study.truth.images[subject.image].id: shot.detections
        for subject, shot in zip(subjects, shots, strict=True)
    }
    return Detections.from_images(found, study.detector)


def _notes(subjects: Sequence[Subject], curves: Mapping[str, GainCurve]) -> list[str]:
    kind, notes = "images" if subjects[0].row is None else "people", []
    if short := [each for each in next(iter(curves.values())).levels if each.too_dark]:
        notes.append(
            f"Light is never added. From {short[0].electrons:,.4g} e up, some {kind} are too dark "
            "for the level: they are counted, and scored in their original exposure."
        )
    if saturated := sum(subject.saturated_share > MUCH_SATURATED for subject in subjects):
        notes.append(
            f"{saturated:,} of the {len(subjects):,} {kind} have over {MUCH_SATURATED:.0%} of "
            "their pixels saturated, which come out too dark."
        )
    for mode, curve in curves.items():
        if noisy := sum(s.figures["too_noisy"] for each in curve.levels for s in each.shots):
            notes.append(
                f"With {mode} gain, {noisy:,} darkened images are too noisy: the source leaves "
                "more read noise than the sensor has at that gain."
            )
    return notes
