"""`light profile`: accuracy on the images as they are, by the light and the size of each person."""

from typing import Any

import numpy as np

from widerperson.analysis.light.profile import INTERVALS, Profile
from widerperson.data import Annotations, Role
from widerperson.data.boxes import Floats
from widerperson.data.raw.exposures import Capture
from widerperson.data.raw.mosaics import own_errors
from widerperson.errors import InputError
from widerperson.experiments.light.bench import Bench, Exposure, Job
from widerperson.experiments.light.viewers import Function
from widerperson.files import StrPath
from widerperson.report.light.pages import profile_page

MAX_INTERVALS = 100


@own_errors()
def profile(
    detector: StrPath | Function,
    truth: Annotations | StrPath,
    *,
    intervals: int = INTERVALS,
    limit: int | None = None,
    **settings: Any,
) -> Profile:
    """COCO's AP in `intervals` of electrons, and of area, that have equal true positives.

    All the images are used, or a random `limit` of them. `settings` are those of `Bench`.
    """
    if not 1 <= intervals <= MAX_INTERVALS:
        raise InputError(f"The intervals must number 1 to {MAX_INTERVALS}, not {intervals}.")
    bench = Bench(detector, truth, **settings)
    bench.keep_random(limit)
    if not (bench.truth.roles == Role.PERSON).any():
        raise InputError(f"{bench.truth.source}: has no annotated people.")
    survey = bench.survey(range(len(bench.truth.images)))
    jobs = [Job(at, (Exposure(1, image.sensor),)) for at, image in survey.images.items()]
    shots = [shot for [shot] in bench.shoot("profile", survey, jobs, _light_of_detections)]
    means = np.array([image.electrons for image in survey.images.values()])[bench.truth.image_index]
    result = Profile.of(bench.study, _or_mean(survey.electrons, means), shots, intervals)
    bench.save(result.to_dict(), profile_page(result))
    return result


def _light_of_detections(
    capture: Capture, job: Job, recording: Capture, detections: Floats
) -> dict[str, Any]:
    electrons = _or_mean(capture.electrons(detections[:, :4]), capture.electrons())
    return dict(electrons=electrons.tolist())


def _or_mean(electrons: Floats, of_images: Floats) -> Floats:
    """A box that holds no site has its image's."""
    return np.where(np.isnan(electrons), of_images, electrons)
