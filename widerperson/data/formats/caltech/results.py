"""Caltech's results: `setNN/VNNN.txt` for each video, in a folder or a zip.

A row is `frame x y w h score`, with frames counted from 1. The official code also takes a file for
each frame, `setNN/VNNN/INNNNN.txt`, counted from 0, whose rows lack the first column.
"""

import re
from dataclasses import replace
from pathlib import Path, PurePath

import numpy as np

from widerperson.data import limits
from widerperson.data.annotations import Annotations
from widerperson.data.boxes import (
    Floats,
    ImageId,
    boxes_xywh_to_xyxy,
    boxes_xyxy_to_xywh,
    group_rows,
    refuse_rows,
)
from widerperson.data.detections import Detections, check_detections
from widerperson.data.formats.caltech.layout import Frame, Video, parse_frame
from widerperson.data.parsing.bundles import is_bundle, read_texts, text_names, write_texts
from widerperson.data.parsing.text import format_rows, parse_rows, split_lines
from widerperson.errors import InputError, some_of

_FILE = re.compile(r"(.*/)?set(\d\d)/V(\d{3})(?:/I(\d{5}))?\.txt", re.IGNORECASE)
_MAX_FRAME = 100_000  # an image's name has five digits
Found = dict[Frame, Floats]


def is_caltech_results(path: Path) -> bool:
    folder = path.resolve().name
    return is_bundle(path) and any(_match(folder, file) for file in text_names(path))


def read_results(path: Path, truth: Annotations | None, category_id: int | None) -> Detections:
    """The detections on the images of `truth`, or on every frame if there is none.

    Published results often cover all sets or all frames, of which the official code scores the
    split's. So the others are counted and left out, which for other formats is an error.
    """
    found: Found = {}
    whole_videos: set[Video] = set()
    first_file: dict[tuple[Video, str | None], PurePath] = {}
    detectors, skipped = set[str](), 0
    for file, text in read_texts(path, limits.MAX_VIDEO_TEXT_BYTES):
        if not (match := _match(path.resolve().name, file)):
            skipped += 1
            continue
        detectors.add(match[1] or "./")
        if len(detectors) > 1:
            raise InputError(
                f"{path}: has results in several folders ({some_of(sorted(detectors))}). Give "
                "the folder of one detector."
            )
        video, frame = Video(int(match[2]), int(match[3])), match[4]
        if (twin := first_file.setdefault((video, frame), file)) is not file:
            raise InputError(f"{path}: {twin} and {file} are for the same frames. Remove one.")
        if frame is None:
            whole_videos.add(video)
            found |= _parse_video(text, path / file, video)
        else:
            found[video, int(frame)] = _parse(text, path / file, "x y w h score")
    if twice := min(whole_videos & {video for video, frame in first_file if frame}, default=None):
        raise InputError(f"{path}: has both {twice}.txt and the folder {twice}. Remove one.")

    by_id: dict[ImageId, Floats] = {v.image_id(f): found[v, f] for v, f in sorted(found)}
    by_id = _in_split(found, whole_videos, truth, path) if truth else by_id
    left_out = sum(map(len, found.values())) - sum(map(len, by_id.values()))
    notes = {
        "left out {} files that are not named setNN/VNNN.txt.": skipped,
        "left out {} detections on frames that are not scored.": left_out,
    }
    return replace(Detections.from_images(by_id, source=str(path)), notes=notes)


def write_results(detections: Detections, path: Path) -> None:
    """Write a file for each video that the ids, such as `set06_V000_I00029`, name."""
    tables: dict[Video, list[Floats]] = {}
    for name, rows in detections.by_image().items():
        if not (parsed := parse_frame(name)):
            raise InputError(
                f"{detections.source}: {name!r} is not a Caltech frame such as set06_V000_I00029. "
                "If it is an id from a COCO file, name that file with --truth."
            )
        video, frame = parsed
        columns = [np.full(len(rows), frame + 1), boxes_xyxy_to_xywh(rows[:, :4]), rows[:, 4]]
        tables.setdefault(video, []).append(np.column_stack(columns))
    write_texts({f"{v}.txt": format_rows(np.concatenate(t)) for v, t in tables.items()}, path)


def _match(folder: str, file: PurePath) -> re.Match[str] | None:
    """With the name of the folder that was given too, which may be one set's."""
    return _FILE.fullmatch(f"{folder}/{file.as_posix()}")


def _parse(text: str, name: Path, columns: str) -> Floats:
    """Rows that end in `x y w h score`, with those boxes turned into `xyxy`."""
    table, place_of = parse_rows(split_lines(text), name, columns)
    table[:, -5:-1] = boxes_xywh_to_xyxy(table[:, -5:-1], place_of)
    check_detections(table[:, -5:], place_of)
    frames = table[:, :-5]
    is_wrong = frames != frames.round().clip(1, _MAX_FRAME)
    refuse_rows(is_wrong, place_of, "the frame is {}; frames count from 1", frames)
    return table


def _parse_video(text: str, name: Path, video: Video) -> Found:
    table = _parse(text, name, "frame x y w h score")
    frames, index = np.unique(table[:, 0].astype(np.int64) - 1, return_inverse=True)
    groups = zip(frames.tolist(), group_rows(index, len(frames)), strict=True)
    return {(video, frame): table[rows, 1:] for frame, rows in groups}


def _in_split(
    found: Found, whole_videos: set[Video], truth: Annotations, path: Path
) -> dict[ImageId, Floats]:
    ids = {frame: image.id for image in truth.images if (frame := parse_frame(image.file_name))}
    if not ids:
        raise InputError(
            f"{path}: holds Caltech results, but {truth.source} has no Caltech frames."
        )
    kept = {
        image_id: found.get(frame, np.empty((0, 5)))
        for frame, image_id in ids.items()
        if frame in found or frame[0] in whole_videos
    }
    if not kept or (any(map(len, found.values())) and not any(map(len, kept.values()))):
        early = any((video, frame + 1) in ids for video, frame in found)
        hint = "In VNNN.txt, frames count from 1: image I00029 is frame 30."
        raise InputError(
            f"{path}: has no detections on the frames of {truth.source}. "
            f"{hint if early else 'Are they for another split?'}"
        )
    return kept
