"""A picture of one person in falling light, with what the detector made of them."""

from collections.abc import Mapping, Sequence

import numpy as np
import PIL.Image

from widerperson.data import Floats, Role
from widerperson.data.images import Pixels
from widerperson.evaluation.overlap import iou
from widerperson.experiments.journal import Shot
from widerperson.experiments.light.runner import Job, StudyRunner
from widerperson.experiments.light.selection import candidates
from widerperson.experiments.light.sweeping.answer import gain_modes
from widerperson.experiments.light.sweeping.scores import Sweep
from widerperson.report import Figure
from widerperson.report.crops import GREEN, PER_KIND, WHITE, cut, sheet
from widerperson.report.page import Crop
from widerperson.report.table import significant

STEPS = PER_KIND
_CLOSE_FIT, _APART = 0.7, 0.1  # the IoU with a detection, and with any other annotated box


def person_strip(
    runner: StudyRunner,
    result: Sweep,
    jobs: Sequence[Job],
    shots: Sequence[Mapping[tuple[str, float], Shot]],
) -> Figure | None:
    """One person, as the detector saw them at a few of the levels."""
    if (example := _example(result)) is None:
        return None
    at, row, is_found = example
    job, original = jobs[at], runner.originals[jobs[at].image]
    exposures = dict(zip(shots[at], job.exposures[1:], strict=True))
    study, box = runner.study, runner.truth.boxes_xyxy[row]
    rows: dict[str, list[Crop]] = {}
    for mode in gain_modes(result):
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
                gains["brightened for your eyes"] = min(1e6, 1 / exposure.factor)
            for heading, gain in gains.items():
                rgb = recording.developed(gain).cpu().numpy()
                rows.setdefault(heading, []).append(_crop(result, electrons, rgb, box, found))
    choice = "is among the easiest to find" if is_found else "is not found even in full light"
    caption = (
        f"A person of {study.truth.images[job.image].file_name}, in white, who {choice}. "
        f"Green: detections from a score of {study.min_score:g}. {result.caveat}"
    )
    return sheet("one_person", caption.strip(), rows)


def _crop(result: Sweep, electrons: float, rgb: Pixels, box: Floats, found: Floats) -> Crop:
    scores = found[iou(box[None], found[:, :4])[0] >= 0.5, 4]
    jpeg = cut(PIL.Image.fromarray(rgb), box, [(box[None], WHITE, 1), (found[:, :4], GREEN, 2)])
    verdict = f"score {scores.max():.2f}" if len(scores) else "missed"
    lux = f"{significant(result.optics.lux(electrons), 2)} lux, " if result.optics else ""
    return Crop(jpeg, f"{lux}{significant(electrons)} e", verdict)


def _example(result: Sweep) -> tuple[int, int, bool] | None:
    """A subject, a row of the truth, and whether that person is found in full light.

    Of the people who are found, it prefers those with a close fit, then those who stand apart, then
    the taller half, and takes the highest score among them.
    """
    truth, darkest = result.study.truth, next(iter(result.curves.values())).levels[0].electrons
    boxes, by_image, usual = truth.boxes_xyxy, truth.rows_by_image(), candidates(truth)
    heights = boxes[:, 3] - boxes[:, 1]
    tall_px, options = np.median(heights[usual]) if len(usual) else 0, []
    for at, (subject, shot) in enumerate(zip(result.subjects, result.own_light.shots, strict=True)):
        if subject.electrons < darkest:
            continue
        near = by_image[subject.image][truth.roles[by_image[subject.image]] != Role.BACKGROUND]
        rows = np.intersect1d(near, usual) if subject.row is None else np.array([subject.row])
        found = shot.detections[shot.detections[:, 4] >= result.study.min_score]
        fits, overlaps = iou(boxes[rows], found[:, :4]), iou(boxes[rows], boxes[near])
        for row, fit, overlap in zip(rows.tolist(), fits, overlaps, strict=True):
            best, is_apart = fit.max(initial=0), overlap[near != row].max(initial=0) < _APART
            merits = (best >= 0.5, best >= _CLOSE_FIT, is_apart, heights[row] >= tall_px)
            options.append((merits, found[fit >= 0.5, 4].max(initial=-np.inf), at, row))
    if not options:
        return None
    merits, _, at, row = max(options)
    return at, row, bool(merits[0])
