"""`light sweep`: darken the same people, or the same images, to each of many levels."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rawlight.sensor import check_gain_mode
from widerperson.data import Annotations
from widerperson.errors import InputError
from widerperson.evaluation.protocols import Protocol, choose_protocol
from widerperson.experiments.light.adapters import Function
from widerperson.experiments.light.lux import Optics
from widerperson.experiments.light.metering import LightReadings
from widerperson.experiments.light.runner import Exposure, Job, StudyRunner, check_limit
from widerperson.experiments.light.selection import brightest, candidates
from widerperson.experiments.light.sweeping.page import sweep_page
from widerperson.experiments.light.sweeping.scores import PAPER_LEVELS_E, Subject, Sweep
from widerperson.experiments.light.sweeping.strip import person_strip
from widerperson.files import StrPath

PEOPLE = 500
MAX_LEVELS, MIN_LEVEL_E = 1000, 1e-3


def sweep(
    detector: StrPath | Function,
    truth: Annotations | StrPath,
    *,
    levels_e: Sequence[float] = PAPER_LEVELS_E,
    gain_modes: Sequence[str] | str = "fixed",
    whole_image: bool = False,
    protocol: Protocol | str | None = None,
    limit: int | None = None,
    max_missed_percent: float | None = None,
    optics: Optics | None = None,
    **settings: Any,
) -> Sweep:
    """Score a detector as the light falls, as in `sweep("final.pth", "day", sensor="generic")`.

    Args:
        levels_e: each is a mean of electrons per pixel.
        whole_image: darken each image to the level, and score by the dataset's MR `protocol`.
            Otherwise people are darkened one by one, and scored by COCO's AP.
        limit: by default the 500 brightest people, or all the images.
        max_missed_percent: find the lowest level down to which no more people than this are missed
            at `min_score`.
        optics: the camera, with which each level is also estimated in lux.
        settings: see `StudyRunner.set_up`.
    """
    levels = sorted(set(map(float, levels_e)))
    modes = [gain_modes] if isinstance(gain_modes, str) else list(dict.fromkeys(gain_modes))
    _check(levels, modes, limit)
    if max_missed_percent is not None and not 0 <= max_missed_percent < 100:
        raise InputError(
            f"--max-missed is {max_missed_percent:g}; expected a percentage under 100, such as 10."
        )
    if protocol and not whole_image:
        raise InputError("A protocol scores whole images. Give --whole-image too.")
    runner = StudyRunner.set_up(detector, truth, settings)
    rules = choose_protocol(protocol, runner.truth) if whole_image else None
    readings, subjects = (
        _images(runner, rules, limit) if rules else _people(runner, limit or PEOPLE)
    )
    if (most := max(subject.electrons for subject in subjects)) < levels[0]:
        raise InputError(
            f"The brightest has {most:.4g} electrons, and light can only be taken away. Give "
            "lower --levels."
        )

    steps = [[(m, e) for m in modes for e in levels if e <= s.electrons] for s in subjects]
    jobs = [_job(runner, readings, *each) for each in zip(subjects, steps, strict=True)]
    shots = runner.shoot("sweep", readings, jobs)
    by_step = [
        dict(zip(own, made[1:], strict=True)) for own, made in zip(steps, shots, strict=True)
    ]
    darkened = {m: {e: [each.get((m, e)) for each in by_step] for e in levels} for m in modes}
    originals = [made[0] for made in shots]
    result = Sweep.of(
        runner.study, rules, subjects, originals, darkened, max_missed_percent, optics
    )
    runner.save(result.to_dict(), sweep_page(result, person_strip(runner, result, jobs, by_step)))
    return result


def _check(levels: Sequence[float], modes: Sequence[str], limit: int | None) -> None:
    if not (0 < len(levels) <= MAX_LEVELS and all(MIN_LEVEL_E <= e < np.inf for e in levels)):
        raise InputError(
            f"Give 1 to {MAX_LEVELS:,} levels, each of {MIN_LEVEL_E} electrons or more."
        )
    for mode in modes or [""]:
        check_gain_mode(mode)
    check_limit(limit)


def _people(runner: StudyRunner, count: int) -> tuple[LightReadings, list[Subject]]:
    truth, rows = runner.truth, candidates(runner.truth)
    readings = runner.measure_light(truth.image_index[rows])
    if not (chosen := brightest(rows, readings.electrons, count).tolist()):
        raise InputError(
            f"{truth.source}: has no person of usual shape with any light to take away."
        )
    light = np.column_stack([readings.electrons, readings.saturated_share]).tolist()
    return readings, [Subject(int(truth.image_index[row]), row, *light[row]) for row in chosen]


def _images(
    runner: StudyRunner, rules: Protocol, limit: int | None
) -> tuple[LightReadings, list[Subject]]:
    runner.keep_random(limit)
    if not rules.subsets_with_targets(runner.truth):
        raise InputError(f"{runner.truth.source}: has no targets for the {rules.name} protocol.")
    readings = runner.measure_light(range(len(runner.truth.images)))
    return readings, [
        Subject(at, None, i.electrons, i.saturated_share) for at, i in readings.images.items()
    ]


def _job(
    runner: StudyRunner,
    readings: LightReadings,
    subject: Subject,
    steps: Sequence[tuple[str, float]],
) -> Job:
    """The subject in its original exposure, and then at each gain mode and level."""
    sensor = readings.images[subject.image].sensor
    factors = [(mode, level / subject.electrons) for mode, level in steps]
    darker = (Exposure(factor, sensor.in_gain_mode(mode, factor)) for mode, factor in factors)
    box = None if subject.row is None else tuple(runner.truth.boxes_xyxy[subject.row].tolist())
    return Job(subject.image, (Exposure(1, sensor), *darker), box)
