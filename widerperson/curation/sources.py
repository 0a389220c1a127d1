"""Finding the photos that a user means, and the detections that are for each."""

import logging
from collections.abc import Iterator, Sequence
from itertools import takewhile
from pathlib import Path, PurePosixPath

from widerperson.data import Annotations, ImageId, names, read_annotations, read_detections
from widerperson.data.formats import split_names
from widerperson.data.model import Floats
from widerperson.errors import InputError, some_of
from widerperson.files import StrPath

log = logging.getLogger(__name__)

THUMBNAILS = "groups_thumbnails"  # of `curate`'s page, which may lie among the photos
_OWN_FILES = ("manifest.json", "manifest.csv", "groups.html")


def files_in(folder: Path) -> list[str]:
    """Those at any depth, less hidden ones and our own, as sorted paths from the folder."""
    if not folder.is_dir():
        raise InputError(f"{folder}: expected a folder of photos.")
    found = (file.relative_to(folder) for file in folder.rglob("*") if not file.is_dir())
    files = sorted(
        file.as_posix()
        for file in found
        if not (names.is_clutter(file) or THUMBNAILS in file.parts or file.name in _OWN_FILES)
    )
    if not files:
        raise InputError(f"{folder}: holds no files.")
    return files


def read_splits(dataset: Path, split: str | None = None) -> list[Annotations]:
    """Every split of a dataset's folder, or else the one that is named or that a file holds."""
    splits: Sequence[str | None] = (not split and dataset.is_dir() and split_names(dataset)) or [
        split
    ]
    return [read_annotations(dataset, name, prefer_new_annotations=True) for name in splits]


def detections_by_file(
    path: StrPath, files: Sequence[str], ids: Sequence[ImageId] = ()
) -> dict[int, Floats]:
    """Rows of `x1 y1 x2 y2 score`, by position in `files`. Those for other photos are left out.

    All the names are read in one way, whichever fits most: as the dataset's `ids`, as paths from
    the folder or from one above or below it, or as file names with no folder and suffix.
    """
    found = read_detections(path).by_image()
    given = [str(name).replace("\\", "/") for name in found]
    readings = [(list(map(names.unpadded, given)), list(map(names.unpadded, ids)))]
    readings += [
        (a, b) for a in _from_each_shared_folder(given) for b in _from_each_shared_folder(files)
    ]
    if not any("/" in name for name in given):
        readings.append((list(map(names.key, given)), list(map(names.key, files))))
    places = max((names.look_up(*reading) for reading in readings), key=lambda at: -at.count(-1))
    strangers = [name for name, at in zip(given, places, strict=True) if at == -1]
    if len(strangers) == len(given):
        raise InputError(
            f"{path}: names no single one of these photos. It has {some_of(strangers) or 'none'}, "
            f"and they are such as {files[0]}."
        )
    if strangers:
        log.warning("%s: left out %s, which name no single photo here.", path, some_of(strangers))
    return {at: rows for at, rows in zip(places, found.values(), strict=True) if at != -1}


def _from_each_shared_folder(paths: Sequence[str]) -> Iterator[list[str]]:
    parts = [PurePosixPath(path).parts for path in paths]
    folders = zip(*(each[:-1] for each in parts), strict=False)
    shared = len(list(takewhile(lambda level: len(set(level)) == 1, folders)))
    return (["/".join(each[depth:]) for each in parts] for depth in range(shared + 1))
