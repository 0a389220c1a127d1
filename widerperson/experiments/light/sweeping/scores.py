"""Accuracy as the same people, or the same images, are darkened from level to level."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, astuple, dataclass, field
from math import inf
from typing import Any, Literal

import numpy as np

from widerperson.data import Detections, Floats, ImageId, Ints, Role
from widerperson.errors import InputError
from widerperson.evaluation.bootstrap import ResampledMissRate, why_no_interval
from widerperson.evaluation.coco_ap import MEASURES, AveragePrecision
from widerperson.evaluation.matches import match
from widerperson.evaluation.protocols import Protocol
from widerperson.experiments.journal import Shot
from widerperson.experiments.light.lux import Optics
from widerperson.experiments.light.single_person import SinglePeople
from widerperson.experiments.light.study import (
    Estimate,
    Resampler,
    Scores,
    Study,
    as_dicts,
    estimates,
)
from widerperson.experiments.light.sweeping.misses import EVERYONE, LowestLevel, Tally

PAPER_LEVELS_E = tuple(np.geomspace(1.93, 6969, 30).tolist())
MUCH_SATURATED = 0.01  # of a box's pixels
MANY_MISSED_PERCENT = 30  # in full light; then darkness is not the detector's main trouble
# Gives a `Resampler`'s rows with a column for each measure, and each subset's tally.
Scorer = Callable[[Sequence[Shot]], tuple[Floats, Mapping[str, Tally]]]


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
    scores: Scores  # empty if everyone is too dark, as are the next two
    missed_percent: Scores  # by subset, at the study's `min_score`
    false_alarms_per_image: Mapping[str, Estimate]  # the same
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
    lowest_levels_e: Mapping[str, LowestLevel]  # by subset; empty with no limit on misses

    @property
    def falling(self) -> list[Level]:
        """The levels that have scores, from bright to dark."""
        return [level for level in reversed(self.levels) if level.scores]


@dataclass(frozen=True, eq=False)
class Sweep:
    study: Study
    rules: Protocol | None  # by which whole images are scored; None for COCO's AP on people
    subjects: Sequence[Subject]
    own_light: Level  # at the subjects' median
    curves: Mapping[str, GainCurve]  # by gain mode
    notes: Sequence[str]
    targets: Mapping[str, int]  # by subset
    max_missed_percent: float | None
    optics: Optics | None

    @classmethod
    def of(
        cls,
        study: Study,
        rules: Protocol | None,
        subjects: Sequence[Subject],
        own_shots: Sequence[Shot],
        darkened: Mapping[str, Mapping[float, Sequence[Shot | None]]],
        max_missed_percent: float | None = None,
        optics: Optics | None = None,
    ) -> "Sweep":
        """`darkened` has each subject's shot by gain mode and level; None if it is too dark."""
        images = np.array([subject.image for subject in subjects])
        resample = study.resampler(images)
        measures, score = _scorer(study, rules, subjects, resample)

        def level(electrons: float, given: Sequence[Shot | None]) -> tuple[Level, Floats | None]:
            shots = [shot or own for shot, own in zip(given, own_shots, strict=True)]
            rates, tallies = score(shots) if any(given) else (None, {})
            scores = {} if rates is None else estimates(measures, rates)
            if rules and rates is not None:
                scores = dict(zip(measures, map(_miss_rate, 100 * rates.T), strict=True))
            missed = {name: t.missed_percent(resample, images) for name, t in tallies.items()}
            alarms = {
                name: t.false_alarms_per_image(resample, images) for name, t in tallies.items()
            }
            too_dark = [at for at, shot in enumerate(given) if shot is None]
            clipped = float(np.mean([shot.figures["clipped"] for shot in shots]))
            return Level(electrons, scores, missed, alarms, too_dark, clipped, shots), rates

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
                _lowest_levels(max_missed_percent, own_light, [each for each, _ in levels]),
            )
        notes = _weak_start(study, rules, own_light)
        notes += [*_notes(subjects, curves), *resample.warnings()]
        targets = {EVERYONE: len(subjects)}
        if rules:
            counts = {each.name: rules.targets(study.truth, each).count for each in rules.subsets}
            targets = {name: counts[name] for name in measures}
        return cls(
            study, rules, subjects, own_light, curves, notes, targets, max_missed_percent, optics
        )

    @property
    def measures(self) -> list[str]:
        """The headline first: mAP, or the protocol's first subset that has targets."""
        return list(self.own_light.scores)

    @property
    def subsets(self) -> list[str]:
        """Those in which misses are counted, with the headline first."""
        return list(self.targets)

    @property
    def modes(self) -> list[str]:
        """The gain modes, from the one that is most like a real camera to the least."""
        return [mode for mode in ("adjusted", "fixed", "paper") if mode in self.curves]

    @property
    def answering_mode(self) -> str:
        """The gain mode that needs the most light to keep the limit on misses."""

        def need(mode: str) -> tuple[float, float]:
            lowest = self.curves[mode].lowest_levels_e[self.subsets[0]]
            return lowest.cautious or inf, lowest.value or inf

        return max(self.modes, key=need)

    @property
    def has_intervals(self) -> bool:
        """One short video has none."""
        return self.own_light.missed_percent[self.subsets[0]].high is not None

    @property
    def caveat(self) -> str:
        """What must stay with each table and plot."""
        if not self.optics:
            return self.study.caveat
        return f"{self.study.caveat} Lux is estimated for {self.optics.describe()}.".strip()

    @property
    def annotated_people(self) -> int:
        return int(np.count_nonzero(self.study.truth.roles == Role.PERSON))

    def in_lux(self, level_e: Estimate) -> Estimate:
        """Its interval leaves out the uncertainty of the conversion."""
        assert self.optics
        ends = (level_e.value, *level_e.bounds)
        return Estimate(*(end and self.optics.lux(end) for end in ends))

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
                **({"lux": self.optics.lux(each.electrons)} if self.optics else {}),
                "missed_percent": as_dicts(each.missed_percent) or None,
                "false_alarms_per_image": as_dicts(each.false_alarms_per_image) or None,
                "mr_percent" if self.rules else "ap_percent": as_dicts(each.scores) or None,
                "clipped_share": each.clipped_share,
                "too_dark": len(each.too_dark),
                "too_dark_subjects": list(each.too_dark),
            }

        def curve(each: GainCurve) -> dict[str, Any]:
            content: dict[str, Any] = {"half_level_e": as_dicts(each.half_levels_e)}
            if lowest := each.lowest_levels_e:
                content["lowest_level_e"] = as_dicts(lowest)
            if lowest and self.optics:
                in_lux = {subset: self.in_lux(level_e) for subset, level_e in lowest.items()}
                content["lowest_level_lux"] = as_dicts(in_lux)
            return content | {"levels": list(map(level, each.levels))}

        def subject(each: Subject) -> dict[str, Any]:
            box = None if each.row is None else truth.boxes_xyxy[each.row].tolist()
            light = dict(electrons=each.electrons, saturated_share=each.saturated_share)
            return dict(image_id=truth.images[each.image].id, box_xyxy=box, **light)

        def answer(mode: str) -> dict[str, Any]:
            lowest = self.curves[mode].lowest_levels_e[self.subsets[0]]
            return dict(gain_mode=mode, electrons=lowest.cautious, is_established=bool(lowest.high))

        return self.study.to_dict() | {
            "answer": None if self.max_missed_percent is None else answer(self.answering_mode),
            "protocol": self.rules and self.rules.name,
            "notes": list(self.notes),
            "max_missed_percent": self.max_missed_percent,
            "optics": self.optics and asdict(self.optics),
            "targets": dict(self.targets),
            "own_light": level(self.own_light),
            "curves": {mode: curve(each) for mode, each in self.curves.items()},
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
        people = SinglePeople(study, np.array([each.row for each in subjects]))

        def of_people(shots: Sequence[Shot]) -> tuple[Floats, Mapping[str, Tally]]:
            trials = people.trials(shots)
            rates = resample(AveragePrecision(trials, resample.groups))
            return rates, {EVERYONE: Tally.of_people(trials, people.false_alarms(shots))}

        return MEASURES, of_people
    scored = rules.subsets_with_targets(study.truth)

    def of_images(shots: Sequence[Shot]) -> tuple[Floats, Mapping[str, Tally]]:
        matches = match(study.truth, _joined(study, subjects, shots), rules)
        rates = [ResampledMissRate(matches, subset) for subset in scored]

        def of_frames(draws: Ints) -> Floats:
            return np.column_stack([rate(draws[:, resample.groups]) for rate in rates])

        tallies = {subset: Tally.of_images(matches, subset, study.min_score) for subset in scored}
        return resample(of_frames), tallies

    return scored, of_images


def _miss_rate(percents: Floats) -> Estimate:
    """From a `Resampler`'s rows, with no interval if they say nothing of its uncertainty."""
    estimate, resampled = Estimate.of(percents), percents[1:][~np.isnan(percents[1:])]
    is_void = len(resampled) and why_no_interval(percents[0], resampled)
    return Estimate(estimate.value, None, None) if is_void else estimate


def _lowest_levels(
    max_missed_percent: float | None, original: Level, levels: Sequence[Level]
) -> dict[str, LowestLevel]:
    if max_missed_percent is None:
        return {}
    return {
        subset: LowestLevel.within(
            max_missed_percent,
            missed,
            {level.electrons: level.missed_percent[subset] for level in levels if level.scores},
            original.electrons,
        )
        for subset, missed in original.missed_percent.items()
    }


def _joined(study: Study, subjects: Sequence[Subject], shots: Sequence[Shot]) -> Detections:
    found: dict[ImageId, Floats] = {
        study.truth.images[subject.image].id: shot.detections
        for subject, shot in zip(subjects, shots, strict=True)
    }
    return Detections.from_images(found, study.detector)


def _weak_start(study: Study, rules: Protocol | None, original: Level) -> list[str]:
    """A warning if the detector does badly before any light is taken away."""
    missed = next(iter(original.missed_percent.values())).value or 0
    best = max(shot.detections[:, 4].max(initial=-np.inf) for shot in original.shots)
    if -np.inf < best < study.min_score:
        return [
            f"The detector's highest score in full light is {best:.3g}, under the threshold of "
            f"{study.min_score:.4g}, so it misses everyone. Give a lower --min-score."
        ]
    score = original.scores[next(iter(original.scores)) if rules else "AP50"].value or 0
    if missed <= MANY_MISSED_PERCENT and (100 - score if rules else score) >= 50:
        return []
    return [
        f"The detector is already poor in full light: it misses {missed:.1f}% of people at a score "
        f"threshold of {study.min_score:.4g}, and its {'MR' if rules else 'AP50'} is {score:.1f}%. "
        "Darkness is not the cause of those errors."
    ]


def _notes(subjects: Sequence[Subject], curves: Mapping[str, GainCurve]) -> list[str]:
    kind, notes = "images" if subjects[0].row is None else "people", []
    if short := [each for each in next(iter(curves.values())).levels if each.too_dark]:
        notes.append(
            f"Light is never added. From {short[0].electrons:,.4g} electrons up, some {kind} are "
            "too dark for the level: they are counted, and scored in their original exposure."
        )
    if saturated := sum(subject.saturated_share > MUCH_SATURATED for subject in subjects):
        notes.append(
            f"{saturated:,} of the {len(subjects):,} {kind} have over {MUCH_SATURATED:.0%} of "
            "their pixels saturated. Those pixels had more light than the file can show, so they "
            "come out too dark."
        )
    for mode, curve in curves.items():
        if noisy := sum(s.figures["too_noisy"] for each in curve.levels for s in each.shots):
            notes.append(
                f"With {mode} gain, {noisy:,} darkened images are too noisy: the source leaves "
                "more read noise than the sensor has at that gain."
            )
    return notes
