"""A finished plan's figures: for each row, dataset and subset, over the seeds."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import product
from statistics import fmean, stdev
from typing import Any

import numpy as np

from widerperson.evaluation import Result
from widerperson.evaluation.intervals import (
    MIN_IMAGES,
    Interval,
    Seeded,
    difference_interval,
    resampled_percent,
)
from widerperson.evaluation.operating_points import BEST_F1
from widerperson.evaluation.result import VERSIONS
from widerperson.evaluation.scoring import in_groups
from widerperson.evaluation.units import Units
from widerperson.experiments.plans.fingerprints import has_effect
from widerperson.experiments.plans.jobs import Training
from widerperson.experiments.plans.plan import FPS, Plan, Row
from widerperson.experiments.plans.planning import Planned
from widerperson.plugin.upstream.registries import nested_dicts

MEAN = "mean"  # the measure of a row's mean over the datasets
Results = Mapping[str, Mapping[str, Sequence[Result]]]  # by row, dataset and seed
Key = tuple[str, str]  # of a column: its dataset's title, and its measure
Resampled = dict[Key, Seeded]


@dataclass(frozen=True)
class Point:
    row: str
    dataset: str | None  # None for the mean over them
    measure: str  # a subset, whose MR it is; or FPS, or MEAN
    by_seed: Sequence[float]
    paper: float | None = None
    ap_percent: float | None = None
    thresholds: Sequence[float | None] = ()  # by seed: the score with the best F1
    group: str | None = None  # of the dataset's images, with `by`
    from_first: float | None = None  # its mean minus that of the first row
    from_first_interval: Interval | None = None

    @property
    def ours(self) -> float | None:
        return fmean(self.by_seed) if self.by_seed else None

    @property
    def spread(self) -> float | None:
        """The sample standard deviation; None with one seed."""
        return stdev(self.by_seed) if len(self.by_seed) > 1 else None

    def to_dict(self) -> dict[str, Any]:
        gap = None if self.ours is None or self.paper is None else self.ours - self.paper
        return asdict(self) | dict(ours=self.ours, spread=self.spread, difference=gap)


@dataclass(frozen=True)
class Model:
    """What a row ran."""

    row: str
    trained_on: Sequence[str]
    first_weights: str | None
    options: Mapping[str, Any]
    parameters: int | None
    ms_per_image: float | None  # the mean over the datasets and seeds
    devices: Sequence[str]
    input_sizes: Mapping[str, Any]  # by dataset
    checkpoints: Sequence[str]  # by seed
    detections: Mapping[str, Sequence[str]]  # the files, by dataset and seed


@dataclass(frozen=True)
class Figures:
    plan: Plan
    caveats: Sequence[str]
    results: Results
    columns: Sequence[Key]  # of the main table
    points: Sequence[Point]
    means: Sequence[Point]  # of each dataset's first column, if there are several datasets
    groups: Sequence[Point]
    models: Sequence[Model]
    units: Mapping[str, Units]  # by dataset

    def to_dict(self) -> dict[str, Any]:
        return VERSIONS | {
            "plan": self.plan.name,
            "caveats": list(self.caveats),
            "figures": [each.to_dict() for each in self.points],
            "means": [each.to_dict() for each in self.means],
            "groups": [each.to_dict() for each in self.groups],
            "models": list(map(asdict, self.models)),
        }


def figures_of(planned: Planned, caveats: Sequence[str]) -> Figures:
    plan = planned.plan
    results = {
        label: {title: [test.result() for test in seeds] for title, seeds in tests.items()}
        for label, tests in planned.tests.items()
    }
    units = {title: Units.of(column.truth) for title, column in planned.columns.items() if column}
    seeded = _resampled(results, units)
    first = seeded[plan.rows[0].label]
    points = [
        _against(
            _point(planned, row, title, measure, runs), seeded[row.label], first, [(title, measure)]
        )
        for row in plan.rows
        for title, runs in results[row.label].items()
        for measure in row.paper or runs[0].subsets
    ]
    columns, means = _columns(plan, points), []
    leading = list(dict(reversed(columns)).items())  # each dataset's first
    for label, own in seeded.items() if len(leading) > 1 and not plan.is_a_papers else ():
        if own.keys() >= set(leading):
            by_seed = np.mean([own[column].by_seed for column in leading], axis=0).tolist()
            means.append(_against(Point(label, None, MEAN, by_seed), own, first, leading))
    models = [_model(planned, label) for label in results]
    groups = [each for title in units for each in _groups(planned, results, title, columns)]
    return Figures(plan, caveats, results, columns, points, means, groups, models, units)


def _groups(
    planned: Planned, results: Results, title: str, columns: Sequence[Key]
) -> Iterator[Point]:
    """A dataset's columns again, for each group of its images that has targets."""
    if not (by := planned.plan.test[title].by):
        return
    rows = [row for row in planned.plan.rows if title in results[row.label]]
    parts = {row.label: [in_groups(run, by) for run in results[row.label][title]] for row in rows}
    for value, example in parts[rows[0].label][0].items() if rows else ():
        own = {label: {title: [seed[value] for seed in seeds]} for label, seeds in parts.items()}
        seeded = _resampled(own, {title: Units.of(example.matches.truth)})
        first = seeded.get(planned.plan.rows[0].label, {})
        for row, column in product(rows, columns):
            if column in seeded[row.label]:
                point = _point(planned, row, *column, own[row.label][title])
                yield _against(replace(point, group=value), seeded[row.label], first, [column])


def _point(planned: Planned, row: Row, title: str, measure: str, runs: Sequence[Result]) -> Point:
    if measure == FPS:
        speeds = [test.record()["frames_per_second"] for test in planned.tests[row.label][title]]
        return Point(row.label, title, measure, speeds, row.paper[FPS])
    scored = [run.subsets[measure] for run in runs if run.subsets[measure].targets]
    rates = [each.mr_percent or 0.0 for each in scored]
    best = [each.operating_points[BEST_F1].score for each in scored if each.operating_points]
    ap_percent = fmean(each.ap_percent or 0 for each in scored) if scored else None
    return Point(row.label, title, measure, rates, row.paper.get(measure), ap_percent, best)


def _resampled(results: Results, units: Mapping[str, Units]) -> dict[str, Resampled]:
    """For each row. On one dataset, all rows and seeds get the same resamples."""
    seeded: dict[str, Resampled] = {label: {} for label in results}
    for title in units:
        rows = {label: own[title] for label, own in results.items() if title in own}
        matched = [run.matches for runs in rows.values() for run in runs]
        ends = np.cumsum([len(runs) for runs in rows.values()])[:-1]
        for subset, table in resampled_percent(matched, units[title]).items() if rows else ():
            for (label, runs), own in zip(rows.items(), np.split(table, ends), strict=True):
                by_seed = np.array([run.subsets[subset].mr_percent for run in runs])
                seeded[label][title, subset] = Seeded(by_seed, own, units[title])
    return seeded


def _against(point: Point, own: Resampled, first: Resampled, columns: Sequence[Key]) -> Point:
    """With its difference from the first row, averaged over these columns.

    There is no interval for few images, or where an MR of 0 hides misses. One short video has one
    only from its seeds.
    """
    if own is first or not own.keys() & first.keys() >= set(columns):
        return point
    pairs = [(first[column], own[column]) for column in columns]
    has_seeds = any(len(each.by_seed) > 1 for each in pairs[0])
    says_nothing = any(
        (each.units.is_one_video and not has_seeds)
        or len(each.units.index) < MIN_IMAGES
        or not each.by_seed.all()
        for pair in pairs
        for each in pair
    )
    gap = fmean(second.by_seed.mean() - before.by_seed.mean() for before, second in pairs)
    low, high = difference_interval(pairs)
    interval = None if says_nothing or low == high else (low, high)
    return replace(point, from_first=gap, from_first_interval=interval)


def _columns(plan: Plan, points: Sequence[Point]) -> list[Key]:
    """Those that the plan names. By default all of one dataset's, or the usual one of each."""
    columns = []
    for title, data in plan.test.items():
        own = [p for p in points if p.dataset == title and (p.by_seed or plan.is_a_papers)]
        measures = list(data.subsets or dict.fromkeys(point.measure for point in own))
        if len(plan.test) > 1 and not (data.subsets or plan.is_a_papers):
            measures = ["hard"] if "hard" in measures else measures[:1]
        columns += [(title, measure) for measure in measures]
    return columns


def _model(planned: Planned, label: str) -> Model:
    tests, trainings = planned.tests[label], planned.trainings.get(label, [])
    records = {title: [test.record() for test in seeds] for title, seeds in tests.items()}
    listed = [record for own in records.values() for record in own]
    times_ms = [1000 / each["frames_per_second"] for each in listed if each["frames_per_second"]]
    return Model(
        label,
        [truth.name for _, truth in planned.trained_on.get(label, ())],
        _first_weights(trainings[0]) if trainings else None,
        {key: str(value) for key, value in planned.options[label].items() if has_effect(key)},
        listed[0]["parameters"],
        fmean(times_ms) if times_ms else None,
        sorted({each["device"] for each in listed}),
        {title: own[0]["input_size"] for title, own in records.items()},
        [str(training.output) for training in trainings],
        {title: [str(test.detections_file) for test in seeds] for title, seeds in tests.items()},
    )


def _first_weights(training: Training) -> str | None:
    """Such as `facebook/detr-resnet-50 (COCO)`."""
    if source := training.needs.output if training.needs else training.config.get("load_from"):
        return str(source)
    for part in nested_dicts(training.config.model):
        if part.get("type") in ("ImageNet", "COCO", "Pretrained"):
            name = part.get("weights") or part.get("checkpoint") or "the backbone's own"
            return f"{name} ({part['type']})"
    return None
