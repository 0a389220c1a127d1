"""Rewriting annotations or detections in another format."""

import logging
import re
from dataclasses import replace
from functools import partial
from pathlib import Path

from rawlight.writing import atomic
from widerperson.data import names
from widerperson.data.annotations import Annotations
from widerperson.data.detections import Detections
from widerperson.data.formats.caltech.layout import Video
from widerperson.data.formats.registry import FORMATS, Format, format_named
from widerperson.data.images import image_exists, seq
from widerperson.data.mistakes import check_against
from widerperson.data.parsing.bundles import text_names
from widerperson.data.parsing.json_files import JSON_SUFFIXES
from widerperson.data.parsing.text import start_of
from widerperson.data.reading import existing, read_annotations, read_detections
from widerperson.data.searching import find_splits
from widerperson.errors import InputError
from widerperson.files import StrPath
from widerperson.progress import track

log = logging.getLogger(__name__)

FRAMES = "frames"  # in place of a format: a video's frames as pictures
_HOLD_SEVERAL_SPLITS = (".yaml", ".yml", ".xml")  # of any other file, --split gives the new name


def write(
    boxes: Annotations | Detections, path: StrPath, to: str, truth: Annotations | None = None
) -> None:
    """Write annotations or detections, as in `write(detections, "submission.zip", "widerperson")`.

    Args:
        path: a new file or folder. Nothing that exists is replaced.
        to: a format, such as `coco`, `yolo`, `widerperson`, `caltech` or `crowdhuman`.
        truth: the dataset of detections. Their images then get its ids or names, and those with no
            detections are listed too.
    """
    dest, writer = _new(path), format_named(to)
    is_added = writer.adds_to_folders and isinstance(boxes, Annotations)
    if is_added and dest.suffix.lower() in (".zip", ".json"):
        raise InputError(f"{dest}: a dataset in this format is a folder, not a {dest.suffix}.")
    if dest.is_dir() and any(dest.iterdir()) and not is_added:
        raise InputError(f"{dest}: the folder is not empty.")
    if isinstance(boxes, Detections):
        if truth:
            boxes = names.among(boxes, truth, [image.id for image in truth.images])
        writer.write_detections(boxes, dest, truth)
        return
    writer.write_annotations(boxes, dest)
    if boxes.target_lists:
        log.warning("The lists of targets in the release's .mat are not kept; heights then decide.")


def write_as_usual(detections: Detections, truth: Annotations, folder: Path) -> Path:
    """In the format of the dataset's benchmark, or else as COCO results. Returns the file."""
    file = folder / usual_file_name(truth)
    _usual_writer(truth).write_detections(detections, file, truth)
    return file


def usual_file_name(truth: Annotations) -> str:
    return _usual_writer(truth).detections_file


def _usual_writer(truth: Annotations) -> Format:
    own = format_named(truth.format)
    return own if own.detections_file else format_named("coco")


def convert(
    source: StrPath,
    dest: StrPath,
    to: str,
    *,
    truth: StrPath | None = None,
    split: str | None = None,
    person_category: str | None = None,
    category_id: int | None = None,
    images: StrPath | None = None,
) -> str:
    """Rewrite a dataset or detections, as in `convert("data/WiderPerson", "val.json", "coco")`.

    Args:
        to: a format, as for `write`; or `frames`, to extract those of Caltech's videos.
        truth: the dataset of detections.
        split, person_category, images, category_id: as for `read_annotations` and
            `read_detections`.

    Returns what was written, in words.
    """
    source, dest = existing(source), _new(dest)
    if to == FRAMES:
        return f"{_extract_frames(source, dest, split):,} frames"
    format_named(to)  # so that a wrong name is refused before the reading
    read = partial(read_annotations, person_category=person_category, images=images)
    if _is_dataset(source, has_truth=bool(truth)):
        is_one_split = source.is_file() and source.suffix.lower() not in _HOLD_SEVERAL_SPLITS
        is_renamed = split and is_one_split
        dataset = replace(read(source), split=str(split)) if is_renamed else read(source, split)
        write(dataset, dest, to)
        return f"{len(dataset.boxes_xyxy):,} annotations of {len(dataset.images):,} images"
    known = read(truth, split) if truth else None
    detections = read_detections(source, known, category_id)
    if known:
        check_against(known, detections)
    write(detections, dest, to, known)
    return f"{len(detections.scores):,} detections"


def _new(path: StrPath) -> Path:
    if (dest := Path(path).expanduser()).is_file():
        raise InputError(f"{dest}: already exists. Remove it, or choose another name.")
    return dest


def _is_dataset(source: Path, has_truth: bool) -> bool:
    if source.is_dir():  # MOTChallenge's folders hold both
        return not (has_truth and FORMATS["mot"].is_detections(source)) and (
            bool(find_splits(source)) or not text_names(source)
        )
    if source.suffix.lower() not in JSON_SUFFIXES:
        is_named = FORMATS["mot"].is_annotations(source)
        return is_named or not any(each.is_detections(source) for each in FORMATS.values())
    start = start_of(source)
    if start.startswith(b"["):
        return FORMATS["label-studio"].is_annotations(source)
    return bool(start) and (b'"images"' in start or not re.search(rb'"(score|dtboxes)"', start))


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
    if absent := next((frame.parent for frame in frames if not image_exists(frame)), None):
        raise InputError(f"{absent}: no such video.")
    for frame in track(frames, "Extracting", len(frames)):
        jpeg, file = seq.read_frame(frame), dest / frame.name
        if not file.exists():
            with atomic(file) as temporary:
                temporary.write_bytes(jpeg)
        elif file.read_bytes() != jpeg:  # the same file is left by a run that was stopped
            raise InputError(f"{file}: already exists. Choose another folder.")
    return len(frames)
