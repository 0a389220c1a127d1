"""`detect`: finding people in photos, and writing their boxes and pictures."""

import hashlib
import json
import logging
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

from rawlight.paths import files_under
from widerperson.data import Detections, names
from widerperson.data.boxes import Size
from widerperson.data.formats.coco_results import write_coco_results
from widerperson.data.formats.crowdhuman import write_dtboxes
from widerperson.data.images import checked_size_wh, read_rgb
from widerperson.errors import InputError, some_of
from widerperson.experiments.detector import Detector
from widerperson.experiments.journal import Journal, Shot, fingerprint_of, open_journal
from widerperson.files import StrPath
from widerperson.outputs import Outputs, checksum
from widerperson.plugin.models.caps import CapWatch, warn_of_caps
from widerperson.progress import track
from widerperson.report.pictures import DEFAULT_MIN_SCORE, is_like_our_pictures, save_picture

log = logging.getLogger(__name__)

DETECTIONS, UNFINISHED, PICTURES = "detections.json", "detections.unfinished.json", "pictures"
WRITERS: dict[str, Callable[[Detections, Path], None]] = dict(
    coco=write_coco_results, crowdhuman=write_dtboxes
)
_JOURNAL = ".detections.sqlite"


def detect(
    checkpoint: StrPath,
    inputs: Sequence[StrPath],
    out: StrPath,
    *,
    min_score: float = DEFAULT_MIN_SCORE,
    precision: str | None = None,
    overwrite: bool = False,
    skip_unreadable: bool = False,
    to: str = "coco",
) -> Detections:
    """Find people in photos, as in `detect("final.pth", ["holiday"], "found")`.

    A call that is stopped keeps its work, and the same call goes on from there.

    Args:
        inputs: images, and folders of images. Their ids are their paths from the common folder.
        out: gets `detections.json`, with every box, and `pictures/`, with those over `min_score`.
        to: `coco` for COCO results, or `crowdhuman` for `dtboxes`.
    """
    out = Path(out).expanduser()
    outputs = Outputs(out, "detect", partial(_unrecorded, out))
    paths = _find_photos(inputs, outputs)
    _check_format(to, list(paths))
    pictures = {name: out / PICTURES / own for name, own in picture_names(list(paths)).items()}
    outputs.check([out / DETECTIONS], overwrite)
    is_resumed = (out / _JOURNAL).exists()
    outputs.check([out / UNFINISHED, *pictures.values()], overwrite or is_resumed)
    sizes_wh = dict(_readable(paths, skip_unreadable))

    photos = _Photos(Detector(checkpoint, precision), outputs, min_score, to, sizes_wh)
    fingerprint = f"{photos.detector.identity} {min_score}"
    afresh = overwrite and fingerprint_of(out / _JOURNAL) != fingerprint
    with open_journal(out / _JOURNAL, fingerprint, afresh) as journal:
        try:
            photos.detect({n: (paths[n], pictures[n]) for n in sizes_wh}, journal, skip_unreadable)
        except BaseException:  # Ctrl-C too
            photos.write_unfinished()
            raise
        detections = photos.write(DETECTIONS)
        kept = {out / DETECTIONS, *(pictures[name] for name in photos.found)}
        outputs.keep_only(kept)
    (out / _JOURNAL).unlink()
    warn_of_caps(shot.figures["caps"] for shot in photos.found.values())
    return detections


@dataclass
class _Photos:
    """What one call has found so far."""

    detector: Detector
    outputs: Outputs
    min_score: float
    to: str
    sizes_wh: Mapping[Any, Size]
    found: dict[str, Shot] = field(default_factory=dict)

    def detect(
        self, jobs: Mapping[str, tuple[Path, Path]], journal: Journal, skip_unreadable: bool
    ) -> None:
        """`jobs` has each photo's file and its picture's."""
        done = journal.read()
        with closing(CapWatch(self.detector.model, self.detector.model_config)) as caps:
            for name, (path, picture) in track(jobs.items(), "Detecting", len(jobs)):
                job = _job_number(name, path, picture.name)
                try:
                    is_done = job in done and self.outputs.is_own(picture)
                    rgb = None if is_done else read_rgb(path)
                except InputError as error:
                    _skip(error, skip_unreadable)
                    continue
                [shot] = done.get(job) or [self._shot(path, caps)]
                if rgb is not None:
                    with self.outputs.writing(picture) as temporary:
                        save_picture(temporary, rgb, shot.detections, self.min_score)
                if job not in done:
                    journal.add(job, [shot])
                self.found[name] = shot

    def write(self, name: str) -> Detections:
        detections = Detections.from_images({n: each.detections for n, each in self.found.items()})
        with self.outputs.writing(self.outputs.folder / name) as temporary:
            WRITERS[self.to](replace(detections, sizes_wh=self.sizes_wh), temporary)
        return detections

    def write_unfinished(self) -> None:
        """Under a name of its own: scored as the whole, it would miss the other photos' people."""
        with suppress(OSError):  # on a full disk, the journal has them all the same
            if self.found:
                self.write(UNFINISHED)
                log.warning(
                    f"Stopped after {len(self.found):,} of {len(self.sizes_wh):,} images, whose "
                    f"boxes are in {self.outputs.folder / UNFINISHED}. The same command goes on "
                    "from there."
                )

    def _shot(self, path: Path, caps: CapWatch) -> Shot:
        samples = self.detector.predict(path)
        [reached] = caps.reached(samples) or [[]]
        return Shot(self.detector.people(samples), dict(caps=reached))


def picture_names(photos: Sequence[str]) -> dict[str, str]:
    """A JPEG's name for each photo, all different even where the file system ignores case.

    >>> picture_names(["a.png", "a.png.jpg", "b.jpg", "B.jpg"])
    {'a.png.jpg': 'a.png.jpg', 'b.jpg': 'b.jpg', 'B.jpg': 'B.jpg.jpg', 'a.png': 'a.png.jpg.jpg'}
    """

    def folded(name: object) -> str:
        return names.composed(str(name)).casefold()

    taken = {folded(folder) for name in photos for folder in PurePosixPath(name).parents}
    pictures = {}
    for name in sorted(photos, key=lambda name: not name.endswith(".jpg")):
        picture = name if name.endswith(".jpg") else f"{name}.jpg"
        while folded(picture) in taken:
            picture += ".jpg"
        taken.add(folded(picture))
        pictures[name] = picture
    return pictures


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


def _readable(paths: Mapping[str, Path], skip_unreadable: bool) -> Iterator[tuple[str, Size]]:
    for name, path in track(paths.items(), "Checking images", len(paths)):
        try:
            yield name, checked_size_wh(path)
        except InputError as error:
            _skip(error, skip_unreadable)


def _skip(error: InputError, is_allowed: bool) -> None:
    if not is_allowed:
        raise InputError(f"{error} To go on without it, give --skip-unreadable.") from error
    log.warning("Skipped %s", error)


def _job_number(name: str, path: Path, picture: str) -> int:
    """The same while the photo is, whichever others come and go."""
    described = json.dumps([name, checksum(path) if path.is_file() else None, picture])
    return int.from_bytes(hashlib.sha256(described.encode()).digest()[:7], "big")


def _find_photos(inputs: Sequence[StrPath], outputs: Outputs) -> dict[str, Path]:
    """By name. Pictures from an earlier run are never taken for photos."""
    paths: list[Path] = []
    out = outputs.folder.resolve()

    def is_output(file: Path) -> bool:
        is_inside = (real := file.resolve()).is_relative_to(out)
        return is_inside and outputs.is_own(outputs.folder / real.relative_to(out))

    for given in inputs:
        path = Path(os.path.normpath(Path(given).expanduser().absolute()))
        if not path.exists():
            raise InputError(f"{given}: no such file or folder.")
        if path.resolve().is_relative_to(out / PICTURES):
            raise InputError(f"{given}: lies where the pictures are written. Choose another --out.")
        files = [file for file in files_under(path) if not is_output(file)]
        photos = [file for file in files if names.is_image_name(file.name)]
        if path.is_dir() and not photos:
            raise InputError(f"{given}: holds no images ({' '.join(names.IMAGE_SUFFIXES)}).")
        if skipped := [file.name for file in files if not names.is_image_name(file.name)]:
            log.warning("%s: skipped %s: not a known kind of image.", given, some_of(skipped))
        paths += photos or [path]
    if not paths:
        raise InputError("Give at least one image or folder.")
    root = os.path.commonpath([path.parent for path in paths])
    return {path.relative_to(root).as_posix(): path for path in paths}


def _unrecorded(out: Path) -> list[Path]:
    """A file of detections is ours if it names a picture that is encoded as ours are.

    Only the pictures that it names are taken for ours with it.
    """
    try:
        listed = {row["image_id"] for row in json.loads((out / DETECTIONS).read_bytes())}
    except (OSError, ValueError, LookupError, TypeError):
        return []
    named = {out / PICTURES / f"{name}{end}" for name in listed for end in ("", ".jpg")}
    pictures = [path for path in (out / PICTURES).rglob("*.jpg") if path in named]
    ours = list(filter(is_like_our_pictures, pictures))
    return [out / DETECTIONS, *ours] if ours else []
