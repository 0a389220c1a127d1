"""Finding the photos that a user means, and the detections that are for each."""

import logging
import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from rawlight.paths import is_clutter
from widerperson.data import Annotations, Floats, ImageId, names, read_annotations, read_detections
from widerperson.data.searching import find_splits
from widerperson.errors import InputError, some_of
from widerperson.files import StrPath
from widerperson.outputs import Outputs

log = logging.getLogger(__name__)

THUMBNAILS = "groups_thumbnails"  # of `curate`'s page, which may lie among the photos
BAD_NAME = "its name is not valid UTF-8. Rename it."
_OWN_FILES = ("manifest.json", "manifest.csv", "groups.html")


def files_in(folder: Path) -> list[str]:
    """Those at any depth, less hidden ones and our own, as sorted paths from the folder."""
    if not folder.is_dir():
        raise InputError(f"{folder}: expected a folder of photos.")
    found, seen = list[Path](), set[str]()
    for place, folders, files in os.walk(folder, followlinks=True):
        here = (path := Path(place)).relative_to(folder)
        is_ours = here.name == THUMBNAILS or (here.name and annotate_outputs(path).has_record)
        if is_ours or is_clutter(here) or os.path.realpath(place) in seen:
            folders.clear()
            continue
        seen.add(os.path.realpath(place))  # links can make a loop
        folders.sort()
        found += [here / name for name in files if name not in _OWN_FILES]
    if not (listed := sorted(file.as_posix() for file in found if not is_clutter(file))):
        raise InputError(f"{folder}: holds no files.")
    return listed


def is_text(name: str) -> bool:
    """False for a file's name that is in an old encoding."""
    return name == name.encode(errors="replace").decode()


def annotate_outputs(folder: Path) -> Outputs:
    return Outputs(folder, "annotate")


def held_out_of(export: Path) -> Path:
    return export.with_name(f"{export.name}_held_out")


def read_splits(dataset: Path, split: str | None = None) -> list[Annotations]:
    """Every split of a dataset's folder, or else the one that is named or that a file holds."""
    every = [] if split or dataset.is_file() else find_splits(dataset)
    read = partial(read_annotations, dataset, prefer_new_annotations=True)
    return list(map(read, every)) or [read(split)]


def detections_by_file(
    path: StrPath, files: Sequence[str], ids: Sequence[ImageId] = ()
) -> dict[int, Floats]:
    """Rows of `x1 y1 x2 y2 score`, by position in `files`. Those for other photos are left out."""
    found = read_detections(path).by_image()
    given = list(map(str, found))
    places = names.match(list(found), ids, files, path)
    if -1 in places:  # the photos' folder may have been renamed, which scoring must not assume
        tails = names.from_each_shared_folder([name.replace("\\", "/") for name in given])
        retried = (names.match(each, (), files, path) for each in tails)
        places = min([places, *retried], key=lambda reading: reading.count(-1))
    strangers = [name for name, at in zip(given, places, strict=True) if at == -1]
    if len(strangers) == len(given):
        raise InputError(
            f"{path}: names no single one of these photos. It has {some_of(strangers) or 'none'}, "
            f"and they are such as {files[0]}."
        )
    if strangers:
        log.warning("%s: left out %s, which name no single photo here.", path, some_of(strangers))
    return {at: rows for at, rows in zip(places, found.values(), strict=True) if at != -1}
