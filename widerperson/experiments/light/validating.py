"""`light validate`: darken bright people to the light of real dark ones, and compare the two."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from rawlight import VARIANTS
from rawlight.calibration.single import noise_points
from widerperson.analysis.light.validation import REAL, Validation, draw_runs, pair_runs
from widerperson.data import Annotations
from widerperson.data.boxes import Floats
from widerperson.data.raw.exposures import Capture
from widerperson.data.raw.mosaics import own_errors
from widerperson.errors import InputError
from widerperson.experiments.light.bench import Bench, Exposure, Job, check_limit
from widerperson.experiments.light.viewers import Function
from widerperson.files import StrPath
from widerperson.report.light.pages import validation_page

PEOPLE = 500
_WINDOW_PX, _TILE_PX = 528, 48  # a window starts where every pattern and level does


@own_errors()
def validate(
    detector: StrPath | Function,
    truth: Annotations | StrPath,
    *,
    limit: int | None = None,
    **settings: Any,
) -> Validation:
    """Each of rawlight's variants beside real dark people, in AP and in pixel noise.

    There are three runs of `limit` pairs, by default 500. The images must be RAW, and tagged
    `normal_light` or `low_light`. `settings` are those of `Bench`.
    """
    check_limit(limit)
    bench = Bench(detector, truth, **settings)
    truth, count = bench.truth, limit or PEOPLE
    if bench.captures.are_photos:
        raise InputError(f"{truth.source}: has photos, and only real RAW frames can be the judge.")
    runs = draw_runs(truth, count, np.random.default_rng(bench.study.seed))
    drawn = np.concatenate([rows for run in runs for rows in run])
    survey = bench.survey(truth.image_index[drawn])
    pairs = pair_runs(truth, runs, survey.electrons, count)

    def job(row: int, *exposures: Exposure) -> Job:
        return Job(int(truth.image_index[row]), exposures, tuple(truth.boxes_xyxy[row].tolist()))

    darkened, real = [], []
    for source, partner in zip(pairs.sources, pairs.partners, strict=True):
        target = survey.images[truth.image_index[partner]].sensor
        factor = float(survey.electrons[partner] / survey.electrons[source])
        darkened.append(job(source, *(Exposure(factor, target, name) for name in VARIANTS)))
        real.append(job(partner, Exposure(1, target)))
    made = bench.shoot("validate", survey, [*darkened, *real], _noise)
    shots = {name: [each[at] for each in made[: len(real)]] for at, name in enumerate(VARIANTS)}
    shots[REAL] = [shot for [shot] in made[len(real) :]]
    result = Validation.of(bench.study, pairs, survey.electrons, shots)
    bench.save(result.to_dict(), validation_page(result))
    return result


def _noise(capture: Capture, job: Job, recording: Capture, detections: Floats) -> dict[str, Any]:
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
