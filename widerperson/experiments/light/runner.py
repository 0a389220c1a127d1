"""A detector and a dataset, set up so that any image can be shot again in any light."""

import hashlib
import json
import logging
import math
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine.config import Config

from rawlight import VARIANTS, Sensor
from rawlight.arrays import on_host
from rawlight.darkening import is_too_noisy
from widerperson.data import Annotations, Floats, read_annotations
from widerperson.data.images import Levels
from widerperson.data.raw.sensor_images import AnySensor, SensorImage, SensorImages, as_camera
from widerperson.errors import InputError
from widerperson.evaluation.intervals import DEFAULT_RESAMPLES, check_resampling
from widerperson.evaluation.scoring import labelled_truth
from widerperson.evaluation.units import Units
from widerperson.experiments.detector import chosen_threshold, warn_of_limits
from widerperson.experiments.journal import Shot, fingerprint_of, open_journal
from widerperson.experiments.light.detectors import Function, FunctionDetector, load_detector
from widerperson.experiments.light.metering import LightReadings
from widerperson.experiments.light.selection import with_tags
from widerperson.experiments.light.study import SIMULATION, Caveat, Study
from widerperson.experiments.models.base import Found
from widerperson.experiments.threads import ahead
from widerperson.files import StrPath, unused_name
from widerperson.outputs import Outputs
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
    """Shots of one image. They share batches with no others, so resuming changes no batch."""

    image: int
    exposures: tuple[Exposure, ...]
    box: Box | None = None  # what the shots are about; None for the whole image


# Further figures, from the image as it was read, the job, a recording and its detections.
Inspection = Callable[[SensorImage, Job, SensorImage, Floats], Mapping[str, Any]]


class StudyRunner:
    """Records a dataset's images again in other light, and keeps what the detector finds in them.

    Args:
        detector: any model that `Detector` takes; or a function from a list of sRGB images, each
            uint8 of shape (rows, columns, 3), to a list of their rows of `x1 y1 x2 y2 score`.
        split, images, person_category: as for `read_annotations`.
        tags, without_tags: keep the images that have all of the first and none of the second.
        sensor: a sensor file, `generic`, or rawlight's `Profile` or `Sensor`.
        iso_table: a CSV of names and ISOs. `iso` is for files that state none.
        cfa: the colour pattern of a PNG, a TIFF or an array, such as `RGGB`; or `mono`.
        photos: use the photos even where RAW files lie beside them.
        levels: the black and white of photos of over 8 bits. By default the detector's.
        config, options, device: as for `Detector`. A function gets tensors on `device`, if given.
        precision: by default `full`, whatever the config says, so that no card rounds the result.
        min_score: the threshold for misses, false alarms and AP. MR uses every detection. By
            default it is the one that the model remembers, or else 0.5.
        batch_size: by default 8 on a GPU and 1 on a CPU.
        work_dir: by default a folder in `work_dirs` that is named for all that decides the shots.
            A function resumes only in one that is given.
    """

    def __init__(
        self,
        detector: StrPath | Function,
        truth: Annotations | StrPath,
        *,
        split: str | None = None,
        images: StrPath | None = None,
        person_category: str | None = None,
        tags: Sequence[str] = (),
        without_tags: Sequence[str] = (),
        sensor: AnySensor = None,
        iso_table: StrPath | None = None,
        iso: float | None = None,
        cfa: str | None = None,
        photos: bool = False,
        levels: Levels | None = None,
        config: Config | StrPath | None = None,
        options: Mapping[str, Any] | None = None,
        device: str | torch.device | None = None,
        precision: str | None = None,
        min_score: float | None = None,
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
        if not np.isfinite(min_score or 0):
            raise InputError(f"The lowest score is {min_score}; expected a number, such as 0.5.")
        camera = as_camera(sensor, iso, cfa)
        self.detector = model = load_detector(detector, config, options, precision, device)
        if not isinstance(truth, Annotations):
            name = model.split_to_read(truth, split)
            truth = read_annotations(truth, name, person_category, images, True)
        whole, seen = model.require_unseen(labelled_truth(truth, None, None), split)
        tagged = with_tags(whole, tags, without_tags)
        self.originals = SensorImages(tagged, camera, iso_table, photos, levels or model.levels)
        caveats = [Caveat.TRAINING_IMAGES] if seen else []
        scoring = (chosen_threshold(min_score, model.threshold), resamples, seed, model.precision)
        counts = (len(whole.images), len(tagged.images))
        self.study = Study(tagged, model.name, "", caveats, *scoring, *counts)
        self._batch_size = batch_size or (1 if model.device.type == "cpu" else 8)
        self._work_dir, self._work_dirs, self._overwrite = work_dir, work_dirs, overwrite
        self.earlier: dict[str, Any] = {}  # the JSON of the study, if simulation 1 made it
        self._found: list[Found] = []

    @property
    def truth(self) -> Annotations:
        return self.study.truth

    @property
    def labels(self) -> object:
        """What tells these annotations, row for row, from any others."""
        return self.truth.sha256(), zlib.crc32(self.truth.image_index.tobytes())

    def keep_random(self, limit: int | None) -> None:
        """Go on with at most that many of the images."""
        check_limit(limit)
        if limit and limit < len(self.truth.images):
            turns = np.random.default_rng(self.study.seed).permutation(len(self.truth.images))
            units = Units.of(self.truth).among(np.flatnonzero(turns < limit))
            self.originals = self.originals.of_images(turns < limit)
            self.study = replace(self.study, truth=self.originals.truth, sample_units=units)

    @contextmanager
    def working(self, name: str, images: Iterable[int], plan: object) -> Iterator[LightReadings]:
        """Lock the study's folder, open its journal, and give the light of `images`.

        `plan` is whatever decides the jobs, beyond the detector, the images and the sensor.
        """
        listed, develops = sorted(set(map(int, images))), not self.detector.sees_mosaics
        settings = self.detector.identity, self.detector.device.type, self._batch_size
        decisive = name, settings, self.study.seed, self.originals.checksums(listed), plan
        digest = hashlib.sha256(repr((SIMULATION, decisive)).encode()).hexdigest()
        folder = Path(self._work_dirs, f"{name}_{digest[:12]}")
        if isinstance(self.detector, FunctionDetector):  # whose name says nothing of its boxes
            folder = unused_name(folder)
        self._stem = stem = Path(self._work_dir or folder).expanduser() / name
        self._outputs, file = Outputs(stem.parent, name), stem.with_suffix(".sqlite")
        # In a new study that comes first, so that bad input leaves no folder behind.
        readings = None if file.exists() else LightReadings.of(self.originals, listed, develops)
        with self._outputs.locked():
            fingerprint, result = f"{SIMULATION}:{digest}", stem.with_suffix(".json")
            stored = fingerprint_of(file) or fingerprint
            is_earlier = not stored.startswith(f"{SIMULATION}:")
            if is_earlier and not self._outputs.has_record:  # the first release kept none
                self._outputs.adopt([result])
            check_destination(stem.with_suffix(".html"))
            self._outputs.check([result])
            if is_earlier and not self._overwrite:
                self._open_earlier(result)
                fingerprint = stored
            with open_journal(file, fingerprint, self._overwrite) as self._journal:
                if self._overwrite:
                    remove_report(stem.with_suffix(".html"))
                    self._outputs.clear()
                self._done = self._journal.read()
                about = (self.labels, self.originals.camera)
                if kept := self.recall(about):
                    readings = LightReadings.from_shot(kept[0])
                self._readings = readings or LightReadings.of(self.originals, listed, develops)
                self._describe_sensor()
                yield self._readings
                warn_of_limits(self._found)
                self.remember(about, [self._readings.to_shot()])

    def sensor_of(self, image: int) -> Sensor:
        return self._readings.images[image].sensor

    def recall(self, about: object) -> list[Shot] | None:
        """What `remember` has put in the journal, so that no image need be decoded again."""
        return self._done.get(_number_of(about))

    def remember(self, about: object, content: list[Shot]) -> None:
        if not self.recall(about) and not self.earlier:
            self._journal.add(_number_of(about), content)
            self._done[_number_of(about)] = content

    def shoot(
        self, jobs: Sequence[Job], inspect: Inspection | None = None, part: int = 0, title: str = ""
    ) -> list[list[Shot]]:
        """Each job's shots. They are stored as they are made, and none is made twice.

        A study in several parts gives each its number, and as many jobs as the others.
        """
        numbered = dict(enumerate(jobs, part * len(jobs)))
        done = {at: self._done[at] for at in numbered if at in self._done}
        left = [at for at, job in numbered.items() if job.exposures and at not in done]
        if self.earlier:
            counts = [len(job.exposures) for job in jobs]
            self.require_as_earlier(counts == list(map(len, self._done.values())))
        if done:
            log.info("%s: %d of %d images are done%s.", self._stem, len(done), len(jobs), title)
        if done and isinstance(self.detector, FunctionDetector) and not self.earlier:
            self._check_function_is_same(numbered, done)
        originals = ahead(lambda at: self.originals[numbered[at].image], left)
        with closing(Progress(f"Detecting{title}", len(jobs), len(jobs) - len(left))) as progress:
            for at, original in zip(left, originals, strict=True):
                done[at] = self._shots(original, numbered[at], inspect)
                self._journal.add(at, done[at])
                progress.advance()
        shots = [done.get(at, []) for at in numbered]
        self._found += [Found(s.detections, *s.figures.get("limits", ())) for j in shots for s in j]
        return shots

    def recordings(
        self, original: SensorImage, exposures: Sequence[Exposure]
    ) -> Iterator[SensorImage]:
        """On the detector's device. They are the same at every call."""
        mosaic, clean = (
            None if each is None else torch.from_numpy(each).to(self.detector.device)
            for each in (original.frame.mosaic_dn.astype(np.float32, order="C"), original.clean)
        )
        original = replace(original, frame=replace(original.frame, mosaic_dn=mosaic), clean=clean)
        for each in exposures:
            with _no_noise_warnings():
                made = original.recorded(each.factor, each.target, self.study.seed, each.variant)
            yield made

    def save(self, content: Mapping[str, Any], page: Page) -> None:
        """`NAME.json` and `NAME.html`, beside the shots."""
        for note in [*self.study.warnings, *content["notes"]]:
            log.warning("%s", note)
        self._outputs.write_json(self._stem.with_suffix(".json"), content, indent=1)
        files = page.save(path := self._stem.with_suffix(".html"))
        log.info("The report is %s, with its JSON beside it and its tables in %s.", path, files)

    def require_as_earlier(self, is_same: bool) -> None:
        if not is_same:
            raise InputError(
                f"{self._stem.parent}: holds a study of an earlier release's simulation, which is "
                "unfinished or has another detector, other data or other settings. The two are "
                "never mixed: choose another folder, or give --overwrite."
            )

    def _open_earlier(self, result: Path) -> None:
        """By what its JSON says. Its fingerprint hashed floats, which differ between processors."""
        self.require_as_earlier(result.is_file())
        self.earlier, now = json.loads(result.read_bytes()), self.study.to_dict()
        # A run's checkpoint is named for its folder, which may have been renamed, study and all.
        names = self.earlier["detector"], result.absolute().parents[1].name
        is_alike = all(self.earlier[key] == now[key] for key in ("truth_sha256", "seed"))
        self.require_as_earlier(is_alike and now["detector"] in names)
        caveats = [*self.study.caveats, Caveat.EARLIER]
        precision = self.earlier.get("precision")
        self.study = replace(self.study, simulation=1, caveats=caveats, precision=precision)

    def _describe_sensor(self) -> None:
        images = self._readings.images.values()
        names = {name for image in images for name in image.caveats}
        caveats = [each for each in Caveat if each.name in names or each in self.study.caveats]
        sensor = " and ".join(sorted({image.sensor_name for image in images}))
        self.study = replace(self.study, sensor=sensor, caveats=caveats)
        self.require_as_earlier(sensor == self.earlier.get("sensor", sensor))

    @torch.no_grad()
    def _shots(self, original: SensorImage, job: Job, inspect: Inspection | None) -> list[Shot]:
        recordings, shots = self.recordings(original, job.exposures), []
        for start in range(0, len(job.exposures), self._batch_size):
            exposures = job.exposures[start : start + self._batch_size]
            batch = list(islice(recordings, len(exposures)))
            found = self.detector.find([self.detector.prepare(self._seen(each)) for each in batch])
            clipped = torch.stack([_clipped_share(each, job.box) for each in batch]).tolist()
            for exposure, made, each, share in zip(exposures, batch, found, clipped, strict=True):
                is_thinned = VARIANTS[exposure.variant].noise_aware and not original.is_photo
                noisy = is_thinned and is_too_noisy(original.sensor, exposure.factor, made.sensor)
                more = inspect(original, job, made, each.people) if inspect else {}
                figures = dict(clipped=share, too_noisy=noisy, limits=each[1:], **more)
                shots.append(Shot(each.people, figures))
        return shots

    def _seen(self, recording: SensorImage) -> Any:
        """In the form that the detector takes."""
        if self.detector.sees_mosaics:
            return replace(recording.frame, mosaic_dn=on_host(recording.frame.mosaic_dn))
        if isinstance(self.detector, FunctionDetector) and self.detector.takes_tensors:
            return recording.developed()
        return on_host(recording.developed())

    def _check_function_is_same(
        self, jobs: Mapping[int, Job], done: Mapping[int, list[Shot]]
    ) -> None:
        """A function has no hash, so it is tried on the job in which it found the most."""
        at = max(done, key=lambda job: sum(len(shot.detections) for shot in done[job]))
        again = self._shots(self.originals[jobs[at].image], jobs[at], None)
        for before, now in zip(done[at], again, strict=True):
            old, new = before.detections, now.detections
            if old.shape != new.shape or not np.allclose(old, new, rtol=1e-3, atol=1e-3):
                raise InputError(
                    f"{self._stem.parent}: holds other boxes than {self.detector.name} now gives. "
                    "Give another work_dir, or overwrite=True."
                )


def check_limit(limit: int | None) -> None:
    if limit is not None and limit < 1:
        raise InputError(f"The limit is {limit}; it must be 1 or more.")


def _number_of(about: object) -> int:
    """In the journal, where the jobs have those from 0 up."""
    return -1 - zlib.crc32(repr(about).encode())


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
