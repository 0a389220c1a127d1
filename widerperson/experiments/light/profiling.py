"""`light profile`: accuracy on real images, by each person's light and size (Tables 1 and 4)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.ticker import MaxNLocator

from rawlight.balance import BalancedLevels
from widerperson.data import Annotations, Floats, Ints, Role, areas_px2
from widerperson.data.raw.sensor_images import SensorImage
from widerperson.errors import InputError
from widerperson.evaluation.coco_ap import MEASURES, AveragePrecision, Trial
from widerperson.evaluation.matching import DROPPED
from widerperson.experiments.journal import Shot
from widerperson.experiments.light.detectors import Function
from widerperson.experiments.light.presentation import (
    ABOUT_INTERVALS,
    PAPER_MEASURES,
    band,
    facts,
    finished_log,
    log_plot,
    with_interval,
)
from widerperson.experiments.light.runner import Exposure, Job, StudyRunner
from widerperson.experiments.light.study import Resampler, Scores, Study, as_dicts, estimates
from widerperson.files import StrPath
from widerperson.report import INTERVAL, Cell, Figure, Page, Section, Table
from widerperson.report.plotting import COLOURS, legend_below, line_style, styled

MAX_INTERVALS = 100
INTERVALS = 10
_CUT_AT = MEASURES.index("AP75") - 1  # the threshold whose AP the paper found nearest to mAP
AXES = {"electrons": "mean electrons", "area_px2": "area in px²"}
_LEAST = 0.1  # on a log axis, for a box whose read noise leaves it at or under 0


@dataclass(frozen=True)
class Interval:
    low: float
    high: float
    targets: int
    true_positives: int  # at an IoU of 0.75
    scores: Scores


@dataclass(frozen=True, eq=False)
class LightProfile:
    study: Study
    people: Mapping[str, Floats]  # each person's `electrons` and `area_px2`
    intervals: Mapping[str, Sequence[Interval]]  # by the same two
    overall: Scores
    notes: Sequence[str]

    @classmethod
    def of(
        cls, study: Study, electrons: Floats, shots: Sequence[Shot], count: int
    ) -> "LightProfile":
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
            notes.append(f"The true positives fill only {cut} of the {count} bins.")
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


def profile(
    detector: StrPath | Function,
    truth: Annotations | StrPath,
    *,
    intervals: int = INTERVALS,
    limit: int | None = None,
    **settings: Any,
) -> LightProfile:
    """Score the images as they are, as in `profile("final.pth", "night", sensor="camera.yaml")`.

    Args:
        intervals: how many to cut, of electrons and of area, with equal true positives in each.
        limit: use only this many images, drawn at random.
        settings: see `StudyRunner`.
    """
    if not 1 <= intervals <= MAX_INTERVALS:
        raise InputError(f"The intervals must number 1 to {MAX_INTERVALS}, not {intervals}.")
    runner = StudyRunner(detector, truth, **settings)
    runner.keep_random(limit)
    if not (runner.truth.roles == Role.PERSON).any():
        raise InputError(f"{runner.truth.source}: has no annotated people.")
    with runner.working("profile", range(len(runner.truth.images)), None) as readings:
        jobs = [Job(at, (Exposure(1, image.sensor),)) for at, image in readings.images.items()]
        shots = [shot for [shot] in runner.shoot(jobs, _light_of_detections)]
        means = np.array([image.electrons for image in readings.images.values()])
        electrons = _or_mean(readings.electrons, means[runner.truth.image_index])
        result = LightProfile.of(runner.study, electrons, shots, intervals)
        runner.save(result.to_dict(), profile_page(result))
    return result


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


def profile_page(profile: LightProfile) -> Page:
    data = [people_figure(profile), balance_figure(profile)]
    plots = [profile_figure(profile, axis) for axis in AXES]
    text = (
        f"On all the people, mAP is {profile.overall['mAP'].value:.1f}%. A true positive counts in "
        f"its target's bin, and a false positive in the bin of its own box.{ABOUT_INTERVALS}"
    )
    sections = [
        Section("The data", "A person's light is the mean over all the pixels of their box.", data),
        Section("Accuracy", text, [*plots, *(profile_table(profile, a) for a in AXES)]),
    ]
    notes = [*profile.study.caveats, *profile.notes]
    about = facts(profile.study, len(profile.study.truth.images))
    return Page(f"{profile.study.detector} by light and size", about, notes, sections)


def profile_table(profile: LightProfile, axis: str) -> Table:
    rows: list[list[Cell]] = [
        [i.low, i.high, i.targets, i.true_positives, *with_interval(i.scores, PAPER_MEASURES)]
        for i in profile.intervals[axis]
    ]
    columns = ["from", "to", "people", "found", "mAP", INTERVAL, *PAPER_MEASURES[1:]]
    decimals = dict.fromkeys(columns, 1) | dict.fromkeys(columns[:2], int(axis == "electrons"))
    note = "Found is the number of people who are detected with an IoU of 0.75 or more."
    bold = frozenset((at, 4) for at in range(len(rows)))
    title = f"AP in percent, by {AXES[axis]}"
    return Table(f"by_{axis}", title, columns, rows, note, bold, decimals, profile.study.caveat)


@styled()
def people_figure(profile: LightProfile) -> Figure:
    """Fig. 1a."""
    canvas, axes = log_plot("Mean electrons of a person", "Area (px²)")
    columns = [profile.people[axis].clip(_LEAST) for axis in AXES]
    edges = [np.geomspace(each.min() / 1.05, each.max() * 1.05, 25) for each in columns]
    counts = np.histogram2d(columns[0], columns[1], edges)[0].T
    cells = axes.pcolormesh(*edges, np.ma.masked_equal(counts, 0), vmin=0)
    axes.set_yscale("log")
    canvas.colorbar(cells, label="People").locator = MaxNLocator(integer=True)
    return finished_log(canvas, profile.study.caveat, "people", "Where the dataset's people lie.")


@styled()
def balance_figure(profile: LightProfile) -> Figure:
    """Fig. 1c."""
    canvas, axes = log_plot("Mean electrons of a person", "People")
    levels = profile.balance
    top = levels.real + levels.lacking
    added = axes.stairs(top, levels.edges_e, fill=True, color=COLOURS[4], alpha=0.6)
    real = axes.stairs(levels.real, levels.edges_e, fill=True, color=COLOURS[0])
    legend_below(canvas, [(real, "real"), (added, "to add by darkening")])
    caption = "The LowLight transform draws rare levels more often, which evens out the histogram."
    return finished_log(canvas, profile.study.caveat, "balance", caption)


@styled()
def profile_figure(profile: LightProfile, axis: str) -> Figure:
    """Figs. 2 and 5."""
    canvas, axes = log_plot(f"A person's {AXES[axis]}", "AP (%)")
    intervals = profile.intervals[axis]
    ends = [max(_LEAST, end) for each in intervals for end in (each.low, each.high)]
    entries = []
    for at, measure in enumerate(PAPER_MEASURES):
        at_ends = [each.scores[measure] for each in intervals for _ in ("low", "high")]
        entries.append((band(axes, ends, at_ends, at == 0, **line_style(at)), measure))
    axes.set_ylim(0)
    legend_below(canvas, entries)
    caption = "Each step has the same number of true positives. Shading is mAP's 95% interval."
    return finished_log(canvas, profile.study.caveat, f"by_{axis}", caption)


def _light_of_detections(
    original: SensorImage, job: Job, recording: SensorImage, detections: Floats
) -> dict[str, Any]:
    electrons = _or_mean(original.electrons(detections[:, :4]), original.electrons())
    return dict(electrons=electrons.tolist())


def _or_mean(electrons: Floats, of_images: Floats) -> Floats:
    """A box that holds no pixel has its image's."""
    return np.where(np.isnan(electrons), of_images, electrons)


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
