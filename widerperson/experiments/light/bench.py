"""A detector and a dataset, set up so that any image can be shot again in any light."""

import hashlib
import logging
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine.config import Config

from rawlight import VARIANTS, Frame, Sensor
from rawlight.darkening import is_too_noisy
from rawlight.folders import RAW_SUFFIXES
from widerperson.analysis.light.study import Shot, Study
from widerperson.data import Annotations, read_annotations
from widerperson.data.boxes import Floats
from widerperson.data.formats import aodraw
from widerperson.data.raw.exposures import AnySensor, Capture, Captures, as_camera
from widerperson.data.raw.mosaics import MONO
from widerperson.errors import InputError, some_of
from widerperson.evaluation.comparison import DEFAULT_RESAMPLES, check_resampling
from widerperson.evaluation.scoring import labelled_truth
from widerperson.experiments.detector import Detector
from widerperson.experiments.journal import open_journal
from widerperson.experiments.light.survey import Survey, ahead
from widerperson.experiments.light.viewers import Function, FunctionViewer, ModelViewer, Viewer
from widerperson.files import StrPath, unused_name
from widerperson.outputs import Outputs, is_our_json
from widerperson.plugin.runner.work_dir import FINAL
from widerperson.progress import Progress
from widerperson.report.page import Page, check_destination, remove_report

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
Inspection = Callable[[Capture, Job, Capture, Floats], Mapping[str, Any]]


class Bench:
    """The settings that `profile`, `sweep` and `validate` share.

    Args:
        detector: a checkpoint; or a function from a list of sRGB images, each uint8 of shape
            (rows, columns, 3), to a list of their rows of `x1 y1 x2 y2 score`.
        truth: a dataset, with `split`, `images` and `person_category` as for `read_annotations`.
        sensor: a sensor file, `generic`, or rawlight's `Profile` or `Sensor`.
        config: any mmdet config, for a checkpoint that does not describe its model; with `options`.
        precision: by default `full`, whatever the config says, so that no card rounds the result.
        device: where a function wants its images, as tensors. By default they are NumPy arrays.
        iso_table: a CSV of names and ISOs. `iso` is for files that state none.
        cfa: the colour pattern of a PNG, a TIFF or an array, such as `RGGB`; or `mono`.
        photos: use the photos even where RAW files lie beside them.
        tags, without_tags: keep the images that have all of the first and none of the second.
        min_score: detections under it do not count towards AP.
        batch_size: by default 8 on a GPU and 1 on a CPU.
        work_dir: by default a folder in `work_dirs` that is named for all that decides the shots.
            A function resumes only in one that is given.
    """

    def __init__(
        self,
        detector: StrPath | Function,
        truth: Annotations | StrPath,
        *,
        sensor: AnySensor = None,
        config: Config | StrPath | None = None,
        options: Mapping[str, Any] | None = None,
        precision: str | None = None,
        device: str | torch.device | None = None,
        split: str | None = None,
        images: StrPath | None = None,
        person_category: str | None = None,
        iso_table: StrPath | None = None,
        iso: float | None = None,
        cfa: str | None = None,
        photos: bool = False,
        tags: Sequence[str] = (),
        without_tags: Sequence[str] = (),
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
        if not isinstance(truth, Annotations):
            truth = read_annotations(truth, split, person_category, images, True)
        truth = _tagged(labelled_truth(truth, None, None), tags, without_tags)
        self.captures = Captures(truth, as_camera(sensor, iso, cfa), iso_table, photos)
        self.viewer: Viewer
        if callable(detector):
            self.viewer = FunctionViewer(detector, device)
        elif device is not None:
            raise InputError("`device` is for a function. A checkpoint runs on the GPU, if any.")
        else:
            precision = precision or (options or {}).get("precision", "full")
            model = Detector(detector, precision, config=config, options=options)
            self.viewer = ModelViewer(model, _name_of(Path(detector)))
        self.study = Study(
            truth, self.viewer.name, "", (), min_score, resamples, seed, self.viewer.precision
        )
        self._batch_size = batch_size or (1 if self.viewer.device.type == "cpu" else 8)
        self._work_dir, self._work_dirs, self._overwrite = work_dir, work_dirs, overwrite
        self._stem = Path()  # of the study's files, once `shoot` has named them

    @property
    def truth(self) -> Annotations:
        return self.study.truth

    def keep_random(self, limit: int | None) -> None:
        """Go on with at most that many of the images."""
        check_limit(limit)
        if limit and limit < len(self.truth.images):
            turns = np.random.default_rng(self.study.seed).permutation(len(self.truth.images))
            self.captures = self.captures.of_images(turns < limit)
            self.study = replace(self.study, truth=self.captures.truth)

    def survey(self, images: Iterable[int]) -> Survey:
        """It also tells the study which sensor was used, and what is doubtful about it."""
        survey = Survey.of(self.captures, images)
        captures = [image.capture for image in survey.images.values()]
        caveats = list(dict.fromkeys(caveat for each in captures for caveat in each.caveats))
        if self.viewer.develops:
            caveats += _colour_caveats([each.frame for each in captures], self.captures.camera.cfa)
        sensor = " and ".join(sorted({each.sensor_name for each in captures}))
        self.study = replace(self.study, sensor=sensor, caveats=caveats)
        return survey

    def shoot(
        self, name: str, survey: Survey, jobs: Sequence[Job], inspect: Inspection | None = None
    ) -> list[list[Shot]]:
        """Each job's shots. They are stored as they are made, and none is made twice."""
        viewer, sources = self.viewer, [survey.images[job.image].checksum for job in jobs]
        settings = [viewer.identity, viewer.device.type, self._batch_size, self.study.seed]
        fingerprint = hashlib.sha256(repr([name, settings, sources, jobs]).encode()).hexdigest()
        default = Path(self._work_dirs, f"{name}_{fingerprint[:12]}")
        is_function = isinstance(viewer, FunctionViewer)  # whose name says nothing of its boxes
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
            captures = ahead(lambda at: self.captures[jobs[at].image], left)
            with closing(Progress("Detecting", len(jobs), len(done))) as progress:
                for at, capture in zip(left, captures, strict=True):
                    done[at] = self._shots(capture, jobs[at], inspect)
                    journal.add(at, done[at])
                    progress.advance()
        return [done[at] for at in range(len(jobs))]

    def recordings(self, capture: Capture, exposures: Sequence[Exposure]) -> Iterator[Capture]:
        """On the detector's device. They are the same at every call."""
        mosaic = torch.from_numpy(capture.frame.mosaic_dn.astype(np.float32, order="C"))
        frame = replace(capture.frame, mosaic_dn=mosaic.to(self.viewer.device))
        for each in exposures:
            with _no_noise_warnings():
                recording = replace(capture, frame=frame).recorded(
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
    def _shots(self, capture: Capture, job: Job, inspect: Inspection | None) -> list[Shot]:
        recordings, shots = self.recordings(capture, job.exposures), []
        for start in range(0, len(job.exposures), self._batch_size):
            exposures = job.exposures[start : start + self._batch_size]
            batch = list(islice(recordings, len(exposures)))
            found = self.viewer.detect([self.viewer.prepare(each.frame) for each in batch])
            clipped = torch.stack([_clipped_share(each, job.box) for each in batch]).tolist()
            for exposure, recording, rows, share in zip(
                exposures, batch, found, clipped, strict=True
            ):
                is_thinned = VARIANTS[exposure.variant].noise_aware and not capture.is_photo
                noisy = is_thinned and is_too_noisy(
                    capture.sensor, exposure.factor, recording.sensor
                )
                more = inspect(capture, job, recording, rows) if inspect else {}
                shots.append(Shot(rows, dict(clipped=share, too_noisy=noisy, **more)))
        return shots

    def _check_function_is_same(self, jobs: Sequence[Job], done: Mapping[int, list[Shot]]) -> None:
        """A function has no hash, so it is tried on the job in which it found the most."""
        at = max(done, key=lambda job: sum(len(shot.detections) for shot in done[job]))
        again = self._shots(self.captures[jobs[at].image], jobs[at], None)
        for before, now in zip(done[at], again, strict=True):
            old, new = before.detections, now.detections
            if old.shape != new.shape or not np.allclose(old, new, rtol=1e-3, atol=1e-3):
                raise InputError(
                    f"{self._stem.parent}: holds other boxes than {self.viewer.name} now gives. "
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


def _clipped_share(recording: Capture, box: Box | None) -> torch.Tensor:
    sites = recording.frame.mosaic_dn
    if box:
        x1, y1, x2, y2 = (max(0, math.ceil(edge - 0.5)) for edge in box)
        sites = sites[y1:y2, x1:x2]
    return ((sites <= 0) | (sites >= recording.sensor.white_dn)).sum() / max(1, sites.numel())


def _tagged(truth: Annotations, tags: Sequence[str], without: Sequence[str]) -> Annotations:
    wanted, unwanted = ({each} if isinstance(each, str) else set(each) for each in (tags, without))
    known = {tag for image in truth.images for tag in image.tags}
    keep = np.array([wanted <= set(i.tags) and not unwanted & set(i.tags) for i in truth.images])
    if not keep.any() or unwanted - known - {aodraw.PORTRAIT}:
        listed = some_of(sorted(known), shown=10) or "none"
        raise InputError(
            f"{truth.source}: those tags leave no image, or are unknown. It has {listed}."
        )
    return truth if keep.all() else truth.of_images(keep)


def _name_of(checkpoint: Path) -> str:
    """Every run has a `final.pth`, so that goes by its folder."""
    return checkpoint.absolute().parent.name if checkpoint.name == FINAL else checkpoint.stem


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
