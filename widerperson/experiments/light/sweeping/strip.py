"""A picture of one person in falling light, with what the detector made of them."""

from collections.abc import Mapping

import numpy as np
import PIL.Image

from rawlight.arrays import on_host
from widerperson.data import Floats, Role
from widerperson.evaluation.overlap import iou
from widerperson.experiments.journal import Shot
from widerperson.experiments.light.runner import Exposure, StudyRunner
from widerperson.experiments.light.selection import candidates
from widerperson.experiments.light.sweeping.scores import Sweep
from widerperson.report import Figure
from widerperson.report.crops import GREEN, PER_KIND, SIZE_WH, WHITE, cut, sheet
from widerperson.report.page import Crop
from widerperson.report.table import significant

_CLOSE_FIT, _APART = 0.7, 0.1  # the IoU with a detection, and with any other annotated box


def person_strip(runner: StudyRunner, result: Sweep) -> Figure | None:
    """One person, as the detector saw them at a few of the levels.

    None for a study of an earlier simulation, whose images can no longer be made.
    """
    if runner.earlier or (example := _example(result)) is None:
        return None
    at, row = example
    subject, truth = result.subjects[at], result.study.truth
    box, sensor = truth.boxes_xyxy[row], runner.sensor_of(subject.image)
    rows: dict[str, list[Crop]] = {}
    for mode in result.modes:
        levels = [each for each in result.curves[mode].falling if at not in each.too_dark]
        picks = np.unique(np.linspace(0, len(levels) - 1, PER_KIND - 1).round().astype(int))
        shots = {subject.electrons: result.own_light.shots[at]}
        shots |= {levels[n].electrons: levels[n].shots[at] for n in picks}
        factors = [electrons / subject.electrons for electrons in shots]
        exposures = [Exposure(factor, sensor.in_gain_mode(mode, factor)) for factor in factors]
        brightenings = {f"{mode} gain": False}
        if mode == "fixed":  # which is too dark to see
            brightenings["brightened for your eyes"] = True
        for heading, brightens in brightenings.items():
            windows = _windows(runner, subject.image, box, exposures, brightens)
            rows[heading] = _crops(result, box, shots, windows)
    caption = (
        f"A person of {truth.images[subject.image].file_name}, in white, chosen as one of the "
        f"easiest to find. Green: detections from a score of {result.study.min_score:.4g}. "
        f"{result.caveat}"
    )
    return sheet("one_person", caption.strip(), rows)


def _windows(
    runner: StudyRunner, image: int, box: Floats, exposures: list[Exposure], brightens: bool
) -> list[Shot]:
    """The pixels round `box` in each exposure, shrunk if they are many. The journal keeps them."""
    if kept := runner.recall(about := (image, box.tolist(), exposures, brightens)):
        return kept
    scale = 1.5 * ((box[2:] - box[:2]).clip(8) / SIZE_WH).max()  # as `cut` has it
    centre, half = (box[:2] + box[2:]) / 2, scale * np.array(SIZE_WH) / 2 + 1
    x1, y1, x2, y2 = np.concatenate([centre - half, centre + half + 1]).astype(int).tolist()
    windows, step = [], max(1, int(scale))
    recordings = runner.recordings(runner.originals[image], exposures)
    for exposure, recording in zip(exposures, recordings, strict=True):
        rgb = recording.developed(min(1e6, 1 / exposure.factor) if brightens else 1)
        pixels = PIL.Image.fromarray(on_host(rgb)).crop((x1, y1, x2, y2)).reduce(step)
        windows.append(Shot(np.asarray(pixels), dict(corner=[x1, y1], step=step)))
    runner.remember(about, windows)
    return windows


def _crops(
    result: Sweep, box: Floats, shots: Mapping[float, Shot], windows: list[Shot]
) -> list[Crop]:
    crops = []
    for (electrons, shot), window in zip(shots.items(), windows, strict=True):
        found = shot.detections[shot.detections[:, 4] >= result.study.min_score]
        scores = found[iou(box[None], found[:, :4])[0] >= 0.5, 4]
        corner, step = np.tile(window.figures["corner"], 2), window.figures["step"]
        own, boxes = (box - corner) / step, (found[:, :4] - corner) / step
        picture = PIL.Image.fromarray(window.detections)
        jpeg = cut(picture, own, [(own[None], WHITE, 1), (boxes, GREEN, 2)])
        verdict = f"score {scores.max():.2f}" if len(scores) else "missed"
        lux = f"{significant(result.optics.lux(electrons), 2)} lux, " if result.optics else ""
        crops.append(Crop(jpeg, f"{lux}{significant(electrons)} e", verdict))
    return crops


def _example(result: Sweep) -> tuple[int, int] | None:
    """A subject and a row of the truth. They do not depend on the score threshold.

    Of the people who are found with at least half of the best score, it prefers those with a close
    fit, then those who stand apart, then the taller half, and takes the highest score among them.
    """
    truth, darkest = result.study.truth, next(iter(result.curves.values())).levels[0].electrons
    boxes, by_image, usual = truth.boxes_xyxy, truth.rows_by_image(), candidates(truth)
    heights, shots = boxes[:, 3] - boxes[:, 1], result.own_light.shots
    tall_px, options = np.median(heights[usual]) if len(usual) else 0, []
    top_score = max(shot.detections[:, 4].max(initial=0) for shot in shots)
    for at, (subject, shot) in enumerate(zip(result.subjects, shots, strict=True)):
        if subject.electrons < darkest:
            continue
        near = by_image[subject.image][truth.roles[by_image[subject.image]] != Role.BACKGROUND]
        rows = np.intersect1d(near, usual) if subject.row is None else np.array([subject.row])
        found = shot.detections[shot.detections[:, 4] >= top_score / 2]
        fits, overlaps = iou(boxes[rows], found[:, :4]), iou(boxes[rows], boxes[near])
        for row, fit, overlap in zip(rows.tolist(), fits, overlaps, strict=True):
            best, is_apart = fit.max(initial=0), overlap[near != row].max(initial=0) < _APART
            merits = (best >= 0.5, best >= _CLOSE_FIT, is_apart, heights[row] >= tall_px)
            options.append((merits, found[fit >= 0.5, 4].max(initial=-np.inf), at, row))
    return max(options)[2:] if options else None
