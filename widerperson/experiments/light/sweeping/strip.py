"""A picture of one person in falling light, with what the detector made of them."""

from collections.abc import Mapping, Sequence

import numpy as np
import PIL.Image

import rawlight
from widerperson.data import Floats
from widerperson.data.images import Pixels
from widerperson.evaluation.overlap import iou
from widerperson.experiments.journal import Shot
from widerperson.experiments.light.presentation import spell_electrons
from widerperson.experiments.light.runner import Job, StudyRunner
from widerperson.experiments.light.selection import candidates
from widerperson.experiments.light.single_person import single_person_trial
from widerperson.experiments.light.sweeping.scores import Sweep
from widerperson.report import Figure
from widerperson.report.crops import GREEN, PER_KIND, WHITE, cut, sheet
from widerperson.report.page import Crop

STEPS = PER_KIND


def person_strip(
    runner: StudyRunner,
    result: Sweep,
    jobs: Sequence[Job],
    shots: Sequence[Mapping[tuple[str, float], Shot]],
) -> Figure | None:
    """One person, as the detector saw them at a few of the levels."""
    if (example := _example(result)) is None:
        return None
    at, row = example
    job, original = jobs[at], runner.originals[jobs[at].image]
    exposures = dict(zip(shots[at], job.exposures[1:], strict=True))
    study, box = runner.study, runner.truth.boxes_xyxy[row]
    rows: dict[str, list[Crop]] = {}
    for mode in result.curves:
        levels = [level for each, level in shots[at] if each == mode][::-1]
        picks = np.unique(np.linspace(0, len(levels) - 1, STEPS - 1).round().astype(int))
        shown = [(result.subjects[at].electrons, job.exposures[0], result.own_light.shots[at])]
        shown += [
            (levels[n], exposures[mode, levels[n]], shots[at][mode, levels[n]]) for n in picks
        ]
        for electrons, exposure, shot in shown:
            [recording] = runner.recordings(original, [exposure])
            found = shot.detections[shot.detections[:, 4] >= study.min_score]
            gains = {f"{mode} gain": 1.0}
            if mode == "fixed":  # which is too dark to see
                gains["the same, brightened"] = min(1e6, 1 / exposure.factor)
            for heading, gain in gains.items():
                rgb = rawlight.develop(recording.frame, gain).round().byte().cpu().numpy()
                rows.setdefault(heading, []).append(_crop(electrons, rgb, box, found))
    caption = (
        f"A person of {study.truth.images[job.image].file_name}, in white. "
        f"Green: detections from a score of {study.min_score:g}. {study.caveat}"
    )
    return sheet("one_person", caption.strip(), rows, with_labels=True)


def _crop(electrons: float, rgb: Pixels, box: Floats, found: Floats) -> Crop:
    scores = found[iou(box[None], found[:, :4])[0] >= 0.5, 4]
    jpeg = cut(PIL.Image.fromarray(rgb), box, [(box[None], WHITE, 1), (found[:, :4], GREEN, 2)])
    verdict = f"score {scores.max():.2f}" if len(scores) else "missed"
    return Crop(jpeg, f"{spell_electrons(electrons)} e", verdict)


def _example(result: Sweep) -> tuple[int, int] | None:
    """A subject and a row: of the people who are found before darkening, one of middle height."""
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
            trial = single_person_trial(
                shot.detections, box, np.empty((0, 4)), result.study.min_score
            )
            options.append((bool((trial.found[0] >= 0).any()), box[3] - box[1], at, int(row)))
    best = sorted(option for option in options if option[0]) or sorted(options)
    return best[len(best) // 2][2:] if best else None
