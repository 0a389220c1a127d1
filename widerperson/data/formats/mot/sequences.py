"""MOTChallenge's sequences: `img1/`, `gt/gt.txt` and `seqinfo.ini`."""

import configparser
import logging
import re
from collections import Counter
from pathlib import Path, PurePosixPath

import numpy as np

from rawlight.paths import folders_in
from widerperson.data import classes, limits, names, splits
from widerperson.data.annotations import Annotations, Image, Role, check_fullest_image
from widerperson.data.boxes import Floats, Size, first_row
from widerperson.data.formats.mot import rows
from widerperson.data.formats.registry import ReadOptions
from widerperson.data.parsing.text import read_names, read_text, start_of
from widerperson.errors import InputError

log = logging.getLogger(__name__)

TRUTH, FRAMES, _INFO = PurePosixPath("gt/gt.txt"), "img1", "seqinfo.ini"
_IGNORED = (2, 7, 8, 12, 13)
_CLASS_NAMES = (
    *("pedestrian", "person on vehicle", "car", "bicycle", "motorbike", "non-motorised vehicle"),
    *("static person", "distractor", "occluder", "occluder on the ground", "full occluder"),
    *("reflection", "crowd"),
)
_MAX_TRACKS = 10**9


def find_sequences(folder: Path) -> list[Path]:
    """The folder itself if it is one, and otherwise those in it. `train/` is a split, though."""

    def is_sequence(path: Path) -> bool:
        return (path / TRUTH).is_file() or (path / _INFO).is_file()

    inside = (each for each in folders_in(folder) if not splits.is_usual(each.name))
    return [folder] if is_sequence(folder) else list(filter(is_sequence, inside))


def read_split(folder: Path, options: ReadOptions) -> Annotations:
    """Images go by their paths, such as `MOT17-05/img1/000001.jpg`."""
    sequences = [each.absolute() for each in find_sequences(folder)]
    unlabelled = [
        each for each in sequences if not ((each / TRUTH).is_file() and start_of(each / TRUTH))
    ]
    if 0 < len(unlabelled) < len(sequences):
        raise InputError(f"{unlabelled[0]}: its {TRUTH} is missing or empty, unlike the others'.")
    _warn_of_copies(sequences, folder)
    images: list[Image] = []
    tables, are_tracked = [], True
    for number, sequence in enumerate(sequences):
        text = "" if unlabelled else read_text(sequence / TRUTH, limits.MAX_VIDEO_TEXT_BYTES)
        own = rows.parse(text, sequence / TRUTH, "flag class visibility z")
        tracks = number * _MAX_TRACKS + own.track_ids
        are_tracked &= bool((own.track_ids >= 0).all())
        index = len(images) + own.frames - 1
        tables.append(np.column_stack([index, tracks, own.boxes_xyxy, _described(own.further)]))
        images += _frames(sequence, int(own.frames.max(initial=0)))
    names.check_distinct([image.id for image in images], folder)

    table = np.concatenate(tables)
    image_index, track_ids, flags, class_ids = table[:, [0, 1, 6, 7]].astype(np.int64).T
    check_fullest_image(image_index, images, folder)
    own_names = _own_class_names(sequences)
    class_names = dict(enumerate(own_names or _CLASS_NAMES, start=1))
    if (row := first_row(~np.isin(class_ids, list(class_names)))) is not None:
        raise InputError(
            f"{sequences[0].parent / str(images[image_index[row]].video) / TRUTH}: has the class "
            f"{class_ids[row]}; expected 1 to {len(class_names)}."
        )
    person = classes.person_class(class_names, class_ids, options.person_category, folder)
    is_ignored = (class_ids == person) & (flags == 0)
    is_ignored |= np.isin(class_ids, () if own_names else _IGNORED) & (class_ids != person)
    roles = classes.roles(class_names, class_ids, person, is_ignored, np.zeros_like(is_ignored))
    return Annotations(
        format="mot",
        source=folder,
        split=options.split or splits.WHOLE,
        root=sequences[0].parent,
        images=tuple(images),
        image_index=image_index,
        boxes_xyxy=table[:, 2:6],
        class_ids=class_ids,
        roles=roles,
        visibility=table[:, 8],
        class_names=class_names,
        person_class=person,
        labelled=bool(len(table)),
        track_ids=track_ids if are_tracked else None,
        is_crowd=roles == Role.IGNORE,
    )


def _described(further: Floats) -> Floats:
    """Rows of flag, class and visibility. MOT15 has a place in the world after the flag."""
    described = np.ones((len(further), 3))
    stated = further[:, :1] if further.shape[1] > 3 else further
    described[:, : stated.shape[1]] = np.where(stated < 0, 1, stated)  # -1 is for no value
    return described


def _own_class_names(sequences: list[Path]) -> list[str]:
    """CVAT numbers its own labels, and lists them beside the boxes."""
    files = [(each / TRUTH).with_name("labels.txt") for each in sequences]
    first, *others = (read_names(file) if file.is_file() else [] for file in files)
    if any(other != first for other in others):
        raise InputError(f"{files[0]}: the sequences beside this one have other labels.")
    return first


def _frames(sequence: Path, last_annotated: int) -> list[Image]:
    """As many as `seqinfo.ini` says, or else as there are pictures or annotated frames."""
    info = _read_info(sequence / _INFO)
    folder = info.get("imdir", FRAMES)
    pictures = (each for each in (sequence / folder).glob("[0-9]*") if each.stem.isdecimal())
    files = {int(each.stem): each.name for each in pictures if names.is_image_name(each.name)}
    count = _whole(info, "seqlength", sequence) or max(files, default=last_annotated)
    if not last_annotated <= count <= rows.MAX_FRAME:
        raise InputError(
            f"{sequence}: has {count:,} frames, but {TRUTH} goes up to frame {last_annotated:,}."
        )
    if 0 in files:
        raise InputError(f"{sequence / folder}: has {files[0]}, but frames count from 1.")
    size_wh: Size = (_whole(info, "imwidth", sequence), _whole(info, "imheight", sequence))
    paths = (
        f"{sequence.name}/{folder}/{files.get(frame) or f'{frame:06d}' + info.get('imext', '.jpg')}"
        for frame in range(1, count + 1)
    )
    return [Image(p, p, size_wh if all(size_wh) else None, video=sequence.name) for p in paths]


def _read_info(file: Path) -> dict[str, str]:
    parser = configparser.ConfigParser(interpolation=None, inline_comment_prefixes=("#", ";"))
    try:
        parser.read_string(read_text(file) if file.is_file() else "", file.name)
    except configparser.Error as error:
        raise InputError(f"{file}: cannot be read ({' '.join(error.message.split())}).") from None
    return {key: value for section in parser.values() for key, value in section.items()}


def _whole(info: dict[str, str], key: str, sequence: Path) -> int:
    """0 where absent."""
    if not (text := info.get(key) or "0").isdecimal():
        raise InputError(f"{sequence / _INFO}: {key} must be a whole number; found {text!r}.")
    return int(text)


def _warn_of_copies(sequences: list[Path], folder: Path) -> None:
    videos = Counter(re.sub("-(DPM|FRCNN|SDP)$", "", each.name) for each in sequences)
    if len(videos) < len(sequences):
        log.warning(
            f"{folder}: has each video once for each public detector, as MOT17 does, and all the "
            "copies are read. To count each person once, keep only the -FRCNN folders."
        )
