"""Rewriting annotations or detections in another format."""

import logging
from dataclasses import replace
from pathlib import Path

import numpy as np

from widerperson.data import names
from widerperson.data.annotations import Annotations, Role
from widerperson.data.boxes import ImageId
from widerperson.data.detections import Detections
from widerperson.data.formats.caltech.layout import Video
from widerperson.data.formats.caltech.results import write_caltech_results
from widerperson.data.formats.coco import RENUMBERED, coco_ids, write_coco
from widerperson.data.formats.coco_results import write_coco_results
from widerperson.data.formats.dtboxes import write_dtboxes
from widerperson.data.formats.submission import write_submission
from widerperson.data.formats.widerperson import is_release, write_release
from widerperson.data.images import seq
from widerperson.data.images.reading import image_exists
from widerperson.data.mistakes import check_against
from widerperson.data.parsing.bundles import text_names
from widerperson.data.parsing.records import read_records
from widerperson.data.reading import (
    JSON_SUFFIXES,
    existing,
    read_annotations,
    read_detections,
    split_names,
)
from widerperson.errors import InputError
from widerperson.files import StrPath, atomic
from widerperson.progress import track

log = logging.getLogger(__name__)

FORMATS = ("coco", "widerperson", "citypersons", "caltech", "crowdhuman", "frames")
_JSON_FORMATS = ("coco", "citypersons", "crowdhuman")


def convert(
    source: StrPath,
    dest: StrPath,
    to: str,
    *,
    truth: StrPath | None = None,
    split: str | None = None,
    person_category: str | None = None,
    category_id: int | None = None,
) -> str:
    """Write `source`, a dataset or detections, to `dest`, and say what was written.

    `to` is one of FORMATS. For detections, `truth` is their dataset, which tells each image's id
    and name. Nothing that exists is ever replaced.
    """
    source, dest = existing(source), Path(dest).expanduser()
    if to not in FORMATS:
        raise InputError(f"No format is named {to!r}. Choose from {', '.join(FORMATS)}.")
    if to in _JSON_FORMATS and dest.suffix.lower() != ".json":
        raise InputError(f"{dest}: this format is one file, whose name must end in .json.")
    if to not in _JSON_FORMATS and dest.suffix.lower() == ".json":
        raise InputError(f"{dest}: this format is a folder, not a .json.")
    if dest.is_file():
        raise InputError(f"{dest}: already exists. Remove it, or choose another name.")

    if to == "frames":
        return f"{_extract_frames(source, dest, split):,} frames"
    if _is_dataset(source, split):
        if source.is_file() and split:  # the file is one split, and this is its name
            dataset = replace(read_annotations(source, None, person_category), split=split)
        else:
            dataset = read_annotations(source, split, person_category)
        _write_annotations(dataset, dest, to)
        return f"{len(dataset.boxes_xyxy):,} annotations of {len(dataset.images):,} images"
    known = read_annotations(truth, split, person_category) if truth else None
    detections = read_detections(source, known, category_id)
    if known:
        check_against(known, detections)
    write_detections(detections, dest, to, known)
    return f"{len(detections.scores):,} detections"


def write_detections(
    detections: Detections, dest: Path, to: str, truth: Annotations | None = None
) -> None:
    """With `truth`, images are named as it names them, and those with no detections get a file."""
    if to == "crowdhuman":
        if not truth:
            raise InputError(
                f"{detections.source}: CrowdHuman's format lists every image with its size. Give "
                "the dataset with --truth."
            )
        write_dtboxes(detections, dest, truth)
        return
    as_json = to in _JSON_FORMATS
    if truth:
        ids = coco_ids(truth) if as_json else [names.stem(i.file_name) for i in truth.images]
        positions = names.locate(detections.image_ids, truth, detections.source)
        detections = detections.placed(ids, positions)
    else:
        detections = detections.placed(_respelled(detections, to), range(len(detections.image_ids)))

    if to == "citypersons" and not all(isinstance(name, int) for name in detections.image_ids):
        raise InputError(
            f"{detections.source}: CityPersons numbers its images, and these go by name. Give "
            "its annotations with --truth."
        )
    if as_json:
        own_class = truth.person_class if truth and to == "coco" else 1
        renumbered = [i.id for i in truth.images] if truth and truth.format in RENUMBERED else None
        write_coco_results(detections, dest, own_class, renumbered)
    elif to == "caltech":
        write_caltech_results(detections, dest)
    else:
        write_submission(detections, dest)


def _respelled(detections: Detections, to: str) -> list[ImageId]:
    """COCO's tools want 41 where WiderPerson's want 000041. A file name stays a file name."""
    ids = list(detections.image_ids)
    if to == "widerperson":
        return [f"{name:06d}" if isinstance(name, int) else name for name in ids]
    return ids if any(map(names.is_image_name, ids)) else names.as_numbers(ids)


def _is_dataset(source: Path, split: str | None) -> bool:
    if source.is_dir():
        splits = split_names(source)  # a stray args.json among detections looks like a split
        usual = {split, "train", "val", "test"}.intersection(splits)
        return bool(usual or (splits and (is_release(source) or not text_names(source))))
    if source.suffix.lower() not in JSON_SUFFIXES:
        return source.suffix.lower() != ".zip"
    match next((first.fields for first in read_records(source)), None):
        case None | {"bbox": _} | {"dtboxes": _} | {"annotations": [{"score": _}, *_]}:
            return False
    return True


def _write_annotations(truth: Annotations, dest: Path, to: str) -> None:
    if to == "coco":
        write_coco(truth, dest)
    elif to == "widerperson":
        if dest.suffix.lower() == ".zip":
            raise InputError(f"{dest}: annotations in this format are a folder, not a .zip.")
        files = [f"Annotations/{names.stem(image.file_name)}.jpg.txt" for image in truth.images]
        for taken in (file for file in [f"{truth.split}.txt", *files] if (dest / file).exists()):
            raise InputError(f"{dest}: already has {taken}. Choose another folder.")
        if objects := np.count_nonzero(truth.roles == Role.BACKGROUND):
            log.warning(f"Left out {objects:,} boxes of other objects, which WiderPerson lacks.")
        write_release(truth.of_rows(truth.roles != Role.BACKGROUND), dest, truth.split)
        if (truth.visibility < 1).any():
            log.warning("WiderPerson's format has no visibility, so that is not kept.")
    else:
        raise InputError(
            f"{truth.source}: holds annotations, which convert to coco or widerperson. The {to} "
            "format is for detections."
        )
    if truth.target_lists:
        log.warning("The lists of targets in the release's .mat are not kept; heights then decide.")


def _extract_frames(source: Path, dest: Path, split: str | None) -> int:
    """A split's frames, or all of one video's, as the JPEGs that they are stored as."""
    if source.suffix.lower() == ".seq":
        video = Video.at(source.absolute().parent.name, source.stem)
        stems = (
            video.image_id(frame) if video else f"{source.stem}_I{frame:05d}"
            for frame in range(seq.frame_count(source))
        )
        frames = [source / f"{stem}.jpg" for stem in stems]
    else:
        truth = read_annotations(source, split)
        frames = [truth.image_path(image) for image in truth.images]
    if not (frames and seq.is_frame(frames[0])):
        raise InputError(f"{source}: has no .seq video with frames to extract.")
    for absent in (frame.parent for frame in frames if not image_exists(frame)):
        raise InputError(f"{absent}: no such video.")
    for frame in track(frames, "Extracting", len(frames)):
        jpeg, file = seq.read_frame(frame), dest / frame.name
        if not file.exists():
            with atomic(file) as temporary:
                temporary.write_bytes(jpeg)
        elif file.read_bytes() != jpeg:  # the same file is left by a run that was stopped
            raise InputError(f"{file}: already exists. Choose another folder.")
    return len(frames)
