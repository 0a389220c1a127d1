"""`light sweep`: darken the same people, or the same images, to each of many levels."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

import rawlight
from rawlight.sensor import check_gain_mode
from widerperson.analysis.light.lone import lone_trial
from widerperson.analysis.light.selection import brightest, candidates
from widerperson.analysis.light.study import Shot
from widerperson.analysis.light.sweep import PAPER_LEVELS_E, Subject, Sweep
from widerperson.data import Annotations
from widerperson.data.raw.mosaics import own_errors
from widerperson.errors import InputError
from widerperson.evaluation.protocols import Protocol, choose_protocol
from widerperson.experiments.light.bench import Bench, Exposure, Job, check_limit
from widerperson.experiments.light.survey import Survey
from widerperson.experiments.light.viewers import Function
from widerperson.files import StrPath
from widerperson.report.light.pages import sweep_page
from widerperson.report.light.strip import STEPS, Still, strip_figure
from widerperson.report.page import Figure

PEOPLE = 500
MAX_LEVELS, MIN_LEVEL_E = 1000, 1e-3


@own_errors()
def sweep(
    detector: StrPath | Function,
    truth: Annotations | StrPath,
    *,
    levels_e: Sequence[float] = PAPER_LEVELS_E,
    gain_modes: Sequence[str] | str = "fixed",
    whole_image: bool = False,
    protocol: Protocol | str | None = None,
    limit: int | None = None,
    **settings: Any,
) -> Sweep:
    """Accuracy at each level, which is a mean of electrons per site, and where it halves.

    The `limit` brightest people, by default 500, are darkened one by one and scored by COCO's AP.
    With `whole_image`, all the images, or a random `limit` of them, are darkened to the level and
    scored by the dataset's MR `protocol`. `settings` are those of `Bench`.
    """
    levels = sorted(set(map(float, levels_e)))
    modes = [gain_modes] if isinstance(gain_modes, str) else list(dict.fromkeys(gain_modes))
    _check(levels, modes, limit)
    if protocol and not whole_image:
        raise InputError("A protocol scores whole images. Give --whole-image too.")
    bench = Bench(detector, truth, **settings)
    rules = choose_protocol(protocol, bench.truth) if whole_image else None
    survey, subjects = _images(bench, rules, limit) if rules else _people(bench, limit or PEOPLE)
    if (most := max(subject.electrons for subject in subjects)) < levels[0]:
        raise InputError(
            f"The brightest has {most:.4g} electrons, and light can only be taken away. Give "
            "lower --levels."
        )

    steps = [[(m, e) for m in modes for e in levels if e <= s.electrons] for s in subjects]
    jobs = [_job(bench, survey, *each) for each in zip(subjects, steps, strict=True)]
    shots = bench.shoot("sweep", survey, jobs)
    by_step = [
        dict(zip(own, made[1:], strict=True)) for own, made in zip(steps, shots, strict=True)
    ]
    darkened = {m: {e: [each.get((m, e)) for each in by_step] for e in levels} for m in modes}
    result = Sweep.of(bench.study, rules, subjects, [made[0] for made in shots], darkened)
    bench.save(result.to_dict(), sweep_page(result, _strip(bench, result, jobs, by_step)))
    return result


def _check(levels: Sequence[float], modes: Sequence[str], limit: int | None) -> None:
    if not (0 < len(levels) <= MAX_LEVELS and all(MIN_LEVEL_E <= e < np.inf for e in levels)):
        raise InputError(
            f"Give 1 to {MAX_LEVELS:,} levels, each of {MIN_LEVEL_E} electrons or more."
        )
    for mode in modes or [""]:
        check_gain_mode(mode)
    check_limit(limit)


def _people(bench: Bench, count: int) -> tuple[Survey, list[Subject]]:
    truth, rows = bench.truth, candidates(bench.truth)
    survey = bench.survey(truth.image_index[rows])
    if not (chosen := brightest(rows, survey.electrons, count).tolist()):
        raise InputError(
            f"{truth.source}: has no person of usual shape with any light to take away."
        )
    light = np.column_stack([survey.electrons, survey.saturated_share]).tolist()
    return survey, [Subject(int(truth.image_index[row]), row, *light[row]) for row in chosen]


def _images(bench: Bench, rules: Protocol, limit: int | None) -> tuple[Survey, list[Subject]]:
    bench.keep_random(limit)
    if not rules.subsets_with_targets(bench.truth):
        raise InputError(f"{bench.truth.source}: has no targets for the {rules.name} protocol.")
    survey = bench.survey(range(len(bench.truth.images)))
    return survey, [
        Subject(at, None, i.electrons, i.saturated_share) for at, i in survey.images.items()
    ]


def _job(bench: Bench, survey: Survey, subject: Subject, steps: Sequence[tuple[str, float]]) -> Job:
    """The subject in its own light, and then at each gain mode and level."""
    sensor = survey.images[subject.image].sensor
    factors = [(mode, level / subject.electrons) for mode, level in steps]
    darker = (Exposure(factor, sensor.in_gain_mode(mode, factor)) for mode, factor in factors)
    box = None if subject.row is None else tuple(bench.truth.boxes_xyxy[subject.row].tolist())
    return Job(subject.image, (Exposure(1, sensor), *darker), box)


def _strip(
    bench: Bench,
    result: Sweep,
    jobs: Sequence[Job],
    shots: Sequence[Mapping[tuple[str, float], Shot]],
) -> Figure | None:
    """One person, as the detector saw them at a few of the levels."""
    if (example := _example(result)) is None:
        return None
    at, row = example
    job, capture = jobs[at], bench.captures[jobs[at].image]
    exposures = dict(zip(shots[at], job.exposures[1:], strict=True))
    stills: dict[str, list[Still]] = {}
    for mode in result.curves:
        levels = [level for each, level in shots[at] if each == mode][::-1]
        picks = np.unique(np.linspace(0, len(levels) - 1, STEPS - 1).round().astype(int))
        shown = [(result.subjects[at].electrons, job.exposures[0], result.own_light.shots[at])]
        shown += [
            (levels[n], exposures[mode, levels[n]], shots[at][mode, levels[n]]) for n in picks
        ]
        for electrons, exposure, shot in shown:
            [recording] = bench.recordings(capture, [exposure])
            rise = np.mean(recording.sensor.gain_dn_per_e) / np.mean(capture.sensor.gain_dn_per_e)
            gains = (1, min(1e6, float(1 / (exposure.factor * rise))))
            seen, lit = (rawlight.develop(recording.frame, g).round().byte().cpu() for g in gains)
            found = shot.detections[shot.detections[:, 4] >= bench.study.min_score]
            still = Still.of(
                electrons, seen.numpy(), lit.numpy(), bench.truth.boxes_xyxy[row], found
            )
            stills.setdefault(mode, []).append(still)
    return strip_figure(stills, bench.truth.images[job.image].file_name, bench.study)


def _example(result: Sweep) -> tuple[int, int] | None:
    """A subject and a row: of the people who are found in their own light, one of middle height."""
    truth, darkest = result.study.truth, next(iter(result.curves.values())).levels[0].electrons
    usual, options = candidates(truth), []
    for at, (subject, shot) in enumerate(zip(result.subjects, result.own_light.shots, strict=True)):
        rows = (
            usual[truth.image_index[usual] == subject.image]
            if subject.row is None
            else [subject.row]
        )
        for row in rows[:3] if subject.electrons >= darkest else ():
            box = truth.boxes_xyxy[row]
            trial = lone_trial(shot.detections, box, np.empty((0, 4)), result.study.min_score)
            options.append((bool((trial.found[0] >= 0).any()), box[3] - box[1], at, int(row)))
    best = sorted(option for option in options if option[0]) or sorted(options)
    return best[len(best) // 2][2:] if best else None
