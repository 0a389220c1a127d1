"""Joining detections to a split's images, however the ids are spelled."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, count
from pathlib import Path, PurePosixPath

import numpy as np

from rawlight.paths import is_clutter
from widerperson.data.annotations import Annotations
from widerperson.data.boxes import ImageId, Ints
from widerperson.data.detections import Detections
from widerperson.errors import InputError, some_of
from widerperson.files import StrPath

IMAGE_SUFFIXES = (
    ".jpg",
    ".jpeg",
    ".jfif",
    ".png",
    ".bmp",
    ".tif",
    ".tiff",
    ".webp",
    ".avif",
    ".ppm",
    ".pgm",
)


def is_image_name(name: ImageId) -> bool:
    return str(name).lower().endswith(IMAGE_SUFFIXES)


def composed(name: str) -> str:
    """With each accented letter as one character. A Mac stores it as a letter and an accent."""
    return name if name.isascii() else unicodedata.normalize("NFC", name)


def on_disk(path: Path) -> Path:
    """`path`, with each part's accents in the form that the disk has."""
    if str(path).isascii() or os.path.lexists(path):
        return path
    folder = on_disk(path.parent) if path.parent != path else path
    spelled = (path.name, composed(path.name), unicodedata.normalize("NFD", path.name))
    return next(filter(os.path.lexists, (folder / name for name in spelled)), folder / path.name)


def files_named(folder: Path, pattern: str, depth: int = 9) -> Iterator[str]:
    """The paths from `folder` of the files whose name fits, in any case, less the hidden ones."""
    _, folders, files = next(os.walk(folder), ("", [], []))
    yield from sorted(filter(re.compile(rf"(?!\.)(?:{pattern})", re.I).fullmatch, files))
    for name in sorted(folders if depth else ()):
        if not is_clutter(PurePosixPath(name)):
            yield from (f"{name}/{path}" for path in files_named(folder / name, pattern, depth - 1))


def stem(name: ImageId) -> str:
    """The name without folders or an image's suffix."""
    last = str(name).strip().replace("\\", "/").rstrip("/").rpartition("/")[2]
    return (is_image_name(last) and last.rpartition(".")[0]) or last


def as_before_upload(file_name: str) -> str:
    """Less what Label Studio puts before it.

    >>> as_before_upload("0a1b2c3d-street.jpg")
    'street.jpg'
    """
    return re.sub("^[0-9a-f]{8}[-_]+", "", file_name)


def key(name: ImageId) -> str:
    """What the spellings of one id have in common.

    >>> key("000041"), key(41), key("Images/000041.JPG")
    ('41', '41', '41')
    """
    return unpadded(stem(name))


def unpadded(name: ImageId) -> str:
    text = composed(str(name))
    return (text.lstrip("0") or "0") if text.isdecimal() else text


def in_order(name: str) -> list[str]:
    """A key that sorts `9.jpg` before `10.jpg`."""
    return [part.rjust(20, "0") for part in re.split(r"(\d+)", name)]


def folder_with(images: str, annotation_file: Path) -> Path:
    """The file's folder, or the one above if only that has a folder named `images`."""
    folder, above = annotation_file.parent, annotation_file.absolute().parent.parent
    return above if (above / images).is_dir() and not (folder / images).is_dir() else folder


def as_numbers(ids: Sequence[ImageId]) -> list[ImageId]:
    """Integers if all the ids spell one, such as `"000041"`, and otherwise the ids unchanged."""
    keys = [key(name) for name in ids]
    return list(map(int, keys)) if all(map(str.isdecimal, keys)) else list(ids)


def id_ranks(truth: Annotations) -> Ints:
    """Each image's rank by id, from 0. Numbers go by value, whether or not they are in quotes."""
    keys = [str(image.id).rjust(32, "0") for image in truth.images]
    return np.argsort(sorted(range(len(keys)), key=keys.__getitem__))


def check_distinct(ids: Sequence[ImageId], source: object) -> None:
    if not ids:
        raise InputError(f"{source}: lists no images.")
    if twice := [name for name, times in Counter(map(unpadded, ids)).items() if times > 1]:
        raise InputError(f"{source}: several images have the id {some_of(twice)}.")


def check_distinct_stems(file_names: Sequence[ImageId], source: object) -> None:
    """For a format that goes by those alone."""
    if len(set(map(key, file_names))) < len(file_names):
        raise InputError(f"{source}: two images have one name, apart from folder and suffix.")


def distinct_labels(paths: Sequence[StrPath]) -> list[str]:
    """A short name for each path: its last part, or what tells it from others that end alike.

    >>> distinct_labels(["a/val/found.json", "b/val/found.json", "res/ACF++"])
    ['a', 'b', 'ACF++']
    """
    whole = [Path(os.path.normpath(Path(path).expanduser().absolute())) for path in paths]
    parts = [(*p.parent.parts, p.name if p.is_dir() else p.stem) for p in whole]
    labels = []
    for own in parts:
        rivals, depth = [other for other in parts if other[-1] == own[-1] and other != own], 1
        while rivals and depth < len(own) and all(r[-depth:] == own[-depth:] for r in rivals):
            depth += 1
        labels.append(own[-depth])
    return numbered(labels)


def numbered(labels: Sequence[str]) -> list[str]:
    """With a number after each that is taken.

    >>> numbered(["a", "a (2)", "a"])
    ['a', 'a (2)', 'a (3)']
    """
    distinct: list[str] = []
    for label in labels:
        variants = chain([label], (f"{label} ({number})" for number in count(2)))
        distinct.append(next(variant for variant in variants if variant not in distinct))
    return distinct


def among(detections: Detections, truth: Annotations, ids: Sequence[ImageId]) -> Detections:
    """The detections, with every image of `truth` listed under its entry in `ids`."""
    return detections.placed(ids, locate(detections.image_ids, truth, detections.source))


def by_file_stem(detections: Detections, truth: Annotations) -> Detections:
    """With every image of `truth`, under its file's name less the suffix."""
    return among(detections, truth, [stem(each.file_name) for each in truth.images])


def locate(names: Sequence[ImageId], truth: Annotations, source: str) -> list[int]:
    """The position in `truth.images` of each name. A name that is not there is an error."""
    ids, files = [each.id for each in truth.images], [each.file_name for each in truth.images]
    positions = match(names, ids, files, source)
    if strangers := [repr(name) for name, at in zip(names, positions, strict=True) if at == -1]:
        raise InputError(
            f"{source}: has detections for {some_of(strangers)}, which name no single image of "
            f"{truth.source}. Are they for another split?"
        )
    return positions


def match(
    names: Sequence[ImageId], ids: Sequence[ImageId], files: Sequence[str], source: object
) -> list[int]:
    """Each name's position among images that have these ids and files; -1 where it has none.

    All names are read the same way, as ids or as file names: COCO numbers its images apart from
    their files, so that 41 and `000041.jpg` can be two images.
    """
    for exact in (look_up(names, ids), look_up(names, files)):
        if -1 not in exact:
            return exact
    keys = [key(name) for name in names]
    by_id = look_up(keys, [key(image_id) for image_id in ids])
    # An integer beside COCO's integer ids is an id; a name with a suffix is a file.
    if ids and all(isinstance(name, int) for name in [*names, *ids]):
        return by_id
    by_stem = zip(names, look_up(keys, [key(file) for file in files]), strict=True)
    by_file = [at if _same_folder(name, files[at]) else -1 for name, at in by_stem]
    if -1 in by_file:  # the paths may start at a folder further up or down
        given = [str(name).replace("\\", "/") for name in names]
        readings = [look_up(each, files) for each in from_each_shared_folder(given)]
        readings += [look_up(given, each) for each in from_each_shared_folder(files)]
        by_file = min([by_file, *readings], key=lambda reading: reading.count(-1))
    if all(map(is_image_name, names)):
        return by_file
    if by_id != by_file and -1 not in by_id + by_file:
        at = int(np.not_equal(by_id, by_file).argmax())
        raise InputError(
            f"{source}: {names[at]!r} is ambiguous. It is the id of {files[by_id[at]]} and the "
            f"name of {files[by_file[at]]}. Use whole file names, or the annotations' own ids."
        )
    return min(by_id, by_file, key=lambda reading: reading.count(-1))


def from_each_shared_folder(paths: Sequence[str]) -> Iterator[list[str]]:
    """The paths as they are, and then less each folder that they all start with, in turn.

    >>> list(from_each_shared_folder(["a/b/1.jpg", "a/c/1.jpg"]))
    [['a/b/1.jpg', 'a/c/1.jpg'], ['b/1.jpg', 'c/1.jpg']]
    """
    shared = os.path.commonprefix(paths)  # noqa: RUF071  it is cut at a slash below
    starts = [0, *(at + 1 for at, character in enumerate(shared) if character == "/")]
    return ([path[start:] for path in paths] for start in starts)


def _same_folder(first: ImageId, second: str) -> bool:
    """False for `train/a.jpg` and `val/a.jpg`. A name with no folder may be in any."""
    folders = {PurePosixPath(str(name).replace("\\", "/")).parent.name for name in (first, second)}
    return len({composed(folder).lower() for folder in folders if folder}) < 2


def look_up(names: Sequence[ImageId], known: Sequence[ImageId]) -> list[int]:
    """Positions in `known`; -1 for a name that is there never or twice."""
    names, known = (
        [composed(name) if isinstance(name, str) else name for name in each]
        for each in (names, known)
    )
    times = Counter(known)
    position = {name: at for at, name in enumerate(known) if times[name] == 1}
    return [position.get(name, -1) for name in names]
