"""`light validate`: whether darkened people pass for real dark ones (Tables 3 and 6)."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from rawlight import VARIANTS
from rawlight.calibration.single import noise_points
from widerperson.data import Annotations, Floats, Ints, areas_px2
from widerperson.data.raw.sensor_images import SensorImage
from widerperson.errors import InputError
from widerperson.evaluation.coco_ap import MEASURES, AveragePrecision
from widerperson.experiments.journal import Shot
from widerperson.experiments.light.detectors import Function
from widerperson.experiments.light.presentation import facts, finished_log, log_plot
from widerperson.experiments.light.runner import Exposure, Job, StudyRunner, check_limit
from widerperson.experiments.light.selection import candidates, disjoint_parts, pair
from widerperson.experiments.light.single_person import SinglePeople
from widerperson.experiments.light.study import Estimate, Scores, Study, as_dicts, estimates
from widerperson.files import StrPath
from widerperson.report import INTERVAL, Cell, Figure, Page, Section, Table
from widerperson.report.plotting import COLOURS, legend_below, line_style, new_plot, styled

RUNS = 3
POOL_RATIO = 1.5  # dark people to choose from, for each bright one
NORMAL, LOW = "normal_light", "low_light"
REAL = "real"
PAIRS = 500
_WINDOW_PX, _TILE_PX = 528, 48  # a window starts where every pattern and level does


@dataclass(frozen=True, eq=False)
class Pairs:
    """Rows of the truth: a bright source, and the real dark partner whose light it is given."""

    sources: Ints
    partners: Ints
    runs: Ints  # each pair's
    notes: Sequence[str]


@dataclass(frozen=True)
class VariantScores:
    by_run: Mapping[str, Sequence[float]]  # AP in percent, by measure
    gaps: Scores  # its mean over the runs less the real one's, in points
    noise_ratio: Estimate  # its pixels' standard deviation over the real ones'

    def mean(self, measure: str) -> float:
        return float(np.mean(self.by_run[measure]))

    def spread(self, measure: str) -> float:
        """The sample standard deviation over the runs."""
        return float(np.std(self.by_run[measure], ddof=1))


@dataclass(frozen=True, eq=False)
class Validation:
    study: Study
    pairs: Pairs
    electrons: Floats  # by row of the truth
    variants: Mapping[str, VariantScores]  # rawlight's four, and REAL
    notes: Sequence[str]

    @classmethod
    def of(
        cls, study: Study, pairs: Pairs, electrons: Floats, shots: Mapping[str, Sequence[Shot]]
    ) -> "Validation":
        """`shots` has each pair's, by variant."""
        rows = np.concatenate([pairs.sources, pairs.partners])
        resample = study.resampler(study.truth.image_index[rows])
        source_groups, partner_groups = np.split(resample.groups, 2)
        runs = [np.flatnonzero(pairs.runs == run).tolist() for run in range(RUNS)]
        rates, noises = {}, {}
        for name, own in shots.items():
            people = pairs.partners if name == REAL else pairs.sources
            groups = partner_groups if name == REAL else source_groups
            trials = SinglePeople(study, people).trials(own)
            by_run = (AveragePrecision([trials[n] for n in at], groups[at]) for at in runs)
            rates[name] = np.array(list(map(resample, by_run)))
            variances = np.array([shot.figures["noise"] for shot in own], dtype=np.float64)
            noises[name] = resample(partial(_mean_of_drawn, variances, groups), most=np.inf)
        with np.errstate(divide="ignore", invalid="ignore"):
            ratios = {name: (noises[name] / noises[REAL]) ** 0.5 for name in shots}
        variants = {
            name: VariantScores(
                dict(zip(MEASURES, (100 * rates[name][:, 0].T).tolist(), strict=True)),
                estimates(MEASURES, (rates[name] - rates[REAL]).mean(axis=0)),
                Estimate.of(np.where(np.isfinite(ratios[name]), ratios[name], np.nan)),
            )
            for name in shots
        }
        noisy = {name: sum(s.figures["too_noisy"] for s in own) for name, own in shots.items()}
        notes = [
            f"{count:,} images of {name} are too noisy: the source leaves more read noise than "
            "they should have."
            for name, count in noisy.items()
            if count
        ]
        return cls(study, pairs, electrons, variants, [*pairs.notes, *notes, *resample.warnings()])

    def to_dict(self) -> dict[str, Any]:
        """The object that `--json` prints and `validate.json` holds."""
        truth = self.study.truth

        def person(row: int) -> dict[str, Any]:
            image, box = truth.images[truth.image_index[row]], truth.boxes_xyxy[row].tolist()
            return dict(image_id=image.id, box_xyxy=box, electrons=float(self.electrons[row]))

        listed = zip(self.pairs.runs.tolist(), self.pairs.sources, self.pairs.partners, strict=True)
        return self.study.to_dict() | {
            "notes": list(self.notes),
            "variants": {
                name: {
                    "ap_percent": {
                        m: dict(mean=each.mean(m), spread=each.spread(m), by_run=each.by_run[m])
                        for m in MEASURES
                    },
                    "gap_points": as_dicts(each.gaps),
                    "noise_ratio": asdict(each.noise_ratio),
                }
                for name, each in self.variants.items()
            },
            "pairs": [dict(run=n, source=person(a), partner=person(b)) for n, a, b in listed],
        }


def draw_runs(truth: Annotations, count: int, rng: np.random.Generator) -> list[tuple[Ints, Ints]]:
    """For each run, the rows of up to `count` bright people and of their pool of dark ones.

    No frame is in two runs, as its slices repeat its people.
    """
    rows, frames = candidates(truth), truth.origin_index()[truth.image_index]
    lights = [LOW if LOW in i.tags else NORMAL if NORMAL in i.tags else "" for i in truth.images]
    parts = []
    for tag in (NORMAL, LOW):
        tagged = rows[np.array(lights)[truth.image_index[rows]] == tag]
        if (found := len(np.unique(frames[tagged]))) < RUNS:
            raise InputError(
                f'{truth.source}: has people in {found} frames with "tag": ["{tag}"], and '
                f"{RUNS} runs need {RUNS} or more. Tag each image {NORMAL} or {LOW}."
            )
        parts.append([tagged[at] for at in disjoint_parts(frames[tagged], RUNS, rng)])
    bright, dark = (min(map(len, each)) for each in parts)
    size = max(1, min(count, bright, int(dark / POOL_RATIO)))
    return [(a[:size], b[: round(POOL_RATIO * size)]) for a, b in zip(*parts, strict=True)]


def pair_runs(
    truth: Annotations, runs: Sequence[tuple[Ints, Ints]], electrons: Floats, wanted: int
) -> Pairs:
    areas, paired = areas_px2(truth.boxes_xyxy), []
    for run, (bright, dark) in enumerate(runs):
        sources, partners = pair(areas[bright], electrons[bright], areas[dark], electrons[dark])
        if not len(sources):
            raise InputError(
                f"{truth.source}: in one run, no {LOW} person is darker than a {NORMAL} one. Are "
                "the tags right, and the sensor's gain at each ISO?"
            )
        paired.append(np.array([bright[sources], dark[partners], np.full(len(sources), run)]))
    sources, partners, numbers = np.hstack(paired)
    size = len(runs[0][0])
    notes = []
    if size < wanted:
        notes.append(f"There are people for runs of {size:,} only, not {wanted:,}.")
    if lone := len(runs) * size - len(sources):
        notes.append(f"{lone:,} people found no darker partner, and are left out.")
    return Pairs(sources, partners, numbers, notes)


def validate(
    detector: StrPath | Function,
    truth: Annotations | StrPath,
    *,
    limit: int | None = None,
    **settings: Any,
) -> Validation:
    """Compare darkened people with real dark ones, as in `validate("final.pth", "night")`.

    Args:
        truth: RAW frames that are tagged `normal_light` or `low_light`.
        limit: the pairs in each of three runs, by default 500.
        settings: see `StudyRunner`.
    """
    check_limit(limit)
    runner = StudyRunner(detector, truth, **settings)
    truth, count = runner.truth, limit or PAIRS
    if runner.originals.are_photos:
        raise InputError(f"{truth.source}: has photos, and only real RAW frames can be the judge.")
    runs = draw_runs(truth, count, np.random.default_rng(runner.study.seed))
    drawn = np.concatenate([rows for run in runs for rows in run])
    plan = runner.labels, drawn.tolist()
    with runner.working("validate", truth.image_index[drawn], plan) as readings:
        pairs = pair_runs(truth, runs, readings.electrons, count)
        shots = _shoot(runner, pairs, readings.electrons)
        result = Validation.of(runner.study, pairs, readings.electrons, shots)
        runner.save(result.to_dict(), validation_page(result))
    return result


def _shoot(runner: StudyRunner, pairs: Pairs, electrons: Floats) -> dict[str, list[Shot]]:
    """Each pair's shot, by variant."""
    truth = runner.truth

    def job(row: int, *exposures: Exposure) -> Job:
        return Job(int(truth.image_index[row]), exposures, tuple(truth.boxes_xyxy[row].tolist()))

    darkened, real = [], []
    for source, partner in zip(pairs.sources, pairs.partners, strict=True):
        target = runner.sensor_of(truth.image_index[partner])
        factor = float(electrons[partner] / electrons[source])
        darkened.append(job(source, *(Exposure(factor, target, name) for name in VARIANTS)))
        real.append(job(partner, Exposure(1, target)))
    made = runner.shoot([*darkened, *real], _noise)
    shots = {name: [each[at] for each in made[: len(real)]] for at, name in enumerate(VARIANTS)}
    return shots | {REAL: [shot for [shot] in made[len(real) :]]}


def validation_page(validation: Validation) -> Page:
    method = (
        "Each bright person is darkened to the electrons of a real dark one of like area. Error "
        "bars that overlap do not show that two are alike: the gap's interval says how far apart "
        "they may be. Plain variants scale the noise down with the light, and noise-aware ones add "
        "what a sensor would have. Those with -gain take only the partner's gain, plain keeps the "
        "source's, and noise-aware takes the partner's read noise and levels too."
    )
    plots = [variant_figure(validation), pairs_figure(validation)]
    sections = [
        Section("Distance from the real", method, [distance_table(validation)]),
        Section("Every threshold", "", [*plots, variant_table(validation)]),
    ]
    study = validation.study
    title = f"Darkened and real people, as {study.detector} sees them"
    people = np.concatenate([validation.pairs.sources, validation.pairs.partners])
    about = facts(study, len(np.unique(study.truth.image_index[people])))
    return Page(title, about, [*study.caveats, *validation.notes], sections)


def distance_table(validation: Validation) -> Table:
    rows: list[list[Cell]] = []
    for name, each in validation.variants.items():
        row: list[Cell] = [name, each.mean("mAP"), each.spread("mAP")]
        for distance in (each.gaps["mAP"], each.noise_ratio):
            row += [None, (None, None)] if name == REAL else [distance.value, distance.bounds]
        rows.append(row)
    return Table(
        "distances",
        f"Distance from the real dark people, over {len(validation.pairs.runs):,} pairs",
        ["variant", "mAP %", "SD", "gap", INTERVAL, "noise ratio", INTERVAL],
        rows,
        "SD is the standard deviation over the three runs. The gap is in points of mAP, and is "
        "ideally 0. The noise ratio is of the pixels' standard deviations, and is ideally 1.",
        decimals={"noise ratio": 3},
        caveat=validation.study.caveat,
    )


def variant_table(validation: Validation) -> Table:
    variants = validation.variants
    rows: list[list[Cell]] = [
        [name, figure, *map(of, MEASURES)]
        for name, each in variants.items()
        for figure, of in (("mean", each.mean), ("SD", each.spread))
    ]
    columns = ["variant", "figure", *MEASURES]
    title = "AP in percent: the mean of three runs, and their standard deviation"
    decimals = dict.fromkeys(columns, 1)
    return Table(
        "variants", title, columns, rows, decimals=decimals, caveat=validation.study.caveat
    )


@styled()
def pairs_figure(validation: Validation) -> Figure:
    """Fig. 4a."""
    canvas, axes = log_plot("Mean electrons of a person", "Area (px²)")
    pairs, areas = validation.pairs, areas_px2(validation.study.truth.boxes_xyxy)
    rows = np.array([pairs.sources, pairs.partners])[:, pairs.runs == 0]
    axes.plot(validation.electrons[rows], areas[rows], color="0.6", linewidth=0.25)
    entries = [
        (axes.scatter(validation.electrons[own], areas[own], 5, COLOURS[at], zorder=3), label)
        for at, own, label in zip((4, 0), rows, ("source", "real partner"), strict=True)
    ]
    axes.set_yscale("log")
    legend_below(canvas, entries)
    return finished_log(canvas, validation.study.caveat, "pairs", "The pairs of the first run.")


@styled()
def variant_figure(validation: Validation) -> Figure:
    """Figs. 4b and 7."""
    canvas, axes = new_plot("", "AP (%)")
    entries, shown = [], list(validation.variants)
    for at, name in enumerate(shown):
        each, style = validation.variants[name], line_style(at, markers=True)
        style.update(linestyle="none", markersize=2.5, color="k" if name == REAL else COLOURS[at])
        means, spreads = ([figure(m) for m in MEASURES] for figure in (each.mean, each.spread))
        places = np.arange(len(MEASURES)) + 0.15 * (at - (len(shown) - 1) / 2)
        entries.append((axes.errorbar(places, means, spreads, elinewidth=0.7, **style)[0], name))
    axes.set_xticks(range(len(MEASURES)), MEASURES, rotation=45)
    axes.set_ylim(0)
    legend_below(canvas, entries)
    caption = "The mean of three runs, with a standard deviation either side."
    return finished_log(canvas, validation.study.caveat, "variants", caption)


def _mean_of_drawn(values: Floats, groups: Ints, draws: Ints) -> Floats:
    """Of those that are not NaN; NaN if none is drawn."""
    is_known = ~np.isnan(values)
    weights = draws[:, groups[is_known]]
    with np.errstate(invalid="ignore"):
        return weights @ values[is_known] / weights.sum(axis=1)


def _noise(
    original: SensorImage, job: Job, recording: SensorImage, detections: Floats
) -> dict[str, Any]:
    """The variance of smooth areas round the person, over what the partner's sensor would give.

    Two scenes are never equally bright in their smooth areas, and the division takes that out.
    """
    assert job.box
    corner = np.add(job.box[:2], job.box[2:]) / 2 - _WINDOW_PX / 2
    last = np.array(recording.frame.mosaic_dn.shape[::-1]) - _WINDOW_PX
    x, y = (np.minimum(corner, last).clip(0) // _TILE_PX * _TILE_PX).astype(int)
    window = recording.frame.mosaic_dn[y : y + _WINDOW_PX, x : x + _WINDOW_PX].cpu().numpy()
    signals_dn, variances_dn2 = noise_points(replace(recording.frame, mosaic_dn=window)).T
    if not len(signals_dn):  # too small, clipped all over, or rounded to flat colours
        return dict(noise=None)
    gain = float(np.mean(recording.sensor.gain_dn_per_e))
    expected_e2 = (signals_dn / gain).clip(min=0) + job.exposures[0].target.read_noise_e ** 2
    return dict(noise=float((variances_dn2 / gain**2).sum() / max(expected_e2.sum(), math.ulp(1))))
