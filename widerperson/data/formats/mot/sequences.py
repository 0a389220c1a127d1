"""MOTChallenge's sequences: `img1/`, `gt/gt.txt` and `seqinfo.ini`."""

import configparser
from pathlib import Path, PurePosixPath

import numpy as np

from rawlight.paths import folders_in
from widerperson.data import classes, limits, names, splits
from widerperson.data.annotations import Annotations, Image
from widerperson.data.boxes import Floats, Ints, Size, first_row
from widerperson.data.formats.mot import rows
from widerperson.data.formats.registry import ReadOptions
from widerperson.data.images.placing import images_under
from widerperson.data.parsing.text import read_names, read_text, start_of
from widerperson.errors import InputError, some_of

TRUTH, FRAMES, _INFO = PurePosixPath("gt/gt.txt"), "img1", "seqinfo.ini"
_IGNORED = ("person on vehicle", "static person", "distractor", "reflection", "crowd")
_IGNORED_IN_MOT20 = 6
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
    copies = [each.absolute() for each in find_sequences(folder)]
    by_video = {rows.video_of(s.name): s for s in sorted(copies, key=lambda s: "FRCNN" in s.name)}
    sequences = sorted(by_video.values())
    unlabelled = [
        each for each in sequences if not ((each / TRUTH).is_file() and start_of(each / TRUTH))
    ]
    if 0 < len(unlabelled) < len(sequences):
        raise InputError(f"{unlabelled[0]}: its {TRUTH} is missing or empty, unlike the others'.")
    own_names = _own_class_names(sequences)
    images: list[Image] = []
    tables, are_tracked = [], True
    for number, sequence in enumerate(sequences):
        text = "" if unlabelled else read_text(sequence / TRUTH, limits.MAX_VIDEO_TEXT_BYTES)
        own = rows.parse(text, sequence / TRUTH, "flag class visibility z", 0 if own_names else 1)
        frames = _frames(sequence, own.frames, is_cvats=bool(own_names))
        tracks = number * _MAX_TRACKS + own.track_ids
        are_tracked &= bool((own.track_ids >= 0).all())
        index = len(images) + np.searchsorted(list(frames), own.frames)
        is_mot20 = np.full(len(index), sequence.name.startswith("MOT20"))
        columns = [index, tracks, own.boxes_xyxy, _described(own.further), is_mot20]
        tables.append(np.column_stack(columns))
        images += frames.values()

    table = np.concatenate(tables)
    image_index, track_ids, class_ids = table[:, [0, 1, 7]].astype(np.int64).T
    flags, visibility, in_mot20 = table[:, [6, 8, 9]].T
    # CVAT writes 0 for a box that is ticked as occluded, however little of it is hidden.
    lacks_visibility = bool(own_names) and bool(np.isin(visibility, (0, 1)).all())
    class_names = dict(enumerate(own_names or _CLASS_NAMES, start=1))
    if (row := first_row(~np.isin(class_ids, list(class_names)))) is not None:
        raise InputError(
            f"{sequences[0].parent / str(images[image_index[row]].video) / TRUTH}: has the class "
            f"{class_ids[row]}; expected 1 to {len(class_names)}."
        )
    person = classes.person_class(class_names, class_ids, options.person_category, folder)
    ignored = [n for n, name in class_names.items() if name in _IGNORED and n != person]
    is_ignored = ((class_ids == person) & (flags == 0)) | np.isin(class_ids, ignored)
    is_ignored |= (class_ids == _IGNORED_IN_MOT20) & (in_mot20 > 0)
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
        visibility=np.ones(len(table)) if lacks_visibility else visibility,
        class_names=class_names,
        person_class=person,
        labelled=bool(len(table)),
        track_ids=track_ids if are_tracked else None,
        lacks_visibility=lacks_visibility,
        notes={"left out {} copies of its videos, which MOT17 has.": len(copies) - len(sequences)},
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
    if files[0].is_file() and not first:
        raise InputError(f"{files[0]}: names no class.")
    if any(other != first for other in others):
        raise InputError(f"{files[0]}: the sequences beside this one have other labels.")
    return first


def _frames(sequence: Path, annotated: Ints, is_cvats: bool) -> dict[int, Image]:
    """By number, ascending: the pictures that are there, and those that `seqinfo.ini` counts."""
    info = _read_info(sequence / _INFO)
    folder, used = info.get("imdir", FRAMES), set(annotated.tolist())
    pictures = images_under(sequence / folder)
    if all(names.stem(name).isdecimal() for name in pictures):
        pictures.sort(key=names.in_order)
    elif pictures != sorted(pictures, key=names.in_order):
        raise InputError(f"{sequence / folder}: the frames' order is unclear. Pad their numbers.")
    # Beside 000000.jpg, CVAT's frames count from 0 and everyone else's from 1.
    numbers = rows.frame_numbers(pictures, 0 in used or (is_cvats and len(pictures) not in used))
    count = _whole(info, "seqlength", sequence) or (0 if pictures else max(used, default=0))
    count, suffix = count if count > len(pictures) else 0, info.get("imext", ".jpg")
    files = {frame: f"{frame:06d}{suffix}" for frame in range(1, count + 1)}
    files |= zip(numbers, pictures, strict=True)
    if lacking := sorted(used - files.keys()):
        raise InputError(f"{sequence}: {TRUTH} has frames that it lacks: {some_of(lacking)}.")
    size_wh: Size = (_whole(info, "imwidth", sequence), _whole(info, "imheight", sequence))
    paths = {frame: f"{sequence.name}/{folder}/{files[frame]}" for frame in sorted(files)}
    stated = size_wh if all(size_wh) else None
    return {frame: Image(p, p, stated, video=sequence.name) for frame, p in paths.items()}


def _read_info(file: Path) -> dict[str, str]:
    parser = configparser.ConfigParser(interpolation=None, inline_comment_prefixes=("#", ";"))
    try:
        parser.read_string(read_text(file) if file.is_file() else "", file.name)
    except configparser.Error as error:
        raise InputError(f"{file}: cannot be read ({' '.join(error.message.split())}).") from None
    return {key: value for section in parser.values() for key, value in section.items()}


def _whole(info: dict[str, str], key: str, sequence: Path) -> int:
    """0 where absent."""
    if not (text := info.get(key) or "0").isdecimal() or int(text) > rows.MAX_FRAME:
        raise InputError(
            f"{sequence / _INFO}: {key} must be a whole number up to {rows.MAX_FRAME:,}; found "
            f"{text!r}."
        )
    return int(text)
