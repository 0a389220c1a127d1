"""`light sweep`: darken the same people, or the same images, to each of many levels."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rawlight.sensor import GAIN_MODES, check_gain_mode
from widerperson.data import Annotations
from widerperson.errors import InputError
from widerperson.evaluation.protocols import Protocol, choose_protocol
from widerperson.experiments.journal import Shot
from widerperson.experiments.light.detectors import Function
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
Step = tuple[str, float] | None  # a gain mode and a level; None for the original exposure


def sweep(
    detector: StrPath | Function,
    truth: Annotations | StrPath,
    *,
    levels_e: Sequence[float] = PAPER_LEVELS_E,
    gain_modes: Sequence[str] | str | None = None,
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
        gain_modes: by default `fixed`, and with `max_missed_percent` `adjusted` too.
        whole_image: darken each image to the level, and score by the dataset's MR `protocol`.
            Otherwise people are darkened one by one, and scored by COCO's AP.
        limit: by default the 500 brightest people, or all the images.
        max_missed_percent: find the lowest level down to which no more people than this are missed
            at `min_score`.
        optics: the camera, with which each level is also estimated in lux.
        settings: see `StudyRunner`.
    """
    levels = sorted(set(map(float, levels_e)))
    usual = ["fixed"] if max_missed_percent is None else ["adjusted", "fixed"]
    given = [gain_modes] if isinstance(gain_modes, str) else gain_modes
    modes = usual if given is None else list(dict.fromkeys(given))
    _check(levels, modes, limit)
    if max_missed_percent is not None and not 0 <= max_missed_percent < 100:
        raise InputError(
            f"--max-missed is {max_missed_percent:g}; expected a percentage under 100, such as 10."
        )
    if protocol and not whole_image:
        raise InputError("A protocol scores whole images. Give --whole-image too.")
    runner = StudyRunner(detector, truth, **settings)
    rules = choose_protocol(protocol, runner.truth) if whole_image else None
    if rules:
        runner.keep_random(limit)
        if not rules.subsets_with_targets(runner.truth):
            raise InputError(f"{runner.truth.source}: has no targets for {rules.name}'s protocol.")
    truth, count = runner.truth, limit or PEOPLE
    images = range(len(truth.images)) if rules else truth.image_index[candidates(truth)]
    plan = levels if rules else (levels, count, runner.labels)
    with runner.working("sweep", images, plan) as readings:
        subjects = _images(readings) if rules else _people(truth, readings, count)
        if (most := max(subject.electrons for subject in subjects)) < levels[0]:
            raise InputError(
                f"The brightest has {most:.4g} electrons, and light can only be taken away. Give "
                "lower --levels."
            )
        if runner.earlier:
            modes = _earlier_modes(runner, subjects, levels, modes if given else [])
        shots = _shoot(runner, subjects, modes, levels)
        darkened = {m: {e: [each.get((m, e)) for each in shots] for e in levels} for m in modes}
        originals = [each[None] for each in shots]
        result = Sweep.of(
            runner.study, rules, subjects, originals, darkened, max_missed_percent, optics
        )
        runner.save(result.to_dict(), sweep_page(result, person_strip(runner, result)))
    return result


def _check(levels: Sequence[float], modes: Sequence[str], limit: int | None) -> None:
    if not (0 < len(levels) <= MAX_LEVELS and all(MIN_LEVEL_E <= e < np.inf for e in levels)):
        raise InputError(
            f"Give 1 to {MAX_LEVELS:,} levels, each of {MIN_LEVEL_E} electrons or more."
        )
    for mode in modes or [""]:
        check_gain_mode(mode)
    check_limit(limit)


def _people(truth: Annotations, readings: LightReadings, count: int) -> list[Subject]:
    if not (chosen := brightest(candidates(truth), readings.electrons, count).tolist()):
        raise InputError(
            f"{truth.source}: has no person of usual shape with any light to take away."
        )
    light = np.column_stack([readings.electrons, readings.saturated_share]).tolist()
    return [Subject(int(truth.image_index[row]), row, *light[row]) for row in chosen]


def _images(readings: LightReadings) -> list[Subject]:
    return [Subject(at, None, i.electrons, i.saturated_share) for at, i in readings.images.items()]


def _earlier_modes(
    runner: StudyRunner, subjects: Sequence[Subject], levels: Sequence[float], modes: Sequence[str]
) -> list[str]:
    """Those of the stored sweep, which must have these `modes`, `levels` and `subjects`."""
    curves = runner.earlier["curves"]
    stored = [*next(iter(curves.values()))["levels"], *runner.earlier["subjects"]]
    before, now = (
        [each["electrons"] for each in stored],
        [*levels, *(s.electrons for s in subjects)],
    )
    is_same = len(before) == len(now) and np.allclose(before, now, rtol=1e-4)
    runner.require_as_earlier(is_same and set(modes) <= set(curves))
    return list(curves)


def _shoot(
    runner: StudyRunner, subjects: Sequence[Subject], modes: Sequence[str], levels: Sequence[float]
) -> list[dict[Step, Shot]]:
    """Each subject's shots. A gain mode is a part of the journal, so one can be added later."""
    parts: dict[int, list[Step]] = {0: [None]}
    for mode in modes:
        part = 0 if runner.earlier else 1 + GAIN_MODES.index(mode)
        parts.setdefault(part, []).extend((mode, level) for level in levels)
    planned = {part: [_job(runner, s, steps) for s in subjects] for part, steps in parts.items()}
    shots: list[dict[Step, Shot]] = [{} for _ in subjects]
    for part, each in planned.items():
        title = f" with {GAIN_MODES[part - 1]} gain" if part else ""
        made = runner.shoot([job for _, job in each], part=part, title=title)
        for own, (steps, _), new in zip(shots, each, made, strict=True):
            own.update(zip(steps, new, strict=True))
    return shots


def _job(runner: StudyRunner, subject: Subject, steps: Sequence[Step]) -> tuple[list[Step], Job]:
    """The steps for which the subject has enough light, and the job that shoots them."""
    sensor = runner.sensor_of(subject.image)

    def exposure(step: Step) -> Exposure:
        if step is None:
            return Exposure(1, sensor)
        factor = step[1] / subject.electrons
        return Exposure(factor, sensor.in_gain_mode(step[0], factor))

    own = [step for step in steps if step is None or step[1] <= subject.electrons]
    box = None if subject.row is None else tuple(runner.truth.boxes_xyxy[subject.row].tolist())
    return own, Job(subject.image, tuple(map(exposure, own)), box)
