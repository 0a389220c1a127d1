"""`detect`: finding people in photos and videos, and writing their boxes and pictures."""

import hashlib
import json
import logging
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from mmengine.config import Config

from rawlight.errors import WriteError
from widerperson.data import Detections, names
from widerperson.data.boxes import Size
from widerperson.data.formats.coco_results import write_coco_results
from widerperson.data.formats.crowdhuman import write_dtboxes
from widerperson.data.images import Pixels, check_levels, read_rgb, stated_size_wh
from widerperson.data.images.video import Video
from widerperson.errors import InputError
from widerperson.experiments.detection.inputs import PICTURES, VIDEOS, find_inputs, output_names
from widerperson.experiments.detection.videos import boxes_file, detect_in_video
from widerperson.experiments.detector import Detector, chosen_threshold, warn_of_limits
from widerperson.experiments.journal import Journal, Shot, fingerprint_of, open_journal
from widerperson.experiments.models.base import Found
from widerperson.files import StrPath
from widerperson.outputs import Outputs, checksum
from widerperson.progress import track
from widerperson.report.pictures import save_picture

log = logging.getLogger(__name__)

DETECTIONS, UNFINISHED = "detections.json", "detections.unfinished.json"
WRITERS: dict[str, Callable[[Detections, Path], None]] = dict(
    coco=write_coco_results, crowdhuman=write_dtboxes
)
_JOURNAL = ".detections.sqlite"


def detect(
    model: StrPath,
    inputs: Sequence[StrPath] | StrPath,
    out: StrPath,
    *,
    min_score: float | None = None,
    precision: str | None = None,
    config: Config | StrPath | None = None,
    options: Mapping[str, Any] | None = None,
    device: object = None,
    input_size: int | Sequence[int] | None = None,
    levels: Sequence[float] | None = None,
    overwrite: bool = False,
    skip_unreadable: bool = False,
    to: str = "coco",
) -> Detections:
    """Find people in photos and videos, as in `detect("final.pth", ["holiday"], "found")`.

    A call that is stopped keeps its work, and the same call goes on from there.

    Args:
        model, precision, config, options, device, input_size, levels: as for `Detector`.
        inputs: files, and folders of them. Their ids are their paths from the common folder.
        out: gets `detections.json`, with every box, and `pictures/`, with those over `min_score`.
            Each video's boxes and annotated copy go to `videos/`.
        min_score: by default the threshold that the model remembers, or else 0.5.
        to: `coco` for COCO results, or `crowdhuman` for `dtboxes`.

    Returns the photos' detections.
    """
    out = Path(out).expanduser()
    outputs = Outputs(out, "detect")
    given = [inputs] if isinstance(inputs, str | os.PathLike) else inputs
    photo_paths, video_paths = find_inputs(given, outputs)
    photos, videos = _jobs(photo_paths, out / PICTURES), _jobs(video_paths, out / VIDEOS, True)
    _check_format(to, [job.name for job in photos])
    outputs.check([out / DETECTIONS] if photos else [], overwrite)
    written = [out / UNFINISHED, *(file for job in photos + videos for file in job.files)]
    outputs.check(written, overwrite or (out / _JOURNAL).exists())
    photos, videos = (list(_readable(jobs, skip_unreadable)) for jobs in (photos, videos))

    settings: dict[str, Any] = dict(config=config, options=options, device=device)
    detector = Detector(model, precision, **settings, input_size=input_size, levels=levels)
    check_levels([] if detector.reads_files else [job.source for job in photos], detector.levels)
    min_score = chosen_threshold(min_score, detector.threshold)
    fingerprint = " ".join(map(str, [detector.identity, min_score, *(detector.levels or ())]))
    afresh = overwrite and fingerprint_of(out / _JOURNAL) != fingerprint
    with outputs.locked():
        with open_journal(out / _JOURNAL, fingerprint, afresh) as journal:
            work = _Work(detector, outputs, journal, journal.read(), min_score, to, skip_unreadable)
            try:
                work.detect_in_photos(photos)
                work.detect_in_videos(videos)
            except BaseException:  # Ctrl-C too
                work.write_unfinished(len(photos))
                raise
        if photos:
            work.write(DETECTIONS)
        if photos and overwrite:  # the pictures go with that one list; each video has its own
            pictures = {file for file in outputs.own() if file.is_relative_to(out / PICTURES)}
            outputs.remove(pictures - {job.annotated for job in work.finished})
        outputs.remove([out / UNFINISHED])
        (out / _JOURNAL).unlink()
    warn_of_limits(Found(shot.detections, **shot.figures) for shot in work.finished.values())
    return replace(work.detections, threshold=min_score)


@dataclass(eq=False)
class _Job:
    """One photo or video."""

    name: str
    source: Path
    annotated: Path
    is_video: bool
    size_wh: Size = (0, 0)  # of a photo
    rgb: Pixels | None = None  # of a photo, from when it is read until it is drawn on

    @property
    def files(self) -> list[Path]:
        return [self.annotated, boxes_file(self.annotated)] if self.is_video else [self.annotated]

    @cached_property
    def number(self) -> int:
        """In the journal. It is the same while the source is, whichever others come and go."""
        content = checksum(self.source) if self.source.is_file() else None
        described = json.dumps([self.name, content, self.annotated.name])
        return int.from_bytes(hashlib.sha256(described.encode()).digest()[:7], "big")


@dataclass
class _Work:
    """What one call has found so far."""

    detector: Detector
    outputs: Outputs
    journal: Journal
    earlier: Mapping[int, list[Shot]]  # what the journal had, by each job's number
    min_score: float
    to: str
    skip_unreadable: bool
    finished: dict[_Job, Shot] = field(default_factory=dict)

    @cached_property
    def detections(self) -> Detections:
        """The photos', once the work has ended."""
        photos = [job for job in self.finished if not job.is_video]
        found = Detections.from_images({job.name: self.finished[job].detections for job in photos})
        return replace(found, sizes_wh={job.name: job.size_wh for job in photos})

    def detect_in_photos(self, jobs: list[_Job]) -> None:
        def load(job: _Job) -> Pixels | Path | None:
            if not self._is_done(job):
                with _skipping(self.skip_unreadable):
                    job.rgb = read_rgb(job.source, self.detector.levels)
            if job.rgb is None or job.number in self.earlier:
                return None
            return job.source if self.detector.reads_files else job.rgb

        for job, found in track(self.detector.stream(jobs, load), "Detecting", len(jobs)):
            [shot] = self.earlier.get(job.number) or [_shot(found)]
            if job.rgb is not None:
                with self.outputs.writing(job.annotated) as temporary:
                    save_picture(temporary, job.rgb, shot.detections, self.min_score)
            if job.rgb is not None or self._is_done(job):
                self._finish(job, shot)
            job.rgb = None

    def detect_in_videos(self, jobs: list[_Job]) -> None:
        for job in jobs:
            if self._is_done(job):
                self._finish(job, self.earlier[job.number][0])
                continue
            with _skipping(self.skip_unreadable):
                video = Video.at(job.source)
                limits = detect_in_video(
                    self.detector, video, job.annotated, self.outputs, self.min_score
                )
                self._finish(job, _shot(limits))

    def write(self, name: str) -> None:
        with self.outputs.writing(self.outputs.folder / name) as temporary:
            WRITERS[self.to](self.detections, temporary)

    def write_unfinished(self, photos: int) -> None:
        """Under a name of its own: scored as the whole, it would miss the other photos' people."""
        with suppress(OSError):  # on a full disk, the journal has them all the same
            if done := sum(not job.is_video for job in self.finished):
                self.write(UNFINISHED)
                log.warning(
                    f"Stopped after {done:,} of {photos:,} images, whose boxes are in "
                    f"{self.outputs.folder / UNFINISHED}. The same command goes on from there."
                )

    def _is_done(self, job: _Job) -> bool:
        return job.number in self.earlier and all(map(self.outputs.is_own, job.files))

    def _finish(self, job: _Job, shot: Shot) -> None:
        if job.number not in self.earlier:
            self.journal.add(job.number, [shot])
        self.finished[job] = shot


def _shot(found: Found) -> Shot:
    limits = dict(caps=found.caps, least_px=found.least_px, height_px=found.height_px)
    return Shot(found.people, limits)


def _jobs(sources: Mapping[str, Path], folder: Path, are_videos: bool = False) -> list[_Job]:
    annotated = output_names(list(sources), ".mp4" if are_videos else ".jpg")
    return [_Job(name, sources[name], folder / annotated[name], are_videos) for name in sources]


def _check_format(to: str, photos: Sequence[str]) -> None:
    if to not in WRITERS:
        raise InputError(f"The format is {to!r}; expected {' or '.join(WRITERS)}.")
    by_id: dict[str, str] = {}
    for name in photos if to == "crowdhuman" else ():
        if (other := by_id.setdefault(names.key(name), name)) != name:
            raise InputError(
                f"{other} and {name} would have one ID in CrowdHuman's format. Rename one, or "
                "write COCO results."
            )


def _readable(jobs: list[_Job], skip_unreadable: bool) -> Iterator[_Job]:
    """Those whose header can be read. Other damage shows when they are decoded."""
    for job in jobs:
        with _skipping(skip_unreadable):
            if job.is_video:
                Video.at(job.source)
            else:
                job.size_wh = stated_size_wh(job.source)
            yield job


@contextmanager
def _skipping(is_allowed: bool) -> Iterator[None]:
    try:
        yield
    except WriteError:
        raise
    except InputError as error:
        if not is_allowed:
            raise InputError(f"{error} To go on without it, give --skip-unreadable.") from error
        log.warning("Skipped %s", error)
