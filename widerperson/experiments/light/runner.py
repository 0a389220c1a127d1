"""A detector and a dataset, set up so that any image can be shot again in any light."""

import hashlib
import logging
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch

from rawlight import VARIANTS, Frame, Sensor
from rawlight.darkening import is_too_noisy
from rawlight.folders import RAW_SUFFIXES
from rawlight.jobs import MONO
from widerperson.data import Annotations, Floats
from widerperson.data.raw.sensor_images import SensorImage, SensorImages
from widerperson.errors import InputError
from widerperson.evaluation.comparison import DEFAULT_RESAMPLES, check_resampling
from widerperson.evaluation.units import Units
from widerperson.experiments.journal import Shot, open_journal
from widerperson.experiments.light.adapters import Function, FunctionAdapter, ModelAdapter, adapt
from widerperson.experiments.light.metering import LightReadings, open_images, read_split
from widerperson.experiments.light.study import Study
from widerperson.experiments.threads import ahead
from widerperson.files import StrPath, unused_name
from widerperson.outputs import Outputs, is_our_json
from widerperson.progress import Progress
from widerperson.report import Page
from widerperson.report.page import check_destination, remove_report

log = logging.getLogger(__name__)

WORK_DIRS = Path("work_dirs", "light")
Box = tuple[float, float, float, float]


@dataclass(frozen=True)
class Exposure:
    factor: float
    target: Sensor
    variant: str = "noise-aware"


@dataclass(frozen=True)
class Job:
    """Shots of one image. They share batches with no others, so resuming changes no batch.

    Stored journals are recognised by a hash of the jobs' `repr`, so these names must stay.
    """

    image: int
    exposures: tuple[Exposure, ...]
    box: Box | None = None  # what the shots are about; None for the whole image


# Further figures, from the image as it was read, the job, a recording and its detections.
Inspection = Callable[[SensorImage, Job, SensorImage, Floats], Mapping[str, Any]]


class StudyRunner:
    """Records a dataset's images again in other light, and keeps what the detector finds in them.

    Args:
        images_in_split: how many the split has, counting those that tags have left out.
        min_score: the threshold for misses, false alarms and AP. MR uses every detection.
        batch_size: by default 8 on a GPU and 1 on a CPU.
        work_dir: by default a folder in `work_dirs` that is named for all that decides the shots.
            A function resumes only in one that is given.
    """

    def __init__(
        self,
        originals: SensorImages,
        adapter: FunctionAdapter | ModelAdapter,
        images_in_split: int,
        *,
        min_score: float = 0.5,
        resamples: int = DEFAULT_RESAMPLES,
        seed: int = 0,
        batch_size: int | None = None,
        work_dir: StrPath | None = None,
        work_dirs: StrPath = WORK_DIRS,
        overwrite: bool = False,
    ) -> None:
        check_resampling(resamples, seed)
        if batch_size is not None and batch_size < 1:
            raise InputError(f"The batch size is {batch_size}; it must be 1 or more.")
        if not np.isfinite(min_score):
            raise InputError(f"The lowest score is {min_score}; expected a number, such as 0.5.")
        self.originals, self.adapter = originals, adapter
        scoring = (min_score, resamples, seed, adapter.precision)
        counts = (images_in_split, len(originals.truth.images))
        self.study = Study(originals.truth, adapter.name, "", (), *scoring, *counts)
        self._batch_size = batch_size or (1 if adapter.device.type == "cpu" else 8)
        self._work_dir, self._work_dirs, self._overwrite = work_dir, work_dirs, overwrite
        self._stem = Path()  # of the study's files, once `shoot` has named them

    @classmethod
    def set_up(
        cls, detector: StrPath | Function, truth: Annotations | StrPath, settings: dict[str, Any]
    ) -> "StudyRunner":
        """`settings` are the keywords of `read_split`, `open_images`, `adapt` and this class."""
        of_split, of_images, of_detector = (
            {name: settings.pop(name, default) for name, default in each.__kwdefaults__.items()}
            for each in cast(Any, (read_split, open_images, adapt))
        )
        split = read_split(truth, **of_split)
        originals = open_images(split, **of_images)
        return cls(originals, adapt(detector, **of_detector), len(split.images), **settings)

    @property
    def truth(self) -> Annotations:
        return self.study.truth

    def keep_random(self, limit: int | None) -> None:
        """Go on with at most that many of the images."""
        check_limit(limit)
        if limit and limit < len(self.truth.images):
            turns = np.random.default_rng(self.study.seed).permutation(len(self.truth.images))
            units = Units.of(self.truth).among(np.flatnonzero(turns < limit))
            self.originals = self.originals.of_images(turns < limit)
            self.study = replace(self.study, truth=self.originals.truth, sample_units=units)

    def measure_light(self, images: Iterable[int]) -> LightReadings:
        """It also tells the study which sensor was used, and what is doubtful about it."""
        readings = LightReadings.of(self.originals, images)
        originals = [image.original for image in readings.images.values()]
        caveats = list(dict.fromkeys(caveat for each in originals for caveat in each.caveats))
        if self.adapter.develops:
            caveats += _colour_caveats(
                [each.frame for each in originals], self.originals.camera.cfa
            )
        sensor = " and ".join(sorted({each.sensor_name for each in originals}))
        self.study = replace(self.study, sensor=sensor, caveats=caveats)
        return readings

    def shoot(
        self,
        name: str,
        readings: LightReadings,
        jobs: Sequence[Job],
        inspect: Inspection | None = None,
    ) -> list[list[Shot]]:
        """Each job's shots. They are stored as they are made, and none is made twice."""
        adapter, sources = self.adapter, [readings.images[job.image].checksum for job in jobs]
        settings = [adapter.identity, adapter.device.type, self._batch_size, self.study.seed]
        fingerprint = hashlib.sha256(repr([name, settings, sources, jobs]).encode()).hexdigest()
        default = Path(self._work_dirs, f"{name}_{fingerprint[:12]}")
        is_function = isinstance(adapter, FunctionAdapter)  # whose name says nothing of its boxes
        folder = self._work_dir or (unused_name(default) if is_function else default)
        self._stem = stem = Path(folder).expanduser() / name
        check_destination(stem.with_suffix(".html"))
        self._outputs().check([stem.with_suffix(".json")])
        with open_journal(stem.with_suffix(".sqlite"), fingerprint, self._overwrite) as journal:
            if self._overwrite:
                remove_report(stem.with_suffix(".html"))
                self._outputs().clear()
            if done := journal.read():
                log.info("%s: %d of the %d images are done.", stem.parent, len(done), len(jobs))
                if is_function:
                    self._check_function_is_same(jobs, done)
            left = [at for at in range(len(jobs)) if at not in done]
            originals = ahead(lambda at: self.originals[jobs[at].image], left)
            with closing(Progress("Detecting", len(jobs), len(done))) as progress:
                for at, original in zip(left, originals, strict=True):
                    done[at] = self._shots(original, jobs[at], inspect)
                    journal.add(at, done[at])
                    progress.advance()
        return [done[at] for at in range(len(jobs))]

    def recordings(
        self, original: SensorImage, exposures: Sequence[Exposure]
    ) -> Iterator[SensorImage]:
        """On the detector's device. They are the same at every call."""
        mosaic = torch.from_numpy(original.frame.mosaic_dn.astype(np.float32, order="C"))
        frame = replace(original.frame, mosaic_dn=mosaic.to(self.adapter.device))
        clean = (
            None
            if original.clean is None
            else torch.from_numpy(original.clean).to(self.adapter.device)
        )
        for each in exposures:
            with _no_noise_warnings():
                recording = replace(original, frame=frame, clean=clean).recorded(
                    each.factor, each.target, self.study.seed, each.variant
                )
            yield recording

    def save(self, content: Mapping[str, Any], page: Page) -> None:
        """`NAME.json` and `NAME.html`, beside the shots."""
        for note in content["notes"]:
            log.warning("%s", note)
        self._outputs().write_json(self._stem.with_suffix(".json"), content, indent=1)
        files = page.save(path := self._stem.with_suffix(".html"))
        log.info("The report is %s, with its JSON beside it and its tables in %s.", path, files)

    def _outputs(self) -> Outputs:
        file = self._stem.with_suffix(".json")
        return Outputs(
            file.parent, file.stem, lambda: [file] if is_our_json(file, "sensor", "caveats") else []
        )

    @torch.no_grad()
    def _shots(self, original: SensorImage, job: Job, inspect: Inspection | None) -> list[Shot]:
        recordings, shots = self.recordings(original, job.exposures), []
        for start in range(0, len(job.exposures), self._batch_size):
            exposures = job.exposures[start : start + self._batch_size]
            batch = list(islice(recordings, len(exposures)))
            found = self.adapter.detect([self.adapter.prepare(each) for each in batch])
            clipped = torch.stack([_clipped_share(each, job.box) for each in batch]).tolist()
            for exposure, recording, rows, share in zip(
                exposures, batch, found, clipped, strict=True
            ):
                is_thinned = VARIANTS[exposure.variant].noise_aware and not original.is_photo
                noisy = is_thinned and is_too_noisy(
                    original.sensor, exposure.factor, recording.sensor
                )
                more = inspect(original, job, recording, rows) if inspect else {}
                shots.append(Shot(rows, dict(clipped=share, too_noisy=noisy, **more)))
        return shots

    def _check_function_is_same(self, jobs: Sequence[Job], done: Mapping[int, list[Shot]]) -> None:
        """A function has no hash, so it is tried on the job in which it found the most."""
        at = max(done, key=lambda job: sum(len(shot.detections) for shot in done[job]))
        again = self._shots(self.originals[jobs[at].image], jobs[at], None)
        for before, now in zip(done[at], again, strict=True):
            old, new = before.detections, now.detections
            if old.shape != new.shape or not np.allclose(old, new, rtol=1e-3, atol=1e-3):
                raise InputError(
                    f"{self._stem.parent}: holds other boxes than {self.adapter.name} now gives. "
                    "Give another work_dir, or overwrite=True."
                )


def check_limit(limit: int | None) -> None:
    if limit is not None and limit < 1:
        raise InputError(f"The limit is {limit}; it must be 1 or more.")


def _colour_caveats(frames: Sequence[Frame], stated_cfa: str | None) -> list[str]:
    """For a detector of sRGB. An array does not say whether it is monochrome."""
    for frame in frames:
        is_bare = Path(frame.source).suffix.lower() not in RAW_SUFFIXES and not frame.is_ours
        if is_bare and not (frame.cfa or stated_cfa):
            raise InputError(
                f"{frame.source}: states no colour pattern. Give --cfa RGGB, or {MONO}."
            )
    if any(frame.cfa and not frame.colour for frame in frames):
        return ["The files have no colour data, so the detector sees them with no white balance."]
    return []


def _clipped_share(recording: SensorImage, box: Box | None) -> torch.Tensor:
    sites = recording.frame.mosaic_dn
    if box:
        x1, y1, x2, y2 = (max(0, math.ceil(edge - 0.5)) for edge in box)
        sites = sites[y1:y2, x1:x2]
    return ((sites <= 0) | (sites >= recording.sensor.white_dn)).sum() / max(1, sites.numel())


@contextmanager
def _no_noise_warnings() -> Iterator[None]:
    """rawlight warns of each image that comes out too noisy. The studies count them instead."""
    logger = logging.getLogger("rawlight.darkening")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)
